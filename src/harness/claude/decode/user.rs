//! The records in the user's role: prompts, commands, summaries and tool results.

use super::{Command, Decoder, Queued, Reading, working_state};
use crate::conversation::{Event, Key, Message, tokens_in};
use crate::harness::claude::records::{Block, CUT, value};
use crate::harness::claude::tools;
use crate::harness::claude::user_text::{self, UserText};
use crate::harness::{Decoded, Found, Turn, wording};

const SUMMARY_FOLLOWS: &str =
    "The conversation's first turns follow as they were, and then a summary of its later turns.";

impl Decoder {
    pub(super) fn user(&mut self, reading: &mut Reading) {
        let Some(blocks) = Reading::take_blocks(&mut reading.record) else {
            return reading.quarantine("the message has no content");
        };
        let (mut message, mut results) = (Message::default(), 0);
        let is_one_block = blocks.len() == 1;
        for block in blocks {
            if block.kind == "tool_result" {
                results += 1;
                self.result(reading, block, results);
            } else if (is_one_block || !block.text.as_deref().is_some_and(user_text::is_reminder))
                && let Err(kind) = block.add_to(&mut message)
            {
                reading.quarantine(format!("unknown block {kind:?}"));
            }
        }
        if message.is_blank() {
            return;
        }
        if reading.record.is_compact_summary == Some(true) {
            self.summary(reading, message);
        } else if reading.record.is_meta == Some(true) {
            self.hidden_text(reading, message);
        } else if reading.record.copy_of().is_some() {
            self.start_turn(reading, Event::Prompt(message));
        } else {
            self.visible_text(reading, message, results > 0);
        }
    }

    fn visible_text(&mut self, reading: &mut Reading, message: Message, is_mid_turn: bool) {
        match user_text::classify(&message.text, reading.record.origin) {
            UserText::Prompt if is_mid_turn => {
                self.emit(reading.found(0, Event::Prompt(message)), reading.out);
            }
            UserText::Prompt => self.start_turn(reading, Event::Prompt(message)),
            UserText::Trigger(note) => {
                self.start_turn(reading, user_text::with_images(note, message.images));
            }
            UserText::SlashCommand(typed) => {
                self.slash_command(reading, Message { text: typed, ..message });
            }
            UserText::CommandOutput => self.command_output(reading, &message.text),
            UserText::ShellInput(command) => {
                let found = self.open_turn(reading, Event::note(command));
                self.command = Some(Command { found, is_shell: true, is_local: false, jump: None });
            }
            UserText::ShellOutput(output) => self.finish_shell_command(&output, reading.out),
            UserText::Interruption => {
                self.command.take_if(|command| command.is_local);
                self.accept_command(reading.out);
                self.close_open(reading.out);
                self.emit(reading.found(0, wording::interruption()), reading.out);
                self.turn = Turn::Ended;
            }
            UserText::Filler => self.command = None,
        }
    }

    pub(super) fn finish_shell_command(&mut self, output: &str, out: &mut Vec<Decoded>) {
        if let Some(Command { mut found, .. }) = self.command.take_if(|command| command.is_shell) {
            found.event = wording::user_command(&found.event.message().text, output);
            out.push(Decoded::Event(found));
        }
    }

    /// Text that the model gets and the screen does not.
    fn hidden_text(&mut self, reading: &mut Reading, mut message: Message) {
        let record = &reading.record;
        let (parent, is_copy) = (record.parent().map(Key::of), record.copy_of().is_some());
        let starts_turn = record.origin.is_some() || record.prompt_source.is_some();
        let expands = |command: &Command| !command.is_shell && Some(command.found.key) == parent;
        if message.text.starts_with("<local-command-") {
            self.caveat = Some(reading.key);
        } else if is_copy && starts_turn {
            self.start_turn(reading, Event::Note(message));
        } else if is_copy {
            self.emit(reading.found(0, Event::Note(message)), reading.out);
        } else if self.command.as_ref().is_some_and(expands) {
            self.accept_command(reading.out);
            message.text.insert_str(0, "The command stands for:\n");
            self.emit(reading.found(0, Event::Note(message)), reading.out);
        } else if record.source_tool_use_id.is_some() {
            self.emit(reading.found(0, Event::Note(message)), reading.out);
        } else if message.text.starts_with("Stop hook feedback") {
            self.restarts += 1;
            self.emit(reading.found(0, Event::Note(message)), reading.out);
        } else if starts_turn {
            let note = match user_text::classify(&message.text, record.origin) {
                UserText::Trigger(note) => user_text::with_images(note, message.images),
                _ => user_text::told(message),
            };
            self.start_turn(reading, note);
        } else if !(user_text::is_hidden_filler(&message.text) && message.images.is_empty()) {
            self.add_to_turn(reading, user_text::told(message));
        }
    }

    fn summary(&mut self, reading: &mut Reading, mut message: Message) {
        self.close_open(reading.out);
        let kept = std::mem::take(&mut self.kept);
        if reading.record.copy_of() == Some(CUT) {
            let tokens = tokens_in(&message.text);
            return reading.out.push(Decoded::Cut { tokens, digest: message.text });
        }
        // A compaction's text stands before what it keeps, so a summary of later turns is a note.
        let late = (std::mem::take(&mut self.is_summary_last) && !kept.is_empty())
            .then(|| std::mem::replace(&mut message, Message::new(SUMMARY_FOLLOWS)));
        let compaction = Found { kept, ..reading.found(0, Event::Compaction(message)) };
        reading.out.push(Decoded::Event(compaction));
        if let Some(mut summary) = late {
            summary.text.insert_str(0, "The user had the turns from here on summarised.\n");
            reading.out.push(Decoded::Event(reading.found(1, Event::Note(summary))));
        }
    }

    pub(super) fn result(&mut self, reading: &mut Reading, block: Block, index: usize) {
        let mut output = Message::default();
        for inner in block.content.unwrap_or_default().0 {
            if inner.kind != "tool_reference"
                && let Some(kind) = inner.add_or_mention(&mut output)
            {
                reading.quarantine(format!("unknown block {kind:?} in a tool's result"));
            }
        }
        let awaits = |queued: &&mut Queued| {
            queued.awaited_call.is_some() && queued.awaited_call == block.tool_use_id
        };
        match self.queue.iter_mut().find(awaits) {
            Some(Queued { found: Found { event: Event::Tool(used), .. }, awaited_call }) => {
                let (failed, detail) =
                    (block.is_error == Some(true), reading.record.tool_use_result);
                tools::decode_result(used, output, failed, detail, &mut self.tasks);
                let detail = || value(detail).unwrap_or_default();
                working_state::see_call(&mut self.background, used, detail);
                *awaited_call = None;
                self.release(reading.out);
            }
            _ => self.emit(reading.found(index, wording::orphan_result(output)), reading.out),
        }
    }
}
