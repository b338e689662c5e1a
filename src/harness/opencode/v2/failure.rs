//! What opencode 2's error says of its cause.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::provider_error::ProviderError;
use crate::harness::{Cause, Failure};

pub fn read(error: &Value, at: Option<Timestamp>, model: Option<String>) -> Failure {
    let kind = error["type"].as_str().and_then(|kind| kind.strip_prefix("provider."));
    let named = match kind {
        Some(kind) if kind == "quota" || kind.ends_with("-limit") => Some(Cause::UsageLimit),
        Some("auth") => Some(Cause::Blocked),
        Some("content-filter") => Some(Cause::Policy),
        Some("transport" | "internal" | "timeout") => Some(Cause::Outage),
        // No provider has been asked.
        Some("no-route" | "unsupported-operation") => Some(Cause::Request),
        _ => None,
    };
    let otherwise = match kind {
        None | Some("invalid-request") => Cause::Request,
        Some(_) => Cause::Outage,
    };
    let pause = json!({ "retryAfterMs": error["retryAfterMs"] });
    let error = ProviderError {
        status: error["status"].as_u64(),
        details: vec![&error["response"]["body"], &pause],
        named,
        otherwise,
        ..ProviderError::new(error["message"].as_str().unwrap_or("unknown error"))
    };
    Failure { model, ..error.read(at) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::opencode::failure::of_status;

    #[test]
    fn each_kind_of_failure_has_its_class() {
        for (kind, status, body, expected) in [
            ("provider.go-limit", None, "", Cause::UsageLimit),
            ("provider.model-budget-limit", Some(403), "", Cause::UsageLimit),
            ("provider.invalid-request", Some(400), "You're out of extra usage", Cause::UsageLimit),
            ("provider.unknown", Some(200), r#"{"error":{"code":402}}"#, Cause::UsageLimit),
            ("provider.auth", Some(400), "", Cause::Blocked),
            ("provider.timeout", None, "", Cause::Outage),
            ("provider.invalid-output", None, "", Cause::Outage),
            ("provider.invalid-request", Some(200), "context_length_exceeded", Cause::TooLong),
            ("provider.content-filter", None, "", Cause::Policy),
            ("provider.invalid-request", Some(400), "", Cause::Request),
            ("provider.no-route", None, "Model unavailable", Cause::Request),
        ] {
            let error = json!({ "type": kind, "status": status, "response": { "body": body } });
            assert_eq!(read(&error, None, None).cause, expected, "{error}");
        }
    }

    #[test]
    fn a_limit_lasts_until_its_reset_and_not_until_the_next_attempt() {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let body = r#"{"error":{"resets_at":1800200000}}"#;
        let error = json!({ "type": "provider.rate-limit", "response": { "body": body } });
        let status = json!({ "type": "retry", "next": 1_800_000_900_000_i64, "error": error });
        let reset = of_status(&status, now).unwrap().resets_at;
        assert_eq!(reset, Timestamp::from_second(1_800_200_000).ok());
    }
}
