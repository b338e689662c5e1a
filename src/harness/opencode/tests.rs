//! What rows that change and disappear do to a session.

use serde_json::{Value, json};

use super::specimen::{add_message, add_prompt, add_reply, connect};
use crate::doctor;
use crate::harness::specimen::Specimen;
use crate::harness::{ALL, Decoded, HarnessRef};
use crate::sync::scene::Scene;
use crate::sync::{Goal, Targets, sync};

const OPENCODE: HarnessRef = &super::Opencode;

fn scene() -> (Scene, HarnessRef) {
    (Scene::new(&[ALL[1], OPENCODE]), ALL[1])
}

fn execute(scene: &Scene, sql: &str) {
    connect(&scene.native(OPENCODE)).execute_batch(sql).unwrap();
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
    let (scene, peer) = scene();
    let native = scene.native(OPENCODE);
    add_prompt(&native, "first");
    let parts = [text("said"), call("running", ""), call("running", "")];
    let reply = add_message(&native, &json!({ "role": "assistant" }), &parts);
    add_prompt(&native, "queued");
    scene.sync();
    assert_eq!(scene.words(peer), ["first", "said"]);
    execute(
        &scene,
        &format!("UPDATE part SET data = '{}' WHERE id = '{reply}1'", call("completed", "result")),
    );
    scene.sync();
    assert_eq!(scene.words(peer), ["first", "said", "result"]);
    scene.sync_to(Goal::entering(Targets::Harness(peer)));
    assert_eq!(scene.words(peer), ["first", "said", "result", "run.", "queued"]);
    let host = scene.host();
    let check =
        doctor::examine_replica(&host, &host.store.session(&scene.session).unwrap(), OPENCODE);
    assert!(check.status == doctor::Verdict::Ok, "{}", check.detail);
}

#[test]
fn undo_and_redo_are_followed_and_nothing_is_written_behind_an_undo() {
    let (scene, peer) = scene();
    let native = scene.native(OPENCODE);
    for word in ["one", "two"] {
        scene.turn(OPENCODE, word);
        scene.sync();
    }
    for _ in 0..2 {
        super::Opencode.undo(&native, "one");
        scene.sync();
        scene.check(&["one"], "after /undo");
        execute(&scene, "UPDATE session SET revert = NULL");
        scene.sync();
        scene.check(&["one", "two"], "after /redo");
    }
    assert_eq!(scene.native(OPENCODE), native);
    super::Opencode.undo(&native, "one");
    let count = || {
        connect(&native).query_row(
            "SELECT count(*) FROM part WHERE session_id = ?",
            [&native.id],
            |row| row.get::<_, u64>(0),
        )
    };
    let before = count();
    scene.sync();
    scene.turn(peer, "three");
    scene.sync();
    scene.check(&["one", "three"], "after a turn elsewhere");
    assert_eq!(count(), before);
}

#[test]
fn rows_that_have_gone_are_a_rewind_only_if_opencode_removed_them() {
    for (is_journalled, expected) in [(true, &["new", "one"][..]), (false, &["new", "one", "two"])]
    {
        let (scene, _) = scene();
        for word in ["one", "two"] {
            scene.turn(OPENCODE, word);
            scene.sync();
        }
        let last_turn = "FROM message ORDER BY time_created DESC LIMIT 2";
        if is_journalled {
            execute(
                &scene,
                &format!(
                    "INSERT INTO event SELECT session_id, 'message.removed.1', id {last_turn}"
                ),
            );
        }
        scene.turn(OPENCODE, "new");
        execute(
            &scene,
            &format!("DELETE FROM message WHERE id IN (SELECT id {last_turn} OFFSET 2)"),
        );
        scene.sync();
        scene.check(expected, "after rows went");
    }
}

#[test]
fn an_unknown_schema_gets_no_write_and_a_clear_message() {
    for (change, named) in [
        ("INSERT INTO migration VALUES ('2099_next')", "2099_next"),
        ("ALTER TABLE session RENAME slug TO name", "session.slug"),
        ("ALTER TABLE part RENAME data TO body", "part.data"),
    ] {
        let (scene, peer) = scene();
        execute(&scene, change);
        let path = scene.native(OPENCODE).path;
        let before = std::fs::read(&path).unwrap();
        scene.turn(peer, "waits");
        let report = sync(&scene.host(), &scene.session, Goal::default()).unwrap();
        let said = format!("{:#}", report.complete().err().unwrap());
        assert!(said.contains("does not know opencode's schema") && said.contains(named), "{said}");
        assert!(std::fs::read(&path).unwrap() == before);
        let config = scene.env.tandem_home().join("config.toml");
        std::fs::write(config, format!("harnesses = ['{peer}']")).unwrap();
        scene.sync();
    }
}

#[test]
fn a_summary_keeps_its_tail_and_one_that_failed_is_none() {
    let (scene, peer) = scene();
    let native = scene.native(OPENCODE);
    scene.turn(OPENCODE, "old");
    let tail = add_prompt(&native, "recent");
    add_reply(&native, &[text("answer")]);
    for (error, expected) in [(json!({ "name": "UnknownError" }), "old"), (Value::Null, "summary")]
    {
        let request = json!({ "type": "compaction", "tail_start_id": tail });
        add_message(&native, &json!({ "role": "user" }), &[request]);
        let summary = json!({ "role": "assistant", "summary": true, "finish": "stop",
            "time": { "completed": 1 }, "error": error });
        add_message(&native, &summary, &[text("summary")]);
        scene.sync();
        let host = scene.host();
        let conversation = host.store.session(&scene.session).unwrap().conversation;
        let last = host.store.entry(host.store.head(conversation).unwrap()).unwrap();
        assert_eq!(last.kept.len(), if error.is_null() { 2 } else { 0 });
        assert_eq!(scene.words(peer)[0], expected);
    }
}

#[test]
fn odd_rows_are_repaired_or_quarantined_and_a_long_reply_is_read_in_chunks() {
    let (scene, peer) = scene();
    let native = scene.native(OPENCODE);
    add_prompt(&native, "first");
    let odd = [
        json!(1),
        json!({ "type": "tool" }),
        json!({ "type": "new", "text": "x" }),
        json!({ "type": "new" }),
    ];
    let reply = add_reply(&native, &[&[text("a"), text("b")], &odd[..]].concat());
    execute(
        &scene,
        &format!(
            r#"UPDATE part SET data = '{{"type":"text","text":"x\ud83d"}}' WHERE id = '{reply}0';
        UPDATE part SET data = '{{"type":"te' WHERE id = '{reply}1'"#
        ),
    );
    add_reply(&native, &vec![text(&format!("{} long", "x".repeat(600_000))); 5]);
    let mut first = Vec::new();
    assert!(OPENCODE.open(&scene.env, &native, None).unwrap().read(&mut first).unwrap());
    scene.sync_to(Goal { budget: Some(1 << 30), ..Goal::default() });
    assert_eq!(
        scene.words(peer),
        ["first", "x\u{fffd}", "here.", "long", "long", "long", "long", "long"]
    );
    assert_eq!(scene.host().store.quarantine_count(&scene.session).unwrap(), 4);
}

#[test]
fn a_row_that_is_written_late_is_no_rewind() {
    let (scene, _) = scene();
    for word in ["one", "two"] {
        scene.turn(OPENCODE, word);
        scene.sync();
    }
    execute(
        &scene,
        r#"INSERT INTO message SELECT 'msg_z', session_id, min(time_created), 1,
               '{"role":"assistant","time":{"completed":1}}' FROM message;
           INSERT INTO event SELECT id, 'message.removed.1', 'msg_other' FROM session;
           UPDATE session SET revert = '{"messageID":"msg_other"}'"#,
    );
    scene.sync();
    scene.check(&["one", "two"], "after a late row");
}

#[test]
fn a_reminder_is_carried_unless_it_tells_of_a_mode() {
    let (scene, peer) = scene();
    let native = scene.native(OPENCODE);
    let reminder = |text: &str| {
        let text = format!("<system-reminder>{text}</system-reminder>\n");
        json!({ "type": "text", "synthetic": true, "text": text })
    };
    let parts = [reminder("The user selected this"), reminder("\n# Plan Mode"), text("why")];
    add_message(&native, &json!({ "role": "user" }), &parts);
    add_reply(&native, &[text("because")]);
    scene.sync();
    assert_eq!(scene.words(peer), ["why", "this", "because"]);
    let mut read = Vec::new();
    OPENCODE.open(&scene.env, &native, None).unwrap().read(&mut read).unwrap();
    assert!(read.contains(&Decoded::Model("chosen/model".into())));
}
