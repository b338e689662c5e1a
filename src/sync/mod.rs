//! The sync engine: reads every replica into the journal, then writes what each one lacks.

pub mod amend;
mod batch;
mod branches;
pub mod breakpoints;
mod budget;
mod calibration;
mod compose;
#[cfg(test)]
mod conformance_tests;
mod coverage;
#[cfg(test)]
mod crash_tests;
mod deliver;
mod digest;
mod engine;
pub mod event_log;
mod follow;
pub mod handover;
mod history;
mod identity;
mod ingest;
mod locks;
mod merge;
mod newest;
mod open;
mod opening_note;
mod outbox;
mod proof;
mod rebuild;
mod report;
mod rescan;
mod retry;
pub mod sightings;
#[cfg(test)]
mod simulation_tests;
mod skipping;
#[cfg(test)]
mod stored_form_tests;
#[cfg(test)]
pub mod test_hazards;
#[cfg(test)]
pub mod test_session;
mod titles;
mod trial;
mod warmth;
mod watch;
mod whole_messages;
mod working_state;
pub mod written_masks;

use anyhow::Result;

use crate::access::for_tandem;
use crate::conversation::{Event, Key, Message};
use crate::harness::{Decoded, Found};
use crate::store::Store;

use crate::participant::Participant;
use crate::store::{Content, Replica, ReplicaId, Seq};
use batch::{Open, Run, run_batches};
pub use engine::{Engine, Progress};
pub use locks::{Lease, SessionLock, holder, remove_locks};
pub use merge::{Losses, merge_replicas};
pub use opening_note::{MARKER, Marker};
pub use rebuild::{Purpose, add_current, create_native};
pub use report::{Delivered, Report};
pub use retry::retry_quarantine;
pub use trial::{Filling, Trial};
pub use warmth::Warmth;
pub use watch::{News, Watched, Watcher};

#[derive(Clone, Copy, Default)]
pub struct Goal {
    pub targets: Targets,
    /// A turn is about to be taken in the target, so calls left open elsewhere are closed.
    pub is_entering: bool,
    /// A context budget in tokens, which overrules the configured one.
    pub budget: Option<u64>,
    /// Deliver no event after this one.
    pub through: Option<Seq>,
    /// Stop after this many batches.
    pub batches: Option<usize>,
}

#[derive(Clone, Copy, Default)]
pub enum Targets {
    /// Every installed harness, but a slow one only once it has joined.
    #[default]
    All,
    /// Only read.
    None,
    One(Participant),
    /// A scratch replica, which is read too.
    Scratch(ReplicaId),
    /// Reads a scratch replica that a harness is running on, and writes nothing.
    ReadScratch(ReplicaId),
}

impl Goal {
    pub fn to(targets: Targets) -> Self {
        Self { targets, ..Self::default() }
    }

    pub fn reading() -> Self {
        Self::to(Targets::None)
    }

    pub fn entering(targets: Targets) -> Self {
        Self { targets, is_entering: true, ..Self::default() }
    }
}

/// Syncs until nothing is left to do, taking the session's lock for one batch at a time.
pub fn sync(engine: &Engine, session: &str, goal: Goal) -> Result<Report> {
    sync_then(engine, session, goal, |_| Ok(())).map(|(report, ())| report)
}

/// Reads every replica, for a caller that can go on even if that fails. Returns what went wrong.
pub fn catch_up_journal(engine: &Engine, session: &str) -> Vec<String> {
    match sync(engine, session, Goal::reading()) {
        Ok(report) => report.problems().collect(),
        Err(error) => vec![format!("{error:#}")],
    }
}

/// Like [`sync`], and runs `then` under the lock that found nothing left to do.
pub fn sync_then<T>(
    engine: &Engine,
    session: &str,
    goal: Goal,
    then: impl FnOnce(&mut Report) -> Result<T>,
) -> Result<(Report, T)> {
    let outcome = run_batches(engine, session, goal, then);
    if let Some(progress) = &engine.progress {
        progress.finish();
    }
    outcome
}

/// Reads a scratch replica to its end, open calls included, before it is removed.
pub fn take_in_scratch(engine: &Engine, scratch: &Replica) -> Result<()> {
    let goal = Goal::to(Targets::ReadScratch(scratch.id));
    let (report, ()) = sync_then(engine, &scratch.session, goal, |_| {
        let mut scratch = engine.store().replica(scratch.id)?;
        let mut transcript = scratch.open()?;
        ingest::close_calls(&engine.installation, &mut scratch, transcript.as_mut())
    })?;
    report.complete_for(scratch.participant).map(drop)
}

/// Enters a prompt and its answer as a turn of the scratch replica, in place of its own records.
pub fn add_turn(
    engine: &Engine,
    scratch: &Replica,
    prompt: &str,
    answer: Content<Event>,
) -> Result<()> {
    // Not the native id, which the next scratch replica may have too.
    let key = Key::of(uuid::Uuid::new_v4());
    let prompt = Found::new(key, Event::Prompt(Message::new(prompt)), None);
    let answer = Found::new(key.part("answer"), for_tandem(answer), None);
    let turn = [Found { anchor: Some(String::new()), ..prompt }, answer].map(Decoded::Event);
    let enter = |_: &mut Report| {
        let mut scratch = engine.store().replica(scratch.id)?;
        engine.store().write(|| ingest::take(&engine.installation, &mut scratch, turn))
    };
    sync_then(engine, &scratch.session, Goal::reading(), enter).map(drop)
}

/// Changes the participant's current replica, to record a fact that its transcript may never state.
pub fn update_replica(
    store: &Store,
    session: &str,
    participant: Participant,
    update: impl FnOnce(&mut Replica),
) -> Result<()> {
    let _lock = SessionLock::take(store, session)?;
    let Some(mut replica) = store.replica_in(session, participant)? else { return Ok(()) };
    update(&mut replica);
    store.save_replica(&replica)
}
