//! Undo removes only what a turn surely made, and what it removes can be had back.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use super::{
    assert_has, during_calls, in_repository, prompts, ran, read, said, sh, shell_turn, turn, used,
    wrote,
};
use crate::fake::Fake;
use crate::pty::Terminal;
use crate::world::{TANDEM, World, wait_until};

const LARGE: &str = "dd if=/dev/null of=dump bs=1 seek=39000000 2>&1";

fn names(fake: &Fake) -> String {
    sh(fake, "ls | tr '\\n' ' '").trim().to_owned()
}

#[test]
fn what_may_be_all_that_is_left_of_something_stays() {
    for (before, script, kept) in [
        (LARGE, "gzip dump", "dump.gz"),
        (LARGE, "gzip -c dump >packed; rm dump", "packed"),
        (LARGE, "head -c 100 dump | od >start; : >dump", "dump start"),
        ("echo secret >.env", "tr a-z A-Z <.env >settings; rm .env", "settings"),
        ("mkdir out; seq 9 >out/rows", "tar cf rows.tar out; rm out/rows; rmdir out", "rows.tar"),
        ("seq 9 >~/rows", "sort -r ~/rows >sorted; rm ~/rows", "sorted"),
        ("seq 9 >~/rows", "mv ~/rows .; sort -r rows >.next; mv .next rows", "rows"),
    ] {
        let fake = Fake::paired();
        sh(&fake, &format!("printf '.env\\nout/\\n' >.gitignore; {before}"));
        shell_turn(&fake, &format!("{script}; echo plain >made"));
        assert_has(&said(&fake, &["undo"]), &["kept, since", kept.rsplit(' ').next().unwrap()]);
        assert_eq!(names(&fake), kept, "{script}");
    }
}

#[test]
fn a_file_that_came_from_elsewhere_stays() {
    for script in ["mv ~/notes .", "mv ~/notes .; echo more >>notes", "cp -p ~/notes .; rm ~/notes"]
    {
        let fake = Fake::paired();
        sh(&fake, "echo mine >~/notes");
        turn(&fake, "first", &format!("{script}; seq 9 >made"));
        assert_has(&said(&fake, &["undo"]), &["may have been moved here: notes"]);
        assert_eq!(names(&fake), "notes", "{script}");
    }
    let fake = in_repository();
    sh(&fake, "echo mine >~/notes");
    turn(&fake, "first", "mv ~/notes file");
    fake.tandem(&["undo"]);
    assert_eq!(read(&fake, "file").unwrap(), "mine\n");
}

#[test]
fn a_file_that_a_checkpoint_holds_is_renamed_and_unpacked_back() {
    for script in
        ["mv file other; echo more >>other", "gzip file", "cp -p file copy", "git mv file other"]
    {
        let fake = in_repository();
        shell_turn(&fake, script);
        fake.tandem(&["undo"]);
        assert_eq!(sh(&fake, "git status --short"), "", "{script}");
    }
}

#[test]
fn only_the_files_that_a_turn_can_have_changed_go_back() {
    let fake = in_repository();
    let saves = || drop(sh(&fake, "echo mine >file; echo mine >notes"));
    during_calls(&fake, "talk", used("Grep", json!({ "pattern": "old" })), saves);
    assert_has(
        &said(&fake, &["diff"]),
        &["changed no file", "by none of the turn's calls", "file, notes"],
    );
    assert_has(&said(&fake, &["undo"]), &["file, notes"]);
    assert_eq!(sh(&fake, "cat file notes"), "mine\nmine\n");

    sh(&fake, "ln -s file link");
    during_calls(&fake, "edit", wrote(&fake, "link"), || {
        drop(sh(&fake, "echo new | tee link >notes"))
    });
    assert_eq!(fake.json(&["log"])[0]["files"], json!([{ "path": "file", "change": "modified" }]));
    assert_has(&said(&fake, &["undo"]), &["a hook or a formatter: notes"]);
    assert_eq!(sh(&fake, "cat file notes"), "mine\nnew\n");

    let subagent = used("Agent", json!({ "prompt": "write to named" }));
    during_calls(&fake, "delegate", subagent, || drop(sh(&fake, "echo new | tee named >other")));
    assert_has(&fake.tandem(&["undo"]), &["named\n", "other  (never named by a call)"]);
    assert_eq!(names(&fake), "file link notes");
}

#[test]
fn another_sessions_change_is_that_sessions() {
    let fake = in_repository();
    let first = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    during_calls(&fake, "long", ran("./build"), || {
        sh(&fake, "echo 1 >early");
        fake.tandem(&["new", "--name", "other"]);
        shell_turn(&fake, "echo 2 >theirs; git add theirs");
        sh(&fake, "echo 3 >late");
    });
    let diff = fake.json(&["diff", "--session", &first]);
    assert_eq!(diff["files"].as_array().unwrap().len(), 2, "{diff}");
    let told = said(&fake, &["undo", "--force", "--session", &first]);
    assert_has(&told, &["the session other changed them at the same time: theirs"]);
    assert_eq!(sh(&fake, "git status --short"), "A  theirs\n");
    fake.tandem(&["undo", "--session", "other"]);
    assert_eq!(sh(&fake, "git status --short"), "");
}

#[test]
fn it_asks_whenever_a_person_is_at_its_input() {
    let fake = Fake::paired();
    turn(&fake, "first", "echo one >file");
    for redirection in ["| cat", ">/dev/null 2>&1"] {
        let mut terminal =
            Terminal::spawn(fake.command("sh", &["-c", &format!("{TANDEM} undo {redirection}")]));
        ["to be deleted   file", "[y/N]"].iter().for_each(|it| terminal.wait_for(it));
        terminal.send("n\r");
        terminal.wait_exit();
        assert!(read(&fake, "file").is_some());
    }
}

#[test]
fn the_folder_that_a_session_has_left_is_not_changed_unasked() {
    let fake = Fake::paired();
    turn(&fake, "first", "echo one >file");
    sh(&fake, "cp -a . ../copy");
    fake.tandem(&["move", "../copy"]);
    let copy = World { env: fake.env.clone(), project: fake.project.with_file_name("copy") };
    let old = fake.project.to_str().unwrap();
    assert_has(&copy.failure(&["undo"]), &[&format!("worked in {old}, and the session is now in")]);
    assert!(read(&fake, "file").is_some());
    assert_has(
        &copy.tandem(&["undo", "--force"]),
        &[&format!("in {old}:"), &format!("{old}/file")],
    );
}

#[test]
fn a_harnesss_records_in_the_project_are_never_touched() {
    let mut fake = Fake::new();
    let home = fake.project.join("claude-home");
    fake.world.env.insert("CLAUDE_CONFIG_DIR".into(), home.display().to_string());
    fake.tandem(&["new"]);
    turn(&fake, "first", "echo one >file; echo record >claude-home/history.jsonl");
    let undone = fake.json(&["undo"]);
    assert_eq!(undone["files"], json!([{ "path": "file", "change": "deleted" }]));
    assert_eq!(undone["warnings"], json!([]));
}

#[test]
fn what_an_undo_or_a_redo_overwrites_comes_back_after_later_turns() {
    let fake = Fake::paired();
    turn(&fake, "first", "echo one >file");
    sh(&fake, "echo mine >file");
    assert_has(&said(&fake, &["undo", "--force"]), &["redo --keep-conversation"]);
    turn(&fake, "second", "echo two >file");
    assert_has(&fake.failure(&["redo"]), &["redo --keep-conversation"]);
    assert_has(&fake.failure(&["redo", "--keep-conversation"]), &["later edits overlap in file"]);
    fake.tandem(&["redo", "--keep-conversation", "--force"]);
    assert_eq!(read(&fake, "file").unwrap(), "mine\n");
    assert!(
        matches!(&prompts(&fake)[..], [second, note] if second == "second" && note.contains("brought back"))
    );
    fake.tandem(&["redo", "--keep-conversation"]);
    assert_eq!(read(&fake, "file").unwrap(), "two\n");
    assert_has(&fake.failure(&["redo", "--keep-conversation"]), &["no undo has files left"]);
}

#[test]
fn the_conversation_can_follow_the_files_back() {
    let fake = Fake::paired();
    turn(&fake, "first", "echo one >file");
    fake.tandem(&["undo"]);
    fake.tandem(&["redo", "--keep-conversation"]);
    assert_eq!((read(&fake, "file").is_some(), prompts(&fake)), (true, vec![]));
    fake.tandem(&["redo"]);
    assert_eq!(prompts(&fake), ["first"]);
}

/// Stops an undo at the last of its two writes to the store, when it has saved all and changed nothing.
fn undo_until_it_has_saved(fake: &Fake) -> std::process::Child {
    let git = fake.home().join("bin/git");
    let script = r#"case "$*" in *update-ref*) echo >>~/writes
        while [ $(wc -l <~/writes) = 2 ] && [ ! -e ~/go ]; do sleep .01; done;; esac; PATH=/usr/bin:/bin exec git "$@""#;
    fs::write(&git, format!("#!/bin/sh\n{script}\n")).unwrap();
    sh(fake, "chmod +x ~/bin/git; : >~/writes");
    let mut undo = fake.command(TANDEM, &["undo"]);
    let undo =
        undo.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("it has saved", || fs::read(fake.home().join("writes")).unwrap().len() == 2);
    undo
}

#[test]
fn a_file_that_is_saved_between_the_plan_and_the_write_is_left_alone() {
    let fake = in_repository();
    turn(&fake, "first", "echo new | tee file made >other");
    let undo = undo_until_it_has_saved(&fake);
    sh(&fake, "echo mine | tee file >made; touch ~/go");
    let output = undo.wait_with_output().unwrap();
    assert_has(&String::from_utf8_lossy(&output.stderr), &["saved just now: file, made"]);
    assert_eq!(sh(&fake, "cat *"), "mine\nmine\n");
    fake.tandem(&["redo"]);
    assert_eq!(sh(&fake, "cat *"), "mine\nmine\nnew\n");
}

#[test]
fn an_undo_that_was_cut_short_is_reported_until_it_is_finished() {
    let fake = in_repository();
    shell_turn(&fake, "echo new >file; git add file");
    sh(&fake, "touch .git/index.lock");
    assert_has(&fake.failure(&["undo"]), &["half done", "index.lock"]);
    sh(&fake, "rm .git/index.lock");
    assert_has(&fake.tandem(&["status"]), &["cut short"]);
    assert_has(&said(&fake, &["log"]), &["cut short"]);
    assert!(!fake.try_tandem(&["doctor"]).status.success());
    fake.tandem(&["undo"]);
    assert_eq!(sh(&fake, "git status --short"), "");
    fake.tandem(&["doctor"]);
}
