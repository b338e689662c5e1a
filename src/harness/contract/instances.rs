//! The running programs of a harness that may have a native session open.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::platform::processes::{self, Process};

/// A running program of a harness, which is usually a window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    pub pid: u32,
    /// The program loaded the session no earlier than this.
    pub opened_at: Timestamp,
    /// The program has done nothing since this time. Only some harnesses tell.
    pub idle_since: Option<Timestamp>,
}

impl Instance {
    pub(in crate::harness) fn of(pid: u32, process: &Process) -> Option<Self> {
        Some(Self { pid, opened_at: process.started.try_into().ok()?, idle_since: None })
    }
}

/// The instances of a harness that does not tell which session a program has open: every program
/// that runs in the session's folder or below, or was started with the session's id. `is_program`
/// recognises the harness by a process's arguments.
pub(in crate::harness) fn near(
    folder: &Path,
    id: &str,
    is_program: fn(&[String]) -> bool,
) -> Vec<Instance> {
    let real = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let instance = |pid| {
        let process = processes::describe(pid)?;
        let is_in_folder = process.cwd.as_ref().is_some_and(|cwd| cwd.starts_with(&real));
        let has_id = process.args.iter().any(|arg| arg.contains(id));
        if is_in_folder || has_id { Instance::of(pid, &process) } else { None }
    };
    processes::with_args(is_program).into_iter().filter_map(instance).collect()
}
