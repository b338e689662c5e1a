//! What a harness needs in order to consult another over MCP, and to be consulted.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::harness::{ALL, Program};
use crate::platform::environment::{Environment, own_program};

/// The name under which tandem's own server is registered.
pub const SERVER_NAME: &str = "tandem";

pub trait Consulting {
    /// Limits one headless launch to `access`, with no MCP server, whatever the user's arguments
    /// allow.
    fn confine(&self, program: &mut Program, access: Access) -> Result<()>;

    /// False if its edits cannot be held to the project, so that it only gets [`Access::Read`].
    fn can_confine_edits(&self, _program: &Program) -> bool {
        true
    }

    /// The names of the files and folders in a project that decide what it runs and allows.
    fn project_settings(&self) -> &'static [&'static str];

    /// Judges a call that it has given to the command from [`guard_command`].
    fn guard(&self, _env: &Environment, _call: &[u8]) -> Result<()> {
        Ok(())
    }

    /// Registers tandem's server for one launch.
    fn register(&self, program: &mut Program, server: &OwnServer);

    /// The experimental capabilities that have it tell a server more about itself.
    fn capabilities(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether a call comes from this harness, at a time when it may change nothing.
    fn is_read_only(&self, env: &Environment, caller: &Caller) -> bool;
}

pub fn all() -> impl Iterator<Item = &'static dyn Consulting> {
    ALL.into_iter().filter_map(|harness| harness.spec().consulting)
}

/// A command that reads a tool call on stdin, and fails if [`Consulting::guard`] does.
pub fn guard_command(harness: &str) -> Result<Vec<String>> {
    let tandem = own_program().context("cannot find tandem's own program")?;
    Ok(vec![tandem, "__guard".to_owned(), harness.to_owned()])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Also to edit the project's files.
    Edit,
}

pub struct OwnServer {
    pub program: String,
    pub args: Vec<String>,
    /// How long a call may take.
    pub timeout: Duration,
    /// The user wants no question about any of its tools.
    pub is_approved: bool,
    /// The tools that have a colleague do no more than their caller's sandbox allows.
    pub confined_tools: Vec<String>,
}

/// An MCP client, at one call.
pub struct Caller {
    pub client: String,
    /// The `_meta` of its call.
    pub meta: Map<String, Value>,
    pub tool: String,
    /// As in [`OwnServer`].
    pub is_approved: bool,
}
