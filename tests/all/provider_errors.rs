//! Providers' errors, as the real harnesses pass them on.

use jiff::Timestamp;
use serde_json::json;

use crate::real::{Real, limit};

#[test]
fn real_pi_keeps_a_reset_that_only_the_headers_give() {
    let real = Real::with(&["pi", "claude"]);
    let reset = Timestamp::from_second(1_900_000_000).unwrap();
    let headers = json!({
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-reset": reset.as_second().to_string(),
    });
    let error = json!({ "type": "invalid_request_error", "message": "You're out of extra usage." });
    let reply = json!({ "status": 400, "headers": headers, "body": { "error": error } });
    real.script("refuse", &json!([[reply]]));
    real.tandem(&["new"]);
    real.failure(&["run", "--on", "pi", "#do:refuse"]);
    let stop = &real.side("pi", "limits")["stop"];
    assert_eq!(stop["cause"], "usage_limit");
    assert_eq!(stop["resets_at"], reset.to_string());
}

#[test]
fn real_a_limit_that_pi_takes_for_a_full_window_fails_over() {
    let real = Real::with(&["pi", "codex"]);
    let message = "Tokens per minute limit exceeded - too many tokens processed.";
    let body = json!({ "error": { "type": "too_many_tokens_error", "message": message } });
    real.script("refuse", &json!([[{ "status": 429, "body": body }]]));
    real.tandem(&["new"]);
    let answered = real.json_of(&["run", "--json", "--on", "pi", "--failover", "#do:refuse"]);
    assert_eq!(answered["harness"], "codex");
}

#[test]
fn real_a_taker_whose_provider_refuses_it_is_passed_over() {
    let real = Real::with(&["claude", "pi", "codex"]);
    real.script("limit", &json!([limit("claude", 1_900_000_000)]));
    // Only pi's instructions have these words.
    real.refuse_histories_with("inside pi, a coding agent", "model_not_found", "no such model");
    real.tandem(&["new"]);
    let mut run = real.on_subscription(&["run", "--on", "claude", "--failover", "#do:limit"]);
    let said = String::from_utf8(run.output().unwrap().stderr).unwrap();
    assert!(said.contains("pi was skipped"), "{said}");
    assert_eq!(real.last_request("codex").count("#do:limit"), 1);
}
