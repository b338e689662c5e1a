//! Turns Copilot's events into tandem's. Their order in the file is all that links them.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{added, failure, tools};
use crate::conversation::{Event, Image, Key, Message, Tool, tokens_in};
use crate::harness::Counts;
use crate::harness::alternation::{FILLER, Tail};
use crate::harness::calls::{Background, OpenCall, OpenCalls, Reply, Source};
use crate::harness::jsonl::{Decode, Line, Origin, line_at, values};
use crate::harness::{
    Cause, Decoded, End, Failure, Found, Restriction, StateRecord, Turn, WorkingState, wording,
};

/// Minted into the ids of tandem's events that copy nothing.
pub const CUT: Key = Key::reserved(0);
pub const OPENING_NOTE: Key = Key::reserved(1);
pub const SILENT: Key = Key::reserved(2);
/// The `infoType` of a note that its model gets as a part of the message before.
pub const JOINED_NOTE: &str = "tandem";
/// The tool of a command that the user runs with `!`.
const USERS_SHELL: &str = "local_shell";
/// How the types start that tell its model nothing, or nothing that another event does not.
const BOOKKEEPING: [&str; 12] = [
    "session.",
    "hook.",
    "model.",
    "permission.",
    "subagent.",
    "skill.",
    "external_tool.",
    "assistant.",
    "mcp.",
    "system.message",
    "tool.execution_start",
    "tool_search.",
];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Decoder {
    #[serde(skip)]
    pub file: PathBuf,
    /// The last event's id.
    pub last: Option<String>,
    has_start: bool,
    cwd: PathBuf,
    /// The one that was chosen or answered last, for which a limit may hold.
    model: Option<String>,
    turn: Turn,
    /// The last answer had calls, so the model is asked again.
    goes_on: bool,
    calls: OpenCalls,
    reply: Reply,
    background: Background,
    /// Where each image stands in the file. It is stored once, however often it is used.
    assets: HashMap<String, u64>,
    /// Where each prompt stands in the file. Its compactions keep them all.
    prompts: Vec<u64>,
    pub tail: Tail,
    /// For [`End::restarts`].
    restarts: u64,
    /// What hooks have given for the next request, unless a prompt or a result turns out to hold it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hook_context: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    compaction: Option<Compaction>,
}

/// One that is being written. The turn goes on meanwhile, and the summary knows nothing of that.
#[derive(Serialize, Deserialize)]
struct Compaction {
    earlier_prompts: usize,
    later_events: Vec<Key>,
}

impl Decode for Decoder {
    fn decode(&mut self, lines: &[Line], out: &mut Vec<Decoded>) {
        for record in values(lines) {
            match record {
                Ok((event, origin)) => {
                    let start = out.len();
                    self.event(&event, origin, out);
                    self.keep_beside_summary(&out[start..]);
                }
                Err(unreadable) => out.push(*unreadable),
            }
        }
    }

    fn close_calls(&mut self, out: &mut Vec<Decoded>) {
        self.close_open_calls(out);
        self.background.close(out);
    }

    fn turn(&self) -> &Turn {
        &self.turn
    }

    fn end(&self) -> End {
        let obstacle = (self.last.is_some() && !self.has_start).then_some("it has lost its start");
        let commands = self.background.commands();
        End { obstacle, commands, restarts: self.restarts, ..self.tail.end() }
    }

    /// That would take cutting the user's file short.
    fn can_rewind_to(&self, _anchor: &str) -> bool {
        false
    }
}

impl Decoder {
    fn event(&mut self, event: &Value, origin: Origin, out: &mut Vec<Decoded>) {
        let Some((id, kind)) = event["id"].as_str().zip(event["type"].as_str()) else {
            return out.push(origin.unreadable("the event has no id or no type"));
        };
        self.last = Some(id.to_owned());
        let at = event["timestamp"].as_str().and_then(|at| at.parse().ok());
        let (data, source) =
            (&event["data"], Source { key: Key::of(id), copy_of: Key::minted_in(id), at });
        let text = |field: &str| data[field].as_str().unwrap_or_default();
        let is_own = source.copy_of.is_none();
        self.follow_tail(event, kind, !is_own);
        match kind {
            _ if source.copy_of == Some(FILLER) => {}
            "hook.end" if source.copy_of == Some(OPENING_NOTE) => {
                let note = data["output"]["openingNote"].as_str().unwrap_or_default();
                out.push(Decoded::OpeningNote(note.to_owned()));
            }
            "session.info" if !is_own && text("infoType") == JOINED_NOTE => {
                out.push(source.event(Event::note(text("message"))));
            }
            "session.binary_asset" => {
                self.assets.insert(text("assetId").to_owned(), origin.offset());
            }
            // A subagent's, whose report comes as its call's result.
            _ if event["agentId"].is_string() || data["parentToolCallId"].is_string() => {}
            "session.start" | "session.resume" => {
                self.close_calls(out);
                self.has_start |= kind == "session.start";
                self.cwd = data["context"]["cwd"].as_str().unwrap_or_default().into();
                self.choose_model(&data["selectedModel"], out);
            }
            "session.model_change" => self.choose_model(&data["newModel"], out),
            "session.context_changed" if self.cwd != *text("cwd") => {
                self.cwd = text("cwd").into();
                let folder = WorkingState::Folder(self.cwd.clone());
                out.push(Decoded::WorkingState(folder, StateRecord::Named(source.key)));
            }
            "session.mode_changed" => out.push(mode(text("newMode"), source)),
            "session.usage_record" if data["usage"]["interactionType"] == "conversation-agent" => {
                let count = |field: &str| data["usage"][field].as_u64();
                let tokens = ["inputTokens", "outputTokens"]
                    .into_iter()
                    .filter_map(count)
                    .fold(0, u64::saturating_add);
                let counts = Counts {
                    input: count("inputTokens"),
                    cache_read: count("cacheReadTokens"),
                    output: count("outputTokens"),
                    ..Counts::default()
                };
                let request = counts.with_cache_inside();
                out.push(Decoded::Usage { tokens, window: count("maxPromptTokens"), request });
            }
            "session.info" if text("infoType") == "rewind" => {
                out.push(Decoded::Shortened(source.key))
            }
            "user.message" if source.copy_of == Some(OPENING_NOTE) => {
                out.push(Decoded::OpeningNote(text("content").to_owned()))
            }
            "session.context_cleared" => self.prompts.clear(),
            "user.message" => {
                self.prompts.extend(data["source"].is_null().then(|| origin.offset()));
                self.prompt(data, source, origin, out);
            }
            "system.notification" | "skill.context_delivered" => {
                self.background.end(data["kind"]["shellId"].as_str().unwrap_or_default());
                let note =
                    wording::within(text("content"), "system_notification").filter(|_| is_own);
                out.push(source.event(Event::note(note.map_or(text("content"), str::trim))));
            }
            "hook.end" if text("hookType") != "subagentStart" => {
                let context = data["output"]["additionalContext"].as_str().map(str::trim);
                self.hook_context.extend(context.filter(|it| !it.is_empty()).map(str::to_owned));
            }
            "assistant.turn_start" => {
                self.turn = Turn::Running;
                self.goes_on = false;
                let context = std::mem::take(&mut self.hook_context).join("\n");
                if !context.is_empty() {
                    out.push(source.event(wording::hook_context(&context)));
                }
            }
            "session.compaction_start" => {
                let earlier_prompts = self.prompts.len();
                self.compaction = Some(Compaction { earlier_prompts, later_events: Vec::new() });
            }
            "assistant.message" => self.answer(data, source, out),
            // Leaving its question at a limit aborts the turn, which the user has not interrupted.
            "assistant.turn_end" | "abort" if self.has_failed() => {}
            "assistant.turn_end" if !self.goes_on => self.turn = Turn::Ended,
            "tool.user_requested" => self.open(data, "toolName", source),
            "tool.execution_complete" => self.result(data, source, origin, out),
            "session.compaction_complete" => self.summary(data, source, out),
            "abort" => {
                self.close_open_calls(out);
                self.turn = Turn::Ended;
                out.push(source.event(wording::interruption()));
            }
            "session.error" => {
                let mut failure = failure::read(data, at, self.model.as_deref());
                // No model is asked while tools run, so the error says nothing of the provider.
                if !self.calls.0.is_empty() && data["statusCode"].is_null() {
                    failure.cause = Cause::Request;
                }
                self.fail(failure, out);
            }
            "session.shutdown" if self.turn == Turn::Running => self.turn = Turn::Ended,
            _ if BOOKKEEPING.iter().any(|start| kind.starts_with(start)) => {}
            _ if data["content"].is_null() => out.push(Decoded::skipped(origin.json)),
            _ => out.push(origin.unreadable(format!("unknown event {kind:?}"))),
        }
    }

    fn choose_model(&mut self, name: &Value, out: &mut Vec<Decoded>) {
        if let Some(name) = name.as_str() {
            self.model = Some(name.to_owned());
            out.push(Decoded::Model(name.to_owned()));
        }
    }

    fn has_failed(&self) -> bool {
        matches!(self.turn, Turn::Failed(_)) && !self.goes_on
    }

    fn fail(&mut self, failure: Failure, out: &mut Vec<Decoded>) {
        self.turn = Turn::Failed(failure.clone());
        out.push(Decoded::Failed(failure));
    }

    fn follow_tail(&mut self, event: &Value, kind: &str, is_copy: bool) {
        let data = &event["data"];
        if event["agentId"].is_string() || data["parentToolCallId"].is_string() {
            return;
        }
        let unanswered = Tail::unanswered(is_copy);
        let has_calls = data["toolRequests"].as_array().is_some_and(|calls| !calls.is_empty());
        let has_text = data["content"].as_str().is_some_and(|text| !text.trim().is_empty());
        let keeps_steps = self.compaction.as_ref().is_some_and(|it| !it.later_events.is_empty());
        self.tail = match kind {
            "user.message" | "system.notification" | "tool.execution_complete" => unanswered,
            "session.compaction_complete" if data["success"] == true && !keeps_steps => unanswered,
            "assistant.message" if has_calls => unanswered,
            "assistant.message" if has_text => Tail::Answered,
            _ => self.tail,
        };
    }

    fn keep_beside_summary(&mut self, decoded: &[Decoded]) {
        let Some(compaction) = &mut self.compaction else { return };
        for decoded in decoded {
            if let Decoded::Event(found) = decoded {
                compaction.later_events.push(found.key);
            }
        }
    }

    fn summary(&mut self, data: &Value, source: Source, out: &mut Vec<Decoded>) {
        let begun = self.compaction.take();
        let (true, Some(summary)) = (data["success"] == true, data["summaryContent"].as_str())
        else {
            return;
        };
        if source.copy_of == Some(CUT) {
            return out
                .push(Decoded::Cut { digest: summary.to_owned(), tokens: tokens_in(summary) });
        }
        let Compaction { earlier_prompts, later_events } = match begun {
            Some(begun) if source.copy_of.is_none() => begun,
            _ => Compaction { earlier_prompts: self.prompts.len(), later_events: Vec::new() },
        };
        let compaction = Event::Compaction(self.with_prompts(summary, earlier_prompts));
        out.push(Decoded::Event(Found { kept: later_events, ..source.found(compaction) }));
    }

    fn with_prompts(&self, summary: &str, count: usize) -> Message {
        let quoted = self.prompts.iter().take(count).filter_map(|&offset| {
            let event: Value = serde_json::from_str(&line_at(&self.file, offset)?).ok()?;
            Some(format!("The user said earlier: {}\n\n", event["data"]["content"].as_str()?))
        });
        Message::new(String::from_iter(quoted) + summary)
    }

    fn close_open_calls(&mut self, out: &mut Vec<Decoded>) {
        let start = out.len();
        self.calls.close(|call| tools::decode(call, &Value::Null, &self.cwd), out);
        self.reply.mark(&mut out[start..], false);
    }

    fn prompt(&mut self, data: &Value, source: Source, origin: Origin, out: &mut Vec<Decoded>) {
        if data["delivery"] != "steering" {
            self.close_open_calls(out);
        }
        self.turn = if source.copy_of.is_none() { Turn::Running } else { Turn::Ended };
        let (mut said, mut beside) =
            (Message::new(data["content"].as_str().unwrap_or_default()), Message::default());
        for attachment in data["attachments"].as_array().into_iter().flatten() {
            if attachment["mimeType"].is_string() {
                self.add_image(attachment, &mut said, origin, out);
            } else {
                let fields =
                    ["path", "filePath", "title", "url", "text"].map(|it| attachment[it].as_str());
                beside.add_line(&format!(
                    "The user attached: {}",
                    Vec::from_iter(fields.into_iter().flatten()).join("\n")
                ));
            }
        }
        // In a copy that holds events which have records of their own.
        let sent = match source.copy_of {
            None => data["transformedContent"].as_str().unwrap_or_default(),
            Some(_) => "",
        };
        self.hook_context.retain(|context| !sent.contains(context));
        let added = added::beside_prompt(&said.text, sent);
        if !added.is_empty() {
            beside.add_line(&added);
        }
        out.extend(data["agentMode"].as_str().map(|name| mode(name, source)));
        out.push(match data["source"].as_str() {
            _ if data["isAutopilotContinuation"] == true => {
                self.restarts += 1;
                return;
            }
            Some(hidden) if hidden == "system" || hidden.starts_with("skill-") => {
                source.event(Event::Note(said))
            }
            _ => Decoded::Event(Found {
                anchor: self.last.clone(),
                ..source.found(Event::Prompt(said))
            }),
        });
        out.extend((!beside.is_blank()).then(|| source.part("beside").event(Event::Note(beside))));
    }

    fn add_image(
        &self,
        reference: &Value,
        message: &mut Message,
        origin: Origin,
        out: &mut Vec<Decoded>,
    ) {
        let stored = || {
            let line = line_at(&self.file, *self.assets.get(reference["assetId"].as_str()?)?)?;
            Some(serde_json::from_str::<Value>(&line).ok()?["data"]["data"].as_str()?.to_owned())
        };
        match reference["data"]
            .as_str()
            .map(str::to_owned)
            .or_else(stored)
            .zip(reference["mimeType"].as_str())
        {
            Some((base64, kind)) => {
                message.images.push(Image { media_type: kind.to_owned(), base64 })
            }
            None => out.push(origin.unreadable("an attachment's content is missing")),
        }
    }

    fn open(&mut self, call: &Value, name: &str, source: Source) {
        let text = |field: &str| call[field].as_str().unwrap_or_default().to_owned();
        self.calls.0.push(OpenCall {
            id: text("toolCallId"),
            name: text(name),
            input: call["arguments"].clone(),
            source,
        });
    }

    fn answer(&mut self, data: &Value, source: Source, out: &mut Vec<Decoded>) {
        self.choose_model(&data["model"], out);
        let text = data["content"].as_str().filter(|text| !text.trim().is_empty());
        out.extend(text.map(|text| source.event(Event::Answer(Message::new(text)))));
        if source.copy_of.is_none() {
            match text.and_then(|text| failure::in_answer(text, source.at)) {
                Some(refusal) => self.fail(refusal, out),
                // An error that an answer follows has not ended the turn.
                None if matches!(self.turn, Turn::Failed(_)) => self.turn = Turn::Running,
                None => {}
            }
        }
        let calls = data["toolRequests"].as_array().map_or(&[][..], Vec::as_slice);
        calls.iter().enumerate().for_each(|(nth, call)| self.open(call, "name", source.part(nth)));
        self.goes_on = calls.iter().any(|call| call["name"] != "task_complete");
    }

    fn result(&mut self, data: &Value, source: Source, origin: Origin, out: &mut Vec<Decoded>) {
        let result = &data["result"];
        let mut output = Message::new(
            result["content"].as_str().or(data["error"]["message"].as_str()).unwrap_or_default(),
        );
        for image in result["binaryResultsForLlm"].as_array().into_iter().flatten() {
            self.add_image(image, &mut output, origin, out);
        }
        self.hook_context.retain(|context| !output.text.contains(context));
        let Some(mut call) = self.calls.take(&data["toolCallId"], (source, &output), out) else {
            return;
        };
        // One record may copy several calls, so each one's result names its original.
        call.source.copy_of = source.copy_of.or(call.source.copy_of);
        if call.name == USERS_SHELL {
            let note = wording::user_command(
                call.input["command"].as_str().unwrap_or_default(),
                &output.text,
            );
            return out.push(Decoded::Event(Found {
                anchor: self.last.clone(),
                ..call.source.found(note)
            }));
        }
        let tools = tools::decode(&call, &result["detailedContent"], &self.cwd);
        let has_ended =
            !data["shellExecution"].is_null() || output.text.contains("completed with exit code");
        match (tools::shell_in(&output.text).filter(|_| source.copy_of.is_none()), &tools[..]) {
            _ if call.name == "stop_bash" => {
                self.background.end(call.input["shellId"].as_str().unwrap_or_default())
            }
            (Some(shell), _) if has_ended => self.background.end(shell),
            (Some(shell), [Tool::Shell { command, .. }]) if call.input["detach"] != true => {
                self.background.start(shell, command, call.source.key);
            }
            _ => {}
        }
        let afterword = tools::after_status(&output.text, data).to_owned();
        let start = out.len();
        call.finish(tools, &tools::outcome(output, data), out);
        self.reply.mark(&mut out[start..], !self.calls.0.is_empty());
        if !afterword.is_empty() {
            out.push(source.event(Event::note(afterword)));
        }
    }
}

fn mode(name: &str, source: Source) -> Decoded {
    let restriction = (name == "plan").then_some(Restriction::Plan);
    Decoded::WorkingState(WorkingState::Mode(restriction), StateRecord::Named(source.key))
}
