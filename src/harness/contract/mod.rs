//! What every harness must implement, and what the engine sees of one.
//!
//! [`Harness`] is the entry. Its [`Spec`] holds the facts about the harness, a [`Transcript`] reads
//! and writes one native session, and a [`Monitor`] watches the running program. A type belongs here
//! if the engine needs it of every harness. So do the tests that all harnesses must pass.

pub mod command_line;
pub mod compat;
pub mod composer;
pub(super) mod flags;
#[cfg(test)]
mod fuzz_tests;
#[cfg(test)]
mod glance_tests;
pub(super) mod instances;
mod limits;
mod model;
mod monitor;
mod native;
mod program;
#[cfg(test)]
pub(super) mod simulator;
mod spec;
mod tokens;
mod transcript;

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::jsonl;
use crate::conversation::Event;
use crate::platform::environment::Environment;
pub use flags::Flags;
pub use instances::Instance;
pub use limits::*;
pub use model::*;
pub use monitor::*;
pub use native::*;
pub use program::*;
pub use spec::*;
pub(in crate::harness) use tokens::Counts;
pub use tokens::{RequestTokens, Tokens};
pub use transcript::*;

/// What every harness must implement. Optional capabilities are fields of its [`Spec`].
pub trait Harness: Sync {
    fn spec(&self) -> &'static Spec;

    /// Makes an empty native session, without a model call.
    fn create(&self, program: &Program, new: &NewSession) -> Result<Native>;

    /// Deletes a native session that tandem made, and in which the user has done nothing.
    fn remove(&self, program: &Program, native: &Native) -> Result<()>;

    /// Where the native session with this id is now. `last` is the path that tandem last knew.
    fn locate(&self, env: &Environment, id: &str, last: Option<&Path>) -> Option<Location>;

    /// The folders in which the harness keeps its sessions, its login and its other records. A
    /// folder inside another is listed too, since it may be a link to elsewhere.
    fn record_folders(&self, env: &Environment) -> Vec<PathBuf>;

    /// Every native session, or those begun in the folder `project`.
    fn list(&self, env: &Environment, project: Option<&Path>) -> Vec<Native>;

    /// Opens a native session at a position from [`Transcript::save`], or at its start.
    fn open(&self, env: &Environment, native: &Native, at: Option<&str>) -> Result<Opened>;

    /// Gives `visit` the session's bytes as they are stored, some whole records at a time, until
    /// `visit` returns false. A search skims first, because decoding is much slower.
    fn skim(&self, _env: &Environment, native: &Native, visit: Skimmer) -> Result<()> {
        jsonl::skim(&native.path, visit)?;
        Ok(())
    }

    /// A reader of single records. With one, a search need not decode a session that it has
    /// skimmed.
    fn glance(&self) -> Option<Glance> {
        None
    }

    /// Faults in the native session's structure that would lose history or stop a resume.
    fn audit(&self, native: &Native) -> Result<Vec<String>>;

    /// Who is running the native session, if anyone.
    fn holder(&self, env: &Environment, native: &Native) -> Option<Holder>;

    /// The harness's running programs that have the native session open, or may have.
    fn instances(&self, env: &Environment, native: &Native) -> Vec<Instance>;

    /// Why the harness would refuse to resume the native session. Without `program`, only a reason
    /// that holds for every launch counts.
    fn refusal(&self, native: &Native, program: Option<&Program>) -> Option<String>;

    /// The home and the provider that a launch of `program` would use.
    fn account(&self, program: &Program) -> Account;

    /// The model that would take the next turn in a native session. `last` is the model that the
    /// session named last, and `reported` the last window that it gave, in tokens.
    fn model(&self, program: &Program, last: Option<&str>, reported: Option<u64>) -> Model;

    /// Prepares the command that resumes the native session. The caller starts it.
    fn launch(&self, program: &Program, native: &Native, launch: Launch) -> Result<Launched>;

    #[cfg(test)]
    fn simulator(&self) -> &dyn simulator::Simulator;
}

/// Takes some whole records, and returns whether it wants more.
pub type Skimmer<'a> = &'a mut dyn FnMut(&[u8]) -> bool;
/// Finds the words in one record, without the records before it. Whatever the user or the model did
/// not say, such as a tool's output, comes as a note. Notes may be left out unless `wants_all`.
pub type Glance = fn(record: &str, wants_all: bool) -> Vec<Event>;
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
