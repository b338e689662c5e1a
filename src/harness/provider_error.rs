//! What a provider's error says of its cause, in the harnesses that work with any provider.

use super::Cause;

/// Words by which a provider tells of spent credit, whatever status it sends them with.
const OUT_OF_CREDIT: [&str; 9] = [
    "insufficient_quota",
    "usage_not_included",
    "usage_limit_reached",
    "spend_limit_exceeded",
    "creditserror",
    "credit balance is too low",
    "usage limit",
    "usagelimiterror",
    "quota exceeded",
];
/// What an error without a status says when it came in the stream, and the status it stands for.
const IN_THE_STREAM: [(&str, u64); 6] = [
    ("invalid_prompt", 400),
    ("rate_limit", 429),
    ("too_many_requests", 429),
    ("overloaded", 529),
    ("server_error", 500),
    ("internal server error", 500),
];

pub fn cause(status: Option<u64>, said: &str) -> Option<Cause> {
    let said = said.to_lowercase();
    if OUT_OF_CREDIT.iter().any(|words| said.contains(words)) {
        return Some(Cause::UsageLimit);
    }
    let in_stream = || IN_THE_STREAM.iter().find(|(words, _)| said.contains(words)).map(|it| it.1);
    status.filter(|&status| status >= 300).or_else(in_stream).map(Cause::of_status)
}

/// Whether the provider could not be reached at all.
pub fn is_network_fault(said: &str) -> bool {
    let said = said.to_lowercase();
    let words =
        ["connect", "network", "fetch failed", "timed out", "timeout", "terminated", "socket"];
    words.iter().any(|words| said.contains(words))
}

/// A harness's other providers are other accounts, so a failure holds only for this one's models.
pub fn models_of(provider: &serde_json::Value) -> Option<String> {
    provider.as_str().map(|provider| format!("{provider}/"))
}
