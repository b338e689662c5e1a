//! Native sessions, with how far each has been read and written.

use anyhow::{Context, Result};
use rusqlite::{Params, Row, params};
use serde::{Deserialize, Serialize};

use super::{ConversationId, Place, Seq, Session, Store, path_text};
use crate::conversation::Key;
use crate::harness::{HarnessRef, Load, Native};

#[derive(Clone, Debug)]
pub struct Replica {
    /// Later replicas have higher ids.
    pub id: i64,
    pub session: String,
    pub conversation: ConversationId,
    pub harness: HarnessRef,
    pub role: Role,
    pub native: Native,
    /// The transcript's own account of how far it has been read.
    pub position: Option<String>,
    pub read: ReadState,
    /// Every event up to here has been delivered, or summarised in its place.
    pub cursor: Seq,
    /// The last event that a compaction in it stands for.
    pub compacted_through: Seq,
    /// Events were discarded since it was last checked for any.
    pub may_have_diverged: bool,
    /// Why it has to be rebuilt.
    pub damage: Option<String>,
    /// The replica that the user left for this one, until the two have been compared.
    pub succeeds: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The one that stands for its harness in its conversation.
    Current,
    Retired,
    /// For one side question.
    Scratch,
}

/// What reading the replica has shown so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReadState {
    /// Its last node.
    pub tip: Place,
    /// The number and the key of the turn that it is in.
    pub turn: Option<(u64, Key)>,
    /// The original whose copies are being taken for new, because the journal lacks it.
    pub adopting: Option<Key>,
    pub context_tokens: u64,
    /// The part of that which tandem has added since the harness last counted.
    pub delivered_tokens: u64,
    /// As the harness has told it for `model`.
    pub window: Option<u64>,
    pub model: Option<String>,
    /// What its harness would send, since its last compaction.
    pub load: Load,
    /// The turns delivered since the harness last took one itself.
    pub new_turns: u64,
    /// If it was cut to its budget in that time, the turns that it has only in the digest.
    pub summarised_turns: Option<u64>,
    pub has_opening_note: bool,
    pub skipped_records: u64,
    /// It is being read again from its start.
    pub is_rescanning: bool,
    /// That is for the sake of its quarantined records.
    pub is_retrying: bool,
    /// It is a fork that has nothing of its own yet, so its harness may still be copying.
    pub is_fork_unfinished: bool,
    /// What it turned out to have after all, of the events that it seemed to have left behind.
    pub regained: Vec<Seq>,
    /// It is a file from elsewhere, which may only be read.
    pub is_foreign: bool,
    /// A rewind was written, and its effect is yet to be checked.
    pub was_rewound: bool,
    /// The user has left its conversation, and it has not been read to its end since.
    pub is_left_unread: bool,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Current => "current",
            Self::Retired => "retired",
            Self::Scratch => "scratch",
        }
    }
}

fn replica(row: &Row) -> rusqlite::Result<Replica> {
    let role: String = row.get("role")?;
    let (read, position) = match serde_json::from_str(row.get_ref("tally")?.as_str()?) {
        Ok(read) => (read, row.get("position")?),
        // No transcript opens at this position, so the next sync reads it from its start.
        Err(_) => (ReadState::default(), Some(String::new())),
    };
    Ok(Replica {
        id: row.get("id")?,
        session: row.get("session")?,
        conversation: row.get("conversation")?,
        harness: row.get("harness")?,
        role: [Role::Current, Role::Scratch]
            .into_iter()
            .find(|r| r.name() == role)
            .unwrap_or(Role::Retired),
        native: Native { id: row.get("native_id")?, path: row.get::<_, String>("path")?.into() },
        position,
        read,
        cursor: row.get("cursor")?,
        compacted_through: row.get("compacted_through")?,
        may_have_diverged: row.get("may_have_diverged")?,
        damage: row.get("damage")?,
        succeeds: row.get("succeeds")?,
    })
}

impl Store {
    /// A new current replica retires the one before it.
    pub fn add_replica(
        &self,
        conversation: ConversationId,
        harness: HarnessRef,
        native: &Native,
        role: Role,
    ) -> Result<Replica> {
        self.write(|| {
            if role == Role::Current {
                self.retire(conversation, harness)?;
            }
            self.replica(self.insert(
                "INSERT INTO replicas (session, conversation, harness, role, native_id, path)
                 SELECT session, id, ?, ?, ?, ? FROM conversations WHERE id = ?",
                params![
                    harness.name(),
                    role.name(),
                    native.id,
                    path_text(&native.path)?,
                    conversation
                ],
            )?)
        })
    }

    pub fn retire(&self, conversation: ConversationId, harness: HarnessRef) -> Result<()> {
        let sql = "UPDATE replicas SET role = 'retired' WHERE conversation = ? AND harness = ? AND role = 'current'";
        self.run(sql, params![conversation, harness.name()]).map(drop)
    }

    pub fn save_replica(&self, replica: &Replica) -> Result<()> {
        self.run(
            "UPDATE replicas SET role = ?, path = ?, position = ?, tally = ?, cursor = ?,
                 compacted_through = ?, may_have_diverged = ?, damage = ?, succeeds = ? WHERE id = ?",
            params![
                replica.role.name(),
                path_text(&replica.native.path)?,
                replica.position,
                serde_json::to_string(&replica.read)?,
                replica.cursor,
                replica.compacted_through,
                replica.may_have_diverged,
                replica.damage,
                replica.succeeds,
                replica.id
            ],
        )
        .map(drop)
    }

    pub fn replica(&self, id: i64) -> Result<Replica> {
        self.row("SELECT * FROM replicas WHERE id = ?", [id], replica)?
            .context("the session no longer exists")
    }

    /// Leaves out those of a harness that only another tandem knows.
    fn replicas(&self, sql: &str, params: impl Params) -> Result<Vec<Replica>> {
        let known = |row: &Row| row.get::<_, HarnessRef>("harness").ok().map(|_| replica(row));
        let found = self.rows(sql, params, |row| known(row).transpose())?;
        Ok(found.into_iter().flatten().collect())
    }

    pub fn replicas_left_unread(&self, session: &Session) -> Result<Vec<Replica>> {
        let sql = r#"SELECT * FROM replicas WHERE session = ? AND conversation != ?
                     AND instr(tally, '"is_left_unread":true') ORDER BY id"#;
        self.replicas(sql, params![session.id, session.conversation])
    }

    pub fn replicas_of(&self, session: &str) -> Result<Vec<Replica>> {
        self.replicas("SELECT * FROM replicas WHERE session = ? ORDER BY id", [session])
    }

    pub fn current_replicas(&self, conversation: ConversationId) -> Result<Vec<Replica>> {
        let sql = "SELECT * FROM replicas WHERE conversation = ? AND role = 'current' ORDER BY id";
        self.replicas(sql, [conversation])
    }

    pub fn current_replica(
        &self,
        conversation: ConversationId,
        harness: HarnessRef,
    ) -> Result<Option<Replica>> {
        Ok(self
            .current_replicas(conversation)?
            .into_iter()
            .find(|replica| replica.harness == harness))
    }

    /// The current replicas, and those that were replaced without the user's asking: a turn that
    /// the user still takes in one of these belongs to the conversation.
    pub fn replicas_to_read(&self, conversation: ConversationId) -> Result<Vec<Replica>> {
        let sql = "SELECT * FROM replicas WHERE conversation = ?
                   AND (role = 'current' OR (role = 'retired' AND damage NOT NULL)) ORDER BY id";
        let mut replicas = self.replicas(sql, [conversation])?;
        replicas.retain(|replica| replica.role == Role::Current || !replica.read.is_foreign);
        Ok(replicas)
    }

    /// The latest replica with a native id, in any session.
    pub fn replica_with_native_id(&self, id: &str) -> Result<Option<Replica>> {
        self.row(
            "SELECT * FROM replicas WHERE native_id = ? ORDER BY id DESC LIMIT 1",
            [id],
            replica,
        )
    }

    pub fn delete_replica(&self, id: i64) -> Result<()> {
        self.write(|| {
            for table in ["holdings", "marks", "outbox"] {
                self.run(&format!("DELETE FROM {table} WHERE replica = ?"), [id])?;
            }
            self.run("DELETE FROM replicas WHERE id = ?", [id]).map(drop)
        })
    }

    /// Tells the other replicas that events from `first` on were discarded.
    pub fn note_divergence(&self, source: &Replica, first: Seq) -> Result<()> {
        self.run(
            "UPDATE replicas SET may_have_diverged = 1, damage = coalesce(damage,
                 CASE WHEN compacted_through >= ? THEN 'its summary covers turns that were rewound' END)
             WHERE conversation = ? AND id != ? AND role != 'retired'",
            [first, source.conversation, source.id],
        )
        .map(drop)
    }

    /// Has the other replicas look again at the events from `first` on.
    pub fn note_revival(&self, source: &Replica, first: Seq) -> Result<()> {
        self.note_divergence(source, first)?;
        let sql =
            "UPDATE replicas SET cursor = min(cursor, ? - 1) WHERE conversation = ? AND id != ?";
        self.run(sql, [first, source.conversation, source.id]).map(drop)
    }

    pub fn intent(&self, replica: &Replica) -> Result<Option<String>> {
        self.row("SELECT intent FROM outbox WHERE replica = ?", [replica.id], |row| row.get(0))
    }

    pub fn put_intent(&self, replica: &Replica, intent: &str) -> Result<()> {
        self.run("INSERT INTO outbox VALUES (?, ?)", params![replica.id, intent]).map(drop)
    }

    pub fn clear_intent(&self, replica: &Replica) -> Result<()> {
        self.run("DELETE FROM outbox WHERE replica = ?", [replica.id]).map(drop)
    }
}
