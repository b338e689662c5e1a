//! Arms a switch from a harness to itself, when its provider has refused a turn that may get
//! through on a rebuilt replica.

use std::time::Instant;

use super::{Armed, Loss, Phase, Reason, Route, SwitchController};

impl SwitchController {
    /// A second try never discards anything that the user has begun since the refusal. It does end
    /// background commands, as a switch at a limit does.
    pub(super) fn wants_second_try(&self) -> bool {
        let is_user_back = self.draft.is_likely() || self.is_rewound || self.has_cycled_mode;
        // opencode may record a limit as a full window, which only its monitor can tell apart.
        let is_refused = self.is_refused && self.turn.stall.is_none();
        is_refused && !is_user_back && self.tried_again != self.turn.turn_number()
    }

    pub(super) fn try_again(&mut self, now: Instant) {
        if self.phase == Phase::Leaving {
            return;
        }
        let is_overtaken = !self.is_refused || self.blocker(now).is_some();
        self.armed.take_if(|armed| armed.reason == Reason::SecondTry && is_overtaken);
        let is_free = self.armed.is_none() && !self.is_sending && !self.turn.is_live(now);
        if is_free
            && self.wants_second_try()
            && let Ok(route) = Route::to(vec![self.rules.active])
        {
            self.tried_again = self.turn.turn_number();
            let accepted = vec![Loss::Commands(Vec::new())];
            self.armed = Some(Armed::new(Reason::SecondTry, route, accepted));
        }
    }
}
