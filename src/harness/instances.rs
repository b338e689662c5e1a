//! The running programs of a harness that may have a native session open.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::platform::processes::{self, Process};

/// One such program, which is usually a window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    pub pid: u32,
    /// It has loaded the session no earlier than this.
    pub opened_at: Timestamp,
    /// It has done nothing since then, if its harness tells.
    pub idle_since: Option<Timestamp>,
}

impl Instance {
    pub(super) fn of(pid: u32, process: &Process) -> Option<Self> {
        Some(Self { pid, opened_at: process.started.try_into().ok()?, idle_since: None })
    }
}

/// For a harness that does not tell which session a program has: any in the session's folder may.
/// `is_program` is given a process's arguments.
pub(super) fn in_folder(folder: &Path, is_program: fn(&[String]) -> bool) -> Vec<Instance> {
    let real = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let instance = |pid| {
        let process = processes::describe(pid)?;
        if process.cwd.as_ref() == Some(&real) { Instance::of(pid, &process) } else { None }
    };
    processes::with_args(is_program).into_iter().filter_map(instance).collect()
}
