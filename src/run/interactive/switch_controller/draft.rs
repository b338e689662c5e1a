//! Estimates whether the harness's composer holds unsent text, without reading the screen.
//!
//! Typed and erased characters are counted. An editor, a yank or a search of the history may add any
//! amount of text, or none. Every harness then has its cursor at the end of that text, so there is
//! none if the cursor rests in the column where it stood in the empty composer.

use std::time::{Duration, Instant};

use crate::terminal::Input;

/// Two presses this close together are a double press to any harness that knows double presses.
const DOUBLE_PRESS: Duration = Duration::from_millis(500);
/// Quitting an editor takes no more characters than this. More may be a draft whose last line is
/// empty, which the cursor would not show.
const KEYS_TO_QUIT_EDITOR: usize = 6;

#[derive(Default)]
pub struct Draft {
    characters: usize,
    /// How far Up has gone back through earlier prompts, if nothing else was pressed since.
    recalled: usize,
    /// Where each word of the draft begins, except the first.
    word_starts: Vec<usize>,
    /// The draft starts with a slash, so it is one of the harness's commands.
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
    /// Something other than typing may have filled the composer.
    may_be_filled: bool,
    /// Where the cursor rests, if that is known since the last key.
    column: Option<u16>,
    /// Where the cursor rests in the empty composer.
    empty_column: Option<u16>,
    /// Bracketed paste is off, so another program has the terminal.
    is_handed_over: bool,
    /// Set once an editor may have opened: the draft's length then, plus the characters typed
    /// since.
    edited: Option<usize>,
}

impl Draft {
    pub fn new(has_palette: bool) -> Self {
        Self { has_palette, ..Self::default() }
    }

    pub fn see(&mut self, input: Input) {
        if let (Some(edited), Input::Text(count)) = (&mut self.edited, input) {
            *edited = edited.saturating_add(count);
        }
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
        self.settle_by_cursor(input, last);
        if input != Input::Escape {
            self.escaped_at = None;
        }
        let may_not_send = self.may_be_covered || last == Some(Input::Backslash);
        self.may_be_sent = (input == Input::Enter && may_not_send) || input == Input::Tab;
        let is_chord = last == Some(Input::CtrlX) && !matches!(input, Input::Enter | Input::Clear);
        if is_chord || input == Input::Recall {
            self.may_be_filled = true;
            self.recalled = 0;
            return;
        }
        // An editor that has turned bracketed paste on again may still be taking the keys.
        if input == Input::Enter && self.edited.is_some() {
            self.may_be_filled = true;
            self.may_be_sent = true;
        }
        self.count_characters(input, last, may_not_send);
    }

    /// Follows a key that edits the composer. If `may_not_send`, an Enter may leave the text there.
    fn count_characters(&mut self, input: Input, last: Option<Input>, may_not_send: bool) {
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
            Input::Up | Input::CtrlP => self.characters.max(1),
            Input::Enter if may_not_send => self.characters,
            Input::Enter | Input::Clear => 0,
            _ => self.characters,
        };
        self.may_be_covered &= self.is_likely();
        self.word_starts.retain(|&start| start < self.characters);
    }

    /// Decides before a key whether the composer was filled, since the key may move the cursor.
    fn settle_by_cursor(&mut self, input: Input, last: Option<Input>) {
        let may_open_editor = matches!(input, Input::Recall | Input::CtrlX);
        if !self.is_likely() {
            // In an editor the cursor says nothing of the composer.
            if may_open_editor || self.edited.is_none() {
                self.empty_column = self.column.or(self.empty_column);
                self.edited = None;
            }
            self.may_be_filled = false;
        } else if self.may_be_filled {
            // These keys may empty the composer again, as by ending a search.
            let is_still_undecided =
                may_open_editor || input == Input::Escape || last == Some(Input::CtrlX);
            if !is_still_undecided {
                self.characters = self.characters.max(1);
                self.may_be_filled = false;
            }
        }
        self.column = None;
    }

    pub fn see_cursor(&mut self, column: u16) {
        self.column = Some(column);
    }

    /// A harness turns bracketed paste off for an editor, whichever key or command has opened that,
    /// and on again when it is back. What was typed meanwhile need not be in the composer.
    pub fn see_paste_mode(&mut self, is_on: bool) {
        self.column = None;
        if !is_on {
            // Before the first key, the harness is only setting the terminal up.
            if self.last.is_some() {
                self.is_handed_over = true;
                self.edited.get_or_insert(self.characters);
            }
        } else if std::mem::take(&mut self.is_handed_over) {
            let has_text = self.edited.is_some_and(|edited| edited > KEYS_TO_QUIT_EDITOR);
            self.characters = if has_text { self.characters.max(1) } else { 0 };
            self.may_be_filled = true;
            self.may_be_sent = false;
        }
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

    /// Whether an Enter now would send the draft to the model, and not go to an editor.
    pub fn is_prompt(&self) -> bool {
        self.is_likely()
            && self.edited.is_none()
            && !(self.is_command || self.is_in_palette || self.last == Some(Input::Backslash))
    }

    /// Whether the composer probably holds text.
    pub fn is_likely(&self) -> bool {
        let has_cursor_moved = self.column.is_none() || self.column != self.empty_column;
        self.characters > 0 || self.is_handed_over || (self.may_be_filled && has_cursor_moved)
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

    /// Plays keys, `off` and `on` for bracketed paste, and numbers for the cursor's column. It is 2 in
    /// the empty composer.
    fn leaves_draft_after(script: &str) -> bool {
        let mut draft = Draft::default();
        draft.see_cursor(2);
        for word in script.split(' ') {
            match word {
                "off" | "on" => draft.see_paste_mode(word == "on"),
                "^g" => draft.see(Recall),
                "^x" => draft.see(CtrlX),
                "home" | "^e" => draft.see(OtherKey),
                "enter" => draft.see(Enter),
                "esc" => draft.see(Escape),
                _ => match word.parse() {
                    Ok(column) => draft.see_cursor(column),
                    Err(_) => draft.see(Text(word.len())),
                },
            }
        }
        draft.is_likely()
    }

    #[test]
    fn an_editor_or_a_search_that_brings_nothing_leaves_no_draft() {
        for script in [
            "^g 2",
            "^g 9 esc 2",
            "^g off on 2",
            "^g off 0 ^x on 2",
            "^g off on 0 ZZ off on 2",
            "^g off on 0 :q! 3 enter 0 off on 2",
            "^x 2 e off on 2",
            "^x 2 ^e off on 2",
            "/editor 9 enter off on 2",
            "^g off on 0 a-long-text enter off on 13 enter 2",
        ] {
            assert!(!leaves_draft_after(script), "{script}");
        }
    }

    #[test]
    fn what_an_editor_brings_is_a_draft() {
        for script in [
            "^g",
            "^g off 2",
            "^g off on 6",
            "^g off on 6 home 2",
            "^g off on 0 ia esc :wq enter off on 3",
            "^g off on 0 itext enter 0",
            "^g off on 0 itext enter esc :wq enter off on 2",
            "^x 2 e off on 6",
        ] {
            assert!(leaves_draft_after(script), "{script}");
        }
    }

    #[test]
    fn only_two_escapes_in_quick_succession_clear() {
        let leaves_draft = |between, milliseconds| {
            let mut draft = Draft::default();
            let start = Instant::now();
            for (before, at) in [(Text(9), 0), (between, milliseconds)] {
                draft.see(before);
                draft.see(Escape);
                draft.see_clearing_escape(start + Duration::from_millis(at));
            }
            draft.is_likely()
        };
        assert!(!leaves_draft(Report, 100));
        assert!(leaves_draft(Report, 1500));
        assert!(leaves_draft(OtherKey, 100));
    }

    fn draft_after(inputs: &[Input]) -> Draft {
        let mut draft = Draft::default();
        for &input in inputs {
            draft.see(input);
        }
        draft
    }

    #[test]
    fn text_that_is_sent_or_removed_is_no_draft() {
        let cases: [&[Input]; 4] = [
            &[Report, OtherKey, Erase],
            &[Text(2), Erase, Erase],
            &[Text(9), Enter],
            &[Text(3), Space, Text(3), Space, EraseWord, EraseWord],
        ];
        for inputs in cases {
            let mut draft = draft_after(inputs);
            assert!(!draft.is_likely(), "{inputs:?}");
            draft.see_turn();
            assert!(!draft.is_likely(), "{inputs:?}, and then a turn");
        }
    }

    #[test]
    fn text_that_is_left_stays_a_draft_when_a_turn_begins() {
        let cases: [&[Input]; 6] = [
            &[Text(2), Erase, Report],
            &[Text(9), Clear, Recall],
            &[Text(9), Escape],
            &[Text(9), Escape, Escape],
            &[Text(3), Space, Text(3), EraseWord],
            &[Text(9), Tab, Text(1)],
        ];
        for inputs in cases {
            let mut draft = draft_after(inputs);
            assert!(draft.is_likely(), "{inputs:?}");
            draft.see_turn();
            assert!(draft.is_likely(), "{inputs:?}, and then a turn");
        }
    }

    #[test]
    fn text_that_may_have_been_sent_is_a_draft_until_a_turn_begins() {
        for inputs in [[Text(9), Backslash, Enter], [Text(9), Tab, SwitchKey]] {
            let mut draft = draft_after(&inputs);
            assert!(draft.is_likely(), "{inputs:?}");
            draft.see_turn();
            assert!(!draft.is_likely(), "{inputs:?}, and then a turn");
        }
    }
}
