//! What an answer that ended in an error says of its cause.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::Failure;
use crate::harness::provider_error::{ProviderError, models_of};

/// The `type`s of the diagnostics that describe the failed response: pi's own for some providers,
/// and the extension's for all. The others tell of attempts that came before it.
const OF_RESPONSE: &str = "_response_failure";

pub fn read(answer: &Value, at: Option<Timestamp>) -> Failure {
    let diagnostics = answer["diagnostics"].as_array().into_iter().flatten();
    let mut details: Vec<&Value> = diagnostics
        .filter(|it| it["type"].as_str().is_some_and(|kind| kind.ends_with(OF_RESPONSE)))
        .map(|it| &it["details"])
        .collect();
    let status = details.iter().find_map(|it| it["status"].as_u64());
    // A model that refuses explains itself in any words.
    let stop = json!({ "reason": answer["rawStopReason"] });
    details.push(&stop);
    let message = answer["errorMessage"].as_str().unwrap_or("unknown error");
    let error = ProviderError { status, details, ..ProviderError::new(message) };
    Failure { model: models_of(&answer["provider"]), ..error.read(at) }
}
