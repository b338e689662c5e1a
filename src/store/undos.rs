//! What has been undone, and can be brought back.

use anyhow::Result;
use rusqlite::types::FromSqlError;
use rusqlite::{Row, params};
use serde::de::DeserializeOwned;

use super::{FromRow, Seq, Span, Store, now, path_text};

/// An SQL condition for the undos after which the session has had no turn. Only these can bring
/// their turns back into the conversation.
const IS_LATEST: &str =
    "(turn_count, conversation) = (SELECT turns, conversation FROM sessions WHERE id = ?1)";

pub struct Undo {
    pub id: i64,
    pub turns: Vec<u64>,
    /// The events that the undo has discarded.
    pub events: Vec<Seq>,
    /// The undo's record: snapshots of the files that it changes, before and after.
    pub span: Span,
    pub is_finished: bool,
}

fn list<T: DeserializeOwned>(row: &Row, column: &str) -> rusqlite::Result<Vec<T>> {
    let list = serde_json::from_str(row.get_ref(column)?.as_str()?);
    Ok(list.map_err(|error| FromSqlError::Other(error.into()))?)
}

impl FromRow for Undo {
    fn from_row(store: &Store, row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            turns: list(row, "turns")?,
            events: list(row, "events")?,
            span: Span::from_row(store, row)?,
            is_finished: row.get("is_finished")?,
        })
    }
}

impl Store {
    /// Records an undo that is about to be carried out, and returns its id.
    pub fn add_undo(
        &self,
        session: &str,
        turns: &[u64],
        events: &[Seq],
        span: &Span,
    ) -> Result<i64> {
        let sql = "INSERT INTO undos SELECT NULL, id, conversation, turns, ?, ?, ?, ?, ?, 0, ?
                   FROM sessions WHERE id = ?";
        let turns = serde_json::to_string(turns)?;
        let events = serde_json::to_string(events)?;
        let folder = path_text(&span.folder)?;
        self.insert(sql, params![turns, events, folder, span.before, span.after, now(), session])
    }

    /// Keeps a record of files that a redo has overwritten, or could not bring back. The row looks
    /// as if turns had come since, so only [`Self::last_undo_of_files`] finds it.
    pub fn add_overwritten_files(&self, session: &str, span: &Span) -> Result<()> {
        self.write(|| {
            let id = self.add_undo(session, &[], &[], span)?;
            self.run("UPDATE undos SET turn_count = 0, is_finished = 1 WHERE id = ?", [id])
                .map(drop)
        })
    }

    /// The session's last undo, if both its files and its turns can still be brought back.
    pub fn last_undo(&self, session: &str) -> Result<Option<Undo>> {
        let sql = format!(
            "SELECT * FROM undos WHERE session = ?1 AND {IS_LATEST} ORDER BY id DESC LIMIT 1"
        );
        self.one(&sql, [session])
    }

    /// The last undo whose files have not been brought back, even if turns have come since.
    pub fn last_undo_of_files(&self, session: &str) -> Result<Option<Undo>> {
        let sql = "SELECT * FROM undos WHERE session = ? AND before != '' ORDER BY id DESC LIMIT 1";
        self.one(sql, [session])
    }

    /// How many turns the session had at its latest undo.
    pub fn turn_count_at_undo(&self, session: &str) -> Result<Option<u64>> {
        self.value(
            "SELECT max(turn_count) FROM undos WHERE session = ? AND turn_count > 0",
            [session],
        )
    }

    /// Keeps the undos made at `turn_count` redoable, as if the turns since had not happened.
    pub fn keep_undos(&self, session: &str, turn_count: u64) -> Result<()> {
        let sql = "UPDATE undos SET turn_count = (SELECT turns FROM sessions WHERE id = ?1)
                   WHERE session = ?1 AND turn_count = ?2";
        self.run(sql, params![session, turn_count]).map(drop)
    }

    pub fn set_undo_finished(&self, id: i64, is_finished: bool) -> Result<()> {
        self.run("UPDATE undos SET is_finished = ? WHERE id = ?", params![is_finished, id])
            .map(drop)
    }

    pub fn set_undo_files(&self, id: i64, span: &Span) -> Result<()> {
        let sql = "UPDATE undos SET folder = ?, before = ?, after = ? WHERE id = ?";
        self.run(sql, params![path_text(&span.folder)?, span.before, span.after, id]).map(drop)
    }

    pub fn remove_undo(&self, id: i64) -> Result<()> {
        self.run("DELETE FROM undos WHERE id = ?", [id]).map(drop)
    }
}
