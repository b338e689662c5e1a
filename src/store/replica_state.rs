//! A replica's life cycle, and what reading it has shown so far.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Header, Place, Seq};
use crate::conversation::Key;
use crate::harness::{Instance, Load, Restriction, WorkingState};

/// A participant that has not joined has no replica. Adding a current one retires the one before.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// It stands for its participant in its conversation.
    Current,
    /// The same, until it is rebuilt for this reason.
    Faulty(String),
    /// The user has left it for another.
    Retired,
    /// It was rebuilt for this reason. A turn that the user still takes in it counts.
    Replaced(String),
    /// It is for one side question, which a fault makes fail.
    Scratch(Option<String>),
}

impl State {
    pub const SCRATCH: Self = Self::Scratch(None);

    pub(super) fn from_columns(role: &str, fault: Option<String>) -> Self {
        match role {
            "current" => fault.map_or(Self::Current, Self::Faulty),
            "scratch" => Self::Scratch(fault),
            _ => fault.map_or(Self::Retired, Self::Replaced),
        }
    }

    pub(super) fn role(&self) -> &'static str {
        match self {
            Self::Current | Self::Faulty(_) => "current",
            Self::Retired | Self::Replaced(_) => "retired",
            Self::Scratch(_) => "scratch",
        }
    }

    pub fn is_current(&self) -> bool {
        matches!(self, Self::Current | Self::Faulty(_))
    }

    pub fn is_retired(&self) -> bool {
        matches!(self, Self::Retired | Self::Replaced(_))
    }

    pub fn is_scratch(&self) -> bool {
        matches!(self, Self::Scratch(_))
    }

    pub fn fault(&self) -> Option<&str> {
        match self {
            Self::Faulty(why) | Self::Replaced(why) | Self::Scratch(Some(why)) => Some(why),
            _ => None,
        }
    }

    /// Has a current replica go on, if this was its fault.
    pub fn clear_fault(&mut self, why: &str) {
        if matches!(self, Self::Faulty(own) if own == why) {
            *self = Self::Current;
        }
    }

    /// The first reason stays.
    pub fn mark_faulty(&mut self, why: &str) {
        *self = Self::from_columns(self.role(), Some(self.fault().unwrap_or(why).to_owned()));
    }
}

/// It is stored together with [`Context`], as one JSON object.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReadState {
    /// Its last node.
    pub tip: Place,
    /// The number and the key of the turn that it is in.
    pub turn: Option<(u64, Key)>,
    /// The original whose copies are being taken for new, because the journal lacks it.
    pub adopting: Option<Key>,
    pub has_opening_note: bool,
    pub explanation: Explanation,
    pub skipped_records: u64,
    /// The credentials that were masked on their way to it.
    pub withheld: u64,
    /// The files that its model has written a mask into, until the user has been warned.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub files_with_masks: BTreeSet<String>,
    /// It is being read again from its start.
    pub is_rescanning: bool,
    /// That is for the sake of its quarantined records.
    pub is_retrying: bool,
    /// The events that it no longer had when it was last read again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<Seq>,
    /// What is being read says that a rewind has removed them.
    pub is_shortened: bool,
    /// It is a fork that has nothing of its own yet, so its harness may still be copying.
    pub is_fork_unfinished: bool,
    /// What it turned out to have after all, of the events that it seemed to have left behind.
    pub regained: Vec<Seq>,
    /// It is a file from elsewhere, which may only be read.
    pub is_foreign: bool,
    /// A rewind was written, and its effect is yet to be checked.
    pub was_rewound: bool,
    /// The user has left its conversation, and it has not been read to its end since.
    pub is_left_unread: bool,
    pub unconfirmed: Unconfirmed,
    /// The mode that it was left in.
    pub restriction: Option<Restriction>,
    /// That came from another harness.
    pub is_restriction_carried: bool,
    /// `run` is taking a turn in it, whose mode is not the conversation's.
    pub is_headless: bool,
    /// The title in its harness's picker, as last seen.
    pub title: Option<String>,
    /// One that its harness would not take, and is not asked to again.
    pub refused_title: Option<String>,
    /// The events of a turn that failed elsewhere, and that its harness is to take again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repeated: Vec<Seq>,
    #[serde(skip_serializing_if = "Doubts::is_empty")]
    pub doubts: Doubts,
}

/// What speaks against taking the turns that a replica lacks for rewound.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Doubts {
    pub sightings: Vec<Sighting>,
    /// The events that it has gone on without, though nobody rewound them.
    pub skipped: Vec<Seq>,
    /// The same, unless the harness's record of a rewind comes next.
    pub unconfirmed: Vec<Seq>,
    /// The user has moved to it, but it was made before turns that it lacks.
    pub is_old_copy: bool,
}

impl Doubts {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A program of the replica's harness that was seen to have it open, or perhaps to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub instance: Instance,
    /// As of the last look.
    pub is_open: bool,
    /// When it was last found open.
    pub seen_at: Timestamp,
    /// It was there before the program that tandem is running now.
    pub is_beside_launch: bool,
    /// The numbers of the turns that another process added after it had opened.
    pub missed_turns: BTreeSet<u64>,
}

/// Whether the model gets the opening note that its native session has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Explanation {
    /// In a message of its own.
    #[default]
    Sent,
    /// In one message with this event, so a rewind takes both away.
    Beside(Seq),
    /// No message was there to put it in, so it only marks the session.
    Unsent,
}

/// What a rescan or a fork has told of the working state since the last event that the journal had.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Unconfirmed {
    pub states: Vec<WorkingState>,
    pub has_old_event: bool,
    pub has_new_event: bool,
    /// The replica's mode when that reading began.
    pub mode_before: Option<Restriction>,
}

impl ReadState {
    /// For reading it again from its start. This keeps what no transcript tells.
    pub fn for_rescan(&self) -> Self {
        Self {
            is_rescanning: true,
            is_retrying: self.is_retrying,
            is_foreign: self.is_foreign,
            is_left_unread: self.is_left_unread,
            withheld: self.withheld,
            files_with_masks: self.files_with_masks.clone(),
            is_headless: self.is_headless,
            title: self.title.clone(),
            refused_title: self.refused_title.clone(),
            doubts: self.doubts.clone(),
            ..self.with_same_mode()
        }
    }

    pub fn for_fork(&self) -> Self {
        Self { is_fork_unfinished: true, ..self.with_same_mode() }
    }

    fn with_same_mode(&self) -> Self {
        let mode_before =
            if self.is_rescanning { self.unconfirmed.mode_before } else { self.restriction };
        Self {
            restriction: self.restriction.filter(|_| self.is_restriction_carried),
            is_restriction_carried: self.is_restriction_carried,
            explanation: self.explanation,
            unconfirmed: Unconfirmed { mode_before, ..Unconfirmed::default() },
            ..Self::default()
        }
    }
}

/// What its harness would send to its model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    #[serde(rename = "context_tokens")]
    pub tokens: u64,
    /// The part of that which tandem has added since the harness last counted.
    pub delivered_tokens: u64,
    pub load: Load,
    pub model: Option<String>,
    /// As the harness has told it for `model`.
    pub window: Option<u64>,
    /// `tokens` builds on a count of the harness's, and so includes its instructions and tools.
    pub is_counted: bool,
    pub calibration: Calibration,
    /// The turns delivered since the harness last took one itself.
    pub new_turns: u64,
    /// If it was cut to its budget in that time, the turns that it has only in the digest.
    pub summarised_turns: Option<u64>,
}

/// What the harness's counts have shown of its model.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Calibration {
    /// What each request holds besides the conversation.
    pub preamble: Option<u64>,
    /// The model's tokens for each hundred that tandem estimates.
    pub percent: Option<u64>,
}

impl Calibration {
    pub fn corrected(self, estimate: u64) -> u64 {
        estimate.saturating_mul(self.percent.unwrap_or(100)) / 100
    }

    pub fn as_estimate(self, tokens: u64) -> u64 {
        tokens.saturating_mul(100) / self.percent.unwrap_or(100).max(1)
    }
}

impl Context {
    /// Its header does not say whether an event was delivered, nor how many images it has.
    pub fn subtract(&mut self, rewound: &Header) {
        self.tokens = self.tokens.saturating_sub(rewound.tokens);
        self.delivered_tokens = self.delivered_tokens.min(self.tokens);
        self.load.bytes = self.load.bytes.saturating_sub(rewound.bytes);
        self.load.items = self.load.items.saturating_sub(1);
    }

    /// An empty one that keeps what was learnt of the model, which no transcript may tell again.
    pub fn for_same_model(&self) -> Self {
        Self {
            model: self.model.clone(),
            window: self.window,
            calibration: self.calibration,
            ..Self::default()
        }
    }
}
