//! A short visit to `codex app-server`, for what only Codex itself can do to a thread.

use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use super::items::{self, developer_item};
use super::{config, model, profile, prohibitions};
use crate::harness::{Native, NewSession, Opening, Program};
use crate::problem::Problem;

const TIMEOUT: Duration = Duration::from_secs(60);

/// Codex picks the provider and the history mode, and lists the thread in its picker.
pub fn create_thread(program: &Program, new: &NewSession) -> Result<Native> {
    let mut server = AppServer::start(program)?;
    // It takes its own folder. If one is named, Codex marks that as trusted in its config.toml.
    let thread = thread_in(&server.open_thread("thread/start", json!({}))?)?;
    // The rollout is only written once it has an item.
    let items = items::opening_note(new.opening_note, model::is_strict(program, None));
    server.call("thread/inject_items", json!({ "threadId": thread.id, "items": items }))?;
    if let Some(title) = new.title {
        server.call("thread/name/set", json!({ "threadId": thread.id, "name": title }))?;
    }
    Ok(thread)
}

pub fn name_thread(program: &Program, id: &str, name: &str) -> Result<()> {
    let naming = json!({ "threadId": id, "name": name });
    AppServer::start(program)?.call("thread/name/set", naming).map(drop)
}

pub fn instruct(program: &Program, id: &str, text: &str) -> Result<()> {
    let mut server = AppServer::start(program)?;
    server.resume(id)?;
    let injection = json!({ "threadId": id, "items": [developer_item(text)] });
    server.call("thread/inject_items", injection).map(drop)
}

pub fn leave_plan_mode(program: &Program, id: &str) -> Result<()> {
    let mut server = AppServer::start(program)?;
    let thread = server.resume(id)?;
    let settings =
        json!({ "model": thread["model"], "reasoning_effort": thread["reasoningEffort"] });
    let mode = json!({ "mode": "default", "settings": settings });
    let update = json!({ "threadId": id, "collaborationMode": mode });
    server.call("thread/settings/update", update).map(drop)
}

pub fn try_resume(program: &Program, id: &str) -> Result<Opening> {
    match AppServer::start(program)?.resume(id).map_err(|error| error.downcast::<Refusal>()) {
        Ok(_) => Ok(Opening::Succeeds),
        Err(Ok(refusal)) => Ok(Opening::Fails(refusal.message)),
        Err(Err(other)) => Err(other),
    }
}

pub fn delete_thread(program: &Program, id: &str) -> Result<()> {
    AppServer::start(program)?.call("thread/delete", json!({ "threadId": id })).map(drop)
}

/// The thread goes on in a new rollout, which ends before `turn_id`.
pub fn revert_thread(program: &Program, id: &str, turn_id: &str) -> Result<Native> {
    let mut server = AppServer::start(program)?;
    server.resume(id)?;
    server.call("thread/revert", json!({ "threadId": id, "beforeTurnId": turn_id }))?;
    thread_in(&server.call("thread/read", json!({ "threadId": id }))?)
}

fn thread_in(reply: &Value) -> Result<Native> {
    let (id, path) = (reply["thread"]["id"].as_str(), reply["thread"]["path"].as_str());
    let (id, path) = id.zip(path).context("codex app-server named no thread")?;
    Ok(Native { id: id.to_owned(), path: PathBuf::from(path) })
}

#[derive(Debug, derive_more::Display)]
#[display("codex app-server refused {method}: {message}")]
struct Refusal {
    method: String,
    message: String,
}

struct AppServer {
    child: Child,
    requests: Option<ChildStdin>,
    replies: Receiver<Value>,
    errors: std::fs::File,
    last_id: u64,
    /// For each thread, in place of arguments.
    settings: Option<Value>,
}

impl AppServer {
    fn start(program: &Program) -> Result<Self> {
        prohibitions::finish_cleanups(&program.env);
        let errors = tempfile::tempfile().context("cannot create a temporary file")?;
        let mut command = program.command();
        // A profile may hold secrets, which other users could read in the arguments.
        let settings = profile::settings(program)?;
        if settings.is_none() {
            for (key, value) in config::overrides(program)? {
                command.arg("-c").arg(format!("{key}={value}"));
            }
        }
        command.arg("app-server").process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.try_clone()?);
        let mut child =
            command.spawn().with_context(|| format!("cannot start {}", program.path.display()))?;
        let (sender, replies) = channel();
        let lines = child.stdout.take().map(|stdout| BufReader::new(stdout).lines());
        std::thread::spawn(move || {
            let lines = lines.into_iter().flatten().map_while(Result::ok);
            lines
                .filter_map(|line| serde_json::from_str(&line).ok())
                .try_for_each(|reply| sender.send(reply))
        });
        let requests = child.stdin.take();
        let mut server = Self { requests, child, replies, errors, last_id: 0, settings };
        let client = json!({ "name": "tandem", "version": env!("CARGO_PKG_VERSION") });
        server.call(
            "initialize",
            json!({ "clientInfo": client, "capabilities": { "experimentalApi": true } }),
        )?;
        Ok(server)
    }

    fn resume(&mut self, id: &str) -> Result<Value> {
        self.open_thread("thread/resume", json!({ "threadId": id, "excludeTurns": true }))
    }

    fn open_thread(&mut self, method: &str, mut params: Value) -> Result<Value> {
        params["config"] = json!(self.settings);
        self.call(method, params)
    }

    fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.last_id += 1;
        let request = json!({ "id": self.last_id, "method": method, "params": params });
        // If this fails the server has gone, which the missing reply reports better.
        let _ = self.requests.as_mut().map(|requests| writeln!(requests, "{request}"));
        let deadline = Instant::now() + TIMEOUT;
        loop {
            match self.replies.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(reply) if reply["id"] != self.last_id || reply.get("method").is_some() => {}
                Ok(mut reply) => match reply["error"]["message"].as_str() {
                    Some(message) => {
                        bail!(Refusal { method: method.to_owned(), message: message.to_owned() })
                    }
                    None => return Ok(reply["result"].take()),
                },
                Err(RecvTimeoutError::Timeout) => bail!("codex app-server did not answer {method}"),
                Err(RecvTimeoutError::Disconnected) => {
                    let mut said = String::new();
                    let _ =
                        self.errors.rewind().and_then(|()| self.errors.read_to_string(&mut said));
                    bail!(
                        Problem::failed("codex app-server ended early").advise(format!(
                            "see whether `codex` starts by itself\n{}",
                            said.trim()
                        ))
                    );
                }
            }
        }
    }
}

impl Drop for AppServer {
    /// Waits for it to end: only then is the rollout complete and its lock free.
    fn drop(&mut self) {
        self.requests = None;
        let deadline = Instant::now() + TIMEOUT / 6;
        loop {
            match self.replies.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(_) => {}
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {
                    let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
                    break;
                }
            }
        }
        let _ = self.child.wait();
    }
}
