//! opencode. `docs/formats.md` has the facts behind this code.

mod caller;
mod config;
mod confinement;
mod consulting;
mod create;
mod database;
mod decode;
mod drive;
mod encode;
mod failure;
mod flags;
mod guard;
mod holder;
mod launch;
mod mcp;
mod model;
mod monitor;
mod reader;
mod rows;
mod rules;
mod sandbox;
mod server;
#[cfg(test)]
mod simulator;
#[cfg(test)]
mod tests;
mod tools;
mod transcript;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use super::{
    Account, Failure, Harness, Holder, Identity, Launch, Launched, Location, Model, Native,
    NewSession, Program, ToolScript, Transcript,
};
use crate::platform::environment::Environment;
use crate::terminal::Noise;

pub struct Opencode;

impl Harness for Opencode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn tag(&self) -> &'static str {
        "opencode"
    }

    /// The provider is a part of its model's name.
    fn account(&self, program: &Program) -> Account {
        Account { sessions: database::path(&program.env), provider: Vec::new() }
    }

    fn model(&self, program: &Program, last: Option<&str>, _reported: Option<u64>) -> Model {
        model::next(program, last)
    }

    fn has_palette(&self) -> bool {
        true
    }

    fn starts_slowly(&self) -> bool {
        true
    }

    fn create(&self, program: &Program, new: &NewSession) -> Result<Native> {
        create::session(program, new)
    }

    fn remove(&self, _program: &Program, native: &Native) -> Result<()> {
        database::remove(native)
    }

    fn locate(&self, env: &Environment, id: &str, last: Option<&Path>) -> Option<Location> {
        let mut places = last.map(Path::to_owned).into_iter().chain([database::path(env)]);
        places.find(|path| database::look_up(path, id).is_some()).map(Location::Same)
    }

    fn list(&self, env: &Environment, project: Option<&Path>) -> Vec<Native> {
        database::list(&database::path(env), project)
    }

    fn identify(&self, _file: &Path) -> Option<Identity> {
        None
    }

    fn folder(&self, native: &Native) -> Option<PathBuf> {
        Some(database::look_up(&native.path, &native.id)?.directory)
    }

    fn modified(&self, native: &Native) -> Option<SystemTime> {
        Some(database::look_up(&native.path, &native.id)?.modified)
    }

    fn files(&self, native: &Native) -> Vec<PathBuf> {
        database::files(&native.path)
    }

    fn open(
        &self,
        _env: &Environment,
        native: &Native,
        saved: Option<&str>,
    ) -> Result<Box<dyn Transcript>> {
        Ok(Box::new(transcript::SessionRows::open(native, saved)?))
    }

    /// Rows name no others that they need, so only the schema can be at fault.
    fn audit(&self, native: &Native) -> Result<Vec<String>> {
        database::read(&native.path, database::check_schema).map(|_| Vec::new())
    }

    fn holder(&self, _env: &Environment, native: &Native) -> Option<Holder> {
        holder::of(native)
    }

    fn launch(&self, program: &Program, native: &Native, launch: Launch) -> Result<Launched> {
        launch::launch(program, native, launch)
    }

    fn drive(
        &self,
        env: &Environment,
        args: &[String],
        prompt: &str,
    ) -> Result<Result<String, Failure>> {
        drive::turn(env, args, prompt)
    }

    fn flags(&self) -> super::Flags {
        flags::FLAGS
    }

    /// With `--port`, it dumps the error that ends its own event stream as it quits.
    fn noise(&self) -> Option<Noise> {
        Some(Noise { first: "AbortError: The operation was aborted.", last: "at /$bunfs/" })
    }

    fn prepare_sandbox(&self, env: &mut Environment, port: u16) -> Result<()> {
        sandbox::prepare(env, port)
    }

    fn tool_script(&self) -> ToolScript {
        sandbox::tool_script()
    }

    fn instructions(&self) -> &dyn super::Instructions {
        self
    }

    fn mcp_config(&self) -> &dyn super::McpConfig {
        self
    }

    fn consulting(&self) -> &dyn super::Consulting {
        self
    }

    #[cfg(test)]
    fn simulator(&self) -> &dyn super::simulator::Simulator {
        self
    }
}
