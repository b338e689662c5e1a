//! Codex's lines, for the conformance tests.

use serde_json::{Value, json};

use super::Codex;
use crate::harness::Native;
use crate::harness::simulator::{Simulator, add_lines};

fn add_events(native: &Native, payloads: &[Value]) {
    // More than any line has, since each takes more than a byte.
    let first = native.path.metadata().unwrap().len();
    let line =
        |(ordinal, payload)| json!({ "ordinal": ordinal, "type": "event_msg", "payload": payload });
    add_lines(native, &(first..).zip(payloads).map(line).collect::<Vec<_>>());
}

impl Simulator for Codex {
    fn prompt(&self, native: &Native, word: &str) {
        let started = json!({ "type": "task_started", "turn_id": word });
        add_events(native, &[started, json!({ "type": "user_message", "message": word })]);
    }

    fn undo(&self, native: &Native, _before: &str) {
        add_events(native, &[json!({ "type": "thread_rolled_back", "num_turns": 1 })]);
    }

    fn add_foreign_records(&self, native: &Native, id: &str) {
        add_events(native, &[json!({ "type": "bookmark", "turn_id": id, "num_turns": 1 })]);
    }
}
