//! The events for the screen, which say what is conversation in Codex's own turns.

use std::time::Duration;

use serde_json::Value;

use super::{Decoder, Place, Reading, Role, Step, Unfamiliar};
use crate::conversation::{Event, Key, Message, Tool, ToolUse};
use crate::harness::codex::{injected, messages, tools, waiting};
use crate::harness::{Decoded, Found};

impl Decoder {
    pub(super) fn screen_item(
        &mut self,
        reading: &mut Reading,
        kind: &str,
        mut item: Value,
    ) -> Step {
        let id = item["id"].as_str().or(item["call_id"].as_str()).unwrap_or_default().to_owned();
        let place = match kind {
            "UserMessage" | "user_message" => return self.prompt(reading, &id, &item),
            "AgentMessage" | "agent_message" | "Plan" => return self.answer(reading, &id, &item),
            "CommandExecution" if item["source"] == "user_shell" => return Ok(()),
            "CommandExecution" => Place::Command,
            "FileChange" | "patch_apply_end" => Place::Patch,
            "McpToolCall" | "mcp_tool_call_end" => Place::Mcp,
            "WebSearch" | "web_search_end" => Place::Search,
            _ if !self.calls.is_open(&id) && item.get("content").or(item.get("text")).is_some() => {
                return Err(Unfamiliar);
            }
            _ => return Ok(()),
        };
        self.settle(reading.out);
        let first = self.next(reading, place);
        let uses = match place {
            Place::Command => {
                tools::command_item(&mut item, &self.calls.cwd).map(|used| vec![used])
            }
            Place::Patch => tools::patch_item(&item),
            Place::Mcp => tools::mcp_item(&item).map(|used| vec![used]),
            _ => Some(tools::search_item(&item).into_iter().collect()),
        };
        let uses = uses.ok_or(Unfamiliar)?;
        let Some(used) = uses.first() else { return Ok(()) };
        if let Some(event) = self.late_result(reading, used) {
            reading.out.push(Decoded::Event(Found { event, ..first }));
            return Ok(());
        }
        let tool = tools::name_in_scripts(&used.tool);
        let found = |(file, used): (usize, ToolUse)| Found {
            key: first.key.part(file),
            event: Event::Tool(used),
            ..first.clone()
        };
        let events = uses.into_iter().enumerate().map(found).collect();
        self.calls.item(&id, &tool, waiting::of_item(&item), events, reading.out);
        Ok(())
    }

    fn prompt(&mut self, reading: &mut Reading, id: &str, item: &Value) -> Step {
        // A migration gives legacy prompts such ids, and their turns no command items.
        self.calls.has_items &= !id.starts_with("item-");
        let sent = self.claim(Role::User);
        self.settle(reading.out);
        let place = self.next(reading, Place::Prompt);
        let shown = messages::text_of(item).ok_or(Unfamiliar)?;
        // Some versions show a review's request twice. The model gets it from the reviewer.
        let unsent = sent.is_none().then(|| Key::of(&shown));
        let before = std::mem::replace(&mut self.current.unsent_prompt, unsent);
        if unsent.is_some() && unsent == before {
            return Ok(());
        }
        let Message { text, images } = sent.unwrap_or_default();
        let added = messages::added_to_prompt(&text, &shown);
        let text = messages::question_replies(&shown).unwrap_or(shown);
        let event = Event::Prompt(Message { text, images });
        self.user_message(Found { event, ..place }, reading.out);
        if !added.is_empty() {
            self.unshown(injected::told(&added), reading.record.at(), reading.out);
        }
        Ok(())
    }

    fn answer(&mut self, reading: &mut Reading, id: &str, item: &Value) -> Step {
        let is_sent = self.claim(Role::Assistant).is_some();
        let is_beside_plan = self.current.plan.len() == 1 && item["type"] != "Plan";
        if !is_beside_plan {
            self.settle(reading.out);
        }
        let place = self.next(reading, Place::Answer);
        let answer = Message::new(messages::text_of(item).ok_or(Unfamiliar)?);
        let turn = &mut self.current;
        (turn.unsent_prompt, turn.has_begun) = (None, true);
        turn.answers_ahead += u64::from(!is_sent && !self.calls.is_open(id));
        if self.calls.is_open(id) {
            self.calls.item(id, "", Duration::ZERO, Vec::new(), reading.out);
        } else if item["phase"] == "final_answer" {
            self.calls.close(reading.out);
        }
        if answer.is_blank() {
            return Ok(());
        }
        let found = Found { event: Event::Answer(answer), ..place };
        if is_beside_plan || item["type"] == "Plan" {
            self.current.plan.push(found);
        } else {
            reading.out.push(Decoded::Event(found));
        }
        Ok(())
    }

    /// The screen gets a plan first, and the words around it as one. `whole` has them in order.
    pub(super) fn release_plan(&mut self, whole: &str, out: &mut Vec<Decoded>) {
        let mut held = std::mem::take(&mut self.current.plan).into_iter();
        let Some(plan) = held.next() else { return };
        let Some(mut around) = held.next() else { return out.push(Decoded::Event(plan)) };
        let after = whole.rsplit_once("</proposed_plan>").map_or("", |(_, after)| after.trim());
        let text = &mut around.event.message_mut().text;
        let ordered = match text.trim_end().strip_suffix(after).map(|lead| lead.trim_end().len()) {
            Some(0) => vec![plan, around],
            Some(lead) if !after.is_empty() => {
                text.truncate(lead);
                let event = Event::Answer(Message::new(after));
                let after = Found::new(around.key.part("after"), event, around.at);
                vec![around, plan, after]
            }
            _ => vec![around, plan],
        };
        out.extend(ordered.into_iter().map(Decoded::Event));
    }

    /// A command that ends after it was delivered is reported, not called a second time.
    fn late_result(&mut self, reading: &Reading, used: &ToolUse) -> Option<Event> {
        let Tool::Shell { command, .. } = &used.tool else { return None };
        let turn_id = reading.record.payload.turn_id.as_ref();
        let is_late =
            self.calls.was_unfinished(command) || turn_id.is_some_and(|id| *id != self.current.id);
        if !is_late {
            return None;
        }
        let ending = match used.outcome.exit_code {
            // That is how Codex records one that it has ended itself.
            Some(-1) => "was stopped; start it again if it is still needed".to_owned(),
            Some(code) => format!("has ended with exit code {code}"),
            None => "has ended".to_owned(),
        };
        let output = &used.outcome.output.text;
        Some(Event::note(format!("An earlier command {ending}: {command}\n{output}")))
    }
}
