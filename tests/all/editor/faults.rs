//! Adapters that are missing, die, hang or print rubbish, and editors and tandems that go away.

use serde_json::json;

use super::client::Editor;
use crate::fake::{Fake, answer, prompt};
use crate::world::wait_until;

fn error_of_new_thread(fake: &Fake) -> String {
    let error = Editor::of(fake).open("session/new", None).unwrap_err();
    error["message"].as_str().unwrap().to_owned()
}

#[test]
fn a_missing_adapter_is_named_with_the_command_that_installs_it() {
    let fake = Fake::new();
    let error = error_of_new_thread(&fake);
    assert!(error.contains("claude-agent-acp, is not installed"), "{error}");
    assert!(error.contains("tandem acp --install claude"), "{error}");
    assert!(!fake.home().join(".tandem/adapters").exists());
}

#[test]
fn a_broken_configuration_is_told_to_the_editor() {
    let fake = Fake::new();
    fake.write_config("harnesses = [");
    assert!(error_of_new_thread(&fake).contains("config.toml"));
}

#[test]
fn an_adapter_that_dies_at_its_start_is_quoted() {
    let fake = Fake::with_adapters();
    fake.adapter_does("claude", "initialize", "echo 'SyntaxError: no' >&2; exit 1");
    let error = error_of_new_thread(&fake);
    assert!(error.contains("claude's adapter has ended (it said: SyntaxError: no)"), "{error}");
    assert!(error.contains("tandem doctor"), "{error}");
}

#[test]
fn an_adapter_that_prints_only_rubbish_is_quoted_harmlessly() {
    let fake = Fake::with_adapters();
    let mut editor = Editor::of(&fake);
    fake.adapter_does("claude", "initialize", r"printf 'Welcome\033[2J!\n'");
    let error = editor.open("session/new", None).unwrap_err()["message"].to_string();
    assert!(error.contains("which is no message"), "{error}");
    assert!(!error.contains("u001b"), "{error}");
}

#[test]
fn a_stray_line_does_no_harm() {
    let fake = Fake::with_adapters();
    let commands = r#"echo Updating...; answer '{"stopReason":"end_turn"}'"#;
    fake.adapter_does("claude", "prompt", commands);
    let mut editor = Editor::of(&fake);
    let session = editor.new_thread();
    editor.say(&session, "hello");
    assert!(!editor.said().contains("Updating"));
}

#[test]
fn what_an_adapter_has_saved_before_it_died_goes_on_with_the_next() {
    let fake = Fake::with_adapters();
    fake.adapter_holds_prompts("claude");
    fake.adapter_does("claude", "_die", "kill -9 $$");
    let mut editor = Editor::of(&fake);
    let session = editor.new_thread();
    let turn = editor.begin(&session, "paint the wall");
    fake.wait_until_heard("claude", "session/prompt");
    fake.claude_writes(&[prompt("paint the wall"), answer("half done")]);
    editor.notify("_die", json!({ "sessionId": session }));
    let error = editor.outcome(turn).unwrap_err();
    assert!(error["message"].to_string().contains("the conversation is kept"), "{error}");
    editor.say(&session, "/switch codex");
    let history = fake.history("codex").join("\n");
    assert_eq!(history.matches("half done").count(), 1, "{history}");
}

#[test]
fn the_next_prompt_starts_an_adapter_that_has_died_anew() {
    let fake = Fake::with_adapters();
    fake.adapter_does("claude", "prompt", "exit 1");
    let mut editor = Editor::of(&fake);
    let session = editor.new_thread();
    assert!(editor.prompt(&session, "one").unwrap_err().contains("has ended"));
    fake.adapter_is_as_usual("claude", "prompt");
    editor.say(&session, "two");
    assert_eq!(fake.times_heard("claude", "session/resume"), 2);
}

#[test]
fn an_adapter_that_ignores_a_cancel_is_ended() {
    let fake = Fake::with_adapters();
    fake.adapter_does("claude", "prompt", "trap '' TERM; sleep 600");
    let mut editor = Editor::of(&fake);
    let session = editor.new_thread();
    let turn = editor.begin(&session, "hello");
    fake.wait_until_heard("claude", "session/prompt");
    editor.notify("session/cancel", json!({ "sessionId": session }));
    assert_eq!(editor.outcome(turn).unwrap()["stopReason"], "cancelled");
    wait_until("the adapter is gone", || !fake.has_processes("claude"));
}

#[test]
fn a_switch_to_an_adapter_that_fails_leaves_the_thread_usable() {
    let fake = Fake::with_adapters();
    fake.adapter_does("codex", "resume", "exit 1");
    let mut editor = Editor::of(&fake);
    let session = editor.new_thread();
    assert!(editor.prompt(&session, "/switch codex").unwrap_err().contains("codex's adapter"));
    editor.say(&session, "hello");
    assert_eq!(fake.times_heard("claude", "session/prompt"), 1);
}

/// A thread in mid-turn, whose adapter has started a command in a process group of its own.
fn at_work(fake: &Fake) -> Editor {
    let commands = "set -m; sleep 600 & echo $! >>~/claude.pids; set +m; held=$id; touch ~/started";
    fake.adapter_does("claude", "prompt", commands);
    fake.adapter_does("claude", "cancel", r#"id=$held; answer '{"stopReason":"cancelled"}'"#);
    let mut editor = Editor::of(fake);
    let session = editor.new_thread();
    editor.begin(&session, "paint the wall");
    wait_until("the command runs", || fake.home().join("started").exists());
    fake.claude_writes(&[prompt("paint the wall"), answer("half done")]);
    editor
}

#[track_caller]
fn assert_all_is_free(fake: &Fake) {
    wait_until("no process is left", || !fake.has_processes("claude"));
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("claude> ");
    assert!(fake.tandem(&["log"]).contains("half done"));
}

#[test]
fn nothing_stays_when_the_editor_goes_away() {
    let fake = Fake::with_adapters();
    drop(at_work(&fake));
    assert_eq!(fake.times_heard("claude", "session/cancel"), 1);
    assert_all_is_free(&fake);
}

#[test]
fn nothing_stays_when_tandem_is_killed() {
    let fake = Fake::with_adapters();
    at_work(&fake).agent.kill().unwrap();
    assert_all_is_free(&fake);
}

#[test]
fn a_line_that_is_no_message_gets_an_error() {
    let fake = Fake::with_adapters();
    let mut editor = Editor::of(&fake);
    editor.write("{\"id\":");
    assert_eq!(editor.expect(|message| message["id"].is_null())["error"]["code"], -32700);
    assert!(editor.open("session/new", None).is_ok());
}

#[test]
fn an_agent_cannot_be_the_editor() {
    let fake = Fake::with_adapters();
    let mut command = fake.command(crate::world::TANDEM, &["acp"]);
    command.env("CLAUDECODE", "1");
    let error = Editor::start(command).open("session/new", None).unwrap_err();
    assert!(error["message"].to_string().contains("an agent cannot be"), "{error}");
}
