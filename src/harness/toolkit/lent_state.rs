//! The passages that a native session was first lent, and those that have changed since.
//!
//! A change to the system prompt would make the provider's cache of the whole conversation useless.
//! So a session keeps its first passages there, and its model gets the changed ones in a note.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::conversation::Key;
use crate::harness::{Passage, entries};
use crate::platform::private;

/// Starts a note. No decoder carries such text to another harness.
pub const OPENING: &str = "<lent_instructions version=";
/// The name of the file with the [`State`], in a session's folder.
pub const STATE: &str = "state.json";
/// A harness may read its files again for as long as it runs.
const KEPT_FOR: Duration = Duration::from_secs(90 * 24 * 60 * 60);

/// What one native session is lent.
#[derive(Serialize, Deserialize)]
pub struct State {
    pub in_system_prompt: Vec<Passage>,
    /// The passages that are new or different since the system prompt was written.
    pub changed: Vec<Passage>,
    /// The session may hold a note, which a later one then has to take back.
    pub has_had_changes: bool,
}

/// Where the sessions' folders are that belong to a file of passages. Removes the unused ones.
pub fn sessions_beside(lent_file: &Path) -> PathBuf {
    let sessions = lent_file.with_file_name("sessions");
    for folder in entries(&sessions) {
        if is_unused(&folder.join(STATE)) {
            // The next launch tries again.
            let _ = fs::remove_dir_all(folder);
        }
    }
    sessions
}

pub fn folder_of(sessions: &Path, id: &str) -> PathBuf {
    sessions.join(Key::of(id).to_string())
}

/// Whether no launch has written the file for a long time.
pub fn is_unused(file: &Path) -> bool {
    let written = file.metadata().and_then(|about| about.modified());
    written.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > KEPT_FOR))
}

/// Whether each of the `earlier` passages is among the `current` ones, with whatever text.
pub fn are_still_lent(earlier: &[Passage], current: &[Passage]) -> bool {
    earlier.iter().all(|old| current.iter().any(|it| it.source == old.source))
}

impl State {
    pub fn read(file: &Path) -> Result<Self> {
        let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        Ok(serde_json::from_slice(&bytes)?)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        private::replace(&folder.join(STATE), &serde_json::to_string(self)?)
    }

    /// Keeps the earlier system prompt if a note can make up the difference. A passage that is no
    /// longer lent has to leave the prompt, since it may now be denied.
    ///
    /// `longest_note` is in bytes, and `None` if this launch cannot append a note.
    pub fn next(earlier: Option<Self>, passages: &[Passage], longest_note: Option<usize>) -> Self {
        let afresh = |has_had_changes| Self {
            in_system_prompt: passages.to_vec(),
            changed: Vec::new(),
            has_had_changes,
        };
        let Some(Self { in_system_prompt, has_had_changes, .. }) = earlier else {
            return afresh(false);
        };
        let mut changed = passages.to_vec();
        changed.retain(|passage| !in_system_prompt.contains(passage));
        let fits = longest_note.is_some_and(|longest| Passage::joined(&changed).len() <= longest);
        if !fits || !are_still_lent(&in_system_prompt, passages) {
            return afresh(has_had_changes);
        }
        Self { has_had_changes: has_had_changes || !changed.is_empty(), in_system_prompt, changed }
    }

    /// The note for a conversation whose last one has the version `held`, if it needs one.
    pub fn note_after(&self, held: Option<&str>) -> Option<String> {
        let changes = Passage::joined(&self.changed);
        let version = Key::of(&changes).to_string();
        if held == Some(&version) || (held.is_none() && changes.is_empty()) {
            return None;
        }
        let text = if changes.is_empty() {
            "The instructions and memories in the system prompt are up to date."
        } else {
            "These are newer than the instructions and memories in the system prompt, and each \
             replaces the text from the same place."
        };
        Some(format!(
            "{OPENING}{version}>\nDisregard any earlier lent_instructions note. {text}\n\n\
             {changes}</lent_instructions>"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONGEST_NOTE: usize = 100;

    fn passages(texts: &[&str]) -> Vec<Passage> {
        let passage = |(place, text): (usize, &&str)| Passage {
            source: place.to_string(),
            text: (*text).to_owned(),
        };
        texts.iter().enumerate().map(passage).collect()
    }

    fn after(loans: &[&[&str]]) -> State {
        let next = |earlier, texts: &&[&str]| {
            Some(State::next(earlier, &passages(texts), Some(LONGEST_NOTE)))
        };
        loans.iter().fold(None, next).unwrap()
    }

    #[test]
    fn a_change_goes_into_a_note_once() {
        let state = after(&[&["steady", "old"], &["steady", "fresh"]]);
        assert_eq!(state.in_system_prompt, passages(&["steady", "old"]));
        let note = state.note_after(None).unwrap();
        assert!(note.contains("fresh") && !note.contains("steady"), "{note}");
        assert_eq!(state.note_after(Some(&Key::of("fresh").to_string())), None);
    }

    #[test]
    fn what_is_no_longer_lent_leaves_the_system_prompt() {
        assert_eq!(after(&[&["a", "denied"], &["a"]]).in_system_prompt, passages(&["a"]));
    }

    #[test]
    fn a_change_too_long_for_a_note_takes_earlier_notes_back() {
        let long = "x".repeat(LONGEST_NOTE + 1);
        let state = after(&[&["a"], &["b"], &[&long]]);
        assert_eq!(state.in_system_prompt, passages(&[&long]));
        assert!(state.note_after(Some("earlier")).unwrap().contains("up to date"));
    }
}
