//! Has a launch go on in the conversation's mode, and says what the user should know of that.

use anyhow::{Context, Result};

use crate::harness::{Program, Restriction, WorkingState};
use crate::participant::Participant;
use crate::store::Session;
use crate::store::Store;
use crate::sync;

pub fn restriction_note(restriction: Restriction) -> String {
    format!("the conversation is in {restriction} mode")
}

/// Has an interface start in the conversation's mode, and returns a note for the user if that restricts
/// it. Call it once the replica is claimed and the program has the user's arguments.
pub fn carry_mode(
    store: &Store,
    session: &Session,
    participant: Participant,
    program: &mut Program,
    is_in_editor: bool,
) -> Result<Option<String>> {
    let Some(restriction) = session.restriction else {
        let asked = participant.spec().modes.and_then(|modes| modes.asked_for(&program.args));
        match asked {
            Some(_) => store.set_working_state(&session.id, &WorkingState::Mode(asked))?,
            None => {
                lift(store, session, participant, program)?;
                record_lift(store, session, participant)?;
            }
        }
        return Ok(None);
    };
    let why = restriction_note(restriction);
    let modes = participant.spec().modes;
    let modes = modes.with_context(|| format!("{why}, which {participant} cannot keep to"))?;
    let own =
        store.replica_in(&session.id, participant)?.and_then(|it| it.read.working.restriction);
    modes.restrict(program, own)?;
    // The harness may stay in the restricted mode at its next start without having recorded that mode.
    // So tandem notes it, in order to lift it again.
    sync::update_replica(store, &session.id, participant, |replica| {
        replica.read.working.is_restriction_carried |= own.is_none();
        replica.read.working.restriction.get_or_insert(Restriction::ReadOnly);
    })?;
    if own.is_some() {
        return Ok(None);
    }
    let way_out = match participant.spec().adapter {
        Some(adapter) if is_in_editor => adapter.way_out(),
        _ => modes.way_out(),
    };
    Ok(Some(format!("{why}; {way_out} lifts that")))
}

/// Frees the participant of a restriction that was not its own, or that the user has lifted.
pub fn lift(
    store: &Store,
    session: &Session,
    participant: Participant,
    program: &mut Program,
) -> Result<()> {
    let replica = store.replica_in(&session.id, participant)?;
    let replica = replica
        .filter(|it| session.restriction.is_none() || it.read.working.is_restriction_carried);
    match (participant.spec().modes, replica) {
        (Some(modes), Some(replica)) if let Some(own) = replica.read.working.restriction => {
            modes.lift(program, &replica.native, own)
        }
        _ => Ok(()),
    }
}

/// Only for a session with no restriction, since the record is read back as the user's own lift.
fn record_lift(store: &Store, session: &Session, participant: Participant) -> Result<()> {
    match (participant.spec().modes, store.replica_in(&session.id, participant)?) {
        (Some(modes), Some(replica)) if replica.read.working.restriction.is_some() => {
            modes.record_lift(&replica.native)
        }
        _ => Ok(()),
    }
}

pub fn lost_folder_note(session: &Session) -> Option<String> {
    let gone = session.moved_to.as_ref().filter(|folder| *folder != session.folder())?;
    Some(format!("{} is gone; the work goes on in {}", gone.display(), session.cwd.display()))
}
