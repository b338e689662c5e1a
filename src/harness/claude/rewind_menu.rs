//! Tells from the keys that the user has chosen something in the rewind menu, which Claude Code
//! records only with the next prompt. Its registry says at most that some dialog is open.

use crate::terminal::Input;

const COMMANDS: [&str; 3] = ["/rewind", "/checkpoint", "/undo"];

/// An entry in Claude's history of what was typed into its composer.
#[derive(Clone, Default, PartialEq)]
pub struct Typed {
    pub first_word: String,
    pub at: Option<u64>,
}

#[derive(Default)]
pub struct RewindMenu {
    last_key: Option<Input>,
    /// What had been typed last at the last Enter. What that sent is in the history a little later.
    sent_after: Option<Typed>,
    /// What had been typed last when it may have opened. A key in it types nothing.
    opened_after: Option<Typed>,
    /// The first is a prompt, and the second what to restore. Without checkpoints there is one.
    choices: usize,
    is_in_dialog: bool,
    was_used: bool,
}

impl RewindMenu {
    pub fn see_key(&mut self, input: Input, last_typed: impl Fn() -> Typed) {
        if (self.last_key.replace(input), input) == (Some(Input::Escape), Input::Escape) {
            self.opened_after = Some(last_typed());
        }
        let may_choose = match input {
            Input::Enter => true,
            Input::Click => self.is_in_dialog,
            Input::Text(_) => self.choices > 0,
            _ => false,
        };
        if may_choose {
            let typed = last_typed();
            let is_new = self.sent_after.replace(typed.clone()).is_some_and(|old| old != typed);
            if is_new && COMMANDS.contains(&&*typed.first_word) {
                self.opened_after = Some(typed.clone());
            }
            self.opened_after.take_if(|before| *before != typed);
            self.choices = if self.opened_after.is_some() { self.choices + 1 } else { 0 };
        }
        match input {
            Input::Escape | Input::Clear => self.choices = 0,
            _ if self.choices == 2 => *self = Self { was_used: true, ..Self::default() },
            _ => {}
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

#[cfg(test)]
mod tests {
    use super::*;

    /// A word with a slash is sent, and in the history just in time for the next Enter.
    fn is_used(keys: &str) -> bool {
        let (mut menu, mut sent, mut typed) = <(RewindMenu, Typed, Typed)>::default();
        for (at, key) in (0..).zip(keys.split(' ')) {
            let input = match key {
                "esc" => Input::Escape,
                "k" => Input::Text(1),
                "up" => Input::Up,
                _ => Input::Enter,
            };
            if input == Input::Enter {
                typed = sent.clone();
            }
            menu.see_key(input, || typed.clone());
            if key.contains('/') {
                sent = Typed { first_word: key.to_owned(), at: Some(at) };
            }
        }
        menu.take_use()
    }

    #[test]
    fn two_choices_in_the_menu_are_a_rewind_and_nothing_else_is() {
        for keys in ["/rewind up enter enter", "/undo k enter k", "esc esc k enter enter"] {
            assert!(is_used(keys), "{keys}");
        }
        for keys in
            ["/rewind up enter esc esc", "/model enter enter", "esc esc k /model enter enter"]
        {
            assert!(!is_used(keys), "{keys}");
        }
    }
}
