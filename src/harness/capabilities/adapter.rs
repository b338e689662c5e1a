//! Running a harness behind an editor, through its adapter for the Agent Client Protocol.
//!
//! An adapter that is a program of its own starts the harness with arguments of its choosing, and has a
//! variable that names the harness's program. tandem names itself there. Started like that, it adds the
//! launch's arguments and becomes the user's program. So the editor gets the same launch as the
//! terminal, whatever options the adapter has.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::harness::{self, Failure, Native, Program, Restriction, Tracker};
use crate::platform::environment::{Environment, own_program};

/// Holds a [`Wrapped`] as JSON.
const WRAPPED: &str = "TANDEM_WRAPS";

pub trait Adapter {
    fn kind(&self) -> AdapterKind;

    /// Prepares the command that can open the native session. `servers` are the editor's MCP servers,
    /// as the protocol describes them. `program` has to live until the adapter has ended.
    fn launch(
        &self,
        adapter: &AdapterProgram,
        program: &mut Program,
        native: &Native,
        servers: &[Value],
    ) -> Result<AdapterLaunch>;

    /// The arguments for the harness, when its adapter starts it with `given`. `own` are the launch's.
    fn wrapped_args(&self, given: Vec<String>, own: Vec<String>) -> Vec<String> {
        [given, own].concat()
    }

    /// The restriction that the session is in, if these are the values of its config options.
    fn restriction(&self, choices: &[Choice]) -> Option<Restriction>;

    /// What the user chooses or types in the editor to lift a restriction.
    fn way_out(&self) -> &'static str {
        "another mode"
    }

    /// The commands that the adapter takes but does not list, as the protocol describes them.
    fn unlisted_commands(&self) -> Vec<Value> {
        Vec::new()
    }

    /// The limit, if this update says that the harness has begun to wait one out with its turn open.
    fn stall(&self, _update: &Value) -> Option<Failure> {
        None
    }

    /// Whether the text of a file that is embedded in a prompt reaches the native session.
    fn records_embedded_text(&self) -> bool {
        true
    }
}

#[derive(Clone, Copy)]
pub enum AdapterKind {
    /// The harness speaks the protocol itself, when it is given these arguments.
    BuiltIn(&'static [&'static str]),
    /// A program of its own, which `compat.toml` names. It starts the program that `variable` names.
    Separate { variable: &'static str },
}

/// An installed adapter.
#[derive(Clone)]
pub struct AdapterProgram {
    pub path: PathBuf,
    pub args: Vec<String>,
}

/// The value of one of a session's config options.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub option: String,
    pub value: Value,
}

impl Choice {
    pub fn new(option: &str, value: &str) -> Self {
        Self { option: option.to_owned(), value: value.into() }
    }
}

pub struct AdapterLaunch {
    pub command: Command,
    /// Is merged into the parameters of the request that opens the session.
    pub parameters: Value,
    /// Have to be set before the first prompt, since the adapter would otherwise overrule the launch.
    pub choices: Vec<Choice>,
    /// Are set after those, if the adapter offers them.
    pub preferences: Vec<Choice>,
    /// What the user should know.
    pub notes: Vec<String>,
    /// Given the adapter's process id, starts to follow the harness to other native sessions.
    pub start_tracker: Option<StartTracker>,
    /// For a harness whose updates do not tell of a limit that it waits out.
    pub look_for_stall: Option<LookForStall>,
}

/// May be called often while a turn runs.
pub type LookForStall = Box<dyn FnMut() -> Option<Failure>>;

pub type StartTracker = Box<dyn FnOnce(u32) -> Box<dyn Tracker>>;

impl AdapterLaunch {
    pub fn new(command: Command) -> Self {
        Self {
            command,
            parameters: json!({}),
            choices: Vec::new(),
            preferences: Vec::new(),
            notes: Vec::new(),
            start_tracker: None,
            look_for_stall: None,
        }
    }
}

impl AdapterProgram {
    pub fn command(&self, env: &Environment) -> Command {
        let mut command = env.command(&self.path);
        command.args(&self.args);
        command
    }

    /// The adapter for no session, as for a login. It starts the user's program with nothing added.
    pub fn plain_command(&self, kind: AdapterKind, program: &Program) -> Command {
        let mut command = self.command(&program.env);
        if let AdapterKind::Separate { variable } = kind {
            command.env(variable, &program.path);
        }
        command
    }
}

/// What a tandem that an adapter has started in place of a harness is to run.
#[derive(Serialize, Deserialize)]
pub(in crate::harness) struct Wrapped {
    pub harness: String,
    pub program: PathBuf,
    pub args: Vec<String>,
}

impl Wrapped {
    /// Has the adapter of `command`, which reads `variable`, start the harness by way of tandem.
    pub fn add_to(&self, command: &mut Command, variable: &str) -> Result<()> {
        command.env(variable, own_program().context("cannot find tandem's own program")?);
        command.env(WRAPPED, serde_json::to_string(self)?);
        Ok(())
    }
}

/// Becomes the harness if an adapter has started this process as one, and then returns only on failure.
/// `main` must call this before it reads its arguments.
pub fn become_harness_if_wrapping() -> Option<anyhow::Error> {
    let wrapped = std::env::var(WRAPPED).ok()?;
    let start = || {
        let Wrapped { harness, program, args } = serde_json::from_str(&wrapped)?;
        let adapter = harness::by_name(&harness).and_then(|harness| harness.spec().adapter);
        let adapter = adapter.with_context(|| format!("{harness} has no adapter"))?;
        let given = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned());
        let mut command = Command::new(&program);
        command.args(adapter.wrapped_args(given.collect(), args)).env_remove(WRAPPED);
        // Another adapter that the harness starts would otherwise take tandem for its own harness.
        if let AdapterKind::Separate { variable } = adapter.kind() {
            command.env(variable, &program);
        }
        Err(command.exec()).with_context(|| format!("cannot run {}", program.display()))
    };
    let outcome: Result<()> = start();
    outcome.err()
}
