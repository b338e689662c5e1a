//! The model as a client sees it, over HTTP.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::api::Api;
use super::{Model, Step};
use crate::conversation::tokens_in_json;

const DEADLINE: Duration = Duration::from_secs(20);
const PATHS: [&str; 2] = ["/v1/messages?beta=true", "/v1/responses"];

struct Fixture {
    model: Model,
    folder: TempDir,
}

/// A response that is still arriving.
struct Response(BufReader<TcpStream>);

impl Fixture {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { model: Model::start(folder.path()).unwrap(), folder }
    }

    fn write(&self, path: &str, content: &str) {
        fs::write(self.folder.path().join(path), content).unwrap();
    }

    fn send(&self, request: &str) -> Response {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.model.port())).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        Response(BufReader::new(stream))
    }

    fn post(&self, path: &str, body: &str) -> Response {
        self.send(&format!("POST {path} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len()))
    }

    fn ask(&self, path: &str, prompt: &str) -> Response {
        self.post(path, &body(prompt).to_string())
    }
}

impl Response {
    fn skip_to(&mut self, text: &str) {
        assert!((&mut self.0).lines().any(|line| line.unwrap().contains(text)), "no {text}");
    }

    fn rest(mut self) -> String {
        let mut text = String::new();
        self.0.read_to_string(&mut text).unwrap();
        text
    }

    fn expect(self, status: u16, text: &str) {
        let response = self.rest();
        assert!(response.starts_with(&format!("HTTP/1.1 {status} ")), "{response}");
        assert!(response.contains(text), "no {text} in {response}");
    }
}

/// A body that both APIs accept.
fn body(prompt: &str) -> Value {
    let history = json!([{"role": "user", "content": prompt}]);
    json!({"model": "m", "stream": true, "tools": [{}], "messages": history, "input": history})
}

#[test]
fn requests_are_answered_and_saved_in_order() {
    let fixture = Fixture::new();
    fixture.ask(PATHS[0], "one").expect(200, "reply 1 (Messages API)");
    fixture.write("quiet", "");
    fixture.ask(PATHS[1], "two").expect(200, "REPLY-2.");

    let saved = fs::read(fixture.folder.path().join("requests/0001.json")).unwrap();
    let expected = json!({
        "api": "messages", "side": false, "broken_rules": [],
        "history": [{"kind": "user", "text": "one"}], "body": body("one"),
        "usage": {"input": tokens_in_json(&body("one")), "cache_read": 0, "cache_write": 0},
    });
    assert_eq!(serde_json::from_slice::<Value>(&saved).unwrap(), expected);
    let requests = fixture.model.requests().unwrap();
    assert_eq!(requests[1].api, Api::Responses);
    assert_eq!(requests[1].history, [Step::User { text: "two".into() }]);
}

#[test]
fn a_restarted_model_keeps_the_earlier_requests() {
    let mut fixture = Fixture::new();
    fixture.ask(PATHS[0], "#quiet").expect(200, "REPLY-1.");
    fixture.model = Model::start(fixture.folder.path()).unwrap();
    fixture.ask(PATHS[0], "#quiet").expect(200, "REPLY-2.");
}

#[test]
fn a_held_reply_streams_its_start_and_blocks_nobody() {
    for path in PATHS {
        let fixture = Fixture::new();
        fixture.write(
            "scripts/hold.json",
            r#"[[{"text": "early"}, {"wait_for": "go"}, {"text": "late"}]]"#,
        );
        let mut held = fixture.ask(path, "#do:hold");
        held.skip_to("early");
        fixture.ask(path, "#quiet").expect(200, "REPLY-2.");
        fixture.write("go", "");
        held.skip_to("late");
    }
}

#[test]
fn dropping_the_model_ends_held_replies_and_idle_connections() {
    let fixture = Fixture::new();
    fixture.write(
        "scripts/hold.json",
        r#"[[{"text": "early"}, {"wait_for": "go"}, {"text": "late"}]]"#,
    );
    let _idle = fixture.send("");
    let mut held = fixture.ask(PATHS[0], "#do:hold");
    held.skip_to("early");
    let start = Instant::now();
    drop(fixture);
    assert!(start.elapsed() < DEADLINE);
    assert!(!held.rest().contains("late"));
}

#[test]
fn a_script_sets_the_status_headers_usage_and_failure() {
    let fixture = Fixture::new();
    fixture.write(
        "scripts/limit.json",
        r#"[[{"status": 429, "headers": {"x-left": "0"}, "body": {"a": 1}}]]"#,
    );
    fixture.write("scripts/fail.json", r#"[[{"input_tokens": 777}, {"fail": {"code": "busy"}}]]"#);
    for path in PATHS {
        fixture.ask(path, "#do:limit").expect(429, "x-left: 0\r\n\r\n{\"a\":1}");
        fixture.ask(path, "#do:fail").expect(200, r#""error":{"code":"busy"}"#);
        fixture.ask(path, "#do:fail").expect(200, r#""input_tokens":777"#);
    }
}

#[test]
fn a_request_without_tools_is_a_side_request_and_need_not_stream() {
    let fixture = Fixture::new();
    let body = json!({"messages": [{"role": "user", "content": "Name this: #do:absent"}]});
    let content = r#""content":[{"type":"text","text":"Scripted conversation"}]"#;
    fixture.post(PATHS[0], &body.to_string()).expect(200, content);
    assert!(fixture.model.requests().unwrap()[0].side);
}

#[test]
fn a_bad_body_is_refused_and_saved_with_the_reason() {
    let cases = [
        ("not JSON", String::new()),
        ("not JSON", "[".repeat(10_000)),
        ("malformed", "7".into()),
        ("malformed", r#"{"messages": [null], "input": [null]}"#.into()),
        ("malformed", body("hi").to_string().replace(r#""hi""#, r#"[{"text": 1}]"#)),
        ("lone surrogate", body("HALF").to_string().replace("HALF", r"\ud83d")),
        ("over 32 MB", " ".repeat(33_000_000)),
    ];
    let fixture = Fixture::new();
    for (reason, body) in &cases {
        for path in PATHS {
            fixture.post(path, body).expect(400, reason);
            let saved = fixture.model.requests().unwrap().pop().unwrap();
            assert!(saved.broken_rules[0].contains(reason), "{saved:?}");
        }
    }
}

#[test]
fn other_requests_get_a_status_and_are_not_saved() {
    let fixture = Fixture::new();
    let own = format!("127.0.0.1:{}", fixture.model.port());
    let cases = [
        (403, format!("CONNECT {own} HTTP/1.1")),
        (403, format!("POST http://{own}/v1/messages HTTP/1.1")),
        (426, "GET /v1/responses HTTP/1.1\r\nUpgrade: websocket".into()),
        (404, "GET /v1/models HTTP/1.1".into()),
        (200, "HEAD / HTTP/1.1".into()),
        (200, "POST /v1/messages/count_tokens HTTP/1.1".into()),
        (400, "POST /v1/messages HTTP/1.1\r\nContent-Length: many".into()),
        (400, "hello".into()),
    ];
    for (status, head) in cases {
        fixture.send(&format!("{head}\r\n\r\n")).expect(status, "");
    }
    assert_eq!(fixture.model.requests().unwrap(), []);
}
