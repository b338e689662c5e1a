//! The items for the model: all of a turn that tandem wrote, and what no event tells of Codex's own.

use serde_json::Value;

use super::{Decoder, Place, Reading, Role, Step, Unfamiliar};
use crate::conversation::{Event, Key, Message, tokens_in_json};
use crate::harness::alternation::{self, Tail};
use crate::harness::codex::calls::Call;
use crate::harness::codex::items::FOREIGN_PREFIX;
use crate::harness::codex::records::CUT;
use crate::harness::codex::{messages, tools};
use crate::harness::jsonl::shallow_value;
use crate::harness::{Decoded, Found, wording};

/// Items for the model that are no conversation, or that only its provider can read.
const SILENT_ITEMS: [&str; 9] = [
    "reasoning",
    "configuration_update",
    "tool_search_call",
    "tool_search_output",
    "compaction",
    "compaction_summary",
    "compaction_trigger",
    "context_compaction",
    "ghost_snapshot",
];

impl Decoder {
    pub(super) fn model_item(&mut self, reading: &mut Reading) -> Step {
        if reading.record.payload.role.is_none() {
            self.settle(reading.out);
        }
        let head = &reading.record.payload;
        if head.role.as_deref() == Some("assistant") {
            self.tail = Tail::Answered;
        } else if head.role.as_deref() == Some("user") || head.call_id.is_some() {
            self.tail = Tail::unanswered(self.has_open_copy());
        }
        match (head.kind.as_str(), head.role.as_deref()) {
            ("message", _) => self.model_message(reading)?,
            ("function_call" | "custom_tool_call" | "local_shell_call", _) => self.call(reading)?,
            ("function_call_output" | "custom_tool_call_output", _) => self.output(reading)?,
            ("image_generation_call", _) => {
                let used = tools::image_call(reading.payload()?);
                self.unshown(Event::Tool(used), reading.record.at(), reading.out);
            }
            ("web_search_call", _) => self.search(reading)?,
            ("agent_message", _) => {
                let report = messages::agent_report(&reading.payload()?).ok_or(Unfamiliar)?;
                self.emit(reading, Place::Note, report);
            }
            (kind, role) if SILENT_ITEMS.contains(&kind) || role == Some("developer") => {}
            _ => return Err(Unfamiliar),
        }
        Ok(())
    }

    fn call(&mut self, reading: &mut Reading) -> Step {
        let template = self.next(reading, Place::Call);
        let mut call = reading.payload()?;
        let id = reading.record.payload.call_id.take().ok_or(Unfamiliar)?;
        let (name, input) = match (call["name"].take(), call["arguments"].take()) {
            (Value::String(name), Value::String(arguments)) => {
                (name, shallow_value(&arguments).unwrap_or(Value::String(arguments)))
            }
            (Value::String(name), _) if call["input"].is_string() => (name, call["input"].take()),
            _ => (
                "shell".to_owned(),
                shallow_value(&call.get("action").ok_or(Unfamiliar)?.to_string())
                    .ok_or(Unfamiliar)?,
            ),
        };
        let server = call["namespace"].as_str().filter(|namespace| namespace.starts_with("mcp__"));
        let name = server
            .map_or(name.clone(), |server| format!("{}__{name}", server.trim_end_matches('_')));
        self.goal.is_models |= name == "create_goal"
            || (name == "exec"
                && input.as_str().is_some_and(|script| script.contains("create_goal(")));
        let name = match name.strip_prefix(FOREIGN_PREFIX) {
            Some(original) if template.copy_of.is_some() => original.to_owned(),
            _ => name,
        };
        self.calls.open(Call::new(template, id, name, input));
        Ok(())
    }

    fn output(&mut self, reading: &mut Reading) -> Step {
        let id = reading.record.payload.call_id.take().unwrap_or_default();
        if self.calls.settle_by_item(&id) {
            return Ok(());
        }
        let mut item = reading.payload()?;
        let (parts, name) = (tools::blocks(item["output"].take()), item["name"].as_str());
        let is_status = parts.first().is_some_and(|part| part.text.starts_with("Script "));
        // A script may send word while it runs.
        let is_interim = name == Some("exec") && !is_status && self.calls.is_open(&id);
        if id.is_empty() || is_interim {
            self.lone_output(reading, name.unwrap_or("a tool"), tools::joined(parts));
        } else if let Some(orphan) = self.calls.output(&id, parts, reading.record.at(), reading.out)
        {
            self.emit(reading, Place::Note, wording::orphan_result(orphan));
        }
        Ok(())
    }

    /// A search has the key that its event has or will have, so that it counts once.
    fn search(&mut self, reading: &mut Reading) -> Step {
        let count = |place| self.current.counts.get(&place).copied().unwrap_or(0);
        let (shown, sent) = (count(Place::Search), count(Place::SearchCall));
        self.current.counts.insert(Place::SearchCall, sent + 1);
        let used = tools::search_item(&reading.payload()?["action"]).filter(|_| sent >= shown);
        let key = self.current.key(Place::Search, sent).part(0);
        let found = used.map(|used| Found::new(key, Event::Tool(used), reading.record.at()));
        reading.out.extend(found.map(Decoded::Event));
        Ok(())
    }

    fn model_message(&mut self, reading: &mut Reading) -> Step {
        let mut item = reading.payload()?;
        let content = item["content"].take();
        if !content.is_array() && !content.is_string() {
            return Err(Unfamiliar);
        }
        let blocks = tools::blocks(content);
        let text = blocks.first().map_or("", |block| &block.text);
        let is_tandems = text.starts_with("[tandem]");
        let is_copy = self.has_open_copy();
        match item["role"].as_str() {
            Some("developer") if is_tandems => {
                self.settings.is_in_use = true;
                reading.out.push(Decoded::OpeningNote(tools::joined(blocks).text));
            }
            // A migration leaves nothing but their words to know these two by.
            Some("user") if reading.record.tandem.is_none() && messages::is_opening_note(text) => {
                self.settings.is_in_use = true;
                // Codex would count it in a rollback, and its screen would not.
                self.irregular_turns += 1;
                reading.out.push(Decoded::OpeningNote(tools::joined(blocks).text));
            }
            Some("assistant")
                if reading.record.tandem.is_none()
                    && text == alternation::Role::Assistant.filler() => {}
            Some("assistant") if is_copy => {
                self.emit(reading, Place::Answer, Event::Answer(tools::joined(blocks)));
            }
            Some("user") if is_copy => {
                let message = tools::joined(blocks);
                let event = if is_tandems { Event::Note(message) } else { Event::Prompt(message) };
                let found = Found { event, ..self.next(reading, Place::Prompt) };
                self.user_message(found, reading.out);
            }
            _ if is_copy || reading.record.tandem.is_some() => {}
            Some("assistant") => self.reply(reading, tools::joined(blocks)),
            Some("user") if let Some(event) = messages::injected_note(text) => {
                let opens_turn = self.current.counts.is_empty();
                let anchor = self.anchor().filter(|_| opens_turn);
                let found = Found { event, anchor, ..self.next(reading, Place::Note) };
                reading.out.push(Decoded::Event(found));
            }
            _ => self.input(reading, &item, blocks),
        }
        Ok(())
    }

    pub(super) fn compaction(&mut self, reading: &mut Reading) -> Step {
        let compacted = reading.payload()?;
        let last = compacted["replacement_history"].as_array().and_then(|items| items.last());
        self.tail = match last {
            Some(item) if item["role"] == "assistant" => Tail::Answered,
            _ => Tail::unanswered(self.has_open_copy()),
        };
        // The reply that has just come is this summary.
        self.claim(Role::Assistant);
        self.settle(reading.out);
        let summary = compacted["message"].as_str().unwrap_or_default();
        let key = reading.record.tandem.as_deref().and_then(Key::parse);
        if self.current.copy_of().is_none() {
            self.emit(reading, Place::Note, messages::compaction(&compacted));
        } else if key == Some(CUT) || summary.starts_with("[tandem]") {
            reading.out.push(Decoded::Cut {
                digest: summary.to_owned(),
                tokens: tokens_in_json(&compacted["replacement_history"]),
            });
        } else {
            self.emit(reading, Place::Note, Event::Compaction(Message::new(summary)));
        }
        Ok(())
    }
}
