//! What an API error record says of its cause.

use jiff::Timestamp;
use serde_json::Value;

use super::records::{Record, field};
use crate::harness::{Cause, Failure, reset_time};

pub fn read(record: &Record, message: &str) -> Failure {
    let cause = match field(record.error) {
        Some("rate_limit" | "billing_error") => Cause::UsageLimit,
        Some("server_error" | "overloaded" | "authentication_failed" | "unknown") => Cause::Outage,
        _ => Cause::Request,
    };
    let limits: Value = field(record.quota_limits).unwrap_or_default();
    let resets_at = (limits["resetsAt"].as_i64().and_then(|at| Timestamp::from_second(at).ok()))
        .or_else(|| reset_time::in_message(message, record.at()?));
    Failure { message: message.to_owned(), cause, at: record.at(), resets_at, model: None }
}
