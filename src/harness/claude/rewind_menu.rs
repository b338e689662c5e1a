//! Tells from the keys that the user has chosen something in the rewind menu, which Claude Code
//! records only with the next prompt. Its registry says at most that some dialog is open.

use crate::terminal::Input;

pub const COMMANDS: [&str; 3] = ["/rewind", "/checkpoint", "/undo"];

#[derive(Default)]
pub struct RewindMenu {
    /// Two in a row open it too.
    escapes: usize,
    /// An Enter would send this, and choose nothing.
    has_text: bool,
    /// The first is a prompt, and the second what to restore. Without checkpoints there is one.
    choices: usize,
    is_in_dialog: bool,
    was_used: bool,
}

impl RewindMenu {
    /// `was_typed` says whether the last thing entered is one of [`COMMANDS`].
    pub fn see_key(&mut self, input: Input, was_typed: impl FnOnce() -> bool) {
        let is_choice = match input {
            Input::Enter => !self.has_text,
            Input::Click => self.is_in_dialog,
            Input::Text(_) => self.choices > 0,
            _ => false,
        };
        match input {
            _ if is_choice && (self.escapes >= 2 || was_typed()) => self.choices += 1,
            Input::Escape | Input::Clear => {
                self.escapes += usize::from(input == Input::Escape);
                (self.choices, self.has_text) = (0, false);
            }
            Input::Enter => (self.escapes, self.has_text) = (0, false),
            Input::SwitchKey | Input::Up | Input::Down | Input::Click => {}
            _ if self.is_in_dialog => {}
            _ => (self.escapes, self.has_text) = (0, true),
        }
        if self.choices == 2 {
            *self = Self { was_used: true, ..Self::default() };
        }
    }

    pub fn hear(&mut self, is_in_dialog: bool) {
        if std::mem::replace(&mut self.is_in_dialog, is_in_dialog) && !is_in_dialog {
            *self = Self { was_used: self.was_used || self.choices > 0, ..Self::default() };
        }
    }

    pub fn take_use(&mut self) -> bool {
        std::mem::take(&mut self.was_used)
    }
}
