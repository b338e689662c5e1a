//! Tells whether a conversation has all of some words, in any order and any spelling that folds alike.
//!
//! Parsing is slow, so stored bytes are first searched as they are, for a part of each word that JSON
//! does not escape. Only a record that may have a word is parsed, and only its text counts.

use memchr::memmem::{self, Finder};

use crate::conversation::{Event, fold, fold_to_bytes, headline, unfolded_offset};

const LINE_LENGTH: usize = 200;
/// What is shown of a long line before its first word.
const LEAD: usize = 40;

pub struct Words {
    words: Vec<String>,
    /// For each word, the part that is looked for in stored bytes.
    parts: Vec<Finder<'static>>,
}

impl Words {
    pub fn new(typed: &str) -> Self {
        let words = Vec::from_iter(fold(typed).split_whitespace().map(str::to_owned));
        let part = |word: &String| {
            let runs = word.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
            Finder::new(runs.max_by_key(|run| run.len()).unwrap_or_default()).into_owned()
        };
        Self { parts: words.iter().map(part).collect(), words }
    }

    pub fn start(&self) -> Progress<'_> {
        Progress { words: self, missing: (0..self.words.len()).collect(), best: (0, String::new()) }
    }
}

/// Stored JSON, folded. Its lines stay in their order.
fn folded(stored: &[u8]) -> Vec<u8> {
    let text = match simdutf8::basic::from_utf8(stored) {
        Ok(text) => text.into(),
        Err(_) => String::from_utf8_lossy(stored),
    };
    if !memmem::find_iter(text.as_bytes(), br"\u").any(|at| escaped_letter(&text, at).is_some()) {
        return fold_to_bytes(&text);
    }
    // Some programs escape every letter beyond ASCII. The text may as well be about such escapes.
    let both = text.split('\n').map(|line| fold(line) + " " + &fold(&unescaped(line)));
    both.collect::<Vec<_>>().join("\n").into_bytes()
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', bytes).chain([bytes.len()]).map(move |end| {
        let line = &bytes[start..end];
        start = end + 1;
        line
    })
}

/// The UTF-16 unit beyond ASCII for which a `\uXXXX` at this place stands.
fn escaped_letter(text: &str, at: usize) -> Option<u16> {
    let digits = text.get(at..at + 6)?.strip_prefix(r"\u")?;
    u16::from_str_radix(digits, 16).ok().filter(|&unit| unit >= 0x80)
}

fn unescaped(line: &str) -> String {
    let mut units = Vec::with_capacity(line.len());
    let mut copied = 0;
    for at in memmem::find_iter(line.as_bytes(), br"\u") {
        if let Some(unit) = escaped_letter(line, at) {
            // JSON inside a JSON string has its backslashes doubled.
            units.extend(line[copied..at].trim_end_matches('\\').encode_utf16());
            units.push(unit);
            copied = at + 6;
        }
    }
    units.extend(line[copied..].encode_utf16());
    String::from_utf16_lossy(&units)
}

/// How far one conversation has come towards a match.
pub struct Progress<'a> {
    words: &'a Words,
    missing: Vec<usize>,
    /// The line with the most words, and how many.
    best: (usize, String),
}

impl Progress<'_> {
    pub fn has_all(&self) -> bool {
        self.missing.is_empty()
    }

    /// No later line could be a better one.
    pub fn is_done(&self) -> bool {
        self.best.0 == self.words.words.len()
    }

    pub fn line(self) -> Option<String> {
        self.has_all().then_some(self.best.1)
    }

    fn is_in(&self, at: usize, folded: &[u8]) -> bool {
        self.words.parts[at].find(folded).is_some()
    }

    /// `None` if it can add nothing, and else whether it may have all the words.
    fn promise(&self, folded: &[u8]) -> Option<bool> {
        let has_missing = self.missing.iter().any(|&at| self.is_in(at, folded));
        let has_all = (has_missing || self.has_all())
            && (0..self.words.words.len()).all(|at| self.is_in(at, folded));
        (has_missing || has_all).then_some(has_all)
    }

    /// Whether an event that is stored like this has to be read.
    pub fn needs(&self, stored: &[&[u8]], is_said: bool) -> bool {
        let folded = Vec::from_iter(stored.iter().map(|part| folded(part))).concat();
        self.promise(&folded).is_some_and(|has_all| has_all || is_said)
    }

    /// Has `read` make events of each line that may add something.
    pub fn see_records(&mut self, stored: &[u8], read: impl Fn(&str, bool) -> Vec<Event>) {
        let folded = folded(stored);
        if self.promise(&folded).is_none() {
            return;
        }
        for (record, line) in lines(stored).zip(lines(&folded)) {
            if self.is_done() {
                return;
            }
            if let Some(has_all) = self.promise(line) {
                let record = String::from_utf8_lossy(record);
                for event in read(record.trim_start_matches(['\u{feff}', '\0']), has_all) {
                    self.see(&event);
                }
            }
        }
    }

    /// Counts a word wherever it stands.
    pub fn see_stored(&mut self, stored: &[u8]) {
        let folded = folded(stored);
        self.missing =
            Vec::from_iter(self.missing.iter().copied().filter(|&at| !self.is_in(at, &folded)));
    }

    /// A tool's output holds so many words that they count only if one line has them all.
    pub fn see(&mut self, event: &Event) {
        let is_said = matches!(event, Event::Prompt(_) | Event::Answer(_) | Event::Compaction(_));
        let least = if is_said { 1 } else { self.words.words.len() };
        if let Event::Tool(used) = event {
            self.see_text(&used.tool.words(), least);
        }
        self.see_text(&event.message().text, least);
    }

    pub fn see_text(&mut self, text: &str, least: usize) {
        let words = &self.words.words;
        let count = |text: &str| {
            words
                .iter()
                .filter(|word| memmem::find(text.as_bytes(), word.as_bytes()).is_some())
                .count()
        };
        let lower = fold(text);
        if count(&lower) < least {
            return;
        }
        for (line, lower) in text.lines().zip(lower.lines()) {
            let found = count(lower);
            self.missing.retain(|&at| found < least || !lower.contains(&words[at]));
            if found >= least && found > self.best.0 {
                let first = words.iter().filter_map(|word| lower.find(word)).min().unwrap_or(0);
                let start =
                    line.floor_char_boundary(unfolded_offset(line, first).saturating_sub(LEAD));
                let cut = if start > 0 { "…" } else { "" };
                self.best = (found, format!("{cut}{}", headline(&line[start..], LINE_LENGTH)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_matches_is_never_passed_over_as_it_is_stored() {
        for (typed, text) in [
            ("webhook BILLING", "The Billing\nwebhook"),
            ("größe привет", "Größe, ПРИВЕТ"),
            ("Санкт-Петербург Groß-Über", "Санкт-Петербург, Groß-Über"),
            ("größe café", "GRÖßE, cafe\u{301}"),
            ("u00e9", r"the escape \u00e9"),
            (r#"c:\temp "quoted" =>"#, r#"C:\Temp is "quoted" => so"#),
        ] {
            let words = Words::new(typed);
            let mut stored = words.start();
            let mut read = words.start();
            stored.see_stored(&serde_json::to_vec(text).unwrap());
            read.see_text(text, 1);
            assert!(stored.has_all() && read.has_all(), "{typed}");
        }
    }

    #[test]
    fn letters_that_are_stored_as_escapes_are_not_passed_over() {
        let words = Words::new("größe 𠮷");
        let mut progress = words.start();
        progress.see_stored(br#""GR\u00d6\\u00dfE \ud842\udfb7""#);
        assert!(progress.has_all());
    }
}
