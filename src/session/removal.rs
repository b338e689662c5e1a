//! Removes a session that the user names, and the native ones in which nothing was said.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::traces;
use crate::harness::Native;
use crate::host::Host;
use crate::participant::Participant;
use crate::platform::private;
use crate::platform::user_file::UserFile;
use crate::store::{Replica, Session, State};
use crate::sync::{self, Goal, Lease, SessionLock};

/// More unknown records than this may be turns in a newer harness's format.
const MOST_BOOKKEEPING: u64 = 12;

/// Any doubt counts against it.
pub(super) fn is_empty(host: &Host, session: &Session) -> Result<bool> {
    Ok(sync::catch_up_journal(host, &session.id).is_empty() && !has_content(host, &session.id)?)
}

fn has_content(host: &Host, id: &str) -> Result<bool> {
    Ok(host.store.turn_count(id)? > 0 || host.store.quarantine_count(id)? > 0)
}

/// If nothing was said in the session, removes its native sessions. Entering it makes new ones.
pub fn clear_if_empty(host: &Host, id: &str) -> Result<()> {
    let (session, _launches) = (host.store.session(id)?, SessionLock::against_launches(host, id)?);
    sync::sync_then(host, id, Goal::reading(), |report| {
        let replicas = host.store.replicas_of(id)?;
        let is_in_doubt = |it: &Replica| {
            it.read.skipped_records > MOST_BOOKKEEPING || sync::holder(host, it).is_some()
        };
        if report.problems().next().is_some()
            || has_content(host, id)?
            || replicas.iter().any(is_in_doubt)
        {
            return Ok(());
        }
        for Replica { id, participant, native, .. } in replicas {
            participant.harness.remove(&host.program_in(participant, &session)?, &native)?;
            host.store.delete_replica(id)?;
        }
        Ok(())
    })
    .map(drop)
}

/// The native sessions that hold any of it.
pub fn natives(host: &Host, session: &Session) -> Result<Vec<(Participant, Native)>> {
    let replicas =
        host.store.replicas_of(&session.id)?.into_iter().map(|it| (it.participant, it.native));
    let mut all = Vec::from_iter(
        replicas.filter(|(participant, native)| participant.modified(native).is_some()),
    );
    all.dedup();
    Ok(all)
}

/// Removes tandem's copy of a session, and leaves its native sessions alone.
pub fn forget(host: &Host, session: &Session) -> Result<()> {
    let _lock = SessionLock::take(host, &session.id)?;
    for replica in host.store.replicas_of(&session.id)? {
        let is_running = match replica.state {
            State::Scratch(_) => Lease::is_named_taken(host, &replica.native.id),
            _ => Lease::is_taken(host, &session.id, replica.participant),
        };
        ensure!(
            !is_running,
            "tandem is running {} on this session; leave it first",
            replica.participant
        );
    }
    traces::erase(host, session)?;
    crate::checkpoint::erase(host, &session.id)?;
    erase(host, &session.id)
}

/// The list stands outside the database, so that no recovery brings such a session back.
fn forgotten_list(host: &Host) -> PathBuf {
    host.env.tandem_home().join("forgotten")
}

pub(super) fn erase(host: &Host, id: &str) -> Result<()> {
    host.store.delete_session(id)?;
    sync::remove_locks(host, id);
    let path = forgotten_list(host);
    writeln!(private::open_to_append(&path)?, "{id}")
        .with_context(|| format!("cannot write to {}", path.display()))
}

/// The ids of the sessions that were removed on purpose.
pub fn forgotten(host: &Host) -> Result<Vec<String>> {
    Ok(UserFile::read(&forgotten_list(host))?.text().lines().map(str::to_owned).collect())
}
