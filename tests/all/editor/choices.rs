//! Config options that outlast an adapter, and those that a client sends again when it connects.

use serde_json::json;

use super::client::{Editor, value_of};
use super::stand_in::prints;
use crate::fake::Fake;

/// Has Claude's adapter list the one mode that was last asked for.
const SET_MODE: &str = r#"[[ $line =~ \"value\":(\"[a-zA-Z]+\") ]]
answer "{\"configOptions\":[{\"id\":\"mode\",\"currentValue\":${BASH_REMATCH[1]}}]}""#;

/// A thread with a turn, in which the editor has chosen Claude's mode `acceptEdits`.
fn accepting_edits() -> (Fake, Editor, String) {
    let fake = Fake::with_adapters();
    fake.adapter_does("claude", "set_config_option", SET_MODE);
    let mut editor = Editor::of(&fake);
    let session = editor.new_thread();
    fake.turn("claude", "hello");
    editor.choose(&session, "mode", "acceptEdits");
    (fake, editor, session)
}

fn claude_changes_mode(fake: &Fake, editor: &mut Editor, session: &str, mode: &str) {
    let update = json!({ "sessionUpdate": "current_mode_update", "currentModeId": mode });
    let params = json!({ "sessionId": "SESSION", "update": update });
    fake.adapter_does(
        "claude",
        "_go",
        &prints(json!({ "method": "session/update", "params": params })),
    );
    editor.notify("_go", json!({ "sessionId": session }));
    editor.expect(|it| it["params"]["update"]["currentModeId"] == mode);
}

fn times_chosen(fake: &Fake, name: &str, value: &str) -> usize {
    fake.heard_by(name).iter().filter(|it| it["params"]["value"] == value).count()
}

#[test]
fn a_choice_is_made_again_after_a_switch_and_back() {
    let (fake, mut editor, session) = accepting_edits();
    editor.say(&session, "/switch codex");
    editor.say(&session, "/switch claude");
    assert_eq!(times_chosen(&fake, "claude", "acceptEdits"), 2);
    assert_eq!(times_chosen(&fake, "codex", "acceptEdits"), 0);
}

#[test]
fn a_mode_that_the_harness_has_left_does_not_come_back() {
    let (fake, mut editor, session) = accepting_edits();
    claude_changes_mode(&fake, &mut editor, &session, "default");
    editor.say(&session, "/switch codex");
    editor.say(&session, "/switch claude");
    assert_eq!(times_chosen(&fake, "claude", "acceptEdits"), 1);
}

#[test]
fn a_saved_mode_does_not_lift_plan_mode() {
    let (fake, mut editor, session) = accepting_edits();
    claude_changes_mode(&fake, &mut editor, &session, "plan");
    drop(editor);
    let mut editor = Editor::of(&fake);
    editor.open("session/resume", Some(&session)).unwrap();
    assert_eq!(value_of(&editor.choose(&session, "mode", "acceptEdits"), "mode"), "plan");
    assert_eq!(fake.json(&["status"])["restriction"], "plan");

    editor.choose(&session, "mode", "acceptEdits");
    assert!(fake.json(&["status"])["restriction"].is_null());
}

#[test]
fn saved_choices_do_not_undo_a_switch_or_reach_another_participant() {
    let (fake, mut editor, session) = accepting_edits();
    editor.choose(&session, "harness", "claude");
    editor.say(&session, "/switch codex");
    drop(editor);
    let mut editor = Editor::of(&fake);
    editor.open("session/resume", Some(&session)).unwrap();
    assert_eq!(value_of(&editor.choose(&session, "harness", "claude"), "harness"), "codex");
    editor.choose(&session, "mode", "acceptEdits");
    assert_eq!(times_chosen(&fake, "codex", "acceptEdits"), 0);
    editor.say(&session, "go on");
    assert!(editor.said().contains("`/switch claude` goes back"), "{}", editor.said());
}
