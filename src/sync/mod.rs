//! The sync engine: reads every replica into the journal, then writes what each one lacks.

pub mod amend;
mod branches;
mod budget;
mod calibration;
mod compose;
#[cfg(test)]
mod conformance_tests;
#[cfg(test)]
mod crash_tests;
mod deliver;
mod digest;
pub mod event_log;
mod follow;
mod identity;
mod ingest;
mod locks;
mod merge;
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
#[cfg(test)]
mod stored_form_tests;
#[cfg(test)]
pub mod test_hazards;
#[cfg(test)]
pub mod test_session;
mod titles;
mod trial;
mod watch;
mod whole_messages;
mod working_state;
pub mod written_masks;

use std::cell::Cell;

use anyhow::Result;

use crate::access::{Roster, for_tandem};
use crate::conversation::{Event, Key, Message};
use crate::diagnostics;
use crate::harness::{Change, Decoded, Found, Location, Native, Transcript};
use crate::host::Host;
use crate::participant::Participant;
use crate::platform::clock::Recency;
use crate::store::Content;
use crate::store::{Fault, Replica, ReplicaId, Seq, Session};
pub use locks::{Lease, SessionLock, holder, remove_locks};
pub use merge::merge_replicas;
pub use opening_note::{MARKER, Marker};
pub use rebuild::{Purpose, add_current, create_native};
pub use report::{Delivered, Report};
pub use retry::retry_quarantine;
pub use trial::{Filling, Trial};
pub use watch::{News, Watched, Watcher};

#[derive(Clone, Copy, Default)]
pub struct Goal {
    pub targets: Targets,
    /// A turn is about to be taken in the target, so calls left open elsewhere are closed.
    pub is_entering: bool,
    /// In place of the configured context budget.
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
pub fn sync(host: &Host, session: &str, goal: Goal) -> Result<Report> {
    sync_then(host, session, goal, |_| Ok(())).map(|(report, ())| report)
}

/// Only reads, for those who can do without the latest turns. Returns what went wrong.
pub fn catch_up_journal(host: &Host, session: &str) -> Vec<String> {
    match sync(host, session, Goal::reading()) {
        Ok(report) => report.problems().collect(),
        Err(error) => vec![format!("{error:#}")],
    }
}

/// Also runs `then`, under the lock that found nothing left to do.
pub fn sync_then<T>(
    host: &Host,
    session: &str,
    goal: Goal,
    then: impl FnOnce(&mut Report) -> Result<T>,
) -> Result<(Report, T)> {
    let outcome = run_batches(host, session, goal, then);
    host.progress.iter().for_each(|progress| progress.finish());
    outcome
}

fn run_batches<T>(
    host: &Host,
    session: &str,
    goal: Goal,
    then: impl FnOnce(&mut Report) -> Result<T>,
) -> Result<(Report, T)> {
    let mut run = Run {
        host,
        goal,
        report: Report::default(),
        batches: 0,
        unreadable: Vec::new(),
        roster: Roster::default(),
        fits: Cell::new(None),
    };
    loop {
        let _lock = SessionLock::take(host, session)?;
        run.report.is_cut_short = goal.batches == Some(run.batches);
        if run.report.is_cut_short || !run.batch(&host.store.session(session)?)? {
            if run.report.did_work
                && run.report.failures.is_empty()
                && !matches!(goal.targets, Targets::None)
            {
                host.store.note_sync(session)?;
            }
            let result = then(&mut run.report)?;
            return Ok((run.report, result));
        }
        run.report.did_work = true;
        run.batches += 1;
    }
}

/// Reads a scratch replica to its end, open calls included, before it is removed.
pub fn take_in_scratch(host: &Host, scratch: &Replica) -> Result<()> {
    let goal = Goal::to(Targets::ReadScratch(scratch.id));
    let (report, ()) = sync_then(host, &scratch.session, goal, |_| {
        let mut scratch = host.store.replica(scratch.id)?;
        let mut transcript = scratch.open()?;
        ingest::close_calls(host, &mut scratch, transcript.as_mut())
    })?;
    report.complete_for(scratch.participant).map(drop)
}

/// Enters a prompt and its answer as a turn of the scratch replica, in place of its own records.
pub fn add_turn(
    host: &Host,
    scratch: &Replica,
    prompt: &str,
    answer: Content<Event>,
) -> Result<()> {
    let key = Key::of(&scratch.native.id);
    let prompt = Found::new(key, Event::Prompt(Message::new(prompt)), None);
    let answer = Found::new(key.part("answer"), for_tandem(answer), None);
    let turn = [Found { anchor: Some(String::new()), ..prompt }, answer].map(Decoded::Event);
    let enter = |_: &mut Report| {
        let mut scratch = host.store.replica(scratch.id)?;
        host.store.write(|| ingest::take(host, &mut scratch, turn))
    };
    sync_then(host, &scratch.session, Goal::reading(), enter).map(drop)
}

/// Notes of the participant's current replica what its transcript may never say.
pub fn update_replica(
    host: &Host,
    session: &str,
    participant: Participant,
    update: impl FnOnce(&mut Replica),
) -> Result<()> {
    let _lock = SessionLock::take(host, session)?;
    let Some(mut replica) = host.store.replica_in(session, participant)? else { return Ok(()) };
    update(&mut replica);
    host.store.save_replica(&replica)
}

struct Run<'a> {
    host: &'a Host,
    goal: Goal,
    report: Report,
    batches: usize,
    /// Reading may change it.
    roster: Roster,
    /// Dispensable replicas that have failed.
    unreadable: Vec<ReplicaId>,
    /// A replica, the event up to which its backlog is known to fit, and how.
    fits: Cell<Option<(ReplicaId, Seq, budget::Plan)>>,
}

struct Open {
    replica: Replica,
    transcript: Box<dyn Transcript>,
    change: Change,
}

impl Run<'_> {
    /// Says whether it did anything.
    fn batch(&mut self, session: &Session) -> Result<bool> {
        self.roster = self.host.roster(Some(session))?;
        if self.batches == 0 {
            self.read_left_behind(session)?;
        }
        let mut replicas = self.host.store.replicas_to_read(session.conversation)?;
        if let Targets::Scratch(id) | Targets::ReadScratch(id) = self.goal.targets {
            replicas.push(self.host.store.replica(id)?);
        }
        let current = replicas.iter().filter(|replica| replica.state.is_current());
        let present: Vec<Participant> = current.map(|replica| replica.participant).collect();
        let mut open = Vec::new();
        for replica in replicas {
            open.extend(if self.is_dispensable(&replica) {
                let open = self.open(session, replica).ok();
                open.filter(|open| !self.unreadable.contains(&open.replica.id))
            } else {
                self.attempt(replica.participant, |run| run.open(session, replica))
            });
        }
        // When several have news, the one that stopped first spoke first.
        let now = jiff::Timestamp::now();
        let grown = open.iter().enumerate().filter_map(|(at, open)| match open.change {
            Change::Grown(time) => Some((Recency::of(time, now), at)),
            _ => None,
        });
        if let Some((_, at)) = grown.min() {
            if !self.is_dispensable(&open[at].replica) {
                self.attempt(open[at].replica.participant, |run| run.read(&mut open, at));
            } else if self.read(&mut open, at).is_err() {
                self.unreadable.push(open[at].replica.id);
            }
            return Ok(true);
        }
        for Open { replica, transcript, .. } in &open {
            let follow =
                |run: &mut Self| follow::continuation(run.host, replica, transcript.as_ref());
            if self.attempt(replica.participant, follow) == Some(true) {
                return Ok(true);
            }
        }
        if self.goal.is_entering
            && !matches!(self.goal.targets, Targets::Scratch(_))
            && self.close_calls(&mut open, None)
        {
            return Ok(true);
        }
        for at in 0..open.len() {
            let Replica { id, participant, ref state, .. } = open[at].replica;
            let is_target = match self.goal.targets {
                Targets::Scratch(scratch) => {
                    id == scratch && self.roster.may_know(participant.name())
                }
                _ => state.is_current() && self.is_target(participant),
            };
            if is_target
                && self.attempt(participant, |run| run.deliver(session, &mut open, at))
                    == Some(true)
            {
                return Ok(true);
            }
        }
        let mut missing = [&self.roster.candidates[..], &self.roster.uninvited]
            .concat()
            .into_iter()
            .filter(|participant| !present.contains(participant));
        let has_joined = missing.any(|participant| {
            self.is_target(participant)
                && (participant.joins_unasked() || !matches!(self.goal.targets, Targets::All))
                && self.attempt(participant, |run| run.join(session, participant)).is_some()
        });
        Ok(has_joined || self.share_title(session, &open)?)
    }

    /// Reads the last of the conversations that the user has left, until that has succeeded.
    fn read_left_behind(&mut self, session: &Session) -> Result<()> {
        for Replica { id, participant, .. } in self.host.store.replicas_left_unread(session)? {
            let mut read = || loop {
                let mut open = [self.open(session, self.host.store.replica(id)?)?];
                if !matches!(open[0].change, Change::Grown(_)) {
                    open[0].replica.read.is_left_unread = false;
                    return self.host.store.save_replica(&open[0].replica);
                }
                self.read(&mut open, 0)?;
            };
            if let Err(error) = read() {
                let warning =
                    format!("{participant}'s side of an earlier conversation is unread: {error:#}");
                self.report.warnings.push(warning);
            }
        }
        Ok(())
    }

    /// A replica that was retired for being damaged, or whose harness the user has left out, is
    /// read if it can be, and holds up no other.
    fn is_dispensable(&self, replica: &Replica) -> bool {
        replica.state.is_retired() || !self.roster.admits(replica.participant)
    }

    fn is_target(&self, participant: Participant) -> bool {
        match self.goal.targets {
            Targets::All => {
                self.roster.candidates.contains(&participant)
                    && self.host.installed().contains(&participant)
            }
            Targets::One(target) => target == participant && self.roster.may_know(target.name()),
            Targets::None | Targets::Scratch(_) | Targets::ReadScratch(_) => false,
        }
    }

    /// A failure is reported, and ends the work for that harness alone.
    fn attempt<T>(
        &mut self,
        participant: Participant,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Option<T> {
        if self.report.has_failed(participant) {
            return None;
        }
        let outcome = work(self).inspect_err(|error| {
            tracing::warn!("{participant} is not in sync: {}", diagnostics::cause(error))
        });
        outcome.map_err(|error| self.report.failures.push((participant, error))).ok()
    }

    fn join(&self, session: &Session, participant: Participant) -> Result<()> {
        let program = self.host.program_in(participant, session)?;
        add_current(self.host, session, participant, &program)
    }

    fn open(&self, session: &Session, mut replica: Replica) -> Result<Open> {
        let host = self.host;
        // Searching for one that is retired would slow down every sync for good.
        if !replica.state.is_retired() && (self.batches == 0 || !replica.native.path.exists()) {
            replica = self.relocate(session, replica)?;
        }
        // Only a position that does not parse fails here.
        let mut transcript = replica.open().or_else(|_| {
            rescan::start(&host.store, &mut replica)?;
            replica.open()
        })?;
        outbox::recover(host, session, &mut replica, transcript.as_mut())?;
        sightings::forget_ended(&host.store, &mut replica, transcript.as_ref())?;
        let mut change = transcript.change()?;
        if change == Change::Rewritten {
            rescan::start(&host.store, &mut replica)?;
            transcript = replica.open()?;
            change = transcript.change()?;
        }
        let is_gone = change == Change::Deleted
            || (change == Change::NotYetCreated && replica.read.phase.is_rescan());
        if is_gone && replica.state.fault().is_none() {
            replica.state.mark_faulty(Fault::Deleted);
            host.store.save_replica(&replica)?;
        }
        Ok(Open { replica, transcript, change })
    }

    fn relocate(&self, session: &Session, mut replica: Replica) -> Result<Replica> {
        let Native { id, path } = &replica.native;
        match replica.participant.locate(id, Some(path)) {
            Some(Location::Same(now)) if now != *path => {
                replica.native.path = now;
                self.host.store.save_replica(&replica)?;
            }
            Some(Location::Earlier(_)) if replica.state.is_current() => {
                replica.state.mark_faulty(Fault::FallenBack);
                self.host.store.save_replica(&replica)?;
            }
            Some(Location::Successor(path))
                if replica.state.is_current() && replica.state.fault().is_none() =>
            {
                let native = Native { id: id.clone(), path };
                // What an interrupted delivery left there decides the cursor to go on from.
                let mut transcript = replica.open()?;
                outbox::recover(self.host, session, &mut replica, transcript.as_mut())?;
                let (store, participant) = (&self.host.store, replica.participant);
                return follow::succeed(store, replica.conversation, participant, &native);
            }
            _ => {}
        }
        Ok(replica)
    }

    fn read(&mut self, open: &mut [Open], at: usize) -> Result<()> {
        let mut decoded = Vec::new();
        let has_more = open[at].transcript.read(&mut decoded)?;
        let starts_turn = |decoded: &Decoded| matches!(decoded, Decoded::Event(found) if found.anchor.is_some() && found.copy_of.is_none());
        let has_new_turn = decoded.iter().any(starts_turn);
        if has_new_turn && !open[at].replica.read.phase.is_rescan() {
            self.close_calls(open, Some(at));
        }
        if has_new_turn || has_more {
            sightings::look(self.host, &mut open[at].replica);
        }
        let Open { replica, transcript, .. } = &mut open[at];
        let (done, total) = transcript.extent();
        self.host.advance(&format!("reading {}", replica.participant), done, total);
        if has_more {
            return ingest::commit_backlog(self.host, replica, transcript.as_mut(), decoded);
        }
        ingest::commit(self.host, replica, transcript.save()?, decoded, true)
    }

    /// Closes the calls that no running harness can still answer, and says whether there were any.
    fn close_calls(&mut self, open: &mut [Open], except: Option<usize>) -> bool {
        let mut any = false;
        for (at, Open { replica, change, .. }) in open.iter_mut().enumerate() {
            if Some(at) == except || matches!(change, Change::Grown(_)) {
                continue;
            }
            let closed = if self.is_dispensable(replica) {
                self.close_calls_of(replica).ok()
            } else {
                self.attempt(replica.participant, |run| run.close_calls_of(replica))
            };
            any |= closed == Some(true);
        }
        any
    }

    fn close_calls_of(&self, replica: &mut Replica) -> Result<bool> {
        let mut transcript = replica.open()?;
        let mut closed = Vec::new();
        transcript.close_calls(&mut closed);
        if closed.is_empty() || holder(self.host, replica).is_some() {
            return Ok(false);
        }
        ingest::commit(self.host, replica, transcript.save()?, closed, true).map(|()| true)
    }
}
