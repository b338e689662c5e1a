//! Passes each of the user's keys to the parts of the driver that follow the composer.

use std::time::Instant;

use jiff::Timestamp;

use super::{ATTENTION, Driver};
use crate::run::interactive::switch_controller::Event;
use crate::run::interactive::{Action, Page};
use crate::terminal::Input;

impl Driver {
    pub(super) fn see_input(&mut self, input: Input, typed_at: Timestamp) {
        self.is_unattended = false;
        self.has_had_key = true;
        match input {
            Input::ChooserKey => {
                self.bar.menu.page = Some(Page::Main);
                self.refresh();
            }
            Input::Choice(key) => self.choose(key),
            _ => return self.see_key(input, typed_at),
        }
        self.attentive_until = Instant::now() + ATTENTION;
        self.tell(Event::Menu { is_open: self.bar.menu.page.is_some() });
    }

    /// Does what the key stands for in the menu, if anything.
    fn choose(&mut self, key: Option<char>) {
        let Some(action) = self.bar.menu.choose(key) else { return };
        let event = match action {
            Action::Build | Action::ChooseHandover(_) => return,
            Action::GoTo(to) | Action::GoBack(to) | Action::HandOver(to, _) => {
                Event::Request(Some(to))
            }
            Action::BuildIn(to) => Event::Build(Some(to)),
            Action::Run(errand) => Event::Errand(errand),
        };
        self.handover = match action {
            Action::HandOver(_, handover) => Some(handover),
            _ => None,
        };
        self.refresh();
        self.poll_monitor();
        self.tell(event);
    }

    fn see_key(&mut self, input: Input, typed_at: Timestamp) {
        let now = Instant::now();
        if let Some(running) = &mut self.running {
            running.monitor.see_key(input);
        }
        if input == Input::SwitchKey {
            // The controller must know the harness's present state before it judges the key.
            self.poll_monitor();
            self.refresh();
            self.poll_monitor();
            // With a switch armed, the key confirms or cancels that one.
            if self.controller.armed(now).is_none() {
                self.handover = None;
            }
        } else {
            self.prompts.see_key(now);
        }
        // Before the controller sees the Enter, which empties its estimate of the draft.
        if input == Input::Enter && self.would_enter_start_turn() {
            self.unsaved.see_prompt(now);
        }
        self.tell(Event::Key(input));
        self.startup.see_key(input);
        if input == Input::Escape
            && self.controller.draft.is_likely()
            && self
                .running
                .as_ref()
                .is_some_and(|running| running.monitor.clears_on_double_escape())
        {
            self.tell(Event::ClearingEscape);
        }
        if matches!(input, Input::Enter | Input::Clear) && !self.controller.turn.is_in_dialog() {
            self.prompts.hand_over(input == Input::Enter, now);
        }
        // Tab sends a prompt too, in Codex.
        if matches!(input, Input::Enter | Input::Tab) && self.recorded != Some(true) {
            self.recorder.expect_since(&self.session, typed_at);
        }
        if input == Input::Enter {
            self.bar.remark = None;
            self.bar.near_limit = None;
            self.bar.is_key_untried = false;
            self.was_used = true;
            self.held_keys.see_answer();
        }
        self.attentive_until = now + ATTENTION;
    }

    fn would_enter_start_turn(&self) -> bool {
        self.controller.draft.is_prompt()
            && !self.controller.turn.is_in_dialog()
            && !self.controller.turn.activity().is_at_work()
    }
}
