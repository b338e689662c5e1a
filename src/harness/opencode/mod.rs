//! opencode. `docs/formats.md` has the facts behind this code.

mod adapter;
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
mod fetching;
mod flags;
mod guard;
mod holder;
mod instructions;
mod launch;
mod lending;
mod mcp;
mod model;
mod monitor;
mod opening;
mod prohibitions;
mod reader;
mod rows;
mod rules;
mod sandbox;
mod server;
mod setup;
#[cfg(test)]
mod simulator;
#[cfg(test)]
mod tests;
mod tools;
mod transcript;
mod upgrade;
mod v2;
mod working_state;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::Login;
use super::{
    Account, Credential, Harness, Holder, Instance, Interface, Launch, Launched, Location, Model,
    Native, NewSession, Opened, Program, Sandboxing, Spec, Storage,
};
use crate::platform::environment::Environment;
use crate::terminal::{Input, Noise, Quit};

pub struct Opencode;

const SPEC: Spec = Spec {
    subagent_tools: &["task", "subagent"],
    tools_that_write_no_file: &[
        "glob",
        "grep",
        "list",
        "lsp",
        "webfetch",
        "websearch",
        "question",
        "skill",
        "todoread",
    ],
    takes_pdfs: true,
    joins_opening_note: true,
    creates_quickly: false,
    invitation: super::Invitation::NeededBesideAPair,
    interface: Interface {
        quit: Quit::TerminateSoon,
        time_to_start: Duration::from_secs(90),
        time_to_first_turn: Duration::from_secs(10),
        has_palette: true,
        unrecorded_mode_keys: &[Input::Tab, Input::BackTab],
        // With `--port`, it dumps the error that ends its own event stream as it quits.
        noise: Some(Noise { first: "AbortError: The operation was aborted.", last: "at /$bunfs/" }),
        ..Interface::USUAL
    },
    drive: Some(drive::turn),
    settle: Some(v2::sessions::settle),
    try_open: Some(opening::try_open),
    adapter: Some(&Opencode),
    consulting: Some(&Opencode),
    instructions: Some(&Opencode),
    mcp_config: Some(&Opencode),
    setup: Some(&Opencode),
    modes: Some(&Opencode),
    prohibitions: Some(&Opencode),
    titles: Some(&Opencode),
    sandbox: Some(Sandboxing { prepare: sandbox::prepare, tool_script: sandbox::tool_script }),
    ..Spec::new(
        "opencode",
        Storage::Database { describe, created, files: database::files },
        flags::FLAGS,
        LOGIN,
    )
};
const LOGIN: Login = Login {
    home: "XDG_DATA_HOME",
    variables: &[],
    credentials: &[
        Credential::Always("OPENCODE_AUTH_CONTENT"),
        Credential::Always("OPENCODE_CONSOLE_TOKEN"),
        Credential::Always("GITHUB_TOKEN"),
    ],
    mark: "OPENCODE",
    client: "opencode",
};

fn is_second(program: &Program) -> bool {
    v2::is_version(program.version.as_ref())
}

fn describe(native: &Native) -> Option<(PathBuf, SystemTime)> {
    database::look_up(&native.path, &native.id).map(|found| (found.directory, found.modified))
}

fn created(native: &Native) -> Option<SystemTime> {
    database::look_up(&native.path, &native.id).map(|found| found.created)
}

impl Harness for Opencode {
    fn spec(&self) -> &'static Spec {
        &SPEC
    }

    /// The provider is a part of its model's name.
    fn account(&self, program: &Program) -> Account {
        Account { sessions: database::path(&program.env), provider: Vec::new() }
    }

    fn model(&self, program: &Program, last: Option<&str>, _reported: Option<u64>) -> Model {
        model::next(program, last)
    }

    fn create(&self, program: &Program, new: &NewSession) -> Result<Native> {
        let is_model_lost = match new.earlier.last() {
            Some(last) if new.is_second_try => opening::has_lost_model(program, last)?,
            _ => false,
        };
        let new = &NewSession { earlier: if is_model_lost { &[] } else { new.earlier }, ..*new };
        if is_second(program) {
            v2::sessions::create(program, new)
        } else {
            create::session(program, new)
        }
    }

    fn remove(&self, _program: &Program, native: &Native) -> Result<()> {
        database::remove(native)
    }

    fn locate(&self, env: &Environment, id: &str, last: Option<&Path>) -> Option<Location> {
        let mut places = last.map(Path::to_owned).into_iter().chain([database::path(env)]);
        places.find(|path| database::look_up(path, id).is_some()).map(Location::Same)
    }

    fn record_folders(&self, env: &Environment) -> Vec<PathBuf> {
        database::record_folders(env)
    }

    fn list(&self, env: &Environment, project: Option<&Path>) -> Vec<Native> {
        database::list(&database::path(env), project)
    }

    fn open(&self, _env: &Environment, native: &Native, at: Option<&str>) -> Result<Opened> {
        upgrade::open(native, at)
    }

    fn skim(&self, _env: &Environment, native: &Native, visit: super::Skimmer) -> Result<()> {
        database::skim(native, visit)
    }

    /// Rows name no others that they need, so only the schema can be at fault.
    fn audit(&self, native: &Native) -> Result<Vec<String>> {
        database::read(&native.path, |it| database::schema_of(native).check(it)).map(|_| Vec::new())
    }

    fn holder(&self, _env: &Environment, native: &Native) -> Option<Holder> {
        if database::versions_with(native)[1] {
            v2::sessions::holder(native)
        } else {
            holder::of(native)
        }
    }

    fn instances(&self, _env: &Environment, native: &Native) -> Vec<Instance> {
        holder::instances(native)
    }

    fn refusal(&self, native: &Native, program: Option<&Program>) -> Option<String> {
        let (program, versions) = (program?, database::versions_with(native));
        if versions.contains(&true) && !versions[usize::from(is_second(program))] {
            return Some("it belongs to another major version of opencode".to_owned());
        }
        (program.has_moved && describe(native)?.0 != program.env.cwd)
            .then(|| super::MOVED.to_owned())
    }

    fn launch(&self, program: &Program, native: &Native, launch: Launch) -> Result<Launched> {
        launch::launch(program, native, launch)
    }

    #[cfg(test)]
    fn simulator(&self) -> &dyn super::simulator::Simulator {
        self
    }
}
