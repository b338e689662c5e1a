//! An editor that speaks the Agent Client Protocol to `tandem acp` by hand.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::world::{TANDEM, World};

pub struct Editor {
    pub agent: Child,
    lines: Receiver<String>,
    project: PathBuf,
    /// Every message from tandem that was not awaited.
    pub passed: Vec<Value>,
    /// The kind of the option with which a request for permission is answered.
    pub permits: &'static str,
    /// The answer to `initialize`.
    pub introduction: Value,
    last_id: u64,
}

impl Editor {
    pub fn of(world: &World) -> Self {
        Self::start(world.command(TANDEM, &["acp"]))
    }

    pub fn start(mut command: Command) -> Self {
        let project = command.get_current_dir().unwrap().to_owned();
        let mut agent = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (sender, lines) = channel();
        let stdout = BufReader::new(agent.stdout.take().unwrap());
        std::thread::spawn(move || stdout.lines().try_for_each(|line| sender.send(line.unwrap())));
        let mut editor = Self {
            agent,
            lines,
            project,
            passed: Vec::new(),
            permits: "allow_once",
            introduction: Value::Null,
            last_id: 0,
        };
        let params = json!({ "protocolVersion": 1, "clientCapabilities": {} });
        editor.introduction = editor.call("initialize", params).unwrap();
        editor
    }

    pub fn write(&mut self, line: &str) {
        writeln!(self.agent.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(&json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string());
    }

    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        self.write(&request.to_string());
        id
    }

    pub fn reply(&mut self, request: &Value, result: Value) {
        self.write(&json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }).to_string());
    }

    /// The first such message, which may have passed already. Other requests for permission are
    /// answered meanwhile.
    #[track_caller]
    pub fn expect(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(at) = self.passed.iter().position(&is_wanted) {
            return self.passed.remove(at);
        }
        loop {
            let Ok(line) = self.lines.recv_timeout(Duration::from_secs(120)) else {
                panic!("tandem says no more, after {:#?}", self.passed.last_chunk::<3>());
            };
            let message: Value = serde_json::from_str(&line).unwrap();
            if is_wanted(&message) {
                return message;
            }
            if message["method"] == "session/request_permission" {
                let options = message["params"]["options"].as_array().unwrap();
                let option = options.iter().find(|it| it["kind"] == self.permits).unwrap();
                let outcome = json!({ "outcome": "selected", "optionId": option["optionId"] });
                self.reply(&message, json!({ "outcome": outcome }));
            }
            self.passed.push(message);
        }
    }

    /// The request's result, or else its error.
    #[track_caller]
    pub fn outcome(&mut self, id: u64) -> Result<Value, Value> {
        let mut answer = self.expect(|it| it["id"] == id && it.get("method").is_none());
        match answer["error"].take() {
            Value::Null => Ok(answer["result"].take()),
            error => Err(error),
        }
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        let id = self.request(method, params);
        self.outcome(id)
    }

    /// `method` is `session/new`, which takes no session, or `session/load` or `session/resume`.
    #[track_caller]
    pub fn open(&mut self, method: &str, session: Option<&str>) -> Result<Value, Value> {
        let mut params = json!({ "cwd": self.project, "mcpServers": [] });
        if let Some(session) = session {
            params["sessionId"] = json!(session);
        }
        self.call(method, params)
    }

    /// Returns the session's id.
    #[track_caller]
    pub fn new_thread(&mut self) -> String {
        self.open("session/new", None).unwrap()["sessionId"].as_str().unwrap().to_owned()
    }

    pub fn begin(&mut self, session: &str, text: &str) -> u64 {
        let blocks = json!([{ "type": "text", "text": text }]);
        self.request("session/prompt", json!({ "sessionId": session, "prompt": blocks }))
    }

    /// Returns the reason why the turn has stopped, or else the error's message.
    #[track_caller]
    pub fn prompt(&mut self, session: &str, text: &str) -> Result<String, String> {
        let id = self.begin(session, text);
        match self.outcome(id) {
            Ok(result) => Ok(result["stopReason"].as_str().unwrap().to_owned()),
            Err(error) => Err(error["message"].as_str().unwrap().to_owned()),
        }
    }

    /// Takes a turn, which must end well.
    #[track_caller]
    pub fn say(&mut self, session: &str, text: &str) {
        assert_eq!(self.prompt(session, text).as_deref(), Ok("end_turn"), "{}", self.said());
    }

    /// Sets a config option, and returns them all.
    #[track_caller]
    pub fn choose(&mut self, session: &str, option: &str, value: &str) -> Value {
        let params = json!({ "sessionId": session, "configId": option, "value": value });
        self.call("session/set_config_option", params).unwrap()
    }

    /// The updates of one kind that have passed.
    pub fn updates(&self, kind: &str) -> Vec<&Value> {
        let updates = self.passed.iter().map(|message| &message["params"]["update"]);
        updates.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    /// All that has passed as the agent's words.
    pub fn said(&self) -> String {
        let chunks = self.updates("agent_message_chunk").into_iter();
        chunks.filter_map(|chunk| chunk["content"]["text"].as_str()).collect()
    }

    pub fn permission_requests(&self) -> usize {
        self.passed.iter().filter(|it| it["method"] == "session/request_permission").count()
    }
}

impl Drop for Editor {
    /// Waiting closes tandem's input.
    fn drop(&mut self) {
        let _ = self.agent.wait();
    }
}

/// The value of a config option, in an answer or an update that lists them.
pub fn value_of<'a>(listing: &'a Value, option: &str) -> &'a str {
    let options = listing["configOptions"].as_array().unwrap();
    options.iter().find(|it| it["id"] == option).unwrap()["currentValue"].as_str().unwrap()
}
