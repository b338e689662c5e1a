//! What a message's error, or a status of `retry`, says of its cause.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::harness::{Cause, Failure, reset_time};

pub const ABORTED: &str = "MessageAbortedError";
/// opencode's own pauses between attempts are shorter, so the provider has asked for this one.
const LONG_PAUSE: SignedDuration = SignedDuration::from_secs(45);

pub fn of_message(message: &Value) -> Option<Failure> {
    let error = &message["error"];
    let (name, data) = (error["name"].as_str().filter(|&name| name != ABORTED)?, &error["data"]);
    let cause = match (name, data["statusCode"].as_u64()) {
        ("APIError", Some(402 | 429)) => Cause::UsageLimit,
        ("APIError", None | Some(401 | 403 | 500..)) | ("ProviderAuthError", _) => Cause::Outage,
        _ => Cause::Request,
    };
    let time = &message["time"];
    let at = time["completed"].as_i64().or(time["created"].as_i64());
    let at = at.and_then(|at| Timestamp::from_millisecond(at).ok());
    let text = data["message"].as_str().unwrap_or(name);
    let after_pause = || {
        let seconds = data["responseHeaders"]["retry-after"].as_str()?.parse().ok()?;
        at?.checked_add(SignedDuration::from_secs(seconds)).ok()
    };
    let resets_at = after_pause().or_else(|| reset_time::in_message(text, at?));
    Some(Failure { message: text.to_owned(), cause, at, resets_at, model: None })
}

/// The limit that a session is waiting out. No row tells of it.
pub fn of_status(status: &Value, now: Timestamp) -> Option<Failure> {
    let next = status["next"].as_i64().filter(|_| status["type"] == "retry")?;
    let next = Timestamp::from_millisecond(next).ok()?;
    (next > now.checked_add(LONG_PAUSE).ok()?).then(|| Failure {
        message: status["message"].as_str().unwrap_or("the provider asks to wait").to_owned(),
        cause: Cause::UsageLimit,
        at: Some(now),
        resets_at: Some(next),
        model: None,
    })
}
