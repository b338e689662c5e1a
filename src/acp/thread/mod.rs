//! One of the editor's threads: a session, and the adapter of its active participant.
//!
//! A thread does one thing at a time, in plain order: it opens an adapter, takes a turn, switches. While
//! it waits for anything it *pumps* its mailbox, which relays messages both ways. A request that needs
//! the thread itself, such as a prompt or a switch, is put off until the thread is free.
//!
//! The adapter may be closed at any time between turns: after a fault, for an undo, or for a terminal
//! that wants the session. The next request that needs one opens it again.

mod choices;
mod commands;
mod control;
mod failover;
mod opening;
mod relay;
mod showing;
mod turn;

use std::collections::VecDeque;
use std::path::Path;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::link::Link;
use super::{Errand, Mail, rpc};
use crate::checkpoint::Recorder;
use crate::config::Handover;
use crate::harness::{Failure, LookForStall, Restriction};
use crate::participant::Participant;
use crate::run::Seat;
use crate::session::control::{Asker, Request};
use crate::session::{self, Client};
use crate::store::{Seq, Session};
use crate::{diagnostics, sync};
use choices::{Choices, choice_in};
use control::Control;

/// Zed misses a list of commands that follows the opening of its first thread at once, so the list is sent
/// again after this time.
const TIME_TO_SHOW_THREAD: Duration = Duration::from_secs(1);

/// What a thread hears from the rest of tandem.
pub enum News {
    Synced(sync::News),
    Remark(String),
    Request(Request, Asker),
}

struct Thread<'a> {
    errand: &'a Errand,
    client: Client,
    /// The id by which the editor knows the thread, which is the session's.
    id: String,
    /// The parameters of the request that opened the thread, such as the editor's MCP servers.
    opened_with: Value,
    open: Option<Open>,
    /// The adapters that are still ending, each with its participant's lease.
    departures: Vec<(Participant, JoinHandle<()>)>,
    recorder: Recorder,
    control: Control,
    /// The editor's requests that wait for the thread to be free.
    put_off: VecDeque<Value>,
    /// A switch that another command has asked for.
    armed: Option<Switch>,
    /// The editor's prompt that is being answered.
    prompt: Option<Prompt>,
    choices: Choices,
    /// The participant whose answer the editor has been shown last.
    speaker: Option<Participant>,
    /// When the list of commands is to be sent again.
    commands_due: Option<Instant>,
    /// The session was made for this thread.
    is_new: bool,
    /// The editor has been shown the journal up to here.
    shown_through: Seq,
    /// What the user is to be told with the next answer, since an editor shows nothing in between.
    remarks: Vec<String>,
    /// Why the last sync has failed.
    trouble: Option<String>,
    is_closing: bool,
}

/// A running adapter with its session open, or about to be.
struct Open {
    seat: Seat,
    link: Link,
    /// The id by which the adapter knows the session.
    native_id: String,
    /// Until the session is open, the adapter's updates are its replay, which the editor has no use for.
    is_ready: bool,
    options: Vec<Value>,
    commands: Vec<Value>,
    /// The restriction that the options have last shown.
    restriction: Option<Restriction>,
    /// The limit that the harness is waiting out, with its turn open.
    stall: Option<Failure>,
    look_for_stall: Option<LookForStall>,
}

struct Prompt {
    request_id: Value,
    is_cancelled: bool,
    question: Option<Question>,
}

/// A request of tandem's own to the editor.
struct Question {
    number: u64,
    answer: Option<Value>,
}

struct Switch {
    /// The first of these that starts takes over.
    order: Vec<Participant>,
    is_named: bool,
    handover: Option<Handover>,
}

/// Opens the thread that the request asks for, and serves it until it is closed. The editor may load it
/// again while it is still closing.
pub(super) fn run(errand: &Errand, request: Value) {
    let mut waiting = VecDeque::from([request]);
    while let Some(request) = waiting.pop_front() {
        match request["method"].as_str().unwrap_or_default() {
            "session/new" | "session/load" | "session/resume" if !errand.editor.has_gone() => {
                waiting = open_and_serve(errand, &request, waiting);
            }
            "session/close" => errand.answer(&request, Ok(json!({}))),
            "session/prompt" => errand.answer(&request, Ok(turn::cancelled())),
            _ => errand.answer(&request, Err(anyhow::anyhow!("the session has been closed"))),
        }
        for mail in errand.inbox.try_iter() {
            if let Mail::FromEditor(message) = mail {
                waiting.push_back(message);
            }
        }
    }
}

/// `waiting` are the requests that have followed `request`. Returns those that are left unanswered.
fn open_and_serve(errand: &Errand, request: &Value, waiting: VecDeque<Value>) -> VecDeque<Value> {
    match Thread::new(errand, &request["params"]) {
        Ok(mut thread) => {
            thread.put_off = waiting;
            if thread.introduce(request) {
                thread.serve();
            }
            thread.end()
        }
        Err(error) => {
            if let Some(id) = request["params"]["sessionId"].as_str() {
                errand.editor.forget_thread(id);
            }
            errand.answer(request, Err(error));
            waiting
        }
    }
}

impl<'a> Thread<'a> {
    fn new(errand: &'a Errand, params: &Value) -> Result<Self> {
        let needs_folder = rpc::Fault::new(rpc::INVALID_PARAMS, "`cwd` must name a folder");
        let client =
            errand.setting.client_in(Path::new(params["cwd"].as_str().context(needs_folder)?))?;
        let session = match params["sessionId"].as_str() {
            Some(id) => client.store().session(id).context(rpc::Fault::new(
                rpc::RESOURCE_NOT_FOUND,
                "tandem has no such session; `tandem sessions` lists them",
            ))?,
            None => {
                let first = errand.setting.first_participant(&client)?;
                session::pair(&client, Some(first), None, false)?
            }
        };
        let remarks = errand.mailbox.clone();
        let recorder = Recorder::start(client.installation(), move |text| {
            drop(remarks.send(Mail::FromSession(News::Remark(text.to_owned()))));
        })?;
        let control = Control::start(&client, &session, &errand.mailbox, &recorder)?;
        errand.editor.route(&session.id, &errand.mailbox);
        Ok(Self {
            errand,
            remarks: client.config().warnings.clone(),
            client,
            id: session.id,
            opened_with: params.clone(),
            open: None,
            departures: Vec::new(),
            recorder,
            control,
            put_off: VecDeque::new(),
            armed: None,
            prompt: None,
            choices: Choices::default(),
            speaker: None,
            commands_due: None,
            is_new: !params["sessionId"].is_string(),
            shown_through: Seq::START,
            trouble: None,
            is_closing: false,
        })
    }

    fn session(&self) -> Result<Session> {
        self.client.store().session(&self.id)
    }

    /// The participant that takes the next turn.
    fn active(&self) -> Result<Participant> {
        match &self.open {
            Some(open) => Ok(open.seat.participant),
            None => Ok(session::stand_in(self.client.installation(), &self.session()?)?.active),
        }
    }

    /// Answers `session/new`, `load` or `resume`, and says whether the thread is open.
    fn introduce(&mut self, request: &Value) -> bool {
        let outcome = self.introduction(request);
        let is_open = outcome.is_ok();
        self.errand.answer(request, outcome);
        if is_open {
            self.choices.allow_for_echoes();
            self.commands_due = Some(Instant::now() + TIME_TO_SHOW_THREAD);
            self.show_commands();
        }
        is_open
    }

    fn introduction(&mut self, request: &Value) -> Result<Value> {
        let is_new = request["method"] == "session/new";
        self.opened_with = request["params"].clone();
        self.remarks.extend(sync::catch_up_journal(&self.client.engine, &self.id));
        self.shown_through = self.client.store().head(self.session()?.conversation)?;
        if request["method"] == "session/load" {
            self.show_journal()?;
        }
        let mut result = match self.ensure_open() {
            Ok(result) => result,
            // The user can still read an earlier thread, and go on with another participant.
            Err(error) if !is_new && !rpc::Fault::asks_for_login(&error) => {
                self.remarks.push(format!("{error:#}"));
                Value::Null
            }
            Err(error) => return Err(error),
        };
        rpc::set(&mut result, "configOptions", self.first_options()?);
        match result.as_object_mut() {
            Some(fields) if !is_new => drop(fields.remove("sessionId")),
            _ => result["sessionId"] = json!(self.id),
        }
        Ok(result)
    }

    fn serve(&mut self) {
        while !self.is_closing {
            if let Some(switch) = self.armed.take() {
                self.switch_as_asked(switch);
            } else if let Some(request) = self.put_off.pop_front() {
                self.handle(&request);
            } else {
                self.publish_state();
                self.idle();
            }
        }
    }

    /// Answers a request that needs the thread itself.
    fn handle(&mut self, request: &Value) {
        let outcome = match request["method"].as_str().unwrap_or_default() {
            "session/prompt" => self.answer_prompt(request),
            "session/load" | "session/resume" => {
                self.introduce(request);
                return;
            }
            _ if let Some(choice) = choice_in(request)
                && choice.option == super::options::HARNESS =>
            {
                self.choose_harness(choice)
            }
            _ => match self.ensure_open() {
                Ok(_) => return self.forward(request.clone()),
                Err(error) => Err(error),
            },
        };
        self.errand.answer(request, outcome);
    }

    /// Ends the adapter, and leaves every side up to date and free. Returns the requests that still wait.
    fn end(mut self) -> VecDeque<Value> {
        self.close();
        self.await_departures(|_| true);
        self.recorder.wait();
        if let Err(error) = self.tidy() {
            tracing::warn!("{} was left out of sync: {}", self.id, diagnostics::cause(&error));
        }
        self.errand.editor.forget_thread(&self.id);
        self.put_off
    }

    fn tidy(&self) -> Result<()> {
        let engine = &self.client.engine;
        sync::sync(engine, &self.id, sync::Goal::default())?;
        // An editor may open a new thread at each start, and those would pile up.
        if self.is_new {
            session::forget_if_empty(engine, &self.session()?)
        } else {
            session::clear_if_empty(engine, &self.id)
        }
    }
}
