//! Which snapshots belong to which turn.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rusqlite::types::FromSqlError;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{FromRow, Session, Store, now, path_text, time};
use crate::platform::path_keys;

/// A turn's row is made at most this long after the turn began.
const MOST_DELAY: SignedDuration = SignedDuration::from_mins(10);
const WITH_DETAILS: &str = "checkpoints LEFT JOIN checkpoint_details USING (session, turn)";

/// The ids of a folder's snapshots before and after a turn or an undo. Both are empty strings if no
/// file could change.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Span {
    #[serde(with = "path_keys::one")]
    pub folder: PathBuf,
    pub before: String,
    /// `None` until the turn has ended. It stays `None` if tandem did not see the end.
    pub after: Option<String>,
}

#[derive(Default)]
pub struct Checkpoint {
    /// The snapshots of the folder that the turn began in.
    pub span: Span,
    /// The turn may have changed files before the first snapshot was taken.
    pub is_late: bool,
    pub began_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub details: Details,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    /// The session's folders during the turn, starting with the one that it began in.
    #[serde(with = "path_keys::several")]
    pub folders: Vec<PathBuf>,
    /// The snapshots of each other worktree that the turn has entered.
    pub entered: Vec<Span>,
    /// Why the snapshots cover less than the repository.
    pub narrowed_because: Option<String>,
    /// Reasons why the snapshots in `entered` may not show what the turn did.
    pub doubts: Vec<String>,
    pub origins: Option<Origins>,
}

/// The evidence, read from the disk when the turn ended, by which undo tells which files may be the
/// only copy of something. All paths are absolute.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origins {
    /// The files that existed before, under another name or in another place.
    #[serde(with = "path_keys::several")]
    pub arrivals: BTreeSet<PathBuf>,
    /// The files and folders that the turn removed or overwrote, and that no snapshot holds.
    #[serde(with = "path_keys")]
    pub losses: BTreeMap<PathBuf, EntryKind>,
    /// The files and folders that the turn used and left in place, and that no snapshot holds.
    #[serde(with = "path_keys::several")]
    pub sources: BTreeSet<PathBuf>,
    /// What the turn added to the reflog, in each repository that no snapshot has looked at.
    #[serde(with = "path_keys")]
    pub commits_elsewhere: BTreeMap<PathBuf, String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    File,
    Folder,
    /// The kind is not known, or the entry is still there and has only lost part of its content.
    Unknown,
}

/// A move of a session's project from one folder to another, by `tandem move`.
#[derive(Clone)]
pub struct ProjectMove {
    pub from: PathBuf,
    pub to: PathBuf,
}

impl Span {
    /// The span of a turn or an undo that could change no file, and so has no snapshots.
    pub fn without_files() -> Self {
        Self { after: Some(String::new()), ..Self::default() }
    }

    pub fn has_files(&self) -> bool {
        !self.before.is_empty()
    }
}

impl Checkpoint {
    pub fn spans(&self) -> impl Iterator<Item = &Span> {
        [&self.span].into_iter().chain(&self.details.entered)
    }

    /// Whether this turn's second snapshot was taken only after the `next` turn had begun, so that
    /// it may hold that turn's first changes.
    pub fn ends_late_with(&self, next: &Self) -> bool {
        next.is_late && self.span.after.as_ref() == Some(&next.span.before)
    }
}

impl FromRow for Span {
    fn from_row(_store: &Store, row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            folder: row.get::<_, String>("folder")?.into(),
            before: row.get("before")?,
            after: row.get("after")?,
        })
    }
}

impl FromRow for Checkpoint {
    fn from_row(store: &Store, row: &Row) -> rusqlite::Result<Self> {
        let json: Option<String> = row.get("details")?;
        let details = json.map(|json| serde_json::from_str(&json)).transpose();
        Ok(Self {
            span: Span::from_row(store, row)?,
            is_late: row.get("is_late")?,
            began_at: row.get::<_, Option<i64>>("began_at")?.map(time),
            ended_at: row.get::<_, Option<i64>>("ended_at")?.map(time),
            details: details.map_err(|it| FromSqlError::Other(it.into()))?.unwrap_or_default(),
        })
    }
}

impl Store {
    pub fn checkpoint(&self, session: &str, turn: u64) -> Result<Option<Checkpoint>> {
        let sql = format!("SELECT * FROM {WITH_DETAILS} WHERE session = ? AND turn = ?");
        self.one(&sql, params![session, turn])
    }

    pub fn put_checkpoint(&self, session: &str, turn: u64, checkpoint: &Checkpoint) -> Result<()> {
        let Checkpoint { span, is_late, began_at, ended_at, details } = checkpoint;
        let Span { folder, before, after } = span;
        let began_at = began_at.map(Timestamp::as_millisecond);
        let ended_at = ended_at.map(Timestamp::as_millisecond);
        self.write(|| {
            self.run(
                "INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, 0, ?)
                 ON CONFLICT DO UPDATE SET after = excluded.after",
                params![session, turn, path_text(folder)?, before, after, is_late, now()],
            )?;
            self.run(
                "INSERT OR REPLACE INTO checkpoint_details VALUES (?, ?, ?, ?, ?)",
                params![session, turn, began_at, ended_at, serde_json::to_string(details)?],
            )?;
            Ok(())
        })
    }

    /// The tree with which the session's next turn in that folder began.
    pub fn next_snapshot(&self, session: &str, turn: u64, folder: &Path) -> Result<Option<String>> {
        let sql = "SELECT before FROM checkpoints WHERE session = ? AND turn > ? AND folder = ?
                   ORDER BY turn LIMIT 1";
        self.one(sql, params![session, turn, path_text(folder)?])
    }

    /// The turns of other sessions that may have run at some time between `from` and `to`, each as
    /// a session's id and a turn's number.
    pub fn turns_around(
        &self,
        except: &str,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<Vec<(String, u64)>> {
        // A turn may have no recorded end. Of such turns, only a session's last before `from` can
        // have lasted into the period.
        let sql = format!(
            "SELECT session, turn FROM {WITH_DETAILS}
             WHERE session != ?1 AND at <= ?3 AND (at >= ?2 OR ended_at >= ?2)
             UNION
             SELECT session, max(turn) FROM checkpoints WHERE session != ?1 AND at < ?2 GROUP BY session"
        );
        let latest = to.saturating_add(MOST_DELAY)?;
        let values = params![except, from.as_millisecond(), latest.as_millisecond()];
        self.rows(&sql, values, |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// The rewound turns that changed files, and that the user has not been told of. They are
    /// marked as told.
    pub fn take_rewound(&self, session: &Session) -> Result<Vec<u64>> {
        let sql = "SELECT turn FROM checkpoints WHERE session = ? AND NOT is_told AND before != after
                   AND turn IN (SELECT turn FROM events WHERE conversation = ? AND is_discarded AND opens_turn)";
        let turns = self.all(sql, params![session.id, session.conversation])?;
        self.set_rewind_told(&session.id, &turns, true)?;
        Ok(turns)
    }

    /// Records whether the user has been told that these turns were rewound, and what became of
    /// their files.
    pub fn set_rewind_told(&self, session: &str, turns: &[u64], is_told: bool) -> Result<()> {
        let sql = "UPDATE checkpoints SET is_told = ? WHERE session = ? AND turn = ?";
        turns.iter().try_for_each(|turn| self.run(sql, params![is_told, session, turn]).map(drop))
    }

    pub fn add_project_move(&self, session: &str, moved: &ProjectMove) -> Result<()> {
        let values = [session, path_text(&moved.from)?, path_text(&moved.to)?];
        self.run("INSERT INTO project_moves VALUES (NULL, ?, ?, ?)", values).map(drop)
    }

    /// The moves of the session's project, oldest first.
    pub fn project_moves(&self, session: &str) -> Result<Vec<ProjectMove>> {
        let sql = "SELECT old_folder, new_folder FROM project_moves WHERE session = ? ORDER BY id";
        self.rows(sql, [session], |row| {
            Ok(ProjectMove {
                from: row.get::<_, String>(0)?.into(),
                to: row.get::<_, String>(1)?.into(),
            })
        })
    }

    /// The reason for the session's most recent failure to take a snapshot.
    pub fn why_no_checkpoint(&self, session: &str) -> Result<Option<String>> {
        self.value("SELECT no_checkpoints FROM sessions WHERE id = ?", [session])
    }

    pub fn set_why_no_checkpoint(&self, session: &str, why: &str) -> Result<()> {
        self.run("UPDATE sessions SET no_checkpoints = ? WHERE id = ?", [why, session]).map(drop)
    }

    /// The spans that have snapshots, of the turns and undos of one session or of all.
    fn spans(&self, session: Option<&str>) -> Result<Vec<Span>> {
        let condition = "WHERE ?1 IS NULL OR session = ?1";
        let mut spans: Vec<Span> =
            self.all(&format!("SELECT * FROM undos {condition}"), [session])?;
        let sql = format!("SELECT * FROM {WITH_DETAILS} {condition}");
        for checkpoint in self.all::<Checkpoint>(&sql, [session])? {
            spans.extend(checkpoint.spans().cloned());
        }
        spans.retain(Span::has_files);
        Ok(spans)
    }

    /// The folders in whose stores the session has snapshots.
    pub fn checkpoint_folders(&self, session: &str) -> Result<BTreeSet<PathBuf>> {
        Ok(self.spans(Some(session))?.into_iter().map(|span| span.folder).collect())
    }

    pub fn snapshots_in_use(&self) -> Result<HashSet<String>> {
        let spans = self.spans(None)?.into_iter();
        Ok(spans.flat_map(|span| [Some(span.before), span.after]).flatten().collect())
    }

    pub fn expire_checkpoints(&self, before: Timestamp) -> Result<()> {
        for table in ["checkpoints", "undos"] {
            self.run(&format!("DELETE FROM {table} WHERE at < ?"), [before.as_millisecond()])?;
        }
        Ok(())
    }

    /// Forgets the oldest quarter of the checkpoints. The undos may hold the only copy of a file, so they
    /// follow only once no checkpoint is left. Returns whether there was anything to forget.
    pub fn forget_oldest_checkpoints(&self) -> Result<bool> {
        for table in ["checkpoints", "undos"] {
            let sql = format!(
                "DELETE FROM {table} WHERE at <=
                 (SELECT at FROM {table} ORDER BY at LIMIT 1 OFFSET (SELECT count(*) / 4 FROM {table}))"
            );
            if self.run(&sql, [])? > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
