//! The agent CLIs. Nothing outside this module knows a native format or matches on a name.

mod alternation;
mod apply_patch;
mod calls;
mod claude;
mod codex;
pub mod compat;
pub mod composer;
pub mod consulting;
mod copilot;
mod editable;
mod flags;
#[cfg(test)]
mod fuzz_tests;
#[cfg(test)]
mod glance_tests;
mod instances;
mod instructions;
mod jsonl;
mod limits;
pub mod markdown;
mod mcp_servers;
mod model;
mod monitor;
mod opencode;
mod opening;
mod options;
mod pi;
mod provider_error;
mod setup;
#[cfg(test)]
mod simulator;
mod skills;
mod spec;
mod transcript;
mod wording;
mod working_state;

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use jiff::Timestamp;
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::platform::environment::Environment;
use crate::platform::{entries, processes};
pub use consulting::{Access, Caller, Consulting, OwnServer};
pub use flags::Flags;
pub use instances::Instance;
pub use instructions::{ForeignFile, Instructions, project_folders};
pub use jsonl::Line;
pub use limits::*;
pub use mcp_servers::{McpConfig, McpServer, Setting, Transport};
pub use model::{Account, Load, Model};
pub use monitor::{KeysToAppend, Launched, Monitor, Reported, StartMonitors, Tracker};
pub use opening::Opening;
pub use setup::{Inventory, Loan, Setup};
pub use skills::Skill;
pub use spec::{Credential, Interface, Login, Sandboxing, Spec, Storage, ToolScript};
pub use transcript::*;
pub use working_state::{Modes, Restriction, Title, TitleSource, Titles, WorkingState};

pub type HarnessRef = &'static dyn Harness;

/// Every harness, in the default switching order.
pub static ALL: [HarnessRef; 5] =
    [&claude::Claude, &codex::Codex, &opencode::Opencode, &copilot::Copilot, &pi::Pi];

/// tandem's hidden command that runs [`Spec::drive`].
pub const DRIVE: &str = "__drive";
/// That command's exit code when its stdout holds a [`Failure`], as JSON.
pub const DRIVE_FAILED: u8 = 75;

/// A harness also goes by its tag.
pub fn by_name(name: &str) -> Option<HarnessRef> {
    ALL.into_iter().find(|harness| harness.name() == name || harness.spec().tag == name)
}

pub fn names() -> Vec<&'static str> {
    ALL.iter().map(|harness| harness.name()).collect()
}

/// What every harness must implement. All else is optional, and stands in its [`Spec`].
pub trait Harness: Sync {
    fn spec(&self) -> &'static Spec;

    /// Makes an empty native session, without a model call.
    fn create(&self, program: &Program, new: &NewSession) -> Result<Native>;

    /// Deletes a native session that tandem made, and in which the user has done nothing.
    fn remove(&self, program: &Program, native: &Native) -> Result<()>;

    /// Where the native session with this id is now; `last` is where it was.
    fn locate(&self, env: &Environment, id: &str, last: Option<&Path>) -> Option<Location>;

    /// The folders in which it keeps its sessions, its login and its other records. One inside
    /// another is named too, since it may be a link to elsewhere.
    fn record_folders(&self, env: &Environment) -> Vec<PathBuf>;

    /// Every native session, or those begun in the folder `project`.
    fn list(&self, env: &Environment, project: Option<&Path>) -> Vec<Native>;

    /// Opens a native session at a position from [`Transcript::save`], or at its start.
    fn open(&self, env: &Environment, native: &Native, at: Option<&str>) -> Result<Opened>;

    /// Gives `visit` the session's bytes as they are stored, some whole records at a time, for as
    /// long as it returns true. That is much quicker than reading it.
    fn skim(&self, _env: &Environment, native: &Native, visit: Skimmer) -> Result<()> {
        jsonl::skim(&native.path, visit).map(drop)
    }

    /// With this, a search need not read a session that it has skimmed.
    fn glance(&self) -> Option<Glance> {
        None
    }

    /// Faults in the native session's structure that would lose history or stop a resume.
    fn audit(&self, native: &Native) -> Result<Vec<String>>;

    /// Who is running the native session, if anyone.
    fn holder(&self, env: &Environment, native: &Native) -> Option<Holder>;

    /// Its running programs that have the native session open, or may have.
    fn instances(&self, env: &Environment, native: &Native) -> Vec<Instance>;

    /// Why it would refuse to resume the native session: at all, or in the launch of `program`.
    fn refusal(&self, native: &Native, program: Option<&Program>) -> Option<String>;

    fn account(&self, program: &Program) -> Account;

    /// The model of its next turn in a native session, given the name and the window that the
    /// session has shown last.
    fn model(&self, program: &Program, last: Option<&str>, reported: Option<u64>) -> Model;

    fn launch(&self, program: &Program, native: &Native, launch: Launch) -> Result<Launched>;

    #[cfg(test)]
    fn simulator(&self) -> &dyn simulator::Simulator;
}

pub use wording::{command_of_user, is_background_report};

pub type Skimmer<'a> = &'a mut dyn FnMut(&[u8]) -> bool;
/// The words in one record, without those before it. All but what was said is a note, and may be left
/// out unless the second argument is true.
pub type Glance = fn(&str, bool) -> Vec<crate::conversation::Event>;
pub type Opened = Box<dyn Transcript>;

impl dyn Harness {
    pub fn name(&self) -> &'static str {
        self.spec().name
    }
}

impl PartialEq for dyn Harness {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl fmt::Display for dyn Harness {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

/// A session in a harness's own store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Native {
    pub id: String,
    /// The file that holds it, and maybe others. It need not exist yet.
    pub path: PathBuf,
}

pub struct Identity {
    pub id: String,
    /// The folder that it was last worked in.
    pub cwd: Option<PathBuf>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Location {
    /// The same transcript, wherever it has moved.
    Same(PathBuf),
    /// Another transcript has taken over the id, with a history of its own.
    Successor(PathBuf),
    /// The harness has fallen back on a transcript that was succeeded, which no user can ask for.
    Earlier(PathBuf),
}

impl Location {
    pub fn into_path(self) -> PathBuf {
        let (Self::Same(path) | Self::Successor(path) | Self::Earlier(path)) = self;
        path
    }
}

pub struct NewSession<'a> {
    /// Without one, the harness names it as it would any other.
    pub title: Option<&'a str>,
    pub opening_note: &'a str,
    /// The harness's other native sessions in this tandem session, oldest first.
    pub earlier: &'a [Native],
    /// The last of them has just failed, so a setting that it would pass on may be at fault.
    pub is_second_try: bool,
}

/// An installed harness, ready to run in a session's folder.
#[derive(Clone)]
pub struct Program {
    pub path: PathBuf,
    pub version: Option<Version>,
    pub features: Vec<String>,
    /// The user's own arguments.
    pub args: Vec<String>,
    pub env: Environment,
    /// The conversation has changed folder at some time, so `env` has the last word on that.
    pub has_moved: bool,
    /// A private file with lent text, for a harness that has no option to read one.
    pub lent_file: Option<PathBuf>,
}

impl Program {
    pub fn new(path: PathBuf, args: Vec<String>, env: Environment) -> Self {
        Self {
            path,
            version: None,
            features: Vec::new(),
            args,
            env,
            has_moved: false,
            lent_file: None,
        }
    }

    fn command(&self) -> Command {
        self.env.command(&self.path)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Launch<'a> {
    /// No interface: the prompt comes on stdin, and the answer on stdout.
    pub is_one_turn: bool,
    /// For the interface to send as soon as it has started.
    pub prompt: Option<&'a str>,
    /// A command for the interface to run with its [`StatusReport`] on stdin, which it copies to stdout.
    pub reporter: Option<&'a [String]>,
}

pub struct Holder {
    /// For example "claude (process 12)".
    pub who: String,
    /// What it says that it is doing, if it says.
    pub said: Option<Reported>,
}

pub enum Lock {
    /// Held until dropped.
    Taken(Box<dyn Send>),
    Busy,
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

/// Why a harness that ties a native session to its folder needs a new one.
const MOVED: &str = "the conversation has moved to another folder";

/// The form of time that Claude and Codex write.
fn native_time(at: Timestamp) -> String {
    format!("{at:.3}")
}
