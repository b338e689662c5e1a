//! The one SQLite database that holds all of opencode's sessions.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior};
use serde_json::Value;

use crate::harness::Native;
use crate::platform::environment::Environment;

const TIMEOUT: Duration = Duration::from_secs(5);
/// Rows that suit this migration may mean nothing, or something else, after any other.
pub const MIGRATION: &str = "20260622202450_simplify_session_input";
/// The columns that tandem fills. Any other must be able to do without a value.
const WRITTEN: [(&str, &str); 3] = [
    ("session", "id project_id slug directory path title version metadata agent model"),
    ("message", "id session_id data"),
    ("part", "id message_id session_id data"),
];
const TIMES: [&str; 2] = ["time_created", "time_updated"];

pub fn path(env: &Environment) -> PathBuf {
    let name = env.get("OPENCODE_DB").unwrap_or("opencode.db".as_ref());
    env.folder("XDG_DATA_HOME", ".local/share").join("opencode").join(name)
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
        work(&snapshot).map(Some).map_err(|error| check_schema(&snapshot).err().unwrap_or(error))
    };
    attempt().with_context(|| format!("cannot read {}", path.display()))
}

/// Runs `work` as one durable transaction, and only on a schema that tandem knows.
pub fn write<T>(path: &Path, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
    let attempt = || {
        let mut connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        check_schema(&transaction)?;
        let result = work(&transaction)?;
        transaction.commit()?;
        anyhow::Ok(result)
    };
    attempt().with_context(|| format!("cannot write to {}", path.display()))
}

pub fn check_schema(database: &Connection) -> Result<()> {
    match schema_difference(database)? {
        None => Ok(()),
        Some(difference) => bail!(
            "this tandem does not know opencode's schema ({difference}) and writes nothing to \
             it; update tandem and opencode, or leave opencode out of `harnesses` in config.toml"
        ),
    }
}

fn schema_difference(database: &Connection) -> Result<Option<String>> {
    let columns_of = |table: &str| {
        let sql = "SELECT name, \"notnull\" AND dflt_value IS NULL FROM pragma_table_info(?)";
        let mut query = database.prepare_cached(sql)?;
        let columns = query.query_map([table], |row| Ok((row.get(0)?, row.get(1)?)))?;
        columns.collect::<rusqlite::Result<Vec<(String, bool)>>>()
    };
    for (table, written) in WRITTEN {
        let (found, written) = (columns_of(table)?, written.split(' ').chain(TIMES));
        let has = |name: &&str| found.iter().any(|(found, _)| found == name);
        if let Some(name) = written.clone().find(|name| !has(name)) {
            return Ok(Some(format!("it has no {table}.{name}")));
        }
        let is_written = |name: &str| written.clone().any(|written| written == name);
        if let Some((name, _)) = found.iter().find(|(name, needed)| *needed && !is_written(name)) {
            return Ok(Some(format!("it requires {table}.{name}")));
        }
    }
    if columns_of("migration")?.is_empty() {
        return Ok(Some("it lists no migrations".to_owned()));
    }
    let sql = "SELECT coalesce(max(id), '') FROM migration";
    let newest: String = database.query_row(sql, [], |row| row.get(0))?;
    Ok((newest != MIGRATION).then(|| format!("its last migration is {newest:?}")))
}

pub struct Session {
    pub directory: PathBuf,
    pub title: String,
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

pub fn session(database: &Connection, id: &str) -> Result<Option<Session>> {
    let sql = "SELECT directory, parent_id, agent, model, revert, time_created,
                      max(time_updated, coalesce((SELECT time_updated FROM message
                          WHERE session_id = ?1 ORDER BY time_created DESC, id DESC LIMIT 1), 0)),
                      coalesce(instr(metadata, '\"tandem\"'), 0), title
               FROM session WHERE id = ?1";
    // Text that is no JSON still is not null.
    let json = |text: Option<String>| {
        text.map_or(Value::Null, |text| serde_json::from_str(&text).unwrap_or(text.into()))
    };
    let time = |ms: i64| SystemTime::UNIX_EPOCH + Duration::from_millis(ms.max(0).unsigned_abs());
    let found = database.prepare_cached(sql)?.query_row([id], |row| {
        Ok(Session {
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
    });
    Ok(found.optional()?)
}

/// For callers to whom a database that cannot be read has no sessions.
pub fn look_up(path: &Path, id: &str) -> Option<Session> {
    read(path, |database| session(database, id)).ok()??
}

/// The user's own sessions, as opposed to subagents', the latest first.
pub fn list(path: &Path, project: Option<&Path>) -> Vec<Native> {
    let ids = read(path, |database| {
        let mut query = database.prepare(
            "SELECT id FROM session WHERE parent_id IS NULL AND (?1 IS NULL OR directory = ?1)
             ORDER BY time_updated DESC",
        )?;
        let ids = query.query_map([project.map(Path::to_string_lossy)], |row| row.get(0))?;
        Ok(ids.collect::<rusqlite::Result<Vec<String>>>()?)
    });
    let ids = ids.ok().flatten().unwrap_or_default();
    ids.into_iter().map(|id| Native { id, path: path.to_owned() }).collect()
}

/// Removes a session with its subagents' sessions. Messages and parts follow by their keys.
pub fn remove(native: &Native) -> Result<()> {
    if !native.path.exists() {
        return Ok(());
    }
    let family = "WITH RECURSIVE family (id) AS
        (SELECT ?1 UNION SELECT session.id FROM session JOIN family ON parent_id = family.id)";
    write(&native.path, |database| {
        for (table, column) in [("event_sequence", "aggregate_id"), ("session", "id")] {
            let sql = format!("{family} DELETE FROM {table} WHERE {column} IN family");
            database.execute(&sql, [&native.id])?;
        }
        Ok(())
    })
}

/// An id in opencode's form: 48 bits by which it sorts, and 14 characters that make it unique.
pub fn row_id(prefix: &str, order: i64, unique: &str) -> String {
    let hash = blake3::hash(unique.as_bytes()).to_hex();
    format!("{prefix}_{:012x}{}", order & 0xffff_ffff_ffff, &hash[..14])
}
