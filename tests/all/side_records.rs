//! Only the user rewinds: no record that Claude writes late or under an old parent loses a turn.

use serde_json::{Value, json};

use crate::fake::{Fake, answer, chained, loaded_by_claude, prompt, turns, untagged};
use crate::world::append;

/// Appends `records` under the record of Claude's that says `text`.
fn write_under(fake: &Fake, text: &str, records: &[Value]) {
    let path = fake.native_file("claude");
    let says = |record: &Value| {
        let content = &record["message"]["content"];
        *content == text || content[0]["text"] == text
    };
    let parent = loaded_by_claude(&path).into_iter().find(says).unwrap();
    append(&path, chained(parent["uuid"].clone(), records));
}

#[track_caller]
fn assert_both_have(fake: &Fake, prompts: &[&str]) {
    fake.tandem(&["sync"]);
    for harness in ["claude", "codex"] {
        assert_eq!(untagged(fake.history(harness)), turns(prompts), "in {harness}");
    }
    fake.tandem(&["doctor"]);
}

fn after(prompts: &[&str]) -> Fake {
    let fake = Fake::paired();
    for text in prompts {
        fake.turn("claude", text);
        fake.tandem(&["sync"]);
    }
    fake
}

fn api_error() -> Value {
    json!({ "type": "system", "subtype": "api_error" })
}

#[test]
fn late_progress_is_no_rewind_and_needs_no_rebuild() {
    let fake = after(&["one", "two"]);
    let id = fake.native_id("claude");
    write_under(&fake, "one", &[json!({ "type": "progress" })]);
    for (harness, text) in [("codex", "three"), ("claude", "four"), ("codex", "five")] {
        fake.tandem(&["sync"]);
        fake.turn(harness, text);
    }
    assert_both_have(&fake, &["one", "two", "three", "four", "five"]);
    assert_eq!(fake.native_id("claude"), id);
}

#[test]
fn claude_is_told_where_to_resume_after_a_late_error() {
    let fake = after(&["one"]);
    write_under(
        &fake,
        "one",
        &[api_error(), json!({ "type": "system", "subtype": "turn_duration" })],
    );
    assert_both_have(&fake, &["one"]);
}

#[test]
fn a_prompt_under_a_late_error_keeps_the_answer_that_it_passes_over() {
    let fake = after(&["one"]);
    write_under(&fake, "one", &[api_error(), prompt("two"), answer("re: two")]);
    fake.tandem(&["log"]);
    assert!(fake.failure(&["doctor"]).contains("without some of its turns"));
    assert_both_have(&fake, &["one", "two"]);
}

#[test]
fn a_prompt_under_the_middle_of_a_turn_is_no_rewind() {
    let fake = after(&["one", "two"]);
    write_under(&fake, "one", &[prompt("three"), answer("re: three")]);
    assert_both_have(&fake, &["one", "two", "three"]);
}

#[test]
fn a_turn_that_nobody_typed_is_no_rewind() {
    let fake = after(&["one", "two"]);
    let report = prompt("<task-notification><summary>built</summary></task-notification>");
    write_under(&fake, "re: one", &[report, answer("noted")]);
    fake.tandem(&["sync"]);
    for harness in ["claude", "codex"] {
        let history = untagged(fake.history(harness));
        assert_eq!(history[..4], turns(&["one", "two"]));
        assert_eq!(history.last().unwrap(), "noted");
    }
}

#[test]
fn a_command_between_a_rewind_and_its_prompt_does_not_hide_it() {
    let fake = after(&["one", "two"]);
    let command = json!({ "type": "system", "subtype": "local_command", "content": "" });
    write_under(&fake, "re: one", &[command, prompt("edited"), answer("re: edited")]);
    assert_both_have(&fake, &["one", "edited"]);
}

fn local_command(name: &str) -> [Value; 3] {
    let mut caveat = prompt("<local-command-caveat>a caveat</local-command-caveat>");
    caveat["isMeta"] = json!(true);
    let typed = format!("<command-name>{name}</command-name><command-args>it</command-args>");
    [caveat, prompt(&typed), prompt("<local-command-stdout>done</local-command-stdout>")]
}

#[test]
fn a_command_under_an_old_turn_is_a_rewind_only_if_it_starts_a_turn() {
    let fake = after(&["one", "two"]);
    fake.turn("codex", "three");
    fake.tandem(&["sync"]);
    write_under(&fake, "re: one", &local_command("/model"));
    assert_both_have(&fake, &["one", "two", "three"]);

    let id = fake.native_id("claude");
    let planning = local_command("/plan");
    write_under(&fake, "re: one", &[&planning[..], &[answer("re: /plan it")]].concat());
    fake.tandem(&["sync"]);
    assert_eq!(untagged(fake.history("codex")), turns(&["one", "/plan it"]));
    assert_eq!(fake.native_id("claude"), id);
}
