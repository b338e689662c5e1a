//! `tandem acp`: one agent to an editor, by version 1 of the Agent Client Protocol on stdio.
//!
//! Each *thread* of the editor's is a session of tandem's, and runs the active participant's adapter on
//! that participant's native session. tandem answers what concerns sessions and participants itself,
//! and relays the rest as plain JSON, so that nothing is lost of what it does not understand.
//!
//! This module reads the editor's messages and routes them. Each thread has an operating-system thread
//! and a mailbox, and a [`link::Link`] to its adapter.

mod editor;
mod health;
mod link;
mod listing;
pub mod logins;
mod options;
mod process;
mod replay;
mod rpc;
mod thread;

use std::io::BufRead;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::access::Audience;
use crate::convert::Converter;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::problem::Problem;
use crate::session::{self, Client};
use editor::Editor;
use link::Heard;
pub use process::reap;
use rpc::{Fault, INVALID_PARAMS, METHOD_NOT_FOUND, PARSE_ERROR};

const PROTOCOL_VERSION: u64 = 1;

/// What a thread, or a visit to an adapter, finds in its mailbox.
enum Mail {
    /// A request or a notification of the editor's.
    FromEditor(Value),
    /// The editor's answer to a request.
    Answer(Value),
    /// From the adapter of the link with this number.
    FromAdapter(u64, Heard),
    FromSession(thread::News),
    /// The editor has gone.
    Hangup,
}

/// What every thread needs to make its own [`Client`].
#[derive(Clone)]
struct Setting {
    env: Environment,
    converter: Arc<dyn Converter>,
    /// The participant that new threads start in, if the user has named one.
    first: Option<String>,
}

impl Setting {
    fn client_in(&self, folder: &Path) -> Result<Client> {
        let mut env = self.env.clone();
        let missing = || Problem::missing(format!("cannot enter {}", folder.display()));
        env.move_to(&folder.canonicalize().with_context(missing)?);
        let client = Client::open(env, Arc::clone(&self.converter))?;
        ensure_is_user(&client)?;
        Ok(client)
    }

    fn client(&self) -> Result<Client> {
        self.client_in(&self.env.cwd)
    }

    fn first_participant(&self, client: &Client) -> Result<Participant> {
        match client.store().participant_if_named(self.first.as_deref())? {
            Some(named) => Ok(named),
            None => session::starting_participant(client.installation()),
        }
    }
}

/// What an adapter prints goes straight to whoever has started tandem, past the gate.
fn ensure_is_user(client: &Client) -> Result<()> {
    ensure!(
        client.reader == Audience::User,
        Problem::refused("an agent cannot be tandem's editor")
            .advise("start the editor from a terminal of your own, or use `tandem run`")
    );
    Ok(())
}

struct Worker {
    mailbox: Sender<Mail>,
    handle: JoinHandle<()>,
}

struct Router {
    setting: Setting,
    editor: Arc<Editor>,
    workers: Vec<Worker>,
    /// The thread that the editor has addressed last.
    last_used: Option<String>,
}

/// Serves until stdin closes or a signal comes, and then ends every adapter.
pub fn serve(env: Environment, converter: Arc<dyn Converter>, first: Option<String>) -> Result<()> {
    let (sender, lines) = channel();
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    let ending = sender.clone();
    std::thread::spawn(move || signals.forever().try_for_each(|_| ending.send(None)));
    std::thread::spawn(move || {
        for line in std::io::stdin().lock().split(b'\n').map_while(Result::ok) {
            let _ = sender.send(Some(line));
        }
        let _ = sender.send(None);
    });
    let mut router = Router {
        setting: Setting { env, converter, first },
        editor: Arc::default(),
        workers: Vec::new(),
        last_used: None,
    };
    while let Ok(Some(line)) = lines.recv() {
        match rpc::parse(&line) {
            Ok(Some(message)) => router.route(message),
            Ok(None) => {}
            Err(why) => {
                router.editor.answer(&Value::Null, Err(Fault::new(PARSE_ERROR, why).into()))
            }
        }
    }
    router.editor.note_gone();
    router.tell_all(|| Mail::Hangup);
    for worker in router.workers {
        // A thread that has panicked has logged that, and its adapter has a reaper.
        let _ = worker.handle.join();
    }
    Ok(())
}

impl Router {
    fn route(&mut self, message: Value) {
        let Some(method) = message["method"].as_str() else {
            return self.editor.deliver_answer(message);
        };
        let session = message["params"]["sessionId"].as_str().map(str::to_owned);
        match method {
            "initialize" => {
                self.editor.remember_initialize(&message["params"]);
                self.start(message, |errand, request| errand.answer(&request, initialize(errand)));
            }
            "session/list" => self.start(message, |errand, request| {
                errand.answer(&request, listing::page(&errand.setting, &request["params"]));
            }),
            "authenticate" => self.start(message, logins::authenticate),
            "session/new" => self.start(message, thread::run),
            // An adapter would do these to one native session, behind tandem's back.
            "session/fork" | "session/delete" => {
                let advice =
                    "tandem does not offer that here; use `tandem fork` or `tandem forget`";
                self.refuse(&message, METHOD_NOT_FOUND, advice);
            }
            "$/cancel_request" => self.tell_all(|| Mail::FromEditor(message.clone())),
            _ => self.route_to_thread(session, message),
        }
    }

    /// A message that names no session goes to the adapter that the user has worked with last.
    fn route_to_thread(&mut self, session: Option<String>, message: Value) {
        let id = session.clone().or(self.last_used.clone());
        let Err(message) = self.editor.deliver_to_thread(id.as_deref(), message) else {
            self.last_used = id;
            return;
        };
        match (session, message["method"].as_str()) {
            (Some(_), Some("session/load" | "session/resume")) => self.start(message, thread::run),
            (Some(id), _) => {
                let advice = format!("session {id} is not open; load or resume it first");
                self.refuse(&message, INVALID_PARAMS, advice);
            }
            (None, _) if message.get("id").is_some() => self.start(message, logins::ask_first),
            (None, _) => {}
        }
    }

    fn refuse(&self, message: &Value, code: i64, advice: impl ToString) {
        if let Some(id) = message.get("id") {
            self.editor.answer(id, Err(Fault::new(code, advice).into()));
        }
    }

    /// Has `work` deal with the request on a thread of its own.
    fn start(&mut self, request: Value, work: fn(&Errand, Value)) {
        let (mailbox, inbox) = channel();
        let errand = Errand {
            setting: self.setting.clone(),
            editor: Arc::clone(&self.editor),
            mailbox: mailbox.clone(),
            inbox,
        };
        // The editor need not wait for the answer before it addresses the session.
        if let Some(id) = request["params"]["sessionId"].as_str() {
            self.editor.route(id, &mailbox);
        }
        let handle = std::thread::spawn(move || work(&errand, request));
        self.workers.retain(|worker| !worker.handle.is_finished());
        self.workers.push(Worker { mailbox, handle });
    }

    fn tell_all(&self, mail: impl Fn() -> Mail) {
        for worker in &self.workers {
            let _ = worker.mailbox.send(mail());
        }
    }
}

/// The surroundings of one piece of work that runs beside the others: a thread, or one request.
struct Errand {
    setting: Setting,
    editor: Arc<Editor>,
    mailbox: Sender<Mail>,
    inbox: std::sync::mpsc::Receiver<Mail>,
}

impl Errand {
    fn answer(&self, request: &Value, outcome: Result<Value>) {
        if let Some(id) = request.get("id") {
            self.editor.answer(id, outcome);
        }
    }
}

fn initialize(errand: &Errand) -> Result<Value> {
    Ok(json!({
        "protocolVersion": PROTOCOL_VERSION,
        "agentInfo": { "name": "tandem", "title": "tandem", "version": env!("CARGO_PKG_VERSION") },
        "agentCapabilities": {
            "loadSession": true,
            "promptCapabilities": { "image": true, "embeddedContext": true },
            "mcpCapabilities": { "http": true },
            "sessionCapabilities": { "list": {}, "resume": {}, "close": {} },
        },
        "authMethods": logins::methods(errand),
    }))
}
