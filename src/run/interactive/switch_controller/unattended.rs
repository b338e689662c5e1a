//! What the controller does by itself when a turn stops at a limit: it switches, waits or gives up.

use std::time::Instant;

use jiff::Timestamp;

use super::{AFTER_ENTER, Armed, Loss, Notification, Phase, Route, SwitchController};
use crate::config::OnLimit;
use crate::participant::Participant;

impl SwitchController {
    /// The time of the reset that the controller is waiting for.
    pub fn waits_until(&self) -> Option<Timestamp> {
        if self.is_waiting { self.outlook.first_reset } else { None }
    }

    pub(super) fn other_takers(&self) -> Vec<Participant> {
        self.takers().into_iter().filter(|&it| it != self.rules.active).collect()
    }

    fn takers(&self) -> Vec<Participant> {
        self.outlook.takers.iter().copied().filter(|it| !self.broken.contains(it)).collect()
    }

    /// Handles the last stop again without the `broken` participants, which may mean waiting for a
    /// reset.
    pub(super) fn go_on_without(&mut self, broken: Vec<Participant>) {
        self.broken.extend(broken);
        self.handled = None;
        self.turn.adopt_stop();
    }

    pub(super) fn act_unasked(&mut self, now: Instant) {
        if self.phase == Phase::Leaving {
            return;
        }
        // The harness has gone on by itself, or the user is back.
        let has_gone_on = self.turn.own_stop().is_none();
        let is_over = self.is_waiting && (has_gone_on || self.draft.is_likely());
        self.armed.take_if(|armed| armed.is_unasked && (has_gone_on || is_over));
        if is_over {
            self.is_waiting = false;
            self.notifications.push(Notification::StopsWaiting);
        }
        if self.turn.is_live(now) {
            return;
        }
        if let Some(stop) = self.unhandled_stop().cloned() {
            self.handled = Some(stop);
            self.handle_stop();
        } else if self.is_waiting && self.armed.is_none() {
            // A harness that waits out its own limit goes on by itself.
            let is_stalled = self.turn.stall.is_some();
            self.arm_unasked(if is_stalled { self.other_takers() } else { self.takers() });
            if self.armed.is_some() {
                // If the machine has slept through the reset, the harness has only just woken
                // too. It may have gone on by itself, with no record of that yet.
                self.turn.expect_turn(now + AFTER_ENTER);
            }
        }
    }

    fn handle_stop(&mut self) {
        let switches = self.rules.on_limit == OnLimit::Switch;
        let takers = self.other_takers();
        let may_wait = self.rules.waits_for_reset && takers.is_empty();
        let reset = if may_wait { self.outlook.first_reset } else { None };
        let was_waiting = std::mem::take(&mut self.is_waiting);
        if self.armed.is_some() || !(switches || reset.is_some()) {
            return;
        }
        if self.outlook.is_spent {
            self.refusal = Some(Notification::GivesUp.to_string());
            self.notifications.push(Notification::GivesUp);
        } else if let Some(reset) = reset {
            self.is_waiting = true;
            if !was_waiting {
                self.notifications.push(Notification::Waits(reset));
            }
        } else if takers.is_empty() {
            self.notifications.push(Notification::Stuck(self.rules.active));
        } else {
            self.arm_unasked(takers);
        }
    }

    fn arm_unasked(&mut self, takers: Vec<Participant>) {
        // Background commands end without a warning: nobody may be there to accept one, and the
        // next model is told to start the commands again.
        let accepted = vec![Loss::Commands(Vec::new())];
        let unasked = Route::to(takers)
            .ok()
            .map(|route| Armed { is_unasked: true, ..Armed::new(route, accepted) });
        self.armed = self.armed.take().or(unasked);
    }
}
