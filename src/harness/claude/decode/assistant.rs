//! The records in the assistant's role: answers, calls and API errors.

use super::{Decoder, NO_RESPONSE, Queued, Reading, SYNTHETIC};
use crate::conversation::{Event, Message, Outcome, ToolUse};
use crate::harness::claude::records::{Block, TURN_END};
use crate::harness::claude::{failure, model, server_tools, tools, user_text};
use crate::harness::{Decoded, Turn};

impl Decoder {
    pub(super) fn assistant(&mut self, reading: &mut Reading) {
        let (Some(blocks), Some(message)) =
            (Reading::take_blocks(&mut reading.record), reading.record.message.take())
        else {
            return reading.quarantine("the message has no content");
        };
        let first_text = blocks.first().and_then(|block| block.text.as_deref());
        let is_synthetic = message.model.as_deref() == Some(SYNTHETIC);
        if reading.record.copy_of().is_none() && first_text != Some(NO_RESPONSE) {
            self.accept_command(reading.out);
        }
        self.unanswered = None;
        if reading.record.copy_of() == Some(TURN_END) {
            return;
        }
        if reading.record.is_api_error_message == Some(true) {
            let words = first_text.unwrap_or_default();
            let failure = failure::read(&reading.record, words, message.stop_reason.as_deref());
            reading.out.push(Decoded::Failed(failure.clone()));
            self.turn = Turn::Failed(failure);
            return;
        }
        if is_synthetic && reading.record.copy_of().is_none() && first_text == Some(NO_RESPONSE) {
            return;
        }
        reading.out.extend(message.model.filter(|_| !is_synthetic).map(Decoded::Model));
        let usage = message.usage.unwrap_or_default();
        let tokens = usage.context_tokens();
        if tokens > 0 && !is_synthetic {
            let window = (tokens > model::SMALL_WINDOW).then_some(model::LARGE_WINDOW);
            let request = usage.of_request(message.id.as_deref());
            reading.out.push(Decoded::Usage { tokens, window, request });
        }
        let is_last = message.stop_reason.as_deref().is_some_and(|reason| reason != "tool_use");
        let has_text = first_text.is_some();
        self.turn = if is_synthetic || (is_last && has_text) { Turn::Ended } else { Turn::Running };
        if has_text && message.id != self.reply {
            self.close_open(reading.out);
        }
        self.has_called &= message.id.is_some() && message.id == self.reply;
        self.reply = message.id;
        let said = blocks.into_iter().filter(|block| !block.kind.ends_with("thinking"));
        for (index, block) in said.enumerate() {
            self.reply_block(reading, block, index);
        }
    }

    fn reply_block(&mut self, reading: &mut Reading, block: Block, index: usize) {
        if block.kind.ends_with("_tool_result") {
            let result = server_tools::result(block, reading.origin.json);
            return self.result(reading, result, index);
        }
        match (block.kind.as_str(), block.text, block.id, block.name, block.input) {
            ("text", Some(text), ..) if text.trim().is_empty() => {}
            ("text", Some(text), ..) => {
                self.emit(reading.found(index, Event::Answer(Message::new(text))), reading.out);
            }
            (
                "tool_use" | "server_tool_use" | "mcp_tool_use",
                _,
                Some(id),
                Some(name),
                Some(input),
            ) => {
                let Some(tool) = tools::decode_call(&name, input) else {
                    return reading.quarantine("a call's arguments nest too deeply");
                };
                let is_parallel = self.has_called;
                // A search for tools becomes no event, so it cannot be the first of a run.
                self.has_called |= !tools::is_tool_search(&name);
                let event = Event::Tool(ToolUse { tool, outcome: Outcome::missing(), is_parallel });
                self.queue.push_back(Queued {
                    found: reading.found(index, event),
                    awaited_call: Some(id),
                });
            }
            ("compaction", ..) => {
                let mut summary = Message::default();
                for part in block.content.unwrap_or_default().0 {
                    part.add_or_mention(&mut summary);
                }
                if !summary.is_blank() {
                    self.emit(reading.found(index, user_text::told(summary)), reading.out);
                }
            }
            // A change of model and a file's id hold no words.
            ("fallback" | "container_upload", ..) => {}
            (kind, ..) => reading.quarantine(format!("unknown block {kind:?}")),
        }
    }
}
