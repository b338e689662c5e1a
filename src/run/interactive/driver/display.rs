//! Shows the controller's state on the bar, and logs what an armed switch waits for.

use std::time::Instant;

use super::Driver;
use crate::participant::Participant;
use crate::run::interactive::bar_state::Notice;
use crate::run::interactive::switch_controller::Loss;
use crate::run::interactive::switch_controller::Reason;
use crate::terminal::Bar;

/// What an armed switch waits for, in the words of the log.
#[derive(Clone, Copy, PartialEq)]
pub struct Wait {
    to: Participant,
    reason: &'static str,
}

impl Driver {
    /// Sends the bar to the terminal if it has changed.
    pub(super) fn show(&mut self) {
        self.log_wait();
        let bar = self.draw();
        if let Some(running) = &self.running
            && bar != self.shown
        {
            running.remote.show(bar.clone());
            self.shown = bar;
        }
    }

    pub fn draw(&mut self) -> Bar {
        self.bar.activity = self.controller.turn.activity();
        self.bar.next = self.controller.next().first().copied();
        self.bar.notice = self.notice();
        // After a key that changes the mode, the stored restriction may be out of date until the
        // harness records the change. The harness's own screen is right, so the bar shows none.
        let hidden =
            if self.controller.has_cycled_mode { self.bar.restriction.take() } else { None };
        let bar = (self.draw)(&self.bar);
        self.bar.restriction = self.bar.restriction.or(hidden);
        bar
    }

    /// The most urgent of the notices that apply.
    fn notice(&self) -> Option<Notice> {
        let controller = &self.controller;
        if let Some((to, blocker)) = controller.armed(Instant::now()) {
            let waits_for_turn = blocker.is_some();
            let errand = match controller.reason() {
                Some(Reason::Errand(errand)) => Some(errand),
                _ => None,
            };
            if let Some(loss) = controller.warning(Instant::now()) {
                return Some(Notice::Warning { to, errand, loss });
            }
            return Some(match controller.reason()? {
                Reason::Build => Notice::Building(to),
                Reason::Errand(errand) => Notice::Errand { errand, waits_for_turn },
                Reason::CatchUp => Notice::CatchingUp,
                Reason::Asked | Reason::Failover | Reason::Return | Reason::SecondTry => {
                    Notice::Switching { to, waits_for_turn }
                }
            });
        }
        if let Some(why) = &controller.refusal {
            return Some(Notice::Refusal(why.clone()));
        }
        if self.startup.is_at_dialog() {
            return Some(Notice::StartupDialog);
        }
        if self.held_keys.are_any {
            return Some(Notice::KeysHeld);
        }
        if controller.is_at_plan_approval() {
            return Some(Notice::PlanProposed);
        }
        if controller.has_waiting_turn()
            && let Some(loss) = controller.loss()
        {
            return Some(Notice::TurnHeldUp(loss));
        }
        if let Some(reset) = controller.waits_until() {
            return Some(Notice::Waiting(reset));
        }
        Some(match controller.fallbacks()? {
            [next, ..] => Notice::Offer(*next),
            [] => Notice::NoFallback,
        })
    }

    fn log_wait(&mut self) {
        let wait = self.wait(Instant::now());
        if wait != self.logged_wait
            && let Some(Wait { to, reason }) = wait
        {
            tracing::info!("{} a switch to {to} waits for {reason}", self.session);
        }
        self.logged_wait = wait;
    }

    fn wait(&self, now: Instant) -> Option<Wait> {
        let (to, blocker) = self.controller.armed(now)?;
        let reason = match self.controller.warning(now) {
            Some(Loss::Rewind) => "the user to accept losing a rewind",
            Some(Loss::Commands(_)) => "the user to accept ending commands",
            Some(Loss::Mode) => "the user to accept losing a change of mode",
            Some(Loss::Draft) => "a draft",
            None if blocker.is_some() => "a turn",
            None => return None,
        };
        Some(Wait { to, reason })
    }
}
