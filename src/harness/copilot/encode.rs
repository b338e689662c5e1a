//! Writes events as Copilot's. One missing field would make it refuse the whole session.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::decode::{CUT, Decoder, OPENING_NOTE, SILENT};
use super::tools;
use crate::conversation::{Event, Key, Message};
use crate::harness::jsonl::push_line;
use crate::harness::{Delivery, Native, Outgoing, Stamp, Step, calls, compat, native_time};
use crate::platform::private;

pub fn encode(id: &str, read: &Decoder, delivery: &Delivery, out: &mut Vec<u8>) -> Result<()> {
    let time = native_time(delivery.stamp.at);
    let mut writer = Writer {
        last: read.last.clone(),
        time: &time,
        mint: Box::new(delivery.stamp.minter()),
        out,
    };
    if read.last.is_none() {
        writer.start(id, &delivery.cwd, None)?;
    }
    if let Some(note) = &delivery.opening_note {
        writer.users_words(OPENING_NOTE, &Message::new(note), Some("system"))?;
    }
    for step in &delivery.steps {
        match step {
            Step::Event(outgoing) => writer.event(outgoing)?,
            Step::Compaction { key, summary, kept } => {
                // It would otherwise put every earlier prompt before the summary.
                writer.push(SILENT, "session.context_cleared", json!({ "messagesCleared": 0 }))?;
                writer.push(
                    key.unwrap_or(CUT),
                    "session.compaction_complete",
                    json!({ "success": true, "summaryContent": summary }),
                )?;
                kept.iter().try_for_each(|outgoing| writer.event(outgoing))?;
            }
        }
    }
    Ok(())
}

/// Begins a session with the model that the user chose in the one that it replaces.
pub fn start(native: &Native, cwd: &Path, model: &str) -> Result<()> {
    let (stamp, mut line) = (Stamp::now(), Vec::new());
    let mut writer = Writer {
        last: None,
        time: &native_time(stamp.at),
        mint: Box::new(stamp.minter()),
        out: &mut line,
    };
    writer.start(&native.id, cwd, Some(model))?;
    drop(writer);
    private::replace_bytes(&native.path, &line)
}

struct Writer<'a> {
    last: Option<String>,
    time: &'a str,
    mint: Box<dyn FnMut(Key) -> String>,
    out: &'a mut Vec<u8>,
}

impl Writer<'_> {
    fn push(&mut self, key: Key, kind: &str, data: Value) -> Result<()> {
        let id = (self.mint)(key);
        let mut event = json!({ "type": kind, "data": null, "id": id, "timestamp": self.time, "parentId": self.last });
        (event["data"], self.last) = (data, Some(id));
        push_line(self.out, &event)
    }

    fn start(&mut self, id: &str, cwd: &Path, model: Option<&str>) -> Result<()> {
        let version = compat::of(&super::Copilot).tested.last();
        let data = json!({ "sessionId": id, "version": 1, "producer": "tandem", "copilotVersion": version,
            "startTime": self.time, "context": { "cwd": cwd.to_string_lossy() }, "selectedModel": model });
        self.push(SILENT, "session.start", calls::without_nulls(data))
    }

    /// With a `source`, its screen does not show them.
    fn users_words(&mut self, key: Key, message: &Message, source: Option<&str>) -> Result<()> {
        let images = message
            .images
            .iter()
            .map(|it| json!({ "type": "blob", "mimeType": it.media_type, "data": it.base64 }));
        let data = json!({ "content": message.text, "attachments": Vec::from_iter(images), "source": source });
        self.push(key, "user.message", calls::without_nulls(data))
    }

    fn answer(&mut self, key: Key, text: &str, calls: &[Value]) -> Result<()> {
        let id = (self.mint)(key);
        self.push(
            key,
            "assistant.message",
            json!({ "messageId": id, "content": text, "toolRequests": calls }),
        )
    }

    fn event(&mut self, &Outgoing { key, ref event, .. }: &Outgoing) -> Result<()> {
        match event {
            Event::Prompt(prompt) => self.users_words(key, prompt, None),
            Event::Note(note) | Event::Compaction(note) if note.images.is_empty() => self.push(
                key,
                "system.notification",
                json!({ "content": note.text, "kind": { "type": "unclassified" } }),
            ),
            Event::Note(note) | Event::Compaction(note) => {
                self.users_words(key, note, Some("system"))
            }
            Event::Answer(answer) => self.answer(key, &answer.text, &[]),
            Event::Tool(used) => calls::basic(&used.tool).into_iter().try_for_each(|call| {
                let (name, arguments, mut result) = tools::encode(call, &used.outcome);
                let id = format!("call_{}", (self.mint)(key).replace('-', ""));
                result["toolCallId"] = json!(id);
                self.answer(
                    key,
                    "",
                    &[json!({ "toolCallId": id, "name": name, "arguments": arguments })],
                )?;
                self.push(
                    key,
                    "tool.execution_start",
                    json!({ "toolCallId": id, "toolName": name, "arguments": arguments }),
                )?;
                self.push(key, "tool.execution_complete", result)
            }),
        }
    }
}
