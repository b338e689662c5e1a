//! Finds the body of a private key, whatever stands before and after each of its lines.
//!
//! `grep`, a diff, a log and a string in code each wrap the lines in something else. So no wrapping
//! is parsed: the body is a chain of long runs of random base64, each at most a line from the last.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::text::{self, after, before, leading, trailing};
use super::{Secret, looks};

const KIND: &str = "private key";
/// Only the last line of a key is shorter.
const SHORTEST_LINE: usize = 40;
/// How much wrapping there may be between two lines.
const LONGEST_GAP: usize = 800;
/// Headers, such as those of an encrypted key, come before the body.
const MOST_HEADER_LINES: usize = 6;
/// The short last line and PGP's checksum come after the long lines.
const MOST_LAST_LINES: usize = 3;
/// The body of an RSA key of 8,192 bits, with wrapping.
const LONGEST_BODY: usize = 16 << 10;
const DASHES: &str = "-----";

/// `words` is where the text has `PRIVATE KEY`.
pub fn find(text: &str, words: Range<usize>, found: &mut Vec<Secret>) {
    let following = &text[words.end..];
    let following = following.strip_prefix(" BLOCK").unwrap_or(following);
    if !text::skip_blanks(after(following, 0, 32)).starts_with("----") {
        return;
    }
    let label = trailing(before(text, words.start, 32), |c| c.is_ascii_alphanumeric() || c == ' ');
    let body = if label.trim_start().starts_with("END") {
        body_before(text, words.start - label.len())
    } else {
        let end_of_label = leading(after(following, 0, 32), |c| c != '-').len();
        let dashes = leading(after(following, end_of_label, DASHES.len()), |c| c == '-');
        body_after(text, text.len() - following.len() + end_of_label + dashes.len())
    };
    found.extend(body.map(|place| Secret { kind: KIND, place }));
}

/// `heading` is where a key of PuTTY's has `Private-Lines: `.
pub fn find_putty(text: &str, heading: Range<usize>, found: &mut Vec<Secret>) {
    found.extend(body_after(text, heading.end).map(|place| Secret { kind: KIND, place }));
}

/// A whole key file in base64, as Kubernetes keeps one. `start` is the encoding of `-----BEGIN`.
pub fn find_encoded(text: &str, start: Range<usize>, found: &mut Vec<Secret>) {
    let Ok(first_line) = STANDARD.decode(after(text, start.start, 48)) else { return };
    if String::from_utf8_lossy(&first_line).contains("PRIVATE") {
        let length = leading(&text[start.start..], text::is_base64).len();
        found.push(Secret { kind: KIND, place: start.start..start.start + length });
    }
}

/// The body that follows a key's first line. It may have been cut short.
fn body_after(text: &str, start: usize) -> Option<Range<usize>> {
    let mut body = next_line(text, start, MOST_HEADER_LINES)?;
    while let Some(line) = next_line(text, body.end, 1) {
        body.end = line.end;
    }
    let following = after(text, body.end, LONGEST_GAP);
    if let Some(end) = following.find("-----END")
        && line_breaks(&following[..end]) <= MOST_LAST_LINES
    {
        body.end += end;
    }
    Some(body)
}

/// The body before a key's last line, for a key whose start was cut off.
fn body_before(text: &str, end_word: usize) -> Option<Range<usize>> {
    let before = before(text, end_word, LONGEST_BODY).strip_suffix(DASHES)?;
    let end = end_word - DASHES.len();
    let mut at = end - before.rsplit(DASHES).next()?.len();
    // Other base64 may come first, so each chain of lines is tried.
    while at < end {
        match body_after(text, at) {
            Some(body) if body.end >= end => return Some(body),
            Some(body) => at = body.end,
            None => at += leading(&text[at..end], |c| c != '\n').len() + 1,
        }
    }
    None
}

/// The next long line of a key, unless a `-----` or too many line breaks come first.
fn next_line(text: &str, from: usize, most_breaks: usize) -> Option<Range<usize>> {
    let mut at = from;
    while at < from + LONGEST_GAP && !text[at..].starts_with(DASHES) {
        let rest = &text[at..];
        let run = leading(after(rest, 0, LONGEST_GAP), text::is_base64);
        if run.len() >= SHORTEST_LINE && looks::has_both_cases(run) && !looks::is_words(run) {
            let is_near = line_breaks(&text[from..at]) <= most_breaks;
            return is_near.then(|| at..at + leading(rest, text::is_base64).len());
        }
        at += if let Some(length) = text::colour_length(rest) {
            length
        } else if rest.starts_with("\\n") || rest.starts_with("\\r") {
            2
        } else {
            run.len().max(rest.chars().next()?.len_utf8())
        };
    }
    None
}

/// A string in code may end each line both with `\n` and with a real line break.
fn line_breaks(text: &str) -> usize {
    text.matches('\n').count().max(text.matches("\\n").count())
}
