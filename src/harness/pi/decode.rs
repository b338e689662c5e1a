//! Turns pi's entries into events. They form a tree, and the last one is its tip.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{storage, tools};
use crate::conversation::{Event, Key, Message, tokens_in};
use crate::harness::calls::{OpenCall, OpenCalls, Source};
use crate::harness::jsonl::{Decode, Line, Origin, values};
use crate::harness::{Branch, Cause, Decoded, End, Failure, Found, Turn, WorkingState};
use crate::harness::{provider_error, reset_time, wording};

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
    /// The last entry that pi has written itself.
    own_leaf: String,
    /// The provider and the model that the user chose last.
    pub chosen: Option<(String, String)>,
    turn: Turn,
    calls: OpenCalls,
    /// The last entries on the branch, each with the events that it gave.
    recent: VecDeque<(Key, Vec<Key>)>,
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
        self.calls.close(|call| vec![tools::decode(call, &Value::Null)], out);
    }

    fn turn(&self) -> &Turn {
        &self.turn
    }

    fn end(&self) -> End {
        let is_foreign = self.version.map_or(!self.leaf.is_empty(), |it| it != storage::VERSION);
        End {
            obstacle: is_foreign.then_some("it is in another version of the format"),
            ..End::default()
        }
    }

    fn can_rewind_to(&self, _anchor: &str) -> bool {
        true
    }
}

impl Decoder {
    fn entry(&mut self, entry: &Value, origin: Origin, out: &mut Vec<Decoded>) {
        let Some(id) = entry["id"].as_str() else {
            return out.push(origin.unreadable("the entry has no id"));
        };
        // An id has only 32 bits. A fork keeps it, and the time.
        let key = Key::of(id).part(&entry["timestamp"]);
        let at = entry["timestamp"].as_str().and_then(|at| at.parse().ok());
        let source = Source { key, copy_of: Key::minted_in(id), at };
        let parent = entry["parentId"].as_str().unwrap_or_default();
        if parent != self.leaf {
            self.go_back(parent, entry, source, out);
        }
        let start = out.len();
        let text = |field: &str| entry[field].as_str().unwrap_or_default();
        match text("type") {
            "message" => self.message(&entry["message"], source, parent, origin, out),
            "custom_message" if source.copy_of == Some(OPENING_NOTE) => {
                out.push(Decoded::OpeningNote(text("content").to_owned()));
            }
            "custom_message" => note(tools::message(&entry["content"]), source, out),
            "branch_summary" => {
                let lead = "A summary of a branch that the user has left:";
                note(Message::new(format!("{lead}\n{}", text("summary"))), source, out);
            }
            "compaction" => {
                out.push(self.compaction(text("summary"), text("firstKeptEntryId"), source))
            }
            "model_change" => {
                self.chosen = Some((text("provider").to_owned(), text("modelId").to_owned()));
                out.push(Decoded::Model(format!("{}/{}", text("provider"), text("modelId"))));
            }
            "custom" if text("customType") == TANDEM && entry["data"]["mayEdit"] == true => {
                out.push(Decoded::WorkingState(WorkingState::Mode(None)));
            }
            // It hides a failed attempt from the model, and tries again.
            "context_edit" if matches!(self.turn, Turn::Failed(_)) => self.turn = Turn::Running,
            kind if kind == "context_edit" || BOOKKEEPING.contains(&kind) => {}
            _ if ["message", "content", "summary"].iter().all(|it| entry[it].is_null()) => {
                out.push(Decoded::skipped(origin.json));
            }
            kind => out.push(origin.unreadable(format!("unknown entry {kind:?}"))),
        }
        let keys = out[start..]
            .iter()
            .filter_map(|it| if let Decoded::Event(it) = it { Some(it.key) } else { None });
        self.recent.push_back((Key::of(id), keys.collect()));
        self.recent.drain(..self.recent.len().saturating_sub(RECENT));
        out.push(Decoded::Mark { name: Key::of(id), same_as: None });
        id.clone_into(&mut self.leaf);
        if source.copy_of.is_none() {
            id.clone_into(&mut self.own_leaf);
        }
    }

    fn go_back(&mut self, parent: &str, entry: &Value, source: Source, out: &mut Vec<Decoded>) {
        self.close_calls(out);
        let (from, by_tandem) =
            ((!parent.is_empty()).then(|| Key::of(parent)), source.copy_of.is_some());
        let is_told = entry["customType"] == TANDEM || entry["type"] == "branch_summary";
        // A pi that was open all along has not seen what tandem added meanwhile.
        if parent == self.own_leaf && !by_tandem && !is_told {
            return out.push(Decoded::Detour { from, is_mid_turn: false });
        }
        let kept = self.recent.iter().position(|(entry, _)| Some(*entry) == from);
        self.recent.truncate(kept.map_or(0, |at| at + 1));
        self.turn = Turn::Ended;
        out.push(Decoded::Branch(Branch {
            from,
            key: source.key.part("branch"),
            by_tandem,
            is_certain: true,
        }));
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
                    call.finish(vec![tool], &outcome, out);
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
                models
                    .clone()
                    .zip(message["model"].as_str())
                    .map(|(it, name)| Decoded::Model(it + name)),
            );
            let tokens = message["usage"]["totalTokens"].as_u64().filter(|&tokens| tokens > 0);
            out.extend(tokens.map(|tokens| Decoded::Usage { tokens, window: None }));
        }
        // Its own model gets nothing of an answer that was cut off.
        match message["stopReason"].as_str() {
            Some("aborted") => return out.push(source.event(wording::interruption())),
            Some("error") => {
                let failure = failure(
                    message["errorMessage"].as_str().unwrap_or("unknown error"),
                    source,
                    models,
                );
                self.turn = Turn::Failed(failure.clone());
                return out.push(Decoded::Failed(failure));
            }
            _ => {}
        }
        for (nth, block) in message["content"].as_array().into_iter().flatten().enumerate() {
            let copy_of = block[TANDEM].as_str().and_then(Key::minted_in);
            let source = Source { copy_of, ..source.part(nth) };
            match (block["text"].as_str(), block["id"].as_str().zip(block["name"].as_str())) {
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

/// What the provider said follows its status, if there was one.
fn failure(said: &str, Source { at, .. }: Source, model: Option<String>) -> Failure {
    let status = said.split([' ', ':']).next().and_then(|word| word.parse().ok());
    let unknown =
        if provider_error::is_network_fault(said) { Cause::Outage } else { Cause::Request };
    let cause = provider_error::cause(status, said).unwrap_or(unknown);
    let body = said.find('{').and_then(|start| serde_json::from_str::<Value>(&said[start..]).ok());
    let message = body.as_ref().and_then(|body| body["error"]["message"].as_str()).unwrap_or(said);
    let after_minutes = || {
        let minutes: i32 = said.split_once("again in ~")?.1.split_once(" min")?.0.parse().ok()?;
        at?.checked_add(jiff::SignedDuration::from_mins(minutes.into())).ok()
    };
    let resets_at = after_minutes().or_else(|| reset_time::in_message(said, at?));
    Failure { message: message.to_owned(), cause, at, resets_at, model }
}
