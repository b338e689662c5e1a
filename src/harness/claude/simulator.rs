//! Claude Code's records, for the conformance tests.

use serde_json::json;

use super::Claude;
use crate::harness::Native;
use crate::harness::simulator::{Simulator, add_lines};

impl Simulator for Claude {
    fn prompt(&self, native: &Native, word: &str) {
        let prompt = json!({ "type": "user", "uuid": word, "message": { "content": word } });
        add_lines(native, &[prompt, json!({ "type": "system", "subtype": "turn_duration" })]);
    }

    fn undo(&self, native: &Native, before: &str) {
        add_lines(
            native,
            &[json!({ "type": "last-prompt", "explicit": true, "leafUuid": before })],
        );
    }
}
