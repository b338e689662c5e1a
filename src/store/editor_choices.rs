//! What an editor has last chosen for each config option of a session.

use anyhow::Result;
use rusqlite::params;

use super::Store;
use crate::harness::Choice;
use crate::participant::Participant;

#[derive(Clone)]
pub struct EditorChoice {
    pub choice: Choice,
    /// The participant that was active when it was made.
    pub participant: Participant,
}

impl Store {
    /// Leaves out those of participants that the configuration has lost.
    pub fn editor_choices(&self, session: &str) -> Result<Vec<EditorChoice>> {
        let sql = "SELECT option, value, participant FROM editor_choices WHERE session = ?";
        let found = self.rows(sql, [session], |row| {
            let value = serde_json::from_str(row.get_ref(1)?.as_str()?).unwrap_or_default();
            let choice = Choice { option: row.get(0)?, value };
            let participant = self.participant(row.get_ref(2)?.as_str()?);
            Ok(participant.map(|participant| EditorChoice { choice, participant }))
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    pub fn note_editor_choice(&self, session: &str, made: &EditorChoice) -> Result<()> {
        let EditorChoice { choice, participant } = made;
        let values = params![session, choice.option, choice.value.to_string(), participant.name()];
        self.run("INSERT OR REPLACE INTO editor_choices VALUES (?, ?, ?, ?)", values).map(drop)
    }
}
