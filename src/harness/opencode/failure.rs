//! What a message's error, or a status of `retry`, says of its cause.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::v2;
use crate::harness::provider_error::ProviderError;
pub use crate::harness::provider_error::models_of;
use crate::harness::{Cause, Failure};

pub const ABORTED: &str = "MessageAbortedError";
const OVERFLOW: &str = "ContextOverflowError";
/// opencode's own pauses between attempts are shorter, so the provider has asked for this one.
const LONG_PAUSE: SignedDuration = SignedDuration::from_secs(45);

pub fn of_message(message: &Value) -> Option<Failure> {
    let time = &message["time"];
    let at = time["completed"].as_i64().or(time["created"].as_i64());
    let at = at.and_then(|at| Timestamp::from_millisecond(at).ok());
    let failure = of_error(&message["error"], at)?;
    Some(Failure { model: models_of(&message["providerID"]), ..failure })
}

/// The provider's own error, in an event that tells of a full window. opencode compacts then, and if
/// that fails too it stores only words of its own. It also takes Bedrock's limit for a full window.
pub fn behind_overflow(event: &Value, now: Timestamp) -> Option<Failure> {
    let error = &event["properties"]["error"];
    let has_body = error["data"]["responseBody"].is_string();
    if event["type"] != "session.error" || error["name"] != OVERFLOW || !has_body {
        return None;
    }
    of_error(error, Some(now))
}

fn of_error(error: &Value, at: Option<Timestamp>) -> Option<Failure> {
    let name = error["name"].as_str().filter(|&name| name != ABORTED)?;
    let data = &error["data"];
    let named = match name {
        "ProviderAuthError" => Some(Cause::Blocked),
        OVERFLOW => Some(Cause::TooLong),
        "ContentFilterError" => Some(Cause::Policy),
        "MessageOutputLengthError" | "StructuredOutputError" => Some(Cause::Request),
        _ => None,
    };
    let error = ProviderError {
        status: data["statusCode"].as_u64(),
        details: vec![&data["responseBody"], &data["responseHeaders"]],
        named,
        // The others include opencode's own complaints about a history.
        otherwise: if name == "APIError" { Cause::Outage } else { Cause::Request },
        ..ProviderError::new(data["message"].as_str().unwrap_or(name))
    };
    Some(error.read(at))
}

/// The failure that a session is waiting out. No row tells of it.
pub fn of_status(status: &Value, now: Timestamp) -> Option<Failure> {
    let next = status["next"].as_i64().filter(|_| status["type"] == "retry")?;
    let next = Timestamp::from_millisecond(next).ok()?;
    if next <= now.checked_add(LONG_PAUSE).ok()? {
        return None;
    }
    let mut failure = if status["error"].is_object() {
        v2::failure::read(&status["error"], Some(now), None)
    } else {
        let message = status["message"].as_str().unwrap_or("the provider asks to wait");
        let error = ProviderError { otherwise: Cause::UsageLimit, ..ProviderError::new(message) };
        error.read(Some(now))
    };
    if !failure.is_lasting() {
        failure.cause = Cause::UsageLimit;
    }
    // Version 2 tries again after 15 minutes at most, however far off the reset is.
    failure.resets_at = failure.resets_at.max(Some(next));
    Some(failure)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_of_failure_has_its_class_and_holds_for_its_provider() {
        for (name, status, said, expected) in [
            ("APIError", Some(429), "", Cause::UsageLimit),
            ("APIError", Some(400), "Your credit balance is too low", Cause::UsageLimit),
            ("APIError", None, r#"{"code":"insufficient_quota"}"#, Cause::UsageLimit),
            ("APIError", Some(529), "", Cause::Outage),
            ("APIError", None, "Connection reset", Cause::Outage),
            ("UnknownError", None, r#"{"type":"overloaded_error"}"#, Cause::Outage),
            ("APIError", Some(401), "", Cause::Blocked),
            ("ProviderAuthError", None, "", Cause::Blocked),
            ("APIError", Some(400), "rate_limit is no field", Cause::Request),
            ("APIError", None, r#"{"code":"invalid_prompt"}"#, Cause::Policy),
            ("ContextOverflowError", None, "", Cause::TooLong),
            ("ContextOverflowError", None, "Too many tokens, please wait", Cause::UsageLimit),
            ("ContentFilterError", None, "", Cause::Policy),
            ("UnknownError", None, "Invalid prompt: the messages do not fit", Cause::Request),
            ("UnknownError", None, "a bug", Cause::Request),
        ] {
            let error =
                json!({ "name": name, "data": { "statusCode": status, "responseBody": said } });
            let failure = of_message(&json!({ "providerID": "one", "error": error })).unwrap();
            assert_eq!(
                (failure.cause, failure.model.as_deref()),
                (expected, Some("one/")),
                "{error}"
            );
        }
    }
}
