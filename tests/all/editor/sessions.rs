//! The editor's threads are tandem's sessions.

use std::fs;

use serde_json::json;

use super::client::{Editor, value_of};
use crate::fake::{Fake, answer, call, prompt, result};
use crate::real::Real;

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
    assert_eq!(editor.said(), "done\n\n> tandem: codex answers\n\nre: and now?");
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
fn an_unused_thread_is_neither_the_default_session_nor_kept() {
    let (fake, session) = with_an_edit();
    let mut editor = Editor::of(&fake);
    editor.new_thread();
    assert_eq!(fake.json(&["status"])["id"], session);
    drop(editor);
    assert_eq!(fake.json(&["sessions"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_thread_can_be_loaded_while_it_is_closing() {
    let (fake, session) = with_an_edit();
    let mut editor = Editor::of(&fake);
    editor.open("session/resume", Some(&session)).unwrap();
    let closing = editor.request("session/close", json!({ "sessionId": session }));
    editor.open("session/load", Some(&session)).unwrap();
    editor.outcome(closing).unwrap();
    editor.say(&session, "go on");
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
    editor.choose(&session, "model", "any");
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
