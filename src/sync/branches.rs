//! Makes the journal follow the user when they rewind, or move to a fork of the conversation.
//!
//! Nothing is deleted: an event that the user left behind is only flagged as discarded.

use anyhow::Result;

use crate::store::{Kind, Node, Place, Replica, Seq, Store};

const DETOUR: &str = "its harness would resume it without some of its turns";

/// Continues the replica from `target`. The journal follows only if that `is_users_wish`, as
/// opposed to a rewind that tandem delivered or one that is being read a second time.
pub fn move_tip(
    store: &Store,
    replica: &mut Replica,
    target: Place,
    is_certain: bool,
    is_users_wish: bool,
) -> Result<()> {
    let (mut returning, mut junction) = (Vec::new(), target);
    while let Some(node) = store.node(junction)?.filter(|node| !node.is_held) {
        junction = node.previous;
        returning.push(node);
    }
    let leaving = store.held_after(replica, junction)?;
    if !is_certain && returning.is_empty() && !starts_with_request(store, &leaving)? {
        return note_detour(store, replica, target, false);
    }
    for node in &leaving {
        store.set_held(node.place, false)?;
        replica.context.subtract(&store.header(node.seq)?);
    }
    returning.iter().try_for_each(|node| store.set_held(node.place, true))?;
    replica.read.tip = target;
    if is_users_wish {
        leave(store, replica, replica, &leaving, &returning)?;
    }
    Ok(())
}

/// A user goes back to just before a request. Within a turn, records fan out for other reasons.
fn starts_with_request(store: &Store, leaving: &[Node]) -> Result<bool> {
    for node in leaving.iter().take_while(|node| node.anchor.is_none()) {
        match store.header(node.seq)?.kind {
            Kind::Answer | Kind::Tool => return Ok(false),
            Kind::Prompt => break,
            _ => {}
        }
    }
    Ok(leaving.iter().any(|node| node.anchor.is_some()))
}

/// The harness has gone on from `from` unasked. Nothing is discarded for that: a replica that has
/// passed over a turn or its answer is damaged.
pub fn note_detour(
    store: &Store,
    replica: &mut Replica,
    from: Place,
    is_mid_turn: bool,
) -> Result<()> {
    for node in store.held_after(replica, from)? {
        if node.anchor.is_some() || (!is_mid_turn && store.header(node.seq)?.kind == Kind::Answer) {
            replica.state.mark_faulty(DETOUR);
            break;
        }
    }
    Ok(())
}

/// After a compaction, a rebuilt replica would not have those turns either.
pub fn forget_detour(replica: &mut Replica) {
    replica.state.clear_fault(DETOUR);
}

/// Once a replica that the user moved to has been read, the conversation is what it holds.
pub fn finish_succession(store: &Store, replica: &mut Replica) -> Result<()> {
    let mut regained = Vec::new();
    for seq in std::mem::take(&mut replica.read.regained) {
        regained.extend(store.holds(replica, seq)?.then_some(seq));
    }
    revive(store, replica, regained.into_iter())?;
    let Some(before) = replica.succeeds.take() else { return Ok(()) };
    let before = store.replica(before)?;
    // What it lacks before the fork was compacted away, not left behind.
    let leaving = store.held_after(&before, store.last_shared(&before, replica)?)?;
    leave(store, &before, replica, &leaving, &store.held_but_discarded(replica)?)
}

/// Discards what `before` held on the branch left, and revives the one that `now` is on.
fn leave(
    store: &Store,
    before: &Replica,
    now: &Replica,
    leaving: &[Node],
    returning: &[Node],
) -> Result<()> {
    let mut left: Vec<Seq> = leaving.iter().map(|node| node.seq).collect();
    left.retain(|&seq| returning.iter().all(|node| node.seq != seq));
    discard(store, before, now, left)?;
    revive(store, now, returning.iter().map(|node| node.seq))
}

/// Discards the events that `before` held, and what a digest among them stood for.
pub fn discard(store: &Store, before: &Replica, now: &Replica, mut left: Vec<Seq>) -> Result<()> {
    if let Some(&first) = left.iter().min() {
        left.extend(store.passed_over(before, now, first)?);
        store.note_divergence(now.conversation, Some(now.id), first)?;
    }
    for seq in left {
        store.set_discarded(seq, true)?;
        store.release(now, seq)?;
    }
    Ok(())
}

fn revive(store: &Store, replica: &Replica, events: impl Iterator<Item = Seq>) -> Result<()> {
    let mut first = None;
    for seq in events {
        if store.set_discarded(seq, false)? {
            first = Some(seq.min(first.unwrap_or(seq)));
        }
    }
    first.map_or(Ok(()), |first| store.note_revival(replica.conversation, Some(replica.id), first))
}
