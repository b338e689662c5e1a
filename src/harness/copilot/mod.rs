//! GitHub Copilot CLI. `docs/formats.md` has the facts behind this code.

mod adapter;
mod added;
mod consulting;
mod decode;
mod encode;
mod failure;
mod flags;
mod gh;
mod instructions;
mod monitor;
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
    Account, Credential, Harness, Holder, Instance, Launch, Launched, Load, Location, Login, Model,
    Native, NewSession, Opened, Program, Sandboxing, Spec, Storage, options,
};
use crate::platform::IS_MACOS;
use crate::platform::environment::Environment;

/// The least that any of its models takes. It tells the true figure with its first answer.
const WINDOW: u64 = 128_000;
const PREAMBLE: u64 = 12_000;
const PROVIDER_URL: &str = "COPILOT_PROVIDER_BASE_URL";

pub struct Copilot;

const SPEC: Spec = Spec {
    subagent_tools: &["task"],
    tools_that_write_no_file: &[
        "glob",
        "grep",
        "rg",
        "web_fetch",
        "web_search",
        "ask_user",
        "report_intent",
        "skill",
    ],
    invitation: super::Invitation::Needed,
    joins_opening_note: true,
    try_open: Some(opening::try_open),
    adapter: Some(&Copilot),
    consulting: Some(&Copilot),
    instructions: Some(&Copilot),
    setup: Some(&Copilot),
    modes: Some(&Copilot),
    prohibitions: Some(&Copilot),
    titles: Some(&Copilot),
    sandbox: Some(Sandboxing { prepare: sandbox::prepare, tool_script: sandbox::tool_script }),
    ..Spec::new(
        "copilot",
        Storage::Files { identify: storage::identify, copy_in: None },
        flags::FLAGS,
        LOGIN,
    )
};
const LOGIN: Login = Login {
    home: "COPILOT_HOME",
    variables: &[],
    credentials: &[
        Credential::Always("COPILOT_GITHUB_TOKEN"),
        Credential::Always("GH_TOKEN"),
        Credential::Always("GITHUB_TOKEN"),
    ],
    mark: "COPILOT_CLI",
    client: "copilot-cli",
};

/// npm's wrapper ends at a signal, and leaves the program running.
fn unwrapped(path: &Path) -> Option<PathBuf> {
    let wrapper = path.canonicalize().ok().filter(|path| path.ends_with("npm-loader.js"))?;
    let system = if IS_MACOS { "darwin" } else { "linux" };
    let cpu = if std::env::consts::ARCH == "aarch64" { "arm64" } else { "x64" };
    let program = format!("node_modules/@github/copilot-{system}-{cpu}/copilot");
    wrapper.ancestors().map(|folder| folder.join(&program)).find(|path| path.is_file())
}

impl Harness for Copilot {
    fn spec(&self) -> &'static Spec {
        &SPEC
    }

    fn account(&self, program: &Program) -> Account {
        let named =
            [PROVIDER_URL, "COPILOT_GH_HOST"].into_iter().filter_map(|name| program.env.get(name));
        Account {
            sessions: storage::root(&program.env),
            provider: named.map(|it| it.display().to_string()).collect(),
        }
    }

    fn model(&self, program: &Program, last: Option<&str>, reported: Option<u64>) -> Model {
        let variable = |name| Some(program.env.get(name)?.to_str()?.to_owned());
        let given = options::values(&program.args, &["--model"]).pop();
        let reported = reported.filter(|_| given.is_none() || given.as_deref() == last);
        let name = given.or(last.map(str::to_owned)).or_else(|| variable("COPILOT_MODEL"));
        let set = variable("COPILOT_PROVIDER_MAX_PROMPT_TOKENS").and_then(|it| it.parse().ok());
        Model {
            name,
            window: set.or(reported).unwrap_or(WINDOW),
            preamble: PREAMBLE,
            reserve: 0,
            request: Load::ANY_API,
            is_strict: true,
        }
    }

    fn create(&self, program: &Program, new: &NewSession) -> Result<Native> {
        // Its system prompt names the session's folder, so with a new id nothing after that is cached.
        let reused = new.reusable_id.map(|id| storage::session(&program.env, &id.to_string()));
        let native = match reused {
            Some(native) if !native.path.exists() => native,
            _ => storage::session(&program.env, &uuid::Uuid::new_v4().to_string()),
        };
        if let Some(model) = new.earlier.last().and_then(storage::selected_model) {
            encode::start(&native, &program.env.cwd, Some(&model))?;
        }
        Ok(native)
    }

    fn remove(&self, _program: &Program, native: &Native) -> Result<()> {
        storage::remove(native)
    }

    fn locate(&self, env: &Environment, id: &str, last: Option<&Path>) -> Option<Location> {
        let mut places =
            last.map(Path::to_owned).into_iter().chain([storage::session(env, id).path]);
        places.find(|path| path.is_file()).map(Location::Same)
    }

    fn record_folders(&self, env: &Environment) -> Vec<PathBuf> {
        vec![storage::home(env), storage::root(env)]
    }

    fn list(&self, env: &Environment, project: Option<&Path>) -> Vec<Native> {
        storage::list(env, project)
    }

    fn open(&self, _env: &Environment, native: &Native, at: Option<&str>) -> Result<Opened> {
        let transcript =
            JsonlTranscript::open(native, at, encode::encode, Box::new(|_| Ok(Vec::new())))?;
        Ok(Box::new(transcript.with_decoder(|decoder| decoder.file.clone_from(&native.path))))
    }

    fn audit(&self, native: &Native) -> Result<Vec<String>> {
        storage::audit(&native.path)
    }

    fn holder(&self, _env: &Environment, native: &Native) -> Option<Holder> {
        let pid = storage::holders(native).next()?;
        Some(Holder { who: format!("copilot (process {pid})"), said: None })
    }

    fn instances(&self, _env: &Environment, native: &Native) -> Vec<Instance> {
        storage::instances(native)
    }

    /// It resumes a session in whatever folder it is started in.
    fn refusal(&self, _native: &Native, _program: Option<&Program>) -> Option<String> {
        None
    }

    fn launch(&self, program: &Program, native: &Native, launch: Launch) -> Result<Launched> {
        let env = gh::without_its_login(&program.env)?;
        let mut command = env.command(unwrapped(&program.path).unwrap_or(program.path.clone()));
        let option = if native.path.exists() { "--resume" } else { "--session-id" };
        command
            .arg(format!("{option}={}", native.id))
            .args(launch.is_one_turn.then_some("--silent"));
        command
            .args(launch.prompt.map(|prompt| format!("--interactive={prompt}")))
            .args(&program.args);
        Ok(Launched { command, start_monitors: Some(monitor::start(&program.env, native)) })
    }

    #[cfg(test)]
    fn simulator(&self) -> &dyn super::simulator::Simulator {
        self
    }
}
