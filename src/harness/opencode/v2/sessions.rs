//! Makes a session, and tells whether a server is at work in one.

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use rusqlite::params;
use serde_json::{Value, json};

use super::rows::{Rows, SCHEMA};
use crate::harness::opencode::server::{Server, TIMEOUT};
use crate::harness::opencode::{database, holder};
use crate::harness::{Holder, Native, NewSession, Program, processes};
use crate::problem::Problem;

/// Only opencode knows a folder's project, so it is asked unless a session there has the answer.
pub fn create(program: &Program, new: &NewSession) -> Result<Native> {
    let (path, folder) = (database::path(&program.env), program.env.cwd.to_string_lossy());
    let (id, now, metadata) =
        (database::new_session_id(), Timestamp::now().as_millisecond(), json!({ "tandem": true }));
    let earlier = new.earlier.iter().rev().filter_map(|it| database::look_up(&it.path, &it.id));
    let model = earlier.map(|it| it.model).find(|it| it["id"].is_string());
    let copy = |database: &rusqlite::Connection| {
        let sql = "INSERT INTO session_v2 (id, project_id, slug, directory, path, title, version,
                                           metadata, time_created, time_updated, model)
                   SELECT ?1, project_id, slug, directory, path, ?3, version, ?4, ?5, ?5, ?6
                   FROM session_v2 WHERE directory = ?2 ORDER BY time_created DESC LIMIT 1";
        Ok(database.execute(
            sql,
            params![
                id,
                folder,
                new.title,
                metadata.to_string(),
                now,
                model.as_ref().map(Value::to_string)
            ],
        )?)
    };
    if !SCHEMA.write(&path, copy).is_ok_and(|copied| copied == 1) {
        let server = Server::start_second(program.command())?;
        let elsewhere = || {
            format!(
                "opencode has no database at {}; set OPENCODE_DB to what `opencode debug paths db` prints",
                path.display()
            )
        };
        database::read(&path, |database| SCHEMA.check(database))?.with_context(elsewhere)?;
        let about = json!({ "id": id, "title": new.title, "metadata": metadata, "model": model, "location": { "directory": folder } });
        let made = server.client.post(
            "/api/session",
            &crate::harness::calls::without_nulls(about),
            Some(TIMEOUT),
        );
        made.context("cannot create a session in opencode")?;
    }
    Ok(Native { id, path })
}

/// Whether a turn has begun and not ended, and whether its server has said that it shuts down.
fn open_turn(native: &Native) -> Option<bool> {
    let find = |database: &rusqlite::Connection| {
        let sql = "SELECT time_suspended IS NOT NULL FROM session_v2 WHERE id = ?";
        if !database.query_row(sql, [&native.id], |row| row.get(0))? {
            return Ok(None);
        }
        let last = Rows { database, session: &native.id }.before(i64::MAX)?;
        Ok(Some(last.is_some_and(|last| last.data["error"]["type"] == "aborted")))
    };
    database::read(&native.path, find).ok()??
}

pub fn has_open_turn(native: &Native) -> bool {
    open_turn(native).is_some()
}

/// Nothing tells who has an idle session open.
pub fn holder(native: &Native) -> Option<Holder> {
    open_turn(native).filter(|is_given_up| !is_given_up)?;
    let is_server =
        |&pid: &u32| processes::describe(pid).is_some_and(|it| holder::is_opencode(&it));
    let pid = processes::writers_of(&native.path).into_iter().find(is_server)?;
    Some(Holder { who: format!("opencode's server (process {pid})"), said: None })
}

/// The next daemon to start would resume an open turn, and report a command that was cut short.
pub fn settle(native: &Native) -> Result<()> {
    if open_turn(native).is_none() {
        return Ok(());
    }
    if let Some(Holder { who, .. }) = holder(native) {
        bail!(Problem::busy(format!("{who} is still at work on this conversation")).advise(
            format!(
                "wait for it, or stop it with `opencode api post /api/session/{}/interrupt`",
                native.id
            )
        ));
    }
    release(native)
}

/// For a session that no server is at work in.
pub fn release(native: &Native) -> Result<()> {
    SCHEMA.write(&native.path, |database| {
        let sql = "UPDATE session_v2 SET time_suspended = NULL, resume_attempts = 0 WHERE id = ?";
        database.execute(sql, [&native.id])?;
        Ok(database.execute("DELETE FROM job WHERE session_id = ?", [&native.id]).map(drop)?)
    })
}
