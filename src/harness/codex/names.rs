//! A thread's name, which is its title in Codex's picker.

use anyhow::Result;
use serde_json::Value;

use super::{Codex, app_server, storage};
use crate::harness::{Native, Program, ShownTitle, Title, Titles};
use crate::platform::environment::Environment;

impl Titles for Codex {
    fn read(&self, env: &Environment, native: &Native, before: Option<&str>) -> Option<ShownTitle> {
        let index = std::fs::read(storage::home(env).join("session_index.jsonl")).ok()?;
        let index = String::from_utf8_lossy(&index);
        index.lines().rev().filter(|line| line.contains(&native.id)).find_map(|line| {
            let entry: Value = serde_json::from_str(line).ok()?;
            let name = entry["thread_name"].as_str().filter(|_| entry["id"] == native.id)?;
            Some(Title::following(before, name.to_owned()).into())
        })
    }

    fn wants(&self, native: &Native, _title: &Title) -> bool {
        native.path.exists()
    }

    fn write(&self, program: &Program, native: &Native, title: &Title) -> Result<()> {
        app_server::name_thread(program, &native.id, &title.text)
    }
}
