//! The editor's threads are tandem's sessions.

use std::fs;

use serde_json::json;

use super::client::{Editor, value_of};
use crate::fake::{Fake, answer, call, prompt, result};
use crate::real::{Real, limit};

fn with_an_edit() -> (Fake, String) {
    let fake = Fake::with_adapters();
    fake.tandem(&["new"]);
    let edit = json!({ "file_path": "/wall", "old_string": "white", "new_string": "blue" });
    fake.claude_writes(&[
        prompt("paint it"),
        call("a", "Edit", edit),
        result("a", "ok"),
        answer("done"),
    ]);
    fake.tandem(&["switch"]);
    fake.turn("codex", "and now?");
    let session = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    (fake, session)
}

fn prompts_shown(editor: &Editor) -> Vec<&str> {
    let chunks = editor.updates("user_message_chunk").into_iter();
    chunks.map(|chunk| chunk["content"]["text"].as_str().unwrap()).collect()
}

#[test]
fn a_load_shows_every_turn_with_its_diffs_and_without_tags() {
    let (fake, session) = with_an_edit();
    let mut editor = Editor::of(&fake);
    let loaded = editor.open("session/load", Some(&session)).unwrap();
    assert_eq!(value_of(&loaded, "harness"), "codex");
    assert_eq!(prompts_shown(&editor), ["paint it", "and now?"]);
    assert_eq!(editor.said(), "donere: and now?");
    let diff = json!([{ "type": "diff", "path": "/wall", "oldText": "white", "newText": "blue" }]);
    assert_eq!(editor.updates("tool_call")[0]["content"], diff);
}

#[test]
fn a_resume_shows_nothing_again() {
    let (fake, session) = with_an_edit();
    let mut editor = Editor::of(&fake);
    editor.open("session/resume", Some(&session)).unwrap();
    editor.say(&session, "/switch");
    assert!(prompts_shown(&editor).is_empty());
}

#[test]
fn the_list_has_the_sessions_in_which_something_was_said() {
    let (fake, session) = with_an_edit();
    let mut editor = Editor::of(&fake);
    editor.new_thread();
    let listed = editor.call("session/list", json!({ "cwd": fake.project })).unwrap();
    let sessions = listed["sessions"].as_array().unwrap();
    assert_eq!(Vec::from_iter(sessions.iter().map(|it| &it["sessionId"])), [&session]);
    assert_eq!(editor.call("session/list", json!({ "cwd": "/" })).unwrap()["sessions"], json!([]));
}

#[test]
fn an_unknown_session_is_not_found() {
    let fake = Fake::with_adapters();
    let error = Editor::of(&fake).open("session/load", Some("nothing")).unwrap_err();
    assert_eq!(error["code"], -32002);
}

#[test]
fn an_idle_thread_lets_a_terminal_have_the_session_and_then_shows_its_turns() {
    let (fake, session) = with_an_edit();
    let mut editor = Editor::of(&fake);
    editor.open("session/resume", Some(&session)).unwrap();
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("codex> ");
    assert!(!fake.has_processes("codex"));
    fake.turn("codex", "in the terminal");
    assert!(editor.prompt(&session, "too early").is_err());
    drop(terminal);
    editor.say(&session, "back here");
    assert_eq!(prompts_shown(&editor), ["in the terminal"]);
    assert_eq!(fake.times_heard("codex", "session/prompt"), 1);
}

#[test]
fn a_thread_at_work_keeps_the_session() {
    let (fake, session) = with_an_edit();
    fake.adapter_holds_prompts("codex");
    let mut editor = Editor::of(&fake);
    editor.open("session/resume", Some(&session)).unwrap();
    let turn = editor.begin(&session, "work");
    fake.wait_until_heard("codex", "session/prompt");
    let refusal = fake.failure(&["continue"]);
    assert!(refusal.contains("is open"), "{refusal}");
    editor.notify("_finish", json!({ "sessionId": session }));
    assert_eq!(editor.outcome(turn).unwrap()["stopReason"], "end_turn");
}

#[test]
fn real_diff_review_and_undo_are_commands() {
    let real = Real::with(&["claude", "codex"]).with_adapters();
    let wall = real.project.join("wall");
    fs::write(&wall, "white\n").unwrap();
    real.commit_all(&real.project);
    let paint = json!({ "tool": "Bash", "input": { "command": "echo blue > wall" } });
    real.script("paint", &json!([[paint], [{ "text": "Painted." }]]));
    let mut editor = Editor::of(&real);
    let session = editor.new_thread();
    editor.say(&session, "look around");
    editor.say(&session, "make it blue #do:paint");
    editor.say(&session, "/diff");
    assert!(editor.said().contains("-white\n+blue"), "{}", editor.said());

    editor.say(&session, "/undo");
    assert_eq!(fs::read_to_string(&wall).unwrap(), "white\n");
    editor.say(&session, "what now?");
    real.last_request("claude").assert_count("make it blue", 0);
    real.last_request("claude").assert_count("look around", 1);

    fs::write(&wall, "green\n").unwrap();
    editor.say(&session, "/review the user's colours");
    real.last_request("codex").assert_count("the user's colours", 1);
    editor.say(&session, "mend that");
    real.last_request("claude").assert_count("the user's colours", 1);
    assert!(prompts_shown(&editor).is_empty());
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
