//! What people type before they have read the help.

use std::fs;

use serde_json::json;

use crate::fake::Fake;
use crate::pty::Terminal;
use crate::real::{Real, leave, limit, switch_to, wait_for_prompt, wait_for_tui};
use crate::world::{TANDEM, wait_until};

/// Opens Codex by its name for a turn, and then Claude. Both have ended, and tandem's prompt is up.
fn open_codex_then_claude(fake: &Fake) -> crate::pty::Terminal {
    let terminal = fake.terminal(&["codex"]);
    terminal.wait_for("codex>");
    fake.turn("codex", "one");
    terminal.send("exit\r");
    wait_for_prompt(&terminal, "codex");
    terminal.send("claude\r");
    terminal.wait_for("claude>");
    terminal.send("echo its own hint; exit\r");
    wait_for_prompt(&terminal, "claude");
    terminal
}

#[test]
fn tandems_hint_to_resume_comes_after_that_of_the_harness() {
    let fake = Fake::new();
    let terminal = open_codex_then_claude(&fake);
    let id = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    let screen = terminal.screen();
    assert!(
        screen.rfind(&format!("tandem resume {id}")) > screen.rfind("its own hint"),
        "{screen}"
    );
}

#[test]
fn dash_c_resumes_in_the_last_harness_or_the_named_one() {
    let fake = Fake::new();
    let mut terminal = open_codex_then_claude(&fake);
    terminal.send("exit\r");
    terminal.wait_exit();
    assert!(fake.tandem(&["-c"]).contains(&fake.native_id("claude")));
    assert!(fake.tandem(&["-c", "codex"]).contains(&fake.native_id("codex")));
    assert_eq!(fake.json(&["sessions"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_harness_may_stand_before_or_after_its_command() {
    let fake = Fake::new();
    assert_eq!(fake.json(&["new", "codex"])["active"], "codex");
    assert!(fake.tandem(&["Claude", "resume"]).contains("claude started"));
    assert!(fake.tandem(&["--name", "x", "codex"]).contains("codex started"));
    for (args, hint) in [
        ("--name fix fix it -- --model m", "tandem --name fix --prompt 'fix it' -- --model m"),
        ("work on it", "tandem --prompt 'work on it'"),
        ("codx", "`tandem codex`"),
    ] {
        let error =
            String::from_utf8(fake.try_tandem(&Vec::from_iter(args.split(' '))).stderr).unwrap();
        assert!(error.contains(hint), "{error}");
    }
}

#[test]
fn real_continue_goes_by_the_last_prompt_and_past_a_review() {
    let real = Real::with(&["claude", "codex"]);
    fs::write(real.project.join("file"), "old").unwrap();
    real.commit_all(&real.project);
    real.tandem(&["new"]);
    real.run("claude", "older work");
    real.plain_turn("claude", None, "the newer task");
    fs::create_dir(real.project.join("inner")).unwrap();
    fs::write(real.project.join("file"), "new").unwrap();
    real.tandem(&["review"]);
    let inner = crate::finding::in_folder(&real, "project/inner");
    inner.tandem(&["continue"]);
    let seen = real.last_request("codex");
    seen.assert_count("older work", 0);
    seen.assert_count("the newer task", 1);
    real.tandem(&["review", "claude"]);
    real.tandem(&["continue"]);
    assert_eq!(
        real.last_request("claude")
            .count("where codex stopped. If their last request before the review"),
        1
    );
}

#[test]
fn real_the_hint_for_a_bare_prompt_works_as_printed() {
    let real = Real::with(&["claude", "codex"]);
    for (args, harness) in [
        (&["fix the user's bug"][..], "claude"),
        (&["codex", "fix", "the", "user's", "bug"], "codex"),
    ] {
        let output = real.try_tandem(args);
        assert_eq!(output.status.code(), Some(2));
        let error = String::from_utf8(output.stderr).unwrap();
        let hint = error.lines().last().unwrap().replacen("tandem", "exec \"$0\"", 1);
        let _terminal = Terminal::spawn(real.command("sh", &["-c", &hint, TANDEM]));
        wait_until("the model has it", || {
            real.requests(harness).iter().any(|it| it.count("fix the user's bug") == 1)
        });
    }
    assert!(
        String::from_utf8(real.try_tandem(&["stauts"]).stderr).unwrap().contains("`tandem status`")
    );
}

#[test]
fn a_repair_that_fails_does_not_recommend_itself() {
    let fake = Fake::paired();
    fs::write(fake.home().join(".tandem/tandem.db"), "no database ".repeat(999)).unwrap();
    assert!(fake.failure(&["doctor"]).contains("`tandem doctor --repair`"));
    fake.write_config("not toml");
    assert!(!fake.failure(&["doctor", "--repair"]).contains("--repair"));
}

/// Leaves a limited turn in the plain TUI.
fn stop_at_a_limit(real: &Real, harness: &str) {
    let (tool, key) =
        if harness == "claude" { ("Bash", "command") } else { ("exec_command", "cmd") };
    let step = json!([{ "tool": tool, "input": { key: "echo step-$((6*7))" } }]);
    real.script("task", &json!([step, limit(harness, 1_900_000_000)]));
    real.script("sequel", &json!([[{ "text": "The task is done." }]]));
    real.script_cue(&format!("[tandem] {harness} reached its usage limit"), "sequel");
    let mut command = real.plain_tui(harness);
    command.env_remove("ANTHROPIC_AUTH_TOKEN").env("CLAUDE_CODE_OAUTH_TOKEN", "scripted");
    let terminal = Terminal::spawn(command);
    wait_for_tui(&terminal, harness);
    terminal.type_line("the task #do:task");
    terminal.wait_for("hit your");
}

/// As Codex's daemon does, which would outlive the test.
fn hold_threads(real: &Real) -> Vec<fs::File> {
    let hits = real.json(&["search", "the task"]);
    let threads = hits.as_array().unwrap().iter().filter(|hit| hit["harness"] == "codex");
    let hold = |hit: &serde_json::Value| {
        let name = format!(".codex/thread-writer-locks/{}.lock", hit["id"].as_str().unwrap());
        let file = fs::File::create(real.home().join(name)).unwrap();
        file.lock().unwrap();
        file
    };
    threads.map(hold).collect()
}

#[test]
fn real_continue_takes_up_what_a_plain_harness_left_at_its_limit() {
    for (from, to) in [("claude", "codex"), ("codex", "claude")] {
        let real = Real::with(&["claude", "codex"]);
        assert!(real.failure(&["continue"]).contains("no harness has a conversation"));
        stop_at_a_limit(&real, from);
        let _locks = hold_threads(&real);
        let terminal = real.terminal(&["continue"]);
        terminal.wait_for("The task is done.");
        let seen = real.last_request(to);
        seen.assert_count("the task #do", 1);
        seen.assert_count("step-42", 1);
    }
}

#[test]
fn real_a_review_and_a_second_opinion_are_a_command_away_and_recorded_once() {
    let real = Real::with(&["claude", "codex"]);
    fs::write(real.project.join("file"), "old").unwrap();
    real.commit_all(&real.project);
    fs::write(real.project.join("file"), "fresh").unwrap();
    real.script("findings", &json!([[{ "text": "One finding." }]]));
    real.script_cue("[tandem]", "findings");
    let call = json!([{ "tool": "mcp__tandem__review", "input": { "focus": "the locking" } }]);
    real.script("call", &json!([call, [{ "text": "I agree." }]]));
    real.configure("mcp", "approve", true);
    let terminal = real.terminal(&[]);
    wait_for_tui(&terminal, "claude");
    real.say(&terminal, "claude", "begin");
    terminal.type_line("/tandem-review #do:call");
    terminal.wait_for("I agree.");
    let asked = real.last_request("codex");
    for text in ["begin", "the locking", "+fresh"] {
        assert!(asked.count(text) > 0, "the reviewer did not get {text:?}");
    }
    assert_eq!(real.last_request("claude").count("Call tandem's `review` tool"), 1);
    let seen = real.say(&terminal, "claude", "next");
    assert_eq!(seen.count("One finding."), 1);
    terminal.type_line("/second-opinion is it sound");
    wait_until("the model has the order", || {
        real.last_request("claude").count("`ask_` tools") == 1
    });
    real.say(&terminal, "claude", "again");

    terminal.type_line(&format!("!{TANDEM} review"));
    wait_until("it is recorded", || {
        real.tandem(&["log", "--markdown"]).matches("One finding.").count() >= 2
    });
    real.say(&terminal, "claude", "thanks");
    switch_to(&terminal, "codex");
    let seen = real.say(&terminal, "codex", "and you?");
    assert_eq!(seen.count("One finding."), 2);
    assert!(seen.body.to_string().contains("If the user types $tandem-review"));
    leave(&terminal, "codex");
    assert_eq!(real.run("claude", "last").count("One finding."), 2);
}

#[test]
fn real_a_branch_is_offered_for_review_when_nothing_is_uncommitted() {
    let real = Real::with(&["claude", "codex"]);
    let git = |args: &[&str]| crate::world::stdout_of(real.command("git", args).output().unwrap());
    fs::write(real.project.join("file"), "old").unwrap();
    real.commit_all(&real.project);
    git(&["branch", "-M", "main"]);
    git(&["switch", "-c", "work"]);
    fs::write(real.project.join("file"), "committed").unwrap();
    real.commit_all(&real.project);
    real.tandem(&["new"]);
    assert!(real.failure(&["review"]).contains("`--base main` reviews this branch"));
    assert!(real.failure(&["review", "--base=--output=x"]).contains("is no branch or commit"));
    let mut terminal = real.terminal(&["review", "the", "locking"]);
    terminal.wait_for("Review this branch against main?");
    terminal.send("y\r");
    assert!(terminal.wait_exit().success());
    let seen = real.last_request("codex");
    seen.assert_count("+committed", 1);
    seen.assert_count("the locking", 1);
}
