//! Which checkpoints belong to which turn, and what has been undone.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{FromRow, Seq, Session, Store, now, path_text};

/// A folder before and after something happened in it. The trees are empty if no file could change.
#[derive(Clone, Default)]
pub struct Span {
    pub folder: PathBuf,
    pub before: String,
    /// `None` until the turn has ended, and for good if tandem did not see that.
    pub after: Option<String>,
}

pub struct Checkpoint {
    pub span: Span,
    /// The turn may have changed files before it was taken.
    pub is_late: bool,
}

pub struct Undo {
    pub turns: Vec<u64>,
    /// Those that it has discarded.
    pub events: Vec<Seq>,
    pub span: Span,
    pub is_finished: bool,
}

/// The last undo of the session `?1` that can be redone.
const LAST_UNDO: &str = "(SELECT max(undos.id) FROM undos JOIN sessions ON sessions.id = session
    WHERE session = ?1 AND turn_count = sessions.turns AND undos.conversation = sessions.conversation)";

fn span(row: &Row) -> rusqlite::Result<Span> {
    Ok(Span {
        folder: row.get::<_, String>("folder")?.into(),
        before: row.get("before")?,
        after: row.get("after")?,
    })
}

impl FromRow for Checkpoint {
    fn from_row(_store: &Store, row: &Row) -> rusqlite::Result<Self> {
        Ok(Self { span: span(row)?, is_late: row.get("is_late")? })
    }
}

impl Store {
    pub fn checkpoint(&self, session: &str, turn: u64) -> Result<Option<Checkpoint>> {
        self.one("SELECT * FROM checkpoints WHERE session = ? AND turn = ?", params![session, turn])
    }

    pub fn put_checkpoint(&self, session: &str, turn: u64, checkpoint: &Checkpoint) -> Result<()> {
        let Checkpoint { span: Span { folder, before, after }, is_late } = checkpoint;
        let sql = "INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, 0, ?) ON CONFLICT DO UPDATE SET after = excluded.after";
        self.run(sql, params![session, turn, path_text(folder)?, before, after, is_late, now()])
            .map(drop)
    }

    /// The turns with changes that have left the conversation since the last call.
    pub fn take_rewound(&self, session: &Session) -> Result<Vec<u64>> {
        let sql = "SELECT turn FROM checkpoints WHERE session = ? AND NOT is_told AND before != after
                   AND turn IN (SELECT turn FROM events WHERE conversation = ? AND is_discarded AND opens_turn)";
        let turns = self.all(sql, params![session.id, session.conversation])?;
        self.set_told(&session.id, &turns, true).map(|()| turns)
    }

    pub fn set_told(&self, session: &str, turns: &[u64], is_told: bool) -> Result<()> {
        let sql = "UPDATE checkpoints SET is_told = ? WHERE session = ? AND turn = ?";
        turns.iter().try_for_each(|turn| self.run(sql, params![is_told, session, turn]).map(drop))
    }

    pub fn why_no_checkpoints(&self, session: &str) -> Result<Option<String>> {
        self.value("SELECT no_checkpoints FROM sessions WHERE id = ?", [session])
    }

    pub fn end_checkpoints(&self, session: &str, why: &str) -> Result<()> {
        self.run("UPDATE sessions SET no_checkpoints = ? WHERE id = ?", [why, session]).map(drop)
    }

    pub fn expire_checkpoints(&self, before: Timestamp) -> Result<()> {
        ["checkpoints", "undos"].iter().try_for_each(|table| {
            self.run(&format!("DELETE FROM {table} WHERE at < ?"), [before.as_millisecond()])
                .map(drop)
        })
    }

    pub fn add_undo(&self, session: &str, Undo { turns, events, span, .. }: &Undo) -> Result<()> {
        let sql = "INSERT INTO undos SELECT NULL, id, conversation, turns, ?, ?, ?, ?, ?, 0, ? FROM sessions WHERE id = ?";
        let (turns, events) = (serde_json::to_string(turns)?, serde_json::to_string(events)?);
        self.run(
            sql,
            params![
                turns,
                events,
                path_text(&span.folder)?,
                span.before,
                span.after,
                now(),
                session
            ],
        )
        .map(drop)
    }

    pub fn last_undo(&self, session: &str) -> Result<Option<Undo>> {
        let read = |row: &Row| {
            Ok((
                row.get::<_, String>("turns")?,
                row.get::<_, String>("events")?,
                span(row)?,
                row.get("is_finished")?,
            ))
        };
        let found =
            self.row(&format!("SELECT * FROM undos WHERE id = {LAST_UNDO}"), [session], read)?;
        let Some((turns, events, span, is_finished)) = found else { return Ok(None) };
        Ok(Some(Undo {
            turns: serde_json::from_str(&turns)?,
            events: serde_json::from_str(&events)?,
            span,
            is_finished,
        }))
    }

    /// The number of the session's last turn when it was last undone in.
    pub fn turn_count_at_undo(&self, session: &str) -> Result<Option<u64>> {
        self.value("SELECT max(turn_count) FROM undos WHERE session = ?", [session])
    }

    /// The turns since that count do not end the chance to redo.
    pub fn keep_undos(&self, session: &str, turn_count: u64) -> Result<()> {
        let sql = "UPDATE undos SET turn_count = (SELECT turns FROM sessions WHERE id = ?1) WHERE session = ?1 AND turn_count = ?2";
        self.run(sql, params![session, turn_count]).map(drop)
    }

    pub fn set_undo_finished(&self, session: &str, is_finished: bool) -> Result<()> {
        self.run(
            &format!("UPDATE undos SET is_finished = ?2 WHERE id = {LAST_UNDO}"),
            params![session, is_finished],
        )
        .map(drop)
    }

    pub fn remove_last_undo(&self, session: &str) -> Result<()> {
        self.run(&format!("DELETE FROM undos WHERE id = {LAST_UNDO}"), [session]).map(drop)
    }
}
