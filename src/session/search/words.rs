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
        Progress { words: self, missing: (0..self.words.len()).collect(), best: (0, String::new()) }
    }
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

    pub fn see_stored(&mut self, bytes: &mut [u8]) {
        bytes.make_ascii_lowercase();
        self.missing
            .retain(|&at| self.words.spellings[at].iter().all(|it| it.find(bytes).is_none()));
    }

    /// A tool's output holds so many words that they count only if one line has them all.
    pub fn see(&mut self, event: &Event) {
        let is_said = matches!(event, Event::Prompt(_) | Event::Answer(_) | Event::Compaction(_));
        let least = if is_said { 1 } else { self.words.words.len() };
        if let Event::Tool(used) = event {
            self.see_text(&used.tool.summary(), least);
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
            stored.see_stored(&mut serde_json::to_vec(text).unwrap());
            read.see_text(text, 1);
            assert!(stored.has_all() && read.has_all(), "{typed}");
        }
    }
}
