//! Estimates from the keys alone whether the harness's composer holds unsent text.

use std::time::{Duration, Instant};

use crate::terminal::Input;

/// Two presses this close together are a double one to any harness that knows those.
const DOUBLE_PRESS: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Draft {
    characters: usize,
    /// How far Up has gone back through earlier prompts, if nothing else was pressed since.
    recalled: usize,
    /// Where its words begin, the first aside.
    word_starts: Vec<usize>,
    /// It starts with a slash, so it is one of the harness's commands.
    is_command: bool,
    last: Option<Input>,
    /// When the last key was pressed, if it was an Esc that another would complete.
    escaped_at: Option<Instant>,
    /// The last key sends or queues the text in some harnesses, and edits it in others.
    may_be_sent: bool,
    has_palette: bool,
    /// The keys go to the palette, not to the composer.
    is_in_palette: bool,
    /// A choice in the palette may have opened a dialog over this draft, which takes an Enter.
    may_be_covered: bool,
}

impl Draft {
    pub fn new(has_palette: bool) -> Self {
        Self { has_palette, ..Self::default() }
    }

    pub fn see(&mut self, input: Input) {
        if self.is_in_palette || (self.has_palette && input == Input::CtrlP) {
            self.is_in_palette =
                !matches!(input, Input::Enter | Input::Escape | Input::Clear | Input::Click);
            self.last = None;
            self.may_be_covered |= self.is_likely() && matches!(input, Input::Enter | Input::Click);
            return;
        }
        let last = match input {
            Input::Report | Input::Click | Input::SwitchKey => return,
            _ => self.last.replace(input),
        };
        self.escaped_at.take_if(|_| input != Input::Escape);
        let may_not_send = self.may_be_covered || last == Some(Input::Backslash);
        self.may_be_sent = (input == Input::Enter && may_not_send) || input == Input::Tab;
        if last == Some(Input::Space) && matches!(input, Input::Text(_) | Input::Slash) {
            self.word_starts.push(self.characters);
        }
        if !self.is_likely() {
            self.is_command = input == Input::Slash;
        }
        let is_back_at_start = input == Input::Down && self.recalled == 1;
        self.recalled = match input {
            Input::Up if self.recalled > 0 || !self.is_likely() => self.recalled + 1,
            Input::Down => self.recalled.saturating_sub(1),
            _ => 0,
        };
        self.characters = match input {
            _ if is_back_at_start => 0,
            Input::Sign if !self.is_likely() => 0,
            Input::Text(count) => self.characters.saturating_add(count),
            Input::Space | Input::Backslash | Input::Slash | Input::Sign => {
                self.characters.saturating_add(1)
            }
            Input::Erase => self.characters.saturating_sub(1),
            Input::EraseWord => self.word_starts.last().copied().unwrap_or(0),
            Input::Up | Input::Recall | Input::CtrlP => self.characters.max(1),
            Input::Enter if may_not_send => self.characters,
            Input::Enter | Input::Clear => 0,
            _ => self.characters,
        };
        self.may_be_covered &= self.is_likely();
        self.word_starts.retain(|&start| start < self.characters);
    }

    /// Call after [`see`](Self::see) for an Esc that, pressed twice, empties the composer.
    pub fn see_clearing_escape(&mut self, now: Instant) {
        if self.escaped_at.replace(now).is_some_and(|first| now < first + DOUBLE_PRESS) {
            *self = Self::new(self.has_palette);
        }
    }

    /// A new turn has begun, which settles what the last key did.
    pub fn see_turn(&mut self) {
        if self.may_be_sent {
            *self = Self::new(self.has_palette);
        }
    }

    /// Whether an Enter now would send it to the model.
    pub fn is_prompt(&self) -> bool {
        self.is_likely()
            && !(self.is_command || self.is_in_palette || self.last == Some(Input::Backslash))
    }

    pub fn is_likely(&self) -> bool {
        self.characters > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Input::*;

    #[test]
    fn what_is_typed_in_a_palette_is_no_draft() {
        let leaves_draft = |has_palette, inputs: &[Input]| {
            let mut draft = Draft::new(has_palette);
            inputs.iter().for_each(|&input| draft.see(input));
            draft.is_likely()
        };
        assert!(leaves_draft(false, &[CtrlP, Escape]));
        assert!(!leaves_draft(true, &[CtrlP, Text(3), Recall, Escape]));
        assert!(leaves_draft(true, &[Text(3), CtrlP, Enter]));
        assert!(leaves_draft(true, &[CtrlP, Escape, Text(1)]));
        assert!(leaves_draft(true, &[CtrlP, Click, Text(1)]));
        assert!(leaves_draft(true, &[Text(3), CtrlP, Click, Enter]));
        assert!(leaves_draft(true, &[Text(3), CtrlP, Enter, Enter]));
        assert!(!leaves_draft(true, &[Text(3), CtrlP, Escape, Enter]));
        assert!(!leaves_draft(true, &[Text(3), CtrlP, Escape, Clear, Text(3), Enter]));
    }

    #[test]
    fn only_two_escapes_in_quick_succession_clear() {
        let leaves_draft = |between, milliseconds| {
            let (mut draft, start) = (Draft::default(), Instant::now());
            for (before, at) in [(Text(9), 0), (between, milliseconds)] {
                draft.see(before);
                draft.see(Escape);
                draft.see_clearing_escape(start + Duration::from_millis(at));
            }
            draft.is_likely()
        };
        assert!(!leaves_draft(Report, 100));
        assert!(leaves_draft(Report, 1500) && leaves_draft(OtherKey, 100));
    }

    #[test]
    fn text_counts_until_it_is_sent_or_removed() {
        // The keys, and whether there is a draft before and after a turn begins.
        let cases: [(&[Input], [bool; 2]); 12] = [
            (&[Report, OtherKey, Erase], [false, false]),
            (&[Text(2), Erase, Report], [true, true]),
            (&[Text(2), Erase, Erase], [false, false]),
            (&[Text(9), Enter], [false, false]),
            (&[Text(9), Clear, Recall], [true, true]),
            (&[Text(9), Escape], [true, true]),
            (&[Text(9), Escape, Escape], [true, true]),
            (&[Text(3), Space, Text(3), EraseWord], [true, true]),
            (&[Text(3), Space, Text(3), Space, EraseWord, EraseWord], [false, false]),
            (&[Text(9), Backslash, Enter], [true, false]),
            (&[Text(9), Tab, SwitchKey], [true, false]),
            (&[Text(9), Tab, Text(1)], [true, true]),
        ];
        for (inputs, expected) in cases {
            let mut draft = Draft::default();
            inputs.iter().for_each(|&input| draft.see(input));
            let before = draft.is_likely();
            draft.see_turn();
            assert_eq!([before, draft.is_likely()], expected, "{inputs:?}");
        }
    }
}
