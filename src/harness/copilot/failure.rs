//! What Copilot's events say of a turn that failed.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::provider_error::ProviderError;
use crate::harness::{Cause, Failure};

/// The codes of the limits on which it advises another model.
const OF_ONE_MODEL: [&str; 2] = ["user_model_rate_limited", "integration_rate_limited"];
/// Its own words, which it records as the answer of a model that has refused.
const IN_PLACE_OF_REFUSAL: &str = "The model returned no content because the response was blocked";

/// `data` is that of a `session.error`, in a turn that `model` took.
pub fn read(data: &Value, at: Option<Timestamp>, model: Option<&str>) -> Failure {
    let kind = data["errorType"].as_str().unwrap_or_default();
    let named = match kind {
        "rate_limit" | "quota" => Some(Cause::UsageLimit),
        "authentication" | "authorization" | "policy" => Some(Cause::Blocked),
        "context_limit" => Some(Cause::TooLong),
        _ => None,
    };
    let codes = json!({ "code": data["errorCode"], "type": data["providerErrorType"] });
    let error = ProviderError {
        status: data["statusCode"].as_u64(),
        details: vec![&codes],
        named,
        // The other kinds are not about a call of the model.
        otherwise: if kind == "query" { Cause::Outage } else { Cause::Request },
        ..ProviderError::new(data["message"].as_str().unwrap_or("unknown error"))
    };
    let mut failure = error.read(at);
    if OF_ONE_MODEL.iter().any(|code| data["errorCode"] == *code) {
        failure.model = model.map(str::to_owned);
    }
    failure
}

pub fn in_answer(text: &str, at: Option<Timestamp>) -> Option<Failure> {
    text.starts_with(IN_PLACE_OF_REFUSAL).then(|| Failure::new(text, Cause::Policy, at))
}
