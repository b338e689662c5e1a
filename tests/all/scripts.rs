//! `run` and `review` in a script: no session yet, a session or a model of their own, and JSON.

use std::fs;

use serde_json::{Value, json};

use crate::fake::Fake;
use crate::real::{Real, limit};
use crate::world::World;

/// What a command that fails prints on stdout.
#[track_caller]
fn failed(world: &World, args: &[&str]) -> Value {
    let output = world.try_tandem(args);
    assert!(!output.status.success());
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn any_failure_has_a_kind_and_a_message() {
    let fake = Fake::new();
    for (line, kind) in [
        ("status --json", "missing"),
        ("status --json --no-such-option", "usage"),
        ("review --json", "missing"),
        ("run --json --on pi hello", "missing"),
        ("run --json --on claude ", "invalid"),
    ] {
        let error = &failed(&fake, &Vec::from_iter(line.split(' ')))["error"];
        assert_eq!(error["kind"], kind, "{line}");
        assert!(error["message"].as_str().is_some_and(|it| !it.is_empty()), "{line}");
    }
    assert_eq!(fake.json(&["sessions"]), json!([]));
    fake.write_config("shell = 3");
    assert_eq!(failed(&fake, &["sessions", "--json"])["error"]["kind"], "invalid");
    let report = failed(&fake, &["doctor", "--json"]);
    assert_eq!([&report["ok"], &report["error"]["kind"]], [&json!(false), &json!("failed")]);
}

#[test]
fn a_harness_that_records_no_tokens_gets_no_figure() {
    let fake = Fake::paired();
    fs::write(fake.home().join("claude.turn"), "echo done").unwrap();
    assert_eq!(fake.json_of(&["run", "--json", "--on", "claude", "go"])["tokens"], Value::Null);
}

#[test]
fn an_option_that_run_lacks_is_not_advised_into_the_prompt() {
    let output = Fake::new().try_tandem(&["run", "--on", "claude", "--effort", "high", "hi"]);
    let told = String::from_utf8(output.stderr).unwrap();
    assert!(told.contains("`args`") && !told.contains("-- --effort"), "{told}");
}

#[test]
fn real_a_fresh_checkout_gets_a_session_and_new_keeps_out_of_it() {
    let real = Real::with(&["claude", "codex"]);
    fs::write(real.project.join("file"), "old").unwrap();
    real.commit_all(&real.project);
    fs::write(real.project.join("file"), "fresh").unwrap();
    let id = real.json(&["review"])["id"].take();
    real.last_request("codex").assert_count("+fresh", 1);

    let apart = real.json_of(&["run", "--json", "--new", "--on", "claude", "aside"])["id"].take();
    real.last_request("claude").assert_count("asks for a review", 0);
    assert_ne!(apart, id);
    assert_eq!(real.json(&["status"])["id"], id);
    assert_eq!(real.json(&["import"])["id"], id);
}

#[test]
fn real_a_limit_keeps_its_kind_through_a_failover() {
    let real = Real::with(&["codex"]);
    real.script("limit", &json!([limit("codex", 1_900_000_000)]));
    let error =
        &failed(&real, &["run", "--json", "--failover", "--on", "codex", "#do:limit"])["error"];
    assert_eq!(error["kind"], "usage_limit");
    assert_eq!(error["resets_at"], "2030-03-17T17:46:40Z");
}

#[test]
fn real_a_model_lasts_one_turn_whose_files_can_be_undone() {
    let real = Real::with(&["claude"]);
    let step = json!([{ "tool": "Bash", "input": { "command": "echo new >made" } }]);
    real.script("make", &json!([step, [{ "text": "Made." }]]));
    let model = "claude-haiku-4-5";
    let turn = real.json_of(&["run", "--json", "--on", "claude", "--model", model, "#do:make"]);
    assert_eq!(real.last_request("claude").body["model"], model);
    // The scripted model counts 20 for each reply.
    assert_eq!(turn["tokens"]["output"], 40);

    let next = real.run("claude", "next");
    assert_ne!(next.body["model"], model);
    next.assert_count("Made.", 1);
    real.tandem(&["undo", "2", "--yes"]);
    assert!(!real.project.join("made").exists());
}

#[test]
fn real_a_turn_counts_only_its_own_tokens() {
    let real = Real::with(&["codex"]);
    let step = json!([{ "tool": "exec_command", "input": { "cmd": "true" } }]);
    real.script("steps", &json!([step, [{ "text": "Done." }]]));
    for (prompt, output) in [("#do:steps", 40), ("again", 20)] {
        let tokens = &real.json_of(&["run", "--json", "--on", "codex", prompt])["tokens"];
        assert_eq!(tokens["output"], output, "{prompt}");
        assert!(tokens["input"].as_u64() > Some(1000), "{tokens}");
    }
}
