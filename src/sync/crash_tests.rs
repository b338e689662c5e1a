//! A crash at every step of a sync and at every byte of its appends, then a second sync.

use std::io::Write;

use serde_json::json;

use super::test_session::TestSession;
use super::{Goal, Targets, handover};
use crate::config::Handover;
use crate::harness::ALL;
use crate::platform::{crash, private};

/// A pair with an unsynced turn on each side, which can be put back as it was.
fn new_session() -> TestSession {
    let mut test = TestSession::new(&ALL[..2]);
    // The opening notes are long, and no different from any other bytes.
    test.turn(ALL[0], "zero");
    test.sync();
    test.turn(ALL[0], "one");
    test.turn(ALL[1], "two");
    test.remember();
    test
}

#[test]
fn a_crash_anywhere_is_completed_in_the_same_native_sessions() {
    let test = new_session();
    let before = test.natives();
    let mut steps = 0;
    while crash::after(steps, || test.sync()) {
        test.sync();
        test.check(&["one", "two", "zero"], &format!("after a crash at step {steps}"));
        assert_eq!(test.natives(), before);
        test.restore();
        steps += 1;
    }
    assert!(steps > 1000, "only {steps} steps were tried");
}

#[test]
fn plain_turns_after_a_crash_and_a_second_crash_lose_and_repeat_nothing() {
    let test = new_session();
    let mut steps = 0;
    while crash::after(steps, || test.sync()) {
        test.turn(ALL[0], "plain");
        test.turn(ALL[1], "plainer");
        crash::after(steps * 7919 % 1500, || test.sync());
        test.sync();
        let when = format!("after a crash at step {steps}");
        test.check(&["one", "plain", "plainer", "two", "zero"], &when);
        test.restore();
        steps += 5;
    }
    assert!(steps > 1000, "only {steps} steps were tried");
}

/// A pair in which five turns wait for Codex. Two of them fill an append.
fn with_backlog() -> (TestSession, [String; 5]) {
    let test = TestSession::new(&ALL[..2]);
    let budgets = "claude.context_budget = 9000000000\ncodex.context_budget = 9000000000";
    std::fs::write(test.client().env().tandem_home().join("config.toml"), budgets).unwrap();
    let words = ["a", "b", "c", "d", "e"].map(|letter| letter.repeat(400_000));
    words.iter().for_each(|word| test.turn(ALL[0], word));
    (test, words)
}

/// The delivery has at least this many `bytes`.
fn crash_in_each_append(mut test: TestSession, bytes: usize, check: impl Fn(&TestSession)) {
    test.remember();
    let (before, mut steps) = (test.natives(), 0);
    while crash::after(steps, || test.sync()) {
        test.sync();
        assert_eq!(test.natives(), before, "after a crash at step {steps}");
        check(&test);
        test.restore();
        steps += bytes / 5 + 3;
    }
    assert!(steps > bytes, "only {steps} steps were tried");
}

#[test]
fn a_crash_in_any_append_of_a_long_delivery_loses_and_repeats_nothing() {
    let (test, words) = with_backlog();
    crash_in_each_append(test, 2_000_000, |test| assert!(test.words(ALL[1]) == words));
}

#[test]
fn a_delivery_that_skips_keeps_the_targets_open_call_beside_a_compaction_even_after_a_crash() {
    let (test, _) = with_backlog();
    // With room for the whole history, the summary could arrive as a note.
    std::fs::write(test.env.tandem_home().join("config.toml"), "codex.context_budget = 250000")
        .unwrap();
    let add = |side: usize, line: &str| {
        let mut file = private::open_to_append(&test.native(ALL[side]).path).unwrap();
        writeln!(file, "{line}").unwrap();
    };
    add(0, r#"{"type":"user","uuid":"s","isCompactSummary":true,"message":{"content":"summary"}}"#);
    test.sync_to(Goal::reading());
    test.turn(ALL[1], "own");
    let call = r#"{"type":"function_call","name":"run","call_id":"c","arguments":"{}"}"#;
    add(1, &format!(r#"{{"ordinal":99999,"type":"response_item","payload":{call}}}"#));
    // The turns before the summary are skipped, so little is written.
    crash_in_each_append(test, 1500, |test| {
        let rollout = std::fs::read_to_string(test.native(ALL[1]).path).unwrap();
        let compaction = rollout.lines().find(|line| line.contains("replacement_history")).unwrap();
        assert!(compaction.contains("summary") && compaction.contains(r#""name":"past__run""#));
    });
}

/// Appends turns to Claude's transcript whose results take about 30,000 tokens in all.
fn add_bulky_turns(test: &TestSession) {
    let mut file = private::open_to_append(&test.native(ALL[0]).path).unwrap();
    for number in 0..6 {
        let id = format!("call{number}");
        let output = format!("{} output{number}", "word ".repeat(7000));
        let call =
            json!({ "type": "tool_use", "id": id, "name": "Bash", "input": { "command": "ls" } });
        let result = json!({ "type": "tool_result", "tool_use_id": id, "content": output });
        let records = [
            ("user", json!(format!("prompt{number}"))),
            ("assistant", json!([call])),
            ("user", json!([result])),
        ];
        for (at, (kind, content)) in records.into_iter().enumerate() {
            let record = json!({ "type": kind, "uuid": format!("{id}-{at}"), "message": { "content": content } });
            writeln!(file, "{record}").unwrap();
        }
    }
}

#[test]
fn a_crash_in_a_light_handover_discards_nothing_and_the_next_try_completes_it() {
    for (side, is_restated) in [(ALL[4], false), (ALL[3], true)] {
        let mut test = TestSession::new(&[ALL[0], side]);
        test.turn(side, "own");
        test.sync();
        add_bulky_turns(&test);
        test.sync();
        let client = test.client();
        handover::choose(&client.engine, &test.session, test.participant(side), Handover::Light)
            .unwrap();
        drop(client);
        test.remember();
        let enter =
            |test: &TestSession| test.sync_to(Goal::entering(Targets::One(test.participant(side))));
        let mut steps = 0;
        while crash::after(steps, || enter(&test)) {
            enter(&test);
            let words = test.words(side);
            let count = |word: &str| words.iter().filter(|it| *it == word).count();
            let when = format!("in {side} after a crash at step {steps}: {words:?}");
            assert_eq!(
                [count("own"), count("prompt0"), count("output0"), count("output5")],
                [1, 1, 0, 1],
                "{when}"
            );
            assert_eq!(count("digest"), usize::from(is_restated), "{when}");
            assert_eq!(test.words(ALL[0]).len(), 13, "{when}");
            test.restore();
            steps += if steps < 12 { 1 } else { 9973 };
        }
        assert!(steps > 50_000, "only {steps} steps were tried");
    }
}
