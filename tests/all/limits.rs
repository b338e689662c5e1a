//! Whom a limit or a failure holds for: an account, a model, or one request.

use serde_json::{Value, json};

use crate::fake::{Fake, answer, chained, prompt, turns, untagged};
use crate::world::append;

fn now() -> String {
    jiff::Timestamp::now().to_string()
}

fn error(kind: &str, fields: Value) -> Value {
    let mut record = answer("refused");
    (record["isApiErrorMessage"], record["error"]) = (json!(true), json!(kind));
    record["timestamp"] = json!(now());
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

fn claude_meets(fake: &Fake, failure: Value) {
    fake.claude_writes(&[prompt("work"), failure]);
    fake.tandem(&["sync"]);
}

/// What `run --failover` prints when Codex, in a new session, is at its limit.
fn fail_over_from_codex(fake: &Fake) -> String {
    fake.tandem(&["new"]);
    let limit = json!({ "message": "out of credit", "codex_error_info": "usage_limit_exceeded" });
    fake.codex_writes(&[
        ("event_msg", json!({ "type": "task_started", "turn_id": "t" })),
        ("event_msg", json!({ "type": "task_complete", "turn_id": "t", "error": limit })),
    ]);
    std::fs::write(fake.home().join("codex.turn"), "exit 1").unwrap();
    std::fs::write(fake.home().join("claude.turn"), "echo taken up").unwrap();
    let output = fake.try_tandem(&["run", "--on", "codex", "--failover", "work"]);
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[track_caller]
pub fn assert_claude_is_asked(fake: &Fake, is_asked: bool) {
    let said = fail_over_from_codex(fake);
    assert_eq!(said.starts_with("taken up"), is_asked, "{said}");
    assert_eq!(
        said.contains("claude was skipped, since it last said: refused"),
        !is_asked,
        "{said}"
    );
    assert!(!said.contains("claude did not answer"), "{said}");
}

#[test]
fn one_refused_request_is_no_outage_and_a_blocked_account_is() {
    for (failure, is_asked) in [
        (error("unknown", json!({ "apiErrorStatus": 400 })), true),
        (error("account_on_hold", json!({})), false),
        (error("rate_limit", json!({})), false),
    ] {
        let fake = Fake::paired();
        claude_meets(&fake, failure);
        assert_claude_is_asked(&fake, is_asked);
    }
}

#[test]
fn a_limit_on_one_model_holds_for_no_other() {
    let fake = Fake::paired();
    claude_meets(
        &fake,
        error("rate_limit", json!({ "apiErrorParams": { "limit_model": "Opus" } })),
    );
    // Nothing had named a model, so the limit is on the default one.
    assert_claude_is_asked(&fake, false);
    for (model, is_asked) in [("sonnet", true), ("opus", false)] {
        fake.configure("claude", "args", toml_edit::Array::from_iter(["--model", model]));
        assert_claude_is_asked(&fake, is_asked);
    }
}

#[test]
fn a_limit_holds_for_no_other_home_or_provider() {
    for (name, value) in [("CLAUDE_CONFIG_DIR", "../second"), ("CLAUDE_CODE_USE_BEDROCK", "1")] {
        let mut fake = Fake::paired();
        claude_meets(&fake, error("rate_limit", json!({})));
        fake.world.env.insert(name.into(), value.into());
        assert_claude_is_asked(&fake, true);
        fake.world.env.remove(name);
        assert_claude_is_asked(&fake, false);
    }
}

#[test]
fn a_session_is_rebuilt_in_the_home_that_resumes_it() {
    let mut fake = Fake::paired();
    fake.turn("claude", "one");
    fake.tandem(&["sync"]);
    let first = fake.native_file("claude");
    let second = fake.home().join("second");
    let before = std::fs::read(&first).unwrap();
    fake.world.env.insert("CLAUDE_CONFIG_DIR".into(), second.display().to_string());
    assert!(fake.failure(&["doctor"]).contains("another account"));
    fake.tandem(&["switch", "claude"]);
    assert!(fake.native_file("claude").starts_with(second));
    assert_eq!(untagged(fake.history("claude")), turns(&["one"]));
    assert_eq!(std::fs::read(first).unwrap(), before);
    fake.tandem(&["doctor"]);
}

#[test]
fn a_turn_that_was_wrapped_up_at_the_limit_fails_over() {
    for (notes, is_limit) in
        [(&["wrap_up"][..], true), (&["near_limit"], false), (&["wrap_up", "release"], false)]
    {
        let fake = Fake::paired();
        let note = |kind: &&str| {
            let mut note = prompt("a word on the limit");
            (note["isMeta"], note["usageLimitNote"]) = (json!(true), json!(kind));
            note
        };
        let mut last = answer("stopping here");
        last["timestamp"] = json!("2999-01-01T00:00:00Z");
        let turn = [vec![prompt("work")], notes.iter().map(note).collect(), vec![last]].concat();
        let written = fake.home().join("turn.jsonl");
        let file = fake.native_file("claude");
        append(&written, chained(Value::Null, &turn));
        append(&file.with_file_name("other"), "");
        append(
            &fake.home().join("claude.turn"),
            format!("cat {written:?} >>{file:?}; echo stopping"),
        );
        append(&fake.home().join("codex.turn"), "echo taken up");
        let said = fake.tandem(&["run", "--on", "claude", "--failover", "work"]);
        assert_eq!(said, if is_limit { "taken up\n" } else { "stopping\n" }, "{notes:?}");
        assert_eq!(untagged(fake.history("codex"))[..2], ["work", "stopping here"]);
    }
}

#[test]
fn a_headless_harness_that_lingers_after_its_limit_is_ended() {
    let fake = Fake::paired();
    fake.turn("codex", "one");
    fake.tandem(&["sync"]);
    let file = fake.native_file("codex");
    let before = std::fs::read_to_string(&file).unwrap();
    let limit = json!({ "message": "out of credit", "codex_error_info": "usage_limit_exceeded" });
    fake.codex_writes(&[
        ("event_msg", json!({ "type": "task_started", "turn_id": "t" })),
        ("event_msg", json!({ "type": "task_complete", "turn_id": "t", "error": limit })),
    ]);
    // The stand-in is to write those records itself, once it runs.
    let written = fake.home().join("turn.jsonl");
    append(&written, &std::fs::read_to_string(&file).unwrap()[before.len()..]);
    std::fs::write(&file, before).unwrap();
    append(&fake.home().join("codex.turn"), format!("cat {written:?} >>{file:?}; exec sleep 600"));
    append(&fake.home().join("claude.turn"), "echo taken up");
    assert_eq!(fake.tandem(&["run", "--on", "codex", "--failover", "work"]), "taken up\n");
}
