//! A session's life: it is made, found, imported, forked, moved, taken back, exported and forgotten.

pub mod caller;
mod changes;
mod client;
pub mod control;
pub mod copies;
mod diff;
mod export;
pub mod first_choice;
mod fork;
pub mod import;
pub mod lookup;
mod moving;
pub mod plan;
mod remote;
mod removal;
pub mod resuming;
pub mod room;
pub mod roster;
mod switching;
pub mod traces;
mod undo;
mod unpacking;

use std::path::Path;

use anyhow::{Result, ensure};

use crate::access::Roster;
use crate::problem::Problem;
use crate::store::Store;
use crate::sync::Engine;

use crate::participant::Participant;
use crate::store::{Session, SessionKind};
use crate::sync::{self, Goal, Report, Targets};
use crate::terminal;
pub use changes::ChangedFile;
pub use client::Client;
pub use control::Blocker;
pub use diff::{Diff, FilesByTurn, Turns, diff};
pub use export::export;
pub use fork::{Checkout, copy_files, fork, hand_to_worker};
pub use import::{Candidate, Source, candidates, folder_of_native, import};
pub use lookup::{find, open_beside, return_to_earlier, with_last_turn, without_folder};
pub use moving::{move_to, rename};
pub use remote::{
    RemoteSwitch, announce_turn, ask_to_let_go, forward_status_report, switch_running,
};
pub use removal::{clear_if_empty, forget, forget_if_empty, forgotten, natives};
pub use roster::{
    Route, absences, check_programs, ensure_any, ensure_takes_part, first_participant, join_all,
    lack_of_second, stand_in, starting_participant,
};
pub use switching::{switch, switch_along, unnamed_order};
pub use undo::{Summary, UndoOptions, UndoRequest, Undone, undo, unfinished_undo};

fn check_name(store: &Store, name: &str) -> Result<()> {
    let is_plain =
        !name.trim().is_empty() && terminal::printable(name) == name && !name.contains('\n');
    ensure!(is_plain, "a session's name must be one line of plain text");
    let same = store.sessions_called(name)?;
    let is_taken = same.iter().any(|other| other.name.as_deref() == Some(name) || other.id == name);
    ensure!(
        !is_taken,
        Problem::invalid(format!("a session is already named {name:?}"))
            .advise("choose another name")
    );
    Ok(())
}

/// Adds a session and runs `set_up` on it; if that fails, the session is not kept.
pub fn start(
    client: &Client,
    active: Participant,
    name: Option<&str>,
    kind: SessionKind,
    cwd: &Path,
    set_up: impl FnOnce(&Session) -> Result<()>,
) -> Result<Session> {
    if let Some(name) = name {
        check_name(client.store(), name)?;
    }
    active.program_path()?;
    let id: String = uuid::Uuid::new_v4().simple().to_string().chars().take(12).collect();
    let session = client.store().add_session(&id, name, kind, cwd, active)?;
    if let Err(error) = ensure_takes_part(client, &session, active).and_then(|()| set_up(&session))
    {
        // The failure that matters is the one being returned.
        let _ = removal::erase(client.installation(), &id);
        return Err(error);
    }
    client.store().session(&id)
}

/// Pairs a fresh session in the current folder. The shadows follow at once only if `is_eager`,
/// and then one of them must.
pub fn pair(
    client: &Client,
    active: Option<Participant>,
    name: Option<&str>,
    is_eager: bool,
) -> Result<Session> {
    let active = active.map_or_else(|| starting_participant(client.installation()), Ok)?;
    let targets = Targets::One(active);
    start(client, active, name, SessionKind::User, &client.env().cwd, |session| {
        sync::sync(&client.engine, &session.id, Goal::to(targets))?.complete()?;
        client.store().set_awaited(&session.id, is_eager)?;
        let failures = if is_eager { join_all(&client.engine, session) } else { Vec::new() };
        ensure!(
            failures.is_empty()
                || failures.len() + 1 < Roster::here(client.installation()).participants().len(),
            failures.join("\n")
        );
        Ok(())
    })
}

/// Starts a session in the current folder for a headless turn, which makes the replicas that it needs.
pub fn start_bare(client: &Client, active: Participant, kind: SessionKind) -> Result<Session> {
    start(client, active, None, kind, &client.env().cwd, |_| Ok(()))
}

/// Runs `work` on a session that has no replica, and is gone afterwards.
pub fn with_empty_session<T>(client: &Client, work: impl FnOnce(&Session) -> T) -> Result<T> {
    let active = first_participant(client.installation())?;
    let session = start_bare(client, active, SessionKind::User)?;
    let result = work(&session);
    forget(client.installation(), &session)?;
    Ok(result)
}

/// Brings every replica up to date.
pub fn catch_up(engine: &Engine, session: &Session) -> Result<Report> {
    let report = sync::sync(engine, &session.id, Goal::default())?;
    if !report.did_work && report.failures.is_empty() {
        engine.store().note_sync(&session.id)?;
    }
    Ok(report)
}
