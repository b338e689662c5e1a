//! The fields of a rollout line that say whether the rest is worth reading.

use std::cell::Cell;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::conversation::Key;
use crate::harness::jsonl::{Line, Origin, Parsed, bounded_value, opening_lines, parse_lines};

/// Marks a compaction that tandem wrote to fit the window.
pub const CUT: Key = Key::reserved(0);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Record {
    #[serde(rename = "type")]
    pub kind: String,
    pub timestamp: Option<String>,
    pub ordinal: Option<u64>,
    /// The key of the original, on a line that tandem wrote. Migration and forks drop it.
    pub tandem: Option<String>,
    pub payload: Head,
    /// The whole payload, if that has been parsed already.
    #[serde(skip)]
    pub whole: Cell<Option<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Head {
    #[serde(rename = "type")]
    pub kind: String,
    pub role: Option<String>,
    pub call_id: Option<String>,
    pub turn_id: Option<String>,
    pub collaboration_mode_kind: Option<String>,
}

/// What can still be told of a record whose other fields are unfamiliar.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Outline {
    #[serde(rename = "type")]
    pub kind: String,
    pub ordinal: Option<u64>,
}

impl Record {
    pub fn at(&self) -> Option<Timestamp> {
        self.timestamp.as_ref()?.parse().ok()
    }
}

/// Most lines are wanted whole, so one of a usual size is parsed only once.
pub fn parse<'a>(line: &'a [Line<'a>]) -> Vec<Parsed<'a, Record>> {
    let at_once = |line: &'a Line<'a>| {
        let mut whole: Value =
            serde_json::from_str(Some(&line.text).filter(|text| text.len() < 100_000)?).ok()?;
        let record = Record::deserialize(&whole).ok()?;
        record.whole.set(Some(whole.get_mut("payload")?.take()).filter(Value::is_object));
        Some(vec![Parsed::Record(record, Origin::of(line))])
    };
    line.first().and_then(at_once).unwrap_or_else(|| parse_lines(line))
}

/// The whole payload, if it is an object that does not nest too deeply.
pub fn payload(origin: Origin) -> Option<Value> {
    let mut whole = bounded_value(origin.json)?;
    Some(whole.get_mut("payload")?.take()).filter(Value::is_object)
}

/// The first line of a rollout, which alone identifies it.
#[derive(Deserialize)]
pub struct Meta {
    pub id: String,
    pub cwd: Option<std::path::PathBuf>,
    pub model_provider: Option<String>,
    pub history_mode: Option<String>,
    pub history_base: Option<HistoryBase>,
    pub forked_from_id: Option<String>,
    parent_thread_id: Option<String>,
    thread_source: Option<String>,
    #[serde(default)]
    source: Value,
    #[serde(skip)]
    pub ordinal: u64,
}

#[derive(Deserialize)]
pub struct HistoryBase {
    /// Despite its name, the id at the end of the earlier file's name.
    pub thread_id: String,
    pub end_ordinal_exclusive: u64,
    #[serde(default)]
    pub end_byte_offset: u64,
}

impl Meta {
    pub fn of_file(path: &std::path::Path) -> Option<Self> {
        Self::parse(opening_lines(path, 1).first()?)
    }

    pub fn parse(line: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct First {
            #[serde(rename = "type")]
            kind: String,
            ordinal: Option<u64>,
            payload: Meta,
        }
        let first: First = serde_json::from_str(line).ok()?;
        (first.kind == "session_meta")
            .then(|| Self { ordinal: first.ordinal.unwrap_or(0), ..first.payload })
    }

    pub fn is_paginated(&self) -> bool {
        self.history_mode.as_deref() == Some("paginated")
    }

    /// False for the threads that Codex starts by itself.
    pub fn is_the_users(&self) -> bool {
        self.parent_thread_id.is_none()
            && !self.source.is_object()
            && self.thread_source.as_deref().is_none_or(|source| source == "user")
    }
}
