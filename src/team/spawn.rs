//! Starts a worker, and hands it its spawner's environment.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Workplace, marker, prepare_prompt};
use crate::checkpoint;
use crate::installation::Installation;
use crate::platform::environment::{Environment, own_program};
use crate::platform::private;
use crate::platform::worktree::Worktree;
use crate::problem::Problem;
use crate::query::{self, Status};
use crate::run::CallContext;
use crate::session::Client;
use crate::session::control::{self, Request, Running};
use crate::session::{self, Checkout, caller};
use crate::store::{Session, SessionKind};
use crate::sync::{self, Goal, Targets};
use crate::team::panes::{self, Address, Backend, Created, Layout, NewPane, Placement};

const TIME_TO_START: Duration = Duration::from_secs(60);
/// Variables with these prefixes describe a terminal, so a worker takes them from its pane and not
/// from its spawner.
const TERMINAL_PREFIXES: [&str; 9] = [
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
    /// Work in a new git worktree, on a new branch from HEAD. With `fork` it has the uncommitted changes too.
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

/// The spawner's environment for the worker, whose pane would otherwise have that of the tmux
/// server or of iTerm2. It travels in a private file, since it holds credentials.
#[derive(Serialize, Deserialize)]
struct Handover {
    session: String,
    variables: Vec<(OsString, OsString)>,
}

/// Returns once the worker runs and has the prompt in its queue. It starts where the conversation of
/// the session `from` is now.
pub fn spawn(
    client: &Client,
    request: &Spawn,
    from: Option<&Session>,
    context: CallContext,
) -> Result<Spawned> {
    let active = match client.store().participant_if_named(request.active.as_deref())? {
        Some(named) => named,
        None => session::starting_participant(client.installation())?,
    };
    let prompt =
        request.prompt.as_deref().map(|text| prepare_prompt(client, active, text)).transpose()?;
    let mut warnings = session::check_programs(client.store(), &[active])?;
    let name = request.name.as_deref();
    let server = request.server.as_deref();
    let backend = panes::choose(client.env(), &client.config().team, server, request.start_server)?;
    let mut env = client.env().clone();
    if let Some(from) = from.filter(|from| from.moved_to.is_some()) {
        env.move_to(from.folder());
    }
    let source = if request.fork { Some(session_to_fork(client, from)?) } else { None };
    let Place { worktree, origin, cwd, note } =
        Place::make(client, &env, request, source.as_ref(), &mut warnings)?;
    let workplace = Workplace {
        address: backend.address(),
        checkout: Checkout { worktree, origin: Some(origin.clone()) },
        parent: from.map(|it| it.id.clone()),
    };
    let mut created = None;
    let started = session::start(client, active, name, SessionKind::Worker, &cwd, |session| {
        client.store().set_workplace(&session.id, &workplace)?;
        // The `[projects]` rule for the spawner's folder must hold even after the worktree is
        // removed.
        client.store().note_visit(&session.id, &origin)?;
        if let Some(source) = &source {
            session::hand_to_worker(client, source, session)?;
        }
        if let Some(note) = &note {
            sync::amend::add_note(client.store(), session, note)?;
        }
        caller::ensure_may_tell(client, session)?;
        let goal = Goal::to(Targets::One(active));
        sync::sync(&client.engine, &session.id, goal)?.complete_for(active)?;
        created = Some(open_pane(
            client.installation(),
            session,
            backend.as_ref(),
            request,
            prompt,
            context,
        )?);
        Ok(())
    });
    if started.is_err()
        && let Some(worktree) = &workplace.checkout.worktree
    {
        worktree.remove_if_merged(client.env(), Some(&origin));
    }
    let session = started?;
    let created = created.context("no pane was made")?;
    if let Some(layout) = request.layout
        && let Err(error) = backend.apply_layout(&created.pane, layout)
    {
        warnings.push(format!("{error:#}"));
    }
    let Workplace { address, checkout: Checkout { worktree, .. }, .. } = workplace;
    Ok(Spawned { status: query::status(client, &session)?, address, created, worktree, warnings })
}

/// Where a new worker is to work.
struct Place {
    worktree: Option<Worktree>,
    origin: PathBuf,
    cwd: PathBuf,
    /// Tells a model that has the conversation where its files are now.
    note: Option<String>,
}

impl Place {
    fn make(
        client: &Client,
        env: &Environment,
        request: &Spawn,
        source: Option<&Session>,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let origin = env.cwd.clone();
        if !request.worktree {
            return Ok(Self { worktree: None, cwd: origin.clone(), origin, note: None });
        }
        let name = request.name.as_deref().unwrap_or("worker");
        match (source, checkpoint::why_off(client.installation())) {
            (Some(source), None) => {
                let copy = session::copy_files(client, source, name)?;
                let note = Some(copy.note());
                let worktree = Some(copy.worktree);
                return Ok(Self { worktree, origin: copy.origin, cwd: copy.folder, note });
            }
            (Some(_), Some(why)) => {
                warnings.push(format!("the worktree lacks the uncommitted changes, because {why}"))
            }
            (None, _) => {}
        }
        let (worktree, cwd) = Worktree::add(env, name, None)?;
        if let Err(error) = worktree.include_ignored(env, &origin) {
            worktree.remove_if_merged(env, Some(&origin));
            return Err(error);
        }
        Ok(Self { worktree: Some(worktree), origin, cwd, note: None })
    }
}

fn session_to_fork(client: &Client, from: Option<&Session>) -> Result<Session> {
    match from {
        Some(from) => Ok(from.clone()),
        None => session::find(client, None)?.context("this folder has no session to fork"),
    }
}

fn handover_file(env: &Environment, session: &str) -> PathBuf {
    env.tandem_home().join("run").join(format!("{session}.worker"))
}

/// The arguments of the tandem that runs in the worker's pane.
pub(super) fn worker_args(env: &Environment, session: &str) -> [OsString; 2] {
    ["__work".into(), handover_file(env, session).into()]
}

/// Writes the file from which the worker takes its environment, and returns the file's path.
fn write_handover(installation: &Installation, session: &Session) -> Result<PathBuf> {
    let mut env = installation.env.clone();
    env.move_to(&session.cwd);
    env.unset(control::VARIABLE);
    // These variables tell tandem that an agent reads its output, and none reads the worker's.
    for participant in &installation.store.participants {
        env.unset(participant.spec().login.mark);
    }
    let variables = env.variables().map(|(name, value)| (name.clone(), value.clone())).collect();
    let handover = Handover { session: session.id.clone(), variables };
    let file = handover_file(&installation.env, &session.id);
    private::replace(&file, &serde_json::to_string(&handover)?)?;
    Ok(file)
}

/// Starts the worker in a new pane and queues its prompt. The pane is closed again if that fails.
fn open_pane(
    installation: &Installation,
    session: &Session,
    backend: &dyn Backend,
    request: &Spawn,
    prompt: Option<String>,
    context: CallContext,
) -> Result<Created> {
    let file = write_handover(installation, session)?;
    let tandem = own_program().context("cannot find tandem's own program")?;
    let new = NewPane {
        argv: [&[tandem.into()], &worker_args(&installation.env, &session.id)[..]].concat(),
        folder: session.cwd.clone(),
        title: session.name.clone().unwrap_or_else(|| session.id.clone()),
        marker: marker(session),
    };
    let splits = request.split || request.layout.is_some();
    let opened = create_pane(backend, &new, splits).and_then(|created| {
        let request = prompt.map_or(Request::State, |text| Request::Prompt { text });
        let running = await_start(installation, session, backend, context);
        if let Err(error) = running.and_then(|running| running.ask(&request)) {
            let _ = backend.close(&created.pane);
            return Err(error);
        }
        Ok(created)
    });
    let _ = std::fs::remove_file(file);
    opened
}

fn create_pane(backend: &dyn Backend, new: &NewPane, splits: bool) -> Result<Created> {
    if !splits {
        return backend.create(new, Placement::Window);
    }
    let panes = backend.list()?;
    let placement = if panes.iter().any(|pane| pane.is_caller) {
        Placement::BesideCaller
    } else {
        // From outside any pane, workers share a window with each other.
        let last_worker = panes.iter().rfind(|pane| pane.marker.is_some());
        last_worker.map_or(Placement::Window, Placement::Beside)
    };
    backend.create(new, placement)
}

fn await_start(
    installation: &Installation,
    session: &Session,
    backend: &dyn Backend,
    context: CallContext,
) -> Result<Running> {
    let deadline = Instant::now() + TIME_TO_START;
    loop {
        if let Some(running) = Running::of(installation, session) {
            return Ok(running);
        }
        let Some(pane) = backend.find(&marker(session))? else {
            bail!(
                Problem::failed("the worker ended at once")
                    .advise(format!("see whether `tandem --active {}` starts", session.active))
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

/// Reads and removes the spawner's file, in the worker's pane. Returns the worker's environment and
/// the id of its session.
pub fn take_handover(pane: &Environment, file: &Path) -> Result<(Environment, String)> {
    let text = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let Handover { session, variables } = serde_json::from_slice(&text)?;
    std::fs::remove_file(file)?;
    let is_of_pane = |name: &OsString| {
        let name = name.to_string_lossy();
        name != "TMUX_TMPDIR" && TERMINAL_PREFIXES.iter().any(|start| name.starts_with(start))
    };
    let own = pane.variables().filter(|(name, _)| is_of_pane(name));
    let inherited = variables.into_iter().filter(|(name, _)| !is_of_pane(name));
    let variables = inherited.chain(own.map(|(name, value)| (name.clone(), value.clone())));
    Ok((pane.with_variables(variables), session))
}
