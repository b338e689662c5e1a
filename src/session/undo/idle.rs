//! Makes sure that no harness works in the folder, or holds the conversation, during an undo.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use crate::installation::Installation;
use crate::platform::git::top_of_repository;
use crate::problem::Problem;
use crate::session::changes;
use crate::session::control::{Request, Running};
use crate::store::Session;
use crate::sync::{self, Lease};

const TIME_TO_QUIT: Duration = Duration::from_secs(30);

pub fn ensure_idle(installation: &Installation, session: &Session) -> Result<()> {
    // A repository of dotfiles does not make one project of all in the home.
    let reach = |it: &Session| {
        let top =
            top_of_repository(it.folder()).filter(|top| !installation.env.home.starts_with(top));
        top.map(Path::to_owned)
    };
    let overlaps = |it: &Session| {
        it.folder().starts_with(session.folder())
            || session.folder().starts_with(it.folder())
            || reach(it).is_some_and(|top| Some(top) == reach(session))
    };
    for other in installation
        .store
        .sessions()?
        .iter()
        .filter(|it| overlaps(it) && Lease::is_any_taken(&installation.store, &it.id))
    {
        let state =
            Running::of(installation, other).map(|it| it.ask(&Request::State)).transpose()?;
        if other.id == session.id {
            let is_in_turn = changes::is_in_turn(&installation.store, session)?;
            ensure!(
                state.is_some_and(|it| !(it.activity.is_at_work() && is_in_turn)),
                Problem::busy("a turn is under way").advise("wait for its end, or interrupt it")
            );
        } else if state.is_none_or(|it| it.activity.is_at_work() || it.has_work) {
            let name = other.name.as_ref().unwrap_or(&other.id);
            bail!(
                Problem::busy(format!("the session {name} is at work in the same folder"))
                    .advise("wait for it, or stop it")
            );
        }
    }
    for replica in installation.store.current_replicas(session.conversation)? {
        let is_own = Lease::is_taken(&installation.store, &session.id, replica.participant);
        if !is_own && let Some(holder) = sync::holder(&installation.store, &replica) {
            bail!(
                Problem::busy(format!("this session is open in {}", holder.who))
                    .advise("quit that first")
            );
        }
    }
    Ok(())
}

/// Has the tandem that runs the session quit its harness. That tandem reopens it once the undo is over.
pub fn close_harness(
    installation: &Installation,
    session: &Session,
    is_forced: bool,
) -> Result<()> {
    if !Lease::is_any_taken(&installation.store, &session.id) {
        return Ok(());
    }
    let running = Running::of(installation, session);
    let state = running.as_ref().map(|it| it.ask(&Request::Reopen { is_forced })).transpose()?;
    let deadline = Instant::now() + TIME_TO_QUIT;
    while Lease::is_any_taken(&installation.store, &session.id) {
        if Instant::now() > deadline {
            if let Some((running, state)) = running.zip(state) {
                let _ =
                    running.tell(&Request::Switch { to: Some(state.participant), handover: None });
            }
            bail!(
                Problem::busy("a harness is still in use on this session, so nothing was changed")
                    .advise("try again")
            );
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
