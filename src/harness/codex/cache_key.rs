//! Gives a new thread the `prompt_cache_key` of earlier ones.
//!
//! Codex sends the `session_id` in a rollout's first line as that key. It is the thread's own id,
//! except in a subagent's thread, which has its parent's. No option sets it.

use std::fs::OpenOptions;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};

use crate::conversation::Key;
use crate::harness::Native;

const FIELD: &str = r#""session_id":""#;

/// Call before anything has read the rollout. One UUID replaces another, so that the offsets in
/// Codex's index stay true.
pub fn set(thread: &Native, key: Key) -> Result<()> {
    let file = OpenOptions::new().read(true).write(true).open(&thread.path)?;
    let mut meta = String::new();
    BufReader::new(&file).read_line(&mut meta)?;
    let field = meta.find(&format!("{FIELD}{}\"", thread.id)).context("it has no session id")?;
    let shared = key.mint(0);
    ensure!(shared.len() == thread.id.len(), "its id is no UUID");
    Ok(file.write_all_at(shared.as_bytes(), (field + FIELD.len()) as u64)?)
}
