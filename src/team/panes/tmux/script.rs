//! tmux commands for one call, written so that tmux takes every word literally.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// The server runs a script's commands back to back, serves no other client between them, and stops
/// at the first that fails.
#[derive(Default)]
pub struct Script(Vec<OsString>);

impl Script {
    pub fn of(command: &[&str]) -> Self {
        Self::default().then(command)
    }

    pub fn then(mut self, command: &[&str]) -> Self {
        if !self.0.is_empty() {
            self.0.push(";".into());
        }
        self.with(command)
    }

    /// Adds to the last command.
    pub fn with(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        // A `;` at a word's end would end the command.
        let escape = |word: &OsStr| match word.as_bytes().strip_suffix(b";") {
            Some(start) => OsString::from_vec([start, b"\\;"].concat()),
            None => word.to_owned(),
        };
        self.0.extend(words.into_iter().map(|word| escape(word.as_ref())));
        self
    }

    /// Adds a word that is escaped for a place where tmux would expand `#{…}` and run `#(…)`.
    pub fn with_unexpanded(self, word: impl AsRef<OsStr>) -> Self {
        let mut escaped = Vec::new();
        for piece in word.as_ref().as_bytes().split_inclusive(|&byte| byte != b'#') {
            // tmux halves a run of `#`, unless it opens a style.
            if !piece.ends_with(b"[") {
                escaped.extend(piece.iter().filter(|&&byte| byte == b'#'));
            }
            escaped.extend(piece);
        }
        self.with([OsString::from_vec(escaped)])
    }

    pub fn words(&self) -> &[OsString] {
        &self.0
    }
}
