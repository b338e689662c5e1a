//! Sessions and their conversations.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::{Content, ConversationId, FromRow, Kind, Provenance, Store, now, path_text, time};
use crate::conversation::headline;
use crate::harness::{Restriction, Title, TitleSource, WorkingState};
use crate::participant::Participant;

/// The tables whose rows go with their session by a column `session`.
const TABLES_BY_SESSION: [&str; 9] = [
    "conversations",
    "quarantine",
    "imports",
    "workers",
    "visits",
    "checkpoints",
    "undos",
    "project_moves",
    "editor_choices",
];

#[derive(Clone, Debug)]
pub struct Session {
    pub id: String,
    pub name: Option<String>,
    pub kind: SessionKind,
    /// The project folder that the session was started in.
    pub cwd: PathBuf,
    /// Where the conversation is now, if it has ever moved.
    pub moved_to: Option<PathBuf>,
    pub restriction: Option<Restriction>,
    pub active: Participant,
    /// The conversation that the session's harnesses are in now.
    pub conversation: ConversationId,
    pub created_at: Timestamp,
    pub used_at: Timestamp,
    pub synced_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, EnumString, Display)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum SessionKind {
    #[default]
    User,
    Worker,
    /// A session that answers `ask_*` calls, on one harness alone.
    Colleague,
    /// A session of `run --new`, which no command works on unless it is named.
    Script,
}

impl Session {
    /// The folder that the session works in: the one that it has moved to if that still exists, or
    /// else the project.
    pub fn folder(&self) -> &Path {
        self.moved_to.as_deref().filter(|folder| folder.is_dir()).unwrap_or(&self.cwd)
    }
}

impl FromRow for Session {
    fn from_row(store: &Store, row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            name: row.get("name")?,
            kind: row.get_ref("kind")?.as_str()?.parse().unwrap_or_default(),
            cwd: row.get::<_, String>("cwd")?.into(),
            moved_to: row.get::<_, Option<String>>("folder")?.map(Into::into),
            // A restriction that only another version of tandem knows must still restrict.
            restriction: (row.get::<_, Option<String>>("restriction")?)
                .map(|name| name.parse().unwrap_or(Restriction::ReadOnly)),
            // An active participant that this tandem does not know is treated as not installed, and
            // the first one stands in.
            active: store
                .participant_in(row, "active")
                .or_else(|unknown| store.participants.first().copied().ok_or(unknown))?,
            conversation: row.get("conversation")?,
            created_at: time(row.get("created_at")?),
            used_at: time(row.get("used_at")?),
            synced_at: row.get::<_, Option<i64>>("synced_at")?.map(time),
        })
    }
}

impl Store {
    pub fn add_session(
        &self,
        id: &str,
        name: Option<&str>,
        kind: SessionKind,
        cwd: &Path,
        active: Participant,
    ) -> Result<Session> {
        self.write(|| {
            self.run(
                "INSERT INTO sessions (id, name, cwd, active, conversation, created_at, used_at, kind)
                 VALUES (?1, ?2, ?3, ?4, 0, ?5, ?5, ?6)",
                params![id, name, path_text(cwd)?, active.name(), now(), kind.to_string()],
            )?;
            self.start_conversation(id)?;
            self.note_visit(id, cwd)?;
            self.session(id)
        })
    }

    pub fn session(&self, id: &str) -> Result<Session> {
        self.one("SELECT * FROM sessions WHERE id = ?", [id])?
            .with_context(|| format!("session {id} no longer exists"))
    }

    pub fn session_of(&self, conversation: ConversationId) -> Result<Session> {
        let sql =
            "SELECT * FROM sessions WHERE id = (SELECT session FROM conversations WHERE id = ?)";
        self.one(sql, [conversation])?.context("the conversation's session no longer exists")
    }

    /// The session with this name, or else those whose id starts with it.
    pub fn sessions_called(&self, word: &str) -> Result<Vec<Session>> {
        let named = self.all("SELECT * FROM sessions WHERE name = ?", [word])?;
        if !named.is_empty() {
            return Ok(named);
        }
        self.all("SELECT * FROM sessions WHERE substr(id, 1, length(?1)) = ?1", [word])
    }

    /// The user's sessions in a folder, the last used first. The flag says that a session has no
    /// turn in the journal, and was not just made for the user's next command.
    pub fn sessions_in(&self, folder: &Path) -> Result<Vec<(Session, bool)>> {
        let sql = "SELECT *, turns = 0 AND NOT is_awaited AS is_idle FROM sessions
                   WHERE ? IN (cwd, folder) AND kind = 'user' ORDER BY use_order DESC";
        self.rows(sql, [folder.to_string_lossy()], |row| {
            Ok((Session::from_row(self, row)?, row.get("is_idle")?))
        })
    }

    pub fn set_awaited(&self, id: &str, is_awaited: bool) -> Result<()> {
        self.run("UPDATE sessions SET is_awaited = ? WHERE id = ?", params![is_awaited, id])
            .map(drop)
    }

    pub fn is_awaited(&self, id: &str) -> Result<bool> {
        self.value("SELECT is_awaited FROM sessions WHERE id = ?", [id])
    }

    pub fn set_name(&self, id: &str, name: &str) -> Result<()> {
        self.run("UPDATE sessions SET name = ? WHERE id = ?", [name, id]).map(drop)
    }

    /// Every session, the most recently used first.
    pub fn sessions(&self) -> Result<Vec<Session>> {
        self.all("SELECT * FROM sessions ORDER BY use_order DESC", [])
    }

    pub fn note_use(&self, id: &str, active: Participant) -> Result<()> {
        self.note_use_at(id, active, Timestamp::now())
    }

    pub fn note_use_at(&self, id: &str, active: Participant, at: Timestamp) -> Result<()> {
        // A handover is chosen for one switch, so the choice ends when the session goes elsewhere.
        let sql = "UPDATE replicas SET tally = json_remove(tally, '$.chosen_handover')
                   WHERE session = ?1 AND participant != ?2 AND role = 'current' AND json_valid(tally)
                   AND (SELECT active FROM sessions WHERE id = ?1) != ?2";
        self.run(sql, params![id, active.name()])?;
        let sql = "UPDATE sessions SET active = ?, used_at = ? WHERE id = ?";
        self.run(sql, params![active.name(), at.as_millisecond(), id]).map(drop)
    }

    /// Counts a turn that tandem has read late as a use of its session, unless a session in the
    /// same project has been used since the turn's time.
    pub fn note_turn(&self, id: &str, at: Timestamp) -> Result<()> {
        let sql = "UPDATE sessions SET used_at = ?2 WHERE id = ?1 AND ?2 <= ?3 AND ?2 > (
                       SELECT used_at FROM sessions AS other WHERE other.cwd = sessions.cwd
                       AND other.kind = sessions.kind ORDER BY use_order DESC LIMIT 1)";
        self.run(sql, params![id, at.as_millisecond(), now()]).map(drop)
    }

    /// Rebuilds the order of use from the sessions' timestamps, which is all that a recovery has
    /// left of it.
    pub fn order_sessions_by_time(&self) -> Result<()> {
        let sql = "UPDATE sessions SET use_order = ranked.place
                   FROM (SELECT id, row_number() OVER (ORDER BY used_at, rowid) AS place FROM sessions) AS ranked
                   WHERE ranked.id = sessions.id";
        self.run(sql, []).map(drop)
    }

    /// Gives out the session's next generation number, which is higher than any before it and at
    /// least `least`.
    pub fn next_generation(&self, id: &str, least: i64) -> Result<i64> {
        let sql = "UPDATE sessions SET generation = max(generation + 1, ?) WHERE id = ? RETURNING generation";
        self.value(sql, params![least, id])
    }

    pub fn note_sync(&self, id: &str) -> Result<()> {
        self.run("UPDATE sessions SET synced_at = ? WHERE id = ?", params![now(), id]).map(drop)
    }

    pub fn next_turn_number(&self, id: &str) -> Result<u64> {
        self.value("UPDATE sessions SET turns = turns + 1 WHERE id = ? RETURNING turns", [id])
    }

    pub fn turn_count(&self, id: &str) -> Result<u64> {
        self.value("SELECT turns FROM sessions WHERE id = ?", [id])
    }

    pub fn set_turn_count(&self, id: &str, turns: u64) -> Result<()> {
        self.run("UPDATE sessions SET turns = ? WHERE id = ?", params![turns, id]).map(drop)
    }

    /// Adds an empty conversation and makes it the session's current one.
    pub fn start_conversation(&self, id: &str) -> Result<ConversationId> {
        let conversation = self.insert("INSERT INTO conversations (session) VALUES (?)", [id])?;
        self.set_conversation(id, conversation)?;
        Ok(conversation)
    }

    pub fn set_conversation(&self, id: &str, conversation: ConversationId) -> Result<()> {
        let left = self.session(id)?.conversation;
        self.write(|| {
            if left != conversation {
                for mut replica in self.current_replicas(left)? {
                    replica.read.is_left_unread = true;
                    self.save_replica(&replica)?;
                }
            }
            let sql = "UPDATE sessions SET conversation = ? WHERE id = ?";
            self.run(sql, params![conversation, id]).map(drop)
        })
    }

    pub fn set_project(&self, id: &str, cwd: &Path) -> Result<()> {
        self.note_visit(id, cwd)?;
        let sql = "UPDATE sessions SET cwd = ?1, folder = ?1 WHERE id = ?2";
        self.run(sql, [path_text(cwd)?, id]).map(drop)
    }

    pub fn set_working_state(&self, id: &str, state: &WorkingState) -> Result<()> {
        if let WorkingState::Folder(folder) = state {
            self.note_visit(id, folder)?;
        }
        let (sql, value) = match state {
            WorkingState::Folder(folder) => (
                "UPDATE sessions SET folder = ?2 WHERE id = ?1 AND coalesce(folder, cwd) != ?2",
                Some(
                    folder.canonicalize().as_ref().unwrap_or(folder).to_string_lossy().into_owned(),
                ),
            ),
            // Plan mode does not replace a read-only mode, since approving the plan would then lift that.
            WorkingState::Mode(restriction) => (
                "UPDATE sessions SET restriction = ?2
                 WHERE id = ?1 AND NOT (restriction IS 'read-only' AND ?2 IS 'plan')",
                restriction.map(|restriction| restriction.to_string()),
            ),
        };
        self.run(sql, params![id, value]).map(drop)
    }

    /// The conversation's title: the one that a harness has given it, or else the start of its
    /// first prompt.
    pub fn title(&self, conversation: ConversationId) -> Result<Option<Content<Title>>> {
        let provenance = Provenance::anonymous(conversation);
        let sql = "SELECT title, is_users_title FROM conversations WHERE id = ? AND title NOT NULL";
        let given = self.rows(sql, [conversation], |row| {
            let source = if row.get(1)? { TitleSource::User } else { TitleSource::Model };
            Ok(Title { text: row.get(0)?, source })
        })?;
        if let Some(given) = given.into_iter().next() {
            return Ok(Some(provenance.seal(given)));
        }
        let Some(first) = self.first_of(conversation, Kind::Prompt)? else { return Ok(None) };
        let mut title = self.event(&first)?.map(|prompt| Title {
            // Long enough that a credential in the part which is shown is still whole when it is masked.
            text: headline(&prompt.message().text, 500),
            source: TitleSource::FirstPrompt,
        });
        title.provenance = provenance;
        Ok(Some(title))
    }

    pub fn set_title(&self, conversation: ConversationId, title: &Title) -> Result<()> {
        let sql = "UPDATE conversations SET title = ?, is_users_title = ? WHERE id = ?";
        self.run(sql, params![title.text, title.source == TitleSource::User, conversation])
            .map(drop)
    }

    /// The session's conversations, oldest first.
    pub fn conversations(&self, id: &str) -> Result<Vec<ConversationId>> {
        self.all("SELECT id FROM conversations WHERE session = ? ORDER BY id", [id])
    }

    pub fn imported_as(&self, identity: &str) -> Result<Option<Session>> {
        let sql = "SELECT sessions.* FROM imports JOIN sessions ON id = session WHERE identity = ?";
        self.one(sql, [identity])
    }

    pub fn note_import(&self, identity: &str, id: &str) -> Result<()> {
        self.run("INSERT OR REPLACE INTO imports VALUES (?, ?)", [identity, id]).map(drop)
    }

    /// Deletes the session, and overwrites the space that it took.
    pub fn delete_session(&self, id: &str) -> Result<()> {
        self.connection.execute_batch("PRAGMA secure_delete = ON")?;
        self.write(|| {
            for replica in self.all("SELECT id FROM replicas WHERE session = ?", [id])? {
                self.delete_replica(replica)?;
            }
            for conversation in self.conversations(id)? {
                let sql = "DELETE FROM bodies WHERE seq IN (SELECT seq FROM events WHERE conversation = ?)";
                self.run(sql, [conversation])?;
                self.run("DELETE FROM events WHERE conversation = ?", [conversation])?;
                self.run("DELETE FROM ledger WHERE conversation = ?", [conversation])?;
            }
            for table in TABLES_BY_SESSION {
                self.run(&format!("DELETE FROM {table} WHERE session = ?"), [id])?;
            }
            self.run("DELETE FROM sessions WHERE id = ?", [id])
        })?;
        self.remove_scope_file(id);
        Ok(self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    /// Rewrites the database file, to erase deleted text from pages that were freed or moved before
    /// [`Self::delete_session`] could overwrite them.
    pub fn erase_free_space(&self) -> Result<()> {
        Ok(self.connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?)
    }
}
