//! One sync, as a series of batches.
//!
//! A batch opens every replica, and then does the first piece of work that it finds, in this order:
//! read a replica, follow a harness to a new file, close open calls, deliver, let a participant
//! join, share the title. The next batch looks afresh. So nothing is written while anything is
//! unread, and other tandems get the session's lock in between.

use std::cell::Cell;

use anyhow::Result;

use super::{
    Goal, Report, SessionLock, Targets, add_current, budget, follow, holder, ingest, sightings,
};
use crate::access::Roster;
use crate::diagnostics;
use crate::harness::{Change, Decoded, Transcript};
use crate::participant::Participant;
use crate::platform::clock::Recency;
use crate::programs;
use crate::store::{Replica, ReplicaId, Seq, Session};
use crate::sync::Engine;

pub(super) fn run_batches<T>(
    engine: &Engine,
    session: &str,
    goal: Goal,
    then: impl FnOnce(&mut Report) -> Result<T>,
) -> Result<(Report, T)> {
    let mut run = Run {
        engine,
        goal,
        report: Report::default(),
        batches: 0,
        unreadable: Vec::new(),
        roster: Roster::default(),
        last_plan: Cell::new(None),
        has_lightened: false,
    };
    loop {
        let _lock = SessionLock::take(engine.store(), session)?;
        run.report.is_cut_short = goal.batches == Some(run.batches);
        if run.report.is_cut_short || !run.batch(&engine.store().session(session)?)? {
            if run.report.did_work
                && run.report.failures.is_empty()
                && !matches!(goal.targets, Targets::None)
            {
                engine.store().note_sync(session)?;
            }
            let result = then(&mut run.report)?;
            return Ok((run.report, result));
        }
        run.report.did_work = true;
        run.batches += 1;
    }
}

pub(super) struct Run<'a> {
    pub engine: &'a Engine,
    pub goal: Goal,
    pub report: Report,
    /// How many batches have done any work.
    pub batches: usize,
    /// Made anew for each batch, since reading may take the session to a folder with other rules.
    roster: Roster,
    /// Dispensable replicas that could not be read, and are left out of the later batches.
    unreadable: Vec<ReplicaId>,
    pub last_plan: Cell<Option<KnownPlan>>,
    /// A side has been rewritten for a light handover. That is done once, even if the estimates
    /// then still promise a saving, as they may after a converter that adds to events.
    pub has_lightened: bool,
}

/// A replica's backlog up to `through` has been found to fit, by this plan.
#[derive(Clone, Copy)]
pub(super) struct KnownPlan {
    pub replica: ReplicaId,
    pub through: Seq,
    pub plan: budget::Plan,
}

/// A replica with its transcript, and how that has changed since it was last read.
pub(super) struct Open {
    pub replica: Replica,
    pub transcript: Box<dyn Transcript>,
    pub change: Change,
}

impl Run<'_> {
    /// Does one piece of work, and says whether there was any.
    fn batch(&mut self, session: &Session) -> Result<bool> {
        self.roster = Roster::of(&self.engine.installation, session)?;
        if self.batches == 0 {
            self.read_left_behind(session)?;
        }
        let mut replicas = self.engine.store().replicas_to_read(session.conversation)?;
        if let Targets::Scratch(id) | Targets::ReadScratch(id) = self.goal.targets {
            replicas.push(self.engine.store().replica(id)?);
        }
        let current = replicas.iter().filter(|replica| replica.state.is_current());
        let present: Vec<Participant> = current.map(|replica| replica.participant).collect();
        let mut open = self.open_all(session, replicas);
        let closes_calls =
            self.goal.is_entering && !matches!(self.goal.targets, Targets::Scratch(_));
        Ok(self.read_oldest_news(&mut open)
            || self.follow_continuation(&open)
            || (closes_calls && self.close_calls(&mut open, None))
            || self.deliver_to_one(session, &mut open)
            || self.join_one(session, &present)
            || self.share_title(session, &open)?)
    }

    /// Leaves out the replicas that cannot be opened.
    fn open_all(&mut self, session: &Session, replicas: Vec<Replica>) -> Vec<Open> {
        let mut all = Vec::new();
        for replica in replicas {
            if !self.is_dispensable(&replica) {
                all.extend(self.attempt(replica.participant, |run| run.open(session, replica)));
            } else if let Ok(open) = self.open(session, replica)
                && !self.unreadable.contains(&open.replica.id)
            {
                all.push(open);
            }
        }
        all
    }

    /// Reads one replica that has grown. Of several, the one that stopped growing first has the
    /// earliest turn.
    fn read_oldest_news(&mut self, open: &mut [Open]) -> bool {
        let now = jiff::Timestamp::now();
        let grown = open.iter().enumerate().filter_map(|(at, open)| match open.change {
            Change::Grown(time) => Some((Recency::of(time, now), at)),
            _ => None,
        });
        let Some((_, at)) = grown.min() else { return false };
        if !self.is_dispensable(&open[at].replica) {
            self.attempt(open[at].replica.participant, |run| run.read(open, at));
        } else if self.read(open, at).is_err() {
            self.unreadable.push(open[at].replica.id);
        }
        true
    }

    fn follow_continuation(&mut self, open: &[Open]) -> bool {
        open.iter().any(|Open { replica, transcript, .. }| {
            let follow = |run: &mut Self| {
                follow::continuation(run.engine.store(), replica, transcript.as_ref())
            };
            self.attempt(replica.participant, follow) == Some(true)
        })
    }

    fn deliver_to_one(&mut self, session: &Session, open: &mut [Open]) -> bool {
        (0..open.len()).any(|at| {
            let Replica { id, participant, ref state, .. } = open[at].replica;
            let is_target = match self.goal.targets {
                Targets::Scratch(scratch) => {
                    id == scratch && self.roster.may_know(participant.name())
                }
                _ => state.is_current() && self.is_target(participant),
            };
            is_target
                && self.attempt(participant, |run| run.deliver(session, open, at)) == Some(true)
        })
    }

    /// Gives a replica to the first target that is not `present`.
    fn join_one(&mut self, session: &Session, present: &[Participant]) -> bool {
        let targets = match self.goal.targets {
            Targets::One(target) if self.roster.admits(target) => vec![target],
            _ => self.roster.candidates.clone(),
        };
        targets.into_iter().any(|participant| {
            !present.contains(&participant)
                && self.is_target(participant)
                && (participant.joins_unasked() || !matches!(self.goal.targets, Targets::All))
                && self.attempt(participant, |run| run.join(session, participant)).is_some()
        })
    }

    /// Reads the last records of the conversations that the user has left. A replica that fails is
    /// tried again by the next sync.
    fn read_left_behind(&mut self, session: &Session) -> Result<()> {
        for Replica { id, participant, .. } in self.engine.store().replicas_left_unread(session)? {
            let mut read = || loop {
                let mut open = [self.open(session, self.engine.store().replica(id)?)?];
                if !matches!(open[0].change, Change::Grown(_)) {
                    open[0].replica.read.is_left_unread = false;
                    return self.engine.store().save_replica(&open[0].replica);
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

    pub(super) fn is_target(&self, participant: Participant) -> bool {
        match self.goal.targets {
            Targets::All => self.roster.takes_part(participant),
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
        match work(self) {
            Ok(result) => Some(result),
            Err(error) => {
                tracing::warn!("{participant} is not in sync: {}", diagnostics::cause(&error));
                self.report.failures.push((participant, error));
                None
            }
        }
    }

    fn join(&self, session: &Session, participant: Participant) -> Result<()> {
        let program = programs::for_session(&self.engine.installation, participant, session)?;
        add_current(self.engine, session, participant, &program)
    }

    fn read(&mut self, open: &mut [Open], at: usize) -> Result<()> {
        let mut decoded = Vec::new();
        let has_more = open[at].transcript.read(&mut decoded)?;
        let has_new_turn = decoded.iter().any(|decoded| match decoded {
            Decoded::Event(found) => found.anchor.is_some() && found.copy_of.is_none(),
            _ => false,
        });
        if has_new_turn && !open[at].replica.read.phase.is_rescan() {
            self.close_calls(open, Some(at));
        }
        if has_new_turn || has_more {
            sightings::look(self.engine.store(), &mut open[at].replica);
        }
        let Open { replica, transcript, .. } = &mut open[at];
        let (done, total) = transcript.extent();
        self.engine.show_progress(&format!("reading {}", replica.participant), done, total);
        if has_more {
            return ingest::commit_backlog(
                &self.engine.installation,
                replica,
                transcript.as_mut(),
                decoded,
            );
        }
        ingest::commit(&self.engine.installation, replica, transcript.save()?, decoded, true)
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

    pub(super) fn close_calls_of(&self, replica: &mut Replica) -> Result<bool> {
        let mut transcript = replica.open()?;
        let mut closed = Vec::new();
        transcript.close_calls(&mut closed);
        if closed.is_empty() || holder(self.engine.store(), replica).is_some() {
            return Ok(false);
        }
        ingest::commit(&self.engine.installation, replica, transcript.save()?, closed, true)
            .map(|()| true)
    }
}
