//! Follows a running interface through its server's events. Its rows cannot prove it idle.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::server::{Client, POLL, Server, TIMEOUT};
use super::{database, failure};
use crate::harness::{Failure, Monitor, Native, Reported, StartMonitors, Tracker};

/// How the terminal's title starts once a session is on the screen.
const SESSION_TITLE: &str = "OC | ";
/// The title can be turned off; the screen is there this long after the server, even on a busy machine.
const TIME_TO_DRAW: Duration = Duration::from_secs(30);

/// A prompt that has been stored starts its turn within this time.
const TIME_TO_BEGIN: Duration = Duration::from_secs(30);
const TIME_TO_COMPOSE: Duration = Duration::from_secs(10);
/// A server that is still starting may refuse a prompt that it takes a moment later.
const TRIES: u32 = 4;

#[derive(Default)]
struct ServerState {
    /// The user's session that last began a turn.
    current: Native,
    connected_at: Option<Instant>,
    is_drawn: bool,
    /// The sessions that are not idle.
    at_work: HashMap<String, Work>,
    /// The ids of open permission requests and questions.
    asked: HashSet<String>,
    /// The time in the newest prompt. Older ones are announced again, as by a fork.
    newest_prompt: i64,
    /// When that was announced, until a status follows.
    prompted_at: Option<Instant>,
    trouble: Option<String>,
    /// A limit that opencode has taken for a full window, until the next prompt.
    mistaken_limit: Option<Failure>,
}

struct Work {
    is_subagent: bool,
    limit: Option<Failure>,
}

struct Shared {
    state: Arc<Mutex<ServerState>>,
    client: Client,
    /// Version 2 has no way to its composer, so a prompt waits here and then goes to the server.
    composed: Option<String>,
    _server: Option<Server>,
}

fn lock(state: &Mutex<ServerState>) -> MutexGuard<'_, ServerState> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `message` is a prompt, with the path to send it to. The monitor keeps `server` running.
pub fn start(
    client: Client,
    native: Native,
    message: Option<(String, Value)>,
    server: Option<Server>,
) -> StartMonitors {
    Box::new(move |_pid| {
        let state = Arc::new(Mutex::new(ServerState::new(native)));
        if let Some((path, message)) = message {
            let (client, state) = (client.clone(), Arc::downgrade(&state));
            std::thread::spawn(move || send_when_drawn(&client, &state, &path, &message));
        }
        let shared = |_server| {
            Box::new(Shared {
                state: Arc::clone(&state),
                client: client.clone(),
                composed: None,
                _server,
            })
        };
        let (monitor, tracker, watched) = (shared(server), shared(None), Arc::downgrade(&state));
        std::thread::spawn(move || {
            while watched.strong_count() > 0 {
                // Without the server, the transcript is all there is to go by.
                let _ = listen(&client, &watched);
                watched.upgrade().inspect(|state| lock(state).connected_at = None);
                std::thread::sleep(POLL * 2);
            }
        });
        (monitor, tracker)
    })
}

/// A screen that comes later would miss a request for a permission.
fn send_when_drawn(client: &Client, state: &Weak<Mutex<ServerState>>, path: &str, message: &Value) {
    let mut tries = 0;
    while let Some(is_ready) = state.upgrade().map(|state| lock(&state).is_ready()) {
        if is_ready {
            let Err(error) = client.post(path, message, Some(TIMEOUT)) else { return };
            tries += 1;
            // After a timeout the prompt may have arrived, and must not come twice.
            if tries == TRIES || matches!(error.downcast_ref(), Some(ureq::Error::Timeout(_))) {
                let trouble = format!("opencode did not take the prompt, so type it: {error:#}");
                state.upgrade().inspect(|state| lock(state).trouble = Some(trouble));
                return;
            }
        }
        std::thread::sleep(POLL * (1 + 5 * tries));
    }
}

fn listen(client: &Client, state: &Weak<Mutex<ServerState>>) -> Result<()> {
    if !client.is_up() {
        return Ok(());
    }
    let events = client.events()?;
    let statuses = client.statuses()?;
    if let Some(state) = state.upgrade() {
        let mut state = lock(&state);
        state.at_work.clear();
        for (id, status) in statuses.as_object().into_iter().flatten() {
            state.see_status(id, status);
        }
        state.connected_at = Some(Instant::now());
    }
    for event in events {
        let Some(state) = state.upgrade() else { break };
        lock(&state).see(&event);
    }
    Ok(())
}

impl ServerState {
    fn new(current: Native) -> Self {
        Self { current, newest_prompt: Timestamp::now().as_millisecond(), ..Self::default() }
    }

    fn is_ready(&self) -> bool {
        self.connected_at.is_some_and(|at| self.is_drawn || at.elapsed() > TIME_TO_DRAW)
    }

    fn see(&mut self, event: &Value) {
        let about = &event["properties"];
        let text = |field: &str| about[field].as_str().unwrap_or_default();
        match event["type"].as_str().and_then(|kind| kind.split_once('.')) {
            Some(("session", "status")) => self.see_status(text("sessionID"), &about["status"]),
            Some(("session", "error")) if text("sessionID") == self.current.id => {
                let original = failure::behind_overflow(event, Timestamp::now());
                if let Some(limit) = original.filter(Failure::is_lasting) {
                    let model = self.models_of(&self.current.id);
                    self.mistaken_limit = Some(Failure { model, ..limit });
                }
            }
            Some(("message", "updated")) if about["info"]["role"] == "user" => {
                let created = about["info"]["time"]["created"].as_i64().unwrap_or(0);
                if created > self.newest_prompt {
                    (self.newest_prompt, self.prompted_at) = (created, Some(Instant::now()));
                    self.mistaken_limit = None;
                }
            }
            Some(("permission" | "question", "asked")) => {
                self.asked.insert(text("id").into());
            }
            Some(("permission" | "question", _)) => {
                self.asked.remove(text("requestID"));
            }
            _ => {}
        }
    }

    fn see_status(&mut self, id: &str, status: &Value) {
        self.prompted_at = None;
        if status["type"] == "idle" {
            self.at_work.remove(id);
            // An interrupted turn takes its questions with it.
            self.asked.retain(|_| !self.at_work.is_empty());
            return;
        }
        let limit = failure::of_status(status, Timestamp::now());
        let limit = limit.map(|limit| Failure { model: self.models_of(id), ..limit });
        let work = self.at_work.entry(id.to_owned()).or_insert_with(|| {
            let session = database::look_up(&self.current.path, id);
            if session.as_ref().is_some_and(|session| session.parent.is_none()) {
                id.clone_into(&mut self.current.id);
            }
            Work {
                is_subagent: session.is_some_and(|session| session.parent.is_some()),
                limit: None,
            }
        });
        work.limit = limit;
    }

    fn models_of(&self, id: &str) -> Option<String> {
        failure::models_of(&database::look_up(&self.current.path, id)?.model["providerID"])
    }

    /// The limit that the current session or its subagents wait out, if nothing else goes on.
    fn limit(&self) -> Option<&Failure> {
        if self.at_work.is_empty() {
            return self.mistaken_limit.as_ref();
        }
        let (mut limit, own) = (None, self.at_work.get(&self.current.id)?);
        for (id, work) in &self.at_work {
            match &work.limit {
                Some(failure) if work.is_subagent => limit = Some(failure),
                None if *id != self.current.id => return None,
                _ => {}
            }
        }
        own.limit.as_ref().or(limit)
    }

    fn said(&self) -> Option<Reported> {
        let is_busy = self.at_work.values().any(|work| work.limit.is_none())
            || self.prompted_at.is_some_and(|at| at.elapsed() < TIME_TO_BEGIN);
        match self.connected_at {
            None => None,
            _ if !self.asked.is_empty() => Some(Reported::Asking),
            _ if self.limit().is_some() => Some(Reported::Stalled),
            _ if is_busy => Some(Reported::Busy),
            _ => self.is_ready().then_some(Reported::Idle),
        }
    }
}

impl Shared {
    fn tell_interface(&self, verb: &str, body: &Value) -> bool {
        // A prompt that never becomes a turn is reported as such.
        let _ = self.client.post(&format!("/tui/{verb}-prompt"), body, Some(TIME_TO_COMPOSE));
        true
    }
}

impl Monitor for Shared {
    fn see_title(&mut self, title: &str) {
        lock(&self.state).is_drawn |= title.starts_with(SESSION_TITLE) || self.client.is_second;
    }

    fn said(&mut self) -> Option<Reported> {
        lock(&self.state).said()
    }

    /// It trims a long paste, and takes a blank one as a wish for the clipboard.
    fn compose(&mut self, text: &str) -> bool {
        self.composed = self.client.is_second.then(|| text.to_owned());
        self.client.is_second || self.tell_interface("append", &json!({ "text": text }))
    }

    fn submit(&mut self) -> bool {
        if let Some(text) = self.composed.take() {
            let path = format!("/api/session/{}/prompt", lock(&self.state).current.id);
            let sent = self.client.post(&path, &json!({ "text": text }), Some(TIME_TO_COMPOSE));
            lock(&self.state).trouble =
                sent.err().map(|why| format!("opencode did not take the prompt: {why:#}"));
        }
        self.client.is_second || self.tell_interface("submit", &json!({}))
    }

    fn empty_composer(&mut self) {
        if !self.client.is_second {
            self.tell_interface("clear", &json!({}));
        }
    }

    fn take_trouble(&mut self) -> Option<String> {
        lock(&self.state).trouble.take()
    }

    fn works_on(&mut self) -> bool {
        let state = lock(&self.state);
        state.at_work.iter().any(|(id, work)| *id != state.current.id && work.limit.is_none())
    }

    fn stall(&self) -> Option<Failure> {
        lock(&self.state).limit().cloned()
    }
}

impl Tracker for Shared {
    fn current(&mut self) -> Option<Native> {
        Some(lock(&self.state).current.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};

    use super::*;
    use crate::platform::environment::Environment;

    /// How many tries a server with these answers got, and what the user is told.
    fn send_to(statuses: &'static [u16]) -> (usize, Option<String>) {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let args = [format!("--port={}", listener.local_addr().unwrap().port())];
        let (count, tries) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            for (status, stream) in statuses.iter().zip(listener.incoming().flatten()) {
                // The body is `[]`.
                BufReader::new(&stream).read_until(b']', &mut Vec::new()).unwrap();
                count.send(()).unwrap();
                write!(&stream, "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n").unwrap();
            }
        });
        let client = Client::of_running(&args, &Environment::cleared("/".as_ref(), "/".as_ref()));
        let mut state = ServerState::new(Native { id: "own".into(), path: "/no/database".into() });
        (state.connected_at, state.is_drawn) = (Some(Instant::now()), true);
        let mut shared = Shared {
            state: Arc::new(Mutex::new(state)),
            client: client.unwrap(),
            composed: None,
            _server: None,
        };
        send_when_drawn(&shared.client, &Arc::downgrade(&shared.state), "/", &json!([]));
        (tries.try_iter().count(), shared.take_trouble())
    }

    #[test]
    fn a_refused_prompt_is_tried_again_and_then_reported() {
        assert_eq!(send_to(&[503, 204, 204]), (2, None));
        let (tries, trouble) = send_to(&[400; 9]);
        assert!(tries == 4 && trouble.unwrap().contains("opencode answered 400"));
    }

    #[test]
    fn a_limit_that_it_takes_for_a_full_window_stalls_it_until_the_next_prompt() {
        let mut state = ServerState::new(Native { id: "own".into(), path: "/no/database".into() });
        (state.connected_at, state.is_drawn) = (Some(Instant::now()), true);
        let overflow = |words: &str| {
            let data = json!({ "message": words, "responseBody": "{}" });
            let error = json!({ "name": "ContextOverflowError", "data": data });
            json!({ "type": "session.error", "properties": { "sessionID": "own", "error": error } })
        };
        let info = json!({ "role": "user", "time": { "created": state.newest_prompt + 1 } });
        for (event, expected) in [
            (overflow("Input is too long for requested model."), Reported::Idle),
            (overflow("Too many tokens, please wait before trying again."), Reported::Stalled),
            (json!({ "type": "message.updated", "properties": { "info": info } }), Reported::Busy),
        ] {
            state.see(&event);
            assert_eq!(state.said(), Some(expected), "after {event}");
        }
    }

    #[test]
    fn only_a_long_pause_is_a_limit_and_a_question_ends_with_its_turn() {
        let mut state = ServerState::new(Native { id: "own".into(), path: "/no/database".into() });
        assert_eq!(state.said(), None);
        (state.connected_at, state.is_drawn) = (Some(Instant::now()), true);
        let status = |id, status| json!({ "type": "session.status", "properties": { "sessionID": id, "status": status } });
        let retry = |seconds: i64| json!({ "type": "retry", "next": Timestamp::now().as_millisecond() + 1000 * seconds });
        let info = json!({ "role": "user", "time": { "created": state.newest_prompt + 1 } });
        let prompt = json!({ "type": "message.updated", "properties": { "info": info } });
        for (event, expected) in [
            (prompt.clone(), Reported::Busy),
            (status("own", json!({ "type": "idle" })), Reported::Idle),
            (prompt, Reported::Idle),
            (status("own", retry(4)), Reported::Busy),
            (status("own", retry(3600)), Reported::Stalled),
            (status("other", json!({ "type": "busy" })), Reported::Busy),
            (json!({ "type": "permission.asked", "properties": { "id": "a" } }), Reported::Asking),
            (
                json!({ "type": "permission.replied", "properties": { "requestID": "a" } }),
                Reported::Busy,
            ),
            (status("other", json!({ "type": "idle" })), Reported::Stalled),
            (json!({ "type": "question.asked", "properties": { "id": "b" } }), Reported::Asking),
            (status("own", json!({ "type": "idle" })), Reported::Idle),
        ] {
            state.see(&event);
            assert_eq!(state.said(), Some(expected), "after {event}");
        }
    }
}
