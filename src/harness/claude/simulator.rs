//! Claude Code's records, for the conformance tests.

use serde_json::json;

use super::decode::Decoder;
use super::{Claude, storage};
use crate::harness::Native;
use crate::harness::jsonl::{Decode, for_each_batch};
use crate::harness::simulator::{Simulator, add_lines, fields};
use crate::platform::environment::Environment;
use crate::platform::private;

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

    fn leaf(&self, native: &Native) -> Option<String> {
        let mut decoder = Decoder::default();
        let read = for_each_batch(&native.path, |lines| {
            decoder.decode(lines, &mut Vec::new());
            true
        });
        read.ok().and(decoder.tree.leaf)
    }

    fn prompt_under(&self, native: &Native, leaf: &str, word: &str) {
        let prompt = json!({ "type": "user", "uuid": word, "parentUuid": leaf, "message": { "content": word } });
        add_lines(native, &[prompt, json!({ "type": "system", "subtype": "turn_duration" })]);
    }

    fn announce(&self, env: &Environment, native: &Native, pid: u32) {
        let now = jiff::Timestamp::now().as_millisecond();
        let entry = json!({ "pid": pid, "sessionId": native.id, "startedAt": now });
        let file = storage::home(env).join(format!("sessions/{pid}.json"));
        private::replace(&file, &entry.to_string()).unwrap();
    }

    fn add_foreign_records(&self, native: &Native, id: &str) {
        let oldest = fields(native, "uuid").into_iter().next();
        add_lines(
            native,
            &[
                json!({ "type": "bookmark", "uuid": id, "parentUuid": oldest }),
                json!({ "type": "system", "uuid": format!("{id}!"), "parentUuid": null }),
                json!({ "type": "last-prompt", "leafUuid": oldest }),
            ],
        );
    }
}
