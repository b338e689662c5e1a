//! Changes to what is lent, for a harness that lets tandem's code edit each request.
//!
//! No note is stored in the native session, so none can reach the journal or be lost in a
//! compaction. Each has the time of its launch instead, and the code inside the harness adds it to
//! the first user's message that is no older. That is the same message in every request, which keeps
//! the cache usable, and the roles still take turns. Of several notes for one message it adds only
//! the last, since each has all the changes.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::lent_state::{STATE, State, are_still_lent, folder_of, is_unused, sessions_beside};
use crate::conversation::Key;
use crate::harness::{Passage, entries};
use crate::platform::private;

/// In bytes, for all of a session's notes. Beyond it, they cost more room than the cache is worth.
const MOST_IN_NOTES: usize = 40_000;
const NOTES: &str = "notes.json";

#[derive(Serialize, Deserialize)]
struct Note {
    /// In milliseconds since 1970.
    since: i64,
    text: String,
}

/// The files for one launch. Each is named after its content, so no other launch changes it.
pub struct Lent {
    /// The passages as they are now.
    pub current: PathBuf,
    /// What to give instead, so that the system prompt stays as it was.
    pub unchanged: Option<Unchanged>,
}

pub struct Unchanged {
    /// The passages that the session was first given. `None` if there were none.
    pub first: Option<PathBuf>,
    /// The notes in JSON, the oldest first.
    pub notes: PathBuf,
}

/// Records what the session is lent now. `None` if that is nothing.
pub fn lend(lent_file: &Path, session_id: &str, can_append: bool) -> Result<Option<Lent>> {
    let passages = Passage::read_all(lent_file)?;
    let folder = folder_of(&sessions_beside(lent_file), session_id);
    let earlier = State::read(&folder.join(STATE)).ok();
    // A passage that is no longer lent may now be denied, so no note may go on quoting it.
    let keeps_notes = earlier.as_ref().is_some_and(|it| are_still_lent(&it.changed, &passages));
    let mut notes = if keeps_notes { read_notes(&folder) } else { Vec::new() };
    let mut state = State::next(earlier, &passages, can_append.then_some(MOST_IN_NOTES));
    match state.note_after(None) {
        None => notes.clear(),
        Some(text) if notes.last().is_some_and(|last| last.text == text) => {}
        Some(text) => notes.push(Note { since: Timestamp::now().as_millisecond(), text }),
    }
    if notes.iter().map(|note| note.text.len()).sum::<usize>() > MOST_IN_NOTES {
        state = State::next(None, &passages, None);
        notes.clear();
    }
    let notes_json = serde_json::to_string(&notes)?;
    private::replace(&folder.join(NOTES), &notes_json)?;
    state.write(&folder)?;

    let texts = lent_file.with_file_name("texts");
    remove_unused(&texts);
    let Some(current) = store_passages(&texts, &passages)? else { return Ok(None) };
    if notes.is_empty() {
        return Ok(Some(Lent { current, unchanged: None }));
    }
    let first = store_passages(&texts, &state.in_system_prompt)?;
    let notes = store(&texts, &notes_json, "json")?;
    Ok(Some(Lent { current, unchanged: Some(Unchanged { first, notes }) }))
}

/// Losing the earlier notes costs only the cache, since the next has all the changes.
fn read_notes(folder: &Path) -> Vec<Note> {
    let bytes = fs::read(folder.join(NOTES)).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}

fn remove_unused(texts: &Path) {
    for file in entries(texts).filter(|file| is_unused(file)) {
        // The next launch tries again.
        let _ = fs::remove_file(file);
    }
}

fn store_passages(texts: &Path, passages: &[Passage]) -> Result<Option<PathBuf>> {
    if passages.is_empty() {
        return Ok(None);
    }
    store(texts, &Passage::joined(passages), "md").map(Some)
}

fn store(texts: &Path, text: &str, ending: &str) -> Result<PathBuf> {
    let file = texts.join(format!("{}.{ending}", Key::of(text)));
    private::replace(&file, text)?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The notes of the last of these launches. A text's place in its list is its source.
    fn notes_after(launches: &[&[&str]]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("passages.json");
        let mut last = None;
        for texts in launches {
            let mut passages = Vec::new();
            for (place, text) in texts.iter().enumerate() {
                passages.push(Passage { source: place.to_string(), text: (*text).to_owned() });
            }
            fs::write(&file, serde_json::to_string(&passages).unwrap()).unwrap();
            last = lend(&file, "session", true).unwrap();
        }
        let Some(unchanged) = last.unwrap().unchanged else { return Vec::new() };
        let notes: Vec<Note> = serde_json::from_slice(&fs::read(unchanged.notes).unwrap()).unwrap();
        notes.into_iter().map(|note| note.text).collect()
    }

    #[test]
    fn each_change_adds_one_note() {
        assert_eq!(notes_after(&[&["a"], &["b"], &["b"], &["c"], &["c"]]).len(), 2);
    }

    #[test]
    fn what_is_no_longer_lent_leaves_the_notes() {
        let notes = notes_after(&[&["a"], &["fresh", "denied"], &["fresh"]]).concat();
        assert!(notes.contains("fresh") && !notes.contains("denied"), "{notes}");
    }

    #[test]
    fn notes_that_take_too_much_room_give_way_to_a_new_system_prompt() {
        let long = |letter: &str| letter.repeat(MOST_IN_NOTES / 2);
        assert_eq!(notes_after(&[&["a"], &[&long("b")]]).len(), 1);
        assert!(notes_after(&[&["a"], &[&long("b")], &[&long("c")]]).is_empty());
    }
}
