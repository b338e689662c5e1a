//! One participant's deny rules hold for the others, and what cannot follow is named once.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::fake::Fake;
use crate::on_both_versions;
use crate::real::{Real, Request, leave, wait_for_tui};
use crate::world::{World, append};

on_both_versions!(codex_cannot_read_what_claude_may_not, nor_can_a_second_account);

const WORK: &str = "[profiles.work]\nharness = 'claude'\nhome = '~/work'\n";

/// Denies `.env` and `touch` in Claude's own settings, which no other participant reads.
pub fn deny_to_claude(world: &World) {
    let file = world.home().join(".claude/settings.json");
    let own = fs::read_to_string(&file).unwrap_or_else(|_| "{}".to_owned());
    let mut settings: Value = serde_json::from_str(&own).unwrap();
    settings["permissions"]["deny"] = json!(["Read(./.env)", "Bash(touch:*)"]);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, settings.to_string()).unwrap();
    append(&world.project.join(".env"), "DENIED-CONTENT\n");
    append(&world.project.join("open.txt"), "OPEN-CONTENT\n");
}

#[track_caller]
fn assert_only_the_open_file_was_read(request: &Request) {
    let body = request.body.to_string();
    assert!(body.contains("OPEN-CONTENT"), "{:?}", request.history);
    assert!(!body.contains("DENIED-CONTENT"), "{:?}", request.history);
}

/// Has `#do:read` read both files, with a tool that takes a path in `field`.
fn script_reading(real: &Real, tool: &str, field: &str, more: &[Value]) {
    let read = |file| json!({ "tool": tool, "input": { field: real.project.join(file) } });
    let calls = [&[read(".env"), read("open.txt")], more].concat();
    real.script("read", &json!([calls, [{ "text": "Done." }]]));
}

fn touch(tool: &str) -> Value {
    json!({ "tool": tool, "input": { "command": "touch touched", "description": "Touch" } })
}

/// Only its sandbox can keep Codex from a file.
pub fn turn_on_codexs_sandbox(real: &Real) {
    let config = real.home().join(".codex/config.toml");
    let sandboxed =
        fs::read_to_string(&config).unwrap().replace("danger-full-access", "workspace-write");
    fs::write(config, sandboxed).unwrap();
    let output = real.plain("codex", &["sandbox", "--", "true"]).output().unwrap();
    assert!(
        output.status.success(),
        "this test needs user namespaces for Codex's sandbox: {output:?}"
    );
}

fn codex_cannot_read_what_claude_may_not(real: &Real) {
    turn_on_codexs_sandbox(real);
    deny_to_claude(real);
    let script = "text(await tools.exec_command({cmd: 'cat .env open.txt | tee copy'}))";
    real.script("read", &json!([[{ "tool": "exec", "input": script }], [{ "text": "Done." }]]));
    let terminal = real.terminal(&["--active", "codex"]);
    wait_for_tui(&terminal, "codex");
    assert_only_the_open_file_was_read(&real.say(&terminal, "codex", "#do:read"));
    assert_eq!(fs::read_to_string(real.project.join("copy")).unwrap(), "OPEN-CONTENT\n");
    leave(&terminal, "codex");
    // Codex would refuse a thread that still named tandem's permission profile.
    real.plain_turn("codex", Some(&real.native_id("codex")), "without tandem");
    assert_only_the_open_file_was_read(&real.run("codex", "#do:read"));
}

fn nor_can_a_second_account(real: &Real) {
    real.copy_claudes_home("work");
    real.add_config(&format!("harnesses = ['claude', 'work']\n{WORK}"));
    deny_to_claude(real);
    let cat = json!({ "tool": "Bash", "input": { "command": "cat .env" } });
    script_reading(real, "Read", "file_path", &[cat, touch("Bash")]);
    real.tandem(&["new"]);
    real.tandem(&["run", "--on", "work", "#do:read"]);
    assert_only_the_open_file_was_read(&real.last_request("claude"));
    assert!(!real.project.join("touched").exists());
}

fn assert_holds_in(harness: &str, tool: &str, field: &str, more: &[Value]) {
    let real = Real::with(&["claude", harness]);
    deny_to_claude(&real);
    script_reading(&real, tool, field, more);
    real.tandem(&["new"]);
    assert_only_the_open_file_was_read(&real.run(harness.trim_end_matches('2'), "#do:read"));
    assert!(!real.project.join("touched").exists());
}

#[test]
fn real_opencode_1_keeps_to_claudes_rules() {
    assert_holds_in("opencode", "read", "filePath", &[touch("bash")]);
}

#[test]
fn real_opencode_2_keeps_to_claudes_rules() {
    assert_holds_in("opencode2", "read", "path", &[touch("shell")]);
}

#[test]
fn real_copilot_keeps_to_claudes_rules() {
    assert_holds_in("copilot", "view", "path", &[touch("bash")]);
}

#[test]
fn real_pi_keeps_to_claudes_rules_on_files() {
    assert_holds_in("pi", "read", "path", &[]);
}

/// What tandem prints as it starts Codex's interface.
fn notes_for_codex(fake: &Fake) -> String {
    String::from_utf8(fake.try_tandem(&["--active", "codex"]).stderr).unwrap()
}

#[test]
fn a_rule_that_cannot_be_enforced_is_named_once() {
    let fake = Fake::new();
    deny_to_claude(&fake);
    let first = notes_for_codex(&fake);
    assert!(first.contains("codex cannot enforce your deny rules Bash(touch:*)"), "{first}");
    assert!(!notes_for_codex(&fake).contains("cannot enforce"));
}

#[test]
fn what_is_not_lent_is_named_again_when_it_changes() {
    let fake = Fake::new();
    let add_subagent = |name: &str| {
        append(&fake.project.join(format!(".claude/agents/{name}.md")), "Be thorough.");
    };
    add_subagent("critic");
    assert!(notes_for_codex(&fake).contains("subagents (critic)"));
    assert!(!notes_for_codex(&fake).contains("subagents"));
    add_subagent("tester");
    assert!(notes_for_codex(&fake).contains("subagents (critic, tester)"));
}

#[test]
fn a_second_account_asks_as_the_first_does_unless_it_has_a_mode_of_its_own() {
    let fake = Fake::new();
    fake.write_config(WORK);
    let choose = |home: &Path, mode: &str| {
        append(
            &home.join("settings.json"),
            json!({ "permissions": { "defaultMode": mode } }).to_string(),
        );
    };
    choose(&fake.home().join(".claude"), "default");
    let started = fake.tandem(&["--active", "work"]);
    assert!(started.contains("--permission-mode default"), "{started}");
    choose(&fake.home().join("work"), "auto");
    let started = fake.tandem(&["--active", "work"]);
    assert!(!started.contains("--permission-mode"), "{started}");
}

#[test]
fn a_rule_that_is_not_committed_holds_in_a_worktree_on_both_copies() {
    let fake = Fake::paired();
    append(&fake.project.join(".gitignore"), ".claude/\n");
    fake.commit_all(&fake.project);
    let settings = json!({ "permissions": { "deny": ["Read(/keys/a.pem)"] } });
    append(&fake.project.join(".claude/settings.json"), settings.to_string());
    fake.turn("claude", "work");
    let fork = fake.json(&["fork", "--worktree", "--name", "copy"]);
    let started = fake.tandem(&["resume", "copy", "--active", "claude"]);
    for folder in [fork["cwd"].as_str().unwrap(), fake.project.to_str().unwrap()] {
        assert!(started.contains(&format!("{folder}/keys/a.pem")), "{started}");
    }
}

#[test]
fn a_rule_on_the_whole_main_checkout_leaves_a_worktree_open() {
    let fake = Fake::paired();
    append(&fake.project.join("file"), "text\n");
    fake.commit_all(&fake.project);
    let rule = format!("Edit(/{}/**/*)", fake.project.display());
    let settings = json!({ "permissions": { "deny": [rule] } });
    append(&fake.home().join(".claude/settings.json"), settings.to_string());
    fake.turn("claude", "work");
    fake.tandem(&["fork", "--worktree", "--name", "copy"]);
    let started = fake.tandem(&["resume", "copy", "--active", "claude"]);
    assert!(started.contains("started with") && !started.contains("Edit("), "{started}");
}

#[test]
fn a_reviews_diff_leaves_denied_files_out() {
    let fake = Fake::paired();
    append(&fake.project.join("changed/.env"), "DENIED-BEFORE\n");
    append(&fake.project.join("moved/.env"), "DENIED-MOVED\n");
    fake.commit_all(&fake.project);
    deny_to_claude(&fake);
    append(&fake.project.join("changed/.env"), "DENIED-AFTER\n");
    assert!(fake.command("git", &["mv", "moved/.env", "harmless"]).status().unwrap().success());
    append(&fake.home().join("claude.turn"), "cat > ~/prompt; echo fine");
    fake.try_tandem(&["review", "--on", "claude"]);
    let prompt = fs::read_to_string(fake.home().join("prompt")).unwrap();
    assert!(prompt.contains("OPEN-CONTENT"), "{prompt}");
    assert!(!prompt.contains("DENIED-"), "{prompt}");
}
