//! Writes events as pi's entries.

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};

use super::decode::{CUT, Decoder, OPENING_NOTE, SILENT, TANDEM};
use super::model::Choice;
use super::{storage, tools};
use crate::conversation::{Event, Key};
use crate::harness::alternation::{self, AssistantMessage, Call, Entry, FILLER, Role, UserMessage};
use crate::harness::calls::CallIds;
use crate::harness::jsonl::push_line;
use crate::harness::{Delivery, Native, Outgoing, Rewind, Stamp, native_time};
use crate::platform::private;

/// pi goes on with the model of the last answer, but passes over those that name this API.
const NO_MODELS_API: &str = "pi-virtual";

pub fn encode(id: &str, read: &Decoder, delivery: &Delivery, out: &mut Vec<u8>) -> Result<()> {
    let Delivery { stamp, rewind, .. } = delivery;
    if read.version.is_none() {
        push_line(out, &storage::header(id, &delivery.cwd, stamp.at))?;
    }
    let anchor = rewind.as_ref().map(|rewind| &rewind.anchor);
    let mut writer = Writer::new(anchor.unwrap_or(&read.leaf), *stamp, out);
    writer.call_ids = CallIds::of(delivery);
    if let Some(rewind) = rewind {
        // The user's choice may lie on the branch that is left.
        writer.push(
            if rewind.is_resend { Rewind::RESEND } else { SILENT },
            match &read.chosen {
                Some((provider, model)) => {
                    json!({ "type": "model_change", "provider": provider, "modelId": model })
                }
                None => json!({ "type": "custom", "customType": TANDEM }),
            },
        )?;
    }
    let tail = anchor.map_or(read.tail, |anchor| read.tail_at(anchor));
    for entry in alternation::arrange(delivery, tail, Role::User) {
        match entry {
            Entry::Marker(note) => writer.marker(note)?,
            Entry::OpeningNote(note) => writer.note(OPENING_NOTE, json!(note), false)?,
            Entry::User(message) => writer.user_message(&message)?,
            Entry::Assistant(message) => writer.assistant_message(&message)?,
            Entry::Filler(role @ Role::User) => writer.note(FILLER, json!(role.filler()), false)?,
            Entry::Filler(role @ Role::Assistant) => writer.add_text(FILLER, role.filler()),
            Entry::Summary { key, text } => writer.push(
                key.unwrap_or(CUT),
                json!({ "type": "compaction", "summary": text, "tokensBefore": 0 }),
            )?,
        }
    }
    writer.end_answer("stop")
}

/// Has a session that has only its header use the model that the user chose in the one it replaces.
pub fn choose_model(native: &Native, chosen: &Choice) -> Result<()> {
    let mut line = Vec::new();
    let entry =
        json!({ "type": "model_change", "provider": chosen.provider, "modelId": chosen.model_id });
    Writer::new("", Stamp::now(), &mut line).push(SILENT, entry)?;
    Ok(private::open_to_append(&native.path)?.write_all(&line)?)
}

pub struct Writer<'a> {
    leaf: String,
    stamp: Stamp,
    mint: Box<dyn FnMut(Key) -> String>,
    call_ids: CallIds,
    /// The blocks of an answer that a call, or anything else, has yet to end.
    answer: Vec<Value>,
    out: &'a mut Vec<u8>,
}

impl<'a> Writer<'a> {
    pub fn new(leaf: &str, stamp: Stamp, out: &'a mut Vec<u8>) -> Self {
        Self {
            leaf: leaf.to_owned(),
            stamp,
            mint: Box::new(stamp.minter()),
            call_ids: CallIds::default(),
            answer: Vec::new(),
            out,
        }
    }

    pub fn push(&mut self, key: Key, mut entry: Value) -> Result<()> {
        self.end_answer("stop")?;
        let parent = std::mem::replace(&mut self.leaf, (self.mint)(key));
        entry["id"] = json!(self.leaf);
        entry["parentId"] = json!((!parent.is_empty()).then_some(parent));
        entry["timestamp"] = json!(native_time(self.stamp.at));
        if entry["type"] == "compaction" {
            // Nothing before it is kept.
            entry["firstKeptEntryId"] = json!(self.leaf);
        }
        push_line(self.out, &entry)
    }

    fn message(&mut self, key: Key, mut message: Value) -> Result<()> {
        message["timestamp"] = json!(self.stamp.at.as_millisecond());
        let mut entry = json!({ "type": "message" });
        entry["message"] = message;
        self.push(key, entry)
    }

    fn note(&mut self, key: Key, content: Value, is_shown: bool) -> Result<()> {
        self.push(key, json!({ "type": "custom_message", "customType": TANDEM, "content": content, "display": is_shown }))
    }

    fn marker(&mut self, note: &str) -> Result<()> {
        let data = json!({ "openingNote": note });
        self.push(OPENING_NOTE, json!({ "type": "custom", "customType": TANDEM, "data": data }))
    }

    fn add_text(&mut self, key: Key, text: &str) {
        self.add_block(key, json!({ "type": "text", "text": text }));
    }

    /// One entry may copy several events, so each block names its own.
    fn add_block(&mut self, key: Key, mut block: Value) {
        block[TANDEM] = json!((self.mint)(key));
        self.answer.push(block);
    }

    fn end_answer(&mut self, reason: &str) -> Result<()> {
        let blocks = std::mem::take(&mut self.answer);
        if blocks.is_empty() {
            return Ok(());
        }
        let mut usage =
            json!({ "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0 });
        (usage["cost"], usage["totalTokens"]) = (usage.clone(), json!(0));
        self.message(
            SILENT,
            json!({ "role": "assistant", "content": blocks, "api": NO_MODELS_API,
            "provider": TANDEM, "model": TANDEM, "usage": usage, "stopReason": reason }),
        )
    }

    /// Each event has an entry of its own, for the screen. Edits then make them one for the model.
    fn user_message(&mut self, message: &UserMessage) -> Result<()> {
        if let Some(note) = message.opening_note {
            self.marker(note)?;
        }
        let mut ids = Vec::new();
        for outgoing in message.events() {
            let content = json!(blocks_of(outgoing));
            match outgoing.event {
                Event::Prompt(_) => {
                    self.message(outgoing.key, json!({ "role": "user", "content": content }))?
                }
                _ => self.note(outgoing.key, content, true)?,
            }
            ids.push(self.leaf.clone());
        }
        if !message.has_several_parts() {
            return Ok(());
        }
        let mut content = tools::blocks(message.opening_note.unwrap_or_default(), &[]);
        content.extend(message.events().flat_map(blocks_of));
        let mut replacement = json!({ "content": content });
        for id in ids {
            let mut edit = json!({ "type": "context_edit", "targetId": id });
            // The first entry gets the whole message, and null hides the others.
            edit["replacement"] = replacement.take();
            self.push(SILENT, edit)?;
        }
        Ok(())
    }

    fn assistant_message(&mut self, message: &AssistantMessage) -> Result<()> {
        for &(key, text) in &message.answers {
            self.add_text(key, text);
        }
        for run in message.runs() {
            let mut results = Vec::new();
            for Call { key, tool, outcome } in run {
                let (mut call, mut result) = tools::encode(tool, outcome);
                call["id"] = json!(self.call_ids.next(key, &(self.mint)(key)));
                result["toolCallId"] = call["id"].clone();
                self.add_block(key, call);
                results.push((key, result));
            }
            self.end_answer("toolUse")?;
            for (key, result) in results {
                self.message(key, result)?;
            }
        }
        Ok(())
    }
}

fn blocks_of(outgoing: &Outgoing) -> Vec<Value> {
    let message = outgoing.event.message();
    tools::blocks(&message.text, &message.images)
}
