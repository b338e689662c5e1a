//! pi. `docs/formats.md` has the facts behind this code.

mod adapter;
mod consulting;
mod decode;
mod encode;
mod extension;
mod failure;
mod flags;
mod instructions;
mod lending;
mod model;
mod opening;
mod prohibitions;
mod sandbox;
mod setup;
#[cfg(test)]
mod simulator;
mod storage;
#[cfg(test)]
mod tests;
mod tools;
mod working_state;

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::jsonl::JsonlTranscript;
use super::{
    Account, Credential, Harness, Holder, Instance, Interface, Launch, Launched, Location, Login,
    Model, Native, NewSession, Opened, Program, Sandboxing, Spec, Storage,
};
use crate::platform::environment::Environment;

pub struct Pi;

const SPEC: Spec = Spec {
    tools_that_write_no_file: &["find", "grep", "ls"],
    invitation: super::Invitation::Needed,
    joins_opening_note: true,
    // Ctrl-P changes the model.
    interface: Interface { has_palette: true, ..Interface::USUAL },
    status_report: Some(|input| serde_json::from_slice(input).ok()),
    try_open: Some(opening::try_open),
    adapter: Some(&Pi),
    consulting: Some(&Pi),
    instructions: Some(&Pi),
    setup: Some(&Pi),
    modes: Some(&Pi),
    prohibitions: Some(&Pi),
    titles: Some(&Pi),
    sandbox: Some(Sandboxing { prepare: sandbox::prepare, tool_script: sandbox::tool_script }),
    ..Spec::new(
        "pi",
        Storage::Files { identify: storage::identify, copy_in: None },
        flags::FLAGS,
        LOGIN,
    )
};
const LOGIN: Login = Login {
    home: "PI_CODING_AGENT_DIR",
    variables: &[],
    credentials: &[
        Credential::Always("ANTHROPIC_OAUTH_TOKEN"),
        Credential::Always("COPILOT_GITHUB_TOKEN"),
    ],
    mark: "PI_CODING_AGENT",
    client: "pi",
};

impl Harness for Pi {
    fn spec(&self) -> &'static Spec {
        &SPEC
    }

    /// The provider is a part of its model's name.
    fn account(&self, program: &Program) -> Account {
        Account { sessions: storage::root(&program.env), provider: Vec::new() }
    }

    fn model(&self, program: &Program, last: Option<&str>, reported: Option<u64>) -> Model {
        model::next(program, last, reported)
    }

    /// An empty file would show in its picker, but only a file can name another folder or model.
    fn create(&self, program: &Program, new: &NewSession) -> Result<Native> {
        let native = storage::new_session(&program.env);
        let chosen = new.earlier.last().and_then(model::chosen_in);
        let chosen = chosen.filter(|it| !model::is_default(program, it));
        if program.has_moved || chosen.is_some() {
            storage::start(&native, &program.env.cwd)?;
        }
        chosen.iter().try_for_each(|model| encode::choose_model(&native, model))?;
        Ok(native)
    }

    fn remove(&self, _program: &Program, native: &Native) -> Result<()> {
        if native.path.exists() {
            std::fs::remove_file(&native.path)?;
        }
        Ok(())
    }

    fn locate(&self, env: &Environment, id: &str, last: Option<&Path>) -> Option<Location> {
        let listed =
            || storage::list(env, None).into_iter().find(|it| it.id == id).map(|it| it.path);
        last.filter(|last| last.is_file()).map(Path::to_owned).or_else(listed).map(Location::Same)
    }

    fn record_folders(&self, env: &Environment) -> Vec<PathBuf> {
        vec![storage::home(env), storage::root(env)]
    }

    fn list(&self, env: &Environment, project: Option<&Path>) -> Vec<Native> {
        storage::list(env, project)
    }

    fn open(&self, _env: &Environment, native: &Native, at: Option<&str>) -> Result<Opened> {
        Ok(Box::new(JsonlTranscript::open(
            native,
            at,
            encode::encode,
            Box::new(|_| Ok(Vec::new())),
        )?))
    }

    fn audit(&self, native: &Native) -> Result<Vec<String>> {
        storage::audit(&native.path)
    }

    fn holder(&self, _env: &Environment, native: &Native) -> Option<Holder> {
        storage::holder(native)
    }

    fn instances(&self, _env: &Environment, native: &Native) -> Vec<Instance> {
        storage::instances(native)
    }

    fn refusal(&self, native: &Native, program: Option<&Program>) -> Option<String> {
        let wanted = &program?.env.cwd;
        (storage::identify(&native.path)?.cwd? != *wanted).then(|| super::MOVED.to_owned())
    }

    fn launch(&self, program: &Program, native: &Native, launch: Launch) -> Result<Launched> {
        if !native.path.exists() {
            storage::start(native, &program.env.cwd)?;
        }
        let mut command = program.command();
        command.arg("--session").arg(&native.path).args(launch.is_one_turn.then_some("--print"));
        let start_monitors = extension::load(&mut command, &program.env, launch)?;
        let args = lending::arrange(&mut command, program, native)?;
        command.args(launch.prompt).args(args);
        Ok(Launched { command, start_monitors })
    }

    #[cfg(test)]
    fn simulator(&self) -> &dyn super::simulator::Simulator {
        self
    }
}
