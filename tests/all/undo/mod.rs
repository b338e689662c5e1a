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
use crate::world::{TANDEM, World, append, stdout_of, wait_until};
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

/// A repository with files of every kind, and with programs that leave `~/ran` if git runs them.
fn in_varied_repository() -> Fake {
    let fake = Fake::paired();
    sh(
        &fake,
        r"seq 20 >long; printf 'a\r\n' >crlf; mkdir -m 700 keys; echo k >keys/k; chmod 600 keys/k; ln -s long link
        echo t >tool; echo '*.log' >.gitignore; echo old >kept.log; git init -q; git add -f kept.log",
    );
    fake.commit_all(&fake.project);
    sh(&fake, "echo '* text filter=spy' >.gitattributes; git config --global filter.spy.clean 'touch ~/ran; cat'
        git config core.fsmonitor 'touch ~/ran'");
    fake
}

/// A turn changes each file of [`in_varied_repository`]. Then the user adds the line `mine` to one.
fn change_every_kind_of_file(fake: &Fake) {
    turn(
        fake,
        "first",
        r"(echo top; seq 20) >long; printf 'b\033[2J\r\n' >crlf; rm -r keys; ln -sf crlf link; chmod 640 tool
        mkdir -p new/deep; echo n >new/deep/file; echo new >kept.log; echo x >ignored.log",
    );
    sh(fake, "echo mine >>long");
}

#[test]
fn diff_shows_only_what_the_turn_changed() {
    let fake = in_varied_repository();
    change_every_kind_of_file(&fake);
    let diff = fake.tandem(&["diff"]);
    assert_has(&diff, &["--- a/long\n+++ b/long\n@@ -1,3 +1,4 @@\n+top\n"]);
    assert!(!diff.contains("mine"), "{diff}");
    assert_has(&fake.tandem(&["diff", "--turn", "1", "--stat"]), &["6 files changed"]);
}

#[test]
fn an_agents_diff_leaves_denied_files_out() {
    let fake = in_repository();
    let settings = json!({ "permissions": { "deny": ["Read(./file)"] } });
    append(&fake.home().join(".claude/settings.json"), settings.to_string());
    turn(&fake, "first", "echo hidden >file; echo shown >other");
    let as_agent = fake.command(TANDEM, &["diff"]).env("TANDEM_PARTICIPANT", "codex").output();
    let diff = stdout_of(as_agent.unwrap());
    assert!(diff.contains("+shown") && !diff.contains("+hidden"), "{diff}");
    assert_has(&fake.tandem(&["diff"]), &["+hidden"]);
}

#[test]
fn log_lists_the_same_files_as_diff() {
    let fake = in_varied_repository();
    change_every_kind_of_file(&fake);
    let listed = "files: crlf (modified), kept.log (modified), keys/k (deleted)";
    assert_has(&fake.tandem(&["log"]), &[listed]);
    assert_eq!(fake.json(&["log"])[0]["files"], fake.json(&["diff"])["files"]);
}

#[test]
fn a_paged_diff_has_no_control_sequence_from_a_file() {
    let fake = in_varied_repository();
    change_every_kind_of_file(&fake);
    let mut command = fake.command(TANDEM, &["diff"]);
    command.env("PAGER", "sed s/^/paged:/");
    let pager = Terminal::spawn(command);
    pager.wait_for("paged:diff --git a/crlf");
    pager.wait_for("paged:+top");
    assert!(!String::from_utf8_lossy(&pager.raw_output()).contains("\x1b[2J"));
}

#[test]
fn undo_takes_back_every_kind_of_change() {
    let fake = in_varied_repository();
    change_every_kind_of_file(&fake);
    assert_has(&fake.tandem(&["undo"]), &["took back turn 1 (claude): first"]);
    assert_eq!(sh(&fake, "head -1 long; tail -1 long"), "1\nmine\n");
    assert_eq!(sh(&fake, "cat crlf kept.log ignored.log"), "a\r\nold\nx\n");
    assert_eq!(sh(&fake, "readlink link"), "long\n");
    let modes = sh(&fake, "ls -ld keys keys/k tool | cut -c-10");
    assert_eq!(modes, "drwx------\n-rw-------\n-rw-r--r--\n");
    assert!(!fake.project.join("new").exists());
    assert_eq!(prompts(&fake), [""; 0]);
}

#[test]
fn redo_brings_back_every_kind_of_change() {
    let fake = in_varied_repository();
    change_every_kind_of_file(&fake);
    let listing = "find . -name .git -prune -o -exec ls -ld {} + | awk '{print $1, $NF}' | sort -k2; cat long crlf kept.log";
    let after_turn = sh(&fake, listing);
    fake.tandem(&["undo"]);
    fake.tandem(&["redo"]);
    assert_eq!(sh(&fake, listing), after_turn);
    assert_eq!(prompts(&fake), ["first"]);
}

#[test]
fn checkpoints_leave_no_trace_in_the_repository() {
    let fake = in_varied_repository();
    let before = repository_state(&fake);
    change_every_kind_of_file(&fake);
    for command in ["diff", "log", "undo", "redo"] {
        fake.tandem(&[command]);
        assert_eq!(repository_state(&fake), before, "{command}");
        assert!(!fake.home().join("ran").exists(), "{command} ran a filter or a monitor");
    }
}

#[test]
fn redo_returns_a_later_edit_that_a_forced_undo_overwrote() {
    let fake = Fake::paired();
    turn(&fake, "first", "echo one >file");
    sh(&fake, "echo mine >file");
    assert_has(&fake.failure(&["undo"]), &["later edits overlap in file"]);
    fake.tandem(&["undo", "--force"]);
    sh(&fake, "echo later >file");
    assert_has(&fake.failure(&["redo"]), &["later edits overlap in file"]);
    sh(&fake, "rm file");
    fake.tandem(&["redo"]);
    assert_eq!(read(&fake, "file").unwrap(), "mine\n");
}

fn with_two_turns() -> Fake {
    let fake = Fake::paired();
    turn(&fake, "first", "echo one >file");
    turn(&fake, "second", "echo two >file");
    fake
}

#[test]
fn undo_refuses_files_that_the_user_has_committed_since() {
    let fake = with_two_turns();
    fake.commit_all(&fake.project);
    assert_has(&fake.failure(&["undo"]), &["and will not go back with file"]);
}

#[test]
fn undo_refuses_more_turns_than_there_are() {
    assert_has(&with_two_turns().failure(&["undo", "3"]), &["has 2 turns"]);
}

#[test]
fn keep_files_takes_back_only_the_conversation() {
    let fake = with_two_turns();
    fake.commit_all(&fake.project);
    fake.tandem(&["undo", "--keep-files"]);
    assert_eq!(read(&fake, "file").unwrap(), "two\n");
    assert_eq!(prompts(&fake), ["first"]);
}

/// The second turn was undone with `--keep-files`, and another has taken its place.
fn with_a_turn_after_an_undo() -> Fake {
    let fake = with_two_turns();
    fake.commit_all(&fake.project);
    fake.tandem(&["undo", "--keep-files"]);
    turn(&fake, "third", "echo three >file");
    fake
}

#[test]
fn a_new_turn_ends_redo() {
    assert_has(&with_a_turn_after_an_undo().failure(&["redo"]), &["a new turn ends"]);
}

#[test]
fn keep_conversation_takes_back_only_the_files() {
    let fake = with_a_turn_after_an_undo();
    fake.tandem(&["undo", "--keep-conversation"]);
    assert_eq!(read(&fake, "file").unwrap(), "two\n");
    let told = prompts(&fake);
    assert_eq!(told.len(), 3, "two prompts and a note: {told:?}");
    assert_has(&told[2], &["these files: file."]);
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
fn undo_reaches_a_nested_repository_but_not_another_checkout() {
    let fake = Fake::paired();
    sh(&fake, "mkdir inner; echo old >inner/file");
    fake.commit_all(&fake.project.join("inner"));
    sh(&fake, "git -C inner worktree add -q ../checkout");
    turn(&fake, "first", "echo new | tee inner/file >checkout/file");
    fake.tandem(&["undo"]);
    assert_eq!(read(&fake, "inner/file").unwrap(), "old\n");
    assert_eq!(read(&fake, "checkout/file").unwrap(), "new\n");
}

#[test]
fn undo_never_writes_through_a_link() {
    let fake = Fake::paired();
    sh(&fake, "mkdir dir ~/outside; echo old >dir/file");
    turn(&fake, "first", "rm -r dir");
    sh(&fake, "ln -s ~/outside dir");
    assert_has(&fake.failure(&["undo", "--force"]), &["in the way: dir"]);
    sh(&fake, "rm dir");
    fake.tandem(&["undo"]);
    assert_eq!(read(&fake, "dir/file").unwrap(), "old\n");
    assert_eq!(sh(&fake, "ls ~/outside"), "");
}

#[test]
fn undo_restores_a_file_whose_name_is_not_utf_8() {
    let fake = Fake::paired();
    // macOS refuses such names.
    let name: &[u8] = if cfg!(target_os = "macos") { b"odd" } else { b"\xff" };
    let file = fake.project.join(OsStr::from_bytes(name));
    fs::write(&file, "old").unwrap();
    during_turn(&fake, "first", || fs::remove_file(&file).unwrap());
    fake.tandem(&["undo"]);
    assert!(file.exists());
}

#[test]
fn undo_refuses_while_a_turn_is_under_way() {
    let fake = Fake::paired();
    turn(&fake, "first", "echo one >file");
    during_turn(&fake, "second", || assert_has(&fake.failure(&["undo"]), &["a turn is under way"]));
}

#[test]
fn undo_refuses_while_another_session_works_in_the_folder() {
    let fake = Fake::paired();
    let id = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    turn(&fake, "first", "echo one >file");
    fake.tandem(&["new", "--name", "other"]);
    during_turn(&fake, "second", || {
        let refusal = fake.failure(&["undo", "--session", &id]);
        assert_has(&refusal, &["other is at work in the same folder"]);
    });
    fake.tandem(&["undo", "--session", &id]);
    assert_eq!(read(&fake, "file"), None);
}

#[test]
fn undo_asks_on_a_terminal() {
    let fake = with_two_turns();
    let succeeds_with = |reply: &str| {
        let mut terminal = fake.terminal(&["undo", "2"]);
        terminal.wait_for("to be deleted   file");
        terminal.wait_for("[y/N]");
        terminal.send(reply);
        terminal.wait_exit().success()
    };
    assert!(!succeeds_with("\r"));
    assert!(read(&fake, "file").is_some());
    assert!(succeeds_with("Y\r"));
    assert_eq!(read(&fake, "file"), None);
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
fn a_fork_in_a_worktree_starts_from_the_chosen_turn() {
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
        assert_eq!(log.contains("user: first"), turn == "1", "{log}");
        assert_eq!(log.contains("Change nothing in"), turn == "1", "{log}");
        assert!(!log.contains("second"), "{log}");
    }
    assert_eq!(fake.json(&["sessions"]).as_array().unwrap().len(), 3);
}

#[test]
fn a_fork_goes_on_apart_from_its_original() {
    let fake = with_two_turns();
    let id = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    assert_eq!(fake.json(&["fork", "--turn", "1", "--name", "again"])["name"], "again");
    turn(&fake, "instead", "true");
    assert_eq!(prompts(&fake), ["first", "instead"]);
    assert_has(&fake.tandem(&["log"]), &["Turn 2 "]);
    assert!(!fake.tandem(&["log", "--session", &id]).contains("instead"));
    assert_eq!(fake.json(&["sessions"]).as_array().unwrap().len(), 2);
}

#[test]
fn a_fork_at_a_missing_turn_makes_no_session() {
    let fake = with_two_turns();
    assert_has(&fake.failure(&["fork", "--turn", "9"]), &["there is no turn 9"]);
    assert_eq!(fake.json(&["sessions"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_folder_with_nothing_to_take_is_not_mistaken_for_an_ignored_one() {
    for init in ["true", "git init -q"] {
        let fake = Fake::paired();
        sh(&fake, &format!("{init}; printf '*.o\\nbuild/\\n' >.gitignore; mkdir -p p/q lib build/in src/app; echo f >p/q/f
            echo a >lib/a.c; for n in $(seq 60); do touch lib/$n.o; done; echo built >build/in/x"));
        turn(&fake, "one", "mv p/q/f g; rm lib/a.c; echo new >src/app/new; echo >.gitignore");
        fake.tandem(&["undo"]);
        for name in ["p/q/f", "lib/a.c", "lib/1.o", "build/in/x"] {
            assert!(read(&fake, name).is_some(), "{name} is missing, after {init}");
        }
        for name in ["g", "src/app/new"] {
            assert_eq!(read(&fake, name), None, "{name} is left, after {init}");
        }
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
    assert!(read(&fake, "app.env").is_some());
    assert!(read(&fake, "docs/a").is_some());
    assert_eq!(read(&fake, "new"), None);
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
        for text in ["two", "it ended"] {
            let has_text =
                |line: &&String| line.starts_with(text) || line.contains(&format!(">{text}"));
            assert_eq!(history.iter().filter(has_text).count(), 1, "{text:?} in {harness}");
        }
    }
    fake.tandem(&["doctor"]);
    report();
    fake.tandem(&["undo"]);
    assert_eq!(read(&fake, "f").unwrap(), "1\n");
    assert_eq!(prompts(&fake), ["one"]);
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
