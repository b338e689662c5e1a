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

    /// False if the harness's edits cannot be held to the project, so that it only gets
    /// [`Access::Read`].
    fn can_confine_edits(&self, _program: &Program) -> bool {
        true
    }

    /// The names of the files and folders in a project that decide what the harness runs and
    /// allows.
    fn project_settings(&self) -> &'static [&'static str];

    /// Fails for a tool call that a colleague may not make. The harness has passed the call to the
    /// command from [`guard_command`].
    fn guard(&self, _env: &Environment, _call: &[u8]) -> Result<()> {
        Ok(())
    }

    /// Registers tandem's server for one launch.
    fn register(&self, program: &mut Program, server: &OwnServer);

    /// The experimental MCP capabilities that a server must announce for the harness to tell more
    /// about itself.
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

/// What a consulted harness may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Read, and also edit the project's files.
    Edit,
}

/// tandem's own MCP server, as a harness is to register it.
pub struct OwnServer {
    pub program: String,
    pub args: Vec<String>,
    /// How long a call may take.
    pub timeout: Duration,
    /// The user wants no question about any of the server's tools.
    pub is_approved: bool,
    /// The server's tools whose colleague does no more than the caller's sandbox allows.
    pub confined_tools: Vec<String>,
}

/// An MCP client, at one call.
pub struct Caller {
    pub client: String,
    /// The `_meta` field of the call.
    pub meta: Map<String, Value>,
    pub tool: String,
    /// The value of [`OwnServer::is_approved`].
    pub is_approved: bool,
}
