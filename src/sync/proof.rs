//! The one place where what a harness has written discards a turn.
//!
//! A native history can lose turns for many reasons: a second window that never saw them, a backup
//! that was put back, another tool's records. Only one reason, the user's rewind, may take them from
//! the other sides too. So a turn is discarded only on proof, which has two parts:
//!
//! 1. The harness shows the loss in the way that it shows its own rewinds. Its decoder says so with
//!    a [`Sign`].
//! 2. The program that went back had loaded the turn. [`super::sightings`] notes which of the
//!    harness's open programs have missed which turns.
//!
//! Any other loss is damage. The journal keeps the turns, and the replica is rebuilt from it.

use std::collections::HashSet;

use anyhow::Result;
use jiff::Timestamp;

use super::sightings;
use crate::conversation::Key;
use crate::harness::Sign;
use crate::store::{Fault, Header, Replica, Seq, Sighting, Store};

/// A replica has left events behind.
pub struct Retreat {
    /// The events that were left behind, in the replica's order.
    pub left: Vec<Seq>,
    pub sign: Sign,
    /// When the harness wrote the sign, if it says.
    pub at: Option<Timestamp>,
}

/// Discards as much of what `before` held as the user has provably rewound, and says whether that
/// was all. `now` is where the conversation goes on: the same replica, or a fork of it.
pub fn judge(store: &Store, before: &Replica, now: &mut Replica, retreat: Retreat) -> Result<bool> {
    give_up_waiting(now);
    let Retreat { mut left, sign, at } = retreat;
    let headers: Vec<Header> = left.iter().map(|&seq| store.header(seq)).collect::<Result<_>>()?;
    let writers = sightings::possible_writers(&before.read.doubts.sightings, at);
    let proven = match sign {
        // Nobody was there to rewind in a turn that tandem ran by itself.
        _ if before.read.is_headless => 0,
        Sign::None | Sign::KeepsTurns => 0,
        Sign::Prompt if writers.iter().any(|it| first_missed(it, &headers).is_some()) => 0,
        Sign::Prompt => left.len(),
        Sign::PromptBeforeRecord => {
            now.state.mark_faulty(Fault::UnconfirmedRewind);
            now.read.doubts.unconfirmed = left;
            return Ok(false);
        }
        Sign::Record => loaded_by_whoever_rewound(&writers, &headers),
        Sign::RecordOfLeaving(end) => held_through(store, before, end, &headers)?,
    };
    let skipped = left.split_off(proven);
    let is_all_proven = skipped.is_empty();
    if !is_all_proven {
        now.state.mark_faulty(Fault::SkippedTurns);
        now.read.doubts.skipped.extend(skipped);
    }
    discard(store, before, now, left)?;
    Ok(is_all_proven && sign != Sign::None)
}

/// The record has come that a [`Sign::PromptBeforeRecord`] waited for.
pub fn confirm(store: &Store, replica: &mut Replica) -> Result<()> {
    let left = std::mem::take(&mut replica.read.doubts.unconfirmed);
    if left.is_empty() {
        return Ok(());
    }
    replica.state.clear_fault(&Fault::UnconfirmedRewind);
    let prompt = store.node(replica.read.tip)?.map(|node| store.header(node.seq)).transpose()?;
    let retreat = Retreat { left, sign: Sign::Record, at: prompt.map(|prompt| prompt.at) };
    judge(store, &replica.clone(), replica, retreat).map(drop)
}

/// A record that comes from now on is that of another rewind, and proves nothing of the last.
pub fn give_up_waiting(replica: &mut Replica) {
    let doubts = &mut replica.read.doubts;
    if !doubts.unconfirmed.is_empty() {
        doubts.skipped.append(&mut doubts.unconfirmed);
        replica.state.clear_fault(&Fault::UnconfirmedRewind);
        replica.state.mark_faulty(Fault::SkippedTurns);
    }
}

fn first_missed(program: &Sighting, left: &[Header]) -> Option<usize> {
    left.iter().position(|event| program.missed_turns.contains(&event.turn))
}

/// How many of the first events in `left` the user had on their screen. They chose the very first
/// there, so a program that has missed that one is not where they did it.
fn loaded_by_whoever_rewound(writers: &[&Sighting], left: &[Header]) -> usize {
    let ends = writers.iter().filter_map(|program| first_missed(program, left));
    ends.filter(|&end| end > 0).min().unwrap_or(left.len())
}

/// How many of the first events in `left` lead up to the point that is marked `end`, or finish its turn.
fn held_through(store: &Store, replica: &Replica, end: Key, left: &[Header]) -> Result<usize> {
    let Some(last) = store.node(store.marked(replica, end)?.flatten())? else { return Ok(0) };
    let turn = store.header(last.seq)?.turn;
    Ok(left.iter().rposition(|event| event.turn == turn).map_or(0, |position| position + 1))
}

/// Discards `left`, and the later events that `before` never held although they were meant for it:
/// a digest stood for them, or the converter dropped them.
fn discard(store: &Store, before: &Replica, now: &Replica, mut left: Vec<Seq>) -> Result<()> {
    let Some(&first) = left.iter().min() else { return Ok(()) };
    // In a damaged replica, a whole turn that is absent may just as well have been lost.
    let may_have_lost_turns =
        [before, now].iter().any(|it| it.state.fault().is_some()) || before.read.phase.is_rescan();
    let turns: HashSet<u64> =
        left.iter().map(|&seq| Ok(store.header(seq)?.turn)).collect::<Result<_>>()?;
    for seq in store.passed_over(before, now, first)? {
        let is_skipped = now.read.doubts.skipped.contains(&seq);
        if !is_skipped && (!may_have_lost_turns || turns.contains(&store.header(seq)?.turn)) {
            left.push(seq);
        }
    }
    store.note_divergence(now.conversation, Some(now.id), first)?;
    for seq in left {
        store.set_discarded(seq, true)?;
        store.release(now, seq)?;
    }
    Ok(())
}
