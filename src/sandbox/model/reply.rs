//! One reply of the model, and sending it at the pace that its script sets.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::http::{self, Headers};
use super::listener::{POLL_INTERVAL, Stop};

const WAIT_DEADLINE: Duration = Duration::from_secs(60);
/// The usage that every reply reports.
pub(super) const OUTPUT_TOKENS: u64 = 20;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Reply {
    pub actions: Vec<Action>,
    pub headers: Headers,
    pub input_tokens: Option<u64>,
    /// An HTTP status and body, sent instead of any output once the pauses are over.
    pub refusal: Option<(u16, Value)>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Action {
    Sleep(Duration),
    WaitFor(PathBuf),
    Emit(Output),
    /// Ends the reply with this error object.
    Fail(Value),
}

#[derive(Debug, PartialEq)]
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
    /// `calls_tools` tells whether the turn goes on after this reply.
    fn begin(&mut self, calls_tools: bool) -> Vec<Value>;

    fn emit(&mut self, output: &Output) -> Vec<Value>;

    fn end(&mut self, error: Option<&Value>) -> Vec<Value>;

    /// The ended reply as one document, for a client that does not stream.
    fn document(&self) -> &Value;
}

impl Reply {
    pub(super) fn text(text: String) -> Self {
        Self { actions: vec![Action::Emit(Output::Text(text))], ..Self::default() }
    }

    pub(super) fn send(
        &self,
        encoder: &mut dyn Encoder,
        streaming: bool,
        output: &mut impl Write,
        stop: &Stop,
    ) -> io::Result<()> {
        if streaming && self.refusal.is_none() {
            http::start_events(output, &self.headers)?;
            return self.play(encoder, output, stop);
        }
        self.play(encoder, &mut io::sink(), stop)?;
        match &self.refusal {
            Some((status, body)) => http::send_json(output, *status, &self.headers, body),
            None => http::send_json(output, 200, &self.headers, encoder.document()),
        }
    }

    fn play(
        &self,
        encoder: &mut dyn Encoder,
        events: &mut impl Write,
        stop: &Stop,
    ) -> io::Result<()> {
        let is_call = |action: &Action| matches!(action, Action::Emit(Output::Call { .. }));
        http::send_events(events, &encoder.begin(self.actions.iter().any(is_call)))?;
        for action in &self.actions {
            match action {
                Action::Sleep(duration) => {
                    wait(*duration, stop, || false)?;
                }
                Action::WaitFor(file) => {
                    // Said aloud, because a failed reply would only be retried.
                    if !wait(WAIT_DEADLINE, stop, || file.exists())? {
                        let text = format!("The script gave up waiting for {}.", file.display());
                        http::send_events(events, &encoder.emit(&Output::Text(text)))?;
                        break;
                    }
                }
                Action::Emit(output) => http::send_events(events, &encoder.emit(output))?,
                Action::Fail(error) => return http::send_events(events, &encoder.end(Some(error))),
            }
        }
        http::send_events(events, &encoder.end(None))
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
