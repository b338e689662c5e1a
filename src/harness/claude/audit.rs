//! Checks the structure that Claude Code needs in order to load a whole transcript.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::records::Record;
use crate::conversation::Key;
use crate::harness::jsonl::{Parsed, for_each_batch, parse_lines};

pub fn audit(path: &Path) -> std::io::Result<Vec<String>> {
    let mut ids = HashSet::new();
    let mut needed = HashMap::new();
    let mut open_calls = HashSet::new();
    let mut faults = Vec::new();
    for_each_batch(path, |lines| {
        for parsed in parse_lines::<Record>(lines) {
            let Parsed::Record(record, origin) = parsed else { continue };
            ids.extend(record.uuid.as_ref().map(Key::of));
            // Claude's own records may dangle; it copes with what it wrote itself.
            if record.copy_of().is_none() {
                continue;
            }
            needed.extend(record.parent().map(|parent| (Key::of(parent), origin.offset())));
            for block in record.blocks() {
                open_calls.extend(block.id.clone());
                if block.tool_use_id.as_ref().is_some_and(|id| !open_calls.remove(id)) {
                    faults.push(format!("the result at byte {} has no call", origin.offset()));
                }
            }
        }
        true
    })?;
    needed.retain(|parent, _| !ids.contains(parent));
    if let Some(offset) = needed.values().min() {
        faults.push(format!(
            "the record at byte {offset} has lost its parent, so history stops there"
        ));
    }
    if !open_calls.is_empty() {
        faults.push(format!("{} delivered call(s) have no result", open_calls.len()));
    }
    Ok(faults)
}
