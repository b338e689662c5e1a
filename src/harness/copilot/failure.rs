//! What a `session.error` says of its cause.

use jiff::Timestamp;
use serde_json::Value;

use crate::harness::{Cause, Failure, provider_error, reset_time};

pub fn read(data: &Value, at: Option<Timestamp>) -> Failure {
    let message = data["message"].as_str().unwrap_or("unknown error");
    let cause = match (
        data["errorType"].as_str(),
        provider_error::cause(data["statusCode"].as_u64(), message),
    ) {
        (Some("rate_limit" | "quota"), _) => Cause::UsageLimit,
        (Some("authentication" | "authorization"), _) => Cause::Blocked,
        (_, Some(cause)) => cause,
        _ if provider_error::is_network_fault(message) => Cause::Outage,
        _ => Cause::Request,
    };
    Failure {
        resets_at: at.and_then(|at| reset_time::in_message(message, at)),
        ..Failure::new(message, cause, at)
    }
}
