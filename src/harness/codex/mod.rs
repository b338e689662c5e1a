//! Codex CLI. `docs/formats.md` has the facts behind this code.

mod adapter;
mod app_server;
mod audit;
mod cache_key;
mod calls;
mod config;
mod consulting;
mod decode;
mod encode;
mod failure;
mod flags;
mod glance;
mod injected;
mod instructions;
mod items;
mod lending;
mod mcp;
mod messages;
mod model;
mod modes;
mod names;
mod patch;
mod profile;
mod prohibitions;
mod records;
mod sandbox;
mod script;
mod setup;
#[cfg(test)]
mod simulator;
mod storage;
mod title;
mod tools;
mod tracker;
mod waiting;
mod writer_lock;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use semver::Version;

use super::jsonl::JsonlTranscript;
use super::{
    Account, Harness, Holder, Identity, Instance, Interface, Launch, Launched, Location, Model,
    Native, NewSession, Opened, Opening, Program, Sandboxing, Spec, StartMonitors, Storage,
    options, processes,
};
use super::{Credential, Login};
use crate::platform::environment::Environment;
use crate::problem::Problem;
use crate::terminal::Quit;
use decode::Anchor;
use flags::NO_DAEMON;
use records::Meta;

/// In characters.
const LONGEST_PROMPT: usize = 1 << 20;

pub struct Codex;

const SPEC: Spec = Spec {
    subagent_tools: &["spawn_agent"],
    tools_that_write_no_file: &[
        "WebSearch",
        "tool_search",
        "request_user_input",
        "list_mcp_resources",
        "read_mcp_resource",
    ],
    // A signal would skip its own shutdown.
    interface: Interface {
        quit: Quit::Keys(b"\x03"),
        takes_keys_once_started: true,
        ..Interface::USUAL
    },
    features: Some(features),
    lock: Some(writer_lock::take),
    revert: Some(revert),
    check_prompt,
    try_open: Some(try_open),
    adapter: Some(&Codex),
    consulting: Some(&Codex),
    instructions: Some(&Codex),
    mcp_config: Some(&Codex),
    setup: Some(&Codex),
    modes: Some(&Codex),
    prohibitions: Some(&Codex),
    titles: Some(&Codex),
    sandbox: Some(Sandboxing { prepare: sandbox::prepare, tool_script: sandbox::tool_script }),
    ..Spec::new("codex", Storage::Files { identify, copy_in: None }, flags::FLAGS, LOGIN)
};
const LOGIN: Login = Login {
    home: "CODEX_HOME",
    variables: &["CODEX_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL"],
    // `OPENAI_API_KEY` counts only for a provider that the home's own configuration gives it to.
    credentials: &[Credential::Always("CODEX_API_KEY"), Credential::Always("CODEX_ACCESS_TOKEN")],
    mark: "CODEX_THREAD_ID",
    client: "codex-mcp-client",
};

fn features(mut program: Command, version: &Version) -> Vec<String> {
    let has_daemon = match (version.major, version.minor) {
        (0, ..=145) => false,
        (0, 177) => true,
        _ => {
            let help = program.args(["resume", "--help"]).stdin(Stdio::null()).output();
            help.is_ok_and(|help| String::from_utf8_lossy(&help.stdout).contains(NO_DAEMON))
        }
    };
    has_daemon.then(|| NO_DAEMON.to_owned()).into_iter().collect()
}

fn revert(program: &Program, native: &Native, anchor: &str) -> Option<Native> {
    let anchor: Anchor = serde_json::from_str(anchor).ok()?;
    Meta::of_file(&native.path).filter(Meta::is_paginated)?;
    let reverted = app_server::revert_thread(program, &native.id, &anchor.turn_id).ok()?;
    (reverted.path != native.path).then_some(reverted)
}

fn try_open(program: &Program, native: &Native) -> Result<Opening> {
    Ok(match app_server::try_resume(program, &native.id)? {
        // Only a turn would show that.
        Opening::Succeeds => {
            profile::replaced_provider(program, native).map_or(Opening::Succeeds, Opening::Fails)
        }
        failure => failure,
    })
}

fn check_prompt(prompt: &str) -> Result<()> {
    ensure!(
        prompt.chars().count() <= LONGEST_PROMPT,
        Problem::invalid(format!(
            "the prompt is too long: codex takes {LONGEST_PROMPT} characters at most"
        ))
        .advise("put it in a file, and name that")
    );
    Ok(())
}

fn identify(file: &Path) -> Option<Identity> {
    Meta::of_file(file).map(|meta| Identity { id: meta.id, cwd: meta.cwd })
}

impl Harness for Codex {
    fn spec(&self) -> &'static Spec {
        &SPEC
    }

    fn account(&self, program: &Program) -> Account {
        model::account(program)
    }

    fn model(&self, program: &Program, last: Option<&str>, reported: Option<u64>) -> Model {
        model::next(program, last, reported)
    }

    fn create(&self, program: &Program, new: &NewSession) -> Result<Native> {
        let thread = app_server::create_thread(program, new)?;
        if let Some(key) = new.cache_key {
            // The thread works without it, and only costs more.
            let _ = cache_key::set(&thread, key);
        }
        Ok(thread)
    }

    fn remove(&self, program: &Program, native: &Native) -> Result<()> {
        if native.path.exists() { app_server::delete_thread(program, &native.id) } else { Ok(()) }
    }

    fn locate(&self, env: &Environment, id: &str, last: Option<&Path>) -> Option<Location> {
        storage::locate(env, id, last.filter(|last| storage::thread_id_in(last).is_some()))
    }

    fn record_folders(&self, env: &Environment) -> Vec<PathBuf> {
        vec![storage::home(env), storage::root(env)]
    }

    fn list(&self, env: &Environment, project: Option<&Path>) -> Vec<Native> {
        storage::list(env, project)
    }

    fn skim(&self, env: &Environment, native: &Native, visit: super::Skimmer) -> Result<()> {
        for base in storage::bases(&storage::home(env), &native.path)? {
            if !super::jsonl::skim(&base.path, visit)? {
                return Ok(());
            }
        }
        super::jsonl::skim(&native.path, visit).map(drop)
    }

    fn open(&self, env: &Environment, native: &Native, at: Option<&str>) -> Result<Opened> {
        let home = storage::home(env);
        let find_bases = Box::new(move |path: &Path| storage::bases(&home, path));
        Ok(Box::new(JsonlTranscript::open(native, at, encode::encode, find_bases)?))
    }

    fn glance(&self) -> Option<super::Glance> {
        Some(glance::glance)
    }

    fn audit(&self, native: &Native) -> Result<Vec<String>> {
        Ok(audit::audit(&native.path)?)
    }

    fn holder(&self, env: &Environment, native: &Native) -> Option<Holder> {
        let who = if writer_lock::is_held(env, &native.id) {
            "codex or its daemon, which lets go a minute after codex quits".to_owned()
        } else {
            format!("codex (process {})", processes::writers_of(&native.path).pop()?)
        };
        Some(Holder { who, said: None })
    }

    fn instances(&self, _env: &Environment, native: &Native) -> Vec<Instance> {
        // The versions that make paginated rollouts let only one program open a thread.
        if Meta::of_file(&native.path).is_none_or(|meta| meta.is_paginated()) {
            return Vec::new();
        }
        let writers = processes::writers_of(&native.path).into_iter();
        writers.filter_map(|pid| Instance::of(pid, &processes::describe(pid)?)).collect()
    }

    fn refusal(&self, native: &Native, program: Option<&Program>) -> Option<String> {
        match storage::is_archived(&native.path) {
            true => Some("it is archived".to_owned()),
            false if !native.path.exists() => Some("it has no rollout".to_owned()),
            false => profile::misfit(program?, native),
        }
    }

    fn launch(&self, program: &Program, native: &Native, launch: Launch) -> Result<Launched> {
        prohibitions::finish_cleanups(&program.env);
        // If this fails, the hook adds what is lent with the first turn.
        let _ = lending::bring_up_to_date(program, native);
        let (mut command, mut args) = (program.command(), program.args.clone());
        // The interface would ask whether to go back to the thread's last folder.
        if program.has_moved {
            options::substitute(
                &mut args,
                &["-C", "--cd"],
                "--cd",
                &program.env.cwd.to_string_lossy(),
            );
        }
        if launch.is_one_turn {
            // Without a network it would try for ever, and nobody is there to interrupt it.
            args.splice(
                ..0,
                ["-c", "features.unbounded_connection_retries=false"].map(String::from),
            );
            command.args(flags::for_one_turn(args)).args(["resume", &native.id, "-"]);
        } else {
            command.args(["resume", &native.id]).args(launch.prompt);
            let is_wanted = |flag: &&String| *flag == NO_DAEMON && !program.args.contains(flag);
            command.args(program.features.iter().filter(is_wanted));
            command.args(flags::for_interface(args));
        }
        let (env, native) = (program.env.clone(), native.clone());
        let start_monitors: StartMonitors = Box::new(move |pid| {
            let tracker = tracker::OpenFileTracker::new(&env, &native, pid);
            (Box::new(title::TitleMonitor::new(pid)), Box::new(tracker))
        });
        Ok(Launched { command, start_monitors: Some(start_monitors) })
    }

    #[cfg(test)]
    fn simulator(&self) -> &dyn super::simulator::Simulator {
        self
    }
}
