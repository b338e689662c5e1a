//! What the harnesses tell of their providers' limits and failures.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// How long a failure that names no end is taken to last.
const PRESUMED_STOP: SignedDuration = SignedDuration::from_mins(15);

/// Why a turn ended without its answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub message: String,
    pub cause: Cause,
    pub at: Option<Timestamp>,
    pub resets_at: Option<Timestamp>,
    /// Set if the failure holds only for the models that have this text in their names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The model's true window in tokens, if a [`Cause::TooLong`] names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    UsageLimit,
    /// The provider still failed after the harness's own retries.
    Outage,
    /// The provider refuses the account until a person does something about it.
    Blocked,
    /// The history does not fit the model's window, or the request is larger than the API takes.
    TooLong,
    /// The provider will not have its model work on what was said.
    Policy,
    /// Anything else about this request.
    Request,
}

impl Cause {
    /// The cause of an HTTP error that outlasted the harness's own retries.
    pub fn of_status(status: u64) -> Self {
        match status {
            402 | 429 => Self::UsageLimit,
            401 | 403 | 407 | 451 => Self::Blocked,
            413 => Self::TooLong,
            400 | 404 | 405 | 409 | 410 | 415 | 422 => Self::Request,
            _ => Self::Outage,
        }
    }
}

impl Failure {
    pub fn new(message: &str, cause: Cause, at: Option<Timestamp>) -> Self {
        Self { message: message.to_owned(), cause, at, resets_at: None, model: None, window: None }
    }

    /// When the failure is taken to be over.
    pub fn end(&self) -> Option<Timestamp> {
        self.resets_at.or(self.at?.checked_add(PRESUMED_STOP).ok())
    }

    /// Whether the next turn would fail too, while another provider's need not.
    pub fn is_lasting(&self) -> bool {
        matches!(self.cause, Cause::UsageLimit | Cause::Outage | Cause::Blocked)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)?;
        if self.cause == Cause::UsageLimit
            && let Some(at) = self.resets_at
        {
            write!(out, " (the limit resets at {at:.0})")?;
        }
        Ok(())
    }
}

/// How much is used of a limit that starts afresh every so often.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LimitWindow {
    pub minutes: u64,
    pub used_percent: f64,
    pub resets_at: Option<Timestamp>,
}

impl LimitWindow {
    /// Whether so little is left that one long turn may reach the limit.
    pub fn is_nearly_full(&self) -> bool {
        self.used_percent >= 90.0
    }

    /// When a figure that was seen at this time no longer holds. A window that names neither its
    /// reset nor its length is taken to last a day.
    pub fn end(&self, seen_at: Timestamp) -> Timestamp {
        let minutes = if self.minutes == 0 { 24 * 60 } else { self.minutes };
        let length = std::time::Duration::from_secs(minutes.saturating_mul(60));
        self.resets_at.unwrap_or_else(|| seen_at.checked_add(length).unwrap_or(Timestamp::MAX))
    }
}

/// The window's length and how much is used, such as `5h 42%`.
impl fmt::Display for LimitWindow {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.minutes {
            0 => out.write_str("limit")?,
            minutes if minutes % 1440 == 0 => write!(out, "{}d", minutes / 1440)?,
            minutes if minutes % 60 == 0 => write!(out, "{}h", minutes / 60)?,
            minutes => write!(out, "{minutes}m")?,
        }
        write!(out, " {:.0}%", self.used_percent)
    }
}

/// What a running harness reports through the command in [`Launch::reporter`](super::Launch).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StatusReport {
    pub model: Option<String>,
    /// The window of `model`, in tokens.
    pub context_window: Option<u64>,
    pub context_percent: Option<f64>,
    pub windows: Vec<LimitWindow>,
}
