//! Cuts output into whole characters and sequences, the same wherever it was split.
//!
//! Strings (OSC, DCS and the like) may be of any length, so they pass byte by byte.

use crate::terminal::csi::Csi;

const BELL: u8 = 0x07;
const CANCEL: u8 = 0x18;
const SUBSTITUTE: u8 = 0x1a;
const ESCAPE: u8 = 0x1b;
const DELETE: u8 = 0x7f;

/// Terminals ignore a sequence long before this.
const LONGEST_SEQUENCE: usize = 512;

#[derive(Clone, Copy)]
pub(in crate::terminal) enum Token<'a> {
    Text(char),
    Control(u8),
    /// What follows the escape character.
    Escape(&'a [u8]),
    Csi(Csi<'a>),
    StringPart,
    /// The start of the string that has ended, from the byte that gives its kind: `]` for OSC.
    StringEnd(&'a [u8]),
}

#[derive(Default, Clone, Copy, PartialEq)]
enum State {
    #[default]
    Ground,
    Character,
    Escape,
    Csi,
    String,
    StringEscape,
}

#[derive(Default)]
pub(in crate::terminal) struct Lexer {
    state: State,
    held: Vec<u8>,
}

impl Lexer {
    pub fn is_between_tokens(&self) -> bool {
        self.state == State::Ground
    }

    /// Hands `take` each token that `byte` completes, with its bytes.
    pub fn advance(&mut self, byte: u8, take: &mut impl FnMut(Token<'_>, &[u8])) {
        match (self.state, byte) {
            (State::Character, _) => self.continue_character(byte, take),
            (State::String, _) => self.continue_string(byte, take),
            (State::StringEscape, _) => self.after_escape_in_string(byte, take),
            (_, ESCAPE) => self.begin(State::Escape, byte),
            (_, CANCEL | SUBSTITUTE) => {
                self.state = State::Ground;
                take(Token::Control(byte), &[byte]);
            }
            // A control takes effect even in the middle of a sequence.
            (_, ..b' ' | DELETE) => take(Token::Control(byte), &[byte]),
            (State::Ground, ..DELETE) => take(Token::Text(byte.into()), &[byte]),
            (State::Ground, _) => self.begin(State::Character, byte),
            (_, 0x80..) => {}
            (State::Escape, b'[') if self.held.len() == 1 => {
                self.hold(byte);
                self.state = State::Csi;
            }
            (State::Escape, b']' | b'P' | b'X' | b'^' | b'_') if self.held.len() == 1 => {
                self.begin(State::String, byte);
                take(Token::StringPart, &[ESCAPE, byte]);
            }
            (State::Escape, ..b'0') | (State::Csi, ..b'@') => self.hold(byte),
            (State::Escape | State::Csi, _) => self.end_sequence(byte, take),
        }
    }

    fn begin(&mut self, state: State, byte: u8) {
        self.state = state;
        self.held.clear();
        self.held.push(byte);
    }

    fn hold(&mut self, byte: u8) {
        if self.held.len() < LONGEST_SEQUENCE {
            self.held.push(byte);
        }
    }

    fn end_sequence(&mut self, byte: u8, take: &mut impl FnMut(Token<'_>, &[u8])) {
        self.state = State::Ground;
        if self.held.len() < LONGEST_SEQUENCE {
            self.held.push(byte);
            let token = Csi::parse(&self.held).map_or(Token::Escape(&self.held[1..]), Token::Csi);
            take(token, &self.held);
        }
    }

    fn continue_character(&mut self, byte: u8, take: &mut impl FnMut(Token<'_>, &[u8])) {
        if !matches!(byte, 0x80..0xc0) {
            self.state = State::Ground;
            take(Token::Text(char::REPLACEMENT_CHARACTER), &self.held);
            return self.advance(byte, take);
        }
        self.held.push(byte);
        let character = match str::from_utf8(&self.held) {
            Err(error) if error.error_len().is_none() => return,
            text => text.ok().and_then(|text| text.chars().next()),
        };
        self.state = State::Ground;
        take(Token::Text(character.unwrap_or(char::REPLACEMENT_CHARACTER)), &self.held);
    }

    fn continue_string(&mut self, byte: u8, take: &mut impl FnMut(Token<'_>, &[u8])) {
        let is_osc = self.held.starts_with(b"]");
        if byte == ESCAPE {
            self.state = State::StringEscape;
        } else if matches!(byte, CANCEL | SUBSTITUTE) || (byte == BELL && is_osc) {
            self.state = State::Ground;
            take(Token::StringEnd(&self.held), &[byte]);
        } else {
            self.hold(byte);
            take(Token::StringPart, &[byte]);
        }
    }

    fn after_escape_in_string(&mut self, byte: u8, take: &mut impl FnMut(Token<'_>, &[u8])) {
        // tmux's passthrough carries whole sequences, with each escape character doubled.
        if byte != b'\\' && self.held.starts_with(b"Ptmux;") {
            self.state = State::String;
            return take(Token::StringPart, &[ESCAPE, byte]);
        }
        self.state = State::Ground;
        take(Token::StringEnd(&self.held), b"\x1b\\");
        if byte != b'\\' {
            self.begin(State::Escape, ESCAPE);
            self.advance(byte, take);
        }
    }
}
