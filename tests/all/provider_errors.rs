//! Providers' errors, as the real harnesses pass them on.

use jiff::Timestamp;
use serde_json::json;

use crate::real::Real;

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
