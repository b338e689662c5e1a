//! Transcripts as they really come: torn, reordered, unfamiliar and huge.

use std::fs;

use serde_json::{Value, json};

use crate::fake::{Fake, answer, bash, call, chained, prompt, result, turns, untagged};
use crate::world::append;

const PLACEHOLDER: &str =
    "[tandem] Part of this turn in claude could not be translated and is missing here.";

fn lines_of(records: &[Value]) -> Vec<String> {
    chained(Value::Null, records).lines().map(str::to_owned).collect()
}

/// What Codex's model gets of a Claude transcript, and how much of that is in quarantine.
fn synced(transcript: impl AsRef<[u8]>) -> (Vec<String>, Value) {
    let fake = Fake::paired();
    append(&fake.native_file("claude"), transcript);
    fake.tandem(&["sync"]);
    (untagged(fake.history("codex")), fake.json(&["status"])["quarantined"].clone())
}

#[test]
fn flawed_text_and_padding_lose_nothing() {
    let [one, two]: [String; 2] =
        lines_of(&[prompt("a HALF b"), answer("c BYTE d")]).try_into().unwrap();
    let (before, after) = two.split_once("BYTE").unwrap();
    let one = one.replace("HALF", r"\ud83d");
    let bytes = [
        b"\xef\xbb\xbf",
        one.as_bytes(),
        b"\r\n\r\n\0\0\0",
        before.as_bytes(),
        b"\xff",
        after.as_bytes(),
        b"\r\n",
    ];
    assert_eq!(
        synced(bytes.concat()),
        (vec!["a \u{fffd} b".to_owned(), "c \u{fffd} d".to_owned()], json!(0))
    );
}

#[test]
fn each_whole_record_on_a_line_is_read_and_the_fragment_quarantined() {
    let lines = lines_of(&[prompt("one"), answer("two"), answer("three")]);
    let (history, quarantined) =
        synced(format!("{}{}\n{{\"type\":\"assis{}\n", lines[0], lines[1], lines[2]));
    assert_eq!(history, ["one", "two", PLACEHOLDER, "three"]);
    assert_eq!(quarantined, 1);
}

#[test]
fn a_last_line_is_left_until_it_is_complete() {
    let fake = Fake::paired();
    let transcript = chained(Value::Null, &[prompt("one"), answer("re: one")]);
    let (start, end) = transcript.split_at(transcript.len() - 1);
    append(&fake.native_file("claude"), start);
    fake.tandem(&["sync"]);
    assert_eq!(untagged(fake.history("codex")), ["one"]);
    append(&fake.native_file("claude"), end);
    fake.tandem(&["sync"]);
    assert_eq!(untagged(fake.history("codex")), turns(&["one"]));
}

#[test]
fn a_late_or_missing_parent_drops_nothing() {
    let lines = lines_of(&[
        prompt("a"),
        answer("re: a"),
        json!({ "type": "system" }),
        prompt("b"),
        answer("re: b"),
    ]);
    let (history, _) = synced([1, 0, 4, 3].map(|at| lines[at].clone() + "\n").concat());
    assert_eq!(history, turns(&["a", "b"]));
}

#[test]
fn repeated_ordinals_are_all_read() {
    let fake = Fake::paired();
    fake.turn("codex", "one");
    let path = fake.native_file("codex");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("\"ordinal\":4", "\"ordinal\":3"))
        .unwrap();
    fake.tandem(&["sync"]);
    assert_eq!(untagged(fake.history("claude"))[..2], turns(&["one"]));
}

/// Two synced turns, with two untranslatable records each, and one record of unknown bookkeeping.
fn with_untranslatable_records() -> Fake {
    let fake = Fake::paired();
    let strange = |n| json!({ "type": "assistant", "message": { "content": [{ "type": "hologram", "n": n }] } });
    let deep = (0..120).fold(json!(1), |inner, _| json!({ "a": inner }));
    fake.claude_writes(&[
        prompt("one"),
        strange(1),
        json!({ "type": "telemetry" }),
        strange(2),
        answer("done"),
    ]);
    fake.claude_writes(&[
        prompt("two"),
        call("x", "Deep", deep),
        json!({ "type": "user", "message": 7 }),
    ]);
    fake.tandem(&["sync"]);
    fake
}

#[test]
fn what_cannot_be_translated_gets_one_placeholder_a_turn() {
    let fake = with_untranslatable_records();
    assert_eq!(untagged(fake.history("codex")), ["one", PLACEHOLDER, "done", "two", PLACEHOLDER]);
}

#[test]
fn the_quarantine_keeps_each_untranslatable_record_whole() {
    let fake = with_untranslatable_records();
    assert_eq!(fake.json(&["quarantine", "list"]).as_array().unwrap().len(), 4);
    let whole = fake.tandem(&["quarantine", "show", "1"]);
    assert!(
        fs::read_to_string(fake.native_file("claude")).unwrap().contains(&whole)
            && whole.contains("hologram")
    );
}

#[test]
fn unknown_bookkeeping_is_only_counted() {
    let fake = with_untranslatable_records();
    assert_eq!(fake.side("claude", "skipped_records"), 1);
}

#[test]
fn a_retry_that_translates_nothing_changes_nothing() {
    let fake = with_untranslatable_records();
    assert_eq!(fake.json(&["quarantine", "retry"]), json!({ "translated": 0, "remaining": 4 }));
    assert_eq!(fake.history("codex").len(), 5);
    fake.tandem(&["doctor"]);
}

#[test]
fn an_open_call_waits_through_syncs() {
    let fake = Fake::paired();
    fake.claude_writes(&[prompt("go"), bash("first"), bash("second"), result("second", "2")]);
    fake.tandem(&["sync"]);
    fake.tandem(&["sync"]);
    assert_eq!(untagged(fake.history("codex")), ["go"]);
}

/// Claude's first two calls have their results, out of order. The third was open at a switch.
fn switched_with_an_open_call() -> Fake {
    let fake = Fake::paired();
    fake.claude_writes(&[prompt("go"), bash("first"), bash("second"), result("second", "2")]);
    fake.tandem(&["sync"]);
    fake.claude_writes(&[result("first", "1"), bash("third")]);
    fake.tandem(&["switch"]);
    fake
}

#[test]
fn an_open_call_is_closed_at_a_handover() {
    let fake = switched_with_an_open_call();
    let history = fake.history("codex");
    assert_eq!(
        history[1..6],
        ["call exec_command", "call exec_command", "call exec_command", "result 1", "result 2"]
    );
    assert!(history[6].contains("This call has no result"));
}

#[test]
fn a_result_that_comes_after_the_handover_becomes_a_note() {
    let fake = switched_with_an_open_call();
    fake.claude_writes(&[result("third", "late")]);
    fake.tandem(&["sync"]);
    assert_eq!(fake.history("codex")[7..], ["[tandem] The result of an earlier tool call:\nlate"]);
}

#[test]
fn a_turn_elsewhere_closes_an_open_call_first() {
    let fake = Fake::paired();
    fake.claude_writes(&[prompt("go"), bash("never")]);
    fake.tandem(&["sync"]);
    fake.turn("codex", "instead");
    let kinds: Vec<Value> =
        fake.json(&["log"]).as_array().unwrap().iter().map(|event| event["kind"].clone()).collect();
    assert_eq!(kinds, ["prompt", "tool", "prompt", "answer"]);
}

#[test]
fn a_line_of_54_mib_is_read_and_one_over_the_limit_is_quarantined_by_reference() {
    let fake = Fake::paired();
    let path = fake.native_file("claude");
    let records =
        [prompt("go"), bash("big"), result("big", "BIG"), answer("HUGE"), answer("after")];
    let transcript = chained(Value::Null, &records);
    append(
        &path,
        transcript.replace("BIG", &"x".repeat(54 << 20)).replace("HUGE", &"y".repeat(129 << 20)),
    );
    fake.tandem(&["sync"]);
    let history = fake.history("codex");
    assert!(
        history.iter().any(|line| line.starts_with("result ") && line.contains("fetch_result"))
    );
    assert_eq!(untagged(history).last().unwrap(), "after");
    assert!(fake.tandem(&["quarantine", "show"]).contains(&format!("of {}", path.display())));
}

#[test]
fn a_moved_archived_or_compressed_file_is_followed() {
    let fake = Fake::paired();
    fake.turn("claude", "one");
    fake.tandem(&["sync"]);
    let claude = fake.native_file("claude");
    let id = fake.native_id("claude");
    fs::rename(claude.parent().unwrap(), claude.parent().unwrap().with_file_name("-moved"))
        .unwrap();
    fake.turn("codex", "two");
    let rollout = fake.native_file("codex");
    fake.turn("codex", "three");
    let archived = fake.home().join(".codex/archived_sessions").join(rollout.file_name().unwrap());
    append(
        &archived.with_extension("jsonl.zst"),
        zstd::encode_all(&*fs::read(&rollout).unwrap(), 0).unwrap(),
    );
    fs::remove_file(&rollout).unwrap();
    fake.tandem(&["sync"]);
    fake.turn("claude", "four");
    fake.tandem(&["sync"]);
    assert_eq!(fake.native_id("claude"), id);
    for harness in ["claude", "codex"] {
        assert_eq!(untagged(fake.history(harness)), turns(&["one", "two", "three", "four"]));
    }
}
