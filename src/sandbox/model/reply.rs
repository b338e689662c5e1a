//! One reply of the model, and sending it at the pace that its script sets.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::http::{self, Headers};
use super::listener::{POLL_INTERVAL, Stop};

const WAIT_DEADLINE: Duration = Duration::from_secs(60);
/// The usage that every reply reports.
pub(super) const OUTPUT_TOKENS: u64 = 20;

#[derive(Debug, PartialEq, Deserialize)]
pub(super) struct Reply(Vec<Part>);

/// One part of a scripted reply. The `script` module describes the fields.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Part {
    #[serde(deserialize_with = "seconds")]
    sleep: Duration,
    wait_for: Option<PathBuf>,
    thinking: Option<String>,
    text: Option<String>,
    tool: Option<String>,
    namespace: Option<String>,
    input: Option<Value>,
    item: Option<Value>,
    fail: Option<Value>,
    status: Option<u16>,
    body: Option<Value>,
    headers: Headers,
    input_tokens: Option<u64>,
}

/// An HTTP error that a script sends in place of any output.
struct Refusal {
    status: u16,
    body: Value,
}

impl Part {
    fn refusal(&self) -> Option<Refusal> {
        Some(Refusal { status: self.status?, body: self.body.clone().unwrap_or(json!({})) })
    }
}

fn seconds<'de, D: Deserializer<'de>>(number: D) -> Result<Duration, D::Error> {
    Duration::try_from_secs_f64(f64::deserialize(number)?).map_err(serde::de::Error::custom)
}

pub(super) enum Output {
    Text(String),
    Thinking(String),
    Call {
        name: String,
        namespace: Option<String>,
        input: Value,
    },
    /// An output item or content block in the API's own form.
    Raw(Value),
}

/// Turns the outputs of one reply into an API's events.
pub(super) trait Encoder {
    /// The events that open a reply. `calls_tools` tells whether the turn goes on after this reply.
    fn begin(&mut self, calls_tools: bool) -> Vec<Value>;

    fn emit(&mut self, output: &Output) -> Vec<Value>;

    fn end(&mut self, error: Option<&Value>) -> Vec<Value>;

    /// The ended reply as one document, for a client that does not stream.
    fn document(&self) -> &Value;
}

impl Reply {
    pub(super) fn text(text: String) -> Self {
        Self(vec![Part { text: Some(text), ..Part::default() }])
    }

    pub(super) fn input_tokens(&self) -> Option<u64> {
        self.0.iter().rev().find_map(|part| part.input_tokens)
    }

    pub(super) fn is_refusal(&self) -> bool {
        self.0.iter().any(|part| part.status.is_some())
    }

    /// Sends the reply, as a stream of events or as one document. The files that `wait_for` names
    /// are looked for in `folder`.
    pub(super) fn send(
        self,
        encoder: &mut dyn Encoder,
        streaming: bool,
        output: &mut impl Write,
        folder: &Path,
        stop: &Stop,
    ) -> io::Result<()> {
        let headers = self.0.iter().flat_map(|part| part.headers.clone()).collect();
        let refusal = self.0.iter().rev().find_map(Part::refusal);
        if streaming && refusal.is_none() {
            http::start_events(output, &headers)?;
            return self.play(encoder, output, folder, stop);
        }
        self.play(encoder, &mut io::sink(), folder, stop)?;
        match refusal {
            Some(Refusal { status, body }) => http::send_json(output, status, &headers, &body),
            None => http::send_json(output, 200, &headers, encoder.document()),
        }
    }

    fn play(
        self,
        encoder: &mut dyn Encoder,
        out: &mut impl Write,
        folder: &Path,
        stop: &Stop,
    ) -> io::Result<()> {
        let calls_tools = self.0.iter().any(|part| part.tool.is_some());
        http::send_events(out, &encoder.begin(calls_tools))?;
        for part in self.0 {
            wait(part.sleep, stop, || false)?;
            // The timeout is sent as text, because the harness would only retry a failed reply.
            if let Some(file) = part.wait_for.map(|name| folder.join(name))
                && !wait(WAIT_DEADLINE, stop, || file.exists())?
            {
                let text = format!("The script gave up waiting for {}.", file.display());
                http::send_events(out, &encoder.emit(&Output::Text(text)))?;
                break;
            }
            let mut outputs = Vec::new();
            outputs.extend(part.thinking.map(Output::Thinking));
            outputs.extend(part.text.map(Output::Text));
            if let Some(name) = part.tool {
                let input = part.input.unwrap_or(json!({}));
                outputs.push(Output::Call { name, namespace: part.namespace, input });
            }
            outputs.extend(part.item.map(Output::Raw));
            for output in outputs {
                http::send_events(out, &encoder.emit(&output))?;
            }
            if let Some(error) = &part.fail {
                return http::send_events(out, &encoder.end(Some(error)));
            }
        }
        http::send_events(out, &encoder.end(None))
    }
}

/// Whether `condition` came true within `limit`. Fails if the model is stopped first.
fn wait(limit: Duration, stop: &Stop, condition: impl Fn() -> bool) -> io::Result<bool> {
    let start = Instant::now();
    while !condition() {
        if stop.load(Ordering::SeqCst) {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        if start.elapsed() >= limit {
            return Ok(false);
        }
        thread::sleep(POLL_INTERVAL);
    }
    Ok(true)
}
