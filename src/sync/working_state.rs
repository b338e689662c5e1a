//! Has the session follow the mode and the folder that a replica tells of.
//!
//! Two questions decide that. Is the state new, or is an old record being read again? The ledger and
//! the replica's [`Phase`](crate::store::Phase) answer, often only at the end of the read. And does
//! this replica speak for the session? Only the one that the user works in does.

use anyhow::Result;

use crate::harness::{StateRecord, WorkingState};
use crate::store::{EndOfRead, Novelty, ReadKind, Replica, Session, Store};

/// The replica's harness has recorded a mode or a folder.
pub fn see(
    store: &Store,
    replica: &mut Replica,
    state: &WorkingState,
    record: StateRecord,
) -> Result<()> {
    let working = &mut replica.read.working;
    match state {
        WorkingState::Folder(folder) => store.note_visit(&replica.session, folder)?,
        // A carried restriction may be in no record, so an old record must not replace it.
        WorkingState::Mode(_) if working.is_restriction_carried => {}
        WorkingState::Mode(mode) => working.restriction = *mode,
    }
    let novelty = enter(store, replica, state, record)?;
    if replica.read.phase.see_state(state, novelty) {
        follow(store, replica, state)?;
    }
    Ok(())
}

/// Enters the record in the ledger.
fn enter(
    store: &Store,
    replica: &mut Replica,
    state: &WorkingState,
    record: StateRecord,
) -> Result<Novelty> {
    let last = match state {
        WorkingState::Mode(_) => &mut replica.read.working.last_mode,
        WorkingState::Folder(_) => &mut replica.read.working.last_folder,
    };
    let key = record.key(state, *last);
    *last = Some(key);
    let is_new = store.enter_key(replica.conversation, key, None)?;
    Ok(match record {
        StateRecord::Named(_) if is_new => Novelty::New,
        StateRecord::Named(_) => Novelty::Old,
        StateRecord::Unnamed { .. } if is_new => Novelty::Unlike,
        StateRecord::Unnamed { .. } => Novelty::Alike,
    })
}

/// Follows the states that a rescan or a fork has held back. Call once it is known whether the
/// replica is faulty.
pub fn finish_read(store: &Store, replica: &mut Replica, end: &mut EndOfRead) -> Result<()> {
    if end.kind == ReadKind::Live {
        return Ok(());
    }
    // This read has entered every record that the ledger lacked.
    let was_ledger_incomplete = std::mem::take(&mut replica.read.working.is_ledger_incomplete);
    // Damage to one record changes the keys of the unnamed ones after it, up to the next id.
    let is_damaged = replica.state.fault().is_some() && !end.has_new_id;
    // An old fork that tandem meets for the first time has records that are unread, but not recent.
    if was_ledger_incomplete || is_damaged || replica.read.doubts.is_old_copy {
        end.doubt_states();
    }
    end.states.iter().try_for_each(|state| follow(store, replica, state))
}

/// Takes a state as the replica's present one, and as the session's if the replica speaks for that.
fn follow(store: &Store, replica: &mut Replica, state: &WorkingState) -> Result<()> {
    if let WorkingState::Mode(restriction) = state {
        let working = &mut replica.read.working;
        working.restriction = *restriction;
        working.is_restriction_carried &= restriction.is_some();
    }
    let session = store.session(&replica.session)?;
    // A harness reports a carried restriction as whichever of its own modes stands in for that.
    let is_stand_in = matches!(state, WorkingState::Mode(Some(_)))
        && replica.read.working.is_restriction_carried
        && session.restriction.is_some();
    if is_stand_in || !speaks_for(&session, replica, state) {
        return Ok(());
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
