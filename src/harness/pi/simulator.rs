//! pi's entries, for the conformance tests.

use serde_json::json;

use super::{Pi, storage};
use crate::harness::Native;
use crate::harness::simulator::{Simulator, add_lines, fields};

impl Simulator for Pi {
    fn prompt(&self, native: &Native, word: &str) {
        if storage::identify(&native.path).is_none() {
            storage::start(native, "/".as_ref()).unwrap();
        }
        let leaf = self.leaf(native).unwrap_or_default();
        self.prompt_under(native, &leaf, word);
    }

    fn undo(&self, native: &Native, before: &str) {
        add_lines(
            native,
            &[
                json!({ "type": "custom", "customType": "tandem", "id": format!("back to {before}"), "parentId": before }),
            ],
        );
    }

    fn leaf(&self, native: &Native) -> Option<String> {
        // The first id is the header's.
        fields(native, "id").into_iter().skip(1).next_back()
    }

    fn prompt_under(&self, native: &Native, leaf: &str, word: &str) {
        let prompt = format!("{word}?");
        let leaf = Some(leaf).filter(|leaf| !leaf.is_empty());
        add_lines(
            native,
            &[
                json!({ "type": "message", "id": prompt, "parentId": leaf, "message": { "role": "user", "content": word } }),
                json!({ "type": "message", "id": word, "parentId": prompt, "message": { "role": "assistant" } }),
            ],
        );
    }

    fn add_foreign_records(&self, native: &Native, id: &str) {
        let oldest = fields(native, "id").into_iter().nth(1);
        add_lines(
            native,
            &[
                json!({ "type": "label", "id": id, "parentId": oldest }),
                json!({ "type": "custom", "id": format!("{id}!"), "parentId": null }),
            ],
        );
    }
}
