//! Tells whether a conversation has all of some words, in any order and letter case.

use memchr::memmem::Finder;

use crate::conversation::{Event, headline};

const LINE_LENGTH: usize = 200;
/// What is shown of a long line before its first word.
const LEAD: usize = 40;

pub struct Words {
    words: Vec<String>,
    /// For each word, how a part of it may be stored, but for the case of ASCII letters.
    spellings: Vec<Vec<Finder<'static>>>,
}

impl Words {
    pub fn new(typed: &str) -> Self {
        let words = Vec::from_iter(typed.split_whitespace().map(str::to_lowercase));
        let spellings = |word: &String| {
            // No format escapes these.
            let runs = word.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
            let run = runs.max_by_key(|run| run.len()).unwrap_or_default();
            let run = &run[..run.floor_char_boundary(64)];
            let (first, rest) = run.split_at(run.ceil_char_boundary(1));
            let mut forms = [run.to_owned(), first.to_uppercase() + rest, run.to_uppercase()]
                .map(|form| form.to_ascii_lowercase())
                .to_vec();
            forms.dedup();
            forms.iter().map(|form| Finder::new(form).into_owned()).collect()
        };
        Self { spellings: words.iter().map(spellings).collect(), words }
    }

    pub fn start(&self) -> Progress<'_> {
        Progress {
            words: self,
            missing: (0..self.words.len()).collect(),
            best: (0, String::new()),
            lower: Vec::new(),
        }
    }
}

/// How far one conversation has come towards a match.
pub struct Progress<'a> {
    words: &'a Words,
    missing: Vec<usize>,
    /// The line with the most words, and how many.
    best: (usize, String),
    lower: Vec<u8>,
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

    fn is_in(&self, at: usize, lower: &[u8]) -> bool {
        self.words.spellings[at].iter().any(|it| it.find(lower).is_some())
    }

    fn lowered(&mut self, stored: &[&[u8]]) -> Vec<u8> {
        let mut lower = std::mem::take(&mut self.lower);
        lower.clear();
        stored.iter().for_each(|it| lower.extend(it.iter().map(u8::to_ascii_lowercase)));
        lower
    }

    /// `None` if it can add nothing, and else whether it may have all the words.
    fn promise(&self, lower: &[u8]) -> Option<bool> {
        let has_missing = self.missing.iter().any(|&at| self.is_in(at, lower));
        let has_all = (has_missing || self.has_all())
            && (0..self.words.words.len()).all(|at| self.is_in(at, lower));
        (has_missing || has_all).then_some(has_all)
    }

    /// Whether an event that is stored like this has to be read.
    pub fn needs(&mut self, stored: &[&[u8]], is_said: bool) -> bool {
        let lower = self.lowered(stored);
        let promise = self.promise(&lower);
        self.lower = lower;
        promise.is_some_and(|has_all| has_all || is_said)
    }

    /// Has `read` make events of each line that may add something.
    pub fn see_records(&mut self, stored: &[u8], read: impl Fn(&str, bool) -> Vec<Event>) {
        let (lower, mut start) = (self.lowered(&[stored]), 0);
        if self.promise(&lower).is_some() {
            for end in memchr::memchr_iter(b'\n', stored).chain([stored.len()]) {
                if let Some(has_all) = self.promise(&lower[start..end]).filter(|_| !self.is_done())
                {
                    let record = String::from_utf8_lossy(&stored[start..end]);
                    read(record.trim_start_matches(['\u{feff}', '\0']), has_all)
                        .iter()
                        .for_each(|it| self.see(it));
                }
                start = end + 1;
            }
        }
        self.lower = lower;
    }

    /// Counts a word wherever it stands.
    pub fn see_stored(&mut self, stored: &[u8]) {
        let lower = self.lowered(&[stored]);
        self.missing =
            Vec::from_iter(self.missing.iter().copied().filter(|&at| !self.is_in(at, &lower)));
        self.lower = lower;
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
                .filter(|word| memchr::memmem::find(text.as_bytes(), word.as_bytes()).is_some())
                .count()
        };
        let lower = text.to_lowercase();
        if count(&lower) < least {
            return;
        }
        for (line, lower) in text.lines().zip(lower.lines()) {
            let found = count(lower);
            self.missing.retain(|&at| found < least || !lower.contains(&words[at]));
            if found >= least && found > self.best.0 {
                let first = words.iter().filter_map(|word| lower.find(word)).min().unwrap_or(0);
                let start = line.floor_char_boundary(first.saturating_sub(LEAD));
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
            (r#"c:\temp "quoted" =>"#, r#"C:\Temp is "quoted" => so"#),
        ] {
            let words = Words::new(typed);
            let (mut stored, mut read) = (words.start(), words.start());
            stored.see_stored(&serde_json::to_vec(text).unwrap());
            read.see_text(text, 1);
            assert!(stored.has_all() && read.has_all(), "{typed}");
        }
    }
}
