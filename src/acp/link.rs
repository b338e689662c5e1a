//! The connection to one adapter: who waits for which answer, and whether the adapter is still sound.
//!
//! A turn may rightly be silent for an hour, so no request has a time limit here. Instead, an adapter
//! that has been silent for a while, or has printed something that is no message, is *pinged* with a
//! method that it does not know. One that fails to refuse that hangs.

use std::collections::HashMap;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use super::editor::Editor;
use super::process::Process;
use super::{Errand, Mail, rpc};
use crate::conversation::headline;
use crate::participant::Participant;
use crate::problem::Problem;
use crate::terminal::printable;

const PING: &str = "_tandem/ping";
const SILENCE_BEFORE_PING: Duration = Duration::from_secs(15);
const TIME_TO_ANSWER_PING: Duration = Duration::from_secs(30);
/// An adapter that has printed rubbish gets only this long to show that it works.
const TIME_AFTER_RUBBISH: Duration = Duration::from_secs(8);
/// The last messages of an adapter that has ended may still be on their way.
const TIME_TO_DRAIN: Duration = Duration::from_millis(300);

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
enum Asker {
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
    askers: HashMap<u64, Asker>,
    /// The adapter's own id for each of its requests that the editor has yet to answer.
    asked: HashMap<u64, Value>,
    health: Health,
}

struct Health {
    heard_at: Instant,
    pinged_at: Option<Instant>,
    /// An adapter that never answers a ping must not pass for one that hangs.
    answers_pings: bool,
    /// The first line since the last message that was none, and when it came.
    rubbish: Option<(String, Instant)>,
    ended_at: Option<Instant>,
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
            askers: HashMap::new(),
            asked: HashMap::new(),
            health: Health {
                heard_at: Instant::now(),
                pinged_at: None,
                answers_pings: false,
                rubbish: None,
                ended_at: None,
            },
        })
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    fn send_request(&mut self, mut request: Value, asker: Asker) -> u64 {
        let id = self.editor.next_number();
        if self.askers.is_empty() {
            self.health.heard_at = Instant::now();
        }
        self.askers.insert(id, asker);
        request["id"] = json!(id);
        self.process.send(request);
        id
    }

    /// Makes a request of tandem's own, whose answer [`Link::take_answer`] gives.
    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.send_request(rpc::request(0, method, params), Asker::Tandem(None))
    }

    pub fn take_answer(&mut self, id: u64) -> Option<Result<Value>> {
        let Some(Asker::Tandem(answer)) = self.askers.get_mut(&id) else { return None };
        let answer = answer.take()?;
        self.askers.remove(&id);
        Some(rpc::outcome(answer))
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.process.send(rpc::notification(method, params));
    }

    /// Call once the adapter is initialised, to learn whether it answers pings.
    pub fn ping(&mut self) {
        if self.health.pinged_at.is_none() {
            self.health.pinged_at = Some(Instant::now());
            self.send_request(rpc::request(0, PING, json!({})), Asker::Ping);
        }
    }

    /// Relays a request or a notification of the editor's.
    pub fn forward(&mut self, mut message: Value) {
        if message.get("id").is_some() {
            self.send_request(message.clone(), Asker::Editor(message));
            return;
        }
        if message["method"] == "$/cancel_request" {
            let wanted = &message["params"]["requestId"];
            let is_wanted =
                |asker: &Asker| matches!(asker, Asker::Editor(it) if it["id"] == *wanted);
            let Some((&id, _)) = self.askers.iter().find(|(_, asker)| is_wanted(asker)) else {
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
                self.health.rubbish.get_or_insert((line, now));
                if self.health.answers_pings {
                    self.ping();
                }
                return None;
            }
            Heard::End => {
                self.health.ended_at.get_or_insert(now);
                return None;
            }
        };
        self.health.heard_at = now;
        self.health.rubbish = None;
        if message.get("method").is_some() {
            return Some(Arrival::Call(message));
        }
        let id = message["id"].as_u64()?;
        match self.askers.remove(&id)? {
            Asker::Editor(request) => return Some(Arrival::Answer { request, answer: message }),
            Asker::Tandem(_) => drop(self.askers.insert(id, Asker::Tandem(Some(message)))),
            Asker::Ping => {
                self.health.answers_pings = true;
                self.health.pinged_at = None;
            }
        }
        None
    }

    /// Whether anything depends on the adapter's health just now.
    pub fn is_awaited(&self) -> bool {
        self.health.ended_at.is_some() || self.askers.values().any(|it| !matches!(it, Asker::Ping))
    }

    /// Fails if the adapter has ended, or hangs.
    pub fn check(&mut self) -> Result<()> {
        if self.process.has_ended() {
            self.health.ended_at.get_or_insert_with(Instant::now);
        }
        let Health { heard_at, pinged_at, answers_pings, ref rubbish, ended_at } = self.health;
        if let Some(at) = ended_at {
            return if at.elapsed() > TIME_TO_DRAIN {
                Err(self.fault("has ended"))
            } else {
                Ok(())
            };
        }
        if !self.is_awaited() {
            return Ok(());
        }
        if let Some((line, at)) = rubbish
            && at.elapsed() > TIME_AFTER_RUBBISH
            && (answers_pings || pinged_at.is_none())
        {
            return Err(self.fault(&format!("has printed {line:?}, which is no message")));
        }
        match pinged_at {
            _ if !answers_pings => {}
            Some(at) if at.max(heard_at).elapsed() > TIME_TO_ANSWER_PING => {
                return Err(self.fault("hangs"));
            }
            None if heard_at.elapsed() > SILENCE_BEFORE_PING => self.ping(),
            _ => {}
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
        for (_, asker) in std::mem::take(&mut self.askers) {
            if let Asker::Editor(request) = asker {
                self.editor.answer(&request["id"], Err(self.fault("was ended before it answered")));
            }
        }
        self.asked.keys().for_each(|&number| self.editor.withdraw(number));
    }
}
