//! Reopens the harness when a turn from elsewhere waits for it, such as a review that was asked for in
//! another terminal. tandem never writes to a native session while its harness runs.

use std::time::{Duration, Instant};

use super::{Armed, Phase, Reason, Route, SwitchController};

/// The user counts as being at the keyboard for this long after a key.
const AFTER_KEY: Duration = Duration::from_millis(1500);

impl SwitchController {
    /// Whether a turn waits, and reopening the harness for it would lose nothing and interrupt nobody.
    /// It would also end a wait for a limit's reset, which only the open harness's driver knows of.
    pub(super) fn wants_catch_up(&self, now: Instant) -> bool {
        self.has_waiting_turn
            && self.blocker(now).is_none()
            && !self.turn.is_in_dialog()
            && !self.is_menu_open
            && !self.failover.is_waiting()
            && self.last_key.is_none_or(|at| now >= at + AFTER_KEY)
    }

    pub(super) fn catch_up(&mut self, now: Instant) {
        if self.phase == Phase::Leaving {
            return;
        }
        if !self.wants_catch_up(now) {
            self.armed.take_if(|armed| armed.reason == Reason::CatchUp);
        } else if self.armed.is_none()
            && self.refusal.is_none()
            && let Ok(route) = Route::to(vec![self.rules.active])
        {
            self.armed = Some(Armed::new(Reason::CatchUp, route, Vec::new()));
        }
    }
}
