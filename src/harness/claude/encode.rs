//! Writes events as Claude Code's records.

use std::borrow::Cow;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::breakpoint;
use super::decode::Decoder;
use super::records::{CUT, OPENING_NOTE, REWIND, TURN_END};
use super::tools::{self, NativeCall};
use crate::conversation::{Event, Key, Message, Outcome, PDF, PlanStep, Tool, ToolUse, caption};
use crate::harness::alternation::Role;
use crate::harness::calls::CallIds;
use crate::harness::jsonl::push_line;
use crate::harness::{CacheLifetime, Delivery, Outgoing, Rewind, Step, native_time};

/// Appends `delivery` to the transcript that `read` has read to its end.
pub fn encode(id: &str, read: &Decoder, delivery: &Delivery, out: &mut Vec<u8>) -> Result<()> {
    let leaf = read.tree.leaf.as_deref();
    let mut writer = Writer {
        session_id: id,
        cwd: delivery.cwd.to_string_lossy(),
        timestamp: native_time(delivery.stamp.at),
        mint: Box::new(delivery.stamp.minter()),
        call_ids: CallIds::of(delivery),
        delivery,
        results: Vec::new(),
        leaf: leaf.map(str::to_owned),
        is_unanswered: read.ends_in_unanswered_copy && delivery.rewind.is_none(),
        is_after_users_words: false,
        reply_id: None,
        out,
    };
    if let Some(rewind) = &delivery.rewind {
        writer.rewind(rewind)?;
    }
    if let Some(note) = &delivery.opening_note {
        // As a user's message it would make Claude invent an answer to it.
        let attachment = json!({ "type": "hook_additional_context", "content": [note],
            "hookName": "tandem", "hookEvent": "SessionStart", "toolUseID": "tandem" });
        writer.record("attachment", OPENING_NOTE, json!({ "attachment": attachment }))?;
    }
    let marked = breakpoint::step_to_mark(delivery);
    for (at, step) in delivery.steps.iter().enumerate() {
        match step {
            Step::Event(outgoing) if marked == Some(at) => {
                writer.event(outgoing, delivery.breakpoint.map(|it| it.lifetime))?;
            }
            Step::Event(outgoing) => writer.event(outgoing, None)?,
            Step::Compaction { key, summary, kept } => {
                writer.end_run()?;
                writer.compaction(key.unwrap_or(CUT), summary)?;
                kept.iter().try_for_each(|outgoing| writer.event(outgoing, None))?;
            }
        }
    }
    writer.end_run()?;
    if delivery.ends_turn && writer.is_unanswered {
        writer.end_turn()?;
    }
    if writer.leaf.as_deref() != leaf || read.tree.ends_aside {
        // Names the branch to load; without it, Claude may resume an older one.
        push_line(
            writer.out,
            &json!({ "type": "last-prompt", "leafUuid": writer.leaf, "sessionId": id }),
        )?;
    }
    Ok(())
}

struct Writer<'a> {
    session_id: &'a str,
    cwd: Cow<'a, str>,
    timestamp: String,
    mint: Box<dyn FnMut(Key) -> String>,
    call_ids: CallIds,
    delivery: &'a Delivery,
    /// The records that wait until the last call of a run has been written.
    results: Vec<Waiting>,
    leaf: Option<String>,
    /// The last message is in the user's role, and is no summary.
    is_unanswered: bool,
    /// The last event of this delivery was a prompt or a note. Claude joins those that follow it.
    is_after_users_words: bool,
    /// The id of the last message, if that is the assistant's. Claude joins the records that have one.
    reply_id: Option<String>,
    out: &'a mut Vec<u8>,
}

struct Waiting {
    kind: &'static str,
    key: Key,
    fields: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    parent_uuid: Option<&'a str>,
    is_sidechain: bool,
    #[serde(rename = "type")]
    kind: &'a str,
    uuid: &'a str,
    #[serde(flatten)]
    fields: Value,
    timestamp: &'a str,
    /// The picker goes by the first one in the file, and hides a headless turn's.
    entrypoint: &'a str,
    cwd: &'a str,
    session_id: &'a str,
}

impl Writer<'_> {
    fn record(&mut self, kind: &str, key: Key, fields: Value) -> Result<()> {
        let uuid = (self.mint)(key);
        if matches!(kind, "user" | "assistant") {
            self.is_unanswered = kind == "user" && fields.get("isCompactSummary").is_none();
        }
        if kind == "user" {
            self.reply_id = None;
        }
        let envelope = Envelope {
            parent_uuid: self.leaf.as_deref(),
            is_sidechain: false,
            kind,
            uuid: &uuid,
            fields,
            timestamp: &self.timestamp,
            entrypoint: "tandem",
            cwd: &self.cwd,
            session_id: self.session_id,
        };
        push_line(self.out, &envelope)?;
        self.leaf = Some(uuid);
        Ok(())
    }

    /// A line for the screen alone.
    fn show(&mut self, key: Key, text: &str) -> Result<()> {
        self.record("system", key, notice(text))
    }

    fn rewind(&mut self, rewind: &Rewind) -> Result<()> {
        self.leaf = Some(rewind.anchor.clone());
        if rewind.is_resend {
            return self
                .show(Rewind::RESEND, "[tandem] From here on, old bulky results are stubs.");
        }
        self.show(REWIND, "[tandem] The turns that came after this point have been taken back.")
    }

    fn end_run(&mut self) -> Result<()> {
        for Waiting { kind, key, fields } in std::mem::take(&mut self.results) {
            self.record(kind, key, fields)?;
        }
        Ok(())
    }

    /// With a `cache` lifetime, an answer or a call's result becomes a breakpoint.
    fn event(&mut self, outgoing: &Outgoing, cache: Option<CacheLifetime>) -> Result<()> {
        if !self.delivery.continues_run(outgoing) {
            self.end_run()?;
        }
        let key = outgoing.key;
        let is_users = !matches!(outgoing.event, Event::Answer(_) | Event::Tool(_));
        if self.delivery.is_strict && is_users && self.is_unanswered && !self.is_after_users_words {
            self.end_turn()?;
        }
        self.is_after_users_words = is_users;
        match &outgoing.event {
            Event::Prompt(message) => {
                self.record("user", key, user_message(content(message, None)))
            }
            Event::Answer(message) => {
                let mut block = json!({ "type": "text", "text": message.text });
                breakpoint::mark(&mut block, cache);
                self.assistant(key, block, "end_turn")
            }
            Event::Tool(used) => self.tool(key, used, cache),
            Event::Note(message) | Event::Compaction(message) => {
                let mut fields = user_message(content(message, None));
                fields["isMeta"] = json!(true);
                if outgoing.opens_turn {
                    fields["origin"] = json!({ "kind": "tandem" });
                }
                self.record("user", key, fields)?;
                self.show(key, &caption(&message.text))
            }
        }
    }

    fn assistant(&mut self, key: Key, block: Value, stop_reason: &str) -> Result<()> {
        let fields = self.assistant_message(key, block, stop_reason);
        self.record("assistant", key, fields)
    }

    /// Claude would invent an answer to the last message. An error is shown, and never sent.
    /// A strict provider needs a filler instead, which is sent.
    fn end_turn(&mut self) -> Result<()> {
        if self.delivery.is_strict {
            let block = json!({ "type": "text", "text": Role::Assistant.filler() });
            return self.assistant(TURN_END, block, "end_turn");
        }
        let block = json!({ "type": "text", "text": "[tandem] The turn ended here." });
        let mut fields = self.assistant_message(TURN_END, block, "stop_sequence");
        fields["isApiErrorMessage"] = json!(true);
        self.record("assistant", TURN_END, fields)
    }

    fn assistant_message(&mut self, key: Key, block: Value, stop_reason: &str) -> Value {
        let new_id = format!("msg_{}", (self.mint)(key).replace('-', ""));
        // Claude loses a result of parallel calls that do not share their message's id.
        if !self.delivery.is_strict && self.results.is_empty() {
            self.reply_id = None;
        }
        let id = self.reply_id.get_or_insert(new_id).clone();
        // Any real model's name would change the model that the session resumes with.
        let mut fields = json!({ "message": { "id": id, "type": "message", "role": "assistant",
            "model": "<synthetic>", "stop_reason": stop_reason, "stop_sequence": null,
            "usage": { "input_tokens": 0, "output_tokens": 0 } } });
        fields["message"]["content"] = Value::Array(vec![block]);
        fields
    }

    fn tool(&mut self, key: Key, used: &ToolUse, cache: Option<CacheLifetime>) -> Result<()> {
        let mut calls = tools::encode(used).into_iter().peekable();
        while let Some(NativeCall { name, input, result, detail }) = calls.next() {
            if !self.delivery.groups_calls {
                self.end_run()?;
            }
            let id = self.call_ids.next(key, &(self.mint)(key));
            let mut call = json!({ "type": "tool_use", "id": id, "name": name });
            call["input"] = input;
            self.assistant(key, call, "tool_use")?;
            let failed = used.outcome.failed;
            let mut block = json!({ "type": "tool_result", "tool_use_id": id, "is_error": failed });
            block["content"] = result_content(&used.outcome, result);
            let detail = match block["content"].as_str() {
                Some(error) if failed => json!(format!("Error: {error}")),
                _ => detail,
            };
            if calls.peek().is_none() {
                breakpoint::mark(&mut block, cache);
            }
            let mut fields = user_message(Value::Array(vec![block]));
            fields["toolUseResult"] = detail;
            self.results.push(Waiting { kind: "user", key, fields });
        }
        // Claude draws neither a past plan nor a tool that it does not have.
        let shown = match &used.tool {
            Tool::Plan { steps } => format!("Plan\n{}", PlanStep::checklist(steps)),
            Tool::Other { name, .. } if !name.starts_with("mcp__") => used.tool.summary(),
            _ => return Ok(()),
        };
        self.results.push(Waiting { kind: "system", key, fields: notice(&shown) });
        Ok(())
    }

    fn compaction(&mut self, key: Key, summary: &str) -> Result<()> {
        let boundary = json!({ "subtype": "compact_boundary", "content": "Conversation compacted",
            "level": "info", "logicalParentUuid": self.leaf.take(),
            "compactMetadata": { "trigger": "auto", "preTokens": 1 } });
        self.record("system", key, boundary)?;
        let mut fields = user_message(json!(summary));
        fields["isCompactSummary"] = json!(true);
        fields["isVisibleInTranscriptOnly"] = json!(true);
        self.record("user", key, fields)
    }
}

fn notice(text: &str) -> Value {
    json!({ "subtype": "informational", "level": "notice", "content": text })
}

fn user_message(content: Value) -> Value {
    let mut fields = json!({ "message": { "role": "user" } });
    fields["message"]["content"] = content;
    fields
}

fn content(message: &Message, text: Option<String>) -> Value {
    let text = text.unwrap_or_else(|| message.text.clone());
    if message.images.is_empty() {
        return Value::String(text);
    }
    let text = (!text.trim().is_empty()).then(|| json!({ "type": "text", "text": text }));
    let images = message.images.iter().map(|image| {
        json!({ "type": if image.media_type == PDF { "document" } else { "image" },
                "source": { "type": "base64", "media_type": image.media_type, "data": image.base64 } })
    });
    text.into_iter().chain(images).collect()
}

/// The API refuses a blank result, and an error that holds anything but text.
fn result_content(outcome: &Outcome, text: Option<String>) -> Value {
    let output = &outcome.output;
    let mut text = text.unwrap_or_else(|| output.text.clone());
    if outcome.failed && !output.images.is_empty() {
        text.push_str("\n[tandem] The images in this error were left out.");
    }
    if text.trim().is_empty() && output.images.is_empty() {
        "(no output)".clone_into(&mut text);
    }
    if outcome.failed { Value::String(text) } else { content(output, Some(text)) }
}
