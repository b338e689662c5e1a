//! The agent CLIs. Nothing outside this module knows a native format or matches on a name.

mod apply_patch;
mod claude;
mod codex;
pub mod compat;
pub mod composer;
mod consulting;
mod editable;
mod flags;
#[cfg(test)]
mod fuzz_tests;
mod instructions;
mod jsonl;
mod limits;
pub mod markdown;
mod mcp_servers;
mod model;
mod monitor;
mod opencode;
mod options;
mod reset_time;
#[cfg(test)]
mod simulator;
mod transcript;
mod wording;

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Result, anyhow, bail};
use jiff::Timestamp;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::platform::environment::Environment;
use crate::platform::{entries, processes};
use crate::terminal::Noise;
pub use consulting::{Access, Caller, Consulting, OwnServer};
pub use flags::Flags;
pub use instructions::{ForeignFile, Instructions, project_folders};
pub use limits::*;
pub use mcp_servers::{McpConfig, McpServer, Setting, Transport};
pub use model::{Account, Load, Model};
pub use monitor::{KeysToAppend, Launched, Monitor, Reported, StartMonitors, Tracker};
pub use transcript::*;

pub type HarnessRef = &'static dyn Harness;

/// Every harness, in the default switching order.
pub static ALL: [HarnessRef; 3] = [&claude::Claude, &codex::Codex, &opencode::Opencode];

/// tandem's hidden command that runs [`Harness::drive`].
pub const DRIVE: &str = "__drive";
/// That command's exit code when its stdout holds a [`Failure`], as JSON.
pub const DRIVE_FAILED: u8 = 75;

pub fn by_name(name: &str) -> Result<HarnessRef> {
    let found = ALL.into_iter().find(|harness| harness.name() == name || harness.tag() == name);
    found.ok_or_else(|| anyhow!("{name:?} is not a harness; choose from {}", names().join(", ")))
}

pub fn by_tag(tag: &str) -> Option<HarnessRef> {
    ALL.into_iter().find(|harness| harness.tag() == tag)
}

pub fn names() -> Vec<&'static str> {
    ALL.iter().map(|harness| harness.name()).collect()
}

pub trait Harness: Sync {
    /// Its name on the command line and in `config.toml`, and that of its program.
    fn name(&self) -> &'static str;

    /// Its name in `[via …]`.
    fn tag(&self) -> &'static str;

    fn account(&self, program: &Program) -> Account;

    /// The model of its next turn in a native session, given the name and the window that the
    /// session has shown last.
    fn model(&self, program: &Program, last: Option<&str>, reported: Option<u64>) -> Model;

    /// Whether Ctrl-P opens a menu, and does not recall the previous prompt.
    fn has_palette(&self) -> bool {
        false
    }

    /// Whether its program takes seconds to answer. It is then started only for its own sake, and
    /// joins a conversation when it is first needed.
    fn starts_slowly(&self) -> bool {
        false
    }

    /// What this version can do, as far as launching it is concerned.
    fn features(&self, _program: Command, _version: &Version) -> Vec<String> {
        Vec::new()
    }

    /// Makes an empty native session, without a model call.
    fn create(&self, program: &Program, new: &NewSession) -> Result<Native>;

    /// Deletes a native session that tandem made for a side question.
    fn remove(&self, program: &Program, native: &Native) -> Result<()>;

    /// Where the native session with this id is now; `last` is where it was.
    fn locate(&self, env: &Environment, id: &str, last: Option<&Path>) -> Option<Location>;

    /// Every native session, or those begun in the folder `project`.
    fn list(&self, env: &Environment, project: Option<&Path>) -> Vec<Native>;

    /// What a transcript file says of itself, if it is in this harness's format.
    fn identify(&self, file: &Path) -> Option<Identity>;

    /// The folder that the native session was last worked in.
    fn folder(&self, native: &Native) -> Option<PathBuf> {
        self.identify(&native.path)?.cwd
    }

    fn modified(&self, native: &Native) -> Option<SystemTime> {
        native.path.metadata().and_then(|file| file.modified()).ok()
    }

    /// One of these changes whenever the native session does, and maybe at other times.
    fn files(&self, native: &Native) -> Vec<PathBuf> {
        vec![native.path.clone()]
    }

    /// Copies a transcript file into a project, if the harness can resume such a copy.
    fn copy_in(&self, _env: &Environment, _file: &Native, _cwd: &Path) -> Result<Option<Native>> {
        Ok(None)
    }

    /// Opens a native session at a position from [`Transcript::save`], or at its start.
    fn open(
        &self,
        env: &Environment,
        native: &Native,
        saved: Option<&str>,
    ) -> Result<Box<dyn Transcript>>;

    /// Faults in the native session's structure that would lose history or stop a resume.
    fn audit(&self, native: &Native) -> Result<Vec<String>>;

    /// Who is running the native session, if anyone.
    fn holder(&self, env: &Environment, native: &Native) -> Option<Holder>;

    /// Keeps the harness out of the native session, if it has a lock for that.
    fn lock(&self, _env: &Environment, _native: &Native) -> Result<Lock> {
        Ok(Lock::Taken(Box::new(())))
    }

    /// Has the harness itself go back to `anchor`, for when a delivery cannot. It continues in
    /// the returned session.
    fn revert(&self, _program: &Program, _native: &Native, _anchor: &str) -> Option<Native> {
        None
    }

    /// Why the harness would refuse to resume the native session.
    fn refusal(&self, _native: &Native) -> Option<String> {
        None
    }

    /// Why it would refuse that with these arguments, though it may take others.
    fn misfit(&self, _program: &Program, _native: &Native) -> Option<String> {
        None
    }

    /// How to open the native session.
    fn launch(&self, program: &Program, native: &Native, launch: Launch) -> Result<Launched>;

    /// Fails if it would refuse the prompt of a headless turn, or take it and do nothing.
    fn check_prompt(&self, _prompt: &str) -> Result<()> {
        Ok(())
    }

    /// Fails if what it printed after such a turn is a refusal of its own.
    fn check_answer(&self, _prompt: &str, _answer: &str) -> Result<()> {
        Ok(())
    }

    /// Takes one turn, for a harness whose `launch` has no better command for that than [`DRIVE`].
    fn drive(
        &self,
        _env: &Environment,
        _args: &[String],
        _prompt: &str,
    ) -> Result<Result<String, Failure>> {
        bail!("{} takes its turns itself; use `tandem run`", self.name())
    }

    fn flags(&self) -> Flags;

    /// The keys that end its interface in good order; `None` if SIGTERM does.
    fn quit_keys(&self) -> Option<&'static [u8]> {
        None
    }

    /// What its interface prints only because of the arguments that [`Self::launch`] adds.
    fn noise(&self) -> Option<Noise> {
        None
    }

    /// Reads what it gave to the command in [`Launch::reporter`].
    fn status_report(&self, _input: &[u8]) -> Option<StatusReport> {
        None
    }

    /// Configures a scratch home to use the scripted model on `port` and nothing else.
    fn prepare_sandbox(&self, env: &mut Environment, port: u16) -> Result<()>;

    fn tool_script(&self) -> ToolScript;

    fn instructions(&self) -> &dyn Instructions;

    fn mcp_config(&self) -> &dyn McpConfig;

    fn consulting(&self) -> &dyn Consulting;

    #[cfg(test)]
    fn simulator(&self) -> &dyn simulator::Simulator;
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

impl fmt::Debug for dyn Harness {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

/// A session in a harness's own store.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    pub title: &'a str,
    pub opening_note: &'a str,
    /// The harness's other native sessions in this tandem session, oldest first.
    pub earlier: &'a [Native],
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
}

impl Program {
    fn command(&self) -> Command {
        self.env.command(&self.path)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Launch<'a> {
    pub mode: Mode,
    /// For the interface to send as soon as it has started.
    pub prompt: Option<&'a str>,
    /// A command for the interface to run with its [`StatusReport`] on stdin, which it copies to stdout.
    pub reporter: Option<&'a [String]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Interactive,
    /// One turn: the prompt on stdin, the answer on stdout.
    OneTurn,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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

impl fmt::Display for Activity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A scripted turn that runs a command, creates a file and edits it with the harness's own tools.
pub struct ToolScript {
    /// Whom the script is for, as in its name: the harness's API, or its model in the sandbox.
    pub audience: &'static str,
    pub script: Value,
    pub answer: &'static str,
    /// A part of its first command, and what that prints.
    pub command: &'static str,
    pub command_output: &'static str,
    /// The line that the edit adds.
    pub edited_line: &'static str,
    /// The tools by which this harness's model should see another's command and edit.
    pub shell_tool: &'static str,
    pub edit_tool: &'static str,
}

/// The form of time that Claude and Codex write.
fn native_time(at: Timestamp) -> String {
    format!("{at:.3}")
}
