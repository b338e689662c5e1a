//! Logins, which are each adapter's own business, and other requests that concern no session.
//!
//! An editor learns the ways to log in once, at the start. So tandem offers those of every participant,
//! each under an id that starts with the participant's name, and relays a choice to that one's adapter.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::link::{Arrival, Link};
use super::{Errand, Mail, rpc};
use crate::access::Roster;
use crate::conversation::Key;
use crate::harness::AdapterProgram;
use crate::participant::Participant;
use crate::platform::environment::own_program;
use crate::platform::private;
use crate::session::Client;
use crate::{adapters, programs};

/// An adapter that takes longer does not hold the editor up, and its logins are not offered this time.
const TIME_TO_LIST: Duration = Duration::from_secs(15);
const TICK: Duration = Duration::from_millis(100);

/// An adapter that runs for no session.
struct Visit<'a> {
    errand: &'a Errand,
    link: Link,
    /// Its answer to `initialize`.
    introduction: Value,
}

impl<'a> Visit<'a> {
    fn start(
        errand: &'a Errand,
        client: &Client,
        participant: Participant,
        limit: Duration,
    ) -> Result<Self> {
        let program = programs::find(client.store(), participant)?;
        let kind = adapters::capability(participant)?.kind();
        let command = adapters::find(participant)?.plain_command(kind, &program);
        let link = Link::start(errand, participant, command)?;
        let mut visit = Self { errand, link, introduction: Value::Null };
        visit.introduction =
            visit.call("initialize", errand.editor.initialize_params(), Some(limit))?;
        Ok(visit)
    }

    fn call(&mut self, method: &str, params: Value, limit: Option<Duration>) -> Result<Value> {
        let id = self.link.request(method, params);
        let start = Instant::now();
        loop {
            match self.errand.inbox.recv_timeout(TICK) {
                Ok(Mail::FromAdapter(_, heard)) => match self.link.hear(heard) {
                    // While it is only asked for its logins, what it says concerns nobody.
                    Some(Arrival::Call(call)) if method != "initialize" => self.link.pass_on(call),
                    _ => {}
                },
                Ok(Mail::Answer(answer)) => self.link.relay_answer(answer),
                Ok(Mail::Hangup) => bail!("the editor has gone"),
                _ => {}
            }
            if let Some(outcome) = self.link.take_answer(id) {
                return outcome;
            }
            self.link.check()?;
            if limit.is_some_and(|limit| start.elapsed() > limit) {
                return Err(self.link.fault("does not answer"));
            }
        }
    }
}

/// The ways to log in of all who take part. A participant whose adapter fails has none, and the first
/// thread that needs it says why.
pub(super) fn methods(errand: &Errand) -> Vec<Value> {
    let Ok(client) = errand.setting.client() else { return Vec::new() };
    let mut participants = Roster::here(client.installation()).participants();
    let first = errand.setting.first_participant(&client).ok();
    participants.extend(first.filter(|first| !participants.contains(first)));
    std::thread::scope(|scope| {
        let ask = |participant| {
            let (mailbox, inbox) = channel();
            let setting = errand.setting.clone();
            let own = Errand { setting, editor: errand.editor.clone(), mailbox, inbox };
            scope.spawn(move || methods_of(&own, participant).unwrap_or_default())
        };
        let asking = Vec::from_iter(participants.into_iter().map(ask));
        asking.into_iter().flat_map(|thread| thread.join().unwrap_or_default()).collect()
    })
}

/// They are kept for as long as the adapter and the editor's capabilities stay the same, so that an
/// editor's start does not start every adapter.
fn methods_of(errand: &Errand, participant: Participant) -> Result<Vec<Value>> {
    let AdapterProgram { path, args } = adapters::find(participant)?;
    let capabilities = &errand.editor.initialize_params()["clientCapabilities"];
    let basis = json!([path, programs::file_identity(&path)?, args, capabilities]);
    let name = format!("run/logins-{participant}-{}.json", Key::of(basis.to_string()));
    let file = errand.setting.env.tandem_home().join(name);
    let kept = std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let methods: Vec<Value> = match kept {
        Some(methods) => methods,
        None => {
            let mut visit =
                Visit::start(errand, &errand.setting.client()?, participant, TIME_TO_LIST)?;
            let methods = serde_json::from_value(visit.introduction["authMethods"].take());
            let methods: Vec<Value> = methods.unwrap_or_default();
            private::replace(&file, &json!(methods).to_string())?;
            methods
        }
    };
    Ok(methods.into_iter().filter_map(|method| as_offered(participant, method)).collect())
}

/// The editor runs a login in a terminal as tandem's command with the method's arguments after it, or
/// else as the command in the method's `_meta`. Both have to lead to the participant's own home.
fn as_offered(participant: Participant, mut method: Value) -> Option<Value> {
    method["id"] = json!(format!("{participant}/{}", method["id"].as_str()?));
    method["name"] =
        json!(format!("{participant}: {}", method["name"].as_str().unwrap_or("log in")));
    let after = |words: Value, args: &Value| {
        let all = [words.as_array(), args.as_array()].into_iter().flatten().flatten();
        Value::from_iter(all.cloned())
    };
    if method["type"] == "terminal" {
        method["args"] = after(json!(["--login", participant.name(), "--"]), &method["args"]);
    }
    if let Some(login) = method.pointer_mut("/_meta/terminal-auth") {
        let program = login["command"].as_str()?;
        let words = json!(["acp", "--login", participant.name(), "--login-with", program, "--"]);
        login["args"] = after(words, &login["args"]);
        login["command"] = json!(own_program()?);
    }
    Some(method)
}

/// Becomes the participant's adapter, or else `program`, for a login in a terminal. Returns only on
/// failure.
pub fn run_in_terminal(
    client: &Client,
    participant: Participant,
    program: Option<PathBuf>,
    args: &[String],
) -> Result<()> {
    super::ensure_is_user(client)?;
    let adapter = match program {
        Some(path) => AdapterProgram { path, args: Vec::new() },
        None => adapters::find(participant)?,
    };
    let kind = adapters::capability(participant)?.kind();
    let mut command = adapter.plain_command(kind, &programs::find(client.store(), participant)?);
    Err(command.args(args).exec()).with_context(|| format!("cannot run {}", adapter.path.display()))
}

pub(super) fn authenticate(errand: &Errand, request: Value) {
    let log_in = || {
        let client = errand.setting.client()?;
        let mut params = request["params"].clone();
        let id = request["params"]["methodId"].as_str().and_then(|id| id.split_once('/'));
        let (name, own_id) =
            id.context(rpc::Fault::new(rpc::INVALID_PARAMS, "there is no such way to log in"))?;
        let participant = client.store().participant_named(name)?;
        params["methodId"] = json!(own_id);
        let answer = ask(errand, &client, participant, "authenticate", params.clone())?;
        // An adapter may keep a key or a gateway only in its memory, so each new one is told again.
        if params.get("_meta").is_some() {
            errand.editor.remember_login(participant, params);
        }
        Ok(answer)
    };
    errand.answer(&request, log_in());
}

/// Relays a request that comes while no thread is open, to the participant that one would start in.
pub(super) fn ask_first(errand: &Errand, request: Value) {
    let relay = || {
        let client = errand.setting.client()?;
        let participant = errand.setting.first_participant(&client)?;
        let method = request["method"].as_str().unwrap_or_default();
        ask(errand, &client, participant, method, request["params"].clone())
    };
    errand.answer(&request, relay());
}

fn ask(
    errand: &Errand,
    client: &Client,
    participant: Participant,
    method: &str,
    params: Value,
) -> Result<Value> {
    let time_to_start = participant.spec().interface.time_to_start;
    // A login waits for a person, so only the adapter's start has a time limit.
    Visit::start(errand, client, participant, time_to_start)?.call(method, params, None)
}
