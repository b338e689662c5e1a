//! A side that its harness cannot open, or that its provider refuses, is made anew and tried once.

use std::fs;

use serde_json::json;

use crate::real::{Real, wait_for_bar, wait_for_tui};
use crate::world::{append, wait_until};

/// What only a native session has, and the journal does not.
const THOUGHT: &str = "thought_of_the_last_login";

fn with_a_thought(harnesses: &[&str], thinker: &str) -> Real {
    let real = Real::with(harnesses);
    // Claude sends no thought of an earlier turn, but it does send the ids of its calls.
    let call = json!({ "type": "tool_use", "id": THOUGHT, "name": "Glob", "input": {} });
    real.script("think.messages", &json!([[{ "item": call }]]));
    real.script("think.responses", &json!([[{ "thinking": THOUGHT }, { "text": "Done." }]]));
    real.tandem(&["new"]);
    real.run(thinker, "first prompt #do:think");
    real
}

pub fn change_codexs_provider(real: &Real) {
    let path = real.home().join(".codex/config.toml");
    let mut config: toml_edit::DocumentMut = fs::read_to_string(&path).unwrap().parse().unwrap();
    let old = config["model_provider"].as_str().unwrap().to_owned();
    let provider = config["model_providers"].as_table_like_mut().unwrap().remove(&old).unwrap();
    config["model_providers"]["another"] = provider;
    config["model_provider"] = toml_edit::value("another");
    fs::write(path, config.to_string()).unwrap();
}

fn stderr_of_success(real: &Real, args: &[&str]) -> String {
    let output = real.try_tandem(args);
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{stderr}");
    stderr
}

#[test]
fn real_a_refused_history_is_rebuilt_and_the_prompt_stands_once() {
    for harness in ["claude", "codex"] {
        let real = with_a_thought(&["claude", "codex"], harness);
        real.refuse_histories_with(THOUGHT, "invalid_encrypted_content", "It is another's.");
        let said = stderr_of_success(&real, &["run", "--on", harness, "second prompt"]);
        assert!(said.contains("new native session, because its provider refused"), "{said}");
        let other = crate::real::other(harness);
        for seen in [real.last_request(harness), real.run(other, "third prompt")] {
            let counts = ["first prompt", "second prompt", "start anew"].map(|it| seen.count(it));
            assert_eq!(counts, [1, 1, 0], "after {harness} was refused");
        }
        assert_eq!(real.tandem(&["log"]).matches("second prompt").count(), 1);
        real.tandem(&["doctor"]);
    }
}

#[test]
fn real_the_old_side_stays_if_the_new_one_is_refused_too() {
    let real = with_a_thought(&["claude", "codex"], "codex");
    let old = real.native_id("codex");
    real.refuse_histories_with("second prompt", "of_next_year", "The provider's own words.");
    let before = real.requests("codex").len();
    let said = real.failure(&["run", "--on", "codex", "second prompt"]);
    assert!(
        said.contains("The provider's own words.") && said.contains("keeps its old one"),
        "{said}"
    );
    assert_eq!(real.requests("codex").len(), before + 2);
    assert_eq!(real.native_id("codex"), old);

    fs::remove_file(real.model.join("scripts/refusal.trigger")).unwrap();
    let seen = real.run("codex", "third prompt");
    assert_eq!(seen.count("second prompt"), 1);
    assert!(seen.body.to_string().contains(THOUGHT));
}

#[test]
fn real_a_turn_that_took_a_step_or_met_a_policy_is_not_tried_again() {
    let real = with_a_thought(&["claude", "codex"], "codex");
    let command = json!({ "tool": "exec_command", "input": { "cmd": "echo ran-$((6*7))" } });
    real.script("step", &json!([[command]]));
    for (prompt, trigger, code, requests) in [
        ("#do:step", "ran-42", "bad_request", 2),
        ("forbidden words", "forbidden words", "invalid_prompt", 1),
    ] {
        real.refuse_histories_with(trigger, code, "Flagged as violating our usage policy.");
        let before = real.requests("codex").len();
        let said = real.failure(&["run", "--on", "codex", prompt]);
        assert_eq!(real.requests("codex").len(), before + requests, "{said}");
    }
}

#[test]
fn real_a_history_that_is_too_long_for_pi_is_made_smaller() {
    let real = Real::with(&["claude", "pi"]);
    let logs = "echo old-$((6*7)); seq 5000";
    real.script("logs", &json!([[{ "tool": "Bash", "input": { "command": logs } }]]));
    real.tandem(&["new"]);
    real.run("claude", "first prompt #do:logs");
    real.run("claude", "second prompt");
    let too_long = "request (40000 tokens) exceeds the available context size (32768 tokens)";
    real.refuse_histories_with("old-42", "exceed_context_size_error", too_long);
    let said = stderr_of_success(&real, &["run", "--on", "pi", "third prompt"]);
    assert!(said.contains("too long for its model"), "{said}");
    let seen = real.last_request("pi");
    seen.assert_count("first prompt", 1);
    seen.assert_count("second prompt", 1);
    seen.assert_count("third prompt", 1);
}

#[test]
fn real_an_interface_takes_a_refused_turn_again_by_itself() {
    let real = with_a_thought(&["claude", "codex"], "codex");
    real.tandem(&["switch", "codex"]);
    let terminal = real.terminal(&["resume"]);
    wait_for_tui(&terminal, "codex");
    real.refuse_histories_with(THOUGHT, "invalid_encrypted_content", "It is another's.");
    terminal.type_line("second prompt");
    wait_for_bar(&terminal, "tries again");
    wait_until("the turn has its answer", || {
        real.tandem(&["log", "--last", "1"]).contains("REPLY-")
    });
    assert_eq!(real.last_request("codex").count("second prompt"), 1);
    assert_eq!(real.tandem(&["log"]).matches("second prompt").count(), 1);

    wait_until("Codex is idle", || real.json(&["status"])["state"] == "idle");
    let kept = real.native_id("codex");
    real.refuse_histories_with("third prompt", "of_next_year", "No thanks.");
    let before = real.requests("codex").len();
    terminal.type_line("third prompt");
    wait_until("the old side is back", || {
        real.json(&["status"])["messages"].to_string().contains("keeps its old one")
    });
    assert!(real.json(&["status"])["messages"].to_string().contains("No thanks."));
    assert_eq!(real.native_id("codex"), kept);
    assert_eq!(real.requests("codex").len(), before + 2);
}

#[test]
fn real_a_copilot_that_cannot_open_its_side_gets_a_new_one() {
    let real = Real::with(&["claude", "copilot"]);
    real.tandem(&["new"]);
    real.run("copilot", "first prompt");
    let spoil = || {
        let id = uuid::Uuid::new_v4().to_string();
        let without_fields = json!({ "type": "session.model_change", "data": {}, "id": id,
            "timestamp": "2026-01-01T00:00:00Z", "parentId": null });
        append(&real.native_file("copilot"), format!("{without_fields}\n"));
    };
    spoil();
    assert!(real.failure(&["doctor"]).contains("copilot cannot open it"));
    assert!(real.tandem(&["doctor", "--repair"]).contains("copilot opens it"));

    spoil();
    assert_eq!(real.run("copilot", "second prompt").count("first prompt"), 1);

    spoil();
    real.tandem(&["switch", "copilot"]);
    let terminal = real.terminal(&["resume"]);
    wait_for_tui(&terminal, "copilot");
    assert_eq!(real.say(&terminal, "copilot", "third prompt").count("second prompt"), 1);
}

#[test]
fn real_doctor_finds_and_mends_a_codex_whose_provider_has_changed() {
    let real = with_a_thought(&["claude", "codex"], "codex");
    change_codexs_provider(&real);
    assert!(real.failure(&["doctor"]).contains("codex cannot open it"));
    real.tandem(&["doctor", "--repair"]);
    assert_eq!(real.run("codex", "second prompt").count("first prompt"), 1);
}

#[test]
fn real_opencode_goes_on_when_its_sessions_model_has_gone() {
    for version in ["opencode", "opencode2"] {
        let real = Real::with(&["claude", version]);
        real.tandem(&["new"]);
        let path = real.home().join(".config/opencode/opencode.json");
        let usual = fs::read_to_string(&path).unwrap();
        let mut config: serde_json::Value = serde_json::from_str(&usual).unwrap();
        config["provider"]["scripted"]["models"]["retired"] = json!({});
        fs::write(&path, config.to_string()).unwrap();
        real.configure("opencode", "args", toml_edit::Array::from_iter(["-m", "scripted/retired"]));
        real.tandem(&["run", "--on", "opencode", "first prompt"]);
        real.configure("opencode", "args", toml_edit::Array::new());
        fs::write(&path, usual).unwrap();
        assert!(real.failure(&["doctor"]).contains("scripted/retired"), "{version}");
        assert_eq!(real.run("opencode", "second prompt").count("first prompt"), 1, "{version}");
    }
}

#[test]
fn real_doctor_has_every_program_open_its_side_and_changes_none() {
    for real in [Real::with_every_harness(), Real::start(crate::real::Versions::Oldest)] {
        real.tandem(&["new"]);
        real.run("claude", "first prompt");
        let files: Vec<_> = real
            .programs
            .keys()
            .filter(|it| *it != "opencode")
            .map(|it| real.native_file(it))
            .collect();
        let state = || {
            let requests = fs::read_dir(real.model.join("requests")).unwrap().count();
            (requests, Vec::from_iter(files.iter().map(|file| fs::read(file).unwrap())))
        };
        let before = state();
        let printed = real.tandem(&["doctor"]);
        assert_eq!(printed.matches("opens it").count(), real.programs.len(), "{printed}");
        assert!(state() == before);
    }
}
