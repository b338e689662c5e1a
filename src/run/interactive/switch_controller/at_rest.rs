//! Arms the switches that can wait until they disturb nobody.
//!
//! - A return goes back to the first choice, whose limit is over.
//! - A catch-up reopens the harness when a turn from elsewhere waits for it, such as a review that was
//!   asked for in another terminal. tandem never writes to a native session while its harness runs.

use std::time::{Duration, Instant};

use super::{Armed, Phase, Reason, Route, SwitchController};
use crate::participant::Participant;

/// The user counts as being at the keyboard for this long after a key.
const AFTER_KEY: Duration = Duration::from_millis(1500);

impl SwitchController {
    /// Whether leaving the harness would lose nothing and interrupt nobody. It would also end a wait
    /// for a limit's reset, which only the open harness's driver knows of.
    fn is_at_rest(&self, now: Instant) -> bool {
        self.blocker(now).is_none()
            && !self.turn.is_in_dialog()
            && !self.is_menu_open
            && !self.failover.is_waiting()
            && self.last_key.is_none_or(|at| now >= at + AFTER_KEY)
    }

    /// The return or the catch-up that could happen now, and where it leads.
    pub(super) fn wanted_at_rest(&self, now: Instant) -> Option<(Reason, Participant)> {
        if !self.is_at_rest(now) {
            return None;
        }
        // A task that has stopped is the failover's to hand on, or the user's.
        let may_return = self.turn.stop().is_none() && !self.has_failed_to_return;
        match self.due_return {
            Some(to) if may_return => Some((Reason::Return, to)),
            _ if self.has_waiting_turn => Some((Reason::CatchUp, self.rules.active)),
            _ => None,
        }
    }

    pub(super) fn act_at_rest(&mut self, now: Instant) {
        if self.phase == Phase::Leaving {
            return;
        }
        let wanted = self.wanted_at_rest(now);
        self.armed.take_if(|armed| {
            matches!(armed.reason, Reason::CatchUp | Reason::Return)
                && wanted != Some((armed.reason, armed.route.to))
        });
        if let Some((reason, to)) = wanted
            && self.armed.is_none()
            && self.refusal.is_none()
            && let Ok(route) = Route::to(vec![to])
        {
            self.armed = Some(Armed::new(reason, route, Vec::new()));
        }
    }
}
