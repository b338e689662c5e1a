//! What a message's error, or a status of `retry`, says of its cause.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

pub use crate::harness::provider_error::models_of;
use crate::harness::{Cause, Failure, provider_error, reset_time};

pub const ABORTED: &str = "MessageAbortedError";
/// opencode's own pauses between attempts are shorter, so the provider has asked for this one.
const LONG_PAUSE: SignedDuration = SignedDuration::from_secs(45);

pub fn of_message(message: &Value) -> Option<Failure> {
    let error = &message["error"];
    let (name, data) = (error["name"].as_str().filter(|&name| name != ABORTED)?, &error["data"]);
    let time = &message["time"];
    let at = time["completed"].as_i64().or(time["created"].as_i64());
    let at = at.and_then(|at| Timestamp::from_millisecond(at).ok());
    let text = data["message"].as_str().unwrap_or(name);
    let after_pause = || {
        let seconds = data["responseHeaders"]["retry-after"].as_str()?.parse().ok()?;
        at?.checked_add(SignedDuration::from_secs(seconds)).ok()
    };
    let resets_at = after_pause().or_else(|| reset_time::in_message(text, at?));
    let (cause, model) = (cause(name, data), models_of(&message["providerID"]));
    Some(Failure { message: text.to_owned(), cause, at, resets_at, model })
}

fn cause(name: &str, data: &Value) -> Cause {
    let said = ["message", "responseBody"].map(|field| data[field].as_str().unwrap_or_default());
    let known = provider_error::cause(data["statusCode"].as_u64(), &said.join(" "));
    match name {
        "ProviderAuthError" => Cause::Blocked,
        "APIError" => known.unwrap_or(Cause::Outage),
        "UnknownError" => known.unwrap_or(Cause::Request),
        _ => Cause::Request,
    }
}

/// The failure that a session is waiting out. No row tells of it.
pub fn of_status(status: &Value, now: Timestamp) -> Option<Failure> {
    let next = status["next"].as_i64().filter(|_| status["type"] == "retry")?;
    let next = Timestamp::from_millisecond(next).ok()?;
    let message = status["message"].as_str().unwrap_or("the provider asks to wait");
    let cause = if message.contains("overloaded") { Cause::Outage } else { Cause::UsageLimit };
    let failure = Failure { resets_at: Some(next), ..Failure::new(message, cause, Some(now)) };
    (next > now.checked_add(LONG_PAUSE).ok()?).then_some(failure)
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
            ("APIError", None, r#"{"code":"invalid_prompt"}"#, Cause::Request),
            ("ContextOverflowError", None, "", Cause::Request),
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
