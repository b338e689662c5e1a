//! Workers: full sessions that run side by side, each in a terminal pane.

pub mod location;
pub mod panes;
mod spawn;
mod wait;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::access::Audience;
use crate::harness::Activity;
use crate::harness::composer::{self, BEFORE_ENTER};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::platform::processes;
use crate::platform::worktree::Removal;
use crate::problem::Problem;
use crate::run::CallContext;
use crate::session::caller;
use crate::session::control::{self, Request, Running};
use crate::session::{Checkout, Client};
use crate::store::Provenance;
use crate::store::{Session, SessionKind};
use crate::sync::{self, Goal, Lease};
use panes::{Address, Backend, Key, Marker, Pane};
pub use spawn::{Spawn, Spawned, spawn, take_handover};
pub use wait::{DEFAULT_TIMEOUT, Waited, wait};
use wait::{Need, Progress};

const TIME_TO_QUIT: Duration = Duration::from_secs(25);
const TIME_TO_TYPE: Duration = Duration::from_secs(10);

/// Where a worker was started.
#[derive(Serialize, Deserialize)]
struct Workplace {
    address: Address,
    #[serde(flatten)]
    checkout: Checkout,
    /// The session that started the worker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    parent: Option<String>,
}

#[derive(Serialize)]
pub struct Closed {
    pub id: String,
    /// False if the pane had gone already.
    pub closed_pane: bool,
    /// The starts of the queued prompts that a forced close has dropped.
    pub unsent: Vec<String>,
    pub worktree: Option<Removal>,
    /// The commands that merge a worktree that was kept, and then remove it.
    pub next_steps: Vec<String>,
    /// What went wrong in the last sync.
    pub warnings: Vec<String>,
}

fn marker(session: &Session) -> Marker {
    Marker { session: session.id.clone(), project: session.cwd.clone() }
}

fn find_pane(
    installation: &Installation,
    session: &Session,
) -> Result<Option<(Box<dyn Backend>, Pane)>> {
    ensure!(
        session.kind == SessionKind::Worker,
        Problem::invalid(format!("{} is no worker", session.id))
            .advise("`tandem spawn` starts one")
    );
    let backend = match installation.store.workplace::<Workplace>(&session.id)? {
        Some(workplace) => panes::reopen(&installation.env, &workplace.address),
        // A rebuilt database has no address, so the marker is looked for in the usual backend.
        None => panes::choose(&installation.env, &installation.config.team, None, false)?,
    };
    Ok(backend.find(&marker(session))?.map(|pane| (backend, pane)))
}

fn pane(installation: &Installation, session: &Session) -> Result<(Box<dyn Backend>, Pane)> {
    let id = &session.id;
    find_pane(installation, session)?.with_context(|| {
        Problem::missing(format!("the pane of {id} has closed"))
            .advise(format!("`tandem resume {id}` opens it here"))
    })
}

/// Passes the caller's prompt through the gate for `participant`, and checks that it can be typed.
fn prepare_prompt(client: &Client, participant: Participant, text: &str) -> Result<String> {
    let text = client.gate().prompt(text, client.reader, Audience::of(participant))?;
    ensure!(!text.trim().is_empty(), "the prompt is empty");
    let text = text.trim_end().replace("\r\n", "\n").replace('\r', "\n");
    control::check_length(&text)?;
    (participant.spec().check_prompt)(&composer::pieces(&text).concat())?;
    panes::check_pasteable(&text)?;
    Ok(text)
}

/// Queues a prompt with the session's own tandem, which types the prompt once the harness is ready.
pub fn send(client: &Client, session: &Session, text: &str) -> Result<()> {
    caller::ensure_may_tell(client, session)?;
    let id = &session.id;
    let text = prepare_prompt(client, session.active, text)?;
    let running = Running::of(client.installation(), session).with_context(|| {
        Problem::missing(format!("no harness is running {id}"))
            .advise(format!("`tandem resume {id}` opens it"))
    })?;
    running.ask(&Request::Prompt { text }).map(drop)
}

/// Types into the pane whatever the harness is doing, as a person there would.
pub fn type_now(
    client: &Client,
    session: &Session,
    text: Option<&str>,
    keys: &[Key],
) -> Result<()> {
    let (backend, pane) = pane(client.installation(), session)?;
    let make_way = || {
        Running::of(client.installation(), session)
            .map(|running| running.ask(&Request::MakeWay))
            .transpose()
    };
    // The worker's tandem may be typing a queued prompt, and these keys would become a part of it.
    let deadline = Instant::now() + TIME_TO_TYPE;
    while make_way()?.is_some_and(|state| state.is_typing) && Instant::now() < deadline {
        std::thread::sleep(BEFORE_ENTER);
    }
    if let Some(text) = text {
        // A dialog would ignore the text, and take the Enter for a yes.
        let ensure_no_dialog = || {
            let is_asking = make_way()?.is_some_and(|state| state.activity == Activity::Waiting);
            ensure!(
                !is_asking,
                Problem::busy(format!("{} shows a dialog", session.id))
                    .advise("answer that with --key")
            );
            Ok(())
        };
        ensure_no_dialog()?;
        caller::ensure_may_tell(client, session)?;
        backend.send_text(&pane, &prepare_prompt(client, session.active, text)?)?;
        std::thread::sleep(BEFORE_ENTER);
        ensure_no_dialog()?;
        backend.send_keys(&pane, &[Key::Enter])?;
    }
    backend.send_keys(&pane, keys)
}

pub fn read_screen(client: &Client, session: &Session, scrollback: u32) -> Result<String> {
    let (backend, pane) = pane(client.installation(), session)?;
    // The screen may still show what an earlier participant has printed.
    client.show(
        Provenance::anonymous(session.conversation).note(&backend.read_screen(&pane, scrollback)?),
    )
}

/// The live workers that `session` has started, and those that were started in this folder from
/// outside any session.
pub fn workers_of(client: &Client, session: Option<&Session>) -> Result<Vec<Session>> {
    let mut workers = Vec::new();
    for worker in
        client.store().sessions()?.into_iter().rev().filter(|it| it.kind == SessionKind::Worker)
    {
        let Some(Workplace { parent, checkout, .. }) = client.store().workplace(&worker.id)? else {
            continue;
        };
        let is_here = client.env().cwd.starts_with(checkout.origin.as_ref().unwrap_or(&worker.cwd))
            && session.is_none_or(|it| it.id != worker.id);
        let is_own = match parent {
            Some(parent) => session.is_some_and(|it| it.id == parent),
            None => is_here,
        };
        if is_own
            && Running::of(client.installation(), &worker).is_some()
            && client.ensure_may_read(&worker).is_ok()
        {
            workers.push(worker);
        }
    }
    ensure!(
        !workers.is_empty(),
        Problem::missing("this session has no live worker").advise("`tandem sessions` lists all")
    );
    Ok(workers)
}

/// Ends a worker or a fork: closes a worker's pane, and removes the worktree if that is merged. The
/// session stays, to be read or resumed.
pub fn close(
    client: &Client,
    session: &Session,
    force: bool,
    context: CallContext,
) -> Result<Closed> {
    let id = &session.id;
    let checkout: Checkout = client.store().workplace(id)?.unwrap_or_default();
    let is_worker = session.kind == SessionKind::Worker;
    ensure!(
        is_worker || checkout.worktree.is_some(),
        Problem::invalid(format!("{id} is no worker, and no fork with a worktree"))
            .advise(format!("there is nothing to close, but `tandem forget {id}` erases it"))
    );
    let found = if is_worker { find_pane(client.installation(), session)? } else { None };
    let (progress, unsent) = wait::progress(client.installation(), session);
    let is_busy =
        matches!(progress, Progress::Working | Progress::Needs(Need::Permission | Need::Input));
    ensure!(
        // A fork is in a terminal of the user's, which tandem does not close even by force.
        force || !is_worker || (unsent.is_empty() && !is_busy),
        Problem::busy(format!("{id} is busy"))
            .advise(format!("`tandem wait {id}` first, or close it with --force"))
    );
    let is_running = || Lease::is_any_taken(client.store(), id);
    if let Some((backend, pane)) = &found {
        // The worker ends first: iTerm2 would ask its user before it closed a pane with a program
        // in it.
        hang_up(client.env(), id, context)?;
        backend.close(pane)?;
        let deadline = Instant::now() + TIME_TO_QUIT;
        while is_running() && Instant::now() < deadline {
            context.pause()?;
        }
    }
    ensure!(
        !is_running(),
        Problem::busy(format!("{id} is still open in a harness"))
            .advise("quit that, and close it again")
    );
    // The sync comes before the worktree goes, since no native session can be made without its
    // folder.
    let warnings = sync::sync(&client.engine, id, Goal::default())?.problems().collect();
    let mut worktree = None;
    let mut next_steps = Vec::new();
    if let Checkout { worktree: Some(tree), origin } = checkout {
        ensure_nobody_works_in(client, &tree.path)?;
        worktree = tree.remove_if_merged(client.env(), origin.as_deref());
        if tree.path.exists() {
            next_steps = tree.steps_to_merge(client.env(), origin.as_deref());
            next_steps.push(format!("tandem close {id}"));
        }
    }
    let provenance = Provenance::by(session.active, session.conversation);
    let unsent =
        unsent.iter().map(|it| client.show(provenance.prompt(it))).collect::<Result<_>>()?;
    Ok(Closed {
        id: id.clone(),
        closed_pane: found.is_some(),
        unsent,
        worktree,
        next_steps,
        warnings,
    })
}

/// Another session may have been started in the worktree, or forked there.
fn ensure_nobody_works_in(client: &Client, worktree: &Path) -> Result<()> {
    for other in client.store().sessions()? {
        ensure!(
            !other.folder().starts_with(worktree)
                || !Lease::is_any_taken(client.store(), &other.id),
            Problem::busy(format!("session {} is open in {}", other.id, worktree.display()))
                .advise("quit that, and close this again")
        );
    }
    Ok(())
}

/// Hangs up the tandem in a worker's pane, and gives it time to quit.
fn hang_up(env: &Environment, session: &str, context: CallContext) -> Result<()> {
    let deadline = Instant::now() + TIME_TO_QUIT;
    let workers = || processes::with_last_args(&spawn::worker_args(env, session));
    for pid in workers() {
        processes::hang_up(pid);
    }
    while !workers().is_empty() && Instant::now() < deadline {
        context.pause()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_workplace_keeps_its_stored_form() {
        let worktree = json!({ "path": "/tree", "branch": "b", "repository": "/project/.git" });
        for address in
            [json!({ "backend": "tmux", "server": "/socket" }), json!({ "backend": "iterm2" })]
        {
            let stored = json!({ "address": address, "worktree": worktree });
            assert_eq!(json!(serde_json::from_value::<Workplace>(stored.clone()).unwrap()), stored);
        }
    }
}
