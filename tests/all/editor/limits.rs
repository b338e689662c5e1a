//! A limit in the midst of a prompt.

use serde_json::json;

use super::client::{Editor, value_of};
use crate::fake::{Fake, answer, prompt};
use crate::real::{Real, limit};

/// Sends `text`, at which Claude meets a limit that lasts an hour. Returns the request.
fn meet_limit(fake: &Fake, editor: &mut Editor, session: &str, text: &str, is_saved: bool) -> u64 {
    fake.adapter_holds_prompts("claude");
    let turn = editor.begin(session, text);
    fake.wait_until_heard("claude", "session/prompt");
    let now = jiff::Timestamp::now();
    let mut stop = answer("You have hit your limit");
    stop["message"]["model"] = json!("<synthetic>");
    stop["isApiErrorMessage"] = json!(true);
    stop["error"] = json!("rate_limit");
    stop["timestamp"] = json!(now);
    stop["quotaLimits"] = json!({ "resetsAt": now.as_second() + 3600 });
    let records = Vec::from_iter(is_saved.then(|| prompt(text)).into_iter().chain([stop]));
    fake.claude_writes(&records);
    editor.notify("_finish", json!({ "sessionId": session }));
    turn
}

fn switching_at_limits() -> (Fake, Editor, String) {
    let fake = Fake::with_adapters();
    let path = fake.home().join(".tandem/config.toml");
    fake.write_config(&format!("on_limit = 'switch'\n{}", std::fs::read_to_string(path).unwrap()));
    let mut editor = Editor::of(&fake);
    let session = editor.new_thread();
    fake.turn("claude", "an old task");
    (fake, editor, session)
}

#[test]
fn a_prompt_that_was_not_saved_is_itself_sent_to_the_next() {
    let (fake, mut editor, session) = switching_at_limits();
    let turn = meet_limit(&fake, &mut editor, &session, "a new task", false);
    editor.outcome(turn).unwrap();
    let sent = fake.wait_until_heard("codex", "session/prompt");
    assert_eq!(sent["params"]["prompt"][0]["text"], "a new task");
}

#[test]
fn a_command_at_a_limit_is_no_task_for_the_next() {
    let (fake, mut editor, session) = switching_at_limits();
    let turn = meet_limit(&fake, &mut editor, &session, "/compact", false);
    assert_eq!(editor.outcome(turn).unwrap_err()["data"]["kind"], "usage_limit");
    assert_eq!(fake.times_heard("codex", "session/prompt"), 0);
}

#[test]
fn a_cancel_while_the_next_starts_sends_it_nothing() {
    let (fake, mut editor, session) = switching_at_limits();
    fake.adapter_does("codex", "resume", ":");
    let turn = meet_limit(&fake, &mut editor, &session, "a new task", true);
    fake.wait_until_heard("codex", "session/resume");
    editor.notify("session/cancel", json!({ "sessionId": session }));
    assert_eq!(editor.outcome(turn).unwrap()["stopReason"], "cancelled");
    assert_eq!(fake.times_heard("codex", "session/prompt"), 0);
}

#[test]
fn a_switch_does_not_wait_for_the_answer_to_an_offer() {
    let fake = Fake::with_adapters();
    let mut editor = Editor::of(&fake);
    let session = editor.new_thread();
    let turn = meet_limit(&fake, &mut editor, &session, "a new task", true);
    editor.expect(|message| message["method"] == "session/request_permission");
    assert_eq!(value_of(&editor.choose(&session, "harness", "codex"), "harness"), "codex");
    assert_eq!(editor.outcome(turn).unwrap_err()["data"]["kind"], "usage_limit");
}

#[test]
fn real_at_a_limit_the_editor_is_asked_who_goes_on() {
    let real = Real::with(&["claude", "codex"]).with_adapters();
    let reset = jiff::Timestamp::now().as_second() + 3600;
    real.script("stop.messages", &json!([limit("claude", reset)]));
    let mut editor = Editor::start(real.on_subscription(&["acp"]));
    let session = editor.new_thread();
    editor.say(&session, "paint the wall #do:stop");
    assert_eq!(editor.permission_requests(), 1);
    real.last_request("codex").assert_count("paint the wall", 1);
    let options = editor.updates("config_option_update");
    assert_eq!(value_of(options.last().unwrap(), "harness"), "codex");
    assert_eq!(value_of(&editor.choose(&session, "harness", "claude"), "harness"), "codex");
}

#[test]
fn real_a_refused_request_is_an_error_although_the_adapter_reports_success() {
    let real = Real::with(&["codex", "claude"]).with_adapters();
    real.refuse_histories_with("poison", "invalid_value", "That is not allowed");
    let mut editor = Editor::of(&real);
    let session = editor.new_thread();
    let error = editor.prompt(&session, "poison").unwrap_err();
    assert!(error.contains("That is not allowed"), "{error}");
}
