//! Undo with the real harnesses.

use serde_json::{Value, json};

use super::{assert_has, read, said, sh};
use crate::following::{press, restore_conversation};
use crate::on_both_versions;
use crate::pty::Terminal;
use crate::real::{Real, Versions, switch_to, wait_for_bar, wait_for_tui};
use crate::world::{append, wait_until};

/// A real model takes longer than a checkpoint, and the scripted one is made to.
fn edit_in(real: &Real, terminal: &Terminal, harness: &str, name: &str, calls: &[Value]) {
    let steps = calls.iter().map(|call| json!([{ "wait_for": name }, call]));
    real.script(name, &Value::from_iter(steps));
    let database = rusqlite::Connection::open(real.home().join(".tandem/tandem.db")).unwrap();
    let count = move || {
        database
            .query_row("SELECT count(*) FROM checkpoints", [], |row| row.get::<_, u64>(0))
            .unwrap()
    };
    let earlier = count();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            wait_until("the turn has its checkpoint", || count() > earlier);
            real.release(name);
        });
        real.say(terminal, harness, &format!("please #do:{name}"));
    });
    assert_eq!(String::from_utf8(real.try_tandem(&["diff"]).stderr).unwrap(), "", "in {harness}");
}

fn codex_runs(command: &str) -> Value {
    json!({ "tool": "exec_command", "input": { "cmd": command } })
}

fn start_in_repository(real: &Real) -> Terminal {
    sh(real, "for name in first second third doomed; do echo old >$name; done");
    real.commit_all(&real.project);
    let terminal = real.terminal(&[]);
    wait_for_tui(&terminal, "claude");
    real.say(&terminal, "claude", "hello");
    terminal
}

on_both_versions!(two_undos_leave_only_the_users_edit);

fn two_undos_leave_only_the_users_edit(real: &Real) {
    let terminal = start_in_repository(real);
    let state = "git --no-optional-locks status --short; git ls-files --stage; git for-each-ref; git stash list";
    let clean = sh(real, state);
    let assert_changed = |status: &str| assert_eq!(sh(real, state), format!("{status}{clean}"));
    let path = real.project.join("first");
    let edit = json!({ "tool": "Edit", "input": { "file_path": path, "old_string": "old", "new_string": "new" } });
    edit_in(
        real,
        &terminal,
        "claude",
        "by-claude",
        &[json!({ "tool": "Read", "input": { "file_path": path } }), edit],
    );
    switch_to(&terminal, "codex");
    edit_in(real, &terminal, "codex", "by-codex", &[codex_runs("echo new >second; rm doomed")]);
    append(&real.project.join("third"), "mine\n");
    let all = " D doomed\n M first\n M second\n M third\n";
    assert_changed(all);

    let undo_twice = || {
        for _ in 0..2 {
            real.tandem(&["undo"]);
        }
        assert_changed(" M third\n");
    };
    undo_twice();
    real.tandem(&["redo"]);
    real.tandem(&["redo"]);
    assert_changed(all);
    real.tandem(&["run", "--on", "claude", "--read-only", "all back?"]);
    real.last_request("claude").assert_count("#do:by-claude", 1);
    real.last_request("claude").assert_count("#do:by-codex", 1);
    real.last_request("claude").assert_count("rm doomed", 1);
    real.tandem(&["undo"]);
    undo_twice();

    wait_until("codex is open again", || real.json(&["status"])["state"] == "idle");
    // An inline interface leaves its earlier runs on the screen.
    terminal.wait_until("it is shorter", |screen| {
        let text = screen.contents();
        text.rsplit("OpenAI Codex")
            .next()
            .is_some_and(|it| it.contains("hello") && !it.contains("by-claude"))
    });
    wait_for_tui(&terminal, "codex");
    let in_codex = real.say(&terminal, "codex", "what now");
    switch_to(&terminal, "claude");
    for seen in [in_codex, real.say(&terminal, "claude", "and now")] {
        seen.assert_count("hello", 1);
        seen.assert_count("what now", 1);
        seen.assert_count("#do:by", 0);
        seen.assert_count("doomed", 0);
        assert!(seen.calls().is_empty());
    }
    real.tandem(&["doctor"]);
}

#[test]
fn real_a_native_rewind_that_leaves_anothers_edits_is_told() {
    let real = Real::start(Versions::Newest);
    let terminal = start_in_repository(&real);
    switch_to(&terminal, "codex");
    edit_in(&real, &terminal, "codex", "by-codex", &[codex_runs("rm doomed")]);
    switch_to(&terminal, "claude");
    terminal.type_line("/rewind");
    terminal.wait_for("(current)");
    press(&terminal, "\x1b[A", "  ❯ [via codex] please");
    restore_conversation(&terminal, "rm doomed");
    real.say(&terminal, "claude", "instead");
    wait_for_bar(&terminal, "`tandem undo --turn 2` takes them back");
    real.tandem(&["undo", "--turn", "2"]);
    assert_eq!(read(&real, "doomed").unwrap(), "old\n");
    wait_until("claude is open again", || real.json(&["status"])["state"] == "idle");
    wait_for_tui(&terminal, "claude");
    assert_eq!(real.say(&terminal, "claude", "next").count("these files: doomed"), 1);
}

#[test]
fn real_the_other_harnesses_forget_an_undone_turn_and_get_it_back() {
    let real = Real::with(&["opencode2", "copilot", "pi"]);
    real.tandem(&["new"]);
    for name in ["opencode", "copilot", "pi"] {
        real.run(name, &format!("regret in {name} #do:tools"));
        let file = format!("from-{name}.txt");
        for (command, exists) in [("undo", false), ("redo", true), ("undo", false)] {
            real.tandem(&[command]);
            assert_eq!(read(&real, &file).is_some(), exists);
        }
        assert_eq!(real.run(name, "instead").count("regret"), 0);
    }
    real.tandem(&["doctor"]);
}

fn in_repository(harnesses: &[&str]) -> Real {
    let real = Real::with(harnesses);
    sh(
        &real,
        "git config --global user.name test; git config --global user.email test@example.com
        echo old >file",
    );
    real.commit_all(&real.project);
    real.tandem(&["new"]);
    real
}

#[test]
fn real_the_worktree_that_a_turn_enters_is_taken_back() {
    let real = in_repository(&["claude", "codex"]);
    let enter = json!([{ "tool": "EnterWorktree", "input": { "name": "side" } }]);
    let change =
        json!([{ "tool": "Bash", "input": { "command": "echo new >file; echo new >made" } }]);
    real.script("side", &json!([enter, change]));
    real.run("claude", "#do:side");
    let state = "cd .claude/worktrees/side; cat file; git status --short";
    assert_eq!(sh(&real, state), "new\n M file\n?? made\n");
    assert_has(&said(&real, &["diff"]), &["-old\n+new", "made"]);
    real.tandem(&["undo"]);
    assert_eq!(sh(&real, state), "old\n");
}

#[test]
fn real_the_models_hear_of_commits_that_outlast_their_turn() {
    let real = in_repository(&["claude", "codex", "pi"]);
    let commit = "echo new >file; git commit -qam Outlasting";
    real.script("commit", &json!([[{ "tool": "Bash", "input": { "command": commit } }]]));
    real.run("claude", "#do:commit");
    real.tandem(&["undo", "--force"]);
    for harness in ["codex", "claude", "pi"] {
        let seen = real.run(harness, "what now");
        assert_eq!(seen.count("(Outlasting)"), 1, "in {harness}");
        assert_eq!(seen.count("#do:commit"), 0, "in {harness}");
    }
    real.tandem(&["doctor"]);
}
