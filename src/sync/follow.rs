//! Follows the user to another native session: after `/clear`, a fork or `/resume`.

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::{Goal, SessionLock, sync};
use crate::harness::{Decoded, Native, Transcript};
use crate::participant::Participant;
use crate::problem::Problem;
use crate::store::{ConversationId, Kind, Replica, Seq, State, Store};
use crate::sync::Engine;

/// The session that has `native` already, or else `session`.
pub fn destination(
    store: &Store,
    session: &str,
    participant: Participant,
    native: &Native,
) -> Result<String> {
    Ok(store
        .replica_for(participant, &native.id)?
        .map_or_else(|| session.to_owned(), |known| known.session))
}

/// Makes `native` the harness's current replica in the session that [`destination`] gave.
pub fn follow(
    engine: &Engine,
    session: &str,
    participant: Participant,
    native: &Native,
) -> Result<()> {
    let store = engine.store();
    sync(engine, session, Goal::reading())?;
    let _lock = SessionLock::take(engine.store(), session)?;
    let known = store.replica_for(participant, &native.id)?;
    if let Some(other) = known.as_ref().map(|it| it.participant).filter(|it| *it != participant) {
        bail!(
            Problem::refused(format!("that native session is {other}'s"))
                .advise(format!("go back with /resume, and switch to {other} for it"))
        );
    }
    let related = if known.is_none() {
        related_conversation(engine.store(), session, participant, native)?
    } else {
        None
    };
    store.write(|| {
        if let Some(folder) = participant.folder(native) {
            store.note_visit(session, &folder)?;
        }
        let conversation = match (known, related) {
            (Some(known), _) => return_to(store, known)?,
            (None, Some(conversation)) => {
                let mut fork = succeed(store, conversation, participant, native)?;
                fork.read.doubts.is_old_copy = predates_last_turn(store, &fork)?;
                store.save_replica(&fork)?;
                conversation
            }
            (None, None) => {
                let conversation = store.start_conversation(session)?;
                store.add_replica(conversation, participant, native, State::Current)?.conversation
            }
        };
        tracing::info!("{session} {participant} has moved to its session {}", native.id);
        store.set_conversation(session, conversation)?;
        store.note_use(session, participant)
    })
}

/// Follows a harness that has itself moved the conversation on, and says whether it had.
pub fn continuation(store: &Store, replica: &Replica, transcript: &dyn Transcript) -> Result<bool> {
    let Some(id) = transcript.end().continued_in else { return Ok(false) };
    if !replica.state.is_current() || store.replica_with_native_id(&id)?.is_some() {
        return Ok(false);
    }
    let Some(found) = replica.participant.locate(&id, None) else { return Ok(false) };
    let native = Native { id, path: found.into_path() };
    succeed(store, replica.conversation, replica.participant, &native).map(|_| true)
}

/// Puts a fork in the place of the harness's current replica.
pub fn succeed(
    store: &Store,
    conversation: ConversationId,
    participant: Participant,
    native: &Native,
) -> Result<Replica> {
    store.write(|| {
        let before = store.current_replica(conversation, participant)?;
        let mut fork = store.add_replica(conversation, participant, native, State::Current)?;
        if let Some(before) = before {
            fork.cursor = before.cursor;
            fork.succeeds = Some(before.id);
            fork.read = before.read.for_fork();
        }
        store.save_replica(&fork).map(|()| fork)
    })
}

/// Whether the fork's file is older than the last prompt. If so, the user did not make the fork in
/// order to rewind that prompt.
fn predates_last_turn(store: &Store, fork: &Replica) -> Result<bool> {
    let last = store.last_of(fork.conversation, Kind::Prompt, Seq::MAX)?;
    let made = fork.participant.created(&fork.native).and_then(|at| Timestamp::try_from(at).ok());
    Ok(last.zip(made).is_some_and(|(last, made)| made < last.at))
}

fn return_to(store: &Store, mut replica: Replica) -> Result<ConversationId> {
    if replica.state.is_retired() {
        let before = store.current_replica(replica.conversation, replica.participant)?;
        store.retire(replica.conversation, replica.participant)?;
        // A replica that tandem replaced lacks the later turns, but going back to it does not rewind
        // them. It does if the replica holds a branch that the user had left.
        replica.read.doubts.is_old_copy =
            replica.state.fault().is_some() && store.held_but_discarded(&replica)?.is_empty();
        replica.state = State::Current;
        replica.succeeds = before.map(|before| before.id);
        store.save_replica(&replica)?;
        let regained = replica.read.phase.come_back();
        super::branches::finish_succession(store, &mut replica, regained)?;
        store.save_replica(&replica)?;
    }
    Ok(replica.conversation)
}

/// The conversation that the native session shares its first records with, if any.
fn related_conversation(
    store: &Store,
    session: &str,
    participant: Participant,
    native: &Native,
) -> Result<Option<ConversationId>> {
    let mut decoded = Vec::new();
    participant.open(native, None)?.read(&mut decoded)?;
    let events = decoded.iter().filter_map(|decoded| match decoded {
        Decoded::Event(found) => Some(found.copy_of.unwrap_or(found.key)),
        _ => None,
    });
    let keys: Vec<_> = events.take(20).collect();
    for conversation in store.conversations(session)?.into_iter().rev() {
        for &key in &keys {
            if store.look_up(conversation, key)?.is_some() {
                return Ok(Some(conversation));
            }
        }
    }
    Ok(None)
}
