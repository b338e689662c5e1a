//! Has Copilot load a copy of a session in an empty home, where it needs no login and runs no hook.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::channel;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::storage;
use crate::harness::opening::{self, Opening, TIME_TO_OPEN};
use crate::harness::{Native, Program};
use crate::platform::private;

/// Offline it wants a provider, which it has no reason to call.
const NO_PROVIDER: &str = "http://127.0.0.1:1";
const LOAD: u64 = 2;

pub fn try_open(program: &Program, native: &Native) -> Result<Opening> {
    opening::ensure_offers(program, &["--acp"])?;
    let home = tempfile::tempdir()?;
    let mut env = program.env.clone();
    env.move_to(home.path());
    env.set(super::LOGIN.home, home.path());
    env.set(super::PROVIDER_URL, NO_PROVIDER);
    env.set("COPILOT_OFFLINE", "true");
    env.set("COPILOT_MODEL", "none");
    let copy = storage::session(&env, &native.id).path;
    private::open_to_append(&copy)?;
    std::fs::copy(&native.path, &copy)?;

    let mut command = env.command(super::unwrapped(&program.path).unwrap_or(program.path.clone()));
    command.arg("--acp").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = command.spawn()?;
    let session =
        json!({ "sessionId": native.id, "cwd": env.cwd.to_string_lossy(), "mcpServers": [] });
    let reply = load(&mut server, &session);
    let _ = server.kill().and_then(|()| server.wait());
    Ok(match reply?["error"]["message"].as_str() {
        Some(words) => Opening::Fails(words.to_owned()),
        None => Opening::Succeeds,
    })
}

/// Speaks the Agent Client Protocol, and returns the reply.
fn load(server: &mut Child, session: &Value) -> Result<Value> {
    let greeting = json!({ "protocolVersion": 1, "clientCapabilities": {} });
    let requests = server.stdin.as_mut().context("it takes no input")?;
    for (id, method, params) in [(1, "initialize", &greeting), (LOAD, "session/load", session)] {
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        writeln!(requests, "{request}")?;
    }
    let lines = BufReader::new(server.stdout.take().context("it has no output")?).lines();
    let (sender, replies) = channel();
    std::thread::spawn(move || {
        let mut messages =
            lines.map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok());
        let reply = messages.find(|it: &Value| it["id"] == LOAD && it["method"].is_null());
        sender.send(reply)
    });
    replies.recv_timeout(TIME_TO_OPEN).ok().flatten().context("its program did not answer")
}
