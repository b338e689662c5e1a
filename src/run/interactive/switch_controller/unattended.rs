//! Asks the failover what to do when a turn stops at a limit, and arms the switch that it decides on.

use std::time::Instant;

use jiff::Timestamp;

use super::{AFTER_ENTER, Armed, Loss, Phase, Reason, Route, SwitchController};
use crate::participant::Participant;
use crate::run::failover::Step;
use crate::run::notify::Notification;

impl SwitchController {
    /// The time of the reset that the controller is waiting for.
    pub fn waits_until(&self) -> Option<Timestamp> {
        if self.failover.is_waiting() { self.outlook.first_reset } else { None }
    }

    pub(super) fn other_takers(&self) -> Vec<Participant> {
        self.failover.takers(self.rules.active, &self.outlook)
    }

    /// Handles the last stop again without the `broken` participants, which may mean waiting for a
    /// reset.
    pub(super) fn go_on_without(&mut self, broken: Vec<Participant>) {
        for participant in broken {
            self.failover.skip(participant);
        }
        self.handled = None;
    }

    pub(super) fn act_unasked(&mut self, now: Instant) {
        if self.phase == Phase::Leaving {
            return;
        }
        // The harness has gone on by itself, or the user is back.
        let has_gone_on = self.turn.own_stop().is_none();
        let is_over = self.failover.is_waiting() && (has_gone_on || self.draft.is_likely());
        self.armed.take_if(|armed| armed.reason == Reason::Failover && (has_gone_on || is_over));
        if is_over {
            self.failover.abandon_wait();
        }
        if self.turn.is_live(now) {
            return;
        }
        if let Some(stop) = self.unhandled_stop().cloned() {
            self.handled = Some(stop);
            self.handle_stop();
        } else if self.failover.is_waiting() && self.armed.is_none() {
            // A harness that waits out its own limit goes on by itself.
            let is_stalled = self.turn.stall.is_some();
            let takers = if is_stalled {
                self.other_takers()
            } else {
                self.failover.takers_after_wait(&self.outlook)
            };
            self.arm_unasked(takers);
            if self.armed.is_some() {
                // If the machine has slept through the reset, the harness has only just woken
                // too. It may have gone on by itself, with no record of that yet.
                self.turn.expect_turn(now + AFTER_ENTER);
            }
        }
    }

    fn handle_stop(&mut self) {
        // The user has already said where to go.
        if self.armed.is_some() {
            self.failover.end_wait();
            return;
        }
        match self.failover.decide(self.rules.active, &self.outlook) {
            Step::HandTo(takers) => self.arm_unasked(takers),
            Step::GiveUp => self.refusal = Some(Notification::GivesUp.to_string()),
            Step::Wait(_) | Step::Stay => {}
        }
    }

    fn arm_unasked(&mut self, takers: Vec<Participant>) {
        // Background commands end without a warning: nobody may be there to accept one, and the
        // next model is told to start the commands again.
        let accepted = vec![Loss::Commands(Vec::new())];
        let unasked =
            Route::to(takers).ok().map(|route| Armed::new(Reason::Failover, route, accepted));
        self.armed = self.armed.take().or(unasked);
    }
}
