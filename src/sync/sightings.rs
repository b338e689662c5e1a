//! Notes which open programs of a harness have missed which turns of a native session.
//!
//! A harness loads its session once, and never sees what another process adds. When it goes on, its
//! records look like a rewind past those turns. By the time that tandem reads them the program may be
//! gone, so the evidence is collected earlier: whenever a turn reaches the native session.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::Lease;
use crate::harness::{Change, Transcript};
use crate::platform::processes;
use crate::store::{Header, Replica, Seq, Sighting, Store};

/// A program says that it is at work this long after it has written a prompt, at the latest.
const TIME_TO_REPORT: SignedDuration = SignedDuration::from_secs(1);

/// Brings the replica's sightings up to date, before its news are read.
pub fn look(store: &Store, replica: &mut Replica) {
    let seen_at = Timestamp::now();
    let open = replica.participant.instances(&replica.native);
    let is_leased = Lease::is_taken(store, &replica.session, replica.participant);
    let sightings = &mut replica.read.doubts.sightings;
    for sighting in sightings.iter_mut() {
        sighting.is_open = false;
        sighting.instance.idle_since = None;
        sighting.is_beside_launch &= is_leased;
    }
    for instance in open {
        match sightings.iter_mut().find(|known| known.instance.pid == instance.pid) {
            Some(known) => {
                known.is_open = true;
                known.seen_at = seen_at;
                known.instance.idle_since = instance.idle_since;
            }
            None => sightings.push(Sighting {
                instance,
                is_open: true,
                seen_at,
                is_beside_launch: false,
                missed_turns: BTreeSet::new(),
            }),
        }
    }
}

/// Like [`look`], and forgets the programs that have closed the replica. Call only when it has been
/// read to its end, so that no record of theirs is still to be judged.
fn look_afresh(store: &Store, replica: &mut Replica) {
    look(store, replica);
    replica.read.doubts.sightings.retain(|sighting| sighting.is_open);
}

/// tandem is about to append what is pending.
pub fn before_delivery(store: &Store, replica: &mut Replica) -> Result<()> {
    look_afresh(store, replica);
    if replica.read.doubts.sightings.is_empty() {
        return Ok(());
    }
    let turns = store.pending_turn_numbers(replica)?;
    for sighting in &mut replica.read.doubts.sightings {
        sighting.missed_turns.extend(&turns);
    }
    store.save_replica(replica)
}

/// tandem is about to start the harness, whose turns no program that is open now will see.
pub fn before_launch(store: &Store, replica: &mut Replica) -> Result<()> {
    look_afresh(store, replica);
    if replica.read.doubts.sightings.is_empty() {
        return Ok(());
    }
    for sighting in &mut replica.read.doubts.sightings {
        sighting.is_beside_launch = true;
    }
    store.save_replica(replica)
}

/// The harness itself has begun a turn with the event `first`.
pub fn see_turn(replica: &mut Replica, first: &Header) {
    let sightings = &mut replica.read.doubts.sightings;
    let writers = possible_writers(sightings, Some(first.at));
    let writers: Vec<u32> =
        writers.iter().filter(|it| it.is_open).map(|it| it.instance.pid).collect();
    for sighting in sightings.iter_mut().filter(|it| it.instance.opened_at < first.at) {
        let is_by_another = writers.iter().any(|&writer| writer != sighting.instance.pid);
        let was_idle = sighting.instance.idle_since.is_some_and(|since| since < first.at)
            && sighting.seen_at.duration_since(first.at) > TIME_TO_REPORT;
        if sighting.is_beside_launch || was_idle || (sighting.is_open && is_by_another) {
            sighting.missed_turns.insert(first.turn);
        }
    }
}

/// The programs that may have written a record of the time `at`.
pub fn possible_writers(sightings: &[Sighting], at: Option<Timestamp>) -> Vec<&Sighting> {
    let Some(at) = at else { return sightings.iter().collect() };
    let started = || sightings.iter().filter(|it| it.instance.opened_at <= at);
    let has_worked = |it: &&Sighting| it.instance.idle_since.is_none_or(|since| since >= at);
    let working: Vec<&Sighting> = started().filter(has_worked).collect();
    // A program may write its prompt a moment before it says that it is at work.
    if working.is_empty() { started().collect() } else { working }
}

/// The other participants' events that the program which has compacted the replica at `at` never saw.
pub fn missed_by_compaction(
    store: &Store,
    replica: &Replica,
    at: Option<Timestamp>,
) -> Result<Vec<Seq>> {
    let writers = possible_writers(&replica.read.doubts.sightings, at);
    let mut missed = Vec::new();
    for turn in writers.iter().take(1).flat_map(|it| &it.missed_turns) {
        if writers.iter().all(|it| it.missed_turns.contains(turn))
            && let Some((_, events)) = store.turn(&replica.session, *turn)?
        {
            let of_others = events.iter().filter(|it| it.author != replica.participant);
            missed.extend(of_others.map(|it| it.seq));
        }
    }
    Ok(missed)
}

/// Forgets the programs that have ended, once all that they wrote has been read.
pub fn forget_ended(store: &Store, replica: &mut Replica, read: &dyn Transcript) -> Result<()> {
    let sightings = &replica.read.doubts.sightings;
    let is_alive = |sighting: &&Sighting| processes::is_alive(sighting.instance.pid);
    let alive: Vec<Sighting> = sightings.iter().filter(is_alive).cloned().collect();
    if alive.len() == sightings.len() || read.change()? != Change::None {
        return Ok(());
    }
    replica.read.doubts.sightings = alive;
    store.save_replica(replica)
}
