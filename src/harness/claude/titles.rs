//! The title in Claude Code's picker, which reads only the two ends of a transcript.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Claude, storage};
use crate::harness::jsonl::last_lines;
use crate::harness::{Native, Program, ShownTitle, Title, TitleSource, Titles};
use crate::platform::environment::Environment;

/// The type of a title's record, and its field.
fn names(source: TitleSource) -> (&'static str, &'static str) {
    match source {
        TitleSource::User => ("custom-title", "customTitle"),
        _ => ("ai-title", "aiTitle"),
    }
}

impl Titles for Claude {
    fn read(
        &self,
        _env: &Environment,
        native: &Native,
        _before: Option<&str>,
    ) -> Option<ShownTitle> {
        let lines = last_lines(&native.path, 64 << 10);
        [TitleSource::User, TitleSource::Model].into_iter().find_map(|source| {
            let (kind, field) = names(source);
            lines.iter().rev().filter(|line| line.contains(field)).find_map(|line| {
                let record: Value = serde_json::from_str(line).ok()?;
                let text = record[field].as_str().filter(|_| record["type"] == kind)?;
                Some(Title { text: text.to_owned(), source }.into())
            })
        })
    }

    /// It falls back on a prompt by itself.
    fn wants(&self, native: &Native, title: &Title) -> bool {
        title.source > TitleSource::FirstPrompt && storage::takes_record(&native.path)
    }

    fn write(&self, _program: &Program, native: &Native, title: &Title) -> Result<()> {
        let (kind, field) = names(title.source);
        let record = json!({ "type": kind, field: title.text, "sessionId": native.id });
        storage::append_record(&native.path, &record)
    }
}
