//! Drops lines that the child prints only because of the way that tandem starts it.

use super::lexer::Token;

/// Dropping ends after this many lines, in case the noise's last line never comes.
const MOST_LINES: usize = 50;
const LONGEST_LINE: usize = 200;

/// A run of lines on the main screen, from a line that equals `first` to a line that contains
/// `last`.
#[derive(Clone, Copy)]
pub struct Noise {
    pub first: &'static str,
    pub last: &'static str,
}

pub(super) enum Verdict {
    Pass,
    Drop,
    /// The line that this token ends has been passed, and turns out to be noise.
    EraseLine,
}

pub(super) struct NoiseFilter {
    noise: Noise,
    line: String,
    lines_to_drop: usize,
}

impl NoiseFilter {
    pub(super) fn new(noise: Noise) -> Self {
        Self { noise, line: String::new(), lines_to_drop: 0 }
    }

    pub(super) fn judge(&mut self, token: Token<'_>) -> Verdict {
        let verdict = if self.lines_to_drop > 0 { Verdict::Drop } else { Verdict::Pass };
        match token {
            Token::Text(character) if self.line.len() < LONGEST_LINE => self.line.push(character),
            Token::Text(_) => {}
            Token::Control(b'\n') => {
                let line = std::mem::take(&mut self.line);
                if self.lines_to_drop == 0 && line == self.noise.first {
                    self.lines_to_drop = MOST_LINES;
                    return Verdict::EraseLine;
                }
                let is_last = line.contains(self.noise.last);
                self.lines_to_drop = if is_last { 0 } else { self.lines_to_drop.saturating_sub(1) };
            }
            _ => return Verdict::Pass,
        }
        verdict
    }
}
