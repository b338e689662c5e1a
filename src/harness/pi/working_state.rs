//! A read-only mode for pi, which has none of its own, and a session's name.

use std::io::Write;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::consulting::TOOLS;
use super::decode::SILENT;
use super::encode::Writer;
use super::{Pi, extension, storage};
use crate::conversation::Key;
use crate::harness::jsonl::{ends_in_newline, last_lines};
use crate::harness::{
    Modes, Native, Program, Restriction, ShownTitle, Stamp, Title, TitleSource, Titles, options,
};
use crate::platform::environment::Environment;
use crate::platform::private;

const NAMING: &str = "session_info";

impl Modes for Pi {
    fn asked_for(&self, args: &[String]) -> Option<Restriction> {
        let tools = options::values(args, &TOOLS).pop()?;
        let only_reads =
            tools.split(',').all(|it| ["read", "grep", "find", "ls"].contains(&it.trim()));
        only_reads.then_some(Restriction::ReadOnly)
    }

    fn restrict(&self, program: &mut Program, _own: Option<Restriction>) -> Result<()> {
        extension::set(&mut program.env, extension::READ_ONLY, "1");
        Ok(())
    }

    /// The restriction ends with its launch.
    fn lift(&self, _program: &mut Program, _native: &Native, _own: Restriction) -> Result<()> {
        Ok(())
    }

    fn way_out(&self) -> &'static str {
        "/allow-edits"
    }
}

impl Titles for Pi {
    /// A name that lies further back has been read before.
    fn read(
        &self,
        _env: &Environment,
        native: &Native,
        before: Option<&str>,
    ) -> Option<ShownTitle> {
        let lines = last_lines(&native.path, 256 << 10);
        let named = lines.iter().rev().filter(|line| line.contains(NAMING)).find_map(|line| {
            let entry: Value = serde_json::from_str(line).ok()?;
            let text = entry["name"].as_str().filter(|_| entry["type"] == NAMING)?.to_owned();
            // A fork may have copied an old name, which must not pass for a renaming.
            let is_copied = storage::is_copied(&native.path, &entry);
            let source = if is_copied { TitleSource::Model } else { TitleSource::User };
            Some(ShownTitle {
                title: Title { text, source },
                record: entry["id"].as_str().map(Key::of),
            })
        });
        named.or_else(|| Some(Title { text: before?.to_owned(), source: TitleSource::User }.into()))
    }

    /// It falls back on the first prompt by itself.
    fn wants(&self, native: &Native, title: &Title) -> bool {
        title.source > TitleSource::FirstPrompt
            && ends_in_newline(&native.path)
            && storage::last_entry(&native.path).is_some_and(|last| last["type"] != "session")
    }

    fn write(&self, _program: &Program, native: &Native, title: &Title) -> Result<()> {
        let (last, mut line) = (storage::last_entry(&native.path).unwrap_or_default(), Vec::new());
        let leaf = last["id"].as_str().context("the session has no entry")?;
        Writer::new(leaf, Stamp::now(), &mut line)
            .push(SILENT, json!({ "type": NAMING, "name": title.text }))?;
        Ok(private::open_to_append(&native.path)?.write_all(&line)?)
    }
}
