//! The one SQLite database that holds all of opencode's sessions.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior};
use serde_json::Value;

use super::v2;
use crate::harness::Native;
use crate::platform::environment::Environment;
use crate::problem::Problem;

const TIMEOUT: Duration = Duration::from_secs(5);
/// The tables of one major version.
pub struct Schema {
    pub sessions: &'static str,
    /// Rows that suit these may mean nothing, or something else, after any later one.
    pub migrations: &'static [&'static str],
    /// The columns that tandem fills. Any other must be able to do without a value.
    pub written: &'static [(&'static str, &'static str)],
}

/// Version 1 goes on working on its tables after version 2 has migrated the database.
pub const SCHEMA: Schema = Schema {
    sessions: "session",
    migrations: &["20260622202450_simplify_session_input", v2::rows::SCHEMA.migrations[0]],
    written: &[
        ("session", "id project_id slug directory path title version metadata agent model"),
        ("message", "id session_id data"),
        ("part", "id message_id session_id data"),
    ],
};
const SCHEMAS: [&Schema; 2] = [&SCHEMA, &v2::rows::SCHEMA];
const TIMES: [&str; 2] = ["time_created", "time_updated"];

pub fn path(env: &Environment) -> PathBuf {
    let name = env.get("OPENCODE_DB").unwrap_or("opencode.db".as_ref());
    env.folder("XDG_DATA_HOME", ".local/share").join("opencode").join(name)
}

/// Its data and its state. The database may have been put elsewhere.
pub fn record_folders(env: &Environment) -> Vec<PathBuf> {
    let data = env.folder("XDG_DATA_HOME", ".local/share").join("opencode");
    let state = env.folder("XDG_STATE_HOME", ".local/state").join("opencode");
    let database = path(env);
    let shared_memory = format!("{}-shm", database.display()).into();
    [vec![data, state, shared_memory], files(&database)].concat()
}

/// A commit changes only the write-ahead log.
pub fn files(path: &Path) -> Vec<PathBuf> {
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    vec![path.to_owned(), log.into()]
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(TIMEOUT)?;
    Ok(connection)
}

/// Runs `work` on one snapshot; `None` if there is no database.
pub fn read<T>(path: &Path, work: impl FnOnce(&Connection) -> Result<T>) -> Result<Option<T>> {
    let attempt = || {
        if !path.try_exists()? {
            return Ok(None);
        }
        let mut connection = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        let snapshot = connection.transaction()?;
        let is_second = || has_table(&snapshot, SCHEMAS[1].sessions).unwrap_or(false);
        let explained =
            |error| SCHEMAS[usize::from(is_second())].check(&snapshot).err().unwrap_or(error);
        work(&snapshot).map(Some).map_err(explained)
    };
    attempt().with_context(|| format!("cannot read {}", path.display()))
}

pub fn has_table(database: &Connection, name: &str) -> Result<bool> {
    Ok(database.prepare_cached("SELECT 1 FROM sqlite_schema WHERE name = ?")?.exists([name])?)
}

impl Schema {
    /// Runs `work` as one durable transaction, and only on a schema that tandem knows.
    pub fn write<T>(&self, path: &Path, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let attempt = || {
            let mut connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            self.check(&transaction)?;
            let result = work(&transaction)?;
            transaction.commit()?;
            anyhow::Ok(result)
        };
        attempt().with_context(|| format!("cannot write to {}", path.display()))
    }

    pub fn check(&self, database: &Connection) -> Result<()> {
        match self.difference(database)? {
            None => Ok(()),
            Some(difference) => bail!(Problem::refused(format!("this tandem does not know opencode's schema ({difference}) and writes nothing to it")).advise("update tandem and opencode, or leave opencode out of `harnesses` in config.toml")),
        }
    }

    fn difference(&self, database: &Connection) -> Result<Option<String>> {
        let columns_of = |table: &str| {
            let sql = "SELECT name, \"notnull\" AND dflt_value IS NULL FROM pragma_table_info(?)";
            let mut query = database.prepare_cached(sql)?;
            let columns = query.query_map([table], |row| Ok((row.get(0)?, row.get(1)?)))?;
            columns.collect::<rusqlite::Result<Vec<(String, bool)>>>()
        };
        for (table, written) in self.written {
            let (found, written) = (columns_of(table)?, written.split(' ').chain(TIMES));
            let has = |name: &&str| found.iter().any(|(found, _)| found == name);
            if let Some(name) = written.clone().find(|name| !has(name)) {
                return Ok(Some(format!("it has no {table}.{name}")));
            }
            let is_written = |name: &str| written.clone().any(|written| written == name);
            if let Some((name, _)) =
                found.iter().find(|(name, needed)| *needed && !is_written(name))
            {
                return Ok(Some(format!("it requires {table}.{name}")));
            }
        }
        if columns_of("migration")?.is_empty() {
            return Ok(Some("it lists no migrations".to_owned()));
        }
        let sql = "SELECT coalesce(max(id), '') FROM migration";
        let newest: String = database.query_row(sql, [], |row| row.get(0))?;
        Ok((!self.migrations.contains(&&*newest))
            .then(|| format!("its last migration is {newest:?}")))
    }

    pub fn session(&self, database: &Connection, id: &str) -> Result<Option<Session>> {
        let (messages, order) = match self.sessions {
            "session" => ("message", "time_created DESC, id"),
            _ => ("session_message", "seq"),
        };
        let sql = format!(
            "SELECT directory, parent_id, agent, model, revert, time_created,
        max(time_updated, coalesce((SELECT time_updated FROM {messages}
            WHERE session_id = ?1 ORDER BY {order} DESC LIMIT 1), 0)),
        coalesce(instr(metadata, '\"tandem\"'), 0), title
 FROM {} WHERE id = ?1",
            self.sessions
        );
        Ok(database.prepare_cached(&sql)?.query_row([id], Session::read).optional()?)
    }

    /// The same, in a database that need not have these tables.
    fn find(&self, database: &Connection, id: &str) -> Result<Option<Session>> {
        if has_table(database, self.sessions)? { self.session(database, id) } else { Ok(None) }
    }
}

pub struct Session {
    pub directory: PathBuf,
    pub title: Option<String>,
    pub parent: Option<String>,
    pub agent: Option<String>,
    /// Null until a prompt has been sent in it.
    pub model: Value,
    /// Where a pending `/undo` cuts it off; null if there is none.
    pub revert: Value,
    pub created: SystemTime,
    pub modified: SystemTime,
    /// tandem made it, or the session that it is a fork of.
    pub is_tandems: bool,
}

impl Session {
    fn read(row: &rusqlite::Row) -> rusqlite::Result<Self> {
        // Text that is no JSON still is not null.
        let json = |text: Option<String>| {
            text.map_or(Value::Null, |text| serde_json::from_str(&text).unwrap_or(text.into()))
        };
        let time =
            |ms: i64| SystemTime::UNIX_EPOCH + Duration::from_millis(ms.max(0).unsigned_abs());
        Ok(Self {
            directory: row.get::<_, String>(0)?.into(),
            parent: row.get(1)?,
            agent: row.get(2)?,
            model: json(row.get(3)?),
            revert: json(row.get(4)?),
            created: time(row.get(5)?),
            modified: time(row.get(6)?),
            is_tandems: row.get(7)?,
            title: row.get(8)?,
        })
    }
}

/// For callers to whom a database that cannot be read has no sessions.
pub fn look_up(path: &Path, id: &str) -> Option<Session> {
    let find = |database: &_| {
        SCHEMAS[1].find(database, id)?.map_or_else(|| SCHEMA.find(database, id), |it| Ok(Some(it)))
    };
    read(path, find).ok()??
}

/// Whether version 1 has the session, and whether version 2 has.
pub fn versions_with(native: &Native) -> [bool; 2] {
    let has = |database: &_| {
        Ok(SCHEMAS.map(|it| it.find(database, &native.id).is_ok_and(|it| it.is_some())))
    };
    read(&native.path, has).ok().flatten().unwrap_or_default()
}

/// That of the latest version that has the session, or else of the first that has tables.
pub fn schema_of(native: &Native) -> &'static Schema {
    let lacks_first = || {
        read(&native.path, |it| has_table(it, SCHEMA.sessions)).is_ok_and(|has| has == Some(false))
    };
    let [first, second] = versions_with(native);
    SCHEMAS[usize::from(second || (!first && lacks_first()))]
}

/// The user's own sessions, as opposed to subagents', the latest first.
pub fn list(path: &Path, project: Option<&Path>) -> Vec<Native> {
    let ids = read(path, |database| {
        let tables = SCHEMAS
            .map(|it| it.sessions)
            .into_iter()
            .filter(|it| has_table(database, it).unwrap_or(false));
        let rows = tables
            .map(|table| format!("SELECT id, parent_id, directory, time_updated FROM {table}"));
        let mut query = database.prepare(&format!(
            "SELECT id FROM ({}) WHERE parent_id IS NULL AND (?1 IS NULL OR directory = ?1)
 GROUP BY id ORDER BY max(time_updated) DESC",
            Vec::from_iter(rows).join(" UNION ALL ")
        ))?;
        let ids = query.query_map([project.map(Path::to_string_lossy)], |row| row.get(0))?;
        Ok(ids.collect::<rusqlite::Result<Vec<String>>>()?)
    });
    let ids = ids.ok().flatten().unwrap_or_default();
    ids.into_iter().map(|id| Native { id, path: path.to_owned() }).collect()
}

pub fn skim(native: &Native, visit: crate::harness::Skimmer) -> Result<()> {
    let work = |database: &Connection| {
        for table in ["part", "session_message"] {
            if !has_table(database, table)? {
                continue;
            }
            let mut query =
                database.prepare(&format!("SELECT data FROM {table} WHERE session_id = ?"))?;
            let mut rows = query.query([&native.id])?;
            while let Some(row) = rows.next()? {
                if !visit(row.get_ref(0)?.as_bytes()?) {
                    return Ok(());
                }
            }
        }
        Ok(())
    };
    read(&native.path, work).map(drop)
}

/// Removes a session with its subagents' sessions. Messages and parts follow by their keys.
pub fn remove(native: &Native) -> Result<()> {
    if !native.path.exists() {
        return Ok(());
    }
    let schema = schema_of(native);
    let family = format!(
        "WITH RECURSIVE family (id) AS
            (SELECT ?1 UNION SELECT child.id FROM {} child JOIN family ON parent_id = family.id)",
        schema.sessions
    );
    schema.write(&native.path, |database| {
        for (table, column) in [("event_sequence", "aggregate_id"), (schema.sessions, "id")] {
            let sql = format!("{family} DELETE FROM {table} WHERE {column} IN family");
            database.execute(&sql, [&native.id])?;
        }
        Ok(())
    })
}

/// Later sessions have lower ids.
pub fn new_session_id() -> String {
    let now = jiff::Timestamp::now().as_millisecond();
    row_id("ses", !now.wrapping_shl(12), &uuid::Uuid::new_v4().to_string())
}

/// An id in opencode's form: 48 bits by which it sorts, and 14 characters that make it unique.
pub fn row_id(prefix: &str, order: i64, unique: &str) -> String {
    let hash = blake3::hash(unique.as_bytes()).to_hex();
    format!("{prefix}_{:012x}{}", order & 0xffff_ffff_ffff, &hash[..14])
}
