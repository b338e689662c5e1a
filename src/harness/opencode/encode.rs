//! Writes events as opencode's messages and parts.

use std::borrow::Cow;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::database::row_id;
use super::decode::PROVIDER;
use super::reader::Reader;
use super::rows::{CUT, OPENING_NOTE};
use super::tools::{self, NativeCall};
use crate::conversation::{Event, Key, ToolUse, caption};
use crate::harness::alternation::{self, Entry, FILLER, Role, UserMessage};
use crate::harness::calls::CallIds;
use crate::harness::{Delivery, Outgoing};

/// The bytes of a delivery are a list of these, in JSON.
#[derive(Serialize, Deserialize)]
pub struct NewMessage {
    pub id: String,
    pub created: i64,
    pub data: Box<RawValue>,
    pub parts: Vec<(String, Box<RawValue>)>,
}

/// The messages to follow those that `read` has read.
pub fn encode(session: &str, read: &Reader, delivery: &Delivery) -> Result<Vec<NewMessage>> {
    // Rows from the future would hide the next prompt, so all have one time, and ids in order.
    let created = delivery.stamp.at.as_millisecond().max(read.last.created.saturating_add(1));
    let mut writer = Writer {
        session,
        read,
        cwd: delivery.cwd.to_string_lossy(),
        created,
        order: created.wrapping_shl(12),
        mint: Box::new(delivery.stamp.minter()),
        call_ids: CallIds::of(delivery),
        prompt: read.decoder.prompt.clone(),
        reply: None,
        messages: Vec::new(),
    };
    for entry in alternation::arrange(delivery, read.decoder.tail, Role::Assistant) {
        match entry {
            Entry::Marker(note) => {
                let part = unsent_text(note, &(writer.mint)(OPENING_NOTE));
                writer.user(vec![part])?;
            }
            Entry::OpeningNote(note) => {
                let part = writer.hidden_text(OPENING_NOTE, note);
                writer.user(vec![part])?;
            }
            Entry::User(message) => writer.user_message(&message)?,
            Entry::Assistant(message) => {
                for (key, text) in message.answers {
                    writer.say(key, text);
                }
                for &(key, used) in &message.calls {
                    writer.tool(key, used, message.groups_calls)?;
                }
                if message.groups_calls && !message.calls.is_empty() {
                    writer.end_calls()?;
                }
            }
            Entry::Filler(role @ Role::User) => {
                let part = writer.hidden_text(FILLER, role.filler());
                writer.user(vec![part])?;
            }
            Entry::Filler(role @ Role::Assistant) => writer.say(FILLER, role.filler()),
            Entry::Summary { key, text } => writer.compaction(key.unwrap_or(CUT), text)?,
        }
    }
    writer.end_reply(json!({ "finish": "stop" }))?;
    Ok(writer.messages)
}

/// A part that neither the model nor the screen gets.
pub fn unsent_text(text: &str, minted: &str) -> Value {
    json!({ "type": "text", "text": text, "synthetic": true, "ignored": true,
        "metadata": { "tandem": { "id": minted } } })
}

struct Writer<'a> {
    session: &'a str,
    read: &'a Reader,
    cwd: Cow<'a, str>,
    created: i64,
    order: i64,
    mint: Box<dyn FnMut(Key) -> String>,
    call_ids: CallIds,
    /// The id of the last message in the user's role.
    prompt: String,
    /// The id and the parts of a reply that a call or a prompt has yet to end.
    reply: Option<(String, Vec<Value>)>,
    messages: Vec<NewMessage>,
}

impl Writer<'_> {
    fn id(&mut self, prefix: &str) -> String {
        self.order = self.order.wrapping_add(1);
        row_id(prefix, self.order, &(self.mint)(Key::of(self.session)))
    }

    /// A fork renames every row, and keeps this.
    fn label(&mut self, key: Key) -> Value {
        json!({ "tandem": { "id": (self.mint)(key) } })
    }

    fn agent(&self) -> &str {
        self.read.decoder.agent.as_deref().unwrap_or("build")
    }

    fn push(&mut self, id: String, data: &Value, parts: Vec<Value>) -> Result<()> {
        let parts = parts.iter().map(|part| Ok((self.id("prt"), to_raw_value(part)?)));
        let parts = parts.collect::<Result<_>>()?;
        self.messages.push(NewMessage {
            id,
            created: self.created,
            data: to_raw_value(data)?,
            parts,
        });
        Ok(())
    }

    fn user(&mut self, parts: Vec<Value>) -> Result<()> {
        self.end_reply(json!({ "finish": "stop" }))?;
        self.prompt = self.id("msg");
        let data = json!({ "role": "user", "time": { "created": self.created },
            "agent": self.agent(), "model": self.read.decoder.model });
        self.push(self.prompt.clone(), &data, parts)
    }

    fn reply(&mut self) -> &mut (String, Vec<Value>) {
        let reply = self.reply.take().unwrap_or_else(|| (self.id("msg"), Vec::new()));
        self.reply.insert(reply)
    }

    fn end_reply(&mut self, ending: Value) -> Result<()> {
        let Some((id, parts)) = self.reply.take() else { return Ok(()) };
        let parent = if self.prompt.is_empty() { &id } else { &self.prompt };
        let mut data = json!({ "role": "assistant", "parentID": parent,
            "time": { "created": self.created, "completed": self.created },
            "agent": self.agent(), "mode": self.agent(), "providerID": PROVIDER, "modelID": PROVIDER,
            "path": { "cwd": self.cwd, "root": self.cwd }, "cost": 0,
            "tokens": { "input": 0, "output": 0, "reasoning": 0, "cache": { "read": 0, "write": 0 } } });
        for (name, value) in ending.as_object().into_iter().flatten() {
            data[name] = value.clone();
        }
        self.push(id, &data, parts)
    }

    fn text(&mut self, key: Key, text: &str) -> Value {
        json!({ "type": "text", "text": text, "metadata": self.label(key) })
    }

    /// A part that only the model gets.
    fn hidden_text(&mut self, key: Key, text: &str) -> Value {
        let mut part = self.text(key, text);
        part["synthetic"] = json!(true);
        part
    }

    fn say(&mut self, key: Key, text: &str) {
        let part = self.text(key, text);
        self.reply().1.push(part);
    }

    fn user_message(&mut self, message: &UserMessage) -> Result<()> {
        let mut parts = Vec::new();
        if let Some(note) = message.opening_note {
            parts.push(self.hidden_text(OPENING_NOTE, note));
        }
        parts.extend(self.users_parts(message.first));
        // An `/undo` would put the caption of a later note into the composer with the prompt.
        if !matches!(message.first.event, Event::Prompt(_)) {
            let caption = caption(&message.first.event.message().text);
            parts.push(json!({ "type": "text", "text": caption, "ignored": true }));
        }
        for note in &message.notes {
            parts.extend(self.users_parts(note));
        }
        self.user(parts)
    }

    /// Only the first of an event's parts has a label.
    fn users_parts(&mut self, outgoing: &Outgoing) -> Vec<Value> {
        let message = outgoing.event.message();
        let mut text = match outgoing.event {
            Event::Prompt(_) => self.text(outgoing.key, &message.text),
            _ => self.hidden_text(outgoing.key, &message.text),
        };
        text["metadata"]["tandem"]["opens"] = json!(outgoing.opens_turn);
        std::iter::once(text).chain(message.images.iter().map(tools::file)).collect()
    }

    fn tool(&mut self, key: Key, used: &ToolUse, groups_calls: bool) -> Result<()> {
        let images = &used.outcome.output.images;
        for NativeCall { name, input, result, metadata } in tools::encode(used) {
            let message = self.reply().0.clone();
            let mut state = json!({ "time": { "start": self.created, "end": self.created } });
            state["input"] = input;
            match result {
                Ok(output) => {
                    (state["status"], state["title"]) = (json!("completed"), json!(""));
                    (state["output"], state["metadata"]) = (output.into(), metadata);
                    let attachments = images.iter().map(|image| {
                        let mut file = tools::file(image);
                        (file["sessionID"], file["messageID"]) =
                            (json!(self.session), json!(message));
                        file["id"] = self.id("prt").into();
                        file
                    });
                    state["attachments"] = attachments.collect();
                }
                Err(mut error) => {
                    if !images.is_empty() {
                        error.push_str("\n[tandem] The images in this error were left out.");
                    }
                    (state["status"], state["error"]) = (json!("error"), error.into());
                }
            }
            let call = self.call_ids.next(key, &(self.mint)(key));
            let mut part = json!({ "type": "tool", "tool": name, "callID": call, "metadata": self.label(key) });
            part["state"] = state;
            self.reply().1.push(part);
            if !groups_calls {
                self.end_calls()?;
            }
        }
        Ok(())
    }

    fn end_calls(&mut self) -> Result<()> {
        self.end_reply(json!({ "finish": "tool-calls" }))
    }

    fn compaction(&mut self, key: Key, summary: &str) -> Result<()> {
        self.user(vec![json!({ "type": "compaction", "auto": false })])?;
        self.say(key, summary);
        self.end_reply(
            json!({ "finish": "stop", "summary": true, "agent": "compaction", "mode": "compaction" }),
        )
    }
}
