//! Keeps a replica's tree on the branch that its harness is on, after a rewind or in a fork.
//!
//! Whether the journal follows is for [`super::proof`] to say. Nothing is deleted: an event that
//! the user left behind is only flagged as discarded.

use anyhow::Result;

use super::proof::{self, Retreat};
use crate::harness::{Branch, Sign};
use crate::store::{Fault, Kind, Node, Place, Replica, Seq, Store};

/// Continues the replica from `target`. The journal may follow only if the branch `is_news`, as
/// opposed to a rewind that tandem delivered or one that is being read a second time.
pub fn move_tip(
    store: &Store,
    replica: &mut Replica,
    target: Place,
    branch: &Branch,
    is_news: bool,
) -> Result<()> {
    let mut returning = Vec::new();
    let mut junction = target;
    while let Some(node) = store.node(junction)?.filter(|node| !node.is_held) {
        junction = node.previous;
        returning.push(node);
    }
    let leaving = store.held_after(replica, junction)?;
    if !branch.may_split_turn && returning.is_empty() && !starts_with_request(store, &leaving)? {
        return note_detour(store, replica, target, false);
    }
    for node in &leaving {
        store.set_held(node.place, false)?;
        let header = store.header(node.seq)?;
        if branch.sign == Sign::KeepsTurns {
            replica.context.subtract_unsent(&header);
        } else {
            replica.context.subtract(&header);
        }
    }
    for node in &returning {
        store.set_held(node.place, true)?;
    }
    replica.read.tip = target;
    if !is_news {
        return Ok(());
    }
    let doubts = &replica.read.doubts;
    let was_skipped = |node: &Node| {
        [&doubts.skipped, &doubts.unconfirmed].iter().any(|it| it.contains(&node.seq))
    };
    let sign = match branch.sign {
        // Two windows take turns, and each goes on from its own last record.
        Sign::Prompt | Sign::PromptBeforeRecord if returning.iter().any(was_skipped) => Sign::None,
        Sign::Prompt if branch.from.is_none() && !starts_without_parent(&leaving) => Sign::None,
        sign => sign,
    };
    let retreat = Retreat { left: only_in(&leaving, &returning), sign, at: branch.at };
    let before = replica.clone();
    if proof::judge(store, &before, replica, retreat)? {
        revive(store, replica, returning.iter().map(|node| node.seq))?;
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

/// A prompt with no parent takes the place of the first one only if that had none either.
/// Otherwise its harness has started afresh in the same file.
fn starts_without_parent(leaving: &[Node]) -> bool {
    leaving.iter().find_map(|node| node.anchor.as_deref()) == Some("")
}

/// The events of `nodes` that `others` do not hold too.
fn only_in(nodes: &[Node], others: &[Node]) -> Vec<Seq> {
    let events = nodes.iter().map(|node| node.seq);
    events.filter(|&seq| others.iter().all(|other| other.seq != seq)).collect()
}

/// The harness has gone on from `from` unasked. Nothing is discarded for that: a replica that has
/// passed over a turn or its answer is damaged.
pub fn note_detour(
    store: &Store,
    replica: &mut Replica,
    from: Place,
    is_mid_turn: bool,
) -> Result<()> {
    let passed = store.held_after(replica, from)?;
    if let Some(first_turn) = passed.iter().position(|node| node.anchor.is_some()) {
        replica.state.mark_faulty(Fault::Detour);
        replica.read.doubts.skipped.extend(passed[first_turn..].iter().map(|node| node.seq));
        return Ok(());
    }
    for node in &passed {
        if !is_mid_turn && store.header(node.seq)?.kind == Kind::Answer {
            replica.state.mark_faulty(Fault::Detour);
        }
    }
    Ok(())
}

/// Call on a compaction. If the detour passed over an answer but no turn, a rebuild would gain
/// nothing: the summary stands for that answer in a new replica too.
pub fn forget_detour(replica: &mut Replica) {
    if replica.read.doubts.skipped.is_empty() {
        replica.state.clear_fault(&Fault::Detour);
    }
}

/// Makes the conversation what a replica holds, once the user has moved to it and it has been read.
/// `regained` are the discarded events that a fork's copy has turned out to hold.
pub fn finish_succession(store: &Store, replica: &mut Replica, regained: Vec<Seq>) -> Result<()> {
    let mut still_held = Vec::new();
    for seq in regained {
        if store.holds(replica, seq)? {
            still_held.push(seq);
        }
    }
    revive(store, replica, still_held.into_iter())?;
    let Some(before) = replica.succeeds.take() else { return Ok(()) };
    let before = store.replica(before)?;
    // What the fork lacks before the last shared event was compacted away, and not rewound.
    let leaving = store.held_after(&before, store.last_shared(&before, replica)?)?;
    let returning = store.held_but_discarded(replica)?;
    let is_old_copy = std::mem::take(&mut replica.read.doubts.is_old_copy);
    let retreat = Retreat {
        left: only_in(&leaving, &returning),
        sign: if is_old_copy { Sign::None } else { Sign::Record },
        at: None,
    };
    if proof::judge(store, &before, replica, retreat)? {
        revive(store, replica, returning.iter().map(|node| node.seq))?;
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
