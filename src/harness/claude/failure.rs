//! What an API error record, or a note of a limit, says of its cause.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::records::{Record, field, value};
use crate::harness::provider_error::ProviderError;
use crate::harness::{Cause, Failure};

/// How long a refusal that Claude marks as passing is taken to last.
const SHORT_OUTAGE: SignedDuration = SignedDuration::from_mins(2);
const FAMILIES: [&str; 4] = ["opus", "sonnet", "haiku", "fable"];

pub fn read(record: &Record, message: &str, stop_reason: Option<&str>) -> Failure {
    let at = record.at();
    let kind = field(record.error).unwrap_or_default();
    let body = value(record.error_details).unwrap_or_default();
    let error = ProviderError {
        status: field(record.api_error_status),
        details: vec![&body],
        named: if stop_reason == Some("refusal") { Some(Cause::Policy) } else { named(kind) },
        otherwise: if kind == "unknown" { Cause::Outage } else { Cause::Request },
        zone: TimeZone::system(),
        ..ProviderError::new(message)
    };
    let failure = error.read(at);
    if failure.cause != Cause::UsageLimit {
        return failure;
    }
    if field(record.api_error_is_transient) == Some(true) {
        let resets_at = at.and_then(|at| at.checked_add(SHORT_OUTAGE).ok());
        return Failure { cause: Cause::Outage, resets_at, ..failure };
    }
    let limits = value(record.quota_limits).unwrap_or_default();
    let given = limits["resetsAt"].as_i64().and_then(|at| Timestamp::from_second(at).ok());
    Failure {
        resets_at: given.or(failure.resets_at),
        model: limited_model(record, &limits, &message.to_lowercase()),
        ..failure
    }
}

/// Claude has told its model to bring the work to an end, so the turn ends with no error.
pub fn wrap_up(record: &Record) -> Failure {
    let message = "it was told to wrap up, having reached its usage limit";
    Failure::new(message, Cause::UsageLimit, record.at())
}

fn named(kind: &str) -> Option<Cause> {
    match kind {
        "rate_limit" | "billing_error" => Some(Cause::UsageLimit),
        "server_error" | "overloaded" => Some(Cause::Outage),
        "authentication_failed"
        | "oauth_org_not_allowed"
        | "account_on_hold"
        | "verification_required"
        | "cloud_credential_error" => Some(Cause::Blocked),
        "max_output_tokens" => Some(Cause::Request),
        _ => None,
    }
}

/// Older versions name the model only in the message.
fn limited_model(record: &Record, limits: &Value, words: &str) -> Option<String> {
    let about = value(record.api_error_params).unwrap_or_default();
    if let Some(model) = about["limit_model"].as_str() {
        return model.split_whitespace().next().map(str::to_lowercase);
    }
    let kind = limits["rateLimitType"].as_str().unwrap_or_default();
    let is_named =
        |family: &&str| kind.ends_with(family) || words.contains(&format!(" your {family} "));
    FAMILIES.into_iter().find(is_named).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn failure(mut record: Value, message: &str) -> Failure {
        record["timestamp"] = json!("2026-12-25T15:00:00Z");
        read(&serde_json::from_str(&record.to_string()).unwrap(), message, None)
    }

    #[test]
    fn every_error_has_its_class() {
        use Cause::{Blocked, Outage, Policy, Request, TooLong, UsageLimit};
        for (error, status, message, cause) in [
            ("rate_limit", Some(429), "", UsageLimit),
            ("billing_error", Some(400), "", UsageLimit),
            ("unknown", Some(402), "", UsageLimit),
            ("unknown", Some(400), "past the set API usage limits", UsageLimit),
            ("server_error", None, "", Outage),
            ("overloaded", Some(529), "", Outage),
            ("unknown", Some(503), "", Outage),
            ("unknown", None, "no connection", Outage),
            ("authentication_failed", Some(401), "", Blocked),
            ("oauth_org_not_allowed", None, "", Blocked),
            ("account_on_hold", None, "", Blocked),
            ("invalid_request", Some(403), "", Blocked),
            ("unknown", Some(400), "The organization has been disabled", Blocked),
            ("unknown", Some(400), "", Request),
            ("unknown", None, "API Error: 400 bad", Request),
            ("unknown", Some(400), "API Error: 400 You're out of extra usage.", UsageLimit),
            ("invalid_request", Some(413), "", TooLong),
            ("invalid_request", None, "Prompt is too long", TooLong),
            ("unknown", Some(400), "Output blocked by content filtering policy", Policy),
            ("model_not_found", Some(404), "", Request),
            ("max_output_tokens", None, "", Request),
        ] {
            let found = failure(json!({ "error": error, "apiErrorStatus": status }), message);
            assert_eq!(found.cause, cause, "{error} {status:?} {message}");
        }
    }

    #[test]
    fn a_refusal_is_one_in_any_words() {
        let record = serde_json::from_str(r#"{"error":"invalid_request"}"#).unwrap();
        assert_eq!(read(&record, "Not this.", Some("refusal")).cause, Cause::Policy);
    }

    #[test]
    fn the_window_is_read_from_the_apis_own_error() {
        let details =
            r#"400 {"error":{"message":"prompt is too long: 213462 tokens > 200000 maximum"}}"#;
        let record = json!({ "error": "invalid_request", "errorDetails": details });
        assert_eq!(failure(record, "Prompt is too long").window, Some(200_000));
    }

    #[test]
    fn a_passing_refusal_is_a_short_outage() {
        let found = failure(json!({ "error": "rate_limit", "apiErrorIsTransient": true }), "");
        assert_eq!(
            (found.cause, found.resets_at),
            (Cause::Outage, "2026-12-25T15:02Z".parse().ok())
        );
    }

    #[test]
    fn a_limit_on_one_model_names_it() {
        for (mut record, message, model) in [
            (json!({ "apiErrorParams": { "limit_model": "Fable 5" } }), "", Some("fable")),
            (json!({ "quotaLimits": { "rateLimitType": "seven_day_opus" } }), "", Some("opus")),
            (json!({}), "You've hit your Sonnet limit", Some("sonnet")),
            (json!({}), "You've hit your session limit; try Sonnet", None),
        ] {
            record["error"] = json!("rate_limit");
            assert_eq!(failure(record, message).model.as_deref(), model, "{message}");
        }
    }
}
