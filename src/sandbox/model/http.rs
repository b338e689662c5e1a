//! As much HTTP/1.1 as the harnesses use: one request a connection, and unbuffered events.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const MAX_HEAD_BYTES: u64 = 64 * 1024;
const MAX_HEADERS: usize = 128;

pub(super) type Headers = BTreeMap<String, String>;

/// A request without its body.
pub(super) struct Head {
    pub method: String,
    /// The request's path, without its query string.
    pub path: String,
    pub wants_upgrade: bool,
    pub body_length: u64,
}

impl Head {
    pub(super) fn read(input: &mut impl BufRead) -> Result<Self> {
        let mut bytes = Vec::new();
        let mut input = input.take(MAX_HEAD_BYTES);
        while !bytes.ends_with(b"\n\r\n") && !bytes.ends_with(b"\n\n") {
            let count = input.read_until(b'\n', &mut bytes)?;
            ensure!(count > 0, "the request's head is cut short or too long");
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&bytes).context("the request is not HTTP")?;
        let header = |name: &str| {
            let found =
                request.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
            found.map(|header| String::from_utf8_lossy(header.value))
        };
        ensure!(header("transfer-encoding").is_none(), "a body needs a content-length");
        let target = request.path.context("the request has no path")?;
        Ok(Self {
            method: request.method.unwrap_or_default().to_owned(),
            path: target.split_once('?').map_or(target, |(path, _)| path).to_owned(),
            wants_upgrade: header("upgrade").is_some(),
            body_length: header("content-length")
                .map_or(Ok(0), |length| length.parse())
                .context("the content-length is not a number")?,
        })
    }

    /// Reads the whole body and keeps at most `limit` bytes of it.
    pub(super) fn read_body(&self, input: &mut impl Read, limit: u64) -> io::Result<Vec<u8>> {
        let mut body = input.take(self.body_length);
        let mut kept = Vec::new();
        body.by_ref().take(limit).read_to_end(&mut kept)?;
        // Closing with unread input resets the connection, and the client loses our answer.
        io::copy(&mut body, &mut io::sink())?;
        match body.limit() {
            0 => Ok(kept),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}

pub(super) fn send_status(output: &mut impl Write, status: u16) -> io::Result<()> {
    send_head(output, status, "content-length: 0", &Headers::new())
}

pub(super) fn send_json(
    output: &mut impl Write,
    status: u16,
    headers: &Headers,
    body: &Value,
) -> io::Result<()> {
    let body = body.to_string();
    let framing = format!("content-type: application/json\r\ncontent-length: {}", body.len());
    send_head(output, status, &framing, headers)?;
    output.write_all(body.as_bytes())
}

/// Starts a stream of server-sent events, which ends when the connection closes.
pub(super) fn start_events(output: &mut impl Write, headers: &Headers) -> io::Result<()> {
    send_head(output, 200, "content-type: text/event-stream", headers)
}

/// Sends events, each named after its `type` if it has one. A string is sent as it is.
pub(super) fn send_events(output: &mut impl Write, events: &[Value]) -> io::Result<()> {
    for event in events {
        let text = match (event["type"].as_str(), event.as_str()) {
            (Some(name), _) => format!("event: {name}\ndata: {event}\n\n"),
            (None, Some(text)) => format!("data: {text}\n\n"),
            (None, None) => format!("data: {event}\n\n"),
        };
        output.write_all(text.as_bytes())?;
    }
    Ok(())
}

fn send_head(
    output: &mut impl Write,
    status: u16,
    framing: &str,
    headers: &Headers,
) -> io::Result<()> {
    let reason = if status == 200 { "OK" } else { "Refused" };
    let mut head = format!("HTTP/1.1 {status} {reason}\r\nconnection: close\r\n{framing}\r\n");
    for (name, value) in headers {
        head.extend([name, ": ", value, "\r\n"]);
    }
    head.push_str("\r\n");
    output.write_all(head.as_bytes())
}
