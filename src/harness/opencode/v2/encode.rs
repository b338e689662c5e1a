//! Writes events as opencode 2's messages.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::tools;
use crate::conversation::{Event, Key, caption};
use crate::harness::opencode::database::row_id;
use crate::harness::opencode::decode::PROVIDER;
use crate::harness::opencode::rows::{CUT, OPENING_NOTE};
use crate::harness::{Delivery, Outgoing, Step, calls};

/// The bytes of a delivery are a list of these, in JSON.
#[derive(Serialize, Deserialize)]
pub struct NewMessage {
    pub id: String,
    pub kind: String,
    pub created: i64,
    pub data: Box<RawValue>,
}

pub fn encode(delivery: &Delivery) -> Result<Vec<NewMessage>> {
    let (created, mint) = (delivery.stamp.at.as_millisecond(), Box::new(delivery.stamp.minter()));
    let mut writer = Writer { created, mint, messages: Vec::new() };
    if let Some(note) = &delivery.opening_note {
        writer.push(OPENING_NOTE, "synthetic", json!({ "text": note }))?;
    }
    for step in &delivery.steps {
        match step {
            Step::Event(outgoing) => writer.event(outgoing)?,
            Step::Compaction { key, summary, kept } => {
                let data = json!({ "status": "completed", "reason": "manual", "summary": summary });
                writer.push(key.unwrap_or(CUT), "compaction", data)?;
                kept.iter().try_for_each(|outgoing| writer.event(outgoing))?;
            }
        }
    }
    if delivery.ends_turn {
        writer.end_turn()?;
    }
    Ok(writer.messages)
}

struct Writer {
    created: i64,
    mint: Box<dyn FnMut(Key) -> String>,
    messages: Vec<NewMessage>,
}

impl Writer {
    fn push(&mut self, key: Key, kind: &str, mut data: Value) -> Result<()> {
        let (minted, created) = ((self.mint)(key), self.created);
        let order = created.wrapping_shl(12).wrapping_add(self.messages.len() as i64);
        let id = row_id("msg", order, &minted);
        // A fork renames every row, and keeps this.
        (data["metadata"]["tandem"]["id"], data["time"]["created"]) =
            (json!(minted), json!(created));
        self.messages.push(NewMessage {
            id,
            kind: kind.to_owned(),
            created,
            data: to_raw_value(&data)?,
        });
        Ok(())
    }

    /// Its screen takes a turn's duration from the last of these.
    fn end_turn(&mut self) -> Result<()> {
        if self.messages.last().is_some_and(|last| last.kind == "assistant") {
            self.push(Key::reserved(2), "idle", json!({ "outcome": "succeeded" }))?;
        }
        Ok(())
    }

    /// The model that it names does not replace the user's.
    fn answer(&mut self, key: Key, part: Value, finish: &str) -> Result<()> {
        self.push(key, "assistant", json!({ "time": { "completed": self.created }, "agent": "build",
            "model": { "id": PROVIDER, "providerID": PROVIDER }, "finish": finish, "content": [part] }))
    }

    fn event(&mut self, &Outgoing { key, ref event, .. }: &Outgoing) -> Result<()> {
        match event {
            Event::Note(note) | Event::Compaction(note) if note.images.is_empty() => {
                self.push(key, "synthetic", json!({ "text": note.text, "description": caption(&note.text) }))
            }
            Event::Prompt(words) | Event::Note(words) | Event::Compaction(words) => {
                self.end_turn()?;
let files = words.images.iter().map(|it| json!({ "data": it.base64, "mime": it.media_type, "source": { "type": "inline" } }));
                let label = json!({ "id": null, "note": !matches!(event, Event::Prompt(_)) });
                self.push(key, "user", json!({ "text": words.text, "files": Value::from_iter(files), "metadata": { "tandem": label } }))
            }
            Event::Answer(answer) => self.answer(key, json!({ "type": "text", "text": answer.text }), "stop"),
            Event::Tool(used) => calls::basic(&used.tool).into_iter().try_for_each(|call| {
                let (name, state) = tools::encode(call, &used.outcome);
                let mut part = json!({ "type": "tool", "id": format!("call_{}", (self.mint)(key).replace('-', "")),
                    "name": name, "time": { "created": self.created, "completed": self.created } });
                part["state"] = state;
                self.answer(key, part, "tool-calls")
            }),
        }
    }
}
