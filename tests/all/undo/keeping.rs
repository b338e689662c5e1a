//! Undo removes only what a turn surely made, and what it removes can be had back.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use super::{
    assert_has, during_calls, in_repository, prompts, ran, read, said, sh, shell_turn, turn, used,
    wrote,
};
use crate::fake::{Fake, call, result};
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
        ("seq 9 >~/rows", "cp ~/rows backup; echo fresh >~/rows", "backup"),
        (
            "mkdir ~/in; seq 9 >~/in/a.sql",
            "p=$PWD; cd ~/in; gzip <a.sql >$p/packed; unlink a.sql; cd $p",
            "packed",
        ),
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
fn a_copy_stays_once_its_source_has_gone() {
    for is_source_there in [true, false] {
        let fake = Fake::paired();
        sh(&fake, "echo mine >~/notes");
        shell_turn(&fake, "cp ~/not* .");
        if !is_source_there {
            sh(&fake, "rm ~/notes");
        }
        fake.tandem(&["undo"]);
        assert_eq!(read(&fake, "notes").is_none(), is_source_there);
    }
}

#[test]
fn what_a_later_turn_removes_keeps_an_earlier_turns_conversion() {
    let fake = Fake::paired();
    sh(&fake, LARGE);
    turn(&fake, "first", "gzip -k dump");
    turn(&fake, "second", "rm dump");
    fake.tandem(&["undo", "2"]);
    assert_eq!(names(&fake), "dump.gz");
}

#[test]
fn a_file_that_has_taken_in_a_lost_one_stays() {
    let fake = in_repository();
    sh(&fake, "echo .env >.gitignore; echo secret >.env");
    turn(&fake, "first", "cat .env >>file; rm .env");
    fake.tandem(&["undo"]);
    assert_eq!(read(&fake, "file").unwrap(), "old\nsecret\n");
}

#[test]
fn an_edit_stays_only_if_it_has_words_that_the_model_read_in_a_lost_file() {
    let fake = in_repository();
    sh(&fake, "echo .env >.gitignore; echo swordfish >.env");
    let write =
        |name: &str, content: &str| used("Write", json!({ "file_path": name, "content": content }));
    let reading = vec![call("r", "Read", json!({ "file_path": ".env" })), result("r", "swordfish")];
    let calls = [reading, write("settings", "swordfish"), write("other", "plain"), ran("rm .env")];
    during_calls(&fake, "convert", calls.concat(), || {
        sh(&fake, "echo swordfish >settings; echo plain >other; rm .env");
    });
    fake.tandem(&["undo"]);
    assert_eq!(names(&fake), "file settings");
}

#[test]
fn a_loss_deep_in_a_large_ignored_folder_counts() {
    let fake = Fake::paired();
    sh(
        &fake,
        "echo data >.gitignore; mkdir -p data/raw; for n in $(seq 400); do echo row$n >data/raw/$n; done",
    );
    turn(&fake, "first", "gzip <data/raw/7 >packed; rm data/raw/7");
    fake.tandem(&["undo"]);
    assert_eq!(names(&fake), "data packed");
}

#[test]
fn an_edit_stays_that_has_what_the_model_read_in_an_earlier_turn_of_a_file_that_is_lost() {
    let fake = in_repository();
    sh(&fake, "echo .env >.gitignore; echo swordfish >.env");
    let reading = vec![call("r", "Read", json!({ "file_path": ".env" })), result("r", "swordfish")];
    during_calls(&fake, "read", reading, || {});
    let writing = used("Write", json!({ "file_path": "settings", "content": "swordfish" }));
    during_calls(&fake, "convert", [writing, ran("rm .env")].concat(), || {
        sh(&fake, "echo swordfish >settings; rm .env");
    });
    fake.tandem(&["undo"]);
    assert_eq!(names(&fake), "file settings");
}

#[test]
fn an_ordinary_turn_loses_nothing_and_goes_back_whole() {
    for script in [
        "echo rebuilt >app; seq 20 >made",
        "touch ~/busy; cat ~/never-there || seq 20 >made",
        "mkdir -p ~/scratch; touch ~/scratch/a; rm -r ~/scratch; seq 20 >made",
        "echo >.coverage; seq 20 >file",
    ] {
        let fake = Fake::paired();
        sh(
            &fake,
            "printf 'app\\n.coverage\\n' >.gitignore; echo old >file; echo a long program >app; chmod +x app; seq 9 >.coverage",
        );
        // No command names the file that the last script changes.
        if script.contains(".coverage") {
            turn(&fake, "script", script)
        } else {
            drop(shell_turn(&fake, script))
        }
        fake.tandem(&["undo"]);
        assert_eq!(sh(&fake, "ls; cat file"), "app\nfile\nold\n", "{script}");
    }
}

#[test]
fn a_file_that_has_taken_in_an_outside_one_over_two_commands_stays() {
    let fake = in_repository();
    sh(&fake, "echo mine >~/notes");
    let commands = ["mv ~/notes draft", "tr a-z A-Z <draft >file; rm draft"];
    during_calls(&fake, "convert", commands.map(ran).concat(), || {
        drop(sh(&fake, &commands.join(";")))
    });
    fake.tandem(&["undo"]);
    assert_eq!(read(&fake, "file").unwrap(), "MINE\n");
}

#[test]
fn a_cache_is_no_loss() {
    let fake = Fake::paired();
    sh(
        &fake,
        "echo node_modules >.gitignore; mkdir -p node_modules/a; echo a >node_modules/a/index.js",
    );
    shell_turn(&fake, "rm -r node_modules; seq 20 >lock");
    fake.tandem(&["undo"]);
    assert_eq!(names(&fake), "");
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
fn a_turn_that_only_read_a_file_does_not_take_another_sessions_change_to_it() {
    let fake = in_repository();
    let first = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    during_calls(&fake, "look", ran("cat file"), || {
        fake.tandem(&["new", "--name", "other"]);
        turn(&fake, "script", "echo theirs >file");
    });
    assert_has(&fake.failure(&["undo", "--session", &first]), &["may be what changed file"]);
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

/// The same session, as seen from the folder beside its project.
fn moved_to(fake: &Fake, script: &str, name: &str) -> World {
    let id = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    sh(fake, script);
    let moved = World { env: fake.env.clone(), project: fake.project.with_file_name(name) };
    moved.tandem(&["move", ".", "--session", &id]);
    moved
}

#[test]
fn the_folder_that_a_session_has_left_is_not_changed() {
    let fake = in_repository();
    during_calls(&fake, "edit", wrote(&fake, "file"), || drop(sh(&fake, "echo new >file")));
    let copy = moved_to(&fake, "cp -a . ../copy", "copy");
    let old = fake.project.to_str().unwrap();
    assert_has(&said(&copy, &["undo"]), &[&format!("nothing changes in {old}")]);
    assert_eq!(read(&fake, "file").unwrap(), "new\n");
    assert_eq!(read(&copy, "file").unwrap(), "old\n");
}

#[test]
fn what_an_undo_has_saved_follows_a_move() {
    let fake = in_repository();
    shell_turn(&fake, "echo new >made; git add made; git commit -qm Made");
    fake.tandem(&["undo", "--commits"]);
    let moved = moved_to(&fake, r#"mv "$PWD" ../moved"#, "moved");
    moved.tandem(&["redo", "--keep-conversation"]);
    assert_eq!(sh(&moved, "cat made; git status --short; git log -1 --format=%s"), "new\nMade\n");
}

#[test]
fn what_an_undo_has_saved_outlasts_its_worktree() {
    let fake = in_repository();
    shell_turn(&fake, "git worktree add -q --detach ~/side; cd ~/side; echo new >made");
    fake.tandem(&["undo"]);
    sh(&fake, "git worktree remove ~/side");
    assert_has(&fake.failure(&["redo"]), &["side has gone", "--force"]);
    fake.tandem(&["redo", "--force"]);
    assert_eq!(sh(&fake, "cat ~/side/made"), "new\n");
}

#[test]
fn a_redo_waits_for_a_file_that_it_could_not_save_to_be_moved() {
    let fake = Fake::paired();
    turn(&fake, "first", "echo one >dump");
    fake.tandem(&["undo"]);
    sh(&fake, LARGE);
    assert_has(&fake.failure(&["redo", "--force"]), &["in the way: dump"]);
    sh(&fake, "mv dump large");
    fake.tandem(&["redo"]);
    assert_eq!(read(&fake, "dump").unwrap(), "one\n");
}

#[test]
fn sessions_that_are_linked_into_the_project_are_never_touched() {
    let fake = Fake::paired();
    sh(&fake, "mkdir -p logs ~/.claude; ln -s $PWD/logs ~/.claude/projects");
    turn(&fake, "first", "echo one >file");
    assert_eq!(fake.json(&["undo"])["files"], json!([{ "path": "file", "change": "deleted" }]));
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
    assert!(read(&fake, "file").is_some());
    assert_eq!(prompts(&fake), [""; 0]);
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
