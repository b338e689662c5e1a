//! What watches a running harness: what it is doing, and which native session it is in.

use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::{Failure, Native, Turn};
use crate::terminal::Input;

pub struct Launched {
    pub command: Command,
    /// `None` for a headless turn, since only an interface is watched.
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
    /// A turn waits for a limit to reset. Stopping that turn loses nothing.
    Stalled,
}

/// What a harness is doing, judged by both its own report and its transcript.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Activity {
    Idle,
    Busy,
    /// Waiting for a person, at a permission prompt or a question.
    Waiting,
    /// The last turn ended at a usage limit or in an outage.
    Limited,
    Stopped,
}

impl Activity {
    pub fn is_at_work(self) -> bool {
        matches!(self, Self::Busy | Self::Waiting)
    }

    /// The activity of a running harness. `said` wins over `turn`, because a transcript lags behind
    /// the harness's own report.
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
    /// How many characters the keys type if the composer is not in normal mode.
    pub characters: usize,
}

/// Tells what a running interface is doing, without reading its screen.
pub trait Monitor: Send {
    /// Called with each title that the harness gives the terminal.
    fn see_title(&mut self, _title: &str) {}

    fn see_key(&mut self, _input: Input) {}

    /// The user has typed this digit at a dialog that holds up the harness's start.
    fn see_numbered_answer(&mut self, _number: u8) {}

    /// What the harness reports that it is doing. With `None`, its transcript decides.
    fn said(&mut self) -> Option<Reported>;

    /// Whether Esc Esc empties the composer, with the harness's present settings.
    fn clears_on_double_escape(&self) -> bool {
        false
    }

    /// The keys to press before erasing a draft, if the composer has a vim mode. Backspace erases
    /// nothing in vim's normal mode.
    fn keys_to_append(&self) -> Option<KeysToAppend> {
        None
    }

    /// Whether the harness has loaded its session, and is past any dialog that comes before
    /// loading.
    fn has_started(&mut self) -> bool {
        self.said().is_some()
    }

    /// Puts text into the composer by a way that is more exact than a paste. Returns false if the
    /// harness has no such way.
    fn compose(&mut self, _text: &str) -> bool {
        false
    }

    /// Sends the text from [`Monitor::compose`] without an Enter, which an open menu would take for
    /// a choice. Returns false if the harness has no such way.
    fn submit(&mut self) -> bool {
        false
    }

    /// Takes back what [`Monitor::compose`] has put into the composer.
    fn empty_composer(&mut self) {}

    /// A problem that the harness's screen does not show. Each problem is returned once.
    fn take_trouble(&mut self) -> Option<String> {
        None
    }

    /// Whether the user has made a rewind that the harness has not recorded. True once for each
    /// rewind.
    fn take_rewind(&mut self) -> bool {
        false
    }

    /// Whether a command has changed the mode, which the harness will record only as it quits.
    fn has_unsaved_mode(&mut self) -> bool {
        false
    }

    /// False if the harness reports that no command runs in the background, whatever its transcript
    /// says.
    fn may_run_commands(&mut self) -> bool {
        true
    }

    /// The harness's working folder, if the monitor learns of a change before the transcript does.
    /// `None` once the harness has left the native session with this id, whose folder that no longer is.
    fn folder(&mut self, _native_id: &str) -> Option<PathBuf> {
        None
    }

    /// Whether work goes on even if the transcript ends in a failure: in another session, in a
    /// subagent, or in a new attempt. Without such work, a harness that seems busy after a failure
    /// is taken to be waiting at a question.
    fn works_on(&mut self) -> bool {
        false
    }

    /// Why the harness is [`Reported::Stalled`], which its transcript does not tell.
    fn stall(&self) -> Option<Failure> {
        None
    }
}

/// Follows a running interface from one native session to another, as after `/clear`.
pub trait Tracker: Send {
    /// The native session now in use, when that is known.
    fn current(&mut self) -> Option<Native>;
}
