//! The events that a replica lacks.

use anyhow::Result;
use rusqlite::params;

use super::journal::HEADER;
use super::{Header, Replica, Seq, Store};
use crate::conversation::IMAGE_TOKENS;

#[derive(Default)]
pub struct Backlog {
    pub tokens: u64,
    pub items: u64,
    /// The size of each image.
    pub image_bytes: Vec<u64>,
    pub other_bytes: u64,
}

/// The events that the replica `?1`, of the conversation `?2` and with the cursor `?3`, lacks.
const PENDING: &str = "conversation = ?2 AND seq > ?3 AND NOT is_discarded AND NOT EXISTS
    (SELECT 1 FROM holdings WHERE replica = ?1 AND holdings.seq = events.seq AND state = 'held')";

impl Store {
    /// The first `limit` events up to `through` that wait for the replica.
    pub fn pending(&self, replica: &Replica, through: Seq, limit: usize) -> Result<Vec<Header>> {
        let sql = format!("{HEADER} WHERE {PENDING} AND seq <= ?4 ORDER BY seq LIMIT ?5");
        self.all(&sql, params![replica.id, replica.conversation, replica.cursor, through, limit])
    }

    pub fn pending_count(&self, replica: &Replica) -> Result<u64> {
        let sql = format!("SELECT count(*) FROM events WHERE {PENDING}");
        self.value(&sql, params![replica.id, replica.conversation, replica.cursor])
    }

    /// In how many turns any event waits for the replica.
    pub fn pending_turns(&self, replica: &Replica) -> Result<u64> {
        let sql = format!("SELECT count(DISTINCT turn) FROM events WHERE {PENDING}");
        self.value(&sql, params![replica.id, replica.conversation, replica.cursor])
    }

    pub fn pending_turn_numbers(&self, replica: &Replica) -> Result<Vec<u64>> {
        let sql = format!("SELECT DISTINCT turn FROM events WHERE {PENDING}");
        self.all(&sql, params![replica.id, replica.conversation, replica.cursor])
    }

    pub fn last_pending_compaction(&self, replica: &Replica) -> Result<Option<Header>> {
        let sql = format!("{HEADER} WHERE {PENDING} AND kind = 'compaction' ORDER BY seq DESC");
        self.one(&sql, params![replica.id, replica.conversation, replica.cursor])
    }

    /// The total size of the events after `after` that the replica lacks.
    pub fn backlog(&self, replica: &Replica, after: Seq) -> Result<Backlog> {
        let mut backlog = Backlog::default();
        // An event with fewer tokens than the smallest image has no image, so its body need not be
        // read.
        let sql = format!(
            "SELECT tokens, bytes, kind = 'tool', CASE WHEN tokens >= {least} THEN (
                 SELECT json_group_array(length(value ->> 'base64')) FROM bodies, json_each(coalesce(
                     event -> '$.tool.outcome.output.images', event -> '$.prompt.images',
                     event -> '$.note.images', event -> '$.answer.images', '[]'))
                 WHERE bodies.seq = events.seq) ELSE '[]' END
             FROM events WHERE {PENDING}",
            least = IMAGE_TOKENS.start(),
        );
        self.rows(&sql, params![replica.id, replica.conversation, after], |row| {
            let images: Vec<u64> =
                serde_json::from_str(row.get_ref(3)?.as_str()?).unwrap_or_default();
            let image_bytes: u64 = images.iter().sum();
            backlog.tokens += row.get::<_, u64>(0)?;
            backlog.other_bytes += row.get::<_, u64>(1)?.saturating_sub(image_bytes);
            backlog.items += 1 + row.get::<_, u64>(2)?;
            backlog.image_bytes.extend(images);
            Ok(())
        })?;
        Ok(backlog)
    }

    /// The size of the events up to `through` that wait for the replica.
    pub fn pending_bytes(&self, replica: &Replica, through: Seq) -> Result<u64> {
        let sql =
            format!("SELECT coalesce(sum(bytes), 0) FROM events WHERE {PENDING} AND seq <= ?4");
        self.value(&sql, params![replica.id, replica.conversation, replica.cursor, through])
    }
}
