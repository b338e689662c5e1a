//! Gives a session another name, or another folder.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::check_name;
use crate::checkpoint;
use crate::harness::{Title, TitleSource};
use crate::host::Host;
use crate::store::{Fault, Session};
use crate::sync::{self, Goal, Lease, Report, SessionLock, Targets};

/// The name becomes its title too.
pub fn rename(host: &Host, session: &Session, name: &str) -> Result<Report> {
    if session.name.as_deref() != Some(name) {
        check_name(host, name)?;
    }
    // The sync first reads any title that a harness has given since, which would otherwise replace this one.
    sync::sync_then(host, &session.id, Goal::reading(), |_| {
        host.store.set_name(&session.id, name)?;
        host.store.set_title(
            session.conversation,
            &Title { text: name.to_owned(), source: TitleSource::User },
        )
    })?;
    let is_empty = host.store.turn_count(&session.id)? == 0;
    sync::sync(host, &session.id, if is_empty { Goal::reading() } else { Goal::default() })
}

/// Has the session go on in `folder`. Each harness gets a native session there, for its picker.
pub fn move_to(host: &Host, session: &Session, folder: &Path) -> Result<Report> {
    let found = host.env.cwd.join(folder).canonicalize().ok().filter(|it| it.is_dir());
    let folder = found.with_context(|| {
        format!("{} is no folder; name the one that the project is in now", folder.display())
    })?;
    let launches = SessionLock::against_launches(host, &session.id)?;
    ensure!(
        !Lease::is_any_taken(host, &session.id),
        "a harness is open on this session; leave it first"
    );
    sync::sync_then(host, &session.id, Goal::reading(), |_| {
        let old = session.folder().display();
        let new = folder.display();
        if session.folder() != folder {
            sync::amend::add_note(
                &host.store,
                session,
                &format!("The project has moved from {old} to {new}."),
            )?;
        }
        for mut replica in host.store.current_replicas(session.conversation)? {
            if replica.participant.folder(&replica.native).is_none_or(|it| it != folder) {
                replica.state.mark_faulty(Fault::ProjectMoved);
                host.store.save_replica(&replica)?;
            }
        }
        checkpoint::note_move(host, session, &session.cwd, &folder)?;
        host.store.set_project(&session.id, &folder)
    })?;
    drop(launches);
    sync::sync(host, &session.id, Goal::entering(Targets::All))
}
