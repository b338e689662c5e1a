//! One session's messages and parts, in the order in which opencode reads them.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Params, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::conversation::Key;
use crate::harness::jsonl::{LINE_LIMIT, Line, shallow_value};
use crate::harness::{Decoded, Unreadable};

/// Minted into the label of a summary that tandem wrote to fit the window.
pub const CUT: Key = Key::reserved(0);
pub const OPENING_NOTE: Key = Key::reserved(1);
/// Minted into the label of a row that holds no conversation.
pub const SILENT: Key = Key::reserved(2);

/// A message's place in its session.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Place {
    pub created: i64,
    pub id: String,
    /// How many messages of the same millisecond come before it.
    pub twins: u64,
}

impl Place {
    /// A fork gives every row a new id, and keeps times and order.
    pub fn key(&self) -> Key {
        Key::of(format!("opencode/{}/{}", self.created, self.twins))
    }

    /// The place of the message that follows this one.
    pub fn next(&self, message: &Row) -> Self {
        let is_twin = message.created == self.created && !self.id.is_empty();
        let twins = if is_twin { self.twins + 1 } else { 0 };
        Self { created: message.created, id: message.id.clone(), twins }
    }
}

/// A message or a part.
pub struct Row {
    pub id: String,
    pub created: i64,
    /// Null if it cannot be read.
    pub data: Value,
    pub length: u64,
    number: u64,
    raw: Option<Vec<u8>>,
}

impl Row {
    /// From the [`columns`].
    pub fn read(row: &rusqlite::Row) -> rusqlite::Result<Self> {
        let raw: Option<Vec<u8>> = row.get(4)?;
        let data = raw.as_ref().and_then(|raw| shallow_value(&Line::new(0, raw).text));
        Ok(Self {
            id: row.get(0)?,
            created: row.get(1)?,
            length: row.get(2)?,
            number: row.get(3)?,
            data: data.filter(Value::is_object).unwrap_or_default(),
            raw,
        })
    }

    /// For a part that tandem wrote: the id that it minted, and the original's key in that.
    pub fn label(&self) -> Option<(Key, Key)> {
        let minted = self.data["metadata"]["tandem"]["id"].as_str()?;
        Some((Key::of(minted), Key::minted_in(minted)?))
    }

    pub fn unreadable(&self, reason: impl Into<String>) -> Decoded {
        let is_json = |raw: &Vec<u8>| {
            serde_json::from_str::<serde::de::IgnoredAny>(&Line::new(0, raw).text).is_ok()
        };
        let is_corrupt = self.raw.as_ref().is_some_and(|raw| !is_json(raw));
        let reason = match &self.raw {
            None => format!("row {} is over {} MiB", self.id, LINE_LIMIT >> 20),
            Some(_) if is_corrupt => format!("row {} is not JSON", self.id),
            Some(_) => reason.into(),
        };
        let (offset, length, raw) = (self.number, self.length, self.raw.clone());
        Decoded::Unreadable(Unreadable { reason, is_corrupt, offset, length, raw })
    }
}

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub database: &'a Connection,
    pub session: &'a str,
}

pub fn columns() -> String {
    format!(
        "id, time_created, octet_length(data), abs(rowid),
         CASE WHEN octet_length(data) <= {LINE_LIMIT} THEN CAST(data AS BLOB) END"
    )
}

fn select(table: &str, rest: &str) -> String {
    format!("SELECT {} FROM {table} WHERE {rest}", columns())
}

impl Rows<'_> {
    fn value<T: rusqlite::types::FromSql>(self, sql: &str, values: impl Params) -> Result<T> {
        Ok(self.database.prepare_cached(sql)?.query_row(values, |row| row.get(0))?)
    }

    fn first_message(self, condition: &str, values: impl Params) -> Result<Option<Row>> {
        let rest = format!("session_id = ? AND {condition} ORDER BY time_created, id LIMIT 1");
        let mut query = self.database.prepare_cached(&select("message", &rest))?;
        Ok(query.query_row(values, Row::read).optional()?)
    }

    pub fn message(self, id: &str) -> Result<Option<Row>> {
        self.first_message("id = ?", [self.session, id])
    }

    /// The default place lies before every message.
    pub fn message_after(self, place: &Place) -> Result<Option<Row>> {
        let values = params![self.session, place.created, place.id];
        self.first_message("(time_created, id) > (?, ?)", values)
    }

    pub fn has_message(self, id: &str) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM message WHERE session_id = ? AND id = ?)";
        self.value(sql, [self.session, id])
    }

    pub fn place_before(self, created: i64, id: &str) -> Result<Place> {
        let mut query = self.database.prepare_cached(
            "SELECT time_created, id, (SELECT count(*) FROM message WHERE session_id = ?1
                                       AND time_created = last.time_created AND id < last.id)
             FROM (SELECT time_created, id FROM message
                   WHERE session_id = ?1 AND (time_created, id) < (?2, ?3)
                   ORDER BY time_created DESC, id DESC LIMIT 1) AS last",
        )?;
        let place = query.query_row(params![self.session, created, id], |row| {
            Ok(Place { created: row.get(0)?, id: row.get(1)?, twins: row.get(2)? })
        });
        Ok(place.optional()?.unwrap_or_default())
    }

    pub fn count_through(self, place: &Place) -> Result<u64> {
        let sql =
            "SELECT count(*) FROM message WHERE session_id = ? AND (time_created, id) <= (?, ?)";
        self.value(sql, params![self.session, place.created, place.id])
    }

    pub fn count(self) -> Result<u64> {
        self.value("SELECT count(*) FROM message WHERE session_id = ?", [self.session])
    }

    /// Whether the model has been called again since, or tandem has written. A prompt alone may
    /// only be queued.
    pub fn is_superseded(self, place: &Place) -> Result<bool> {
        let mut place = place.clone();
        while let Some(message) = self.message_after(&place)? {
            if message.data["role"] != "user"
                || self.parts(&message.id, 0, 1)?.iter().any(|part| part.label().is_some())
            {
                return Ok(true);
            }
            place = place.next(&message);
        }
        Ok(false)
    }

    /// A message's parts from the one at `first`, until they add up to `bytes`.
    pub fn parts(self, message: &str, first: u64, bytes: u64) -> Result<Vec<Row>> {
        let sql = select("part", "message_id = ? ORDER BY id LIMIT -1 OFFSET ?");
        let mut query = self.database.prepare_cached(&sql)?;
        let mut found = query.query_map(params![message, first], Row::read)?;
        let (mut parts, mut total) = (Vec::new(), 0);
        while total < bytes
            && let Some(part) = found.next().transpose()?
        {
            total += part.length;
            parts.push(part);
        }
        Ok(parts)
    }

    /// Whether opencode's own journal says that it removed the message.
    pub fn was_removed(self, id: &str) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM event WHERE aggregate_id = ?
                   AND type GLOB 'message.removed*' AND instr(data, ?))";
        self.value(sql, [self.session, id])
    }

    /// Changes with whatever opencode does to the session, and with any change to `message`.
    pub fn revision(self, message: &str) -> Result<String> {
        let sql = "SELECT concat_ws(' ', time_updated, length(revert),
                (SELECT seq FROM event_sequence WHERE aggregate_id = ?1),
                (SELECT count(*) FROM message WHERE session_id = ?1),
                (SELECT time_updated || '.' || octet_length(data) FROM message WHERE id = ?2),
                (SELECT max(time_updated) || '.' || sum(octet_length(data)) FROM part
                 WHERE message_id = ?2))
            FROM session WHERE id = ?1";
        self.value(sql, [self.session, message])
    }
}
