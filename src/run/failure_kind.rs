//! What kind of failure an error is, for a program that has to act on it.

use jiff::Timestamp;
use serde::Serialize;

use super::headless::{Crashed, Unanswered};
use crate::harness::Cause;
use crate::problem::{self, Problem};

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(untagged)]
pub enum FailureKind {
    /// The provider has ended a turn.
    Provider(Cause),
    Other(problem::Kind),
}

/// An error in words alone, which still says what kind it was.
#[derive(Clone, Debug, derive_more::Display, Serialize)]
#[display("{message}")]
pub struct Stated {
    pub kind: FailureKind,
    pub message: String,
    /// When a limit ends, if the provider has said so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resets_at: Option<Timestamp>,
}

impl std::error::Error for Stated {}

impl Stated {
    pub fn new(kind: problem::Kind, message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Other(kind), message: message.into(), resets_at: None }
    }

    pub fn of(error: &anyhow::Error) -> Self {
        let message = format!("{error:#}");
        if let Some(stated) = error.downcast_ref::<Self>() {
            Self { message, ..*stated }
        } else if let Some(Unanswered { failure, .. }) = error.downcast_ref() {
            let kind = FailureKind::Provider(failure.cause);
            Self { kind, message, resets_at: failure.resets_at }
        } else if error.downcast_ref::<Crashed>().is_some_and(Crashed::was_stopped) {
            Self::new(problem::Kind::Interrupted, message)
        } else {
            Self::new(Problem::kind_of(error), message)
        }
    }
}
