//! Reads what the user's terminal sends: takes the switch key out, and says what the rest was.
//!
//! [`Decoder::feed`] holds back only an unfinished escape sequence. Nothing here does I/O or keeps
//! time, and the result is the same wherever the input is split.

mod key;
mod reports;
mod switch_key;
#[cfg(test)]
mod tests;

use std::time::Duration;

use super::csi::Csi;
use key::{Code, Key, Phase};

use crate::config::SwitchKey;
pub(super) use reports::height_without_bar;

pub(super) const PASTE_START: &str = "\x1b[200~";
pub(super) const PASTE_END: &str = "\x1b[201~";
/// Bytes that stand for no input of their own, which the observer is not told of.
const NO_INPUT: Input = Input::Text(0);
const BELL: u8 = 0x07;
const ESCAPE: u8 = 0x1b;
const LONGEST_SEQUENCE: usize = 256;

/// How long Esc waits to become a sequence.
const ESCAPE_PATIENCE: Duration = Duration::from_millis(20);
/// How long Esc followed by `[`, `]`, `O` or `P` waits to become a sequence. It may be Alt with
/// that key.
const INTRODUCER_PATIENCE: Duration = Duration::from_millis(50);
/// How long the start of a sequence waits for its end, once it cannot be a key of its own.
const SEQUENCE_PATIENCE: Duration = Duration::from_millis(500);

/// Something that came from the user's terminal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Input {
    SwitchKey,
    /// The key that opens the menu, which takes the next key.
    ChooserKey,
    /// A key that the menu has taken, with its character if it is a plain one.
    Choice(Option<char>),
    /// Unmodified, and outside a paste.
    Enter,
    /// This many characters, typed or pasted. A modified Enter or Ctrl-J is one.
    Text(usize),
    /// Typed, not pasted.
    Space,
    /// Typed; before Enter it may ask for another line.
    Backslash,
    /// Typed; in an empty composer it begins a command.
    Slash,
    /// `?` or `!`, typed. In an empty composer it opens the help or a shell mode.
    Sign,
    Tab,
    BackTab,
    /// Backspace.
    Erase,
    /// Ctrl-W, or Alt-Backspace.
    EraseWord,
    /// Ctrl-C or Ctrl-U.
    Clear,
    Up,
    Down,
    /// Ctrl with Y, V, G or R, which may fill the composer unseen.
    Recall,
    /// Begins a chord of two keys, such as the one that opens an editor.
    CtrlX,
    /// Up in some harnesses, and a menu in others.
    CtrlP,
    Escape,
    OtherKey,
    /// A mouse button goes down.
    Click,
    /// Anything else of the mouse, the focus, a key's release, or an answer to a query.
    Report,
}

#[derive(Default)]
pub(super) struct Decoded {
    pub for_child: Vec<u8>,
    pub inputs: Vec<Input>,
}

impl Decoded {
    /// Ctrl-J, which begins a new line in a composer.
    pub(super) fn new_line() -> Self {
        Self { for_child: b"\n".to_vec(), inputs: vec![Input::Text(1)] }
    }

    fn forward(&mut self, bytes: &[u8], input: Input) {
        self.for_child.extend(bytes);
        match (self.inputs.last_mut(), input) {
            (_, NO_INPUT) => {}
            (Some(Input::Text(earlier)), Input::Text(more)) => *earlier += more,
            _ => self.inputs.push(input),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Ground,
    /// An escape sequence, which is held.
    Sequence,
    /// A terminal's answer such as OSC or DCS, with the previous byte of its body, if any.
    String(Option<u8>),
    /// A paste, with how much of its end marker has come.
    Paste(usize),
}

pub(super) struct Decoder {
    switch_key: SwitchKey,
    chooser_key: Option<SwitchKey>,
    /// The choices that lead to a second page, so that the menu takes one more key.
    submenu_keys: &'static [char],
    /// How many more keys the menu may take; 0 while it is closed.
    menu_keys_left: u8,
    /// The bar's row, counted from 1.
    pub bar_row: Option<u16>,
    state: State,
    held: Vec<u8>,
    /// The held sequence came straight after an Esc, which is how some terminals say Alt.
    is_after_escape: bool,
    /// The switch key's release is still to come, perhaps after Ctrl's.
    is_switch_key_down: bool,
    /// The start of a paste or a report, which [`feed_apart`](Self::feed_apart) keeps until it is whole.
    unfinished: Decoded,
}

impl Decoder {
    pub(super) fn with_chooser(
        self,
        chooser_key: Option<SwitchKey>,
        submenu_keys: &'static [char],
    ) -> Self {
        Self { chooser_key, submenu_keys, ..self }
    }

    pub(super) fn new(switch_key: SwitchKey) -> Self {
        Self {
            switch_key,
            chooser_key: None,
            submenu_keys: &[],
            menu_keys_left: 0,
            bar_row: None,
            state: State::Ground,
            held: Vec::new(),
            is_after_escape: false,
            // A press of the switch key may have started this run, so its release may be due.
            is_switch_key_down: true,
            unfinished: Decoded::default(),
        }
    }

    pub(super) fn feed(&mut self, bytes: &[u8]) -> Decoded {
        let mut decoded = std::mem::take(&mut self.unfinished);
        bytes.iter().for_each(|&byte| self.advance(byte, &mut decoded));
        decoded
    }

    /// Like [`feed`](Self::feed), but gives each key, paste and report by itself, once it is whole.
    pub(super) fn feed_apart(&mut self, bytes: &[u8]) -> Vec<Decoded> {
        let mut whole = Vec::new();
        for &byte in bytes {
            let decoded = self.feed(&[byte]);
            if !self.is_between_inputs() {
                self.unfinished = decoded;
            } else if !decoded.for_child.is_empty() || !decoded.inputs.is_empty() {
                whole.push(decoded);
            }
        }
        whole
    }

    /// Whether the child has only whole keys and pastes, so that something else may follow.
    pub(super) fn is_between_inputs(&self) -> bool {
        matches!(self.state, State::Ground | State::Sequence)
    }

    /// After how much silence to call [`give_up`](Self::give_up).
    pub(super) fn timeout(&self) -> Option<Duration> {
        match (self.state, self.held.len()) {
            (State::Ground | State::Paste(_), _) => None,
            (State::Sequence, 1) => Some(ESCAPE_PATIENCE),
            (State::Sequence, 2) | (State::String(None), _) => Some(INTRODUCER_PATIENCE),
            _ => Some(SEQUENCE_PATIENCE),
        }
    }

    /// Stops waiting for the rest of a sequence, and forwards the part that has come.
    pub(super) fn give_up(&mut self) -> Decoded {
        let mut decoded = std::mem::take(&mut self.unfinished);
        if self.timeout().is_some() {
            self.abandon(&mut decoded);
        }
        decoded
    }

    fn abandon(&mut self, decoded: &mut Decoded) {
        self.finish(if self.held == [ESCAPE] { Input::Escape } else { Input::OtherKey }, decoded);
    }

    fn finish(&mut self, mut input: Input, decoded: &mut Decoded) {
        if self.menu_keys_left > 0 && !matches!(input, Input::Report | NO_INPUT) {
            self.held.clear();
            input = if matches!(input, Input::Choice(_)) { input } else { Input::Choice(None) };
            let opens_submenu =
                matches!(input, Input::Choice(Some(key)) if self.submenu_keys.contains(&key));
            self.menu_keys_left = if opens_submenu { self.menu_keys_left - 1 } else { 0 };
        }
        if input == Input::ChooserKey {
            self.menu_keys_left = 2;
        }
        decoded.forward(&self.held, input);
        self.held.clear();
        self.state = State::Ground;
        self.is_after_escape = false;
    }

    fn advance(&mut self, byte: u8, decoded: &mut Decoded) {
        match self.state {
            State::Ground if byte == ESCAPE => {
                self.held.push(byte);
                self.state = State::Sequence;
            }
            State::Ground if byte.is_ascii() => {
                self.held.push(byte);
                self.finish_key(Key::from_ascii(byte), decoded);
            }
            State::Ground => decoded.forward(&[byte], Input::Text(starts_character(byte).into())),
            State::Sequence => self.continue_sequence(byte, decoded),
            State::String(before) => {
                decoded.for_child.push(byte);
                self.state = State::String(Some(byte));
                if byte == BELL || (before, byte) == (Some(ESCAPE), b'\\') {
                    self.finish(Input::Report, decoded);
                }
            }
            State::Paste(matched) => self.continue_paste(matched, byte, decoded),
        }
    }

    fn continue_paste(&mut self, matched: usize, byte: u8, decoded: &mut Decoded) {
        let (matched, characters) = match byte {
            _ if PASTE_END.as_bytes().get(matched) == Some(&byte) => (matched + 1, 0),
            ESCAPE => (1, matched),
            _ => (0, matched + usize::from(starts_character(byte))),
        };
        decoded.forward(&[byte], Input::Text(characters));
        self.state = if matched == PASTE_END.len() { State::Ground } else { State::Paste(matched) };
    }

    fn continue_sequence(&mut self, byte: u8, decoded: &mut Decoded) {
        let is_first = self.held.len() == 1;
        let fits = is_first || byte >= b' ' && self.held.len() < LONGEST_SEQUENCE;
        if byte == ESCAPE || !fits {
            self.abandon(decoded);
            self.is_after_escape = is_first;
            return self.advance(byte, decoded);
        }
        self.held.push(byte);
        match self.held[1..] {
            [b'[' | b'O'] | [b'[', b'[' | b'M'] | [b'[', b'M', _] | [b'[', b'M', _, _] => {}
            [b']' | b'P' | b'_'] => {
                decoded.for_child.append(&mut self.held);
                self.state = State::String(None);
            }
            [b'\r'] => self.finish(Input::Text(1), decoded),
            [0x7f] => self.finish(Input::EraseWord, decoded),
            [_] => self.finish(Input::OtherKey, decoded),
            [b'O', letter] => self.finish_key(Key::from_ss3(letter), decoded),
            [b'[', b'[', letter] => self.finish_key(Key::from_linux_console(letter), decoded),
            [b'[', b'M', _, _, ref mut row] => {
                *row = self.bar_row.map_or(*row, |bar| reports::mouse_row_without_bar(*row, bar));
                self.finish(Input::Report, decoded);
            }
            _ if byte >= b'@' => self.finish_csi(decoded),
            _ => {}
        }
    }

    fn finish_csi(&mut self, decoded: &mut Decoded) {
        let csi = Csi::parse(&self.held);
        if self.held == PASTE_START.as_bytes() {
            self.finish(NO_INPUT, decoded);
            self.state = State::Paste(0);
        } else if let Some(key) = csi.and_then(Key::from_csi) {
            self.finish_key(key, decoded);
        } else {
            let changed =
                csi.zip(self.bar_row).and_then(|(csi, bar)| reports::without_bar(csi, bar));
            let is_click = changed.is_none() && csi.is_some_and(reports::is_click);
            if let Some(report) = changed {
                self.held = report.into_bytes();
            }
            self.finish(if is_click { Input::Click } else { Input::Report }, decoded);
        }
    }

    fn finish_key(&mut self, key: Key, decoded: &mut Decoded) {
        if self.chooser_key.is_some_and(|it| it.matches(key)) {
            self.held.clear();
            return self.finish(
                if key.phase == Phase::Press { Input::ChooserKey } else { NO_INPUT },
                decoded,
            );
        }
        if self.menu_keys_left > 0
            && key.phase == Phase::Press
            && key.modifiers & !key::SHIFT == 0
            && let Code::Character(character) = key.code
        {
            return self.finish(Input::Choice(Some(character.to_ascii_lowercase())), decoded);
        }
        let is_switch_key = self.switch_key.matches(key) && !self.is_after_escape;
        let is_same_key = self.switch_key.shares_key_with(key);
        let is_swallowed =
            is_switch_key || is_same_key && self.is_switch_key_down && key.phase == Phase::Release;
        if is_same_key {
            self.is_switch_key_down = is_switch_key && key.phase != Phase::Release;
        }
        if !is_swallowed {
            return self.finish(key.meaning(), decoded);
        }
        self.held.clear();
        self.finish(if key.phase == Phase::Press { Input::SwitchKey } else { NO_INPUT }, decoded);
    }
}

fn starts_character(byte: u8) -> bool {
    !matches!(byte, 0x80..0xc0)
}
