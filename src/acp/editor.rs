//! The editor's end of the connection, which all threads share.

use std::collections::HashMap;
use std::io::Write;
use std::sync::mpsc::Sender;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use serde_json::{Value, json};

use super::{Mail, PROTOCOL_VERSION, rpc};
use crate::participant::Participant;

#[derive(Default)]
pub struct Editor(Mutex<Shared>);

#[derive(Default)]
struct Shared {
    /// The parameters of the editor's `initialize`.
    initialize: Value,
    /// Each adapter numbers its requests from 0, so they all get new numbers from here.
    last_number: u64,
    /// Who waits for the answer to each request.
    askers: HashMap<u64, Sender<Mail>>,
    /// The thread of each session id, which may also be that of an adapter's subagent.
    threads: HashMap<String, Sender<Mail>>,
    /// The parameters of each `authenticate` that has brought credentials of its own.
    logins: HashMap<&'static str, Value>,
    has_gone: bool,
}

impl Editor {
    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// If the editor has gone, the end of stdin says so.
    pub fn send(&self, message: &Value) {
        let line = format!("{message}\n");
        let mut stdout = std::io::stdout().lock();
        let _ = stdout.write_all(line.as_bytes()).and_then(|()| stdout.flush());
    }

    pub fn answer(&self, id: &Value, outcome: Result<Value>) {
        self.send(&rpc::answer(id, outcome));
    }

    pub fn update(&self, session: &str, update: Value) {
        let params = json!({ "sessionId": session, "update": update });
        self.send(&rpc::notification("session/update", params));
    }

    /// A number that nothing else on this connection has.
    pub fn next_number(&self) -> u64 {
        let mut shared = self.shared();
        shared.last_number += 1;
        shared.last_number
    }

    /// Sends a request under a new number, which is returned. The answer goes to `asker`.
    pub fn ask(&self, mut request: Value, asker: &Sender<Mail>) -> u64 {
        let number = self.next_number();
        self.shared().askers.insert(number, asker.clone());
        request["id"] = json!(number);
        self.send(&request);
        number
    }

    /// Tells the editor that nobody waits for the answer to a request any more.
    pub fn withdraw(&self, number: u64) {
        if self.shared().askers.remove(&number).is_some() {
            self.send(&rpc::notification("$/cancel_request", json!({ "requestId": number })));
        }
    }

    pub fn deliver_answer(&self, answer: Value) {
        let asker = answer["id"].as_u64().and_then(|number| self.shared().askers.remove(&number));
        if let Some(asker) = asker {
            let _ = asker.send(Mail::Answer(answer));
        }
    }

    /// Has the messages about a session go to this mailbox.
    pub fn route(&self, session: &str, mailbox: &Sender<Mail>) {
        self.shared().threads.insert(session.to_owned(), mailbox.clone());
    }

    pub fn forget_thread(&self, session: &str) {
        self.shared().threads.remove(session);
    }

    /// Gives the message back if no thread has that session open.
    pub fn deliver_to_thread(&self, session: Option<&str>, message: Value) -> Result<(), Value> {
        let shared = self.shared();
        let Some(mailbox) = session.and_then(|id| shared.threads.get(id)) else {
            return Err(message);
        };
        match mailbox.send(Mail::FromEditor(message)) {
            Err(std::sync::mpsc::SendError(Mail::FromEditor(message))) => Err(message),
            _ => Ok(()),
        }
    }

    pub fn note_gone(&self) {
        self.shared().has_gone = true;
    }

    pub fn has_gone(&self) -> bool {
        self.shared().has_gone
    }

    /// Whether the editor shows a command's output only as that of a terminal, as Zed does.
    pub fn shows_terminals(&self) -> bool {
        self.shared().initialize["clientCapabilities"]["_meta"]["terminal_output"] == true
    }

    pub fn remember_initialize(&self, params: &Value) {
        self.shared().initialize = params.clone();
    }

    /// The parameters with which each adapter is initialised: the editor's own, so that the adapter
    /// uses the editor's files and terminals.
    pub fn initialize_params(&self) -> Value {
        let mut params = self.shared().initialize.clone();
        rpc::set(&mut params, "protocolVersion", PROTOCOL_VERSION);
        params
    }

    pub fn remember_login(&self, participant: Participant, params: Value) {
        self.shared().logins.insert(participant.name(), params);
    }

    pub fn login_of(&self, participant: Participant) -> Option<Value> {
        self.shared().logins.get(participant.name()).cloned()
    }
}
