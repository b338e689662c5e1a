//! Reads the harness's state from its two sources, and makes events of it for the controller.
//!
//! The monitor has what the running harness says of itself. The store has what the watcher has read
//! from the harness's transcript, which comes a little later.

use std::time::Instant;

use anyhow::Result;

use super::{Driver, Running};
use crate::access::Roster;
use crate::harness::Restriction;
use crate::harness::{Failure, Reported, Turn, WorkingState};
use crate::participant::Participant;
use crate::programs;
use crate::run::failover::Return;
use crate::run::interactive::switch_controller::Event;
use crate::run::interactive::switch_controller::Plan;
use crate::run::interactive::transcript_end::TranscriptEnd;
use crate::run::returning;
use crate::run::takeover::{self, Outlook};
use crate::session::control;
use crate::session::lookup;
use crate::session::roster;
use crate::store::{Replica, Session};
use crate::sync::{self, Lease};

impl Driver {
    pub(super) fn poll_monitor(&mut self) {
        let mut events = self.activity_events();
        let Some(Running { monitor, .. }) = &mut self.running else { return };
        events.extend(monitor.take_trouble().map(Event::Trouble));
        if monitor.take_rewind() {
            events.push(Event::Rewound);
        }
        let has_commands = !self.commands.is_empty() && monitor.may_run_commands();
        events.push(Event::Commands(if has_commands { self.commands.clone() } else { Vec::new() }));
        if let Some(folder) =
            monitor.folder(&self.native_id).filter(|folder| *folder != self.folder)
        {
            self.folder.clone_from(&folder);
            let noted =
                self.client.store().set_working_state(&self.session, &WorkingState::Folder(folder));
            if let Err(error) = noted {
                events.push(Event::Trouble(format!("{error:#}")));
            }
        }
        if !self.startup.is_over && monitor.has_started() {
            self.startup.is_over = true;
            if let Some(delay) = self.startup.prompt_delay {
                events.push(Event::Started(Instant::now() + delay));
            }
        }
        let stall = monitor.stall();
        for event in events {
            self.tell(event);
        }
        if stall != self.controller.turn.stall {
            self.change_stall(stall);
        }
    }

    /// What the harness says that it is doing, corrected where tandem knows better.
    fn activity_events(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        let Some(Running { pid, monitor, .. }) = &mut self.running else { return events };
        let spec = self.bar.active.spec();
        let mut reported = monitor.said();
        if spec.interface.awaits_calls_when_idle
            && matches!(reported, Some(Reported::Idle | Reported::InDialog))
            && control::has_open_call(self.client.env(), &self.socket)
        {
            events.push(Event::AwaitsColleague);
            if reported == Some(Reported::Idle) {
                reported = Some(Reported::Busy);
            }
        }
        if reported == Some(Reported::Busy) {
            self.unsaved.see_work();
        } else {
            self.startup.watch(*pid, Instant::now());
            if self.startup.is_at_dialog() {
                reported = Some(Reported::InDialog);
            }
        }
        let may_have_subagents = spec.works_after_failure && reported == Some(Reported::Busy);
        events.push(Event::WorksOn(may_have_subagents || monitor.works_on()));
        events.push(Event::Reported(reported));
        events
    }

    /// The harness has begun to wait out a limit with its turn still open, or has stopped waiting.
    fn change_stall(&mut self, stall: Option<Failure>) {
        if let Some(failure) = &stall {
            let active = self.bar.active;
            tracing::info!("{} {active} is held up, classed as {:?}", self.session, failure.cause);
            // The bar and the switch key work even if the limit cannot be stored.
            let _ = programs::limits(self.client.store(), active).note_failure(failure);
        }
        self.tell(Event::Stalled(stall));
        self.refresh();
    }

    /// Has this launch deal with a stop from before it, which the `skipped` participants could not take up.
    pub fn adopt_stop(&mut self, stop: Failure, skipped: Vec<Participant>) {
        self.tell(Event::NotTaken { skipped, stop });
        self.refresh();
    }

    /// Reads the store, and shows an error on the bar.
    pub(super) fn refresh(&mut self) {
        if let Err(error) = self.read_store() {
            self.bar.trouble = Some(format!("{error:#}"));
        }
    }

    /// Updates the controller and the bar. Returns whether the transcript is unsettled: it ends in
    /// a running turn or an open call, so the harness has more to write.
    pub(super) fn read_store(&mut self) -> Result<bool> {
        let client = &self.client;
        let active = self.bar.active;
        // The transcript is read first, so that any limit in it is among the limits read below.
        let TranscriptEnd {
            native_id,
            last,
            has_open_calls,
            proposes_plan,
            commands,
            refused,
            position,
            restarts,
        } = TranscriptEnd::read(client.store(), &self.session, active)?;
        let session = client.store().session(&self.session)?;
        let has_stopped =
            matches!(last.state, Turn::Failed(_)) || self.controller.turn.stop().is_some();
        let roster = Roster::of(client.installation(), &session)?;
        let others = Event::Others {
            all: roster.switch_order(active),
            able: roster::fallbacks(client.installation(), &session, active)?,
            outlook: if has_stopped {
                takeover::outlook(client.installation(), &session, active, &[])?
            } else {
                Outlook::default()
            },
        };
        self.bar.is_excluded = !roster.may_know(active.name());
        self.tell(others);
        self.native_id = native_id;
        self.commands = commands;
        let is_unsettled = has_open_calls || last.state == Turn::Running;
        self.unsaved.see_position(position);
        if last.number != self.turn_before_launch {
            self.startup.see_turn();
            self.tell_of_first_turn();
            self.stays_for_turn = false;
            self.refused = refused;
        }
        // A tandem command that names no session acts on the session with the latest turn.
        if last.number > self.controller.turn.turn_number() {
            lookup::note_new_turn(&self.client, &self.session)?;
        }
        self.tell(Event::Transcript(last));
        self.tell(Event::Refused(self.refused.is_some()));
        self.tell(Event::Restarts(restarts));
        self.tell(Event::Plan(match session.restriction {
            Some(Restriction::Plan) if proposes_plan => Plan::Proposed,
            Some(Restriction::Plan) => Plan::Open,
            Some(Restriction::ReadOnly) | None => Plan::None,
        }));
        let turn_waits = self.startup.is_over && self.has_finished_turn_waiting(&session)?;
        self.tell(Event::TurnWaits(turn_waits));
        let session = self.client.store().session(&self.session)?;
        self.consider_return(&session)?;
        self.bar.read(self.client.installation(), &session, self.report.context_percent)?;
        Ok(is_unsettled)
    }

    fn consider_return(&mut self, session: &Session) -> Result<()> {
        let standing = returning::look(self.client.installation(), session)?;
        self.bar.free_again = match standing {
            Return::Possible(first_choice) | Return::Due(first_choice) => Some(first_choice),
            Return::None => None,
        };
        self.tell(Event::ReturnDue(match standing {
            // A harness that has not started may be at a dialog which it does not report.
            Return::Due(to) if self.startup.is_over && !self.stays_for_turn => Some(to),
            _ => None,
        }));
        Ok(())
    }

    /// Whether a turn has been added elsewhere since this launch, and nobody is still adding to it. What
    /// the launch itself could not deliver does not count, or the harness would reopen for ever.
    fn has_finished_turn_waiting(&self, session: &Session) -> Result<bool> {
        let store = self.client.store();
        let Some(own) = store.current_replica(session.conversation, self.bar.active)? else {
            return Ok(false);
        };
        let since_launch = Replica { cursor: own.cursor.max(self.head_at_launch), ..own.clone() };
        if store.pending_turns(&since_launch)? == 0 {
            return Ok(false);
        }
        for other in store.replicas_of(&session.id)? {
            let is_at_work = if other.state.is_scratch() {
                Lease::is_named_taken(store, &other.native.id)
            } else {
                other.state.is_current()
                    && other.id != own.id
                    && sync::holder(store, &other).is_some()
                    && (other.read.is_headless || *other.open()?.turn() == Turn::Running)
            };
            if is_at_work {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
