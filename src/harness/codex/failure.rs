//! What a rollout says of the provider's limits, and of a turn that failed.

use jiff::Timestamp;
use serde_json::Value;

use crate::harness::{Cause, Failure, LimitWindow, reset_time};

const OUTAGES: [&str; 7] = [
    "server_overloaded",
    "internal_server_error",
    "unauthorized",
    "http_connection_failed",
    "response_stream_connection_failed",
    "response_stream_disconnected",
    "response_too_many_failed_attempts",
];
/// How the outages begin that Codex files under `other`.
const OUTAGE_MESSAGES: [&str; 4] =
    ["unexpected status 5", "unexpected status 401", "stream disconnected", "Connection failed"];

/// The windows in a `token_count` event.
pub fn windows(count: &Value) -> Vec<LimitWindow> {
    let window = |name| {
        let window = &count["rate_limits"][name];
        Some(LimitWindow {
            minutes: window["window_minutes"].as_u64().unwrap_or(0),
            used_percent: window["used_percent"].as_f64()?,
            resets_at: window["resets_at"].as_i64().and_then(|at| Timestamp::from_second(at).ok()),
        })
    };
    ["primary", "secondary"].into_iter().filter_map(window).collect()
}

/// When the last of the windows that are used up starts afresh.
pub fn reset_of(windows: &[LimitWindow]) -> Option<Timestamp> {
    let full = windows.iter().filter(|window| window.used_percent >= 100.0);
    full.filter_map(|window| window.resets_at).max()
}

/// `error` is that of a `task_complete` event.
pub fn read(error: &Value, at: Option<Timestamp>, resets_at: Option<Timestamp>) -> Option<Failure> {
    let (message, info) = (error["message"].as_str()?, &error["codex_error_info"]);
    // A kind that has details is an object with one key.
    let kind = info.as_str().or_else(|| Some(info.as_object()?.keys().next()?.as_str()));
    let cause = match kind.unwrap_or_default() {
        "usage_limit_exceeded" | "rate_limit_exceeded" => Cause::UsageLimit,
        kind if OUTAGES.contains(&kind) => Cause::Outage,
        _ if OUTAGE_MESSAGES.iter().any(|start| message.starts_with(start)) => Cause::Outage,
        _ => Cause::Request,
    };
    let resets_at = (cause == Cause::UsageLimit)
        .then(|| resets_at.or_else(|| reset_time::in_message(message, at?)))
        .flatten();
    Some(Failure { message: message.to_owned(), cause, at, resets_at, model: None })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_providers_failures_count_as_lasting() {
        for (info, message, expected) in [
            (json!("usage_limit_exceeded"), "You've hit your usage limit.", Cause::UsageLimit),
            (json!({ "http_connection_failed": { "http_status_code": 503 } }), "", Cause::Outage),
            (json!("other"), "stream disconnected before completion", Cause::Outage),
            (json!("other"), "unexpected status 400", Cause::Request),
            (json!("context_window_exceeded"), "Codex ran out of room", Cause::Request),
        ] {
            let error = json!({ "message": message, "codex_error_info": info });
            assert_eq!(read(&error, None, None).unwrap().cause, expected, "{error}");
        }
    }
}
