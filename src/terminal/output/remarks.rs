//! What tandem learns from the child's output: its title, paste mode, echo and last words.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use super::lexer::Token;
use crate::terminal::printable;
use crate::terminal::remote::PROBE;

const BRACKETED_PASTE: u32 = 2004;
const LINES_KEPT: usize = 8;
const LONGEST_LINE: usize = 400;
/// Unicode's characters for boxes and blocks.
const DRAWING: RangeInclusive<char> = '\u{2500}'..='\u{259f}';

#[derive(Debug, PartialEq)]
pub(crate) enum Remark {
    Title(String),
    /// Whether bracketed paste is on.
    PasteMode(bool),
    /// The harness has drawn a letter or a digit for the first time.
    FirstWords,
    /// The terminal has begun to hold keys back for the harness's start, or holds none any more.
    HeldKeys(bool),
    /// A dialog at the harness's start has been given this digit.
    NumberedAnswer(u8),
    /// The harness drew a probe.
    Echo,
    /// The column of the harness's cursor, sent when the harness has stopped drawing and just
    /// before a key.
    Cursor(u16),
}

#[derive(Default)]
pub(super) struct Remarks {
    /// The remarks that the relay has not taken yet.
    pub fresh: Vec<Remark>,
    pub awaits_echo: bool,
    /// How many letters and digits the harness has drawn.
    pub letters: u64,
    title: Option<String>,
    is_paste_on: bool,
    lines: VecDeque<String>,
    line: String,
}

impl Remarks {
    pub(super) fn observe(&mut self, token: Token<'_>) {
        match token {
            Token::Text(character) => self.push(character),
            Token::Control(b'\t') => self.push(' '),
            Token::Control(b'\n' | b'\r') => self.end_line(),
            Token::Escape(b"c") => self.set_paste_mode(false),
            Token::StringEnd([b']', b'0' | b'2', b';', title @ ..]) => self.set_title(title),
            // A TUI moves the cursor where other programs write spaces and newlines.
            Token::Csi(csi) => match csi.plain_action() {
                Some(b'C' | b'G') => self.push(' '),
                Some(b'A' | b'B' | b'E' | b'F' | b'H' | b'd' | b'f') => self.end_line(),
                _ => {
                    for (mode, is_on) in csi.private_modes() {
                        if mode == BRACKETED_PASTE {
                            self.set_paste_mode(is_on);
                        }
                    }
                }
            },
            _ => {}
        }
    }

    pub(super) fn last_words(&mut self) -> String {
        self.end_line();
        printable(&self.lines.make_contiguous().join("\n")).into_owned()
    }

    fn push(&mut self, character: char) {
        if character == PROBE && std::mem::take(&mut self.awaits_echo) {
            self.fresh.push(Remark::Echo);
        }
        if character.is_alphanumeric() {
            if self.letters == 0 {
                self.fresh.push(Remark::FirstWords);
            }
            self.letters += 1;
        }
        if self.line.len() < LONGEST_LINE {
            self.line.push(character);
        }
    }

    fn end_line(&mut self) {
        // A logo or a frame would crowd the harness's words out.
        let line = self.line.trim_matches(|c: char| c.is_whitespace() || DRAWING.contains(&c));
        if line.chars().any(char::is_alphanumeric) {
            if self.lines.len() == LINES_KEPT {
                self.lines.pop_front();
            }
            self.lines.push_back(line.to_owned());
        }
        self.line.clear();
    }

    fn set_title(&mut self, title: &[u8]) {
        let title = printable(&String::from_utf8_lossy(title)).into_owned();
        if self.title.as_ref() != Some(&title) {
            self.title = Some(title.clone());
            self.fresh.push(Remark::Title(title));
        }
    }

    fn set_paste_mode(&mut self, is_on: bool) {
        if std::mem::replace(&mut self.is_paste_on, is_on) != is_on {
            self.fresh.push(Remark::PasteMode(is_on));
        }
    }
}
