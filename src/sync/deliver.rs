//! From the journal into a replica: decides on the next append, or on a rebuild.

use std::cell::LazyCell;

use anyhow::Result;

use super::compose::{Intent, Work};
use super::{Open, Run, budget, locks, opening_note, outbox, sightings, whole_messages};
use crate::harness::{Change, Lock, Turn};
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
    },
    Append(Vec<Intent>),
}

/// The cursor after each append of the next batch; there is at least one.
fn append_ends(pending: &[Header], head: Seq) -> impl Iterator<Item = Seq> {
    let mut bytes = 0;
    let ends = pending.iter().enumerate().filter_map(move |(at, header)| {
        bytes += header.bytes;
        let is_beyond = at > 0 && (bytes > APPEND_BYTES || at + 1 == BATCH_EVENTS);
        bytes = if is_beyond { header.bytes } else { bytes };
        is_beyond.then(|| header.seq.before())
    });
    ends.chain((pending.len() < BATCH_EVENTS).then_some(head)).take(BATCH_APPENDS)
}

impl Run<'_> {
    /// Does one piece of work for the replica at `index`, and says whether there was any.
    pub(super) fn deliver(
        &mut self,
        session: &Session,
        replicas: &mut [Open],
        index: usize,
    ) -> Result<bool> {
        let host = self.host;
        let is_turn_running = |other: &Open| {
            *other.transcript.turn() == Turn::Running
                && locks::holder(host, &other.replica).is_some()
        };
        let others = replicas.iter().enumerate().filter(|&(at, _)| at != index);
        let ends_turn =
            self.goal.is_entering || !others.map(|(_, other)| other).any(is_turn_running);
        let open = &mut replicas[index];
        let Some(need) = self.need(session, open, ends_turn)? else { return Ok(false) };
        // The append would close them, too late for a compaction in it to keep them.
        if matches!(need, Need::Append(_)) && self.close_calls_of(&mut open.replica)? {
            return Ok(true);
        }
        let Open { replica, transcript, .. } = open;
        if let Some(holder) = locks::holder(host, replica) {
            return self.wait_for(replica, holder.who);
        }
        let intents = match need {
            Need::Rebuild(reason) => {
                return self.rebuild(session, replica, transcript.as_mut(), reason);
            }
            Need::Rewind { anchor, cursor } if !transcript.can_rewind_to(&anchor) => {
                if self.revert(session, replica, &anchor, cursor)? {
                    return Ok(true);
                }
                return self.rebuild(session, replica, transcript.as_mut(), Fault::Rewound);
            }
            Need::Rewind { anchor, cursor } => {
                self.report.of(replica.participant).was_rewound = true;
                vec![Intent::new(
                    Work::Rewind { anchor },
                    cursor,
                    ends_turn,
                    budget::Plan::default(),
                )]
            }
            Need::Append(intents) => intents,
        };
        sightings::before_delivery(host, replica)?;
        let Lock::Taken(_held) = replica.participant.lock(&replica.native)? else {
            return self.wait_for(replica, replica.participant.to_string());
        };
        let (report, what) =
            (self.report.of(replica.participant), format!("writing {}", replica.participant));
        let total =
            report.events + host.store.head(replica.conversation)?.distance_to(replica.cursor);
        outbox::send(host, session, replica, transcript.as_mut(), &intents, |sent| {
            tracing::debug!("{} {what}: {} events", session.id, sent.events);
            report.events += sent.events;
            report.turns += sent.turns;
            report.summarised_turns = sent.summarised_turns.or(report.summarised_turns);
            host.advance(&what, report.events, total);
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
        (report.waits_for, report.pending_events) =
            (Some(who), self.host.store.pending_count(replica)?);
        Ok(false)
    }

    /// Why its harness would not resume the replica. Only the command that is about to launch that
    /// knows with which arguments and in which home; two such must not take turns in rebuilding it.
    fn refusal(&self, session: &Session, replica: &Replica) -> Option<Fault> {
        let (host, Replica { participant, native, state, .. }) = (self.host, replica);
        let is_launched = self.goal.is_entering && state.is_current();
        let program = is_launched.then(|| host.program_in(*participant, session).ok()).flatten();
        let is_elsewhere =
            || self.goal.is_entering && !host.account(*participant).has(&native.path);
        let refusal = participant.harness.refusal(native, program.as_ref());
        refusal.map(Fault::Other).or_else(|| is_elsewhere().then_some(Fault::InOtherHome))
    }

    fn need(&self, session: &Session, open: &mut Open, ends_turn: bool) -> Result<Option<Need>> {
        let (store, Open { replica, transcript, change }) = (&self.host.store, open);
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
        let is_strict = LazyCell::new(|| self.host.model(participant, session, &context).is_strict);
        let mut head = store.head(replica.conversation)?.min(self.goal.through.unwrap_or(Seq::MAX));
        if !ends_turn && !store.pending(replica, head, 1)?.is_empty() && *is_strict {
            head = head.min(whole_messages::last_end(store, replica)?);
        }
        let pending = store.pending(replica, head, BATCH_EVENTS)?;
        if let Some(obstacle) =
            obstacle.clone().filter(|_| self.goal.is_entering || !pending.is_empty())
        {
            return Ok(Some(Need::Rebuild(obstacle)));
        }
        // With no turn before it, a harness may invent one to follow the note.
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
            && locks::holder(self.host, replica).is_none()
            && *is_strict;
        let ends_copied_turn = ends_turn && transcript.end().awaits_turn_end;
        if pending.is_empty() && replica.cursor < head {
            replica.cursor = head;
            store.save_replica(replica)?;
        }
        let has_work = !pending.is_empty() || wants_note || ends_copied_turn || ends_failed_turn;
        if obstacle.is_some() || !has_work {
            return Ok(None);
        }

        let plan = match self.fits.get() {
            _ if pending.is_empty() => budget::Plan::default(),
            // Weighing all that is pending for each batch of it would take quadratic time.
            Some((id, through, plan)) if (id, through) == (replica.id, head) => plan,
            _ => budget::plan(self.host, session, replica, self.goal.budget)?,
        };
        let intent = |work, cursor| Intent::new(work, cursor, ends_turn && cursor == head, plan);
        let mut intents: Vec<_> = match plan.cut_to {
            Some(budget) => vec![intent(Work::Cut { budget }, head)],
            None => {
                self.fits.set(Some((replica.id, head, plan)));
                let mut ends: Vec<Seq> = append_ends(&pending, head).collect();
                if *is_strict {
                    whole_messages::align(&mut ends, &pending);
                }
                ends.into_iter().map(|cursor| intent(Work::Events, cursor)).collect()
            }
        };
        for intent in &mut intents {
            intent.redacts = self.host.config.redacts;
            intent.is_strict = *is_strict;
        }
        if let Some(first) = intents.first_mut().filter(|_| wants_note) {
            first.opening_note =
                Some(opening_note::text(store, session, replica.participant, &replica.state)?);
        }
        Ok(Some(Need::Append(intents)))
    }

    /// What it takes to rid the replica of discarded events, if it holds any.
    fn divergence(&self, replica: &mut Replica) -> Result<Option<Need>> {
        let store = &self.host.store;
        if !replica.may_have_diverged {
            return Ok(None);
        }
        let Some(first) = store.held_but_discarded(replica)?.into_iter().next() else {
            (replica.may_have_diverged, replica.read.was_rewound) = (false, false);
            return store.save_replica(replica).map(|()| None);
        };
        let rebuild = Need::Rebuild(Fault::Rewound);
        let Some(start) =
            store.turn_start(replica, first.place)?.filter(|_| !replica.read.was_rewound)
        else {
            return Ok(Some(rebuild));
        };
        let leaving = store.held_after(replica, start.previous)?;
        let cursor = leaving.iter().map(|node| node.seq.before()).fold(replica.cursor, Seq::min);
        Ok(Some(match start.anchor {
            Some(anchor) if cursor >= replica.compacted_through => Need::Rewind { anchor, cursor },
            _ => rebuild,
        }))
    }

    /// Says whether the harness could do it.
    fn revert(
        &mut self,
        session: &Session,
        replica: &mut Replica,
        anchor: &str,
        cursor: Seq,
    ) -> Result<bool> {
        let (host, participant) = (self.host, replica.participant);
        let program = host.program_in(participant, session)?;
        // After a crash in between, the new file must not pass for the user's own rewind.
        replica.state.mark_faulty(Fault::Rewound);
        host.store.save_replica(replica)?;
        let Some(native) =
            participant.spec().revert.and_then(|revert| revert(&program, &replica.native, anchor))
        else {
            return Ok(false);
        };
        self.report.of(participant).was_rewound = true;
        host.store.write(|| {
            replica.state = State::Current;
            host.store.save_replica(replica)?;
            let (store, conversation) = (&host.store, replica.conversation);
            let mut successor =
                store.add_replica(conversation, participant, &native, State::Current)?;
            successor.cursor = cursor;
            (successor.may_have_diverged, successor.read.was_rewound) = (true, true);
            host.store.save_replica(&successor).map(|()| true)
        })
    }
}
