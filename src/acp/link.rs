//! The connection to one adapter, and who waits for which answer.

use std::collections::HashMap;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Instant;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use super::editor::Editor;
use super::health::{Finding, Health};
use super::process::Process;
use super::{Errand, Mail, rpc};
use crate::conversation::headline;
use crate::participant::Participant;
use crate::problem::Problem;
use crate::terminal::printable;

const PING: &str = "_tandem/ping";

pub enum Heard {
    Message(Value),
    Rubbish(String),
    End,
}

/// What the owner of a link has to deal with.
pub enum Arrival {
    /// A request or a notification of the adapter's.
    Call(Value),
    /// The answer to a request of the editor's.
    Answer { request: Value, answer: Value },
}

/// Who waits for the answer to a request.
enum Waiter {
    /// tandem itself, which collects the answer from here.
    Tandem(Option<Value>),
    /// The editor, with this request.
    Editor(Value),
    Ping,
}

pub struct Link {
    pub number: u64,
    participant: Participant,
    process: Process,
    editor: Arc<Editor>,
    mailbox: Sender<Mail>,
    waiters: HashMap<u64, Waiter>,
    /// The adapter's own id for each of its requests that the editor has yet to answer.
    asked: HashMap<u64, Value>,
    health: Health,
}

impl Link {
    pub fn start(errand: &Errand, participant: Participant, command: Command) -> Result<Self> {
        let number = errand.editor.next_number();
        let mailbox = errand.mailbox.clone();
        let hear = move |line: Option<Vec<u8>>| {
            let heard = match line.map(|line| (rpc::parse(&line), line)) {
                None => Heard::End,
                Some((Ok(Some(message)), _)) => Heard::Message(message),
                Some((Ok(None), _)) => return,
                Some((Err(_), line)) => {
                    Heard::Rubbish(headline(&printable(&String::from_utf8_lossy(&line)), 120))
                }
            };
            let _ = mailbox.send(Mail::FromAdapter(number, heard));
        };
        Ok(Self {
            number,
            participant,
            process: Process::start(command, hear)?,
            editor: Arc::clone(&errand.editor),
            mailbox: errand.mailbox.clone(),
            waiters: HashMap::new(),
            asked: HashMap::new(),
            health: Health::new(Instant::now()),
        })
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    fn send_request(&mut self, mut request: Value, waiter: Waiter) -> u64 {
        let id = self.editor.next_number();
        if !self.is_awaited() {
            self.health.see_life(Instant::now());
        }
        self.waiters.insert(id, waiter);
        request["id"] = json!(id);
        self.process.send(request);
        id
    }

    /// Makes a request of tandem's own, whose answer [`Link::take_answer`] gives.
    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.send_request(rpc::request(0, method, params), Waiter::Tandem(None))
    }

    pub fn take_answer(&mut self, id: u64) -> Option<Result<Value>> {
        let Some(Waiter::Tandem(answer)) = self.waiters.get_mut(&id) else { return None };
        let answer = answer.take()?;
        self.waiters.remove(&id);
        Some(rpc::outcome(answer))
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.process.send(rpc::notification(method, params));
    }

    /// Call once the adapter is initialised, to learn whether it answers pings.
    pub fn ping(&mut self) {
        self.health.see_ping(Instant::now());
        self.send_request(rpc::request(0, PING, json!({})), Waiter::Ping);
    }

    /// Relays a request or a notification of the editor's.
    pub fn forward(&mut self, mut message: Value) {
        if message.get("id").is_some() {
            self.send_request(message.clone(), Waiter::Editor(message));
            return;
        }
        if message["method"] == "$/cancel_request" {
            let wanted = &message["params"]["requestId"];
            let is_wanted =
                |waiter: &Waiter| matches!(waiter, Waiter::Editor(it) if it["id"] == *wanted);
            let Some((&id, _)) = self.waiters.iter().find(|(_, waiter)| is_wanted(waiter)) else {
                return;
            };
            rpc::set(&mut message["params"], "requestId", id);
        }
        self.process.send(message);
    }

    /// Relays a request or a notification of the adapter's.
    pub fn pass_on(&mut self, mut message: Value) {
        if let Some(own_id) = message.get("id").cloned() {
            let number = self.editor.ask(message, &self.mailbox);
            self.asked.insert(number, own_id);
            return;
        }
        if message["method"] == "$/cancel_request" {
            let wanted = &message["params"]["requestId"];
            let Some((&number, _)) = self.asked.iter().find(|(_, id)| *id == wanted) else {
                return;
            };
            rpc::set(&mut message["params"], "requestId", number);
        }
        self.editor.send(&message);
    }

    /// Relays the editor's answer, if it is to one of this adapter's requests.
    pub fn relay_answer(&mut self, mut answer: Value) {
        if let Some(own_id) = answer["id"].as_u64().and_then(|number| self.asked.remove(&number)) {
            answer["id"] = own_id;
            self.process.send(answer);
        }
    }

    /// Whether the adapter waits for the editor, as for a permission.
    pub fn is_asking(&self) -> bool {
        !self.asked.is_empty()
    }

    pub fn hear(&mut self, heard: Heard) -> Option<Arrival> {
        let now = Instant::now();
        let message = match heard {
            Heard::Message(message) => message,
            Heard::Rubbish(line) => {
                self.health.see_rubbish(line, now);
                return None;
            }
            Heard::End => {
                self.health.see_end(now);
                return None;
            }
        };
        self.health.see_life(now);
        if message.get("method").is_some() {
            return Some(Arrival::Call(message));
        }
        let id = message["id"].as_u64()?;
        match self.waiters.remove(&id)? {
            Waiter::Editor(request) => return Some(Arrival::Answer { request, answer: message }),
            Waiter::Tandem(_) => drop(self.waiters.insert(id, Waiter::Tandem(Some(message)))),
            Waiter::Ping => self.health.see_answer_to_ping(),
        }
        None
    }

    /// Whether anything depends on the adapter's health just now.
    pub fn is_awaited(&self) -> bool {
        self.health.has_ended() || self.waiters.values().any(|it| !matches!(it, Waiter::Ping))
    }

    /// Fails if the adapter has ended, or hangs.
    pub fn check(&mut self) -> Result<()> {
        let now = Instant::now();
        if self.process.has_ended() {
            self.health.see_end(now);
        }
        if !self.is_awaited() {
            return Ok(());
        }
        match self.health.finding(now) {
            Finding::Sound => {}
            Finding::NeedsPing => self.ping(),
            Finding::Fault(what) => return Err(self.fault(&what)),
        }
        Ok(())
    }

    /// An error that says what the adapter has done, and what the user can do.
    pub fn fault(&self, what: &str) -> anyhow::Error {
        let participant = self.participant;
        let mut cause = format!("{participant}'s adapter {what}");
        let last_words = self.process.last_words();
        if !last_words.is_empty() {
            cause += &format!(" (it said: {last_words})");
        }
        anyhow!(Problem::failed(cause).advise(format!(
            "the conversation is kept: try again, go on with `/switch`, or check it with \
             `tandem doctor`; `{participant}.acp` in config.toml names another adapter"
        )))
    }
}

impl Drop for Link {
    /// Nobody is left waiting for an adapter that has gone.
    fn drop(&mut self) {
        for (_, waiter) in std::mem::take(&mut self.waiters) {
            if let Waiter::Editor(request) = waiter {
                self.editor.answer(&request["id"], Err(self.fault("was ended before it answered")));
            }
        }
        self.asked.keys().for_each(|&number| self.editor.withdraw(number));
    }
}
