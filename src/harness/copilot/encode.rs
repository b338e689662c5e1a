//! Writes events as Copilot's. One missing field would make it refuse the whole session.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::decode::{CUT, Decoder, JOINED_NOTE, OPENING_NOTE, SILENT};
use super::tools;
use crate::conversation::{Event, Image, Key, Message};
use crate::harness::alternation::{self, AssistantMessage, Call, Entry, FILLER, Role, UserMessage};
use crate::harness::calls::{self, CallIds};
use crate::harness::jsonl::push_line;
use crate::harness::{Delivery, Native, Stamp, compat, native_time};
use crate::platform::private;

pub fn encode(id: &str, read: &Decoder, delivery: &Delivery, out: &mut Vec<u8>) -> Result<()> {
    let time = native_time(delivery.stamp.at);
    let mut writer = Writer {
        last: read.last.clone(),
        time: &time,
        mint: Box::new(delivery.stamp.minter()),
        call_ids: CallIds::of(delivery),
        out,
    };
    if read.last.is_none() {
        writer.start(id, &delivery.cwd, None)?;
    }
    for entry in alternation::arrange(delivery, read.tail, Role::User) {
        match entry {
            Entry::Marker(note) => writer.marker(note)?,
            Entry::OpeningNote(note) => writer.hidden_words(OPENING_NOTE, note)?,
            Entry::User(message) => writer.user_message(&message)?,
            Entry::Assistant(message) => writer.assistant_message(&message)?,
            Entry::Filler(role @ Role::User) => writer.hidden_words(FILLER, role.filler())?,
            Entry::Filler(role @ Role::Assistant) => {
                let answers = vec![(FILLER, role.filler())];
                writer.assistant_message(&AssistantMessage {
                    answers,
                    ..AssistantMessage::default()
                })?;
            }
            Entry::Summary { key, text } => {
                // It would otherwise put every earlier prompt before the summary.
                writer.push(SILENT, "session.context_cleared", json!({ "messagesCleared": 0 }))?;
                writer.push(
                    key.unwrap_or(CUT),
                    "session.compaction_complete",
                    json!({ "success": true, "summaryContent": text }),
                )?;
            }
        }
    }
    Ok(())
}

/// Begins a session with the model that the user chose in the one that it replaces.
pub fn start(native: &Native, cwd: &Path, model: Option<&str>) -> Result<()> {
    let (stamp, mut line) = (Stamp::now(), Vec::new());
    let mut writer = Writer {
        last: None,
        time: &native_time(stamp.at),
        mint: Box::new(stamp.minter()),
        call_ids: CallIds::default(),
        out: &mut line,
    };
    writer.start(&native.id, cwd, model)?;
    drop(writer);
    private::replace_bytes(&native.path, &line)
}

struct Writer<'a> {
    last: Option<String>,
    time: &'a str,
    mint: Box<dyn FnMut(Key) -> String>,
    call_ids: CallIds,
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

    /// Neither its model nor its screen gets what a hook has put out.
    fn marker(&mut self, note: &str) -> Result<()> {
        let data = json!({ "hookInvocationId": (self.mint)(SILENT), "hookType": "tandem",
            "success": true, "output": { "openingNote": note } });
        self.push(OPENING_NOTE, "hook.end", data)
    }

    /// Its screen does not show a message that has a `source`.
    fn hidden_words(&mut self, key: Key, text: &str) -> Result<()> {
        self.push(key, "user.message", json!({ "content": text, "source": "system" }))
    }

    /// The first event's record gives the model the whole message. The others' are for the screen.
    fn user_message(&mut self, message: &UserMessage) -> Result<()> {
        let key = message.first.key;
        let Message { text, images } = message.first.event.message();
        let is_prompt = matches!(message.first.event, Event::Prompt(_));
        if !is_prompt && images.is_empty() && !message.has_several_parts() {
            let data = json!({ "content": text, "kind": { "type": "unclassified" } });
            return self.push(key, "system.notification", data);
        }
        if let Some(note) = message.opening_note {
            self.marker(note)?;
        }
        let parts = || message.events().map(|outgoing| outgoing.event.message());
        let attachments: Vec<Value> = parts().flat_map(|part| &part.images).map(blob).collect();
        let mut data = json!({ "content": text, "attachments": attachments });
        if message.has_several_parts() {
            let texts = message.opening_note.into_iter().chain(parts().map(|part| &*part.text));
            data["transformedContent"] = json!(texts.collect::<Vec<_>>().join("\n\n"));
        }
        if !is_prompt {
            data["source"] = json!("system");
        }
        self.push(key, "user.message", data)?;
        for note in &message.notes {
            let data = json!({ "infoType": JOINED_NOTE, "message": note.event.message().text });
            self.push(note.key, "session.info", data)?;
        }
        Ok(())
    }

    /// Copilot sends the records that have one `apiCallId` as one message.
    fn answer(&mut self, key: Key, api_call: &str, text: &str, calls: &[Value]) -> Result<()> {
        let data = json!({ "messageId": (self.mint)(key), "apiCallId": api_call,
            "content": text, "toolRequests": calls });
        self.push(key, "assistant.message", data)
    }

    fn assistant_message(&mut self, message: &AssistantMessage) -> Result<()> {
        let mut api_call = (self.mint)(SILENT);
        for &(key, text) in &message.answers {
            self.answer(key, &api_call, text, &[])?;
        }
        for run in message.runs() {
            let mut requests = Vec::new();
            let mut executions = Vec::new();
            for Call { key, tool, outcome } in run {
                let (name, arguments, mut result) = tools::encode(tool, outcome);
                let id = self.call_ids.next(key, &(self.mint)(key));
                result["toolCallId"] = json!(id);
                requests.push(json!({ "toolCallId": id, "name": name, "arguments": arguments }));
                let start = json!({ "toolCallId": id, "toolName": name, "arguments": arguments });
                executions.push((key, start, result));
            }
            // Copilot sends calls together only if they are in one record.
            if let Some(&(first, ..)) = executions.first() {
                self.answer(first, &api_call, "", &requests)?;
            }
            for (key, start, result) in executions {
                self.push(key, "tool.execution_start", start)?;
                self.push(key, "tool.execution_complete", result)?;
            }
            api_call = (self.mint)(SILENT);
        }
        Ok(())
    }
}

fn blob(image: &Image) -> Value {
    json!({ "type": "blob", "mimeType": image.media_type, "data": image.base64 })
}
