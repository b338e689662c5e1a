//! Claude Code. `docs/formats.md` has the facts behind this code.

mod adapter;
mod attachments;
mod audit;
mod breakpoint;
mod consulting;
mod decode;
mod encode;
mod failure;
mod flags;
mod glance;
mod guard;
mod imports;
mod instructions;
mod lending;
mod mcp;
mod model;
mod modes;
mod opening;
mod prohibitions;
mod prompt;
mod records;
mod registry;
mod rewind_menu;
mod sandbox;
mod server_tools;
mod settings;
mod setup;
#[cfg(test)]
mod simulator;
mod status_line;
mod storage;
mod titles;
mod tools;
mod user_text;

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Interface;
use super::Login;
use super::jsonl::JsonlTranscript;
use super::{
    Account, Credential, Harness, Holder, Instance, Launch, Launched, Location, Model, Native,
    NewSession, Opened, Program, Sandboxing, Spec, StartMonitors, Storage,
};
use crate::platform::environment::Environment;
use crate::terminal::Input;

/// Inherited from a Claude that started tandem, this stops the transcript being saved.
const CHILD_SESSION: &str = "CLAUDE_CODE_CHILD_SESSION";
const NO_AGENT_VIEW: &str = "CLAUDE_CODE_DISABLE_AGENT_VIEW";

pub struct Claude;

const SPEC: Spec = Spec {
    subagent_tools: &["Agent", "Task", "Workflow"],
    tools_that_write_no_file: &[
        "Glob",
        "Grep",
        "LS",
        "LSP",
        "WebFetch",
        "WebSearch",
        "ToolSearch",
        "AskUserQuestion",
        "EnterPlanMode",
        "ExitPlanMode",
        "TaskCreate",
        "TaskGet",
        "TaskList",
        "TaskUpdate",
    ],
    takes_pdfs: true,
    works_after_failure: true,
    tag: "claude-code",
    interface: Interface {
        takes_keys_once_started: true,
        keys_after_withdrawal: Some("\x03"),
        awaits_calls_when_idle: true,
        unrecorded_mode_keys: &[Input::BackTab],
        saves_mode_on_exit: true,
        ..Interface::USUAL
    },
    status_report: Some(status_line::status_report),
    cache_lifetime: Some(breakpoint::lifetime),
    check_prompt: prompt::check,
    check_answer: prompt::check_answer,
    try_open: Some(opening::try_open),
    adapter: Some(&Claude),
    consulting: Some(&Claude),
    instructions: Some(&Claude),
    mcp_config: Some(&Claude),
    setup: Some(&Claude),
    modes: Some(&Claude),
    prohibitions: Some(&Claude),
    titles: Some(&Claude),
    sandbox: Some(Sandboxing { prepare: sandbox::prepare, tool_script: sandbox::tool_script }),
    ..Spec::new("claude", STORAGE, flags::FLAGS, LOGIN)
};
const LOGIN: Login = Login {
    home: "CLAUDE_CONFIG_DIR",
    variables: &[
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_CUSTOM_HEADERS",
        "ANTHROPIC_MODEL",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_FOUNDRY",
        "CLAUDE_CODE_USE_VERTEX",
    ],
    credentials: &[
        Credential::Always("CLAUDE_CODE_OAUTH_TOKEN"),
        Credential::Always("CLAUDE_CODE_OAUTH_REFRESH_TOKEN"),
        // These two name a login that is stored outside the home.
        Credential::Always("CLAUDE_SECURESTORAGE_CONFIG_DIR"),
        Credential::Always("ANTHROPIC_PROFILE"),
        api_key("ANTHROPIC_API_KEY"),
        api_key("ANTHROPIC_AUTH_TOKEN"),
    ],
    mark: "CLAUDECODE",
    client: "claude-code",
};

const fn api_key(key: &'static str) -> Credential {
    Credential::UnlessForGateway {
        key,
        url: "ANTHROPIC_BASE_URL",
        vendor_host: "api.anthropic.com",
    }
}

const STORAGE: Storage =
    Storage::Files { identify: storage::identify, copy_in: Some(storage::copy_in) };

impl Harness for Claude {
    fn spec(&self) -> &'static Spec {
        &SPEC
    }

    fn account(&self, program: &Program) -> Account {
        model::account(program)
    }

    fn model(&self, program: &Program, last: Option<&str>, reported: Option<u64>) -> Model {
        model::next(program, last, reported)
    }

    /// Only picks the id: Claude answers a transcript that has no turn with filler.
    fn create(&self, program: &Program, _new: &NewSession) -> Result<Native> {
        let id = uuid::Uuid::new_v4().to_string();
        Ok(Native { path: storage::path_for(&program.env, &program.env.cwd, &id), id })
    }

    fn remove(&self, _program: &Program, native: &Native) -> Result<()> {
        storage::remove(native)
    }

    fn locate(&self, env: &Environment, id: &str, last: Option<&Path>) -> Option<Location> {
        let last =
            last.filter(|last| last.is_file() && !storage::lacks_message(last)).map(Path::to_owned);
        last.or_else(|| storage::find(env, id)).map(Location::Same)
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

    fn glance(&self) -> Option<super::Glance> {
        Some(glance::glance)
    }

    fn audit(&self, native: &Native) -> Result<Vec<String>> {
        Ok(audit::audit(&native.path)?)
    }

    fn holder(&self, env: &Environment, native: &Native) -> Option<Holder> {
        registry::holder(env, &native.id)
    }

    fn instances(&self, env: &Environment, native: &Native) -> Vec<Instance> {
        registry::instances(env, &native.id)
    }

    fn refusal(&self, native: &Native, program: Option<&Program>) -> Option<String> {
        if storage::lacks_message(&native.path) {
            return Some("the last one was left before its first prompt".to_owned());
        }
        let cwd = &program.filter(|program| program.has_moved)?.env.cwd;
        let is_elsewhere = !storage::belongs_to(&native.path, cwd)
            && storage::folder_of(&native.path).is_some_and(|folder| folder.is_dir());
        is_elsewhere.then(|| super::MOVED.to_owned())
    }

    fn launch(&self, program: &Program, native: &Native, launch: Launch) -> Result<Launched> {
        let Launch { is_one_turn, prompt, reporter } = launch;
        let mut command = program.command();
        command.env_remove(CHILD_SESSION);
        // The agent view moves the session to a process that outlives this one and keeps it open.
        if program.env.get(NO_AGENT_VIEW).is_none() {
            command.env(NO_AGENT_VIEW, "1");
        }
        if !native.path.exists() {
            command.args(["--session-id", &native.id]);
        } else if storage::belongs_to(&native.path, &program.env.cwd) {
            command.args(["--resume", &native.id]);
        } else if let Some(folder) =
            storage::folder_of(&native.path).filter(|folder| folder.is_dir())
        {
            command.args(["--resume", &native.id]).current_dir(&folder).env("PWD", &folder);
        } else {
            command.arg("--resume").arg(&native.path);
        }
        // Before the options, some of which would take it for one more of their values.
        command.args(prompt);
        let args = lending::arguments(program, native)?;
        let with_reporter = |reporter| status_line::with_reporter(&program.env, &args, reporter);
        let args = reporter.and_then(with_reporter).unwrap_or(args);
        let args = if is_one_turn { flags::for_one_turn(args) } else { args };
        command.args(&args);
        let mut env = program.env.clone();
        // Claude reads the settings of the folder that it starts in.
        env.cwd = command.get_current_dir().unwrap_or(&env.cwd).to_owned();
        let start_monitors: StartMonitors = Box::new(move |pid| {
            let entry = || Box::new(registry::RegistryTracker::new(&env, &args, pid));
            (entry(), entry())
        });
        Ok(Launched { command, start_monitors: Some(start_monitors) })
    }

    #[cfg(test)]
    fn simulator(&self) -> &dyn super::simulator::Simulator {
        self
    }
}
