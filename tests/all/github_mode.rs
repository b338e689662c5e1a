//! Copilot with a GitHub account. At a limit it asks whether to switch to auto mode, even with no
//! interface, and says that it is working until it has an answer.

use jiff::Timestamp;
use serde_json::json;

use crate::mcp_client::Client;
use crate::pty::Terminal;
use crate::real::{Real, SWITCH_KEY, github_limit, wait_for_bar, wait_for_tui};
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
