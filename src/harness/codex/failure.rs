//! What a rollout says of the provider's limits, and of a turn that failed.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::harness::provider_error::ProviderError;
use crate::harness::{Cause, Failure, LimitWindow};

const OUTAGES: [&str; 8] = [
    "server_overloaded",
    "internal_server_error",
    "flex_unavailable",
    "policy_capacity_unavailable",
    "http_connection_failed",
    "response_stream_connection_failed",
    "response_stream_disconnected",
    "response_too_many_failed_attempts",
];
/// Codex words a response that the provider has ended on purpose as a lost connection.
const INCOMPLETE: &str = "stream disconnected before completion: Incomplete response";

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

/// The name of the limit in a `token_count` event, if it is one model's and not the account's.
pub fn model_limit(count: &Value) -> Option<&str> {
    let limit = &count["rate_limits"];
    let id = limit["limit_id"].as_str().filter(|id| !id.eq_ignore_ascii_case("codex"))?;
    Some(limit["limit_name"].as_str().unwrap_or(id))
}

/// The limit that the last `token_count` event showed as used up.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reached {
    /// When the last of the full windows starts afresh.
    resets_at: Option<Timestamp>,
    model_limit: Option<String>,
}

impl Reached {
    pub fn of(windows: &[LimitWindow], model_limit: Option<&str>) -> Self {
        let full = || windows.iter().filter(|window| window.used_percent >= 100.0);
        Self {
            resets_at: full().filter_map(|window| window.resets_at).max(),
            model_limit: full().next().and(model_limit).map(str::to_owned),
        }
    }
}

/// `error` is that of a `task_complete` event, in a turn that `model` took.
pub fn read(
    error: &Value,
    at: Option<Timestamp>,
    reached: &Reached,
    model: Option<&str>,
) -> Option<Failure> {
    let (message, info) = (error["message"].as_str()?, &error["codex_error_info"]);
    // A kind that has details is an object with one key.
    let kind = info.as_str().or_else(|| Some(info.as_object()?.keys().next()?.as_str()));
    let kind = kind.unwrap_or_default();
    let error = ProviderError {
        status: info[kind]["http_status_code"].as_u64(),
        named: named(kind),
        // It keeps no status with the body of a 400.
        otherwise: Cause::Request,
        zone: TimeZone::system(),
        ..ProviderError::new(message)
    };
    let mut failure = error.read(at);
    if failure.cause == Cause::Outage && message.starts_with(INCOMPLETE) {
        failure.cause = Cause::Request;
    }

    let named = message.split_once("usage limit for ").and_then(|(_, rest)| rest.split_once(". "));
    let is_usage = kind == "usage_limit_exceeded" && message.contains("usage limit");
    let limit = named.map(|(name, _)| name).or(reached.model_limit.as_deref()).filter(|_| is_usage);
    // A limit's name need not be part of its model's.
    let model = model.or(limit).filter(|_| limit.is_some());
    let is_this_limit = reached.model_limit.is_some() == limit.is_some();
    let window_ends = reached.resets_at.filter(|&end| is_this_limit && Some(end) > at);
    if failure.cause == Cause::UsageLimit {
        failure.resets_at = window_ends.or(failure.resets_at);
    }
    Some(Failure { model: model.map(Into::into), ..failure })
}

fn named(kind: &str) -> Option<Cause> {
    match kind {
        _ if kind.ends_with("_limit_exceeded") => Some(Cause::UsageLimit),
        _ if OUTAGES.contains(&kind) => Some(Cause::Outage),
        "unauthorized" => Some(Cause::Blocked),
        "context_window_exceeded" => Some(Cause::TooLong),
        "invalid_prompt" | "inference_hook_denied" => Some(Cause::Policy),
        _ if kind.contains("_policy") => Some(Cause::Policy),
        // The user has set this budget, and another provider is not to get around it.
        "session_budget_exceeded" => Some(Cause::Request),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn error(info: Value, message: &str) -> Value {
        json!({ "message": message, "codex_error_info": info })
    }

    #[test]
    fn each_kind_of_failure_has_its_class() {
        let http =
            |kind: &str, status: Option<u64>| json!({ kind: { "http_status_code": status } });
        for (info, message, expected) in [
            (json!("usage_limit_exceeded"), "You've hit your usage limit.", Cause::UsageLimit),
            (json!("api_key_spend_limit_exceeded"), "", Cause::UsageLimit),
            (http("response_too_many_failed_attempts", Some(429)), "", Cause::UsageLimit),
            (json!("other"), "unexpected status 402 Payment Required", Cause::UsageLimit),
            (http("http_connection_failed", Some(503)), "", Cause::Outage),
            (http("http_connection_failed", None), "", Cause::Outage),
            (json!("flex_unavailable"), "", Cause::Outage),
            (json!("other"), "stream disconnected before completion", Cause::Outage),
            (http("http_connection_failed", Some(401)), "", Cause::Blocked),
            (json!("other"), "unexpected status 403 Forbidden", Cause::Blocked),
            (json!("unauthorized"), "", Cause::Blocked),
            (http("http_connection_failed", Some(413)), "", Cause::TooLong),
            (json!("model_not_found"), "", Cause::Request),
            (json!("other"), "unexpected status 400", Cause::Request),
            (json!("context_window_exceeded"), "Codex ran out of room", Cause::TooLong),
            (json!("other"), r#"{"error":{"type":"exceed_context_size_error"}}"#, Cause::TooLong),
            (json!("other"), r#"{"error":{"code":"invalid_encrypted_content"}}"#, Cause::Request),
            (json!("other"), "Missing environment variable: `KEY`.", Cause::Blocked),
            (json!("other"), "Error while reading the server response", Cause::Outage),
            (json!("other"), &format!("{INCOMPLETE}, reason: max_output_tokens"), Cause::Request),
            (json!("other"), &format!("{INCOMPLETE}, reason: content_filter"), Cause::Policy),
            (json!("invalid_prompt"), "", Cause::Policy),
            (json!("cyber_policy"), "", Cause::Policy),
            (json!("bio_policy"), "", Cause::Policy),
            (json!("misalignment_policy_violation"), "", Cause::Policy),
            (json!("policy_capacity_unavailable"), "", Cause::Outage),
            (json!("session_budget_exceeded"), "token budget exhausted", Cause::Request),
        ] {
            let error = error(info, message);
            let failure = read(&error, None, &Reached::default(), Some("m")).unwrap();
            assert_eq!((failure.cause, failure.model), (expected, None), "{error}");
        }
    }

    #[test]
    fn a_models_limit_stops_only_that_model() {
        let reset = Timestamp::from_second(1_900_000_000).ok();
        let full = [LimitWindow { minutes: 300, used_percent: 100.0, resets_at: reset }];
        for (limit, message, model, expected) in [
            (None, "You've hit your usage limit.", Some("m"), (None, reset)),
            (Some("Small"), "You've hit your usage limit.", Some("m"), (Some("m"), reset)),
            (Some("id"), "Your usage limit for M-5.1. Switch", None, (Some("M-5.1"), reset)),
            (Some("Small"), "Quota exceeded.", Some("m"), (None, None)),
        ] {
            let error = error(json!("usage_limit_exceeded"), message);
            let failure = read(&error, None, &Reached::of(&full, limit), model).unwrap();
            assert_eq!((failure.model.as_deref(), failure.resets_at), expected, "{message}");
        }
    }
}
