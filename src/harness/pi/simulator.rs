//! pi's entries, for the conformance tests.

use serde_json::{Value, json};

use super::{Pi, storage};
use crate::harness::Native;
use crate::harness::jsonl::last_lines;
use crate::harness::simulator::{Simulator, add_lines};

impl Simulator for Pi {
    fn prompt(&self, native: &Native, word: &str) {
        if storage::identify(&native.path).is_none() {
            storage::start(native, "/".as_ref()).unwrap();
        }
        let lines = last_lines(&native.path, u64::MAX);
        let last = lines.iter().rev().find_map(|line| serde_json::from_str::<Value>(line).ok());
        let parent = last.filter(|last| last["type"] != "session").unwrap_or_default();
        add_lines(
            native,
            &[
                json!({ "type": "message", "id": format!("{word}?"), "parentId": parent["id"], "message": { "role": "user", "content": word } }),
                json!({ "type": "message", "id": word, "parentId": format!("{word}?"), "message": { "role": "assistant" } }),
            ],
        );
    }

    fn undo(&self, native: &Native, before: &str) {
        add_lines(
            native,
            &[
                json!({ "type": "custom", "customType": "tandem", "id": "undo", "parentId": before }),
            ],
        );
    }
}
