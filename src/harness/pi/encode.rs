//! Writes events as pi's entries.

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};

use super::decode::{CUT, Decoder, OPENING_NOTE, SILENT, TANDEM};
use super::model::Choice;
use super::{storage, tools};
use crate::conversation::{Event, Key};
use crate::harness::jsonl::push_line;
use crate::harness::{Delivery, Native, Outgoing, Stamp, Step, calls, native_time};
use crate::platform::private;

/// pi goes on with the model of the last answer, but passes over those that name this API.
const NO_MODELS_API: &str = "pi-virtual";

pub fn encode(id: &str, read: &Decoder, delivery: &Delivery, out: &mut Vec<u8>) -> Result<()> {
    let Delivery { stamp, rewind, opening_note, steps, .. } = delivery;
    if read.version.is_none() {
        push_line(out, &storage::header(id, &delivery.cwd, stamp.at))?;
    }
    let mut writer = Writer::new(rewind.as_ref().unwrap_or(&read.leaf), *stamp, out);
    if rewind.is_some() {
        // The user's choice may lie on the branch that is left.
        writer.push(
            SILENT,
            match &read.chosen {
                Some((provider, model)) => {
                    json!({ "type": "model_change", "provider": provider, "modelId": model })
                }
                None => json!({ "type": "custom", "customType": TANDEM }),
            },
        )?;
    }
    if let Some(note) = opening_note {
        writer.note(OPENING_NOTE, json!(note), false)?;
    }
    for step in steps {
        match step {
            Step::Event(outgoing) => writer.event(outgoing)?,
            Step::Compaction { key, summary, kept } => {
                writer.push(
                    key.unwrap_or(CUT),
                    json!({ "type": "compaction", "summary": summary, "tokensBefore": 0 }),
                )?;
                kept.iter().try_for_each(|outgoing| writer.event(outgoing))?;
            }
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

    /// Some providers refuse two answers in a row, so one entry may copy several events.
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

    fn event(&mut self, &Outgoing { key, ref event, .. }: &Outgoing) -> Result<()> {
        let content = || tools::blocks(&event.message().text, &event.message().images);
        match event {
            Event::Prompt(_) => self.message(key, json!({ "role": "user", "content": content() })),
            Event::Note(_) | Event::Compaction(_) => self.note(key, content(), true),
            Event::Answer(answer) => {
                self.add_block(key, json!({ "type": "text", "text": answer.text }));
                Ok(())
            }
            Event::Tool(used) => calls::basic(&used.tool).into_iter().try_for_each(|call| {
                let (mut call, mut result) = tools::encode(call, &used.outcome);
                call["id"] = json!(format!("call_{}", (self.mint)(key).replace('-', "")));
                result["toolCallId"] = call["id"].clone();
                self.add_block(key, call);
                self.end_answer("toolUse")?;
                self.message(key, result)
            }),
        }
    }
}
