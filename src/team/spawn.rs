//! Starts a worker, and hands it its spawner's environment.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Workplace, marker, prepare_prompt};
use crate::host::Host;
use crate::platform::environment::{Environment, own_program};
use crate::platform::private;
use crate::platform::worktree::Worktree;
use crate::query;
use crate::query::Status;
use crate::run::CallContext;
use crate::session::caller;
use crate::session::control::{self, Request, Running};
use crate::session::{self};
use crate::store::{Session, SessionKind};
use crate::sync::{self, Goal, Targets};
use crate::team::panes::{self, Address, Backend, Created, Layout, NewPane, Placement};

const TIME_TO_START: Duration = Duration::from_secs(60);
/// How the variables begin that describe a terminal, so that the pane's own must win.
const OF_THE_PANE: [&str; 9] = [
    "TMUX",
    "TERM",
    "COLORTERM",
    "COLUMNS",
    "LINES",
    "ITERM_",
    "LC_TERMINAL",
    "KITTY_",
    "WEZTERM_",
];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Spawn {
    /// Its first prompt.
    pub prompt: Option<String>,
    /// The harness to start in, such as "claude" or "codex".
    pub active: Option<String>,
    /// A name to use in place of its id.
    pub name: Option<String>,
    /// Work in a new git worktree, on a new branch from HEAD.
    pub worktree: bool,
    /// Give it this conversation so far.
    pub fork: bool,
    /// Split your own pane, instead of opening a window.
    pub split: bool,
    /// Split your own pane, and arrange the window like this.
    pub layout: Option<Layout>,
    /// The tmux server: a socket's path, or a name as for `tmux -L`.
    pub server: Option<String>,
    /// Start the tmux server if it is not running. Only if the user has asked for that.
    pub start_server: bool,
}

#[derive(Serialize)]
pub struct Spawned {
    #[serde(flatten)]
    pub status: Status,
    #[serde(flatten)]
    pub address: Address,
    #[serde(flatten)]
    pub created: Created,
    pub worktree: Option<Worktree>,
    pub warnings: Vec<String>,
}

/// A pane inherits its server's environment. This goes by file, since it holds credentials.
#[derive(Serialize, Deserialize)]
struct Handover {
    session: String,
    variables: Vec<(OsString, OsString)>,
}

/// Returns once the worker runs and has the prompt in its queue. It starts where the conversation of
/// the session `from` is now.
pub fn spawn(
    host: &Host,
    request: &Spawn,
    from: Option<&Session>,
    context: CallContext,
) -> Result<Spawned> {
    let active = host
        .named(request.active.as_deref())?
        .map_or_else(|| session::first_participant(host), Ok)?;
    let prompt =
        request.prompt.as_deref().map(|text| prepare_prompt(host, active, text)).transpose()?;
    let mut warnings = session::check_programs(host, &[active])?;
    let (name, server) = (request.name.as_deref(), request.server.as_deref());
    let backend = panes::choose(&host.env, &host.config.team, server, request.start_server)?;
    let mut env = host.env.clone();
    if let Some(from) = from.filter(|from| from.moved_to.is_some()) {
        env.move_to(from.folder());
    }
    let origin = env.cwd.clone();
    let source = match from {
        _ if !request.fork => None,
        Some(from) => Some(from.clone()),
        None => Some(session::find(host, None)?.context("this folder has no session to fork")?),
    };
    let (worktree, cwd) = match request.worktree {
        true => Worktree::add(&env, name, None).map(|(tree, cwd)| (Some(tree), cwd))?,
        false => (None, env.cwd),
    };
    let workplace = Workplace {
        address: backend.address(),
        worktree,
        parent: from.map(|it| it.id.clone()),
        origin: Some(origin.clone()),
    };
    let mut created = None;
    let started = session::start(host, active, name, SessionKind::Worker, &cwd, |session| {
        host.store.set_workplace(&session.id, &workplace)?;
        // Its worktree may be removed, and the rule for this folder must hold even then.
        host.store.note_visit(&session.id, &origin)?;
        source.iter().try_for_each(|source| session::hand_to_worker(host, source, session))?;
        caller::ensure_may_tell(host, session)?;
        let goal = Goal::to(Targets::One(active));
        sync::sync(host, &session.id, goal)?.complete_for(active)?;
        created = Some(open_pane(host, session, backend.as_ref(), request, prompt, context)?);
        Ok(())
    });
    let session = started.inspect_err(|_| {
        workplace
            .worktree
            .iter()
            .for_each(|worktree| drop(worktree.remove_if_merged(&host.env, Some(&origin))));
    })?;
    let created = created.context("no pane was made")?;
    if let Some(Err(error)) =
        request.layout.map(|layout| backend.apply_layout(&created.pane, layout))
    {
        warnings.push(format!("{error:#}"));
    }
    let Workplace { address, worktree, .. } = workplace;
    Ok(Spawned { status: query::status(host, &session)?, address, created, worktree, warnings })
}

fn handover_file(host: &Host, session: &str) -> PathBuf {
    host.env.tandem_home().join("run").join(format!("{session}.worker"))
}

/// Those of the tandem in the worker's pane.
pub(super) fn worker_args(host: &Host, session: &str) -> [OsString; 2] {
    ["__work".into(), handover_file(host, session).into()]
}

fn open_pane(
    host: &Host,
    session: &Session,
    backend: &dyn Backend,
    request: &Spawn,
    prompt: Option<String>,
    context: CallContext,
) -> Result<Created> {
    let mut env = host.env.clone();
    env.move_to(&session.cwd);
    env.unset(control::VARIABLE);
    // No agent reads what the worker's own tandem prints.
    host.store.participants.iter().for_each(|it| env.unset(it.spec().login.mark));
    let variables = env.variables().map(|(name, value)| (name.clone(), value.clone())).collect();
    let handover = Handover { session: session.id.clone(), variables };
    let file = handover_file(host, &session.id);
    private::replace(&file, &serde_json::to_string(&handover)?)?;
    let tandem = own_program().context("cannot find tandem's own program")?;
    let new = NewPane {
        argv: [&[tandem.into()], &worker_args(host, &session.id)[..]].concat(),
        folder: session.cwd.clone(),
        title: session.name.clone().unwrap_or_else(|| session.id.clone()),
        marker: marker(session),
    };
    let splits = request.split || request.layout.is_some();
    let opened = (if splits { backend.list() } else { Ok(Vec::new()) }).and_then(|panes| {
        // From outside any pane, workers share a window with each other.
        let placement = match panes.iter().rfind(|pane| pane.marker.is_some()) {
            _ if panes.iter().any(|pane| pane.is_caller) => Placement::BesideCaller,
            worker => worker.map_or(Placement::Window, Placement::Beside),
        };
        backend.create(&new, placement)
    });
    let opened = opened.and_then(|created| {
        let request = prompt.map_or(Request::State, |text| Request::Prompt { text });
        let running = await_start(host, session, backend, context);
        let told = running.and_then(|running| running.ask(&request));
        told.inspect_err(|_| drop(backend.close(&created.pane)))?;
        Ok(created)
    });
    let _ = std::fs::remove_file(file);
    opened
}

fn await_start(
    host: &Host,
    session: &Session,
    backend: &dyn Backend,
    context: CallContext,
) -> Result<Running> {
    let deadline = Instant::now() + TIME_TO_START;
    loop {
        if let Some(running) = Running::of(host, session) {
            return Ok(running);
        }
        let Some(pane) = backend.find(&marker(session))? else {
            bail!(
                "the worker ended at once; see whether `tandem --active {}` starts",
                session.active
            );
        };
        ensure!(
            Instant::now() < deadline,
            "the worker did not start:\n{}",
            backend.read_screen(&pane, 0)?
        );
        context.pause()?;
    }
}

/// In the worker's pane: its environment and its session. The file is removed.
pub fn take_handover(pane: &Environment, file: &Path) -> Result<(Environment, String)> {
    let text = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let Handover { session, variables } = serde_json::from_slice(&text)?;
    std::fs::remove_file(file)?;
    let is_of_pane = |name: &OsString| {
        let name = name.to_string_lossy();
        name != "TMUX_TMPDIR" && OF_THE_PANE.iter().any(|start| name.starts_with(start))
    };
    let own = pane.variables().filter(|(name, _)| is_of_pane(name));
    let inherited = variables.into_iter().filter(|(name, _)| !is_of_pane(name));
    let variables = inherited.chain(own.map(|(name, value)| (name.clone(), value.clone())));
    Ok((pane.with_variables(variables), session))
}
