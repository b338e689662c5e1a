//! What a harness needs in order to consult another over MCP, and to be consulted.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::harness::{ALL, Program};
use crate::platform::environment::{Environment, own_program};

/// The name under which tandem's own server is registered.
pub const SERVER_NAME: &str = "tandem";
/// The server's tool that returns what a stub stands for.
pub const FETCH_TOOL: &str = "fetch_result";

pub trait Consulting {
    /// Limits one headless launch to `access`, whatever the user's arguments allow. It gets no MCP
    /// server but `server`, of which only [`FETCH_TOOL`] is meant to be used.
    fn confine(
        &self,
        program: &mut Program,
        access: Access,
        server: Option<&OwnServer>,
    ) -> Result<()>;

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

    /// Registers tandem's server for one launch, in which [`FETCH_TOOL`] needs no approval. A rule of
    /// the user's that denies that tool, or that names it or its server to be asked about, still holds.
    fn register(&self, program: &mut Program, server: &OwnServer);

    /// Whether the user's settings or arguments keep [`FETCH_TOOL`] from a headless launch. `program`
    /// has none of tandem's additions.
    fn withholds_fetch_tool(&self, program: &Program) -> bool;

    /// The longest result of [`FETCH_TOOL`] that the harness gives its model whole.
    fn result_limit(&self) -> ResultLimit;

    /// What the harness has to find in the `_meta` of [`FETCH_TOOL`]'s description.
    fn fetch_tool_meta(&self) -> Map<String, Value> {
        Map::new()
    }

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
    /// The server offers no tool but [`FETCH_TOOL`].
    pub only_fetches: bool,
    /// How long a call may take.
    pub timeout: Duration,
    /// The user wants no question about any of the server's tools.
    pub is_approved: bool,
    /// The server's tools whose colleague does no more than the caller's sandbox allows.
    pub confined_tools: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct ResultLimit {
    pub bytes: usize,
    pub lines: usize,
    /// The model may get the text as a JSON string, so its escapes count as bytes too.
    pub counts_escapes: bool,
}

impl ResultLimit {
    pub const fn of_bytes(bytes: usize) -> Self {
        Self { bytes, lines: usize::MAX, counts_escapes: false }
    }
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
