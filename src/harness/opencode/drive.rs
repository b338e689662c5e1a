//! One turn with no interface, through `opencode serve`.
//!
//! `opencode run` would wait out a usage limit in silence, for hours if the provider says so.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde_json::{Value, json};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::guard::Guard;
use super::rules::{OUTSIDE, Rules};
use super::server::{self, Client, POLL, Server, TIMEOUT};
use super::{confinement, failure, fetching, flags, v2};
use crate::harness::{Access, Cause, Failure, options};
use crate::platform::environment::Environment;

/// One refusal takes all open requests with it, so those of the same reply get this long to come.
const BEFORE_REFUSAL: Duration = Duration::from_millis(500);

enum News {
    Event(Value),
    /// The turn's last message.
    Reply(Result<Value>),
}

/// `args` are the program, the session's id, and the user's arguments.
pub fn turn(env: &Environment, args: &[String], prompt: &str) -> Result<Result<String, Failure>> {
    let [program, id, args @ ..] = args else { bail!("name a program and a session") };
    let is_stopped = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&is_stopped))?;
    }
    if args.iter().any(|arg| arg == v2::launch::OPTION) {
        let server = Server::start_second(env.command(program))?;
        return v2::drive::turn(env, &server, id, args, prompt, &is_stopped);
    }
    let server = Server::start(env.command(program), args)?;
    let grants = Grants::of_turn(env, &server.client, id, args)?;
    let (client, (sender, news)) = (&server.client, channel());
    let (mut events, event_sender) = (client.events()?, sender.clone());
    std::thread::spawn(move || events.try_for_each(|event| event_sender.send(News::Event(event))));

    let message = server::message(json!({ "type": "text", "text": prompt }), args);
    if is_stopped.load(Ordering::Relaxed) {
        bail!("opencode was interrupted");
    }
    let (asker, path) = (client.clone(), format!("/session/{id}/message"));
    std::thread::spawn(move || sender.send(News::Reply(asker.post(&path, &message, None))));

    let abort = || client.post(&format!("/session/{id}/abort"), &json!({}), Some(TIMEOUT));
    let (mut limit, mut complaint) = (None, None);
    let mut overflow = None;
    let (mut refusals, mut last_news) = (Vec::new(), Instant::now());
    let reply = loop {
        if is_stopped.swap(false, Ordering::Relaxed) {
            abort().context("opencode was interrupted")?;
        }
        let event = match news.recv_timeout(POLL) {
            Ok(News::Reply(reply)) => break reply,
            Ok(News::Event(event)) => event,
            Err(RecvTimeoutError::Timeout) => {
                if last_news.elapsed() >= BEFORE_REFUSAL {
                    refusals.drain(..).for_each(|refusal: Reply| refusal.send(client));
                }
                continue;
            }
            Err(RecvTimeoutError::Disconnected) => bail!("opencode has gone"),
        };
        let about = &event["properties"];
        if let Some(failure) = failure::of_status(&about["status"], Timestamp::now()) {
            limit = Some(failure);
            abort()?;
        }
        overflow = failure::behind_overflow(&event, Timestamp::now()).or(overflow);
        complaint = about["error"]["data"]["message"].as_str().map(str::to_owned).or(complaint);
        last_news = Instant::now();
        for reply in replies_for_the_user(client, &event, &grants) {
            if reply.body["reply"] == "reject" { refusals.push(reply) } else { reply.send(client) }
        }
    };
    match (limit, reply, complaint) {
        (Some(limit), reply, _) => {
            let model =
                reply.ok().and_then(|reply| failure::models_of(&reply["info"]["providerID"]));
            Ok(Err(Failure { model, ..limit }))
        }
        (_, Ok(reply), _) => Ok(answer_in(&reply)?.map_err(|stored| match overflow {
            Some(original) if stored.cause == Cause::TooLong => {
                Failure { model: stored.model, ..original }
            }
            _ => stored,
        })),
        (_, Err(_), Some(complaint)) => bail!(complaint),
        (_, Err(error), None) => Err(error),
    }
}

/// Which requests for a permission are granted, with nobody there to ask.
enum Grants {
    None,
    /// As with `opencode run --auto`.
    All,
    /// Only the edits that the guard lets through, if there is one.
    Confined {
        folder: PathBuf,
        guard: Option<Guard>,
        /// The user's rules let the model fetch a stubbed result.
        may_fetch: bool,
    },
}

impl Grants {
    /// Fails if the turn is to be confined, and would not be.
    fn of_turn(env: &Environment, client: &Client, id: &str, args: &[String]) -> Result<Self> {
        let Some(access) = confinement::access_in(args) else {
            return Ok(if flags::is_on(args, "auto") { Self::All } else { Self::None });
        };
        let agent = options::values(args, &["--agent"]).pop().context("name an agent")?;
        let rules = confinement::users_rules(access, Rules::fetch(client, &env.cwd, &agent, id)?)?;
        let deciding = rules.deciding(fetching::TOOL, "*");
        let may_fetch = deciding.is_none_or(|it| fetching::is_approved(&it.permission, it.action));
        let guard = (access == Access::Edit).then(|| Guard::new(env, client, rules)).transpose()?;
        Ok(Self::Confined { folder: env.cwd.clone(), guard, may_fetch })
    }

    fn reply_to(&self, request: &Value) -> Value {
        let refusal = |message: String| json!({ "reply": "reject", "message": message });
        match self {
            Self::Confined { folder, .. } if request["permission"] == OUTSIDE => refusal(format!(
                "that path is outside the project; name its files by their paths under {}",
                folder.display()
            )),
            Self::Confined { may_fetch, .. } if request["permission"] == fetching::TOOL => {
                if *may_fetch {
                    json!({ "reply": "once" })
                } else {
                    refusal("the user's rules do not allow that tool".to_owned())
                }
            }
            Self::None | Self::Confined { guard: None, .. } => json!({ "reply": "reject" }),
            Self::Confined { guard: Some(guard), .. } if let Err(reason) = guard.check(request) => {
                refusal(format!("{reason:#}"))
            }
            Self::All | Self::Confined { .. } => json!({ "reply": "once" }),
        }
    }
}

struct Reply {
    path: String,
    body: Value,
}

impl Reply {
    fn send(&self, client: &Client) {
        // An earlier refusal may have taken its request.
        let _ = client.post(&self.path, &self.body, Some(TIMEOUT));
    }
}

fn replies_for_the_user(client: &Client, event: &Value, grants: &Grants) -> Vec<Reply> {
    let reply = |kind: &str, request: &Value, verb: &str, body: Value| {
        let id = request["id"].as_str().unwrap_or_default();
        Reply { path: format!("/{kind}/{id}/{verb}"), body }
    };
    let answer = |request: &Value| reply("permission", request, "reply", grants.reply_to(request));
    match event["type"].as_str() {
        Some("permission.asked") => vec![answer(&event["properties"])],
        Some("question.asked") => {
            vec![reply("question", &event["properties"], "reject", json!({}))]
        }
        Some(_) => Vec::new(),
        // It was too long to read, as the request for a large edit is.
        None => {
            let open = client.get("/permission", TIMEOUT).unwrap_or_default();
            open.as_array().into_iter().flatten().map(answer).collect()
        }
    }
}

fn answer_in(reply: &Value) -> Result<Result<String, Failure>> {
    if let Some(failure) = failure::of_message(&reply["info"]) {
        return Ok(Err(failure));
    }
    if !reply["info"]["error"].is_null() || reply["info"]["role"] != "assistant" {
        bail!("opencode was interrupted");
    }
    let parts = || reply["parts"].as_array().into_iter().flatten();
    if reply["info"]["finish"] == "tool-calls"
        && let Some(error) = parts().find_map(|part| part["state"]["error"].as_str())
    {
        bail!("opencode needed a permission that nobody was there to give: {error}");
    }
    let texts =
        parts().filter(|part| part["type"] == "text").filter_map(|part| part["text"].as_str());
    Ok(Ok(texts.collect::<Vec<_>>().join("\n")))
}
