//! Generates a Claude Code session that is shaped like long real ones.
//!
//! Results are about 70% of its words: reads 47, commands 16 and searches 9. Arguments are 23%, most
//! of them edits', and answers and prompts the rest. A third of the results hold nine tenths of the
//! results' words. The same size always gives the same words.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::world::World;

/// The median history of the real sessions, 77,000 tokens, in turns.
pub const USUAL_TURNS: usize = 8;
const WORDS: &str = "let match return self cursor offset buffer parse error value index the of test \
    passed for in if else impl struct pub use mod where type line file read write next first";
const WORDS_IN_LINE: usize = 10;

struct Writer<'a> {
    cwd: &'a Path,
    id: String,
    lines: String,
    parent: Option<String>,
    /// Counts the replies and the calls, for their ids.
    count: usize,
    random: u64,
}

/// A call, and what it has returned.
struct Call {
    tool: &'static str,
    input: Value,
    result: String,
}

/// Writes a session of `turns` turns into Claude's home, and returns its file.
pub fn write(world: &World, turns: usize) -> PathBuf {
    let cwd = &world.project;
    let id = uuid::Uuid::new_v4().to_string();
    let folder = cwd.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let file = world.home().join(format!(".claude/projects/{folder}/{id}.jsonl"));
    let mut writer = Writer { cwd, id, lines: String::new(), parent: None, count: 0, random: 1 };
    (1..=turns).for_each(|number| writer.turn(number));
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, writer.lines).unwrap();
    file
}

/// Codex's script for one reply that runs `count` commands, and then its answer.
pub fn parallel_commands(count: usize) -> Value {
    let run = |number| format!("tools.exec_command({{cmd: 'echo part-{number}', login: false}})");
    let commands = Vec::from_iter((0..count).map(run)).join(", ");
    let script = format!(
        "// @exec: {{\"yield_time_ms\": 120000}}\ntext(JSON.stringify(await Promise.all([{commands}])))"
    );
    json!([[{ "tool": "exec", "input": script }], [{ "text": "All parts ran." }]])
}

impl Writer<'_> {
    fn turn(&mut self, number: usize) {
        let prompt = format!("Step {number}: {}", self.text(4));
        self.record("user", json!({ "role": "user", "content": prompt }));
        let path = |name: &str| self.cwd.join(format!("src/{name}_{number}.rs"));
        let [main, other, new] = ["main", "other", "new"].map(path);

        let searches = [self.search(44), self.search(8)];
        self.reply(3, &searches);
        let reads = [self.read(&main, 185), self.read(&other, 90)];
        self.reply(0, &reads);
        for lines in [24, 18, 12] {
            let input = json!({ "file_path": main, "old_string": self.text(lines),
                "new_string": self.text(lines + 4) });
            let result = format!("The file {} has been updated.", main.display());
            self.reply(0, &[Call { tool: "Edit", input, result }]);
        }
        let input = json!({ "file_path": new, "content": self.text(8) });
        self.reply(2, &[Call { tool: "Write", input, result: "File created.".to_owned() }]);
        for lines in [84, 7, 4] {
            let input = json!({ "command": format!("cargo test -- {}", self.text(1).trim()) });
            let result = self.text(lines);
            self.reply(0, &[Call { tool: "Bash", input, result }]);
        }
        let answer = format!("{}Step {number} is done.", self.text(22));
        self.count += 1;
        self.say(json!({ "type": "text", "text": answer }), "end_turn");
    }

    fn search(&mut self, lines: usize) -> Call {
        let input = json!({ "pattern": self.text(1).trim(), "output_mode": "content" });
        Call { tool: "Grep", input, result: self.text(lines) }
    }

    fn read(&mut self, path: &Path, lines: usize) -> Call {
        Call { tool: "Read", input: json!({ "file_path": path }), result: self.text(lines) }
    }

    /// One reply: a remark of so many lines, and then calls.
    fn reply(&mut self, remark_lines: usize, calls: &[Call]) {
        self.count += 1;
        if remark_lines > 0 {
            let remark = self.text(remark_lines);
            self.say(json!({ "type": "text", "text": remark }), "tool_use");
        }
        let ids = Vec::from_iter((0..calls.len()).map(|nth| format!("toolu_{}_{nth}", self.count)));
        for (call, id) in calls.iter().zip(&ids) {
            let block =
                json!({ "type": "tool_use", "id": id, "name": call.tool, "input": call.input });
            self.say(block, "tool_use");
        }
        for (call, id) in calls.iter().zip(&ids) {
            let block = json!({ "type": "tool_result", "tool_use_id": id, "content": call.result });
            self.record("user", json!({ "role": "user", "content": [block] }));
        }
    }

    fn say(&mut self, block: Value, stop_reason: &str) {
        let message = json!({ "id": format!("msg_{}", self.count), "type": "message",
            "role": "assistant", "model": "claude-opus-5", "content": [block],
            "stop_reason": stop_reason, "usage": { "input_tokens": 0, "output_tokens": 0 } });
        self.record("assistant", message);
    }

    fn record(&mut self, kind: &str, message: Value) {
        let uuid = uuid::Uuid::new_v4().to_string();
        let record = json!({ "type": kind, "uuid": uuid, "parentUuid": self.parent,
            "timestamp": jiff::Timestamp::now(), "cwd": self.cwd, "sessionId": self.id,
            "message": message });
        self.lines += &format!("{record}\n");
        self.parent = Some(uuid);
    }

    fn text(&mut self, lines: usize) -> String {
        let words = Vec::from_iter(WORDS.split_whitespace());
        let mut text = String::new();
        for nth in 1..=lines * WORDS_IN_LINE {
            self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            text += words[(self.random >> 33) as usize % words.len()];
            text.push(if nth % WORDS_IN_LINE == 0 { '\n' } else { ' ' });
        }
        text
    }
}
