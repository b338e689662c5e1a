//! Decides when the prompts that other commands have queued may be typed into the harness.

use std::time::Instant;

use super::{Driver, Running};
use crate::harness::Cause;
use crate::run::interactive::switch_controller::SwitchController;

impl Driver {
    /// Takes the next step with the queued prompts, if one is due.
    pub(super) fn send_prompts(&mut self) {
        let now = Instant::now();
        let turn = &self.controller.turn;
        let is_free = self.takes_prompt() && !turn.is_live(now) && !self.controller.is_leaving();
        if is_free && self.prompts.is_due(now) {
            self.recorder.expect(&self.session);
        }
        let Some(Running { remote, monitor, .. }) = &mut self.running else { return };
        self.prompts.follow(remote, monitor.as_mut(), turn.turn_number(), is_free, now);
        if is_free && !self.controller.is_about_to_switch(now) {
            let interface = self.bar.active.spec().interface;
            let clearing = if turn.is_withdrawn() { interface.keys_after_withdrawal } else { None };
            self.prompts.type_next(remote, clearing, monitor.as_mut(), turn.turn_number(), now);
        }
    }

    /// Whether a prompt typed now would go into an empty composer, and would get an answer.
    pub(super) fn takes_prompt(&self) -> bool {
        let SwitchController { turn, draft, .. } = &self.controller;
        let own = self.bar.sides.iter().find(|side| side.participant == self.bar.active);
        let stop = own.and_then(|side| side.limit_status.stop.as_ref());
        let is_limited =
            turn.stop().is_some() && stop.is_some_and(|stop| stop.cause == Cause::UsageLimit);
        let is_ready = self.startup.is_over && self.startup.takes_pastes;
        is_ready
            && !(self.held_keys.are_any || turn.is_in_dialog() || draft.is_likely() || is_limited)
    }

    pub(super) fn is_typing(&self) -> bool {
        self.takes_prompt() && self.prompts.is_typing(Instant::now())
    }
}
