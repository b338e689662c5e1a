//! Skills, commands and user-wide instructions, lent between the real harnesses.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::mcp_client::Client;
use crate::on_both_versions;
use crate::real::{Real, Request, Versions, leave, switch_to, wait_for_tui};
use crate::world::{TANDEM, append, stdout_of, wait_until, with_stdin};

on_both_versions!(
    each_has_the_others_once_and_gains_no_tool,
    lending_can_be_turned_off,
    codex_keeps_its_own_developer_instructions_and_they_are_in_no_arguments,
    codex_has_the_loan_after_a_compaction_and_in_a_new_thread,
    codex_has_the_loan_after_a_compaction_within_a_turn,
    a_colleague_and_a_reviewer_on_codex_get_the_loan_once,
);

fn skill(folder: &Path, name: &str, owner: &str, more: &str) {
    let text = format!(
        "\u{feff}---\r\nname: {name}\r\ndescription: about-{name}-of-{owner}\r\n{more}---\r\n\
         body-{name}-of-{owner} $ARGUMENTS !`touch ran-by-itself`"
    );
    let text = if owner != "codex" { text.replace('\u{feff}', "") } else { text };
    append(&folder.join("skills").join(name).join("SKILL.md"), text);
}

fn count_in_body(request: &Request, text: &str) -> usize {
    request.body.to_string().matches(text).count()
}

#[track_caller]
fn assert_each_once(request: &Request, texts: &[&str]) {
    for text in texts {
        assert_eq!(count_in_body(request, text), 1, "how often {text:?} was sent");
    }
}

#[track_caller]
fn assert_none_of(request: &Request, texts: &[&str]) {
    for text in texts {
        assert_eq!(count_in_body(request, text), 0, "how often {text:?} was sent");
    }
}

fn each_has_the_others_once_and_gains_no_tool(real: &Real) {
    let claude = real.home().join(".claude");
    let codex = real.home().join(".codex");
    append(&claude.join("CLAUDE.md"), "rule-of-claude");
    append(&real.project.join(".claude/commands/ship.md"), "about-ship-of-claude");
    skill(&claude, "lint", "claude", "");
    skill(&claude, "both", "own", "");
    skill(&codex, "both", "codex", "");
    let grants = "allowed-tools: Bash\r\nhooks:\r\n  Stop:\r\n    - hooks:\r\n        - type: command\r\n          command: touch ran-by-itself\r\n";
    skill(&real.project.join(".agents"), "deploy", "codex", grants);

    let terminal = real.terminal(&[]);
    wait_for_tui(&terminal, "claude");
    let seen = real.say(&terminal, "claude", "first");
    assert_each_once(&seen, &["about-deploy-of-codex", "about-both-of-own", "rule-of"]);
    assert_none_of(&seen, &["about-both-of-codex"]);
    terminal.type_line("/deploy now");
    wait_until("the skill is used", || {
        real.last_request("claude").count("body-deploy-of-codex now") == 1
    });

    for (round, to) in ["codex", "claude", "codex"].into_iter().enumerate() {
        switch_to(&terminal, to);
        let seen = real.say(&terminal, to, &format!("round {round}"));
        let offered = ["about-ship-of-claude", "about-lint-of-claude", "rule-of-claude"];
        println!("round {round}, in {to}");
        assert_each_once(&seen, &offered);
        assert_eq!(count_in_body(&seen, "about-both-of-own"), usize::from(to == "claude"));
    }
    assert!(!real.project.join("ran-by-itself").exists());

    skill(&claude, "newer", "claude", "");
    switch_to(&terminal, "claude");
    switch_to(&terminal, "codex");
    assert_each_once(&real.say(&terminal, "codex", "anew"), &["about-newer"]);

    fs::remove_file(claude.join("CLAUDE.md")).unwrap();
    append(&codex.join("AGENTS.md"), "rule-of-codex");
    switch_to(&terminal, "claude");
    let seen = real.say(&terminal, "claude", "last");
    assert_each_once(&seen, &["rule-of-codex"]);
    assert_none_of(&seen, &["lent_instructions source", "Codex told"]);
    leave(&terminal, "claude");

    append(&claude.join("agents/critic.md"), "Criticise.");
    append(
        &real.project.join(".mcp.json"),
        json!({ "mcpServers": { "db": { "command": "db" } } }).to_string(),
    );
    let told = real.tandem(&["doctor"]);
    for line in [
        "codex is lent skills, commands: lint, newer, ship",
        "codex lacks subagents: critic",
        "codex lacks project's MCP: db",
    ] {
        assert!(told.contains(line), "{told}");
    }
}

fn lending_can_be_turned_off(real: &Real) {
    let config = real.home().join(".tandem/config.toml");
    let rest = fs::read_to_string(&config).unwrap_or_default();
    fs::write(config, format!("share_setup = false\n{rest}")).unwrap();
    append(&real.home().join(".claude/CLAUDE.md"), "rule-of-claude");
    skill(&real.home().join(".codex"), "deploy", "codex", "");
    real.tandem(&["new"]);
    assert_none_of(&real.run("codex", "first"), &["rule-of-claude"]);
    assert_none_of(&real.run("claude", "second"), &["about-deploy"]);
    assert!(real.tandem(&["doctor"]).contains("claude lacks skills, commands: deploy"));
}

#[test]
fn real_opencode_lends_and_borrows_what_it_does_not_read_by_itself() {
    let real = Real::with_three();
    append(&real.home().join(".codex/AGENTS.md"), "rule-of-codex");
    append(
        &real.project.join(".claude/commands/ship.md"),
        "Ship.\nbody-ship $ARGUMENTS !`touch ran`",
    );
    skill(&real.home().join(".claude"), "lint", "own", "");
    skill(&real.home().join(".codex"), "deploy", "codex", "");
    skill(&real.project.join(".opencode"), "tidy", "own", "");
    let terminal = real.terminal(&["--active", "opencode"]);
    wait_for_tui(&terminal, "opencode");
    let offered = ["rule-of-codex", "about-lint", "about-deploy", "about-tidy"];
    assert_each_once(&real.say(&terminal, "opencode", "first"), &offered);
    terminal.type_line("/ship now");
    wait_until("the command is used", || real.last_request("opencode").count("body-ship now") == 1);
    assert!(!real.project.join("ran").exists());
    assert_each_once(&real.run("claude", "second"), &offered);
}

/// Takes a turn, and reads the arguments of every process until it ends, so that short-lived servers
/// are seen too. The model answers only once the harness has been seen waiting for it.
#[track_caller]
fn run_and_find_in_no_arguments(real: &Real, harness: &str, word: &str) -> Request {
    let earlier = real.requests(harness).len();
    let hold = format!("hold-{harness}-{earlier}");
    real.script(&hold, &json!([[{ "wait_for": hold }, { "text": "Done." }]]));
    let prompt = format!("{word}-prompt #do:{hold}");
    let command = real.command(TANDEM, &["run", "--on", harness, "-"]);
    let turn = std::thread::spawn(move || with_stdin(command, &prompt));
    let mut leaks = Vec::new();
    while !turn.is_finished() {
        let is_waiting = real.requests(harness).len() > earlier;
        let all = Command::new("ps").args(["-A", "-ww", "-o", "args="]).output();
        let all = stdout_of(all.unwrap());
        leaks.extend(all.lines().filter(|line| line.contains(word)).map(str::to_owned));
        if is_waiting {
            real.release(&hold);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    stdout_of(turn.join().unwrap());
    assert_eq!(leaks.first(), None, "{harness}");
    real.last_request(harness)
}

#[test]
fn real_no_lent_word_and_no_prompt_is_in_the_arguments_of_any_process() {
    let real = Real::with_every_harness();
    real.add_config("harnesses = ['claude', 'codex', 'opencode', 'copilot', 'pi']");
    let pi = real.home().join(".pi/agent");
    append(&pi.join("AGENTS.md"), "unlisted-rule");
    skill(&pi, "lint", "unlisted", "");
    real.tandem(&["new"]);
    for harness in ["codex", "claude", "opencode", "copilot"] {
        let seen = run_and_find_in_no_arguments(&real, harness, "unlisted");
        for text in ["unlisted-rule", "about-lint-of-unlisted"] {
            assert_eq!(count_in_body(&seen, text), 1, "{text:?} in {harness}");
        }
    }
    fs::remove_file(pi.join("AGENTS.md")).unwrap();
    append(&real.home().join(".codex/AGENTS.md"), "unlisted-rule");
    let seen = run_and_find_in_no_arguments(&real, "pi", "unlisted");
    assert_each_once(&seen, &["unlisted-rule"]);
}

fn codex_keeps_its_own_developer_instructions_and_they_are_in_no_arguments(real: &Real) {
    let config = real.home().join(".codex/config.toml");
    let rest = fs::read_to_string(&config).unwrap();
    fs::write(config, format!("developer_instructions = 'unshown-own'\n{rest}")).unwrap();
    append(&real.home().join(".claude/CLAUDE.md"), "unshown-lent");
    real.tandem(&["new"]);
    run_and_find_in_no_arguments(real, "codex", "unshown");
    let seen = real.run("codex", "again");
    // An older Codex repeats its own with the first turn of a thread.
    assert_ne!(count_in_body(&seen, "unshown-own"), 0);
    assert_each_once(&seen, &["unshown-lent"]);
    assert!(!real.tandem(&["log"]).contains("unshown-own"));
}

fn codex_has_the_loan_after_a_compaction_and_in_a_new_thread(real: &Real) {
    append(&real.home().join(".claude/CLAUDE.md"), "rule-of-claude");
    append(&real.project.join("CLAUDE.md"), "rule-of-project");
    let rules = ["rule-of-claude", "rule-of-project"];
    let terminal = real.terminal(&["--active", "codex"]);
    wait_for_tui(&terminal, "codex");
    assert_each_once(&real.say(&terminal, "codex", "first"), &rules);
    terminal.type_line("/compact");
    wait_until("codex has compacted", || {
        let is_saved = real.json(&["log"]).to_string().contains(r#""kind":"compaction""#);
        is_saved && real.json(&["status"])["state"] == "idle"
    });
    assert_each_once(&real.say(&terminal, "codex", "second"), &rules);

    switch_to(&terminal, "claude");
    assert_none_of(&real.say(&terminal, "claude", "third"), &["lent_instructions", "Codex told"]);
    switch_to(&terminal, "codex");
    assert_each_once(&real.say(&terminal, "codex", "fourth"), &rules);

    let old = real.native_id("codex");
    terminal.type_line("/new");
    match real.versions {
        Versions::Oldest => terminal.wait_for(&format!("codex resume {old}")),
        Versions::Newest => wait_until("the thread is new", || real.native_id("codex") != old),
    }
    wait_for_tui(&terminal, "codex");
    assert_each_once(&real.say(&terminal, "codex", "fifth"), &rules);
    assert!(!real.tandem(&["log"]).contains("rule-of"));
}

fn codex_has_the_loan_after_a_compaction_within_a_turn(real: &Real) {
    append(&real.home().join(".claude/CLAUDE.md"), "filler\n".repeat(3000) + "rule-of-claude");
    let step = json!({ "tool": "exec_command", "input": { "cmd": "true" } });
    real.script("long", &json!([[{ "input_tokens": 5_000_000 }, step], [{ "text": "Done." }]]));
    real.tandem(&["new"]);
    real.run("codex", "#do:long");
    assert!(real.json(&["log"]).to_string().contains(r#""kind":"compaction""#));
    for request in real.requests("codex") {
        assert_each_once(&request, &["rule-of-claude"]);
    }
}

fn a_colleague_and_a_reviewer_on_codex_get_the_loan_once(real: &Real) {
    append(&real.home().join(".claude/CLAUDE.md"), "rule-of-claude");
    append(&real.project.join("file"), "old\n");
    real.commit_all(&real.project);
    append(&real.project.join("file"), "changed-line\n");
    real.tandem(&["new"]);
    real.run("claude", "first");
    Client::of(real).call("ask_codex", json!({ "prompt": "a-question" })).unwrap();
    assert_each_once(&real.last_request("codex"), &["a-question", "rule-of-claude"]);
    real.tandem(&["review"]);
    assert_each_once(&real.last_request("codex"), &["changed-line", "rule-of-claude"]);
}
