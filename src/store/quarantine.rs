//! Records that could not be translated.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Row, params};
use serde::Serialize;

use super::{Content, FromRow, Provenance, Replica, Seq, Session, Store, now, time};
use crate::conversation::Key;

pub struct NewQuarantine<'a> {
    pub key: Key,
    pub turn: u64,
    pub reason: &'a str,
    /// The file and the offset of a native record.
    pub source: Option<(&'a Path, u64)>,
    /// An event that the converter refused.
    pub seq: Option<Seq>,
    pub length: u64,
    pub raw: Option<&'a [u8]>,
}

/// The kinds of record that were taken out of the quarantine.
pub struct Released {
    /// Records of the replica's own that its decoder could not read.
    pub has_unreadable: bool,
    /// Events that the converter refused on their way to the replica.
    pub has_refused: bool,
}

#[derive(Serialize)]
pub struct Quarantined {
    pub id: i64,
    #[serde(rename = "harness")]
    pub participant: String,
    pub turn: u64,
    pub reason: String,
    pub at: Timestamp,
    pub path: Option<String>,
    pub offset: Option<u64>,
    pub length: u64,
}

impl FromRow for Quarantined {
    fn from_row(_store: &Store, row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            participant: row.get("harness")?,
            turn: row.get("turn")?,
            reason: row.get("reason")?,
            at: time(row.get("at")?),
            path: row.get("path")?,
            offset: row.get("offset")?,
            length: row.get("length")?,
        })
    }
}

impl Store {
    /// Adds a record to the quarantine, and returns whether it was new there.
    pub fn quarantine(&self, replica: &Replica, new: &NewQuarantine) -> Result<bool> {
        let (path, offset) =
            new.source.map(|(path, offset)| (path.to_string_lossy(), offset)).unzip();
        let added = self.run(
            "INSERT OR IGNORE INTO quarantine
                 (session, key, replica, harness, turn, reason, at, path, offset, length, seq, raw)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                replica.session,
                new.key,
                replica.id,
                replica.participant.name(),
                new.turn,
                new.reason,
                now(),
                path,
                offset,
                new.length,
                new.seq,
                new.raw
            ],
        )?;
        Ok(added > 0)
    }

    pub fn is_quarantined(&self, replica: &Replica, offset: u64) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM quarantine WHERE session = ? AND harness = ? AND offset = ?)";
        self.value(sql, params![replica.session, replica.participant.name(), offset])
    }

    /// The record's bytes, unless it was too big to copy.
    pub fn quarantined_bytes(
        &self,
        session: &Session,
        record: &Quarantined,
    ) -> Result<Option<Content<Vec<u8>>>> {
        let raw: Option<Vec<u8>> =
            self.value("SELECT raw FROM quarantine WHERE id = ?", [record.id])?;
        let author = self.participant(&record.participant);
        let provenance = Provenance { author, ..Provenance::anonymous(session.conversation) };
        Ok(raw.map(|raw| provenance.seal(raw)))
    }

    /// Empties the quarantine of a replica's records.
    pub fn take_quarantine(&self, replica: &Replica) -> Result<Released> {
        let sql = "DELETE FROM quarantine WHERE replica = ? RETURNING seq NOT NULL";
        let refused: Vec<bool> = self.all(sql, [replica.id])?;
        Ok(Released {
            has_unreadable: refused.contains(&false),
            has_refused: refused.contains(&true),
        })
    }

    pub fn quarantine_count(&self, session: &str) -> Result<u64> {
        self.value("SELECT count(*) FROM quarantine WHERE session = ?", [session])
    }

    pub fn quarantined(&self, session: &str) -> Result<Vec<Quarantined>> {
        let sql = "SELECT id, harness, turn, reason, at, path, offset, length FROM quarantine
                   WHERE session = ? ORDER BY id";
        self.all(sql, [session])
    }

    /// Whether the converter has refused an event of this turn on its way to the replica.
    pub fn has_refusal_in(&self, replica: &Replica, turn: u64) -> Result<bool> {
        self.value(
            "SELECT EXISTS (SELECT 1 FROM quarantine WHERE session = ? AND replica = ? AND turn = ? AND seq NOT NULL)",
            params![replica.session, replica.id, turn],
        )
    }
}
