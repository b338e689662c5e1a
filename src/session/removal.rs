//! Removes a session that the user names, and the native ones in which nothing was said.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use aho_corasick::AhoCorasick;
use anyhow::{Context, Result, ensure};

use super::traces;
use crate::harness::Native;
use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::platform::user_file::UserFile;
use crate::platform::{entries, private, resolved, worktree};
use crate::problem::Problem;
use crate::programs;
use crate::store::Store;
use crate::store::{Replica, SET_ASIDE, Session, State};
use crate::sync::Engine;
use crate::sync::{self, Goal, Lease, SessionLock};

/// A native session with more unknown records than this is not taken for empty: they may be turns in a
/// newer harness's format.
const MOST_BOOKKEEPING: u64 = 12;

/// Whether surely nothing was said in the session. One that cannot be read counts as not empty.
pub(super) fn is_empty(engine: &Engine, session: &Session) -> Result<bool> {
    Ok(sync::catch_up_journal(engine, &session.id).is_empty()
        && !has_content(engine.store(), &session.id)?)
}

fn has_content(store: &Store, id: &str) -> Result<bool> {
    Ok(store.turn_count(id)? > 0 || store.quarantine_count(id)? > 0)
}

/// If nothing was said in the session, removes its native sessions. Entering it makes new ones.
pub fn clear_if_empty(engine: &Engine, id: &str) -> Result<()> {
    let session = engine.store().session(id)?;
    let _launches = SessionLock::against_launches(engine.store(), id)?;
    sync::sync_then(engine, id, Goal::reading(), |report| {
        let replicas = engine.store().replicas_of(id)?;
        let is_in_doubt = |it: &Replica| {
            it.read.skipped_records > MOST_BOOKKEEPING || sync::holder(engine.store(), it).is_some()
        };
        if report.problems().next().is_some()
            || has_content(engine.store(), id)?
            || replicas.iter().any(is_in_doubt)
        {
            return Ok(());
        }
        for Replica { id, participant, native, .. } in replicas {
            participant.harness.remove(
                &programs::for_session(&engine.installation, participant, &session)?,
                &native,
            )?;
            engine.store().delete_replica(id)?;
        }
        Ok(())
    })
    .map(drop)
}

/// Removes a session altogether, if nothing was said in it.
pub fn forget_if_empty(engine: &Engine, session: &Session) -> Result<()> {
    clear_if_empty(engine, &session.id)?;
    let store = engine.store();
    if !has_content(store, &session.id)? && store.replicas_of(&session.id)?.is_empty() {
        forget(&engine.installation, session)?;
    }
    Ok(())
}

/// The native sessions that hold any of the session's conversations.
pub fn natives(store: &Store, session: &Session) -> Result<Vec<(Participant, Native)>> {
    let replicas =
        store.replicas_of(&session.id)?.into_iter().map(|it| (it.participant, it.native));
    let mut all = Vec::from_iter(
        replicas.filter(|(participant, native)| participant.modified(native).is_some()),
    );
    all.dedup();
    Ok(all)
}

/// Removes tandem's copy of a session, and leaves its native sessions alone. Returns the places in
/// tandem's folder that may still hold some of it.
pub fn forget(installation: &Installation, session: &Session) -> Result<Vec<PathBuf>> {
    let _lock = SessionLock::take(&installation.store, &session.id)?;
    for replica in installation.store.replicas_of(&session.id)? {
        let is_running = match replica.state {
            State::Scratch(_) => Lease::is_named_taken(&installation.store, &replica.native.id),
            _ => Lease::is_taken(&installation.store, &session.id, replica.participant),
        };
        ensure!(
            !is_running,
            Problem::busy(format!("tandem is running {} on this session", replica.participant))
                .advise("leave it first")
        );
    }
    let had_content = has_content(&installation.store, &session.id)?;
    let mut remains = worktrees_of(installation, session)?;
    traces::erase(installation, session)?;
    crate::setup::erase_loans(installation, session)?;
    crate::checkpoint::erase(installation, &session.id)?;
    erase(installation, &session.id)?;
    if had_content && installation.store.erase_free_space().is_err() {
        // That takes as much free disk as the database has.
        remains.push(installation.store.path().to_owned());
    }
    remains.extend(databases_set_aside(&installation.env, &session.id));
    Ok(remains)
}

/// The session's worktrees that tandem has made, and the files saved from removed ones. They hold
/// the user's work, so they stay.
fn worktrees_of(installation: &Installation, session: &Session) -> Result<Vec<PathBuf>> {
    let own_folder = resolved(&installation.env.tandem_home());
    let mut folders = installation.store.folders_of(session)?;
    let saved = folders.iter().flat_map(|folder| folder.ancestors()).map(worktree::saved_files);
    folders.extend(Vec::from_iter(saved));
    folders.retain(|folder| folder.starts_with(&own_folder) && folder.is_dir());
    folders.sort_unstable();
    folders.dedup();
    Ok(folders)
}

/// The copies that repairs have kept of damaged databases, as far as they know the session. They may
/// be all that is left of other sessions' turns, so they stay.
fn databases_set_aside(env: &Environment, id: &str) -> Vec<PathBuf> {
    let is_set_aside = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SET_ASIDE))
    };
    let knows_session = |path: &PathBuf| {
        let searcher = AhoCorasick::new([id]).ok();
        let file = File::open(path).ok();
        searcher.zip(file).is_none_or(|(it, file)| it.stream_find_iter(file).next().is_some())
    };
    entries(env.tandem_home()).filter(is_set_aside).filter(knows_session).collect()
}

/// The file that lists the forgotten sessions. It stands outside the database, so that no recovery
/// brings such a session back.
fn forgotten_list(env: &Environment) -> PathBuf {
    env.tandem_home().join("forgotten")
}

pub(super) fn erase(installation: &Installation, id: &str) -> Result<()> {
    installation.store.delete_session(id)?;
    sync::remove_locks(&installation.store, id);
    let path = forgotten_list(&installation.env);
    writeln!(private::open_to_append(&path)?, "{id}")
        .with_context(|| format!("cannot write to {}", path.display()))
}

/// The ids of the sessions that were removed on purpose.
pub fn forgotten(env: &Environment) -> Result<Vec<String>> {
    Ok(UserFile::read(&forgotten_list(env))?.text().lines().map(str::to_owned).collect())
}
