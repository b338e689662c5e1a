//! Loads tandem's extension into one launch of pi, and reads what that says.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use tempfile::TempDir;

use crate::conversation::Key;
use crate::harness::{Launch, Monitor, Native, Reported, StartMonitors, Tracker};
use crate::platform::environment::Environment;
use crate::platform::private;

const SOURCE: &str = include_str!("extension.ts");
pub const SERVER: &str = "TANDEM_PI_SERVER";
pub const FETCHER: &str = "TANDEM_PI_FETCHER";
pub const READ_ONLY: &str = "TANDEM_PI_READ_ONLY";
pub const DENIED: &str = "TANDEM_PI_DENIED";
pub const NOTES: &str = "TANDEM_PI_NOTES";
/// Set behind an editor, to a file with the MCP servers of that.
pub const EDITOR: &str = "TANDEM_PI_EDITOR";
const STATE: &str = "TANDEM_PI_STATE";
const REPORTER: &str = "TANDEM_PI_REPORTER";

/// For one launch. A pi that this one starts through tandem does not inherit it.
pub fn set(env: &mut Environment, name: &str, value: &str) {
    env.save(name);
    env.set(name, value);
}

/// Only an interface is watched.
pub fn load(
    command: &mut Command,
    env: &Environment,
    launch: Launch,
) -> Result<Option<StartMonitors>> {
    let folder = env.tandem_home().join("run");
    let file = folder.join(format!("pi-{}/tandem.ts", Key::of(SOURCE)));
    private::replace(&file, SOURCE)?;
    command.arg("--extension").arg(file);
    if launch.is_one_turn {
        command.env_remove(STATE);
        return Ok(None);
    }
    let state =
        StateFile(Arc::new(tempfile::Builder::new().prefix("pi-state-").tempdir_in(folder)?));
    command
        .env(STATE, state.path())
        .env(REPORTER, serde_json::to_string(launch.reporter.unwrap_or_default())?);
    Ok(Some(Box::new(move |_pid| (Box::new(state.clone()), Box::new(state)))))
}

#[derive(Clone)]
struct StateFile(Arc<TempDir>);

#[derive(Deserialize)]
struct State {
    id: String,
    path: PathBuf,
    state: String,
}

impl StateFile {
    fn path(&self) -> PathBuf {
        self.0.path().join("state.json")
    }

    fn read(&self) -> Option<State> {
        serde_json::from_slice(&std::fs::read(self.path()).ok()?).ok()
    }
}

impl Monitor for StateFile {
    fn said(&mut self) -> Option<Reported> {
        Some(match &*self.read()?.state {
            "idle" => Reported::Idle,
            "asking" => Reported::Asking,
            _ => Reported::Busy,
        })
    }
}

impl Tracker for StateFile {
    fn current(&mut self) -> Option<Native> {
        self.read().map(|State { id, path, .. }| Native { id, path })
    }
}
