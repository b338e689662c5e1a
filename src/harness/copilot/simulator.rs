//! Copilot's events, for the conformance tests.

use serde_json::{Value, json};

use super::{Copilot, storage};
use crate::harness::Native;
use crate::harness::simulator::{Simulator, add_lines};
use crate::platform::private;

pub fn event(id: &str, kind: &str, data: Value) -> Value {
    json!({ "type": kind, "data": data, "id": id, "timestamp": "2026-01-01T00:00:00Z" })
}

impl Simulator for Copilot {
    fn prompt(&self, native: &Native, word: &str) {
        if storage::identify(&native.path).is_none() {
            let start = event("start", "session.start", json!({ "sessionId": native.id }));
            private::replace(&native.path, &format!("{start}\n")).unwrap();
        }
        let end = event(&format!("{word}."), "assistant.turn_end", json!({}));
        add_lines(native, &[event(word, "user.message", json!({ "content": word })), end]);
    }

    fn undo(&self, native: &Native, before: &str) {
        let text = std::fs::read_to_string(&native.path).unwrap();
        private::replace(&native.path, &text[..text.rfind(r#"{"type":"user.message"#).unwrap()])
            .unwrap();
        add_lines(
            native,
            &[event(&format!("back to {before}"), "session.info", json!({ "infoType": "rewind" }))],
        );
    }

    fn add_foreign_records(&self, native: &Native, id: &str) {
        let start = event(id, "session.start", json!({ "sessionId": native.id }));
        add_lines(native, &[start, event(&format!("{id}!"), "bookmark", json!({}))]);
    }
}
