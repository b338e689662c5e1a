//! What Copilot's events come to on the other side.

use serde_json::{Value, json};

use super::Copilot;
use super::simulator::event;
use crate::harness::simulator::add_lines;
use crate::harness::{ALL, Cause, HarnessRef, Turn};
use crate::platform::environment::Environment;
use crate::sync::test_session::TestSession;

const COPILOT: HarnessRef = &Copilot;

#[test]
fn results_in_any_order_a_subagent_and_a_compaction_cross_as_its_model_has_them() {
    let test = TestSession::new(&[ALL[1], COPILOT]);
    test.turn(COPILOT, "first");
    let call = |id| json!({ "toolCallId": id, "name": "bash", "arguments": { "command": id } });
    let result = |id| json!({ "toolCallId": id, "success": true, "result": { "content": id } });
    let events = [
        event("1", "assistant.message", json!({ "toolRequests": [call("a"), call("b")] })),
        event("2", "assistant.message", json!({ "content": "inner", "parentToolCallId": "a" })),
        event("3", "tool.execution_complete", result("b")),
        event("4", "tool.execution_complete", result("a")),
        event("5", "session.of_next_year", json!({})),
    ];
    add_lines(&test.native(COPILOT), &events);
    test.sync();
    assert_eq!(test.words(ALL[1]), ["first", "b", "a"]);

    let summary = json!({ "success": true, "summaryContent": "summary" });
    add_lines(&test.native(COPILOT), &[event("6", "session.compaction_complete", summary)]);
    test.sync();
    let rollout = std::fs::read_to_string(test.native(ALL[1]).path).unwrap();
    assert!(rollout.contains(r"The user said earlier: first\n\nsummary"));
}

#[test]
fn a_rebuilt_session_keeps_the_users_model() {
    let test = TestSession::new(&[ALL[0], COPILOT]);
    ["first", "second", "third"].iter().for_each(|word| test.turn(ALL[0], word));
    test.sync();
    add_lines(
        &test.native(COPILOT),
        &[event("m", "session.model_change", json!({ "newModel": "chosen" }))],
    );
    let old = test.native(COPILOT);
    ALL[0].simulator().undo(&test.native(ALL[0]), "second");
    test.sync();
    assert_ne!(test.native(COPILOT), old);
    assert_eq!(super::storage::selected_model(&test.native(COPILOT)).unwrap(), "chosen");
}

#[test]
fn a_file_that_is_shorter_without_a_rewind_loses_no_turn() {
    let test = TestSession::new(&[ALL[1], COPILOT]);
    test.turn(COPILOT, "first");
    let early = std::fs::read(test.native(COPILOT).path).unwrap();
    test.turn(COPILOT, "second");
    test.sync();
    std::fs::write(test.native(COPILOT).path, early).unwrap();
    test.sync();
    test.check(&["first", "second"], "after the damage");
}

#[test]
fn the_steps_that_are_taken_while_a_summary_is_written_follow_it() {
    let test = TestSession::new(&[ALL[0], COPILOT]);
    test.turn(COPILOT, "first");
    let summary = json!({ "success": true, "summaryContent": "summary" });
    let events = [
        event("1", "assistant.message", json!({ "content": "before" })),
        event("2", "session.compaction_start", json!({})),
        event("3", "assistant.message", json!({ "content": "meanwhile" })),
        event("4", "session.compaction_complete", summary),
    ];
    add_lines(&test.native(COPILOT), &events);
    test.sync();
    assert_eq!(test.words(ALL[0]), ["first\n\nsummary", "meanwhile"]);
}

/// How its turn stands after these events, which follow a prompt.
fn turn_after(events: &[(&str, Value)]) -> Turn {
    let test = TestSession::new(&[ALL[1], COPILOT]);
    test.turn(COPILOT, "first");
    let start = [("assistant.turn_start", json!({}))];
    let numbered = start.iter().chain(events).enumerate();
    let lines: Vec<_> =
        numbered.map(|(nth, (kind, data))| event(&nth.to_string(), kind, data.clone())).collect();
    let native = test.native(COPILOT);
    add_lines(&native, &lines);
    let env = Environment::cleared("/".as_ref(), "/".as_ref());
    let mut transcript = COPILOT.open(&env, &native, None).unwrap();
    transcript.findings().for_each(drop);
    transcript.turn().clone()
}

#[test]
fn each_kind_of_failure_has_its_class() {
    let error = |kind, message| ("session.error", json!({ "errorType": kind, "message": message }));
    let refusal = "The model returned no content because the response was blocked by filtering.";
    let call = json!({ "toolRequests": [{ "toolCallId": "a", "name": "bash" }] });
    for (events, expected) in [
        (vec![error("quota", "no")], Cause::UsageLimit),
        (vec![error("rate_limit", "no"), ("abort", json!({}))], Cause::UsageLimit),
        (vec![error("query", "400 You're out of extra usage.")], Cause::UsageLimit),
        (vec![error("query", "Failed to get response from the AI model")], Cause::Outage),
        (vec![error("authorization", "no")], Cause::Blocked),
        (vec![error("context_limit", "no")], Cause::TooLong),
        (vec![error("query", "Execution failed: 400 no")], Cause::Request),
        (vec![("assistant.message", call), error("mcp", "Unauthorized")], Cause::Request),
        (
            vec![
                ("assistant.message", json!({ "content": refusal })),
                ("assistant.turn_end", json!({})),
            ],
            Cause::Policy,
        ),
    ] {
        let turn = turn_after(&events);
        assert!(matches!(&turn, Turn::Failed(it) if it.cause == expected), "{events:?}: {turn:?}");
    }
}
