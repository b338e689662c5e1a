//! Turns opencode's messages and parts into events.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::database::Session;
use super::rows::{CUT, OPENING_NOTE, Place, Row, SILENT};
use super::working_state::PLAN;
use super::{failure, tools};
use crate::conversation::{Event, Key, Message, Tool, tokens_in};
use crate::harness::Counts;
use crate::harness::alternation::{FILLER, Tail};
use crate::harness::{
    Decoded, Found, Restriction, StateRecord, Turn, WorkingState, calls, wording,
};

/// The provider that tandem's own replies name, so that no model is taken for their author.
pub const PROVIDER: &str = "tandem";
/// How the hidden prompt before a `!` command starts.
const USER_COMMAND: &str = "The following tool was executed by the user";
/// How a call's error starts when opencode ends the turn for it.
const REFUSALS: [&str; 2] = ["The user rejected permission", "The user dismissed"];
/// How the reminders of opencode's modes start, which bind only its own model.
const MODES: [&str; 3] = ["# Plan Mode", "Plan mode is active", "Your operational mode"];
const BOOKKEEPING: [&str; 7] =
    ["step-start", "step-finish", "patch", "snapshot", "reasoning", "retry", "agent"];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Decoder {
    pub turn: Turn,
    /// The id of the last message in the user's role.
    pub prompt: String,
    /// The user's choices, which tandem's rows repeat so that they stay in force.
    pub agent: Option<String>,
    pub model: Value,
    /// The first message that the coming summary keeps.
    pub tail_start: Option<String>,
    pub ignores_tails: bool,
    is_user_command: bool,
    was_refused: bool,
    reply: calls::Reply,
    pub tail: Tail,
    /// A request for a summary is a prompt too, and does not stay in the history.
    tail_before_prompt: Tail,
}

pub fn is_completed(message: &Row) -> bool {
    !message.data["time"]["completed"].is_null()
}

/// Whether opencode has written all that matters of a part of a reply.
pub fn is_final(part: &Row, message: &Row) -> bool {
    match part.data["type"].as_str() {
        // That of a `!` command ends after its message does.
        Some("tool") => {
            !matches!(part.data["state"]["status"].as_str(), Some("pending" | "running"))
        }
        Some("text") => !part.data["time"]["end"].is_null() || is_completed(message),
        _ => true,
    }
}

fn found(key: Key, label: Option<(Key, Key)>, event: Event, created: i64) -> Found {
    let at = Timestamp::from_millisecond(created).ok();
    let (key, copy_of) = label.map_or((key, None), |(own, original)| (own, Some(original)));
    Found { copy_of, ..Found::new(key, event, at) }
}

fn other_part(part: &Row, out: &mut Vec<Decoded>) {
    match part.data["type"].as_str() {
        Some(kind) if BOOKKEEPING.contains(&kind) => {}
        Some(kind) if ["text", "url", "state"].iter().all(|field| part.data[field].is_null()) => {
            out.push(if kind == "tool" {
                part.unreadable("a call has no state")
            } else {
                Decoded::skipped(&part.data.to_string())
            });
        }
        kind => out.push(part.unreadable(format!("unknown part {:?}", kind.unwrap_or_default()))),
    }
}

impl Decoder {
    /// What the session says comes before what its last prompt says, as in opencode.
    pub fn see_session(&mut self, session: &Session) {
        let Value::Object(chosen) = &session.model else { return };
        self.model = json!({ "providerID": chosen.get("providerID"), "modelID": chosen.get("id") });
        if let Some(variant) = chosen.get("variant").filter(|&name| name != "default") {
            self.model["variant"] = variant.clone();
        }
        self.agent = session.agent.clone().or(self.agent.take());
    }

    pub fn model_name(&self) -> Option<String> {
        Some(failure::models_of(&self.model["providerID"])? + self.model["modelID"].as_str()?)
    }

    pub fn prompt(&mut self, place: &Place, message: &Row, parts: &[Row], out: &mut Vec<Decoded>) {
        (self.prompt, self.model) = (message.id.clone(), message.data["model"].clone());
        self.agent = message.data["agent"].as_str().map(str::to_owned);
        (self.is_user_command, self.tail_start) = (false, None);
        let is_copy = parts.first().and_then(Row::label).is_some();
        self.turn = if is_copy { Turn::Ended } else { Turn::Running };
        self.tail_before_prompt = self.tail;
        if parts.iter().any(|part| part.data["ignored"] != true) {
            self.tail = Tail::unanswered(is_copy);
        }
        if is_copy {
            // Each label begins the copy of another event.
            for copy in parts.chunk_by(|_, next| next.label().is_none()) {
                self.users_events(place, message, copy, out);
            }
            return;
        }
        let is_planning = self.agent.as_deref() == Some(PLAN);
        let mode = WorkingState::Mode(is_planning.then_some(Restriction::Plan));
        out.push(Decoded::WorkingState(mode, StateRecord::Named(place.key())));
        self.users_events(place, message, parts, out);
    }

    fn users_events(
        &mut self,
        place: &Place,
        message: &Row,
        parts: &[Row],
        out: &mut Vec<Decoded>,
    ) {
        let label = parts.first().and_then(Row::label);
        match label {
            Some((_, OPENING_NOTE)) => {
                let note = parts.iter().find_map(|part| part.data["text"].as_str());
                return out.push(Decoded::OpeningNote(note.unwrap_or_default().to_owned()));
            }
            Some((_, FILLER | SILENT)) => return,
            _ => {}
        }
        let (mut said, hidden) = self.words(parts, out);
        let mut opens_turn = parts.first().is_some_and(|part| {
            label.is_none() || part.data["metadata"]["tandem"]["opens"] == true
        });
        let images = if said.text.is_empty() && !hidden.is_blank() {
            std::mem::take(&mut said.images)
        } else {
            Vec::new()
        };
        let events = [Event::Prompt(said), Event::Note(Message { images, ..hidden })];
        for (index, event) in events.into_iter().enumerate() {
            if !event.message().is_blank() {
                let anchor = std::mem::take(&mut opens_turn).then(|| message.id.clone());
                let found = found(place.key().part(index), label, event, place.created);
                out.push(Decoded::Event(Found { anchor, ..found }));
            }
        }
    }

    /// What the user said, and what opencode told the model beside it.
    fn words(&mut self, parts: &[Row], out: &mut Vec<Decoded>) -> (Message, Message) {
        let (mut said, mut hidden) = (Message::default(), Message::default());
        for part in parts {
            let data = &part.data;
            match (data["type"].as_str(), data["text"].as_str(), data["mime"].as_str()) {
                (Some("text"), Some(_), _) if data["ignored"] == true => {}
                (Some("text"), Some(text), _) if data["synthetic"] != true => said.add_line(text),
                (Some("text"), Some(USER_COMMAND), _) => self.is_user_command = true,
                (Some("text"), Some(text), _) => {
                    let reminder = text.starts_with("<system-reminder>");
                    let reminder = wording::within(text, "system-reminder").filter(|_| reminder);
                    let reminder = reminder.map(str::trim);
                    let is_filler = data["metadata"]["compaction_continue"] == true
                        || reminder.is_some_and(|text| MODES.iter().any(|m| text.starts_with(m)));
                    if !is_filler {
                        hidden.add_line(reminder.unwrap_or(text));
                    }
                }
                // Hidden text holds what is in these.
                (Some("file"), _, Some("text/plain" | "application/x-directory")) => {}
                (Some("file"), ..) => match tools::image(data) {
                    Some(image) => said.images.push(image),
                    None => out.push(part.unreadable("an attachment is not an inline image")),
                },
                (Some("subtask"), ..) => said.add_line(data["prompt"].as_str().unwrap_or_default()),
                (Some("compaction"), ..) => {
                    let start = data["tail_start_id"].as_str().filter(|_| !self.ignores_tails);
                    self.tail_start = start.map(str::to_owned);
                }
                _ => other_part(part, out),
            }
        }
        (said, hidden)
    }

    pub fn summary(
        &mut self,
        place: &Place,
        message: &Row,
        parts: &[Row],
        kept: Vec<Key>,
        out: &mut Vec<Decoded>,
    ) {
        let mut summary = Message::default();
        for part in parts {
            match (part.data["type"].as_str(), part.data["text"].as_str()) {
                (Some("text"), Some(text)) => summary.add_line(text),
                _ => other_part(part, out),
            }
        }
        self.turn = Turn::Ended;
        // opencode goes on with the whole history after a summary that failed.
        if !message.data["error"].is_null() || message.data["finish"].is_null() {
            return self.see_failure(message, out);
        }
        // The messages that it keeps follow the summary.
        if kept.is_empty() {
            self.tail = Tail::Answered;
        } else {
            self.tail = self.tail_before_prompt;
        }
        match parts.first().and_then(Row::label) {
            _ if summary.is_blank() => {}
            Some((_, CUT)) => {
                out.push(Decoded::Cut { tokens: tokens_in(&summary.text), digest: summary.text });
            }
            label => {
                let found = found(place.key(), label, Event::Compaction(summary), place.created);
                out.push(Decoded::Event(Found { kept, ..found }));
            }
        }
    }

    pub fn reply_part(
        &mut self,
        place: &Place,
        index: u64,
        message: &Row,
        part: &Row,
        out: &mut Vec<Decoded>,
    ) {
        let (data, key) = (&part.data, place.key().part(index));
        let events = match (data["type"].as_str(), data["text"].as_str()) {
            (Some("text"), Some(text)) if text.trim().is_empty() => return,
            (Some("text"), Some(text)) => {
                self.tail = Tail::Answered;
                if matches!(part.label(), Some((_, FILLER))) {
                    return;
                }
                vec![Event::Answer(Message::new(text))]
            }
            (Some("tool"), _) if data["tool"].is_string() && data["state"].is_object() => {
                self.tail = Tail::unanswered(part.label().is_some());
                let error = data["state"]["error"].as_str().unwrap_or_default();
                self.was_refused |= REFUSALS.iter().any(|start| error.starts_with(start));
                let attachments = data["state"]["attachments"].as_array().into_iter().flatten();
                if attachments.into_iter().any(|file| tools::image(file).is_none()) {
                    out.push(part.unreadable("a tool's attachment is not an inline image"));
                }
                let cwd = Path::new(message.data["path"]["cwd"].as_str().unwrap_or_default());
                calls::events_of(
                    tools::decode(data, cwd),
                    part.label().map(|(_, original)| original),
                )
            }
            _ => return other_part(part, out),
        };
        let start = out.len();
        for (nth, event) in events.into_iter().enumerate() {
            let label = part.label().map(|(own, original)| (own.part(nth), original));
            let mut found = found(key.part(nth), label, event, part.created);
            if let Event::Tool(used) = &found.event
                && let Tool::Shell { command, .. } = &used.tool
                && self.is_user_command
                && label.is_none()
            {
                found.event = wording::user_command(command, &used.outcome.output.text);
                found.anchor = Some(self.prompt.clone());
            }
            out.push(Decoded::Event(found));
        }
        self.reply.mark(&mut out[start..], true);
    }

    pub fn reply_end(&mut self, place: &Place, message: &Row, out: &mut Vec<Decoded>) {
        let data = &message.data;
        out.extend(usage(&data["tokens"]));
        let goes_on = matches!(data["finish"].as_str(), Some("tool-calls" | "unknown"))
            && data["providerID"] != PROVIDER
            && data["error"].is_null();
        let was_refused = std::mem::take(&mut self.was_refused);
        self.turn = if goes_on && !was_refused { Turn::Running } else { Turn::Ended };
        self.is_user_command = false;
        self.reply = calls::Reply::default();
        if data["error"]["name"] == failure::ABORTED {
            let key = place.key().part("interruption");
            out.push(Decoded::Event(found(key, None, wording::interruption(), place.created)));
        } else if !data["error"].is_null() {
            // Its model gets nothing of a reply that failed.
            self.tail = Tail::UnansweredOwn;
        }
        self.see_failure(message, out);
    }

    fn see_failure(&mut self, message: &Row, out: &mut Vec<Decoded>) {
        if let Some(failure) = failure::of_message(&message.data) {
            self.turn = Turn::Failed(failure.clone());
            out.push(Decoded::Failed(failure));
        }
    }
}

/// What the `tokens` of a reply say, in either major version.
pub fn usage(tokens: &Value) -> Option<Decoded> {
    let counts = Counts {
        id: None,
        input: tokens["input"].as_u64(),
        cache_read: tokens["cache"]["read"].as_u64(),
        cache_write: tokens["cache"]["write"].as_u64(),
        output: tokens["output"].as_u64(),
        reasoning: tokens["reasoning"].as_u64(),
    };
    let context = [counts.input, counts.output, counts.cache_read, counts.cache_write];
    let tokens = context.into_iter().flatten().fold(0, u64::saturating_add);
    let request = counts.with_cache_apart();
    (tokens > 0).then_some(Decoded::Usage { tokens, window: None, request })
}
