//! The participant that a session has left at a usage limit, and may go back to.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;

use super::{Store, now, time};
use crate::participant::Participant;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FirstChoice {
    pub participant: Participant,
    /// When its limit resets, as its provider has said.
    pub resets_at: Timestamp,
    /// The user has named the participant that stands in for it, so only the user goes back.
    pub is_stand_in_named: bool,
}

impl Store {
    /// The database forgets this whenever the session's active participant changes.
    pub fn first_choice(&self, id: &str) -> Result<Option<FirstChoice>> {
        let sql = "SELECT first_choice, first_choice_resets_at, is_stand_in_named FROM sessions
                   WHERE id = ? AND first_choice NOT NULL";
        let found = self.rows(sql, [id], |row| {
            let name: String = row.get(0)?;
            let Some(participant) = self.participant(&name) else { return Ok(None) };
            Ok(Some(FirstChoice {
                participant,
                resets_at: time(row.get(1)?),
                is_stand_in_named: row.get(2)?,
            }))
        })?;
        Ok(found.into_iter().flatten().next())
    }

    pub fn set_first_choice(&self, id: &str, choice: FirstChoice) -> Result<()> {
        let FirstChoice { participant, resets_at, is_stand_in_named } = choice;
        let sql = "UPDATE sessions SET first_choice = ?, first_choice_resets_at = ?,
                   is_stand_in_named = ? WHERE id = ?";
        let values = params![participant.name(), resets_at.as_millisecond(), is_stand_in_named, id];
        self.run(sql, values).map(drop)
    }

    /// The user has named the participant that is active already, and so wants to stay there.
    pub fn keep_stand_in(&self, id: &str) -> Result<()> {
        self.run("UPDATE sessions SET is_stand_in_named = 1 WHERE id = ?", [id]).map(drop)
    }

    /// Forgets the first choice as a return to it begins, so that one which fails is not tried again.
    pub fn note_return(&self, id: &str) -> Result<()> {
        let sql = "UPDATE sessions SET first_choice = NULL, returned_at = ? WHERE id = ?";
        self.run(sql, params![now(), id]).map(drop)
    }

    pub fn last_return(&self, id: &str) -> Result<Option<Timestamp>> {
        let at: Option<i64> = self.value("SELECT returned_at FROM sessions WHERE id = ?", [id])?;
        Ok(at.map(time))
    }
}
