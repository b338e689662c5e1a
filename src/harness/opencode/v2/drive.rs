//! One turn with no interface. `opencode run` would wait out a usage limit in silence.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde_json::json;

use super::rows::Rows;
use super::{launch, permissions};
use crate::harness::Failure;
use crate::harness::consulting::SERVER_NAME;
use crate::harness::opencode::server::{Client, POLL, Server, TIMEOUT};
use crate::harness::opencode::{confinement, database, failure, fetching, flags};
use crate::platform::environment::Environment;

/// opencode takes up a server's tools a moment after it has connected, and does not say when.
const TIME_TO_TAKE_UP_TOOLS: Duration = Duration::from_millis(250);

/// opencode would send its first request without the tools of a server that is still starting.
fn wait_for_own_server(client: &Client) -> Result<()> {
    permissions::wait_for_plugins(client)?;
    let deadline = Instant::now() + TIMEOUT;
    while Instant::now() < deadline {
        let servers = client.get("/api/mcp", TIMEOUT)?;
        let mut listed = servers["data"].as_array().into_iter().flatten();
        let Some(own) = listed.find(|it| it["name"] == SERVER_NAME) else { break };
        if own["status"]["status"] != "pending" {
            std::thread::sleep(TIME_TO_TAKE_UP_TOOLS);
            break;
        }
        std::thread::sleep(POLL / 4);
    }
    Ok(())
}

pub fn turn(
    env: &Environment,
    server: &Server,
    id: &str,
    args: &[String],
    prompt: &str,
    is_stopped: &AtomicBool,
) -> Result<Result<String, Failure>> {
    let (client, is_confined) = (&server.client, confinement::access_in(args).is_some());
    launch::choose(client, id, args)?;
    if is_confined {
        permissions::ensure_confined(client, &env.cwd, id)?;
    }
    let may_fetch = is_confined && permissions::may_fetch(client, &env.cwd, id)?;
    // A turn without tandem's tools is better than none.
    let _ = wait_for_own_server(client);
    let ((sender, news), mut events) = (channel(), client.events()?);
    std::thread::spawn(move || events.try_for_each(|event| sender.send(event)));
    let post = |session: &str, what: &str, body| {
        client.post(&format!("/api/session/{session}/{what}"), &body, Some(TIMEOUT))
    };
    let mut limit = None;
    if is_stopped.load(Ordering::Relaxed) {
        bail!("opencode was interrupted");
    }
    post(id, "prompt", json!({ "text": prompt }))?;
    loop {
        if is_stopped.swap(false, Ordering::Relaxed) {
            post(id, "interrupt", json!({})).context("opencode was interrupted")?;
        }
        let event = match news.recv_timeout(POLL) {
            Err(RecvTimeoutError::Timeout) => continue,
            event => event.context("opencode has gone")?,
        };
        let about = &event["properties"];
        if about["sessionID"] == id && about["status"]["type"] == "idle" {
            break;
        }
        if let Some(failure) = failure::of_status(&about["status"], Timestamp::now()) {
            limit = Some(failure);
            post(id, "interrupt", json!({}))?;
        }
        // An event that was too long to read may be the request for a large edit.
        if event["type"] == "permission.asked" || event.is_null() {
            let grants_all = !is_confined && flags::is_on(args, "auto");
            let open = client.get("/api/permission/request", TIMEOUT)?;
            for request in open["data"].as_array().into_iter().flatten() {
                let is_granted = grants_all || (may_fetch && request["action"] == fetching::TOOL);
                let decision = if is_granted { "once" } else { "reject" };
                let [session, request] =
                    ["sessionID", "id"].map(|it| request[it].as_str().unwrap_or_default());
                let body = json!({ "decision": decision, "message": "nobody is there to give that permission" });
                // An earlier refusal may have taken it along.
                let _ = post(session, &format!("permission/{request}/reply"), body);
            }
        }
    }
    let last = database::read(&database::path(env), |database| {
        let rows = Rows { database, session: id };
        Ok([rows.last_of("assistant")?, rows.last_of("idle")?]
            .map(|it| it.map(|it| it.row.data).unwrap_or_default()))
    });
    let [answer, end] = last?.context("opencode's database has gone")?;
    let model = failure::models_of(&answer["model"]["providerID"]);
    match (limit, end["outcome"].as_str()) {
        (Some(limit), _) => Ok(Err(Failure { model, ..limit })),
        (_, Some("failed")) => {
            Ok(Err(super::failure::read(&end["error"], Some(Timestamp::now()), model)))
        }
        (_, Some("succeeded")) => {
            let parts = answer["content"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|it| it["type"] == "text");
            Ok(Ok(Vec::from_iter(parts.filter_map(|it| it["text"].as_str())).join("\n")))
        }
        _ => bail!("opencode was interrupted"),
    }
}
