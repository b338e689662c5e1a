//! Checks the structure that Codex needs in order to resume and show a whole rollout.

use std::collections::HashSet;
use std::path::Path;

use super::records::{Meta, Record};
use crate::harness::jsonl::{Parsed, for_each_batch, parse_lines};

pub fn audit(path: &Path) -> std::io::Result<Vec<String>> {
    let Some(meta) = Meta::of_file(path) else {
        return Ok(vec!["its first line is no session_meta".to_owned()]);
    };
    let mut faults = Vec::new();
    let mut open_calls = HashSet::new();
    let (mut last, mut first_repeat) = (None, None);
    for_each_batch(path, |lines| {
        for parsed in parse_lines::<Record>(lines) {
            let Parsed::Record(record, origin) = parsed else { continue };
            if record.ordinal.is_some() && record.ordinal <= last {
                first_repeat = first_repeat.or(Some(origin.offset()));
            }
            last = record.ordinal;
            // Codex's own calls may lack an output; it supplies one.
            let Some(id) = record.payload.call_id.filter(|_| record.tandem.is_some()) else {
                continue;
            };
            if !record.payload.kind.ends_with("_output") {
                open_calls.insert(id);
            } else if !open_calls.remove(&id) {
                faults.push(format!("the output at byte {} has no call", origin.offset()));
            }
        }
        true
    })?;
    if meta.is_paginated() && last.is_none() {
        faults.push("its last line has no ordinal, so Codex cannot resume it".to_owned());
    }
    if let Some(offset) = first_repeat {
        faults.push(format!("ordinals repeat at byte {offset}, so the screen loses lines"));
    }
    if !open_calls.is_empty() {
        faults.push(format!("{} delivered call(s) have no output", open_calls.len()));
    }
    Ok(faults)
}
