//! Stand-ins for the harnesses, for tests of faults and of the terminal that need no real one.

use std::fs;
use std::ops::Deref;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::pty::Terminal;
use crate::world::{TANDEM, World, append};

pub struct Fake {
    pub world: World,
    _folder: TempDir,
}

impl Deref for Fake {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Fake {
    /// A home with both harnesses installed, and no session.
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let home = root.join("home");
        let project = root.join("project");
        for path in [&home.join("bin"), &project] {
            fs::create_dir_all(path).unwrap();
        }
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/fake-harness.sh");
        for (name, version) in [("claude", "2.1.358 (Claude Code)"), ("codex", "codex-cli 0.177.3")]
        {
            std::os::unix::fs::symlink(&script, home.join("bin").join(name)).unwrap();
            fs::write(home.join(format!("{name}.version")), version).unwrap();
        }
        let env = [
            ("HOME", home.display().to_string()),
            ("PATH", format!("{}/bin:/usr/bin:/bin", home.display())),
            ("TERM", "xterm-256color".to_owned()),
        ];
        Self {
            world: World { env: env.map(|(name, value)| (name.to_owned(), value)).into(), project },
            _folder: folder,
        }
    }

    pub fn paired() -> Self {
        let fake = Self::new();
        fake.tandem(&["new"]);
        fake
    }

    pub fn terminal(&self, args: &[&str]) -> Terminal {
        Terminal::spawn(self.command(TANDEM, args))
    }

    /// Appends payloads to Codex's rollout, numbered as Codex would.
    pub fn codex_writes(&self, payloads: &[(&str, Value)]) {
        let path = self.native_file("codex");
        let mut ordinal = records(&path).last().unwrap()["ordinal"].as_u64();
        let line = |(kind, payload): &(&str, Value)| {
            ordinal = ordinal.map(|last| last + 1);
            format!("{}\n", json!({ "ordinal": ordinal, "type": kind, "payload": payload }))
        };
        append(&path, payloads.iter().map(line).collect::<String>());
    }

    /// A whole turn, whose answer is `re: ` and the prompt.
    pub fn turn(&self, harness: &str, text: &str) {
        let reply = format!("re: {text}");
        if harness == "claude" {
            return self.claude_writes(&[prompt(text), answer(&reply)]);
        }
        let turn_id = uuid::Uuid::new_v4().to_string();
        let message = |role, kind, text| json!({ "type": "message", "role": role, "content": [{ "type": kind, "text": text }] });
        self.codex_writes(&[
            ("event_msg", json!({ "type": "task_started", "turn_id": turn_id })),
            ("response_item", message("user", "input_text", text)),
            ("event_msg", json!({ "type": "user_message", "message": text })),
            ("event_msg", json!({ "type": "agent_message", "message": reply })),
            ("response_item", message("assistant", "output_text", &reply)),
            ("event_msg", json!({ "type": "task_complete", "turn_id": turn_id })),
        ]);
    }

    /// What the harness would send to its model, a line for each message, call and result.
    pub fn history(&self, harness: &str) -> Vec<String> {
        let path = self.native_file(harness);
        if harness == "claude" { claude_history(&path) } else { codex_history(&path) }
    }
}

impl World {
    /// Appends records to Claude's transcript, chained as Claude would.
    pub fn claude_writes(&self, records: &[Value]) {
        let path = self.native_file("claude");
        let leaf = loaded_by_claude(&path).last().map(|record| record["uuid"].clone());
        append(&path, chained(leaf.unwrap_or_default(), records));
    }
}

pub fn prompt(text: &str) -> Value {
    json!({ "type": "user", "message": { "role": "user", "content": text } })
}

fn reply(block: Value, stop_reason: &str) -> Value {
    json!({ "type": "assistant", "message": { "id": "msg", "role": "assistant", "model": "a-model",
        "content": [block], "stop_reason": stop_reason } })
}

pub fn answer(text: &str) -> Value {
    reply(json!({ "type": "text", "text": text }), "end_turn")
}

pub fn call(id: &str, name: &str, input: Value) -> Value {
    reply(json!({ "type": "tool_use", "id": id, "name": name, "input": input }), "tool_use")
}

pub fn bash(id: &str) -> Value {
    call(id, "Bash", json!({ "command": id }))
}

pub fn result(id: &str, text: &str) -> Value {
    json!({ "type": "user", "message": { "role": "user",
        "content": [{ "type": "tool_result", "tool_use_id": id, "content": text }] } })
}

/// The records as lines, each the child of the one before.
pub fn chained(mut parent: Value, records: &[Value]) -> String {
    let line = |record: &Value| {
        let mut record = record.clone();
        record["uuid"] = json!(uuid::Uuid::new_v4().to_string());
        record["parentUuid"] = std::mem::replace(&mut parent, record["uuid"].clone());
        format!("{record}\n")
    };
    records.iter().map(line).collect()
}

pub fn records(path: &Path) -> Vec<Value> {
    let bytes = fs::read(path).unwrap_or_default();
    String::from_utf8_lossy(&bytes)
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect()
}

/// The chain of records that ends in the last childless one, or in the one that a `last-prompt` names.
pub fn loaded_by_claude(path: &Path) -> Vec<Value> {
    let records = records(path);
    let has_child = |uuid: &Value| {
        records.iter().any(|other| other["parentUuid"] == *uuid && other["type"] != "progress")
    };
    let is_end = |record: &&Value| {
        record["type"] != "progress" && (record["uuid"].is_null() || !has_child(&record["uuid"]))
    };
    let mut next = records
        .iter()
        .rev()
        .filter(is_end)
        .find_map(|record| record["leafUuid"].as_str().or(record["uuid"].as_str()));
    let mut chain: Vec<Value> = Vec::new();
    while let Some(record) =
        next.and_then(|uuid| records.iter().rfind(|record| record["uuid"] == uuid))
    {
        next = record["parentUuid"].as_str();
        chain.push(record.clone());
    }
    chain.reverse();
    chain
}

fn claude_history(path: &Path) -> Vec<String> {
    let line = |block: &Value| match block["type"].as_str().unwrap() {
        "text" => block["text"].as_str().unwrap().to_owned(),
        "tool_use" => format!("call {}", block["name"].as_str().unwrap()),
        "tool_result" => format!("result {}", block["content"].as_str().unwrap()),
        other => other.to_owned(),
    };
    let lines = |record: Value| match &record["message"]["content"] {
        Value::String(text) => vec![text.clone()],
        blocks => blocks.as_array().into_iter().flatten().map(line).collect(),
    };
    let is_sent = |record: &Value| record["isApiErrorMessage"] != true;
    loaded_by_claude(path).into_iter().filter(is_sent).flat_map(lines).collect()
}

fn codex_history(path: &Path) -> Vec<String> {
    let mut items: Vec<Value> = Vec::new();
    for record in records(path) {
        let payload = &record["payload"];
        match record["type"].as_str().unwrap() {
            "response_item" if payload["role"] != "developer" => items.push(payload.clone()),
            "compacted" => items = payload["replacement_history"].as_array().unwrap().clone(),
            _ => {
                for _ in 0..payload["num_turns"].as_u64().unwrap_or(0) {
                    items.truncate(items.iter().rposition(|item| item["role"] == "user").unwrap());
                }
            }
        }
    }
    let line = |item: &Value| match (item["name"].as_str(), item["output"].as_str()) {
        (Some(name), _) => format!("call {name}"),
        (_, Some(output)) => format!("result {}", output.rsplit("Output:\n").next().unwrap()),
        _ => item["content"][0]["text"].as_str().unwrap().to_owned(),
    };
    items.iter().map(line).collect()
}

/// The lines without their `[via …]` tags.
pub fn untagged(history: Vec<String>) -> Vec<String> {
    let untag =
        |line: String| line.replacen("[via claude-code] ", "", 1).replacen("[via codex] ", "", 1);
    history.into_iter().map(untag).collect()
}

/// The history that [`Fake::turn`] makes of these prompts.
pub fn turns(prompts: &[impl AsRef<str>]) -> Vec<String> {
    prompts
        .iter()
        .flat_map(|prompt| [prompt.as_ref().to_owned(), format!("re: {}", prompt.as_ref())])
        .collect()
}
