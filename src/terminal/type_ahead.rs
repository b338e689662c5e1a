//! Holds the keys that are typed while a harness starts, and hands them over once it can take them.
//!
//! A starting harness may discard its input, or read an Enter as a new line. It may also stop at a
//! dialog, such as whether to trust the folder. That needs the keys which the user types on seeing it,
//! and must not get those that were meant for the composer.
//!
//! Nothing here does I/O or reads the clock.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::Input;
use super::input::Decoded;

/// A harness takes an Enter that comes sooner after text for part of a paste.
const BEFORE_ENTER: Duration = Duration::from_millis(500);
/// Keeps an Esc from merging with the next key, and a key from being read as part of a text.
const BETWEEN_KEYS: Duration = Duration::from_millis(60);
/// A user who types on with less of a pause has not looked at the screen.
const PAUSE_TO_LOOK: Duration = Duration::from_secs(1);

/// What a harness would do with a key.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Readiness {
    #[default]
    Starting,
    /// It waits for a person, and not at its composer.
    AtDialog,
    Ready,
}

/// One key or paste.
struct Held {
    key: Decoded,
    typed_at: Instant,
}

#[derive(Default)]
pub(crate) struct TypeAhead {
    readiness: Readiness,
    /// The keys that wait for the composer.
    waiting: VecDeque<Held>,
    /// The keys that are for a dialog, and wait only for their pace.
    answers: VecDeque<Held>,
    /// When the harness last drew words.
    drawn_at: Option<Instant>,
    /// When a key was last handed over, and whether it was text.
    last_given: Option<(Instant, bool)>,
    /// The composer has been given a waiting key that sends a prompt.
    has_sent: bool,
}

impl TypeAhead {
    /// Prepares for another harness. The keys that the last one never got wait for this one.
    pub(super) fn restart(&mut self) {
        *self = Self { waiting: std::mem::take(&mut self.waiting), ..Self::default() };
    }

    pub(super) fn has_keys(&self) -> bool {
        !self.waiting.is_empty() || !self.answers.is_empty()
    }

    /// Whether keys can go straight to the harness from now on.
    pub(super) fn is_over(&self) -> bool {
        self.readiness == Readiness::Ready && !self.has_keys()
    }

    pub(super) fn is_at_dialog(&self) -> bool {
        self.readiness == Readiness::AtDialog
    }

    /// A turn has begun. Unless waiting keys began it, it has overtaken them, and they would run out
    /// of order, or repeat a prompt that the user has typed again.
    pub(super) fn see_turn(&mut self) {
        if !self.has_sent {
            self.keep_as_draft();
        }
    }

    /// Has the waiting keys send nothing. Several prompts among them become the lines of one draft.
    pub(super) fn keep_as_draft(&mut self) {
        while self.waiting.back().is_some_and(|held| may_send(&held.key)) {
            self.waiting.pop_back();
        }
        for held in self.waiting.iter_mut().filter(|held| may_send(&held.key)) {
            held.key = Decoded::new_line();
        }
    }

    pub(super) fn see_words(&mut self, now: Instant) {
        self.drawn_at = Some(now);
    }

    pub(super) fn see_readiness(&mut self, readiness: Readiness) {
        self.readiness = readiness;
        self.find_answers();
    }

    /// Takes a whole key, paste or report. Returns it if it is to go on at once.
    pub(super) fn take(&mut self, key: Decoded, now: Instant) -> Option<Decoded> {
        match key.inputs.last() {
            // tandem's own keys have no bytes.
            _ if key.for_child.is_empty() => return Some(key),
            Some(Input::Report | Input::Click) => return Some(key),
            Some(Input::Clear) => {
                // A Ctrl-C that has only taken keys back must not go on, since it quits some harnesses.
                let had_keys = self.has_keys();
                self.waiting.clear();
                self.answers.clear();
                return if had_keys { None } else { Some(key) };
            }
            // This Enter has no text to send, and the user has seen no dialog to answer.
            Some(Input::Enter) if !self.has_keys() && self.drawn_at.is_none() => return None,
            _ => {}
        }
        self.waiting.push_back(Held { key, typed_at: now });
        self.find_answers();
        None
    }

    /// When [`next_due`](Self::next_due) has a key, as things stand.
    pub(super) fn due_at(&self) -> Option<Instant> {
        let next = match self.answers.front() {
            Some(answer) => answer,
            None if self.readiness == Readiness::Ready => self.waiting.front()?,
            None => return None,
        };
        let Some((given_at, was_text)) = self.last_given else { return Some(next.typed_at) };
        Some(match next.key.inputs.last() {
            Some(Input::Enter) => given_at + BEFORE_ENTER,
            _ if was_text && is_text(&next.key) => given_at,
            _ => given_at + BETWEEN_KEYS,
        })
    }

    pub(super) fn next_due(&mut self, now: Instant) -> Option<Decoded> {
        if self.due_at()? > now {
            return None;
        }
        let is_for_composer = self.answers.is_empty();
        let Held { key, .. } = self.answers.pop_front().or_else(|| self.waiting.pop_front())?;
        self.has_sent |= is_for_composer && may_send(&key);
        self.last_given = Some((now, is_text(&key)));
        Some(key)
    }

    /// At a dialog, sets apart the keys that the user began to type once it was drawn.
    fn find_answers(&mut self) {
        let (Readiness::AtDialog, Some(drawn_at)) = (self.readiness, self.drawn_at) else { return };
        let mut previous = None;
        let begins_answer = |held: &Held| {
            let has_paused = previous
                .replace(held.typed_at)
                .is_none_or(|at| held.typed_at >= at + PAUSE_TO_LOOK);
            has_paused && held.typed_at >= drawn_at
        };
        if let Some(first) = self.waiting.iter().position(begins_answer) {
            self.answers.extend(self.waiting.drain(first..));
        }
    }
}

/// Tab sends a prompt too, in Codex.
fn may_send(key: &Decoded) -> bool {
    matches!(key.inputs.last(), Some(Input::Enter | Input::Tab))
}

/// The later bytes of a character have no input of their own.
fn is_text(key: &Decoded) -> bool {
    key.inputs.iter().all(|input| matches!(input, Input::Text(_) | Input::Space | Input::Backslash))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terminal::input::Decoder;

    /// Plays words as events, and returns what the harness gets, with `|` for each pause. A number lets
    /// that many seconds pass, and any other word is typed, with `^` for the escape character.
    fn play(script: &str) -> String {
        let mut decoder = Decoder::new("ctrl-]".parse().unwrap());
        let mut ahead = TypeAhead::default();
        let mut now = Instant::now();
        let mut given = Vec::new();
        for word in script.split(' ') {
            now += Duration::from_millis(1);
            match word {
                "draws" => ahead.see_words(now),
                "dialog" => ahead.see_readiness(Readiness::AtDialog),
                "ready" => ahead.see_readiness(Readiness::Ready),
                "turn" => ahead.see_turn(),
                "restarts" => ahead.restart(),
                _ if let Ok(seconds) = word.parse() => now += Duration::from_secs(seconds),
                keys => {
                    for key in decoder.feed_apart(keys.replace('^', "\x1b").as_bytes()) {
                        given.extend(ahead.take(key, now).unwrap_or_default().for_child);
                    }
                }
            }
            while let Some(due) = ahead.due_at() {
                if due > now {
                    given.push(b'|');
                    now = due;
                }
                given.extend(ahead.next_due(now).unwrap().for_child);
            }
        }
        String::from_utf8(given).unwrap().replace('\x1b', "^")
    }

    #[track_caller]
    fn check(table: &[(&str, &str)]) {
        for (script, expected) in table {
            assert_eq!(play(script), *expected, "{script:?}");
        }
    }

    #[test]
    fn keys_wait_for_the_composer_and_keep_their_order() {
        check(&[
            ("hé \r 60", ""),
            ("hé \r ready", "hé|\r"),
            ("ab\x7fc ^[D ready", "ab|\x7f|c|^[D"),
            ("^[200~a\rb^[201~ ready", "^[200~a\rb^[201~"),
            ("ab restarts c ready", "abc"),
        ]);
    }

    #[test]
    fn the_terminals_answers_do_not_wait() {
        check(&[("a^[1;1Rb^]11;rgb:0/0/0\x07c", "^[1;1R^]11;rgb:0/0/0\x07")]);
    }

    #[test]
    fn ctrl_c_reaches_the_harness_only_if_it_has_no_keys_to_take_back() {
        check(&[("ab \x03 ready", ""), ("\x03", "\x03"), ("ab \x03 \x03", "\x03")]);
    }

    #[test]
    fn keys_that_a_turn_has_overtaken_become_a_draft() {
        check(&[("ab \r turn ready", "ab"), ("a \r b \r turn ready", "a\nb")]);
    }

    #[test]
    fn a_dialog_gets_the_keys_that_were_typed_on_seeing_it() {
        check(&[
            ("draws ^[B \r dialog", "^[B|\r"),
            ("draws y dialog", "y"),
            ("draws dialog y \r", "y|\r"),
            ("ahead draws 2 dialog \r", "\r"),
        ]);
    }

    #[test]
    fn a_dialog_gets_no_key_that_was_meant_for_the_composer() {
        check(&[
            ("ahead \r draws dialog 60", ""),
            ("\r ahead \r draws dialog 60", ""),
            ("^[B draws \r draws dialog 60", ""),
            ("\r draws ready", ""),
            ("ahe draws dialog ad \r 60", ""),
            ("ahead \r draws dialog 2 y 2 ready", "yahead|\r"),
        ]);
    }
}
