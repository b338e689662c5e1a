//! Checkpoints, and `diff`, `undo`, `redo` and `fork`.

mod commits;
mod keeping;
mod reach;
mod real;
mod store;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::fake::{Fake, answer, bash, call, prompt, result, untagged};
use crate::pty::Terminal;
use crate::world::{TANDEM, World, stdout_of, wait_until};
use store::stores;

fn sh(world: &World, script: &str) -> String {
    stdout_of(world.command("sh", &["-ec", script]).output().unwrap())
}

fn read(world: &World, name: &str) -> Option<String> {
    fs::read_to_string(world.project.join(name)).ok()
}

/// All that a command that succeeds has printed.
#[track_caller]
fn said(world: &World, args: &[&str]) -> String {
    let output = world.try_tandem(args);
    String::from_utf8_lossy(&output.stderr).into_owned() + &stdout_of(output)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// A call of Claude's, with its result.
fn used(tool: &str, input: Value) -> Vec<Value> {
    let id = uuid::Uuid::new_v4().simple().to_string();
    vec![call(&id, tool, input), result(&id, "ran")]
}

fn ran(command: &str) -> Vec<Value> {
    used("Bash", json!({ "command": command }))
}

fn wrote(world: &World, name: &str) -> Vec<Value> {
    used("Write", json!({ "file_path": world.project.join(name), "content": "text" }))
}

fn turn_of(text: &str, calls: Vec<Value>) -> Vec<Value> {
    let mut opening = prompt(text);
    opening["timestamp"] = json!(jiff::Timestamp::now());
    [vec![opening], calls, vec![answer("done")]].concat()
}

fn write_turn(fake: &Fake, text: &str) {
    fake.claude_writes(&turn_of(text, vec![bash(text), result(text, "ran")]));
}

/// Runs `meanwhile` during a `run` on Claude in which it makes these calls. Returns `run`'s stderr.
fn during_calls(fake: &Fake, text: &str, calls: Vec<Value>, meanwhile: impl FnOnce()) -> String {
    let name = uuid::Uuid::new_v4().to_string();
    let gate = fake.home().join("bin").join(&name);
    let script =
        format!("touch ~/bin/{name}; while [ -e ~/bin/{name} ]; do sleep .01; done; echo done");
    fs::write(fake.home().join("claude.turn"), script).unwrap();
    let mut run = fake.command(TANDEM, &["run", "--on", "claude", text]);
    let run = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the turn has begun", || gate.exists());
    fs::remove_file(fake.home().join("claude.turn")).unwrap();
    fake.claude_writes(&turn_of(text, calls));
    meanwhile();
    fs::remove_file(gate).unwrap();
    let output = run.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    stdout_of(output);
    stderr
}

fn during_turn(fake: &Fake, text: &str, meanwhile: impl FnOnce()) {
    during_calls(fake, text, vec![bash(text), result(text, "ran")], meanwhile);
}

/// Its command names no file, as if it ran a script.
fn turn(fake: &Fake, text: &str, script: &str) {
    during_turn(fake, text, || drop(sh(fake, script)));
}

/// Its command is the script. Returns `run`'s stderr.
fn shell_turn(fake: &Fake, script: &str) -> String {
    during_calls(fake, "work", ran(script), || drop(sh(fake, script)))
}

/// A session in a repository that has one commit, of `file`.
fn in_repository() -> Fake {
    let fake = Fake::paired();
    sh(
        &fake,
        "git config --global user.name test; git config --global user.email test@example.com
        git config --global init.defaultBranch main; echo old >file",
    );
    fake.commit_all(&fake.project);
    fake
}

fn prompts(fake: &Fake) -> Vec<String> {
    let [claude, codex] = ["claude", "codex"].map(|it| {
        let mut lines = untagged(fake.history(it));
        lines.retain(|line| !["call ", "result ", "done"].iter().any(|it| line.starts_with(it)));
        lines
    });
    assert_eq!(claude, codex);
    claude
}

fn repository_state(world: &World) -> String {
    sh(world, "find .git -type f | sort | xargs cksum")
}

#[test]
fn a_turn_is_shown_taken_back_and_brought_back_with_no_trace_in_the_repository() {
    let fake = Fake::paired();
    sh(
        &fake,
        r"seq 20 >long; printf 'a\r\n' >crlf; mkdir -m 700 keys; echo k >keys/k; chmod 600 keys/k; ln -s long link
        echo t >tool; echo '*.log' >.gitignore; echo old >kept.log; git init -q; git add -f kept.log",
    );
    fake.commit_all(&fake.project);
    sh(&fake, "echo '* text filter=spy' >.gitattributes; git config --global filter.spy.clean 'touch ~/ran; cat'
        git config core.fsmonitor 'touch ~/ran'");
    let repository = repository_state(&fake);
    turn(
        &fake,
        "first",
        r"(echo top; seq 20) >long; printf 'b\033[2J\r\n' >crlf; rm -r keys; ln -sf crlf link; chmod 640 tool
        mkdir -p new/deep; echo n >new/deep/file; echo new >kept.log; echo x >ignored.log",
    );
    sh(&fake, "echo mine >>long");

    let diff = fake.tandem(&["diff"]);
    assert!(
        diff.contains("--- a/long\n+++ b/long\n@@ -1,3 +1,4 @@\n+top\n") && !diff.contains("mine"),
        "{diff}"
    );
    assert!(fake.tandem(&["diff", "--turn", "1", "--stat"]).contains("6 files changed"));
    assert!(
        fake.tandem(&["log"])
            .contains("files: crlf (modified), kept.log (modified), keys/k (deleted)")
    );
    assert_eq!(fake.json(&["log"])[0]["files"], fake.json(&["diff"])["files"]);
    let pager = Terminal::spawn({
        let mut command = fake.command(TANDEM, &["diff"]);
        command.env("PAGER", "sed s/^/paged:/");
        command
    });
    ["paged:diff --git a/crlf", "paged:+top"].iter().for_each(|it| pager.wait_for(it));
    assert!(!String::from_utf8_lossy(&pager.raw_output()).contains("\x1b[2J"));

    let listing = "find . -name .git -prune -o -exec ls -ld {} + | awk '{print $1, $NF}' | sort -k2; cat long crlf kept.log";
    let after = sh(&fake, listing);
    assert!(fake.tandem(&["undo"]).contains("took back turn 1 (claude): first"));
    let expected = "1\nmine\na\r\nold\nx\nlong\ndrwx------\n-rw-------\n-rw-r--r--\n";
    let found = "head -1 long; tail -1 long; cat crlf kept.log ignored.log; readlink link; ls -ld keys keys/k tool | cut -c-10";
    assert_eq!(sh(&fake, found), expected);
    assert!(!fake.project.join("new").exists() && prompts(&fake).is_empty());
    fake.tandem(&["redo"]);
    assert_eq!((sh(&fake, listing), prompts(&fake)), (after, vec!["first".to_owned()]));
    assert_eq!(repository_state(&fake), repository);
    assert!(!fake.home().join("ran").exists());
}

#[test]
fn later_edits_and_commits_are_named_and_survive_force() {
    let fake = Fake::paired();
    turn(&fake, "first", "echo one >file");
    sh(&fake, "echo mine >file");
    assert!(fake.failure(&["undo"]).contains("later edits overlap in file"));
    fake.tandem(&["undo", "--force"]);
    sh(&fake, "echo later >file");
    assert!(fake.failure(&["redo"]).contains("later edits overlap in file"));
    sh(&fake, "rm file");
    fake.tandem(&["redo"]);
    assert_eq!(read(&fake, "file").unwrap(), "mine\n");

    turn(&fake, "second", "echo two >file");
    fake.commit_all(&fake.project);
    assert!(fake.failure(&["undo"]).contains("and will not go back with file"));
    assert!(fake.failure(&["undo", "3"]).contains("has 2 turns"));
    fake.tandem(&["undo", "--keep-files"]);
    assert_eq!(
        (read(&fake, "file").unwrap(), prompts(&fake)),
        ("two\n".into(), vec!["first".into()])
    );
    turn(&fake, "third", "echo three >file");
    assert!(fake.failure(&["redo"]).contains("a new turn ends"));
    fake.tandem(&["undo", "--keep-conversation"]);
    assert_eq!(read(&fake, "file").unwrap(), "two\n");
    assert!(matches!(&prompts(&fake)[..], [_, _, note] if note.contains("these files: file.")));
}

#[test]
fn a_file_that_a_checkpoint_left_out_is_neither_deleted_nor_overwritten() {
    let fake = Fake::paired();
    sh(
        &fake,
        "printf '.env\nbuild\n' >.gitignore; echo secret >.env; mkdir -p build/a empty; echo o >build/a/o; echo old >hidden",
    );
    fs::File::create(fake.project.join("large")).unwrap().set_len(40 << 20).unwrap();
    turn(
        &fake,
        "first",
        "echo hidden >.gitignore; echo new >hidden; echo small >large; echo n >empty/new",
    );
    assert!(!fake.tandem(&["diff"]).contains("secret"));
    turn(&fake, "second", "echo changed >.env");
    let told = fake.json(&["undo", "2"]);
    assert!(
        told["warnings"][0].as_str().unwrap().ends_with(": build/a/o, hidden, large"),
        "{told}"
    );
    assert_eq!(sh(&fake, "cat .env build/a/o hidden large; ls empty"), "secret\no\nnew\nsmall\n");
    fake.tandem(&["redo"]);
    assert_eq!(sh(&fake, "cat .env empty/new"), "changed\nn\n");
}

#[test]
fn repositories_inside_count_but_not_other_checkouts_and_no_link_leads_out() {
    let fake = Fake::paired();
    sh(&fake, "mkdir inner dir ~/outside; echo old | tee inner/file >dir/file");
    fake.commit_all(&fake.project.join("inner"));
    sh(&fake, "git -C inner worktree add -q ../checkout");
    let odd = fake.project.join(OsStr::from_bytes(if cfg!(target_os = "macos") {
        b"odd"
    } else {
        b"\xff"
    }));
    fs::write(&odd, "old").unwrap();
    during_turn(&fake, "first", || {
        fs::remove_file(&odd).unwrap();
        sh(&fake, "echo new | tee inner/file >checkout/file; rm -r dir");
    });
    sh(&fake, "ln -s ~/outside dir");
    assert!(fake.failure(&["undo", "--force"]).contains("in the way: dir"));
    sh(&fake, "rm dir");
    fake.tandem(&["undo"]);
    assert_eq!(sh(&fake, "cat inner/file checkout/file dir/file; ls ~/outside"), "old\nnew\nold\n");
    assert!(odd.exists());
}

#[test]
fn undo_asks_on_a_terminal_and_refuses_while_anyone_works_in_the_folder() {
    let fake = Fake::paired();
    let id = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    turn(&fake, "first", "echo one >file");
    during_turn(&fake, "second", || {
        assert!(fake.failure(&["undo"]).contains("a turn is under way"))
    });
    fake.tandem(&["new", "--name", "other"]);
    during_turn(&fake, "third", || {
        assert!(
            fake.failure(&["undo", "--session", &id])
                .contains("other is at work in the same folder")
        )
    });
    for (reply, is_done) in [("\r", false), ("Y\r", true)] {
        let mut terminal = fake.terminal(&["undo", "2", "--session", &id]);
        ["to be deleted   file", "[y/N]"].iter().for_each(|it| terminal.wait_for(it));
        terminal.send(reply);
        assert_eq!(
            (terminal.wait_exit().success(), read(&fake, "file").is_none()),
            (is_done, is_done)
        );
    }
}

#[test]
fn a_checkpoint_that_came_late_is_not_passed_off_as_exact() {
    let fake = Fake::paired();
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("claude>");
    // No checkpoint can be taken from before the Enter until the turn has changed a file.
    wait_until("the first is taken", || {
        stores(&fake).first().is_some_and(|it| it.join("tandem-index").exists())
    });
    let lock = fs::File::open(stores(&fake)[0].with_extension("lock")).unwrap();
    lock.lock().unwrap();
    terminal.send("echo not-$((6*7))-delayed\r");
    terminal.wait_for("not-42-delayed");
    write_turn(&fake, "first");
    sh(&fake, "echo early >file");
    drop(lock);
    wait_until("it is recorded", || fake.try_tandem(&["diff"]).status.success());
    assert_eq!(fake.json(&["diff"])["exact"], false);
    assert!(fake.failure(&["undo"]).contains("came late"));
}

#[test]
fn a_fork_has_the_conversation_and_the_files_as_they_were() {
    let fake = Fake::paired();
    let id = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    sh(&fake, "echo 0 >file; echo g >gone");
    fake.commit_all(&fake.project);
    turn(&fake, "first", "echo 1 >file; rm gone; echo u >untracked");
    turn(&fake, "second", "echo 2 >file");
    fake.commit_all(&fake.project);
    for (turn, expected) in [("0", "0\n"), ("1", "1\n M file\n D gone\n?? untracked\n")] {
        let fork = fake.json(&["fork", "--session", &id, "--turn", turn, "--worktree"]);
        let there = World {
            env: fake.env.clone(),
            project: Path::new(fork["cwd"].as_str().unwrap()).into(),
        };
        assert_eq!(sh(&there, "cat file; git status --short"), expected);
        let log = there.tandem(&["log"]);
        assert_eq!(
            ["user: first", "Change nothing in", "second"].map(|it| log.contains(it)),
            [turn == "1", turn == "1", false]
        );
    }
    assert_eq!(fake.json(&["fork", "--turn", "1", "--name", "again"])["name"], "again");
    turn(&fake, "instead", "true");
    assert_eq!(prompts(&fake), ["first", "instead"]);
    assert!(
        fake.tandem(&["log"]).contains("Turn 2 ")
            && !fake.tandem(&["log", "--session", &id]).contains("instead")
    );
    assert!(fake.failure(&["fork", "--turn", "9"]).contains("there is no turn 9"));
    assert_eq!(fake.json(&["sessions"]).as_array().unwrap().len(), 4);
}

#[test]
fn a_folder_with_nothing_to_take_is_not_mistaken_for_an_ignored_one() {
    for init in ["true", "git init -q"] {
        let fake = Fake::paired();
        sh(&fake, &format!("{init}; printf '*.o\\nbuild/\\n' >.gitignore; mkdir -p p/q lib build/in src/app; echo f >p/q/f
            echo a >lib/a.c; for n in $(seq 60); do touch lib/$n.o; done; echo built >build/in/x"));
        turn(&fake, "one", "mv p/q/f g; rm lib/a.c; echo new >src/app/new; echo >.gitignore");
        fake.tandem(&["undo"]);
        let files = ["p/q/f", "g", "lib/a.c", "src/app/new", "lib/1.o", "build/in/x"]
            .map(|it| read(&fake, it).is_some());
        assert_eq!(files, [true, false, true, false, true, true], "{init}");
    }
}

#[test]
fn an_ignored_file_that_a_turn_has_renamed_is_not_deleted() {
    let fake = Fake::paired();
    sh(
        &fake,
        "printf '.env\\nnotes/\\n' >.gitignore; echo key >.env; mkdir notes; echo a >notes/a",
    );
    turn(&fake, "one", "mv .env app.env; mv notes docs; echo new >new");
    assert!(fake.json(&["undo"])["warnings"][0].as_str().unwrap().contains("app.env, docs/a"));
    assert_eq!(
        ["app.env", "docs/a", "new"].map(|it| read(&fake, it).is_some()),
        [true, true, false]
    );
}

#[test]
fn a_report_that_nobody_asked_for_neither_ends_redo_nor_stands_in_the_way_of_undo() {
    let fake = Fake::paired();
    let report = || {
        fake.claude_writes(&[
            prompt("<task-notification>it ended</task-notification>"),
            answer("done"),
        ])
    };
    turn(&fake, "one", "echo 1 >f");
    turn(&fake, "two", "echo 2 >f");
    fake.tandem(&["undo"]);
    report();
    fake.tandem(&["redo"]);
    assert_eq!(read(&fake, "f").unwrap(), "2\n");
    for harness in ["claude", "codex"] {
        let history = untagged(fake.history(harness));
        assert_eq!(
            ["two", "it ended"].map(|it| history
                .iter()
                .filter(|line| line.starts_with(it) || line.contains(&format!(">{it}")))
                .count()),
            [1, 1]
        );
    }
    fake.tandem(&["doctor"]);
    report();
    fake.tandem(&["undo"]);
    assert_eq!((read(&fake, "f").unwrap(), prompts(&fake)), ("1\n".into(), vec!["one".into()]));
}

#[test]
fn word_of_files_that_went_back_outlasts_the_undo_of_another_turn() {
    let fake = Fake::paired();
    turn(&fake, "one", "echo 1 >f");
    turn(&fake, "two", "echo 2 >g");
    fake.tandem(&["undo", "--turn", "1"]);
    for (command, turns) in [("undo", 1), ("redo", 2)] {
        fake.tandem(&[command]);
        let told = prompts(&fake);
        assert!(told.len() == turns + 1 && told[1].contains("these files: f."), "{told:?}");
    }
}
