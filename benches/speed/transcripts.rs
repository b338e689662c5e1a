//! Generates transcripts like those of real work: about 50 KB a turn, mostly tool output that
//! the harness records twice, with escapes and text in several scripts.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use serde_json::{Value, json};

const WORDS: &str = "let fn match return self cursor offset buffer parse error value index => { } (); &mut the a of \
    test passed src/main.rs 42 Ok(()) Result<T> for in if else impl struct pub use mod where type \
    \"quoted\" back\\slash größe 日本語 → 🙂";

/// A harness compacts after this many generated turns, which are about 170,000 tokens.
const TURNS_BETWEEN_COMPACTIONS: usize = 25;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// As a real transcript of this length is.
    Compacted,
    Uncut,
}

impl Shape {
    fn compacts_before(self, turn: usize) -> bool {
        self == Self::Compacted && turn.is_multiple_of(TURNS_BETWEEN_COMPACTIONS)
    }

    /// How many of this many turns come after the last compaction.
    pub fn last_stretch(self, turns: usize) -> usize {
        (1..=turns)
            .rev()
            .position(|turn| self.compacts_before(turn))
            .map_or(turns, |later| later + 1)
    }
}

/// Deterministic filler.
struct Filler {
    state: u64,
    lines: Vec<String>,
}

impl Filler {
    fn new() -> Self {
        let words: Vec<&str> = WORDS.split_whitespace().collect();
        let mut filler = Self { state: 1, lines: Vec::new() };
        // The smaller of two draws favours the plain words at the start.
        let mut word = || words[filler.below(words.len()).min(filler.below(words.len()))];
        let lines = (0..4000)
            .map(|line| (0..3 + line % 12).map(|_| word()).collect::<Vec<_>>().join(" "))
            .collect();
        Self { lines, ..filler }
    }

    fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.state >> 33) as usize % limit
    }

    fn text(&mut self, bytes: usize) -> String {
        let mut text = String::new();
        while text.len() < bytes {
            let line = self.below(self.lines.len());
            text.extend([&self.lines[line], "\n"]);
        }
        text
    }

    /// Mostly short, sometimes long.
    fn output(&mut self) -> String {
        let bytes = 200 + self.below(130) * self.below(130);
        self.text(bytes)
    }
}

fn append_to(path: &Path) -> BufWriter<std::fs::File> {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    BufWriter::new(std::fs::OpenOptions::new().append(true).create(true).open(path).unwrap())
}

/// Appends turns to a Claude Code transcript until it has grown by `bytes`. Returns how many.
pub fn claude(path: &Path, cwd: &Path, bytes: usize, shape: Shape) -> usize {
    let (mut file, mut filler) = (append_to(path), Filler::new());
    let (mut written, mut turns, mut parent) = (0, 0, Value::Null);
    let session = path.file_stem().unwrap().to_str();
    while written < bytes {
        turns += 1;
        let mut records = Vec::new();
        if shape.compacts_before(turns) {
            records = claude_compaction(&mut filler, parent.take());
        }
        records.extend(claude_turn(&mut filler, turns));
        for mut record in records {
            let uuid = json!(uuid::Uuid::new_v4().to_string());
            let common = json!({ "parentUuid": std::mem::replace(&mut parent, uuid.clone()), "uuid": uuid,
                "isSidechain": false, "timestamp": "2026-01-01T00:00:00.000Z", "userType": "external",
                "entrypoint": "cli", "cwd": cwd, "sessionId": session, "version": "2.1.358", "gitBranch": "main" });
            record.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
            let line = format!("{record}\n");
            written += line.len();
            file.write_all(line.as_bytes()).unwrap();
        }
    }
    file.into_inner().unwrap().sync_all().unwrap();
    turns
}

fn claude_compaction(filler: &mut Filler, last: Value) -> Vec<Value> {
    let summary = json!({ "role": "user", "content": filler.text(12_000) });
    vec![
        json!({ "type": "system", "subtype": "compact_boundary", "logicalParentUuid": last,
                "compactMetadata": { "trigger": "auto", "preTokens": 170_000 } }),
        json!({ "type": "user", "message": summary, "isCompactSummary": true }),
    ]
}

fn claude_turn(filler: &mut Filler, turn: usize) -> Vec<Value> {
    let reply = |step: usize, block: Value, stop: &str| {
        json!({ "type": "assistant", "message": { "id": format!("msg_{turn}_{step}"), "type": "message",
            "role": "assistant", "model": "a-model", "content": [block], "stop_reason": stop,
            "usage": { "input_tokens": 50_000, "cache_read_input_tokens": 0, "output_tokens": 300 } } })
    };
    let mut records = vec![
        json!({ "type": "user", "message": { "role": "user", "content": format!("PROMPT-{turn}. {}", filler.text(200)) } }),
        reply(
            0,
            json!({ "type": "thinking", "thinking": filler.text(900), "signature": "c2ln" }),
            "tool_use",
        ),
    ];
    for step in 0..3 + filler.below(4) {
        let (id, path, body) = (
            format!("toolu_{turn}_{step}"),
            format!("/src/m{}.rs", filler.below(60)),
            filler.output(),
        );
        let (name, input, shown, detail) = match filler.below(11) {
            0..4 => (
                "Bash",
                json!({ "command": "cargo test" }),
                body.clone(),
                json!({ "stdout": body, "stderr": "" }),
            ),
            4..8 => (
                "Read",
                json!({ "file_path": path }),
                body.clone(),
                json!({ "type": "text", "file": { "content": body } }),
            ),
            8..10 => {
                let patch = json!([{ "oldStart": 1, "newStart": 1, "lines": ["-old line", "+new line", " kept"] }]);
                let input = json!({ "file_path": path, "old_string": "old", "new_string": "new" });
                (
                    "Edit",
                    input,
                    "Updated.".to_owned(),
                    json!({ "originalFile": body, "structuredPatch": patch }),
                )
            }
            _ => (
                "Write",
                json!({ "file_path": path, "content": body }),
                "Created.".to_owned(),
                json!({ "content": body }),
            ),
        };
        records.push(reply(
            step,
            json!({ "type": "tool_use", "id": id, "name": name, "input": input }),
            "tool_use",
        ));
        let result = json!({ "type": "tool_result", "tool_use_id": id, "content": shown });
        records.push(json!({ "type": "user", "message": { "role": "user", "content": [result] }, "toolUseResult": detail }));
    }
    records.push(reply(
        9,
        json!({ "type": "text", "text": format!("ANSWER-{turn}. {}", filler.text(700)) }),
        "end_turn",
    ));
    records.push(json!({ "type": "system", "subtype": "turn_duration", "durationMs": 9000 }));
    records
}

/// Appends code-mode turns to a paginated rollout until it has grown by `bytes`. Returns how many.
pub fn codex(path: &Path, cwd: &Path, bytes: usize, shape: Shape) -> usize {
    let mut ordinal = std::fs::read_to_string(path).unwrap().lines().count();
    let (mut file, mut filler) = (append_to(path), Filler::new());
    let (mut written, mut turns) = (0, 0);
    while written < bytes {
        turns += 1;
        let mut records = Vec::new();
        if shape.compacts_before(turns) {
            let summary = json!({ "message": filler.text(12_000), "replacement_history": [] });
            records.push(("compacted", summary));
        }
        records.extend(codex_turn(&mut filler, turns, cwd));
        for (kind, payload) in records {
            let record = json!({ "timestamp": "2026-01-01T00:00:00.000Z", "ordinal": ordinal, "type": kind, "payload": payload });
            let line = format!("{record}\n");
            (written, ordinal) = (written + line.len(), ordinal + 1);
            file.write_all(line.as_bytes()).unwrap();
        }
    }
    file.into_inner().unwrap().sync_all().unwrap();
    turns
}

fn codex_turn(filler: &mut Filler, turn: usize, cwd: &Path) -> Vec<(&'static str, Value)> {
    let id = uuid::Uuid::new_v4().to_string();
    let shown = |item: Value| {
        ("event_msg", json!({ "type": "item_completed", "turn_id": id, "item": item }))
    };
    let said = |role, kind, text: &str| {
        (
            "response_item",
            json!({ "type": "message", "role": role, "content": [{ "type": kind, "text": text }] }),
        )
    };
    let (prompt, answer) = (
        format!("PROMPT-{turn}. {}", filler.text(200)),
        format!("ANSWER-{turn}. {}", filler.text(700)),
    );
    let mut records = vec![
        ("event_msg", json!({ "type": "task_started", "turn_id": id })),
        said("user", "input_text", &prompt),
        shown(
            json!({ "type": "UserMessage", "id": "u", "content": [{ "type": "text", "text": prompt }] }),
        ),
        (
            "response_item",
            json!({ "type": "reasoning", "summary": [], "encrypted_content": "QUJD".repeat(300) }),
        ),
    ];
    for step in 0..3 + filler.below(4) {
        let (call, body) = (format!("call_{turn}_{step}"), filler.output());
        let (script, item, printed) = if filler.below(4) > 0 {
            let item = json!({ "type": "CommandExecution", "id": format!("exec-{call}"), "status": "completed",
                "command": ["/bin/bash", "-lc", "cargo test"], "cwd": format!("file://{}", cwd.display()),
                "aggregated_output": body, "exit_code": 0 });
            (
                "text((await tools.exec_command({cmd: \"cargo test\"})).output);".to_owned(),
                item,
                body,
            )
        } else {
            let patch = format!(
                "*** Begin Patch\n*** Add File: m.rs\n+{}\n*** End Patch",
                body.replace('\n', "\n+")
            );
            let changes = json!({ "/src/m.rs": { "type": "add", "content": body } });
            let item = json!({ "type": "FileChange", "id": format!("exec-{call}"), "status": "completed", "changes": changes });
            (format!("text(await tools.apply_patch({}));", json!(patch)), item, "{}".to_owned())
        };
        let output = ["Script completed\nWall time 0.2 seconds\nOutput:\n", &printed]
            .map(|text| json!({ "type": "input_text", "text": text }));
        let usage = json!({ "last_token_usage": { "input_tokens": 50_000, "total_tokens": 50_300 }, "model_context_window": 258_400 });
        records.extend([
            ("response_item", json!({ "type": "custom_tool_call", "call_id": call, "name": "exec", "input": script })),
            shown(item),
            ("response_item", json!({ "type": "custom_tool_call_output", "call_id": call, "output": output })),
            ("event_msg", json!({ "type": "token_count", "info": usage })),
        ]);
    }
    records.extend([
        shown(json!({ "type": "AgentMessage", "id": "a", "content": [{ "type": "Text", "text": answer }], "phase": "final_answer" })),
        said("assistant", "output_text", &answer),
        ("event_msg", json!({ "type": "task_complete", "turn_id": id })),
    ]);
    records
}

/// How many generated prompts a transcript of either kind gives to its model.
pub fn prompts_in(path: &Path) -> usize {
    let lines = BufReader::new(std::fs::File::open(path).unwrap()).lines().map(Result::unwrap);
    lines.filter(|line| line.contains("PROMPT-") && line.contains("\"role\"")).count()
}
