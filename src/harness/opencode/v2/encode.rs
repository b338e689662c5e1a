//! Writes events as opencode 2's messages.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::tools;
use crate::conversation::{Event, Image, Key, Message, caption};
use crate::harness::Delivery;
use crate::harness::alternation::{
    self, AssistantMessage, Call, Entry, FILLER, Role, Tail, UserMessage,
};
use crate::harness::calls::CallIds;
use crate::harness::opencode::database::row_id;
use crate::harness::opencode::decode::PROVIDER;
use crate::harness::opencode::rows::{CUT, OPENING_NOTE, SILENT};

/// The bytes of a delivery are a list of these, in JSON.
#[derive(Serialize, Deserialize)]
pub struct NewMessage {
    pub id: String,
    pub kind: String,
    pub created: i64,
    pub data: Box<RawValue>,
}

pub fn encode(delivery: &Delivery, tail: Tail) -> Result<Vec<NewMessage>> {
    let (created, mint) = (delivery.stamp.at.as_millisecond(), Box::new(delivery.stamp.minter()));
    let mut writer =
        Writer { created, mint, call_ids: CallIds::of(delivery), messages: Vec::new() };
    for entry in alternation::arrange(delivery, tail, Role::User) {
        match entry {
            Entry::Marker(note) => writer.marker(note)?,
            Entry::OpeningNote(note) => {
                writer.push(OPENING_NOTE, "synthetic", json!({ "text": note }))?;
            }
            Entry::User(message) => writer.user_message(&message)?,
            Entry::Assistant(message) => writer.assistant_message(&message)?,
            Entry::Filler(role @ Role::User) => {
                writer.push(FILLER, "synthetic", json!({ "text": role.filler() }))?;
            }
            Entry::Filler(role @ Role::Assistant) => {
                writer.answer(vec![(FILLER, text_part(role.filler()))], "stop")?;
            }
            Entry::Summary { key, text } => {
                let data = json!({ "status": "completed", "reason": "manual", "summary": text });
                writer.push(key.unwrap_or(CUT), "compaction", data)?;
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
    call_ids: CallIds,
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
            self.push(SILENT, "idle", json!({ "outcome": "succeeded" }))?;
        }
        Ok(())
    }

    /// Neither the model nor the screen gets anything of the end of a turn that has ended already.
    fn marker(&mut self, note: &str) -> Result<()> {
        let metadata = json!({ "tandem": { "openingNote": note } });
        self.push(OPENING_NOTE, "idle", json!({ "outcome": "succeeded", "metadata": metadata }))
    }

    /// The model gets a message's skills before its text, and its files after. The screen shows
    /// only their names.
    fn user_message(&mut self, message: &UserMessage) -> Result<()> {
        let key = message.first.key;
        let Message { text, images } = message.first.event.message();
        let is_note = !matches!(message.first.event, Event::Prompt(_));
        if is_note && images.is_empty() && !message.has_several_parts() {
            let data = json!({ "text": text, "description": caption(text) });
            return self.push(key, "synthetic", data);
        }
        self.end_turn()?;
        let mut files: Vec<Value> = images.iter().map(image_file).collect();
        let mut notes = Vec::new();
        for note in &message.notes {
            let Message { text, images } = note.event.message();
            notes.push(json!({ "id": (self.mint)(note.key), "file": files.len() }));
            files.push(note_file(text));
            files.extend(images.iter().map(image_file));
        }
        let label = json!({ "note": is_note, "notes": notes });
        let mut data = json!({ "text": text, "files": files, "metadata": { "tandem": label } });
        if let Some(note) = message.opening_note {
            self.marker(note)?;
            let text = format!("{note}\n\n");
            data["skills"] = json!([{ "id": "tandem", "name": "tandem", "text": text }]);
        }
        self.push(key, "user", data)
    }

    /// Each part comes with its original's key. The model that it names does not replace the user's.
    fn answer(&mut self, parts: Vec<(Key, Value)>, finish: &str) -> Result<()> {
        let Some(&(first, _)) = parts.first() else { return Ok(()) };
        let ids: Vec<String> = parts.iter().map(|(key, _)| (self.mint)(*key)).collect();
        let mut data = json!({ "time": { "completed": self.created }, "agent": "build",
            "model": { "id": PROVIDER, "providerID": PROVIDER }, "finish": finish,
            "metadata": { "tandem": { "parts": ids } } });
        data["content"] = parts.into_iter().map(|(_, part)| part).collect();
        self.push(first, "assistant", data)
    }

    fn assistant_message(&mut self, message: &AssistantMessage) -> Result<()> {
        let mut parts: Vec<(Key, Value)> =
            message.answers.iter().map(|&(key, text)| (key, text_part(text))).collect();
        for run in message.runs() {
            for Call { key, tool, outcome } in run {
                let (name, state) = tools::encode(tool, outcome);
                let id = self.call_ids.next(key, &(self.mint)(key));
                let mut part = json!({ "type": "tool", "id": id, "name": name,
                    "time": { "created": self.created, "completed": self.created } });
                part["state"] = state;
                parts.push((key, part));
            }
            self.answer(std::mem::take(&mut parts), "tool-calls")?;
        }
        self.answer(parts, "stop")
    }
}

fn text_part(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn image_file(image: &Image) -> Value {
    json!({ "data": image.base64, "mime": image.media_type, "source": { "type": "inline" } })
}

fn note_file(text: &str) -> Value {
    json!({ "data": BASE64_STANDARD.encode(text), "mime": "text/plain", "name": "tandem note",
        "source": { "type": "inline" } })
}
