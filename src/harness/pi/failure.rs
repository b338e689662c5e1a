//! What an answer that ended in an error says of its cause.

use jiff::Timestamp;
use serde_json::Value;

use crate::harness::{Cause, Failure, provider_error, reset_time};

/// What the provider said follows its status, if there was one.
pub fn read(answer: &Value, at: Option<Timestamp>) -> Failure {
    let said = answer["errorMessage"].as_str().unwrap_or("unknown error");
    let model = provider_error::models_of(&answer["provider"]);
    let status = said.split([' ', ':']).next().and_then(|word| word.parse().ok());
    let unknown =
        if provider_error::is_network_fault(said) { Cause::Outage } else { Cause::Request };
    let cause = provider_error::cause(status, said).unwrap_or(unknown);
    let body = said.find('{').and_then(|start| serde_json::from_str::<Value>(&said[start..]).ok());
    let message = body.as_ref().and_then(|body| body["error"]["message"].as_str()).unwrap_or(said);
    let after_minutes = || {
        let minutes: i32 = said.split_once("again in ~")?.1.split_once(" min")?.0.parse().ok()?;
        at?.checked_add(jiff::SignedDuration::from_mins(minutes.into())).ok()
    };
    let resets_at = after_minutes().or_else(|| reset_time::in_message(said, at?));
    Failure { message: message.to_owned(), cause, at, resets_at, model }
}
