//! Gives a session another name, or another folder.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::check_name;
use crate::checkpoint;
use crate::harness::{Title, TitleSource};
use crate::problem::Problem;
use crate::store::{Fault, Session};
use crate::sync::Engine;
use crate::sync::{self, Goal, Lease, Report, SessionLock, Targets};

/// Names the session. The name becomes its title in the harnesses' pickers too.
pub fn rename(engine: &Engine, session: &Session, name: &str) -> Result<Report> {
    if session.name.as_deref() != Some(name) {
        check_name(engine.store(), name)?;
    }
    // The sync first reads any title that a harness has given since, which would otherwise replace
    // this one.
    sync::sync_then(engine, &session.id, Goal::reading(), |_| {
        engine.store().set_name(&session.id, name)?;
        engine.store().set_title(
            session.conversation,
            &Title { text: name.to_owned(), source: TitleSource::User },
        )
    })?;
    let is_empty = engine.store().turn_count(&session.id)? == 0;
    sync::sync(engine, &session.id, if is_empty { Goal::reading() } else { Goal::default() })
}

/// Has the session go on in `folder`. Each harness gets a native session there, for its picker.
pub fn move_to(engine: &Engine, session: &Session, folder: &Path) -> Result<Report> {
    let found = engine.env().cwd.join(folder).canonicalize().ok().filter(|it| it.is_dir());
    let folder = found.with_context(|| {
        Problem::invalid(format!("{} is no folder", folder.display()))
            .advise("name the one that the project is in now")
    })?;
    let launches = SessionLock::against_launches(engine.store(), &session.id)?;
    ensure!(
        !Lease::is_any_taken(engine.store(), &session.id),
        Problem::busy("a harness is open on this session").advise("leave it first")
    );
    sync::sync_then(engine, &session.id, Goal::reading(), |_| {
        let old = session.folder().display();
        let new = folder.display();
        if session.folder() != folder {
            sync::amend::add_note(
                engine.store(),
                session,
                &format!("The project has moved from {old} to {new}."),
            )?;
        }
        for mut replica in engine.store().current_replicas(session.conversation)? {
            if replica.participant.folder(&replica.native).is_none_or(|it| it != folder) {
                replica.state.mark_faulty(Fault::ProjectMoved);
                engine.store().save_replica(&replica)?;
            }
        }
        checkpoint::note_move(engine.store(), session, &session.cwd, &folder)?;
        engine.store().set_project(&session.id, &folder)
    })?;
    drop(launches);
    sync::sync(engine, &session.id, Goal::entering(Targets::All))
}
