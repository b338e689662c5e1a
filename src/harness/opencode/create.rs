//! Makes an empty session. Only opencode knows its project and the user's model, so it is asked
//! unless an earlier session has the answers.

use anyhow::{Context, Result};
use jiff::Timestamp;
use rusqlite::params;
use serde_json::{Value, json};

use super::rows::SILENT;
use super::server::{self, Server, TIMEOUT};
use super::working_state::UNTITLED;
use super::{database, encode};
use crate::harness::{Native, NewSession, Program, Stamp, native_time};
use crate::problem::Problem;

pub fn session(program: &Program, new: &NewSession) -> Result<Native> {
    let path = database::path(&program.env);
    let is_pattern = |earlier: &&Native| {
        earlier.path == path
            && database::versions_with(earlier)[0]
            && database::look_up(&path, &earlier.id).is_some_and(|session| {
                session.directory == program.env.cwd && session.model.is_object()
            })
    };
    let title = new
        .title
        .map_or_else(|| format!("{UNTITLED}{}", native_time(Timestamp::now())), Into::into);
    let id = match new.earlier.iter().rfind(is_pattern) {
        Some(pattern) => copy_settings(pattern, &title)?,
        None => ask_opencode(program, &title).context("cannot create a session in opencode")?,
    };
    Ok(Native { id, path })
}

fn metadata() -> Value {
    json!({ "tandem": true })
}

fn copy_settings(pattern: &Native, title: &str) -> Result<String> {
    let now = Timestamp::now().as_millisecond();
    let id = database::new_session_id();
    database::SCHEMA.write(&pattern.path, |database| {
        let sql = "INSERT INTO session (id, project_id, slug, directory, path, title, version,
                                        metadata, agent, model, time_created, time_updated)
                   SELECT ?2, project_id, slug, directory, path, ?3, version, ?4, agent, model, ?5, ?5
                   FROM session WHERE id = ?1";
        Ok(database.execute(sql, params![pattern.id, id, title, metadata().to_string(), now])?)
    })?;
    Ok(id)
}

/// A prompt that wants no reply settles the model. It is never sent, so it leaves nothing to answer.
fn ask_opencode(program: &Program, title: &str) -> Result<String> {
    let server = Server::start(program.command(), &program.args)?;
    let path = database::path(&program.env);
    // Only now, since opencode migrates its database as it starts.
    server.client.get("/session/status", TIMEOUT)?;
    database::read(&path, |it| database::SCHEMA.check(it))?.with_context(|| {
        Problem::missing(format!("it has no database at {}", path.display()))
            .advise("set OPENCODE_DB to what `opencode db path` prints")
    })?;
    let about = json!({ "title": title, "metadata": metadata() });
    let made = server.client.post("/session", &about, Some(TIMEOUT))?;
    let id = made["id"].as_str().context("it named no session")?;
    let part = encode::unsent_text("[tandem]", &Stamp::now().minter()(SILENT));
    let mut message = server::message(part, &program.args);
    message["noReply"] = json!(true);
    if let Err(error) =
        server.client.post(&format!("/session/{id}/message"), &message, Some(TIMEOUT))
    {
        // The failure that matters is the one being returned.
        let _ = database::remove(&Native { id: id.to_owned(), path });
        return Err(error.context("see that opencode has a model to use"));
    }
    Ok(id.to_owned())
}
