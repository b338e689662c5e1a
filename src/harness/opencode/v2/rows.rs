//! One session's messages, in the order of their `seq`.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, params};

use crate::harness::opencode::database::{self, Schema};
use crate::harness::opencode::rows::{Row, columns};

pub const SCHEMA: Schema = Schema {
    sessions: "session_v2",
    migrations: &["20261030054400_job"],
    written: &[
        ("session_v2", "id project_id slug directory path title version metadata"),
        ("session_message", "id session_id type seq data"),
    ],
};

#[derive(derive_more::Deref)]
pub struct Message {
    #[deref]
    pub row: Row,
    pub kind: String,
    pub seq: i64,
}

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub database: &'a Connection,
    pub session: &'a str,
}

impl Rows<'_> {
    fn first(self, condition: &str, value: impl rusqlite::ToSql) -> Result<Option<Message>> {
        let sql = format!(
            "SELECT {}, type, seq FROM session_message WHERE session_id = ? AND {condition} LIMIT 1",
            columns()
        );
        let read = |row: &rusqlite::Row| {
            Ok(Message { row: Row::read(row)?, kind: row.get(5)?, seq: row.get(6)? })
        };
        Ok(self
            .database
            .prepare_cached(&sql)?
            .query_row(params![self.session, value], read)
            .optional()?)
    }

    fn value<T: rusqlite::types::FromSql>(
        self,
        sql: &str,
        values: impl rusqlite::Params,
    ) -> Result<T> {
        Ok(self.database.prepare_cached(sql)?.query_row(values, |row| row.get(0))?)
    }

    pub fn with_id(self, id: &str) -> Result<Option<Message>> {
        self.first("id = ?", id)
    }

    pub fn after(self, seq: i64) -> Result<Option<Message>> {
        self.first("seq > ? ORDER BY seq", seq)
    }

    pub fn before(self, seq: i64) -> Result<Option<Message>> {
        self.first("seq < ? ORDER BY seq DESC", seq)
    }

    pub fn last_of(self, kind: &str) -> Result<Option<Message>> {
        self.first("type = ? ORDER BY seq DESC", kind)
    }

    pub fn has(self, id: &str) -> Result<bool> {
        self.value(
            "SELECT EXISTS (SELECT 1 FROM session_message WHERE session_id = ? AND id = ?)",
            [self.session, id],
        )
    }

    pub fn count_through(self, seq: i64) -> Result<u64> {
        self.value(
            "SELECT count(*) FROM session_message WHERE session_id = ? AND seq <= ?",
            params![self.session, seq],
        )
    }

    /// Whether the model has been called again since, the turn has ended, or tandem has written.
    pub fn is_superseded(self, seq: i64) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM session_message WHERE session_id = ? AND seq > ?
                   AND (type IN ('assistant', 'idle') OR instr(data, '{\"tandem\":{\"id\":')))";
        self.value(sql, params![self.session, seq])
    }

    /// For a session that version 2 has copied: whether version 1's tables have the message under
    /// its id, and whether they have it at all. The copy splits some in two.
    pub fn in_first_version(self, message: &Message) -> Result<(bool, bool)> {
        if !database::has_table(self.database, "message")? {
            return Ok((false, false));
        }
        let sql = "SELECT EXISTS (SELECT 1 FROM message WHERE session_id = ?1 AND id = ?2),
                          EXISTS (SELECT 1 FROM message WHERE session_id = ?1 AND time_created = ?3)";
        let values = params![self.session, message.id, message.created];
        let (by_id, by_time): (bool, bool) =
            self.database.prepare_cached(sql)?.query_row(values, |row| row.try_into())?;
        Ok((by_id, by_id || by_time))
    }

    /// Changes with whatever opencode does to the session, and with any change after `seq`.
    pub fn revision(self, seq: i64) -> Result<String> {
        let sql = "SELECT concat_ws(' ', time_updated, length(revert),
                (SELECT seq FROM event_sequence WHERE aggregate_id = ?1),
                (SELECT count(*) FROM session_message WHERE session_id = ?1),
                (SELECT max(time_updated) || '.' || sum(octet_length(data)) FROM session_message
                 WHERE session_id = ?1 AND seq >= ?2))
            FROM session_v2 WHERE id = ?1";
        self.value(sql, params![self.session, seq])
    }
}
