//! The one reader of providers' errors, through which every harness's failures pass.
//!
//! A harness hands over whatever it has kept of an error: a sentence, a status, a body, headers, a
//! kind of its own. None keeps all of them, and a gateway may have wrapped one error in another. So
//! [`parts`] first takes the error apart into sentences and named fields, wherever they stood, and
//! [`cause`] judges those.
//!
//! An error that is not recognised is [`Cause::Request`] only if a provider is known to have refused
//! the request. With no sign of that, the model was not reached or its answer broke off, in one of
//! countless wordings. That is an outage: another provider can go on with the task, and no native
//! session is made anew for it.

mod cause;
mod moment;
mod parts;
mod reset_time;
#[cfg(test)]
mod tests;
mod words;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::harness::{Cause, Failure};
use parts::Parts;

/// A limit that has outlasted the harness's own retries is taken to last at least this long,
/// whatever the error says.
const SHORTEST_STOP: SignedDuration = SignedDuration::from_secs(10);

/// What a harness has kept of an error.
pub struct ProviderError<'a> {
    /// What the harness shows. It may hold a status and JSON anywhere.
    pub message: &'a str,
    pub status: Option<u64>,
    /// Anything else that the harness has kept: the body as text or as JSON, headers, codes.
    pub details: Vec<&'a Value>,
    /// The cause by the harness's own name for the error, where that name is exact.
    pub named: Option<Cause>,
    /// The cause to assume if nothing in the error tells one.
    pub otherwise: Cause,
    /// The zone of a time that the error gives without one.
    pub zone: TimeZone,
}

impl<'a> ProviderError<'a> {
    pub fn new(message: &'a str) -> Self {
        Self {
            message,
            status: None,
            details: Vec::new(),
            named: None,
            otherwise: Cause::Outage,
            zone: TimeZone::UTC,
        }
    }

    /// Judges the error. `at` is when the harness recorded it.
    pub fn read(&self, at: Option<Timestamp>) -> Failure {
        let parts = Parts::of(self.message, &self.details);
        let in_words = at.and_then(|at| reset_time::in_message(&parts.words, at, &self.zone));
        let cause = match cause::of(self, &parts) {
            // A faulty request stays faulty, so a refusal that names its own end is a limit.
            Cause::Request if self.named.is_none() && in_words.is_some() => Cause::UsageLimit,
            cause => cause,
        };
        let mut failure = Failure::new(&parts.message, cause, at);
        if cause == Cause::TooLong {
            failure.window = cause::window(&parts);
        }
        if let (Cause::UsageLimit | Cause::Outage, Some(at)) = (cause, at) {
            let mut reset = reset_time::in_fields(&parts.fields, at).max(in_words);
            if reset.is_none() && cause == Cause::UsageLimit {
                reset = reset_time::of_full_windows(&parts.fields, at);
            }
            let soonest = at.checked_add(SHORTEST_STOP).unwrap_or(at);
            failure.resets_at = reset.map(|reset| reset.max(soonest));
        }
        failure
    }
}

/// The value of [`Failure::model`] that limits a failure to the models of `provider`. A harness's
/// other providers are other accounts, which the failure does not affect.
pub fn models_of(provider: &Value) -> Option<String> {
    provider.as_str().map(|provider| format!("{provider}/"))
}
