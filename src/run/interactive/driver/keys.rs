//! Passes each of the user's keys to the parts of the driver that follow the composer.

use std::time::Instant;

use jiff::Timestamp;

use super::{ATTENTION, Driver};
use crate::run::interactive::switch_controller::Event;
use crate::terminal::Input;

impl Driver {
    pub(super) fn see_input(&mut self, input: Input, typed_at: Timestamp) {
        self.is_unattended = false;
        self.has_had_key = true;
        match input {
            Input::ChooserKey => self.bar.is_choosing = true,
            Input::Choice(number) => {
                self.bar.is_choosing = false;
                self.choose(number);
            }
            _ => self.see_key(input, typed_at),
        }
    }

    /// Asks for a switch to the participant with that number in the chooser, if there is one.
    fn choose(&mut self, number: Option<u32>) {
        let index = number.and_then(|number| (number as usize).checked_sub(1));
        let Some(&to) = index.and_then(|index| self.bar.choices.get(index)) else { return };
        self.refresh();
        self.poll_monitor();
        self.tell(Event::Request(Some(to)));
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
            self.bar.is_key_untried = false;
            self.was_used = true;
        }
        self.attentive_until = now + ATTENTION;
    }

    fn would_enter_start_turn(&self) -> bool {
        self.controller.draft.is_prompt()
            && !self.controller.turn.is_in_dialog()
            && !self.controller.turn.activity().is_at_work()
    }
}
