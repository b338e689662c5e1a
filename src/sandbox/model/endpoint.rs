//! Serves one connection: routes the request, saves it, and refuses or answers it.

use std::io::{self, BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::api::{Api, MAX_BODY_BYTES};
use super::cache::{Cache, Usage};
use super::http::{self, Head, Headers};
use super::listener::Stop;
use super::log::{Log, Request};
use super::reply::Reply;
use super::{answer, github, script};
use crate::conversation::tokens_in_json;
use crate::platform::private;

const RULES_PER_ERROR: usize = 3;

pub(super) struct Endpoint {
    folder: PathBuf,
    cache: Cache,
    pub log: Log,
}

impl Endpoint {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        private::create_folder(&folder.join(script::FOLDER))?;
        let log = Log::open(folder.join("requests"))?;
        Ok(Self { folder: folder.to_owned(), cache: Cache::default(), log })
    }

    pub(super) fn serve(&self, mut stream: &TcpStream, stop: &Stop) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let address = stream.local_addr()?;
        let mut input = BufReader::new(stream);
        let output = &mut stream;
        let head = match Head::read(&mut input) {
            Ok(head) => head,
            Err(error) => return refuse(output, &format!("{error:#}")),
        };
        let body = head.read_body(&mut input, MAX_BODY_BYTES + 1)?;
        // A harness may have been given this port as its proxy, to keep it off the network.
        if head.method == "CONNECT" || !head.path.starts_with('/') {
            return http::send_status(output, 403);
        }
        match (head.method.as_str(), head.path.rsplit('/').next()) {
            ("POST", Some("messages")) => self.respond(Api::Messages, &body, output, stop),
            ("POST", Some("responses")) => self.respond(Api::Responses, &body, output, stop),
            ("POST", Some("completions")) => self.respond(Api::Chat, &body, output, stop),
            ("POST", Some("count_tokens")) => {
                let body = serde_json::from_slice(&body).unwrap_or_default();
                let count = json!({"input_tokens": self.count_tokens(&body)});
                http::send_json(output, 200, &Headers::new(), &count)
            }
            ("GET", _) if let Some(page) = github::page(&head.path, address) => {
                http::send_json(output, 200, &Headers::new(), &page)
            }
            ("HEAD", _) => http::send_status(output, 200),
            // On this status a client that tried a WebSocket turns to HTTP without retrying.
            ("GET", _) if head.wants_upgrade => http::send_status(output, 426),
            _ => http::send_status(output, 404),
        }
    }

    fn respond(
        &self,
        api: Api,
        bytes: &[u8],
        output: &mut impl Write,
        stop: &Stop,
    ) -> io::Result<()> {
        let is_strict = self.folder.join("strict").exists();
        let (mut request, body) = api.inspect(bytes, is_strict);
        let tokens = self.count_tokens(&body);
        if let Some(window) = self.setting("window")
            && tokens > window
        {
            request.broken_rules.push(format!(
                "request ({tokens} tokens) exceeds the available context size ({window} tokens)"
            ));
        }
        let model = body["model"].as_str().unwrap_or_default();
        // The script is read before the request is logged, since a test that sees the request may
        // then rewrite the script.
        let scripted = script::triggered_reply(&self.folder, bytes).unwrap_or_else(|| {
            script::next_reply(&self.folder, request.api, model, &request.history)
        });
        let reply = scripted.as_ref().ok().and_then(Option::as_ref);
        let is_refused = !request.broken_rules.is_empty() || reply.is_some_and(Reply::is_refusal);
        let usage = match reply.and_then(Reply::input_tokens) {
            Some(input) if !request.side => Usage::uncached(input),
            _ if is_refused => Usage::uncached(tokens),
            _ => self.cache.serve(api, &body, tokens, self.percent()),
        };
        let chosen = self
            .log
            .append(&request, usage, &body)
            .and_then(|number| self.choose(&request, scripted, number));
        let reply = match chosen {
            Ok(reply) => reply,
            Err(error) => return refuse(output, &format!("{error:#}")),
        };
        let mut encoder = api.encoder(model, usage);
        reply.send(encoder.as_mut(), body["stream"] == true, output, &self.folder, stop)
    }

    /// Reads a numeric setting, such as `window`, from the file of that name in the model's folder.
    fn setting(&self, name: &str) -> Option<u64> {
        std::fs::read_to_string(self.folder.join(name)).ok()?.trim().parse().ok()
    }

    fn percent(&self) -> u64 {
        self.setting("tokenizer").unwrap_or(100)
    }

    fn count_tokens(&self, body: &Value) -> u64 {
        tokens_in_json(body).saturating_mul(self.percent()) / 100
    }

    /// The reply to a request, or the reason for refusing it.
    fn choose(
        &self,
        request: &Request,
        scripted: Result<Option<Reply>>,
        number: u64,
    ) -> Result<Reply> {
        if !request.broken_rules.is_empty() {
            let shown = request.broken_rules.len().min(RULES_PER_ERROR);
            anyhow::bail!(request.broken_rules[..shown].join("; "));
        }
        if request.side {
            return Ok(Reply::text(answer::to_side_request(&request.history)));
        }
        if let Some(reply) = scripted? {
            return Ok(reply);
        }
        let quiet = self.folder.join("quiet").exists();
        Ok(Reply::text(answer::compose(request.api, &request.history, number, quiet)))
    }
}

/// Sends a 400 in a shape that the clients of all APIs display.
fn refuse(output: &mut impl Write, message: &str) -> io::Result<()> {
    let error = json!({"type": "invalid_request_error", "message": message});
    http::send_json(output, 400, &Headers::new(), &json!({"type": "error", "error": error}))
}
