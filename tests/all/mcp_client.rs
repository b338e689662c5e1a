//! A client of `tandem mcp` that speaks the protocol by hand.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::world::{TANDEM, World};

pub struct Client {
    pub server: Child,
    lines: Receiver<String>,
    /// What came while something else was awaited.
    pub passed: Vec<Value>,
    last_id: u64,
}

impl Client {
    pub fn of(world: &World) -> Self {
        let mut client = Self::start(world.command(TANDEM, &["mcp"]));
        client.initialize("2025-06-18");
        client
    }

    pub fn start(mut command: Command) -> Self {
        let pipes = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut server = pipes.spawn().unwrap();
        let (sender, lines) = channel();
        let stdout = BufReader::new(server.stdout.take().unwrap());
        std::thread::spawn(move || stdout.lines().try_for_each(|line| sender.send(line.unwrap())));
        Self { server, lines, passed: Vec::new(), last_id: 0 }
    }

    pub fn initialize(&mut self, version: &str) -> Value {
        let client = json!({ "name": "by-hand", "version": "1.2" });
        let params =
            json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": client });
        let id = self.request("initialize", params);
        let result = self.response(id)["result"].take();
        self.notify("notifications/initialized", json!({}));
        result
    }

    pub fn write(&mut self, line: &[u8]) {
        self.server.stdin.as_ref().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(
            json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string().as_bytes(),
        );
    }

    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let request =
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params });
        self.write(request.to_string().as_bytes());
        self.last_id
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.expect(|message| message["id"] == id)
    }

    /// The first such message, which may have passed already.
    #[track_caller]
    pub fn expect(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(at) = self.passed.iter().position(&is_wanted) {
                return self.passed.remove(at);
            }
            let line = self.lines.recv_timeout(Duration::from_secs(90)).expect("a response");
            self.passed.push(serde_json::from_str(&line).expect("only the protocol on stdout"));
        }
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        let meta = json!({ "progressToken": "progress" });
        self.request("tools/call", json!({ "name": tool, "arguments": arguments, "_meta": meta }))
    }

    /// A tool's result, or the text of its error.
    #[track_caller]
    pub fn outcome(&mut self, id: u64) -> Result<Value, String> {
        let result = self.response(id)["result"].take();
        let text = result["content"][0]["text"].as_str().unwrap();
        if result["isError"] == true {
            Err(text.to_owned())
        } else {
            Ok(serde_json::from_str(text).unwrap())
        }
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<Value, String> {
        let id = self.begin(tool, arguments);
        self.outcome(id)
    }

    /// Closes its stdin, and returns its stderr once it has exited well.
    pub fn finish(mut self) -> String {
        drop(self.server.stdin.take());
        let mut logged = String::new();
        self.server.stderr.take().unwrap().read_to_string(&mut logged).unwrap();
        assert!(self.server.wait().unwrap().success(), "{logged}");
        logged
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        let _ = self.server.wait();
    }
}
