//! Has the conversation follow the mode and the folder that a replica tells of.

use std::mem::{discriminant, replace, take};

use anyhow::Result;

use crate::conversation::Event;
use crate::harness::{Restriction, WorkingState};
use crate::store::{Replica, Store, Unconfirmed};

/// A fork has been read before, and has copied nothing since.
fn is_after_copy(replica: &Replica) -> bool {
    let read = &replica.read;
    !read.is_rescanning && replica.succeeds.is_none() && !read.unconfirmed.has_old_event
}

/// A rescan and a fork's copy tell of old states again.
fn is_rereading(replica: &Replica) -> bool {
    replica.read.is_rescanning || replica.read.is_fork_unfinished
}

pub fn see(store: &Store, replica: &mut Replica, state: WorkingState) -> Result<()> {
    if let WorkingState::Folder(folder) = &state {
        store.note_visit(&replica.session, folder)?;
    }
    if !is_rereading(replica) && replica.read.unconfirmed.states.is_empty() {
        return follow(store, replica, &state);
    }
    let read = &mut replica.read;
    if let (WorkingState::Mode(mode), false) = (&state, read.is_restriction_carried) {
        read.restriction = *mode;
    }
    read.unconfirmed.states.retain(|earlier| discriminant(earlier) != discriminant(&state));
    read.unconfirmed.states.push(state);
    Ok(())
}

/// What stands before an old event is old too.
pub fn see_old_event(replica: &mut Replica) {
    if is_rereading(replica) {
        let mode_before = replica.read.unconfirmed.mode_before;
        replica.read.unconfirmed =
            Unconfirmed { mode_before, has_old_event: true, ..Unconfirmed::default() };
    }
}

/// Only a prompt vouches for a lift that stands between the old events and the new.
pub fn see_new_event(replica: &mut Replica, event: &Event) {
    if is_rereading(replica) && !replace(&mut replica.read.unconfirmed.has_new_event, true) {
        let is_vouched_for = matches!(event, Event::Prompt(_)) || is_after_copy(replica);
        let states = &mut replica.read.unconfirmed.states;
        if !is_vouched_for && last_mode(states).is_none() {
            states.retain(|state| matches!(state, WorkingState::Folder(_)));
        }
    }
}

/// The replica has been read to its end. With no new event, a lift may be an old one.
pub fn confirm(store: &Store, replica: &mut Replica) -> Result<()> {
    let is_news = replica.read.unconfirmed.has_new_event || is_after_copy(replica);
    let Unconfirmed { mut states, mode_before, .. } = take(&mut replica.read.unconfirmed);
    if !is_news {
        let added = last_mode(&states).filter(|mode| Some(*mode) != mode_before);
        // A harness may change its folder by a fork.
        let is_fork = !replica.read.is_rescanning;
        states.retain(|state| is_fork && matches!(state, WorkingState::Folder(_)));
        states.extend(added.map(|mode| WorkingState::Mode(Some(mode))));
    }
    states.iter().try_for_each(|state| follow(store, replica, state))
}

fn last_mode(states: &[WorkingState]) -> Option<Restriction> {
    states.iter().rev().find_map(|state| match state {
        WorkingState::Mode(mode) => Some(*mode),
        WorkingState::Folder(_) => None,
    })?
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
