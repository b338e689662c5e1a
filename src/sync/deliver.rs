//! From the journal into a replica: decides on the next append, or on a rebuild.

use std::cell::LazyCell;

use anyhow::Result;

use super::batch::KnownPlan;
use super::budget::{Method, Plan, Planner};
use super::compose::{Intent, Work};
use super::handover::{self, Costing, Step};
use super::{Open, Run, locks, opening_note, outbox, sightings, skipping, whole_messages};
use crate::config::Handover;
use crate::harness::{Change, Lock, Turn};
use crate::programs;
use crate::store::{Fault, Header, Replica, Seq, Session, State};

const APPEND_BYTES: u64 = 1 << 20;
/// How many appends follow each other under one lock, with how many events in all.
const BATCH_APPENDS: usize = 12;
const BATCH_EVENTS: usize = 4000;

enum Need {
    Rebuild(Fault),
    /// Back to the start of a turn, with the cursor to go on from.
    Rewind {
        anchor: String,
        cursor: Seq,
        /// The turns that are left are pending again, for a light handover.
        is_resend: bool,
    },
    Append(Vec<Intent>),
}

/// The cursor after each append of the next batch; there is at least one.
fn append_ends(pending: &[Header], head: Seq) -> Vec<Seq> {
    let mut ends = Vec::new();
    let mut bytes = 0;
    for (at, header) in pending.iter().enumerate() {
        bytes += header.bytes;
        if at > 0 && (bytes > APPEND_BYTES || at + 1 == BATCH_EVENTS) {
            ends.push(header.seq.before());
            bytes = header.bytes;
        }
    }
    // A full batch may have more events behind it.
    if pending.len() < BATCH_EVENTS {
        ends.push(head);
    }
    ends.truncate(BATCH_APPENDS);
    ends
}

/// What the next appends have to bring to a replica.
struct Due {
    pending: Vec<Header>,
    /// The last event that the replica is to get in this sync.
    head: Seq,
    ends_turn: bool,
    wants_note: bool,
    is_strict: bool,
    groups_calls: bool,
}

impl Run<'_> {
    /// Does one piece of work for the replica at `index`, and says whether there was any.
    pub(super) fn deliver(
        &mut self,
        session: &Session,
        replicas: &mut [Open],
        index: usize,
    ) -> Result<bool> {
        let engine = self.engine;
        let is_turn_running = |other: &Open| {
            *other.transcript.turn() == Turn::Running
                && locks::holder(engine.store(), &other.replica).is_some()
        };
        let others = replicas.iter().enumerate().filter(|&(at, _)| at != index);
        let ends_turn =
            self.goal.is_entering || !others.map(|(_, other)| other).any(is_turn_running);
        let open = &mut replicas[index];
        let Some(need) = self.need(session, open, ends_turn)? else { return Ok(false) };
        // The append would close the replica's open calls, but too late for a compaction in the
        // append to keep them.
        if matches!(need, Need::Append(_)) && self.close_calls_of(&mut open.replica)? {
            return Ok(true);
        }
        let Open { replica, transcript, .. } = open;
        if let Some(holder) = locks::holder(engine.store(), replica) {
            return self.wait_for(replica, holder.who);
        }
        let intents = match need {
            Need::Rebuild(reason) => {
                return self.rebuild(session, replica, transcript.as_mut(), reason);
            }
            Need::Rewind { anchor, cursor, is_resend } => {
                self.has_lightened |= is_resend;
                self.report.of(replica.participant).was_rewound |= !is_resend;
                if !transcript.can_rewind_to(&anchor) {
                    // A revert that has failed may still have begun, so the replica is not used again.
                    let fault = if is_resend { Fault::NotTakenBack } else { Fault::Rewound };
                    return Ok(self.revert(session, replica, &anchor, cursor, fault.clone())?
                        || self.rebuild(session, replica, transcript.as_mut(), fault)?);
                }
                let work =
                    if is_resend { Work::Resend { anchor } } else { Work::Rewind { anchor } };
                vec![Intent::new(work, cursor, ends_turn, Plan::default())]
            }
            Need::Append(intents) => intents,
        };
        self.has_lightened |= intents.iter().any(|intent| matches!(intent.work, Work::Restate));
        self.send(session, open, &intents)
    }

    /// Carries out the intents, and says whether it could. It cannot while the harness holds its
    /// own lock.
    fn send(&mut self, session: &Session, open: &mut Open, intents: &[Intent]) -> Result<bool> {
        let engine = self.engine;
        let Open { replica, transcript, .. } = open;
        sightings::before_delivery(engine.store(), replica)?;
        let Lock::Taken(_held) = replica.participant.lock(&replica.native)? else {
            return self.wait_for(replica, replica.participant.to_string());
        };
        let report = self.report.of(replica.participant);
        let what = format!("writing {}", replica.participant);
        let total =
            report.events + engine.store().head(replica.conversation)?.distance_to(replica.cursor);
        outbox::send(engine, session, replica, transcript.as_mut(), intents, |sent| {
            tracing::debug!("{} {what}: {} events", session.id, sent.events);
            report.events += sent.events;
            report.turns += sent.turns;
            report.stubs += sent.stubs;
            report.summarised_turns = sent.summarised_turns.or(report.summarised_turns);
            engine.show_progress(&what, report.events, total);
        })?;
        Ok(true)
    }

    fn wait_for(&mut self, replica: &Replica, who: String) -> Result<bool> {
        tracing::debug!(
            "{} {} is open in {who}, so a delivery waits",
            replica.session,
            replica.participant
        );
        let report = self.report.of(replica.participant);
        report.pending_events = self.engine.store().pending_count(replica)?;
        report.pending_turns = self.engine.store().pending_turns(replica)?;
        report.waits_for = Some(who);
        Ok(false)
    }

    /// Why its harness would not resume the replica. Arguments and the home count only in the sync
    /// before a launch: two tandems with different ones would otherwise rebuild it in turns.
    fn refusal(&self, session: &Session, replica: &Replica) -> Option<Fault> {
        let engine = self.engine;
        let Replica { participant, native, state, .. } = replica;
        let is_launched = self.goal.is_entering && state.is_current();
        let program = if is_launched {
            programs::for_session(&engine.installation, *participant, session).ok()
        } else {
            None
        };
        let is_elsewhere = || {
            self.goal.is_entering
                && !programs::account(engine.store(), *participant).has(&native.path)
        };
        let refusal = participant.harness.refusal(native, program.as_ref());
        refusal.map(Fault::Other).or_else(|| is_elsewhere().then_some(Fault::InOtherHome))
    }

    fn need(&self, session: &Session, open: &mut Open, ends_turn: bool) -> Result<Option<Need>> {
        let store = self.engine.store();
        let Open { replica, transcript, change } = open;
        if replica.read.is_foreign {
            return Ok(Some(Need::Rebuild(Fault::Foreign)));
        }
        if let Some(fault) = replica.state.fault() {
            return Ok(Some(Need::Rebuild(fault.clone())));
        }
        let obstacle = transcript
            .end()
            .obstacle
            .map(|why| Fault::Other(why.to_owned()))
            .or_else(|| self.refusal(session, replica));
        if let Some(need) = self.divergence(replica)? {
            return Ok(Some(obstacle.map_or(need, Need::Rebuild)));
        }
        // Finding the model reads its harness's settings, which most syncs have no need of.
        let context = replica.context.clone();
        let participant = replica.participant;
        let model = LazyCell::new(|| programs::model(store, participant, session, &context));
        let mut head = store.head(replica.conversation)?.min(self.goal.through.unwrap_or(Seq::MAX));
        if !ends_turn && !store.pending(replica, head, 1)?.is_empty() {
            head = whole_messages::last_end(store, replica, head, &model)?;
        }
        let pending = store.pending(replica, head, BATCH_EVENTS)?;
        if let Some(obstacle) = &obstacle
            && (self.goal.is_entering || !pending.is_empty())
        {
            return Ok(Some(Need::Rebuild(obstacle.clone())));
        }
        // A harness that finds the opening note with no turn before it may invent an answer.
        let can_take_note = *change == Change::None
            && *transcript.turn() != Turn::Running
            && replica.read.tip.is_some();
        let wants_note = if pending.is_empty() {
            can_take_note && !replica.read.opening_note.is_written
        } else {
            !opening_note::reaches_model(store, replica)?
        };
        // The next prompt, which may be a continuation, would follow the failed one directly.
        let ends_failed_turn = self.goal.is_entering
            && transcript.end().is_unanswered
            && matches!(transcript.turn(), Turn::Failed(_))
            && locks::holder(self.engine.store(), replica).is_none()
            && model.is_strict;
        let ends_copied_turn = ends_turn && transcript.end().awaits_turn_end;
        if pending.is_empty() && replica.cursor < head {
            replica.cursor = head;
            store.save_replica(replica)?;
        }
        if obstacle.is_some() {
            return Ok(None);
        }
        let plan = match self.next_step(session, replica, head, !pending.is_empty())? {
            Step::Deliver(plan) => plan,
            Step::Resend { anchor, cursor } => {
                return Ok(Some(Need::Rewind { anchor, cursor, is_resend: true }));
            }
        };
        let has_events = !pending.is_empty() || plan.method != Method::Append;
        if !(has_events || wants_note || ends_copied_turn || ends_failed_turn) {
            return Ok(None);
        }
        let due = Due {
            pending,
            head,
            ends_turn,
            wants_note,
            is_strict: model.is_strict,
            groups_calls: model.takes_parallel_calls(),
        };
        Ok(Some(Need::Append(self.intents(session, replica, due, plan)?)))
    }

    /// How the replica is brought up to `head`.
    fn next_step(
        &self,
        session: &Session,
        replica: &Replica,
        head: Seq,
        has_pending: bool,
    ) -> Result<Step> {
        let store = self.engine.store();
        // Weighing all that is pending for each batch of it would take quadratic time.
        if let Some(known) = self.last_plan.get()
            && known.replica == replica.id
            && known.through == head
        {
            return Ok(Step::Deliver(known.plan));
        }
        let planner = || Planner::new(store, session, replica, self.goal.budget, head);
        let is_light = self.goal.is_entering
            && handover::in_force(self.engine.config(), &replica.context) == Handover::Light
            && handover::has_news(store, replica, head)?;
        if is_light && !self.has_lightened {
            return Costing::new(&planner())?.light_step();
        }
        if !has_pending {
            return Ok(Step::Deliver(Plan::default()));
        }
        let plan = if is_light { planner().light_plan() } else { planner().plan(None) };
        plan.map(Step::Deliver)
    }

    /// One compaction if the plan replaces the history, and otherwise the appends of the next batch.
    fn intents(
        &self,
        session: &Session,
        replica: &Replica,
        mut due: Due,
        plan: Plan,
    ) -> Result<Vec<Intent>> {
        let store = self.engine.store();
        let head = due.head;
        let intent = |work, cursor| Intent {
            redacts: self.engine.config().redacts,
            is_strict: due.is_strict,
            groups_calls: due.groups_calls,
            ..Intent::new(work, cursor, due.ends_turn && cursor == head, plan)
        };
        let mut intents: Vec<_> = match plan.method {
            Method::Cut { budget } => vec![intent(Work::Cut { budget }, head)],
            Method::Restate => vec![intent(Work::Restate, head)],
            Method::Append => {
                self.last_plan.set(Some(KnownPlan { replica: replica.id, through: head, plan }));
                let mut skips_through = None;
                if let Some(cursor) = plan.skips_through
                    && cursor > replica.cursor
                    && skipping::summary_arrives(self.engine, replica, cursor)?
                {
                    skips_through = Some(cursor);
                    due.pending = store.pending(
                        &Replica { cursor, ..replica.clone() },
                        head,
                        BATCH_EVENTS,
                    )?;
                }
                let mut ends = append_ends(&due.pending, head);
                if due.is_strict {
                    whole_messages::align(&mut ends, &due.pending);
                }
                let mut intents =
                    Vec::from_iter(ends.into_iter().map(|end| intent(Work::Events, end)));
                if let Some(first) = intents.first_mut() {
                    first.skips_through = skips_through;
                }
                intents
            }
        };
        if due.wants_note
            && let Some(first) = intents.first_mut()
        {
            first.opening_note =
                Some(opening_note::text(store, session, replica.participant, &replica.state)?);
        }
        Ok(intents)
    }

    /// What it takes to rid the replica of discarded events, if it holds any.
    fn divergence(&self, replica: &mut Replica) -> Result<Option<Need>> {
        let store = self.engine.store();
        if !replica.may_have_diverged {
            return Ok(None);
        }
        let Some(first) = store.held_but_discarded(replica)?.into_iter().next() else {
            replica.may_have_diverged = false;
            replica.read.was_rewound = false;
            return store.save_replica(replica).map(|()| None);
        };
        let rebuild = Need::Rebuild(Fault::Rewound);
        // A rewind that tandem has written has not worked, so another would not either.
        if replica.read.was_rewound {
            return Ok(Some(rebuild));
        }
        let Some(start) = store.turn_start(replica, first.place)? else { return Ok(Some(rebuild)) };
        let leaving = store.held_after(replica, start.previous)?;
        let cursor = leaving.iter().map(|node| node.seq.before()).fold(replica.cursor, Seq::min);
        Ok(Some(match start.anchor {
            Some(anchor) if cursor >= replica.compacted_through => {
                Need::Rewind { anchor, cursor, is_resend: false }
            }
            _ => rebuild,
        }))
    }

    /// Has the harness's own program rewind the replica into a new file, and says whether it could.
    /// If not, the replica is left with `fault`.
    fn revert(
        &self,
        session: &Session,
        replica: &mut Replica,
        anchor: &str,
        cursor: Seq,
        fault: Fault,
    ) -> Result<bool> {
        let engine = self.engine;
        let participant = replica.participant;
        let program = programs::for_session(&engine.installation, participant, session)?;
        // After a crash in between, the new file must not pass for the user's own rewind.
        replica.state.mark_faulty(fault);
        engine.store().save_replica(replica)?;
        let Some(native) =
            participant.spec().revert.and_then(|revert| revert(&program, &replica.native, anchor))
        else {
            return Ok(false);
        };
        engine.store().write(|| {
            replica.state = State::Current;
            engine.store().save_replica(replica)?;
            let mut successor = engine.store().add_replica(
                replica.conversation,
                participant,
                &native,
                State::Current,
            )?;
            successor.cursor = cursor;
            successor.may_have_diverged = true;
            successor.read.was_rewound = true;
            engine.store().save_replica(&successor).map(|()| true)
        })
    }
}
