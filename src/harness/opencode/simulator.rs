//! opencode's rows, for the conformance tests.

use jiff::Timestamp;
use rusqlite::{Connection, params};
use serde_json::{Value, json};

use super::{Opencode, database, v2};
use crate::harness::Native;
use crate::harness::simulator::Simulator;
use crate::platform::environment::Environment;

/// What tandem uses of opencode's tables.
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE session (id TEXT PRIMARY KEY, project_id TEXT NOT NULL, parent_id TEXT,
        slug TEXT NOT NULL, directory TEXT NOT NULL, path TEXT, title TEXT NOT NULL,
        version TEXT NOT NULL, metadata TEXT, revert TEXT, agent TEXT, model TEXT,
        time_created INTEGER NOT NULL, time_updated INTEGER NOT NULL);
    CREATE TABLE message (id TEXT PRIMARY KEY, session_id TEXT NOT NULL REFERENCES session ON DELETE CASCADE,
        time_created INTEGER NOT NULL, time_updated INTEGER NOT NULL, data TEXT NOT NULL);
    CREATE TABLE part (id TEXT PRIMARY KEY, message_id TEXT NOT NULL REFERENCES message ON DELETE CASCADE,
        session_id TEXT NOT NULL, time_created INTEGER NOT NULL, time_updated INTEGER NOT NULL,
        data TEXT NOT NULL);
    CREATE INDEX message_order ON message (session_id, time_created, id);
    CREATE INDEX part_order ON part (message_id, id);
    CREATE TABLE event_sequence (aggregate_id TEXT PRIMARY KEY, seq INTEGER NOT NULL);
    CREATE TABLE event (aggregate_id TEXT NOT NULL, type TEXT NOT NULL, data TEXT NOT NULL);
    CREATE TABLE migration (id TEXT PRIMARY KEY);";

pub fn connect(native: &Native) -> Connection {
    Connection::open(&native.path).unwrap()
}

/// Returns the message's id. Its parts have that with their index after it.
pub fn add_message(native: &Native, data: &Value, parts: &[Value]) -> String {
    let database = connect(native);
    let sql = "SELECT max(?, coalesce(max(time_created), 0) + 1) FROM message";
    let now = Timestamp::now().as_millisecond();
    let created: i64 = database.query_row(sql, [now], |row| row.get(0)).unwrap();
    let id = format!("msg_{created}_{:08x}", uuid::Uuid::new_v4().as_fields().0);
    let sql = "INSERT INTO message VALUES (?1, ?2, ?3, ?3, ?4)";
    database.execute(sql, params![id, native.id, created, data.to_string()]).unwrap();
    for (index, part) in parts.iter().enumerate() {
        let sql = "INSERT INTO part VALUES (?1 || ?2, ?1, ?3, ?4, ?4, ?5)";
        database.execute(sql, params![id, index, native.id, created, part.to_string()]).unwrap();
    }
    id
}

pub fn add_prompt(native: &Native, text: &str) -> String {
    add_message(native, &json!({ "role": "user" }), &[json!({ "type": "text", "text": text })])
}

pub fn add_reply(native: &Native, parts: &[Value]) -> String {
    let data = json!({ "role": "assistant", "time": { "completed": 1 }, "finish": "stop" });
    add_message(native, &data, parts)
}

fn remove_undone(native: &Native) {
    let database = connect(native);
    let undone =
        "FROM message WHERE session_id = ?1 AND (time_created, id) >= (SELECT time_created, id
        FROM message WHERE id = (SELECT revert ->> 'messageID' FROM session WHERE id = ?1))";
    for sql in [
        &format!("INSERT INTO event SELECT ?1, 'message.removed.1', id {undone}"),
        &format!("DELETE {undone}"),
        "UPDATE session SET revert = NULL WHERE id = ?1",
    ] {
        database.execute(sql, [&native.id]).unwrap();
    }
}

fn is_second(native: &Native) -> bool {
    database::has_table(&connect(native), v2::rows::SCHEMA.sessions).unwrap()
}

impl Simulator for Opencode {
    fn blank(&self, env: &Environment) -> Option<Native> {
        let native = Native { id: "ses_blank".into(), path: database::path(env) };
        std::fs::create_dir_all(native.path.parent()?).unwrap();
        let version =
            std::fs::read_to_string(env.home.join("opencode.version")).unwrap_or_default();
        if v2::is_version(version.parse().ok().as_ref()) {
            v2::simulator::start(&native, &env.cwd);
            return Some(native);
        }
        let database = connect(&native);
        database.execute_batch(SCHEMA).unwrap();
        database
            .execute("INSERT INTO migration VALUES (?)", [database::SCHEMA.migrations[0]])
            .unwrap();
        let sql = "INSERT INTO session (id, project_id, slug, directory, title, version, model,
                   time_created, time_updated) VALUES (?, 'global', '', ?, '', '', ?, 1, 1)";
        let model = json!({ "providerID": "chosen", "id": "model" }).to_string();
        database.execute(sql, params![native.id, env.cwd.to_str(), model]).unwrap();
        Some(native)
    }

    fn prompt(&self, native: &Native, word: &str) {
        if is_second(native) {
            return v2::simulator::prompt(native, word);
        }
        remove_undone(native);
        add_prompt(native, word);
        add_reply(native, &[]);
    }

    fn undo(&self, native: &Native, _before: &str) {
        if is_second(native) {
            return v2::simulator::undo(native);
        }
        let sql = "UPDATE session SET revert = json_object('messageID', (SELECT id FROM message
                   WHERE session_id = ?1 AND data ->> 'role' = 'user' ORDER BY time_created DESC))
                   WHERE id = ?1";
        connect(native).execute(sql, [&native.id]).unwrap();
    }

    fn add_foreign_records(&self, native: &Native, id: &str) {
        if is_second(native) {
            return v2::simulator::add(native, "bookmark", json!({ "name": id }));
        }
        add_reply(native, &[json!({ "type": "bookmark", "name": id })]);
    }
}
