//! What opencode 2's error says of its cause.

use jiff::Timestamp;
use serde_json::Value;

use crate::harness::{Cause, Failure, provider_error, reset_time};

pub fn read(error: &Value, at: Option<Timestamp>, model: Option<String>) -> Failure {
    let message = error["message"].as_str().unwrap_or("unknown error");
    let said = format!("{message} {}", error["response"]["body"].as_str().unwrap_or_default());
    let cause =
        match (error["type"].as_str(), provider_error::cause(error["status"].as_u64(), &said)) {
            (Some("provider.quota" | "provider.rate-limit"), _) => Cause::UsageLimit,
            (Some("provider.auth"), _) => Cause::Blocked,
            (_, Some(cause)) => cause,
            (Some("provider.transport" | "provider.internal"), _) => Cause::Outage,
            _ => Cause::Request,
        };
    let after_pause =
        || at?.checked_add(jiff::SignedDuration::from_millis(error["retryAfterMs"].as_i64()?)).ok();
    let resets_at = after_pause().or_else(|| reset_time::in_message(message, at?));
    Failure { message: message.to_owned(), cause, at, resets_at, model }
}
