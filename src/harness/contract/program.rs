//! A harness's installed program, and what a launch asks of it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use semver::Version;

use crate::platform::environment::Environment;

/// An installed harness, ready to run in a session's folder.
#[derive(Clone)]
pub struct Program {
    pub path: PathBuf,
    pub version: Option<Version>,
    /// What [`super::Spec::features`] found for this version.
    pub features: Vec<String>,
    /// The user's own arguments.
    pub args: Vec<String>,
    pub env: Environment,
    /// The conversation has changed folder at some time. The harness must then work in `env`'s
    /// folder, even if its native session records another.
    pub has_moved: bool,
    /// A private file with lent text, for a harness that has no option to read one.
    pub lent_file: Option<PathBuf>,
    /// Takes what was meant for one launch out of the native sessions, when the last clone is
    /// dropped. So a clone has to live until the harness has ended.
    pub cleanup: Option<Arc<dyn Send + Sync>>,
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
            cleanup: None,
        }
    }

    pub(in crate::harness) fn command(&self) -> Command {
        self.env.command(&self.path)
    }
}

/// How a harness is to be started.
#[derive(Clone, Copy, Default)]
pub struct Launch<'a> {
    /// No interface: the prompt comes on stdin, and the answer on stdout.
    pub is_one_turn: bool,
    /// A prompt for the interface to send as soon as it has started.
    pub prompt: Option<&'a str>,
    /// A command for the interface to run with its [`super::StatusReport`] on stdin, which it copies to stdout.
    pub reporter: Option<&'a [String]>,
}
