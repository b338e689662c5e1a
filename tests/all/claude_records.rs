//! Claude's less common records, and what the other side gets of them.

use serde_json::{Value, json};

use crate::fake::{Fake, answer, bash, prompt, records, result, untagged};
use crate::world::append;

const TOLD: &str = "[tandem] Claude Code told its model:";

/// What Codex's model gets of these records, which must leave nothing in quarantine.
#[track_caller]
fn carried(records: &[Value]) -> Vec<String> {
    let fake = Fake::paired();
    // A sync after each record shows that nothing depends on reading them together.
    for record in records {
        fake.claude_writes(std::slice::from_ref(record));
        fake.tandem(&["sync"]);
    }
    fake.tandem(&["switch"]);
    assert_eq!(fake.json(&["quarantine"]), json!([]));
    untagged(fake.history("codex"))
}

fn with(mut record: Value, field: &str, value: Value) -> Value {
    record[field] = value;
    record
}

fn hidden(text: &str) -> Value {
    with(prompt(text), "isMeta", json!(true))
}

fn caveat() -> Value {
    hidden("<local-command-caveat>x</local-command-caveat>")
}

fn command(name: &str, args: &str) -> Value {
    prompt(&format!("<command-name>{name}</command-name>\n<command-args>{args}</command-args>"))
}

fn stdout(text: &str) -> String {
    format!("<local-command-stdout>{text}</local-command-stdout>")
}

fn printed(text: &str) -> Value {
    json!({ "type": "system", "subtype": "local_command", "content": text })
}

fn attached(attachment: Value) -> Value {
    json!({ "type": "attachment", "attachment": attachment })
}

fn rendered(kind: &str, text: &str) -> Value {
    let content = format!("<system-reminder>\n{text}\n</system-reminder>");
    with(attached(json!({ "type": kind })), "rendered", json!([{ "content": content }]))
}

fn said(block: Value) -> Value {
    json!({ "type": "assistant", "message": { "id": "msg", "model": "a-model", "content": [block] } })
}

fn retry(status: u16) -> Value {
    json!({ "type": "system", "subtype": "api_error", "error": { "status": status } })
}

#[test]
fn a_command_that_starts_a_turn_is_its_request() {
    let history = carried(&[
        command("/goal", "ship it"),
        printed(&stdout("set")),
        hidden("Work until it ships."),
        answer("shipping"),
        command("/plan", "a bridge"),
        prompt(&stdout("on")),
        answer("planning"),
        printed(&stdout("Goal cleared: ship it")),
    ]);
    let told = format!("{TOLD}\nWork until it ships.");
    let cleared = "[tandem] Goal cleared: ship it";
    assert_eq!(
        history,
        ["/goal ship it", &told, "shipping", "/plan a bridge", "planning", cleared]
    );
}

#[test]
fn a_command_that_starts_no_turn_is_filler() {
    let history = carried(&[
        command("/plan", ""),
        prompt(&stdout("on")),
        prompt("go"),
        caveat(),
        command("/effort", "high"),
        prompt(&stdout("high")),
        answer("gone"),
        hidden("## Context Usage\n2%"),
        caveat(),
        command("/compact", ""),
        rendered("hook_success", "Welcome back."),
    ]);
    assert_eq!(history, ["go", "gone", &format!("{TOLD}\nWelcome back.")]);
}

#[test]
fn a_forked_skills_output_is_the_answer() {
    let history = carried(&[caveat(), prompt("/audit src"), printed(&stdout("All is well."))]);
    assert_eq!(history, ["/audit src", "All is well."]);
}

#[test]
fn a_hidden_message_is_a_note_and_may_open_a_turn() {
    let fake = Fake::paired();
    fake.claude_writes(&[
        prompt("one"),
        hidden("[Image: source: /a.png]"),
        hidden("<system-reminder>Something new.</system-reminder>"),
        answer("re: one"),
        with(hidden("The build is red."), "origin", json!({ "kind": "peer" })),
        answer("re: peer"),
        with(hidden("Check the queue."), "promptSource", json!("system")),
        answer("re: schedule"),
    ]);
    let log = fake.json(&["log"]);
    let events = log.as_array().unwrap().iter();
    let read: Vec<_> = events
        .map(|event| (event["turn"].as_u64().unwrap(), event["text"].as_str().unwrap()))
        .map(|(turn, text)| (turn, text.lines().last().unwrap()))
        .collect();
    let turns = [
        (1, "one"),
        (1, "Something new."),
        (1, "re: one"),
        (2, "The build is red."),
        (2, "re: peer"),
        (3, "Check the queue."),
        (3, "re: schedule"),
    ];
    assert_eq!(read, turns);
}

#[test]
fn an_attachment_is_carried_unless_it_is_filler_or_was_not_sent() {
    let hook = |event| json!({ "type": "hook_success", "hookEvent": event, "content": event });
    let history = carried(&[
        prompt("go"),
        attached(hook("UserPromptSubmit")),
        attached(hook("PreToolUse")),
        attached(json!({ "type": "novelty", "words": "unrendered" })),
        rendered("skill_listing", "Skills."),
        rendered("todo_reminder", "Remember."),
        rendered("novelty", "rendered"),
        attached(json!({ "type": "novelty", "words": "for the screen" })),
        attached(json!({ "type": "edited_text_file", "filename": "a", "snippet": "1 b" })),
        answer("gone"),
    ]);
    let notes = [
        "[tandem] Claude Code told its model (hook success):\nUserPromptSubmit",
        "[tandem] Claude Code told its model (novelty):\nwords: unrendered",
        &format!("{TOLD}\nrendered"),
        "[tandem] Claude Code told its model (edited text file):\nfilename: a\nsnippet: 1 b",
    ];
    assert_eq!(history, [&["go"], &notes[..], &["gone"]].concat());
}

#[test]
fn a_document_costs_none_of_the_words_beside_it() {
    let document =
        |kind| json!({ "type": "document", "source": { "media_type": kind, "data": "words" } });
    let blocks = json!([{ "type": "text", "text": "read" }, document("application/pdf"), document("text/plain")]);
    let queued = attached(json!({ "type": "queued_command", "prompt": blocks }));
    let history = carried(&[prompt("go"), queued, answer("gone")]);
    let read = "read\nwords\n[tandem] The attached PDF was left out.";
    assert_eq!(history, ["go", read, "gone"]);
}

#[test]
fn a_tool_that_the_api_runs_is_a_call_with_its_result() {
    let used = |name: &str, content| {
        [
            said(json!({ "type": "server_tool_use", "id": name, "name": name, "input": {} })),
            said(
                json!({ "type": format!("{name}_tool_result"), "tool_use_id": name, "content": content }),
            ),
        ]
    };
    let page =
        json!({ "type": "web_search_result", "title": "T", "url": "U", "encrypted_content": "x" });
    let records = [
        &[prompt("go"), said(json!({ "type": "fallback", "from": {}, "to": {} }))][..],
        &used("advisor", json!({ "type": "advisor_result", "text": "Test first." })),
        &used("web_search", json!([page])),
        &used("web_fetch", json!({ "type": "web_fetch_tool_error", "error_code": "too_long" })),
        &[answer("gone")],
    ];
    let history = carried(&records.concat());
    assert_eq!(
        history[..6],
        [
            "go",
            "call past__advisor",
            "result Test first.",
            "call past__web_search",
            "result title: T\nurl: U",
            "call past__web_fetch"
        ]
    );
    assert!(history[6].ends_with("error_code: too_long"));
    assert_eq!(history[7..], ["gone"]);
}

#[test]
fn a_prompt_that_only_met_errors_is_not_called_withdrawn() {
    let note = |reason| format!("[tandem] This turn has no answer: {reason}.");
    assert_eq!(
        carried(&[prompt("go"), retry(429), retry(429)]),
        ["go", &note("it met a usage or rate limit")]
    );
    assert_eq!(
        carried(&[command("/plan", "it"), prompt(&stdout("on")), retry(529)]),
        ["/plan it", &note("the model's API kept failing")]
    );
}

/// Writes what "Summarize from here" does at the prompt `from`.
fn summarise_from(fake: &Fake, from: &str, summary: &str) {
    let path = fake.native_file("claude");
    let all = records(&path);
    let kept = all.iter().take_while(|record| record["message"]["content"] != from);
    let uuids: Vec<_> = kept.map(|record| &record["uuid"]).collect();
    let boundary = json!({ "type": "system", "subtype": "compact_boundary", "uuid": from, "parentUuid": null,
        "compactMetadata": { "preservedMessages": { "anchorUuid": from, "uuids": uuids } } });
    append(&path, format!("{boundary}\n"));
    fake.claude_writes(&[with(prompt(summary), "isCompactSummary", json!(true))]);
    fake.tandem(&["sync"]);
}

#[test]
fn a_summary_of_the_later_turns_stands_after_the_kept_ones() {
    let fake = Fake::paired();
    let last_lines = || -> Vec<String> {
        let history = untagged(fake.history("codex"));
        history.iter().map(|text| text.lines().last().unwrap().to_owned()).skip(1).collect()
    };
    fake.turn("claude", "one");
    fake.turn("claude", "two");
    summarise_from(&fake, "two", "about two");
    assert_eq!(last_lines(), ["one", "re: one", "about two"]);

    fake.turn("claude", "three");
    summarise_from(&fake, "three", "about three");
    assert!(last_lines().ends_with(&["about two".to_owned(), "about three".to_owned()]));
}

#[test]
fn a_notes_line_on_the_screen_stands_alone() {
    let fake = Fake::paired();
    fake.claude_writes(&[command("/greet", "Ada"), hidden("Greet Ada.\nBe kind."), bash("hi")]);
    fake.claude_writes(&[result("hi", ""), result("lost", "late")]);
    fake.tandem(&["sync"]);
    let rollout = records(&fake.native_file("codex"));
    let shown = rollout.iter().map(|record| &record["payload"]["item"]);
    let shown: Vec<_> = shown.filter_map(|item| item["content"][0]["text"].as_str()).collect();
    assert_eq!(
        shown[1..],
        [
            "[tandem] The command stands for: Greet Ada.",
            "[tandem] The result of an earlier tool call: late"
        ]
    );
}
