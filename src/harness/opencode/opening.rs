//! Asks opencode's server whether it can read a session, and still has that session's model.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::server::{Client, POLL, Server, TIMEOUT};
use super::{database, v2};
use crate::harness::opening::Opening;
use crate::harness::{Native, Program, options};

/// Version 2 lists some providers' models only a moment after it has started.
const TIME_TO_LIST: Duration = Duration::from_secs(3);

fn start_server(program: &Program) -> Result<Server> {
    if super::is_second(program) {
        Server::start_second(program.command())
    } else {
        Server::start(program.command(), &program.args)
    }
}

pub fn try_open(program: &Program, native: &Native) -> Result<Opening> {
    let is_own_version = database::versions_with(native)[usize::from(super::is_second(program))];
    ensure!(is_own_version, "another major version has made it");
    ensure!(!v2::sessions::has_open_turn(native), "its server might resume the last turn");
    let server = start_server(program)?;
    let prefix = if server.client.is_second { "/api" } else { "" };
    let messages = format!("{prefix}/session/{}/message", native.id);
    if let Err(error) = server.client.get(&messages, TIMEOUT) {
        // The request did not get through, which says nothing of the session.
        ensure!(!error.is::<ureq::Error>(), error);
        return Ok(Opening::Fails(error.to_string()));
    }
    Ok(match lost_model(&server.client, program, native)? {
        Some(model) => Opening::Fails(format!("its model, {model}, is no longer configured")),
        None => Opening::Succeeds,
    })
}

pub fn has_lost_model(program: &Program, native: &Native) -> Result<bool> {
    Ok(lost_model(&start_server(program)?.client, program, native)?.is_some())
}

/// The name of the session's model, if a turn would use that and opencode no longer has it.
fn lost_model(client: &Client, program: &Program, native: &Native) -> Result<Option<String>> {
    let chosen = database::look_up(&native.path, &native.id).map(|it| it.model).unwrap_or_default();
    let Some((provider, model)) = chosen["providerID"].as_str().zip(chosen["id"].as_str()) else {
        return Ok(None);
    };
    if !options::values(&program.args, &["-m", "--model"]).is_empty() {
        return Ok(None);
    }
    let deadline = Instant::now() + TIME_TO_LIST;
    while !lists(client, provider, model)? {
        if !client.is_second || Instant::now() > deadline {
            return Ok(Some(format!("{provider}/{model}")));
        }
        std::thread::sleep(POLL);
    }
    Ok(None)
}

fn lists(client: &Client, provider: &str, model: &str) -> Result<bool> {
    let has = |list: &Value, is_it: &dyn Fn(&Value) -> bool| {
        list.as_array().map(|it| it.iter().any(is_it))
    };
    let is_listed = if client.is_second {
        let models = client.get("/api/model", TIMEOUT)?;
        has(&models["data"], &|it| it["providerID"] == provider && it["id"] == model)
    } else {
        let providers = client.get("/config/providers", TIMEOUT)?;
        has(&providers["providers"], &|it| it["id"] == provider && it["models"][model].is_object())
    };
    // A list in an unknown form is no reason to take the user's model from them.
    Ok(is_listed.unwrap_or(true))
}
