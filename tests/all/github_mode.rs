//! Copilot with a GitHub account. At a limit it asks whether to switch to auto mode, even with no
//! interface, and says that it is working until it has an answer.

use std::fs;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::mcp_client::Client;
use crate::pty::Terminal;
use crate::real::{Real, SWITCH_KEY, github_limit, wait_for_bar, wait_for_tui};
use crate::stuck::change_codexs_provider;
use crate::world::{TANDEM, wait_until};

const THREE_DAYS: i64 = 3 * 24 * 3600;
const GOING_ON: &str = "copilot reached its usage limit";

/// `#do:task` takes one step, and then meets the limit.
fn limited(code: &str, seconds: i64) -> Real {
    let mut real = Real::with(&["copilot", "pi"]);
    real.put_copilot_on_github();
    let input = json!({ "command": "echo step-$((6*7))", "description": "Run" });
    let step = json!([{ "tool": "bash", "input": input }]);
    real.script("task", &json!([step, github_limit(code, seconds)]));
    real
}

#[track_caller]
fn assert_pi_goes_on(real: &Real) {
    wait_until("pi has the task", || !real.requests("pi").is_empty());
    let seen = real.last_request("pi");
    for once in ["#do:task", "step-42", GOING_ON] {
        assert_eq!(seen.count(once), 1, "{once}");
    }
    assert_eq!(seen.count("interrupted"), 0);
}

/// Copilot words the time to the minute.
#[track_caller]
fn assert_resets_in(real: &Real, seconds: i64) {
    let stop = &real.side("copilot", "limits")["stop"];
    let second =
        |field: &str| stop[field].as_str().unwrap().parse::<Timestamp>().unwrap().as_second();
    assert!((second("resets_at") - second("at") - seconds).abs() <= 65, "{stop}");
}

#[test]
fn real_the_key_continues_from_the_question_at_a_weekly_limit() {
    let real = limited("user_weekly_rate_limited", THREE_DAYS);
    let mut command = real.command(TANDEM, &[]);
    // Copilot words the reset in UTC, wherever it is.
    command.env("TZ", "JST-9");
    let terminal = Terminal::spawn(command);
    wait_for_tui(&terminal, "copilot");
    terminal.type_line("#do:task");
    terminal.wait_for("Switch to auto mode?");
    wait_for_bar(&terminal, "ctrl-] continues in pi");
    assert_resets_in(&real, THREE_DAYS);
    terminal.send(SWITCH_KEY);
    assert_pi_goes_on(&real);
}

#[test]
fn real_a_run_fails_over_from_a_limit_that_holds_for_one_model() {
    let real = limited("user_model_rate_limited", 13_740);
    real.tandem(&["new"]);
    real.tandem(&["run", "--on", "copilot", "--failover", "#do:task"]);
    assert_pi_goes_on(&real);
    assert_resets_in(&real, 13_740);

    real.configure("copilot", "args", toml_edit::Array::from_iter(["--model", "other"]));
    assert_eq!(real.side("copilot", "limits")["stop"], json!(null));
}

#[test]
fn real_a_question_to_a_limited_copilot_ends_with_the_limit() {
    let real = limited("user_weekly_rate_limited", THREE_DAYS);
    real.script("stop", &json!([github_limit("user_weekly_rate_limited", THREE_DAYS)]));
    real.script_cue("", "stop");
    let refusal = Client::of(&real).call("ask_copilot", json!({ "prompt": "Why?" }));
    let refusal = refusal.unwrap_err();
    assert!(refusal.contains("weekly rate limit") && refusal.contains("resets at"), "{refusal}");
}

/// Gives pi a provider that hangs up on every request, and returns how many it has had.
fn take_down_pis_provider(real: &Real) -> Arc<AtomicUsize> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let path = real.home().join(".pi/agent/models.json");
    let mut models: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    for provider in models["providers"].as_object_mut().unwrap().values_mut() {
        provider["baseUrl"] = json!(format!("http://{}", listener.local_addr().unwrap()));
    }
    fs::write(path, models.to_string()).unwrap();
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    std::thread::spawn(move || {
        for _connection in listener.incoming() {
            counter.fetch_add(1, Ordering::SeqCst);
        }
    });
    requests
}

#[test]
fn real_a_task_passes_a_limit_an_outage_and_a_changed_provider_with_no_key() {
    let mut real = Real::with(&["copilot", "pi", "codex"]);
    real.put_copilot_on_github();
    real.add_config("on_limit = 'switch'");
    let input = json!({ "command": "echo step-$((6*7))", "description": "Run" });
    let step = json!([{ "tool": "bash", "input": input }]);
    real.script("task", &json!([step, github_limit("user_weekly_rate_limited", THREE_DAYS)]));
    real.tandem(&["new"]);
    real.run("codex", "an earlier prompt");
    change_codexs_provider(&real);
    let requests_to_pi = take_down_pis_provider(&real);
    real.tandem(&["switch", "copilot"]);

    let terminal = real.terminal(&["resume"]);
    wait_for_tui(&terminal, "copilot");
    terminal.type_line("#do:task");
    wait_until("pi has tried", || requests_to_pi.load(Ordering::SeqCst) > 0);
    wait_until("codex has the task", || real.last_request("codex").count("#do:task") > 0);
    let seen = real.last_request("codex");
    for once in ["#do:task", "step-42", GOING_ON] {
        assert_eq!(seen.count(once), 1, "{once}");
    }
    let earlier = seen.texts("user").iter().filter(|it| it.contains("an earlier prompt")).count();
    assert_eq!(earlier, 1);
    wait_until("codex has finished", || {
        let log = real.json(&["log"]);
        let last = log.as_array().unwrap().last().unwrap();
        last["harness"] == "codex" && last["kind"] == "answer" && last["turn"] != 1
    });
    real.tandem(&["doctor"]);
}
