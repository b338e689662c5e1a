//! opencode 2's rows, for the conformance tests.

use std::path::Path;

use jiff::Timestamp;
use rusqlite::params;
use serde_json::{Value, json};

use super::rows::SCHEMA;
use crate::harness::Native;
use crate::harness::opencode::database::row_id;
use crate::harness::opencode::simulator::connect;

/// What tandem uses of its tables.
const TABLES: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE session_v2 (id TEXT PRIMARY KEY, project_id TEXT NOT NULL, parent_id TEXT,
        slug TEXT NOT NULL, directory TEXT NOT NULL, path TEXT, title TEXT, version TEXT NOT NULL,
        metadata TEXT, revert TEXT, agent TEXT, model TEXT, time_suspended INTEGER,
        time_created INTEGER NOT NULL, time_updated INTEGER NOT NULL);
    CREATE TABLE session_message (id TEXT PRIMARY KEY,
        session_id TEXT NOT NULL REFERENCES session_v2 ON DELETE CASCADE, type TEXT NOT NULL,
        seq INTEGER NOT NULL, time_created INTEGER NOT NULL, time_updated INTEGER NOT NULL,
        data TEXT NOT NULL, UNIQUE (session_id, seq));
    CREATE TABLE event_sequence (aggregate_id TEXT PRIMARY KEY, seq INTEGER NOT NULL);
    CREATE TABLE event (aggregate_id TEXT NOT NULL);
    CREATE TABLE migration (id TEXT PRIMARY KEY);";

pub fn start(native: &Native, folder: &Path) {
    let database = connect(native);
    database.execute_batch(TABLES).unwrap();
    database.execute("INSERT INTO migration VALUES (?)", [SCHEMA.migrations[0]]).unwrap();
    let sql = "INSERT INTO session_v2 (id, project_id, slug, directory, version, time_created,
        time_updated) VALUES (?, 'global', '', ?, '', 1, 1)";
    database.execute(sql, params![native.id, folder.to_str()]).unwrap();
}

/// Every step takes a number, whether or not it leaves a message.
fn take_number(native: &Native) -> i64 {
    let sql = "INSERT INTO event_sequence VALUES (?, 1)
        ON CONFLICT DO UPDATE SET seq = seq + 1 RETURNING seq";
    connect(native).query_row(sql, [&native.id], |row| row.get(0)).unwrap()
}

pub fn add(native: &Native, kind: &str, data: Value) {
    let seq = take_number(native);
    let now = Timestamp::now().as_millisecond();
    let id = row_id("msg", (now << 12) + seq, &uuid::Uuid::new_v4().to_string());
    let sql = "INSERT INTO session_message VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6)";
    connect(native).execute(sql, params![id, native.id, kind, seq, now, data.to_string()]).unwrap();
}

pub fn prompt(native: &Native, word: &str) {
    let database = connect(native);
    let remove_undone = "DELETE FROM session_message WHERE session_id = ?1 AND seq >= (SELECT seq
        FROM session_message WHERE id = (SELECT revert ->> 'messageID' FROM session_v2 WHERE id = ?1))";
    if database.execute(remove_undone, [&native.id]).unwrap() > 0 {
        database.execute("UPDATE session_v2 SET revert = NULL WHERE id = ?", [&native.id]).unwrap();
        take_number(native);
    }
    // The prompt is queued first.
    take_number(native);
    add(native, "user", json!({ "text": word }));
    add(native, "idle", json!({ "outcome": "succeeded" }));
}

pub fn undo(native: &Native) {
    let sql =
        "UPDATE session_v2 SET revert = json_object('messageID', (SELECT id FROM session_message
        WHERE session_id = ?1 AND type = 'user' ORDER BY seq DESC)) WHERE id = ?1";
    connect(native).execute(sql, [&native.id]).unwrap();
    take_number(native);
}
