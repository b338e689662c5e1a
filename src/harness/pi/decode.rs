//! Turns pi's entries into events. They form a tree, and the last one is its tip.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{failure, storage, tools};
use crate::conversation::{Event, Key, Message, tokens_in};
use crate::harness::Counts;
use crate::harness::alternation::{FILLER, Tail};
use crate::harness::calls::{OpenCall, OpenCalls, Reply, Source};
use crate::harness::jsonl::{Decode, Line, Origin, values};
use crate::harness::{Branch, Decoded, End, Failure, Found, Sign, StateRecord, Turn, WorkingState};
use crate::harness::{provider_error, wording};

/// Minted into the ids of tandem's entries that copy nothing.
pub const CUT: Key = Key::reserved(0);
pub const OPENING_NOTE: Key = Key::reserved(1);
pub const SILENT: Key = Key::reserved(2);
/// The `customType` of tandem's entries, and of its extension's.
pub const TANDEM: &str = "tandem";
/// A compaction keeps 20,000 tokens by default, which are far fewer entries.
const RECENT: usize = 400;
const BOOKKEEPING: [&str; 5] =
    ["thinking_level_change", "usage", "custom", "label", "session_info"];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Decoder {
    /// The format's, once the header has been read.
    pub version: Option<u64>,
    /// The last entry's id; empty before the first.
    pub leaf: String,
    /// The provider and the model that the user chose last.
    pub chosen: Option<(String, String)>,
    turn: Turn,
    calls: OpenCalls,
    reply: Reply,
    /// The last entries on the branch, each with the events that it gave.
    recent: VecDeque<(Key, Vec<Key>)>,
    pub tail: Tail,
    /// The last entries that left the model with something to answer, for a move in the tree.
    unanswered: VecDeque<Key>,
    /// How many entries have been read.
    entries: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    jump: Option<Jump>,
    /// The failure that pi has hidden from its model, to try again.
    #[serde(skip_serializing_if = "Option::is_none")]
    hidden_failure: Option<Failure>,
}

/// An entry hangs elsewhere than under the one before it, and only bookkeeping has followed. What
/// comes next shows whether the user has gone back.
#[derive(Serialize, Deserialize)]
struct Jump {
    /// The id of the entry that the conversation ended in.
    left: String,
    /// The id of the entry that it would go on from; empty for the start.
    target: String,
    key: Key,
}

/// How the entry shows that the user has gone back to where it hangs. `None` for bookkeeping.
fn sign_in(entry: &Value) -> Option<Sign> {
    let of_leaving = |id: &Value| id.as_str().map(|id| Sign::RecordOfLeaving(Key::of(id)));
    let role = entry["message"]["role"].as_str();
    match entry["type"].as_str()? {
        "branch_summary" => Some(of_leaving(&entry["fromId"]).unwrap_or(Sign::Record)),
        "custom" if entry["customType"] == TANDEM && is_of_tree(&entry["data"]) => {
            Some(of_leaving(&entry["data"]["fromId"]).unwrap_or(Sign::Record))
        }
        "message" if role == Some("system") => None,
        "message" if matches!(role, Some("user" | "bashExecution")) => Some(Sign::Prompt),
        "message" | "custom_message" | "compaction" => Some(Sign::None),
        _ => None,
    }
}

/// Whether an entry of the extension's tells of a move in the tree.
fn is_of_tree(data: &Value) -> bool {
    data["mayEdit"].is_null() && data["gaveUp"].is_null()
}

/// The id that stands for the missing one of an entry in version 1, by its line's number from 0.
fn id_by_position(position: u64) -> String {
    format!("entry {position}")
}

/// Whether more of its turn must follow this message.
pub fn is_mid_turn(message: &Value) -> bool {
    matches!(message["role"].as_str(), Some("user" | "toolResult"))
        || message["stopReason"] == "toolUse"
}

impl Decode for Decoder {
    fn decode(&mut self, lines: &[Line], out: &mut Vec<Decoded>) {
        for record in values(lines) {
            match record {
                Ok((entry, _)) if entry["type"] == "session" => {
                    self.version = Some(entry["version"].as_u64().unwrap_or(1));
                }
                Ok((entry, origin)) => self.entry(&entry, origin, out),
                Err(unreadable) => out.push(*unreadable),
            }
        }
    }

    fn close_calls(&mut self, out: &mut Vec<Decoded>) {
        let start = out.len();
        self.calls.close(|call| vec![tools::decode(call, &Value::Null)], out);
        self.reply.mark(&mut out[start..], false);
    }

    fn turn(&self) -> &Turn {
        &self.turn
    }

    fn end(&self) -> End {
        let is_foreign = self.version.map_or(!self.leaf.is_empty(), |it| it != storage::VERSION);
        let obstacle = if is_foreign {
            Some("it is in another version of the format")
        } else if self.jump.is_some() {
            Some("its last entry hangs under an earlier one, so pi would skip what lies between")
        } else {
            None
        };
        End { obstacle, ..self.tail.end() }
    }

    fn can_rewind_to(&self, _anchor: &str) -> bool {
        true
    }
}

impl Decoder {
    /// The tail of the branch that ends in the entry `id`.
    pub fn tail_at(&self, id: &str) -> Tail {
        if self.unanswered.contains(&Key::of(id)) { Tail::UnansweredOwn } else { Tail::Answered }
    }

    fn follow_tail(&mut self, entry: &Value, id: &str, source: Source) {
        let message = &entry["message"];
        let unanswered = Tail::unanswered(source.copy_of.is_some());
        let has_block = |kind: &str| {
            message["content"].as_array().into_iter().flatten().any(|it| it["type"] == kind)
        };
        self.tail = match (entry["type"].as_str(), message["role"].as_str()) {
            (Some("custom_message" | "branch_summary"), _) => unanswered,
            // Whatever a compaction keeps follows the summary.
            (Some("compaction"), _) if entry["firstKeptEntryId"] == id => unanswered,
            (Some("message"), Some("assistant")) => match message["stopReason"].as_str() {
                Some("aborted" | "error") => self.tail,
                _ if has_block("toolCall") => unanswered,
                _ if has_block("text") => Tail::Answered,
                _ => self.tail,
            },
            (Some("message"), Some("system")) => self.tail,
            (Some("message"), _) if message["excludeFromContext"] != true => unanswered,
            _ => self.tail,
        };
        if self.tail.is_unanswered() {
            self.unanswered.push_back(Key::of(id));
            self.unanswered.drain(..self.unanswered.len().saturating_sub(RECENT));
        }
    }

    fn entry(&mut self, entry: &Value, origin: Origin, out: &mut Vec<Decoded>) {
        self.entries += 1;
        // Version 1 is a plain list. pi gives it random ids when it first opens it.
        let is_list = self.version == Some(1);
        let (id, parent) = match entry["id"].as_str() {
            _ if is_list => (&*id_by_position(self.entries), &*self.leaf.clone()),
            Some(id) => (id, entry["parentId"].as_str().unwrap_or_default()),
            None => return out.push(origin.unreadable("the entry has no id")),
        };
        // An id has only 32 bits. A fork keeps it, and the time.
        let key = Key::of(id).part(&entry["timestamp"]);
        let at = entry["timestamp"].as_str().and_then(|at| at.parse().ok());
        let source = Source { key, copy_of: Key::minted_in(id), at };
        if parent != self.leaf {
            self.note_jump(parent, source);
            self.tail = self.tail_at(parent);
        }
        self.follow_jump(entry, source, out);
        self.follow_tail(entry, id, source);
        let start = out.len();
        let text = |field: &str| entry[field].as_str().unwrap_or_default();
        match text("type") {
            "message" => self.message(&entry["message"], source, parent, origin, out),
            "custom_message" if source.copy_of == Some(OPENING_NOTE) => {
                out.push(Decoded::OpeningNote(text("content").to_owned()));
            }
            "custom" if source.copy_of == Some(OPENING_NOTE) => {
                let note = entry["data"]["openingNote"].as_str().unwrap_or_default();
                out.push(Decoded::OpeningNote(note.to_owned()));
            }
            _ if source.copy_of == Some(FILLER) => {}
            // It joins entries that have been read.
            "context_edit" if source.copy_of.is_some() => {}
            "custom_message" => note(tools::message(&entry["content"]), source, out),
            "branch_summary" => {
                let lead = "A summary of a branch that the user has left:";
                note(Message::new(format!("{lead}\n{}", text("summary"))), source, out);
            }
            "compaction" => {
                let by_position = entry["firstKeptEntryIndex"].as_u64().map(id_by_position);
                let first_kept = by_position.as_deref().unwrap_or(text("firstKeptEntryId"));
                out.push(self.compaction(text("summary"), first_kept, source));
            }
            "model_change" => {
                self.chosen = Some((text("provider").to_owned(), text("modelId").to_owned()));
                out.push(Decoded::Model(format!("{}/{}", text("provider"), text("modelId"))));
            }
            "custom" if text("customType") == TANDEM && entry["data"]["mayEdit"] == true => {
                out.push(Decoded::WorkingState(WorkingState::Mode(None), StateRecord::Named(key)));
            }
            // It hides a failed attempt from the model, and tries again. After a history that was
            // too long it does so only if it can compact that, so there the failure stands.
            "context_edit"
                if let Turn::Failed(failure) = &self.turn
                    && failure.is_lasting() =>
            {
                self.hidden_failure = Some(failure.clone());
                self.turn = Turn::Running;
            }
            // pi takes some limits for a full window, and then has nothing to compact.
            "custom" if text("customType") == TANDEM && entry["data"]["gaveUp"] == true => {
                if let Some(failure) = self.hidden_failure.take() {
                    self.turn = Turn::Failed(failure);
                }
            }
            kind if kind == "context_edit" || BOOKKEEPING.contains(&kind) => {}
            _ if ["message", "content", "summary"].iter().all(|it| entry[it].is_null()) => {
                out.push(Decoded::skipped(origin.json));
            }
            kind => out.push(origin.unreadable(format!("unknown entry {kind:?}"))),
        }
        self.key_by_position(entry, &mut out[start..]);
        let keys = out[start..]
            .iter()
            .filter_map(|it| if let Decoded::Event(it) = it { Some(it.key) } else { None });
        self.recent.push_back((Key::of(id), keys.collect()));
        self.recent.drain(..self.recent.len().saturating_sub(RECENT));
        let same_as = self.jump.as_ref().map(|jump| Key::of(&jump.target));
        out.push(Decoded::Mark { name: Key::of(id), same_as });
        id.clone_into(&mut self.leaf);
    }

    /// Has the entry's events keep their identities when pi migrates a file of version 1.
    fn key_by_position(&self, entry: &Value, decoded: &mut [Decoded]) {
        for (nth, decoded) in decoded.iter_mut().enumerate() {
            let Decoded::Event(found) = decoded else { continue };
            let key = Key::of(id_by_position(self.entries)).part(&entry["timestamp"]).part(nth);
            if self.version == Some(1) {
                found.key = key;
            } else {
                found.former_key = Some(key);
            }
        }
    }

    fn note_jump(&mut self, parent: &str, source: Source) {
        let left = self.jump.take().map_or_else(|| self.leaf.clone(), |earlier| earlier.left);
        // pi itself has gone on as if another tool's entry were not there.
        if parent == left {
            return;
        }
        self.jump = Some(Jump { left, target: parent.to_owned(), key: source.key.part("branch") });
    }

    fn follow_jump(&mut self, entry: &Value, source: Source, out: &mut Vec<Decoded>) {
        let is_jumping = self.jump.as_ref().is_some_and(|it| it.key == source.key.part("branch"));
        let by_tandem = is_jumping && source.copy_of.is_some();
        let sign = if by_tandem { Some(Sign::Record) } else { sign_in(entry) };
        let Some(sign) = sign else { return };
        let Some(Jump { target, key, .. }) = self.jump.take() else { return };
        self.close_calls(out);
        let from = (!target.is_empty()).then(|| Key::of(&target));
        let kept = self.recent.iter().position(|(entry, _)| Some(*entry) == from);
        self.recent.truncate(kept.map_or(0, |at| at + 1));
        self.turn = Turn::Ended;
        let branch = if by_tandem {
            Branch::delivered(from, key, source.copy_of)
        } else {
            Branch { sign, ..Branch::recorded(from, key) }
        };
        out.push(Decoded::Branch(Branch { at: source.at, ..branch }));
    }

    fn compaction(&mut self, summary: &str, first_kept: &str, source: Source) -> Decoded {
        self.turn = Turn::Ended;
        if source.copy_of == Some(CUT) {
            return Decoded::Cut { digest: summary.to_owned(), tokens: tokens_in(summary) };
        }
        let start = self.recent.iter().position(|(entry, _)| *entry == Key::of(first_kept));
        let beyond =
            if self.recent.len() == RECENT && source.copy_of.is_none() { 0 } else { RECENT };
        let kept = self
            .recent
            .iter()
            .skip(start.unwrap_or(beyond))
            .flat_map(|(_, keys)| keys)
            .copied()
            .collect();
        Decoded::Event(Found { kept, ..source.found(Event::Compaction(Message::new(summary))) })
    }

    fn message(
        &mut self,
        message: &Value,
        source: Source,
        parent: &str,
        origin: Origin,
        out: &mut Vec<Decoded>,
    ) {
        let text = |field: &str| message[field].as_str().unwrap_or_default();
        let opening = |event| {
            Decoded::Event(Found { anchor: Some(parent.to_owned()), ..source.found(event) })
        };
        if text("role") != "system" {
            self.hidden_failure = None;
            let is_running = source.copy_of.is_none() && is_mid_turn(message);
            self.turn = if is_running { Turn::Running } else { Turn::Ended };
        }
        match text("role") {
            "system" => {}
            "user" => {
                self.close_calls(out);
                out.push(opening(Event::Prompt(tools::message(&message["content"]))));
            }
            "assistant" => self.answer(message, source, out),
            "toolResult" => {
                let output = tools::message(&message["content"]);
                if let Some(call) = self.calls.take(&message["toolCallId"], (source, &output), out)
                {
                    let tool = tools::decode(&call, &message["details"]);
                    let outcome = tools::outcome(&tool, output, message["isError"] == true);
                    let start = out.len();
                    call.finish(vec![tool], &outcome, out);
                    self.reply.mark(&mut out[start..], !self.calls.0.is_empty());
                }
            }
            "bashExecution" if message["excludeFromContext"] == true => {}
            "bashExecution" => {
                out.push(opening(wording::user_command(text("command"), text("output"))))
            }
            "custom" | "hookMessage" => note(tools::message(&message["content"]), source, out),
            role => out.push(origin.unreadable(format!("unknown role {role:?}"))),
        }
    }

    fn answer(&mut self, message: &Value, source: Source, out: &mut Vec<Decoded>) {
        self.close_calls(out);
        let models = provider_error::models_of(&message["provider"]);
        if source.copy_of.is_none() {
            out.extend(
                models.zip(message["model"].as_str()).map(|(it, name)| Decoded::Model(it + name)),
            );
            let tokens = message["usage"]["totalTokens"].as_u64().filter(|&tokens| tokens > 0);
            let count = |field: &str| message["usage"][field].as_u64();
            let counts = Counts {
                input: count("input"),
                cache_read: count("cacheRead"),
                cache_write: count("cacheWrite"),
                output: count("output"),
                ..Counts::default()
            };
            let request = counts.with_cache_apart();
            out.extend(tokens.map(|tokens| Decoded::Usage { tokens, window: None, request }));
        }
        // Its own model gets nothing of an answer that was cut off.
        match message["stopReason"].as_str() {
            Some("aborted") => return out.push(source.event(wording::interruption())),
            Some("error") => {
                let failure = failure::read(message, source.at);
                self.turn = Turn::Failed(failure.clone());
                return out.push(Decoded::Failed(failure));
            }
            _ => {}
        }
        for (nth, block) in message["content"].as_array().into_iter().flatten().enumerate() {
            let copy_of = block[TANDEM].as_str().and_then(Key::minted_in);
            let source = Source { copy_of, ..source.part(nth) };
            match (block["text"].as_str(), block["id"].as_str().zip(block["name"].as_str())) {
                _ if copy_of == Some(FILLER) => {}
                (Some(text), _) if !text.trim().is_empty() => {
                    out.push(source.event(Event::Answer(Message::new(text))))
                }
                (_, Some((id, name))) => {
                    self.calls.0.push(OpenCall {
                        id: id.into(),
                        name: name.into(),
                        input: block["arguments"].clone(),
                        source,
                    });
                }
                _ => {}
            }
        }
    }
}

fn note(message: Message, source: Source, out: &mut Vec<Decoded>) {
    out.extend((!message.is_blank()).then(|| source.event(Event::Note(message))));
}
