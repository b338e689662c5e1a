//! Has the session follow the mode and the folder that a replica tells of.
//!
//! Two questions decide that. Is the state new, or is an old record being read again? The replica's
//! [`Phase`](crate::store::Phase) answers, often only at the end of the read. And does this replica
//! speak for the session? Only the one that the user works in does.

use anyhow::Result;

use crate::conversation::Event;
use crate::harness::WorkingState;
use crate::store::{Replica, Session, Store};

/// The replica's harness has recorded a mode or a folder.
pub fn see(store: &Store, replica: &mut Replica, state: &WorkingState) -> Result<()> {
    let working = &mut replica.read.working;
    match state {
        WorkingState::Folder(folder) => {
            store.note_visit(&replica.session, folder)?;
            working.folder = Some(folder.clone());
        }
        // A carried restriction may be in no record, so an old record must not replace it.
        WorkingState::Mode(_) if working.is_restriction_carried => {}
        WorkingState::Mode(mode) => working.restriction = *mode,
    }
    if replica.read.phase.hold(state) { Ok(()) } else { follow(store, replica, state) }
}

/// The replica has repeated an event that the journal has.
pub fn see_old_event(store: &Store, replica: &mut Replica, event: &Event) -> Result<()> {
    replica.read.phase.see_old_event();
    // An old prompt shows that a fork's copy had only stalled, so the states that it ended with were
    // old too. Other events do not show that: one may be a call that tandem has closed. Nor does a
    // prompt in a faulty replica, where it may be part of an interrupted delivery.
    if !matches!(event, Event::Prompt(_)) || replica.state.fault().is_some() {
        return Ok(());
    }
    for state in replica.read.phase.take_displaced() {
        let session = store.session(&replica.session)?;
        if speaks_for(&session, replica, &state) {
            store.set_working_state(&session.id, &state)?;
        }
    }
    Ok(())
}

/// Takes a state as the replica's present one, and as the session's if the replica speaks for that.
pub fn follow(store: &Store, replica: &mut Replica, state: &WorkingState) -> Result<()> {
    if let WorkingState::Mode(restriction) = state {
        let working = &mut replica.read.working;
        working.restriction = *restriction;
        working.is_restriction_carried &= restriction.is_some();
    }
    let session = store.session(&replica.session)?;
    if !speaks_for(&session, replica, state) {
        return Ok(());
    }
    if replica.read.phase.is_copying() {
        replica.read.phase.note_displaced(match state {
            WorkingState::Mode(_) => WorkingState::Mode(session.restriction),
            WorkingState::Folder(_) => WorkingState::Folder(session.folder().to_owned()),
        });
    }
    store.set_working_state(&session.id, state)
}

/// Other replicas tell of states too: one that catches up with a rewind repeats its whole history.
fn speaks_for(session: &Session, replica: &Replica, state: &WorkingState) -> bool {
    let is_active = session.active == replica.participant;
    // A turn of `tandem run` has a mode of its own, but a folder that it moves to is the session's.
    let is_at_work = match state {
        WorkingState::Mode(_) => is_active && !replica.read.is_headless,
        WorkingState::Folder(_) => is_active || replica.read.is_headless,
    };
    is_at_work
        && replica.state.is_current()
        && replica.conversation == session.conversation
        && !replica.read.is_foreign
}
