//! Where a scratch replica's history gets its cache breakpoint.
//!
//! Each question to a colleague or a reviewer is asked on a new scratch replica. A harness sets its
//! own breakpoint after the question, where no later request shares the prefix. So tandem sets one
//! in the history.
//!
//! That one breakpoint both finds the last question's prefix and stores the next, and it finds only
//! what lies shortly before it. It therefore stays near the last one for as long as that saves more
//! than a new start at the conversation's end would.

use anyhow::Result;
use jiff::Timestamp;

use super::{Engine, catch_up_journal, update_replica};
use crate::harness::{Breakpoint, Program};
use crate::participant::Participant;
use crate::store::{CachedPrefix, ConversationId, Kind, Replica, Seq, Session, Store};

/// A provider looks back 20 positions. An event takes two at most, and the rest is for an encoder
/// that has had to mark an earlier event than it was asked to.
const REACH_EVENTS: usize = 7;
/// A shorter history is not worth a breakpoint.
const LEAST_TOKENS: u64 = 2000;

/// Chooses the prefix to cache for the participant's next scratch replica, and remembers it.
pub fn place(
    engine: &Engine,
    session: &Session,
    participant: Participant,
    program: &Program,
) -> Result<Option<CachedPrefix>> {
    let Some(lifetime) = participant.spec().cache_lifetime.and_then(|of| of(program)) else {
        return Ok(None);
    };
    let store = engine.store();
    let conversation = session.conversation;
    // The sync that fills the replica reports whatever fails here.
    catch_up_journal(engine, &session.id);
    let head = store.head(conversation)?;
    if !has_tokens(store, conversation, head, LEAST_TOKENS)? {
        return Ok(None);
    }
    let now = Timestamp::now();
    let own_side = store.current_replica(conversation, participant)?;
    let through = match own_side.and_then(|side| side.context.scratch_prefix) {
        Some(last) if last.is_warm(now) => near(store, conversation, last.through)?.unwrap_or(head),
        _ => head,
    };
    let prefix = CachedPrefix { through, lifetime, at: now };
    update_replica(store, &session.id, participant, |side| {
        side.context.scratch_prefix = Some(prefix);
    })?;
    Ok(Some(prefix))
}

/// The furthest event from which a provider finds the prefix that ends at `last`. `None` if that
/// prefix is no longer sent, or is the smaller part of the history.
fn near(store: &Store, conversation: ConversationId, last: Seq) -> Result<Option<Seq>> {
    if store.header(last)?.is_discarded {
        return Ok(None);
    }
    let mut later = Vec::new();
    for header in store.backwards(conversation, Seq::MAX) {
        let header = header?;
        if header.seq <= last {
            break;
        }
        if header.kind == Kind::Compaction {
            return Ok(None);
        }
        later.push(header);
    }
    let later_tokens = later.iter().map(|header| header.tokens).sum();
    if !has_tokens(store, conversation, last, later_tokens)? {
        return Ok(None);
    }
    Ok(later.iter().rev().take(REACH_EVENTS).next_back().map(|header| header.seq))
}

/// Whether the events up to `through` have that many tokens, from the last compaction on.
fn has_tokens(
    store: &Store,
    conversation: ConversationId,
    through: Seq,
    wanted: u64,
) -> Result<bool> {
    let mut tokens = 0;
    for header in store.backwards(conversation, through) {
        let header = header?;
        tokens += header.tokens;
        if tokens >= wanted || header.kind == Kind::Compaction {
            break;
        }
    }
    Ok(tokens >= wanted)
}

/// The breakpoint of the append that takes the replica's cursor to `end`, if it has one.
///
/// A lasting replica gets none: its breakpoints would add up to more than a request may have.
pub(super) fn in_append(store: &Store, replica: &Replica, end: Seq) -> Result<Option<Breakpoint>> {
    match replica.context.scratch_prefix {
        Some(CachedPrefix { through, lifetime, .. })
            if replica.state.is_scratch() && replica.cursor < through && through <= end =>
        {
            Ok(Some(Breakpoint { event: store.header(through)?.key, lifetime }))
        }
        _ => Ok(None),
    }
}
