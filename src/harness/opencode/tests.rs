//! What rows that change and disappear do to a session.

use serde_json::{Value, json};

use super::simulator::{add_message, add_prompt, add_reply, connect};
use crate::doctor;
use crate::harness::simulator::Simulator;
use crate::harness::{ALL, Decoded, HarnessRef};
use crate::sync::test_hazards::Window;
use crate::sync::test_session::TestSession;
use crate::sync::{Goal, Targets, sync};

const OPENCODE: HarnessRef = &super::Opencode;

fn new_session() -> (TestSession, HarnessRef) {
    (TestSession::new(&[ALL[1], OPENCODE]), ALL[1])
}

fn execute(test: &TestSession, sql: &str) {
    connect(&test.native(OPENCODE)).execute_batch(sql).unwrap();
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text, "time": { "end": 1 } })
}

fn call(status: &str, output: &str) -> Value {
    let state = json!({ "status": status, "input": {}, "output": output });
    json!({ "type": "tool", "tool": "lookup", "state": state })
}

#[test]
fn a_part_is_taken_once_it_is_final_and_a_queued_prompt_waits_for_it() {
    let (test, peer) = new_session();
    let native = test.native(OPENCODE);
    add_prompt(&native, "first");
    let parts = [text("said"), call("running", ""), call("running", "")];
    let reply = add_message(&native, &json!({ "role": "assistant" }), &parts);
    add_prompt(&native, "queued");
    test.sync();
    assert_eq!(test.words(peer), ["first", "said"]);
    execute(
        &test,
        &format!("UPDATE part SET data = '{}' WHERE id = '{reply}1'", call("completed", "result")),
    );
    test.sync();
    assert_eq!(test.words(peer), ["first", "said", "result"]);
    test.sync_to(Goal::entering(Targets::One(test.participant(peer))));
    assert_eq!(test.words(peer), ["first", "said", "result", "run.", "queued"]);
    let client = test.client();
    let check = doctor::examine_replica(
        client.store(),
        &client.store().session(&test.session).unwrap(),
        test.participant(OPENCODE),
    );
    assert!(check.status == doctor::Verdict::Ok, "{}", check.detail);
}

#[test]
fn undo_and_redo_are_followed_and_nothing_is_written_behind_an_undo() {
    let (test, peer) = new_session();
    let native = test.native(OPENCODE);
    for word in ["one", "two"] {
        test.turn(OPENCODE, word);
        test.sync();
    }
    for _ in 0..2 {
        super::Opencode.undo(&native, "one");
        test.sync();
        test.check(&["one"], "after /undo");
        execute(&test, "UPDATE session SET revert = NULL");
        test.sync();
        test.check(&["one", "two"], "after /redo");
    }
    assert_eq!(test.native(OPENCODE), native);
    super::Opencode.undo(&native, "one");
    let count = || {
        connect(&native).query_row(
            "SELECT count(*) FROM part WHERE session_id = ?",
            [&native.id],
            |row| row.get::<_, u64>(0),
        )
    };
    let before = count();
    test.sync();
    test.turn(peer, "three");
    test.sync();
    test.check(&["one", "three"], "after a turn elsewhere");
    assert_eq!(count(), before);
}

#[test]
fn rows_that_have_gone_are_a_rewind_only_if_opencode_removed_them() {
    for (is_journalled, expected) in [(true, &["new", "one"][..]), (false, &["new", "one", "two"])]
    {
        let (test, _) = new_session();
        for word in ["one", "two"] {
            test.turn(OPENCODE, word);
            test.sync();
        }
        let last_turn = "FROM message ORDER BY time_created DESC LIMIT 2";
        if is_journalled {
            execute(
                &test,
                &format!(
                    "INSERT INTO event SELECT session_id, 'message.removed.1', id {last_turn}"
                ),
            );
        }
        test.turn(OPENCODE, "new");
        execute(
            &test,
            &format!("DELETE FROM message WHERE id IN (SELECT id {last_turn} OFFSET 2)"),
        );
        test.sync();
        test.check(expected, "after rows went");
    }
}

#[test]
fn an_unknown_schema_gets_no_write_and_a_clear_message() {
    for (change, named) in [
        ("INSERT INTO migration VALUES ('2099_next')", "2099_next"),
        ("ALTER TABLE session RENAME slug TO name", "session.slug"),
        ("ALTER TABLE part RENAME data TO body", "part.data"),
    ] {
        let (test, peer) = new_session();
        execute(&test, change);
        let path = test.native(OPENCODE).path;
        let before = std::fs::read(&path).unwrap();
        test.turn(peer, "waits");
        let report = sync(&test.client().engine, &test.session, Goal::default()).unwrap();
        let said = format!("{:#}", report.complete().err().unwrap());
        assert!(said.contains("does not know opencode's schema") && said.contains(named), "{said}");
        assert!(std::fs::read(&path).unwrap() == before);
        let config = test.env.tandem_home().join("config.toml");
        std::fs::write(config, format!("harnesses = ['{peer}']")).unwrap();
        test.sync();
    }
}

#[test]
fn a_summary_keeps_its_tail_and_one_that_failed_is_none() {
    let (test, peer) = new_session();
    let native = test.native(OPENCODE);
    test.turn(OPENCODE, "old");
    let tail = add_prompt(&native, "recent");
    add_reply(&native, &[text("answer")]);
    for (error, expected) in [(json!({ "name": "UnknownError" }), "old"), (Value::Null, "summary")]
    {
        let request = json!({ "type": "compaction", "tail_start_id": tail });
        add_message(&native, &json!({ "role": "user" }), &[request]);
        let summary = json!({ "role": "assistant", "summary": true, "finish": "stop",
            "time": { "completed": 1 }, "error": error });
        add_message(&native, &summary, &[text("summary")]);
        test.sync();
        let client = test.client();
        let conversation = client.store().session(&test.session).unwrap().conversation;
        let last = client.store().header(client.store().head(conversation).unwrap()).unwrap();
        let last = client.store().entry(&last).unwrap();
        assert_eq!(last.kept.len(), if error.is_null() { 2 } else { 0 });
        assert_eq!(test.words(peer)[0], expected);
    }
}

#[test]
fn odd_rows_are_repaired_or_quarantined_and_a_long_reply_is_read_in_chunks() {
    let (test, peer) = new_session();
    let native = test.native(OPENCODE);
    add_prompt(&native, "first");
    let odd = [
        json!(1),
        json!({ "type": "tool" }),
        json!({ "type": "new", "text": "x" }),
        json!({ "type": "new" }),
    ];
    let reply = add_reply(&native, &[&[text("a"), text("b")], &odd[..]].concat());
    execute(
        &test,
        &format!(
            r#"UPDATE part SET data = '{{"type":"text","text":"x\ud83d"}}' WHERE id = '{reply}0';
        UPDATE part SET data = '{{"type":"te' WHERE id = '{reply}1'"#
        ),
    );
    add_reply(&native, &vec![text(&format!("{} long", "x".repeat(600_000))); 5]);
    let mut first = Vec::new();
    assert!(OPENCODE.open(&test.env, &native, None).unwrap().read(&mut first).unwrap());
    test.sync_to(Goal { budget: Some(1 << 30), ..Goal::default() });
    assert_eq!(
        test.words(peer),
        ["first", "x\u{fffd}", "here.", "long", "long", "long", "long", "long"]
    );
    assert_eq!(test.client().store().quarantine_count(&test.session).unwrap(), 4);
}

#[test]
fn a_row_that_is_written_late_is_no_rewind() {
    let (test, _) = new_session();
    for word in ["one", "two"] {
        test.turn(OPENCODE, word);
        test.sync();
    }
    execute(
        &test,
        r#"INSERT INTO message SELECT 'msg_z', session_id, min(time_created), 1,
               '{"role":"assistant","time":{"completed":1}}' FROM message;
           INSERT INTO event SELECT id, 'message.removed.1', 'msg_other' FROM session;
           UPDATE session SET revert = '{"messageID":"msg_other"}'"#,
    );
    test.sync();
    test.check(&["one", "two"], "after a late row");
}

#[test]
fn a_reminder_is_carried_unless_it_tells_of_a_mode() {
    let (test, peer) = new_session();
    let native = test.native(OPENCODE);
    let reminder = |text: &str| {
        let text = format!("<system-reminder>{text}</system-reminder>\n");
        json!({ "type": "text", "synthetic": true, "text": text })
    };
    let parts = [reminder("The user selected this"), reminder("\n# Plan Mode"), text("why")];
    add_message(&native, &json!({ "role": "user" }), &parts);
    add_reply(&native, &[text("because")]);
    test.sync();
    assert_eq!(test.words(peer), ["why", "this", "because"]);
    let mut read = Vec::new();
    OPENCODE.open(&test.env, &native, None).unwrap().read(&mut read).unwrap();
    assert!(read.contains(&Decoded::Model("chosen/model".into())));
}

#[test]
fn an_undo_in_a_stale_window_takes_back_only_what_that_has_shown() {
    let (test, peer) = new_session();
    test.turn(OPENCODE, "kept");
    let native = test.native(OPENCODE);
    let window = Window::open(&test, OPENCODE);
    let undone = add_prompt(&native, "undone");
    add_reply(&native, &[]);
    test.sync();
    test.turn(peer, "unseen");
    test.sync();
    let sql = "UPDATE session SET revert = json_object('messageID', ?)";
    connect(&native).execute(sql, [undone]).unwrap();
    drop(window);
    test.sync();
    test.check(&["kept", "unseen"], "after the undo");
}
