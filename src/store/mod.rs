//! `tandem.db`: sessions, the journal, and what each replica holds.

mod checkpoints;
mod content;
mod context;
mod editor_choices;
mod fault;
mod first_choice;
mod id;
mod journal;
mod limits;
mod pending;
mod phase;
mod programs;
mod quarantine;
mod read_state;
mod replica_state;
mod replicas;
mod scopes;
mod sessions;
mod tally;
mod team;
mod tree;
mod undos;

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use jiff::Timestamp;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{
    Connection, OptionalExtension, Params, Row, RowIndex, ToSql, Transaction, TransactionBehavior,
};

use crate::conversation::Key;
use crate::harness;
use crate::participant::Participant;
use crate::platform::private;
use crate::problem::Problem;
pub use checkpoints::{Checkpoint, Details, EntryKind, Origins, ProjectMove, Span};
pub use content::{Content, Provenance, Scope};
pub use context::{CachedPrefix, Calibration, Context};
pub use editor_choices::EditorChoice;
pub use fault::Fault;
pub use first_choice::FirstChoice;
pub use id::{ConversationId, NodeId, ReplicaId, Seq};
pub use journal::{Header, Kind, NewEntry};
pub use limits::{DEFAULT_MODEL, LimitStatus, Limits};
pub use pending::Backlog;
pub use phase::{EndOfRead, Novelty, Phase, ReadKind};
pub use programs::Detected;
pub use quarantine::{NewQuarantine, Quarantined};
pub use read_state::{Explanation, ReadState, Sighting};
pub use replica_state::State;
pub use replicas::Replica;
pub use sessions::{Session, SessionKind};
pub use tree::{Node, Place};
pub use undos::Undo;

/// The schema's migrations, in order. A released one is never edited. SQLite's `application_id`
/// counts those that have run.
const MIGRATIONS: [&str; 9] = [
    include_str!("schema_1.sql"),
    include_str!("schema_2.sql"),
    include_str!("schema_3.sql"),
    include_str!("schema_4.sql"),
    include_str!("schema_5.sql"),
    include_str!("schema_6.sql"),
    include_str!("schema_7.sql"),
    include_str!("schema_8.sql"),
    include_str!("schema_9.sql"),
];
const CACHE_KIB: i32 = 6000;
const SMALL_CACHE_KIB: i32 = 256;
/// The first version whose tandem resolves a session's folders, and keeps them in a file too.
const RESOLVES_SCOPES_FROM: usize = 5;
/// The oldest schema version whose tandem can still use a fully migrated database, as one that
/// keeps running through an upgrade must. It is stored as SQLite's `user_version`.
const READABLE_FROM: usize = 1;

/// The prefix of the name to which a damaged database is moved.
pub const SET_ASIDE: &str = "tandem.damaged-";

pub struct Store {
    /// Every participant that a name in the database can stand for.
    pub participants: Vec<Participant>,
    /// Profiles that have been removed from the configuration, but are still the authors of past
    /// events.
    former: RefCell<Vec<Participant>>,
    connection: Connection,
    path: PathBuf,
    /// The thread that runs SQLite's checkpoint, which moves the write-ahead log into the database.
    checkpoint: Cell<Option<JoinHandle<()>>>,
}

trait FromRow: Sized {
    fn from_row(store: &Store, row: &Row) -> rusqlite::Result<Self>;
}

/// A row of one column.
impl<T: FromSql> FromRow for T {
    fn from_row(_store: &Store, row: &Row) -> rusqlite::Result<Self> {
        row.get(0)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.finish_checkpoint();
    }
}

impl Store {
    pub fn open(path: &Path, participants: Vec<Participant>) -> Result<Self> {
        if !path.exists() {
            private::open_to_append(path)?;
        }
        let open = || {
            let store = Self {
                participants,
                former: RefCell::default(),
                connection: Connection::open(path)?,
                path: path.to_owned(),
                checkpoint: Cell::new(None),
            };
            store.prepare().map(|()| store)
        };
        open().map_err(|error| explain(error, path))
    }

    fn prepare(&self) -> Result<()> {
        self.connection.busy_timeout(Duration::from_secs(60))?;
        self.connection.set_prepared_statement_cache_capacity(64);
        self.connection.pragma_update(None, "foreign_keys", true)?;
        self.connection
            .execute_batch("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216")?;
        self.connection.pragma_update(None, "cache_size", -CACHE_KIB)?;
        if self.checked_version()? >= MIGRATIONS.len() {
            return Ok(());
        }
        // SQLite does not wait for a busy database when changing the journal mode, so processes
        // that start together take turns by a file lock.
        let first_start = private::open_to_append(&self.path.with_extension("lock"))?;
        first_start.lock()?;
        self.connection.execute_batch("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL")?;
        self.write(|| {
            let found = self.checked_version()?;
            for (done, migration) in MIGRATIONS.iter().enumerate().skip(found) {
                self.connection.execute_batch(migration)?;
                self.connection.pragma_update(None, "application_id", done + 1)?;
                self.connection.pragma_update(None, "user_version", READABLE_FROM)?;
            }
            // `resolve_scopes` is written for the latest schema, so it runs after all migrations.
            if found < RESOLVES_SCOPES_FROM {
                self.resolve_scopes()?;
            }
            Ok(())
        })
    }

    fn checked_version(&self) -> Result<usize> {
        let pragma = |name| self.connection.pragma_query_value(None, name, |row| row.get(0));
        let version: usize = pragma("user_version")?;
        if version > MIGRATIONS.len() {
            bail!(
                Problem::invalid(format!(
                    "{} was written by a newer tandem (schema {version}",
                    self.path.display()
                ))
                .advise(format!("this one knows {}); upgrade tandem", MIGRATIONS.len()))
            );
        }
        Ok(version.max(pragma("application_id")?))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn participant(&self, name: &str) -> Option<Participant> {
        self.participants.iter().copied().find(|known| known.name == name)
    }

    /// The participant that a user or an agent has named, also by its harness's tag.
    pub fn participant_named(&self, name: &str) -> Result<Participant> {
        let name = harness::by_name(name).map_or(name, |harness| harness.name());
        self.participant(name).with_context(|| {
            let choices = Vec::from_iter(self.participants.iter().map(|it| it.name())).join(", ");
            Problem::invalid(format!("{name:?} is not a harness"))
                .advise(format!("choose from {choices}"))
        })
    }

    /// Like [`Store::participant_named`], for an optional argument.
    pub fn participant_if_named(&self, name: Option<&str>) -> Result<Option<Participant>> {
        name.map(|name| self.participant_named(name)).transpose()
    }

    fn participant_in(&self, row: &Row, column: impl RowIndex) -> rusqlite::Result<Participant> {
        let name = row.get_ref(column)?.as_str()?;
        let unknown = || FromSqlError::Other(format!("{name:?} is not a harness").into());
        Ok(self.participant(name).ok_or_else(unknown)?)
    }

    fn author_in(&self, row: &Row, column: usize) -> rusqlite::Result<Participant> {
        self.participant_in(row, column).or_else(|unknown| {
            let name = row.get_ref(column)?.as_str()?;
            let mut former = self.former.borrow_mut();
            if let Some(known) = former.iter().find(|it| it.name == name) {
                return Ok(*known);
            }
            let sql = "SELECT harness FROM replicas WHERE profile = ? LIMIT 1";
            let harness: Option<String> =
                self.connection.query_row(sql, [name], |row| row.get(0)).optional()?;
            let author = harness.and_then(|it| self.participant(&it)).ok_or(unknown)?.renamed(name);
            former.push(author);
            Ok(author)
        })
    }

    /// Runs `work` in one durable transaction.
    pub fn write<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.connection.is_autocommit() {
            return work();
        }
        let commit = || {
            let transaction =
                Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
            let result = work()?;
            #[cfg(test)]
            crate::platform::crash::step();
            transaction.commit()?;
            Ok(result)
        };
        commit().map_err(|error| explain(error, &self.path))
    }

    /// Like [`Store::write`], for work that can be done again from the native sessions. A power
    /// cut may undo it, until the next durable transaction.
    pub fn write_lazily<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.connection.is_autocommit() {
            return work();
        }
        self.connection.execute_batch("PRAGMA synchronous = NORMAL")?;
        let result = self.write(work);
        self.connection.execute_batch("PRAGMA synchronous = FULL")?;
        result
    }

    /// Like [`Store::write_lazily`], for megabytes: another thread then moves them from the log
    /// into the database, while this one goes on.
    pub fn write_in_bulk<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.connection.execute_batch("PRAGMA wal_autocheckpoint = 0")?;
        let result = self.write_lazily(work);
        self.finish_checkpoint();
        let path = self.path.clone();
        self.checkpoint.set(Some(std::thread::spawn(move || {
            // A failure can be ignored: the next checkpoint does what this one has left.
            let _ = Connection::open(path)
                .and_then(|other| other.execute_batch("PRAGMA wal_checkpoint"));
        })));
        self.connection.execute_batch("PRAGMA wal_autocheckpoint = 1000")?;
        result
    }

    fn finish_checkpoint(&self) {
        if let Some(thread) = self.checkpoint.take() {
            let _ = thread.join();
        }
    }

    /// For work that reads many pages once. The system's allocator may keep the memory of a cache that has
    /// been full, so this keeps the cache small meanwhile.
    pub fn read_sparingly<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.connection.pragma_update(None, "cache_size", -SMALL_CACHE_KIB)?;
        let result = work();
        self.connection.pragma_update(None, "cache_size", -CACHE_KIB)?;
        self.release_memory()?;
        result
    }

    /// Frees SQLite's page cache, and what the allocator keeps for this thread. Call it after a large
    /// piece of work.
    pub fn release_memory(&self) -> Result<()> {
        self.connection.execute_batch("PRAGMA shrink_memory")?;
        mimalloc::collect(true);
        Ok(())
    }

    /// Runs `work` in one read transaction, so that its queries see one state and take the lock
    /// once.
    pub fn read<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _snapshot = self
            .connection
            .is_autocommit()
            .then(|| self.connection.unchecked_transaction())
            .transpose()?;
        work()
    }

    /// What SQLite finds wrong with the file.
    pub fn faults(&self) -> Result<Vec<String>> {
        let mut findings: Vec<String> = self.all("PRAGMA quick_check", [])?;
        findings.retain(|finding| finding != "ok");
        Ok(findings)
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        #[cfg(test)]
        crate::platform::crash::step();
        let changed = self.connection.prepare_cached(sql).and_then(|mut sql| sql.execute(params));
        changed.map_err(|error| explain(error.into(), &self.path))
    }

    fn insert<Id: FromSql>(&self, sql: &str, params: impl Params) -> Result<Id> {
        self.run(sql, params)?;
        Ok(Id::column_result(ValueRef::Integer(self.connection.last_insert_rowid()))?)
    }

    fn row<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        let row =
            self.connection.prepare_cached(sql).and_then(|mut sql| sql.query_row(params, read));
        row.optional().map_err(|error| explain(error.into(), &self.path))
    }

    fn one<T: FromRow>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        self.row(sql, params, |row| T::from_row(self, row))
    }

    fn all<T: FromRow>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.rows(sql, params, |row| T::from_row(self, row))
    }

    /// The one value that an aggregate gives.
    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        self.one(sql, params)?.context("the database gave no answer")
    }

    fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self
            .connection
            .prepare_cached(sql)
            .and_then(|mut sql| sql.query_map(params, read)?.collect());
        rows.map_err(|error| explain(error.into(), &self.path))
    }
}

/// Whether the error says that the database file is not what SQLite wrote.
pub fn is_corruption(error: &anyhow::Error) -> bool {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    let code = error.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code);
    matches!(code, Some(DatabaseCorrupt | NotADatabase))
}

/// Adds the path and a way out to an error that came straight from SQLite.
fn explain(error: anyhow::Error, path: &Path) -> anyhow::Error {
    let path = path.display();
    if !error.chain().next().is_some_and(|outermost| outermost.is::<rusqlite::Error>()) {
        error
    } else if is_corruption(&error) {
        error.context(Problem::rebuildable(format!("{path} is damaged")))
    } else if let Some(rusqlite::Error::FromSqlConversionFailure(..)) = error.downcast_ref() {
        let cause = format!("{path} holds a value that this tandem does not know");
        error.context(Problem::invalid(cause).advise("upgrade tandem"))
    } else {
        let step = "check its disk's free space and its permissions";
        error.context(Problem::failed(format!("cannot use {path}")).advise(step))
    }
}

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

fn time(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or_default()
}

fn path_text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| {
        Problem::invalid(format!("{} is not valid Unicode", path.display())).advise("rename it")
    })
}

impl ToSql for Key {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        self.stored().to_sql(slot)
    }
}

impl FromSql for Key {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self::from_stored)
    }
}
