//! What watches a running harness: what it is doing, and which native session it is in.

use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::{Failure, Native, Turn};
use crate::terminal::Input;

pub struct Launched {
    pub command: Command,
    /// Only an interface is watched.
    pub start_monitors: Option<StartMonitors>,
}

/// Given the id of the command's process, starts to watch the interface in it or a descendant.
pub type StartMonitors = Box<dyn FnOnce(u32) -> (Box<dyn Monitor>, Box<dyn Tracker>)>;

/// What a running harness says that it is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reported {
    Idle,
    Busy,
    /// A turn waits for a permission or an answer.
    Asking,
    /// A menu is open, which no turn need be waiting for.
    InDialog,
    /// A turn waits for a limit to end, and nothing is lost by ending it.
    Stalled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Activity {
    Idle,
    Busy,
    /// For a person: a permission prompt or a question.
    Waiting,
    /// Its last turn ended at a usage limit or in an outage.
    Limited,
    Stopped,
}

impl Activity {
    pub fn is_at_work(self) -> bool {
        matches!(self, Self::Busy | Self::Waiting)
    }

    /// That of a running harness. What it says comes sooner than its transcript.
    pub fn of(said: Option<Reported>, turn: &Turn) -> Self {
        match (said, turn) {
            (Some(Reported::Busy), _) | (None, Turn::Running) => Self::Busy,
            (Some(Reported::Asking), _) => Self::Waiting,
            (Some(Reported::Stalled), _) => Self::Limited,
            (_, Turn::Failed(failure)) if failure.is_lasting() => Self::Limited,
            (Some(Reported::InDialog), _) => Self::Waiting,
            _ => Self::Idle,
        }
    }
}

/// Keys that leave vim's normal mode for the end of the line.
pub struct KeysToAppend {
    pub keys: &'static str,
    /// How many characters they type in any other mode.
    pub characters: usize,
}

pub trait Monitor: Send {
    fn see_title(&mut self, _title: &str) {}

    fn see_key(&mut self, _input: Input) {}

    /// `None` leaves it to the transcript.
    fn said(&mut self) -> Option<Reported>;

    /// Whether Esc Esc empties its composer, as it is set up now.
    fn clears_on_double_escape(&self) -> bool {
        false
    }

    /// Backspace erases nothing in vim's normal mode.
    fn keys_to_append(&self) -> Option<KeysToAppend> {
        None
    }

    /// Whether it has loaded its session, and is past any dialog that comes before that.
    fn has_started(&mut self) -> bool {
        self.said().is_some()
    }

    /// Puts text into its composer, if it has a truer way than a paste, and says whether it has.
    fn compose(&mut self, _text: &str) -> bool {
        false
    }

    /// The same for the Enter that sends that text, which a menu would take for a choice.
    fn submit(&mut self) -> bool {
        false
    }

    /// Takes back what [`Monitor::compose`] has put there.
    fn empty_composer(&mut self) {}

    /// What has gone wrong that its screen does not show. Each is told once.
    fn take_trouble(&mut self) -> Option<String> {
        None
    }

    /// Whether the user has used a rewind that it has not recorded. Each is told once.
    fn take_rewind(&mut self) -> bool {
        false
    }

    /// Whether a command has changed its mode, which it will record only as it quits.
    fn has_unsaved_mode(&mut self) -> bool {
        false
    }

    /// False if it says that it has no command in the background, whatever its transcript has.
    fn may_run_commands(&mut self) -> bool {
        true
    }

    /// Where it works, if it says so before its transcript does.
    fn folder(&mut self) -> Option<PathBuf> {
        None
    }

    /// Whether it knows of work that goes on even if its transcript ends in a failure: another
    /// session's, a subagent's, or a new attempt. Otherwise it is taken to wait at a question then.
    fn works_on(&mut self) -> bool {
        false
    }

    /// Why it is [`Reported::Stalled`], which its transcript does not tell.
    fn stall(&self) -> Option<Failure> {
        None
    }
}

pub trait Tracker: Send {
    /// The native session now in use, when that is known.
    fn current(&mut self) -> Option<Native>;
}
