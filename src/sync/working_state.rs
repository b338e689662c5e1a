//! Has the conversation follow the mode and the folder that a replica tells of.

use std::mem::take;

use anyhow::Result;

use crate::harness::WorkingState;
use crate::store::{ReadState, Replica, Store};

/// A rescan and a fork tell of old states again, so there the events around one decide.
fn is_rereading(read: &ReadState) -> bool {
    read.is_rescanning || read.is_fork_unfinished
}

pub fn see(store: &Store, replica: &mut Replica, state: WorkingState) -> Result<()> {
    if let WorkingState::Folder(folder) = &state {
        store.note_visit(&replica.session, folder)?;
    }
    let read = &mut replica.read;
    if !is_rereading(read) && read.unconfirmed.states.is_empty() {
        return follow(store, replica, &state);
    }
    if let (WorkingState::Mode(mode), false) = (&state, read.is_restriction_carried) {
        read.restriction = *mode;
    }
    read.unconfirmed.states.push(state);
    Ok(())
}

/// What stands before an old event is old too.
pub fn see_event(read: &mut ReadState, is_new: bool) {
    if is_rereading(read) {
        read.unconfirmed.has_new_event = is_new;
        read.unconfirmed.states.retain(|_| is_new);
    }
}

/// The replica has been read to its end.
pub fn confirm(store: &Store, replica: &mut Replica) -> Result<()> {
    let read = &mut replica.read;
    let (mut states, before) = (take(&mut read.unconfirmed.states), read.unconfirmed.mode_before);
    if !take(&mut read.unconfirmed.has_new_event) {
        // A carried restriction may have left no record, and a damaged file may have lost its own.
        let can_lift = !read.is_restriction_carried && replica.state.fault().is_none();
        let last = states.iter().rev().find_map(|state| match state {
            WorkingState::Mode(mode) => Some(*mode),
            WorkingState::Folder(_) => None,
        });
        let change = last.filter(|mode| *mode != before && (mode.is_some() || can_lift));
        states = Vec::from_iter(change.map(WorkingState::Mode));
    }
    states.iter().try_for_each(|state| follow(store, replica, state))?;
    replica.read.unconfirmed.mode_before = replica.read.restriction;
    Ok(())
}

/// Only where the user works does it hold for the conversation: a replica that catches up with a
/// rewind, say, tells its whole history again.
fn follow(store: &Store, replica: &mut Replica, state: &WorkingState) -> Result<()> {
    let Replica { read, session, participant, conversation, .. } = replica;
    let now = store.session(session)?;
    let is_followed = match state {
        WorkingState::Mode(restriction) => {
            read.restriction = *restriction;
            read.is_restriction_carried &= restriction.is_some();
            now.active == *participant && !read.is_headless
        }
        WorkingState::Folder(_) => now.active == *participant || read.is_headless,
    };
    let is_news = now.conversation == *conversation && !read.is_foreign;
    if is_followed && is_news && replica.state.is_current() {
        store.set_working_state(&now.id, state)?;
    }
    Ok(())
}
