//! Native sessions, with how far each has been read and written.

use anyhow::{Context as _, Result};
use rusqlite::{Params, Row, params};

use super::tally::Tally;
use super::{
    Context, ConversationId, Fault, FromRow, ReadState, ReplicaId, Seq, Session, State, Store,
    path_text,
};
use crate::harness::{Change, Native, Opened};
use crate::participant::Participant;
use crate::problem::Problem;

#[derive(Clone, Debug)]
pub struct Replica {
    pub id: ReplicaId,
    pub session: String,
    pub conversation: ConversationId,
    pub participant: Participant,
    pub state: State,
    pub native: Native,
    /// How far the native session has been read, as `Transcript::save` gave it.
    pub position: Option<String>,
    pub read: ReadState,
    pub context: Context,
    /// Every event up to here has been delivered, or summarised in its place.
    pub cursor: Seq,
    /// The last event that a compaction in this replica has summarised.
    pub compacted_through: Seq,
    /// Events have been discarded since the replica was last checked, so it may still hold some of
    /// them.
    pub may_have_diverged: bool,
    /// The replica that the user left for this one, until the two have been compared.
    pub succeeds: Option<ReplicaId>,
}

impl Replica {
    /// An empty replica that is stored nowhere, to work out what a new one would be given.
    pub fn blank(session: &Session, participant: Participant, context: Context) -> Self {
        Self {
            id: ReplicaId::NONE,
            session: session.id.clone(),
            conversation: session.conversation,
            participant,
            state: State::Current,
            native: Native::default(),
            position: None,
            read: ReadState::default(),
            context,
            cursor: Seq::START,
            compacted_through: Seq::START,
            may_have_diverged: false,
            succeeds: None,
        }
    }

    /// The error for a replica that was there a moment ago.
    pub fn gone() -> Problem {
        Problem::busy("another command has just replaced the harness's session").advise("try again")
    }

    /// Opens the native session at the saved read position.
    pub fn open(&self) -> Result<Opened> {
        self.participant.open(&self.native, self.position.as_deref())
    }

    /// Whether the native session has changed since it was read. An error counts as a change.
    pub fn has_unread(&self) -> bool {
        let change = self.open().and_then(|transcript| transcript.change());
        !matches!(change, Ok(Change::None | Change::NotYetCreated | Change::Deleted))
    }
}

impl FromRow for Replica {
    fn from_row(store: &Store, row: &Row) -> rusqlite::Result<Self> {
        let (tally, position) = match serde_json::from_str(row.get_ref("tally")?.as_str()?) {
            Ok(tally) => (tally, row.get("position")?),
            // No transcript opens at this position, so the next sync reads it from its start.
            Err(_) => (Tally::default(), Some(String::new())),
        };
        let succeeds: Option<ReplicaId> = row.get("succeeds")?;
        let (read, context) = tally.into_parts(succeeds.is_some());
        Ok(Self {
            id: row.get("id")?,
            session: row.get("session")?,
            conversation: row.get("conversation")?,
            participant: store.participant_in(row, "participant")?,
            state: State::from_columns(row.get_ref("role")?.as_str()?, row.get("damage")?),
            native: Native {
                id: row.get("native_id")?,
                path: row.get::<_, String>("path")?.into(),
            },
            position,
            read,
            context,
            cursor: row.get("cursor")?,
            compacted_through: row.get("compacted_through")?,
            may_have_diverged: row.get("may_have_diverged")?,
            succeeds,
        })
    }
}

impl Store {
    /// Adds a replica. If it is current, the participant's current replica in that conversation is
    /// retired.
    pub fn add_replica(
        &self,
        conversation: ConversationId,
        participant: Participant,
        native: &Native,
        state: State,
    ) -> Result<Replica> {
        self.write(|| {
            let before = self.current_replica(conversation, participant)?;
            if state.is_current() {
                self.retire(conversation, participant)?;
            }
            let mut added = self.replica(self.insert(
                "INSERT INTO replicas (session, conversation, harness, profile, role, native_id, path)
                 SELECT session, id, ?1, nullif(?2, ?1), ?3, ?4, ?5 FROM conversations WHERE id = ?6",
                params![
                    participant.harness.name(),
                    participant.name(),
                    state.role(),
                    native.id,
                    path_text(&native.path)?,
                    conversation
                ],
            )?)?;
            added.read = ReadState::default();
            added.context = before.map(|it| it.context.for_same_model()).unwrap_or_default();
            self.save_replica(&added).map(|()| added)
        })
    }

    pub fn retire(&self, conversation: ConversationId, participant: Participant) -> Result<()> {
        let sql = "UPDATE replicas SET role = 'retired' WHERE conversation = ? AND participant = ? AND role = 'current'";
        self.run(sql, params![conversation, participant.name()]).map(drop)
    }

    pub fn save_replica(&self, replica: &Replica) -> Result<()> {
        self.run(
            "UPDATE replicas SET role = ?, path = ?, position = ?, tally = ?, cursor = ?,
                 compacted_through = ?, may_have_diverged = ?, damage = ?, succeeds = ? WHERE id = ?",
            params![
                replica.state.role(),
                path_text(&replica.native.path)?,
                replica.position,
                serde_json::to_string(&Tally::new(replica.read.clone(), replica.context.clone()))?,
                replica.cursor,
                replica.compacted_through,
                replica.may_have_diverged,
                replica.state.fault(),
                replica.succeeds,
                replica.id
            ],
        )
        .map(drop)
    }

    pub fn replica(&self, id: ReplicaId) -> Result<Replica> {
        self.one("SELECT * FROM replicas WHERE id = ?", [id])?
            .context("the session no longer exists")
    }

    /// Runs a query for replicas, and skips those whose participant this tandem does not know.
    fn replicas(&self, sql: &str, params: impl Params) -> Result<Vec<Replica>> {
        let known = |row: &Row| {
            self.participant_in(row, "participant").ok().map(|_| Replica::from_row(self, row))
        };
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

    /// The names of the participants that have, or have had, a replica in the session.
    pub fn joined(&self, session: &str) -> Result<Vec<String>> {
        self.all(
            "SELECT DISTINCT participant FROM replicas WHERE session = ? AND role != 'scratch'",
            [session],
        )
    }

    pub fn current_replicas(&self, conversation: ConversationId) -> Result<Vec<Replica>> {
        let sql = "SELECT * FROM replicas WHERE conversation = ? AND role = 'current' ORDER BY id";
        self.replicas(sql, [conversation])
    }

    pub fn current_replica(
        &self,
        conversation: ConversationId,
        participant: Participant,
    ) -> Result<Option<Replica>> {
        let all = self.current_replicas(conversation)?;
        Ok(all.into_iter().find(|replica| replica.participant == participant))
    }

    /// The participant's current replica in the conversation that the session is in now.
    pub fn replica_in(&self, session: &str, participant: Participant) -> Result<Option<Replica>> {
        self.current_replica(self.session(session)?.conversation, participant)
    }

    /// The current replicas, and those that were replaced without the user's asking: a turn that
    /// the user still takes in one of these belongs to the conversation.
    pub fn replicas_to_read(&self, conversation: ConversationId) -> Result<Vec<Replica>> {
        let sql = "SELECT * FROM replicas WHERE conversation = ?
                   AND (role = 'current' OR (role = 'retired' AND damage NOT NULL)) ORDER BY id";
        let mut replicas = self.replicas(sql, [conversation])?;
        replicas.retain(|replica| replica.state.is_current() || !replica.read.is_foreign);
        Ok(replicas)
    }

    /// The latest replica with a native id, in any session.
    pub fn replica_with_native_id(&self, id: &str) -> Result<Option<Replica>> {
        self.one("SELECT * FROM replicas WHERE native_id = ? ORDER BY id DESC LIMIT 1", [id])
    }

    /// The latest replica with a native id, preferring this participant's: a copy of the session in
    /// another home has the same id.
    pub fn replica_for(&self, participant: Participant, id: &str) -> Result<Option<Replica>> {
        let sql = "SELECT * FROM replicas WHERE native_id = ? ORDER BY participant = ? DESC, id DESC LIMIT 1";
        self.one(sql, [id, participant.name()])
    }

    /// Every replica with a native id, the latest first.
    pub fn replicas_with_native_id(&self, id: &str) -> Result<Vec<Replica>> {
        self.replicas("SELECT * FROM replicas WHERE native_id = ? ORDER BY id DESC", [id])
    }

    pub fn delete_replica(&self, id: ReplicaId) -> Result<()> {
        self.write(|| {
            for table in ["holdings", "marks", "outbox"] {
                self.run(&format!("DELETE FROM {table} WHERE replica = ?"), [id])?;
            }
            self.run("DELETE FROM replicas WHERE id = ?", [id]).map(drop)
        })
    }

    /// Tells every replica except `source` that events from `first` on were discarded. One whose
    /// compaction covers any of them becomes faulty.
    pub fn note_divergence(
        &self,
        conversation: ConversationId,
        source: Option<ReplicaId>,
        first: Seq,
    ) -> Result<()> {
        self.run(
            "UPDATE replicas SET may_have_diverged = 1, damage = coalesce(damage,
                 CASE WHEN compacted_through >= ? THEN ? END)
             WHERE conversation = ? AND id IS NOT ? AND role != 'retired'",
            params![first, Fault::SummaryOfRewound, conversation, source],
        )
        .map(drop)
    }

    /// Tells every replica except `source` that events from `first` on were revived, and moves its
    /// cursor back so that they are delivered.
    pub fn note_revival(
        &self,
        conversation: ConversationId,
        source: Option<ReplicaId>,
        first: Seq,
    ) -> Result<()> {
        self.note_divergence(conversation, source, first)?;
        let sql = "UPDATE replicas SET cursor = min(cursor, ? - 1) WHERE conversation = ? AND id IS NOT ?";
        self.run(sql, params![first, conversation, source]).map(drop)
    }

    pub fn intent(&self, replica: &Replica) -> Result<Option<String>> {
        self.one("SELECT intent FROM outbox WHERE replica = ?", [replica.id])
    }

    pub fn put_intent(&self, replica: &Replica, intent: &str) -> Result<()> {
        self.run("INSERT INTO outbox VALUES (?, ?)", params![replica.id, intent]).map(drop)
    }

    pub fn clear_intent(&self, replica: &Replica) -> Result<()> {
        self.run("DELETE FROM outbox WHERE replica = ?", [replica.id]).map(drop)
    }
}
