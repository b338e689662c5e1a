//! Turns a rollout's lines into events.
//!
//! In Codex's own turns the screen's events come first, and the model's items add what no event
//! tells of. In the turns that tandem wrote, only those items count: they are all that survives a
//! migration with its order intact.

mod model;
mod screen;
mod settings;
mod unshown;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::calls::Calls;
use super::failure;
use super::records::{self, Meta, Outline, Record};
use crate::conversation::{Event, Key};
use crate::harness::Counts;
use crate::harness::End;
use crate::harness::alternation::Tail;
use crate::harness::calls::Reply;
use crate::harness::jsonl::Decode;
use crate::harness::jsonl::{Line, Origin, Parsed};
use crate::harness::{Branch, Decoded, Found, Turn, wording};
use unshown::{Goal, Role, Unclaimed};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Decoder {
    /// Known from the first line.
    pub is_paginated: Option<bool>,
    pub next_ordinal: u64,
    pub lacks_last_ordinal: bool,
    pub turn: Turn,
    pub current: CurrentTurn,
    /// How many user messages the model's history has. A rollback counts in these.
    pub user_messages: u64,
    /// How many turns had none or several, which makes screen and model count differently.
    irregular_turns: u64,
    unclaimed: Option<Unclaimed>,
    reached: failure::Reached,
    model: Option<String>,
    /// The figures of the last request. News of the limits repeats them, even in a later turn.
    last_request: Option<Key>,
    goal: Goal,
    /// For [`End::restarts`].
    restarts: u64,
    calls: Calls,
    /// All that one script has done counts as one reply, since the model saw none of it meanwhile.
    reply: Reply,
    settings: settings::Settings,
    pub tail: Tail,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CurrentTurn {
    pub id: String,
    pub is_open: bool,
    user_messages: u64,
    /// How many events of each [`Place`] it has had.
    counts: BTreeMap<Place, u64>,
    /// Whether Codex has done setting it up.
    has_begun: bool,
    was_opened_unshown: bool,
    has_goal: bool,
    /// The last prompt on the screen, if no item for the model came with it.
    unsent_prompt: Option<Key>,
    /// How many answers the screen has had whose items for the model are still to come.
    answers_ahead: u64,
    /// A plan, and then the words around it, until the model's item tells their order.
    plan: Vec<Found>,
}

/// Events are counted by kind, so that reading one kind better leaves the others' keys alone.
/// A variant's name is part of those keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Place {
    Prompt,
    Answer,
    Call,
    Note,
    Copy,
    Command,
    Patch,
    Mcp,
    Search,
    SearchCall,
    Unshown,
}

/// One record, and where its findings go.
struct Reading<'a, 'o> {
    record: Record,
    origin: Origin<'a>,
    out: &'o mut Vec<Decoded>,
}

/// A record that has the type of conversation, but not its shape.
struct Unfamiliar;

type Step = Result<(), Unfamiliar>;

impl Reading<'_, '_> {
    fn payload(&self) -> Result<Value, Unfamiliar> {
        self.record.whole.take().or_else(|| records::payload(self.origin)).ok_or(Unfamiliar)
    }
}

/// The point before a turn.
#[derive(Serialize, Deserialize)]
pub struct Anchor {
    pub turn_id: String,
    pub user_messages: u64,
    irregular_turns: u64,
}

impl CurrentTurn {
    /// The key of its first event's original, if tandem wrote it.
    pub fn copy_of(&self) -> Option<Key> {
        Key::minted_in(&self.id)
    }

    fn key(&self, place: Place, number: u64) -> Key {
        Key::of(format!("{}/{place:?}/{number}", self.id))
    }
}

impl Decode for Decoder {
    fn decode(&mut self, lines: &[Line], out: &mut Vec<Decoded>) {
        for parsed in lines.chunks(1).flat_map(records::parse) {
            let start = out.len();
            match parsed {
                Parsed::Record(record, origin) => {
                    self.count_ordinal(record.ordinal);
                    let mut reading = Reading { record, origin, out };
                    if self.record(&mut reading).is_err() {
                        let Record { kind, payload, .. } = reading.record;
                        out.push(
                            origin.unreadable(format!("unfamiliar {kind} {:?}", payload.kind)),
                        );
                    }
                }
                Parsed::Unfamiliar(origin) => {
                    let outline: Outline = serde_json::from_str(origin.json).unwrap_or_default();
                    self.count_ordinal(outline.ordinal);
                    out.push(match outline.kind.as_str() {
                        "response_item" | "event_msg" | "compacted" => {
                            origin.unreadable("unfamiliar payload")
                        }
                        _ => Decoded::skipped(origin.json),
                    });
                }
                Parsed::Corrupt(unreadable) => out.push(Decoded::Unreadable(unreadable)),
            }
            self.reply.mark(&mut out[start..], self.calls.awaits_output());
        }
    }

    fn close_calls(&mut self, out: &mut Vec<Decoded>) {
        let start = out.len();
        self.release_plan("", out);
        // In an open turn, the record that explains the message may be on its way.
        if !self.current.is_open {
            self.settle(out);
        }
        self.calls.close(out);
        self.reply.mark(&mut out[start..], false);
        let commands = std::mem::take(&mut self.calls.background);
        if !commands.is_empty() {
            let key = self.current.key(Place::Note, 0).part(commands.join("\n"));
            out.push(Decoded::StandIn(Found::new(key, wording::stopped(&commands), None)));
        }
    }

    fn turn(&self) -> &Turn {
        &self.turn
    }

    fn end(&self) -> End {
        let obstacle = match self.is_paginated {
            None => Some("it has no session_meta"),
            Some(true) if self.lacks_last_ordinal => Some("its last line has no ordinal"),
            Some(_) => None,
        };
        let commands = self.calls.background.clone();
        let restarts = self.restarts;
        End {
            awaits_turn_end: self.has_open_copy(),
            can_be_reverted: self.is_paginated == Some(true),
            obstacle,
            commands,
            restarts,
            ..self.tail.end()
        }
    }

    /// In a paginated rollout, a rollback would leave the turns on the screen.
    fn can_rewind_to(&self, anchor: &str) -> bool {
        let anchor = serde_json::from_str(anchor).ok();
        self.is_paginated == Some(false)
            && anchor.and_then(|anchor| self.turns_since(&anchor)).is_some()
    }
}

impl Decoder {
    /// Whether the last turn is one that tandem began and has not ended.
    pub fn has_open_copy(&self) -> bool {
        self.current.is_open && self.current.copy_of().is_some()
    }

    /// How many turns a legacy rollback to `anchor` must drop, if screen and model agree on that.
    pub fn turns_since(&self, anchor: &Anchor) -> Option<u64> {
        let is_regular =
            anchor.irregular_turns == self.irregular_turns && self.current.user_messages == 1;
        self.user_messages
            .checked_sub(anchor.user_messages)
            .filter(|&turns| is_regular && turns > 0)
    }

    fn count_ordinal(&mut self, ordinal: Option<u64>) {
        self.lacks_last_ordinal = ordinal.is_none();
        self.next_ordinal =
            self.next_ordinal.max(ordinal.map_or(0, |ordinal| ordinal.saturating_add(1)));
    }

    fn record(&mut self, reading: &mut Reading) -> Step {
        match reading.record.kind.as_str() {
            "session_meta" if self.is_paginated.is_none() => {
                let meta = Meta::parse(reading.origin.json).ok_or(Unfamiliar)?;
                self.is_paginated = Some(meta.is_paginated());
                self.calls.cwd = meta.cwd.unwrap_or_default();
                self.current.id = meta.id;
            }
            "session_meta" if self.is_paginated == Some(false) && !self.settings.is_in_use => {
                self.settings.forked_in = Some(self.calls.cwd.clone());
                reading.out.push(Decoded::skipped(reading.origin.json));
            }
            // It follows the messages that tell the model of it.
            "world_state" => {
                self.claim(Role::Developer);
                reading.out.push(Decoded::skipped(reading.origin.json));
            }
            "turn_context" => {
                self.current.has_begun = true;
                let context = reading.payload().unwrap_or_default();
                self.calls.cwd = context["cwd"].as_str().map_or(self.calls.cwd.clone(), Into::into);
                self.model = context["model"].as_str().map(str::to_owned);
                reading.out.extend(self.model.clone().map(Decoded::Model));
                if self.turn == Turn::Running {
                    self.settings.read_context(&context, &self.current.id, reading.out);
                }
            }
            "event_msg" => self.event(reading)?,
            "response_item" => self.model_item(reading)?,
            "compacted" => self.compaction(reading)?,
            "inter_agent_communication" => {
                let payload = reading.payload()?;
                let report =
                    wording::background_report(payload["content"].as_str().ok_or(Unfamiliar)?);
                self.unshown(report, reading.record.at(), reading.out);
            }
            _ => reading.out.push(Decoded::skipped(reading.origin.json)),
        }
        Ok(())
    }

    /// Takes the next place of a kind in the turn, even if the record then proves unreadable.
    fn next(&mut self, reading: &Reading, place: Place) -> Found {
        let turn = &self.current;
        let copy_of = turn.copy_of().map(|first| {
            let unnamed = if turn.counts.is_empty() { first } else { Found::OF_NEXT };
            reading.record.tandem.as_deref().and_then(Key::parse).unwrap_or(unnamed)
        });
        let place = if copy_of.is_some() { Place::Copy } else { place };
        Found { copy_of, ..Found::new(self.next_key(place), Event::note(""), reading.record.at()) }
    }

    fn next_key(&mut self, place: Place) -> Key {
        let count = self.current.counts.entry(place).or_default();
        let number = std::mem::replace(count, *count + 1);
        self.current.key(place, number)
    }

    fn emit(&mut self, reading: &mut Reading, place: Place, event: Event) {
        let found = Found { event, ..self.next(reading, place) };
        reading.out.push(Decoded::Event(found));
    }

    fn anchor(&self) -> Option<String> {
        let anchor = Anchor {
            // Between turns, going back before the last one would drop too much.
            turn_id: if self.current.is_open { self.current.id.clone() } else { String::new() },
            user_messages: self.user_messages,
            irregular_turns: self.irregular_turns,
        };
        serde_json::to_string(&anchor).ok()
    }

    fn user_message(&mut self, mut found: Found, out: &mut Vec<Decoded>) {
        let is_first = self.current.user_messages == 0 && !self.current.was_opened_unshown;
        found.anchor = self.anchor().filter(|_| is_first || !self.current.is_open);
        out.push(Decoded::Mark { name: depth_mark(self.user_messages), same_as: None });
        self.user_messages += 1;
        self.current.user_messages += 1;
        self.current.has_begun = true;
        if !found.event.message().is_blank() {
            out.push(Decoded::Event(found));
        }
    }

    fn event(&mut self, reading: &mut Reading) -> Step {
        match reading.record.payload.kind.clone().as_str() {
            "task_started" | "turn_started" => self.start_turn(reading),
            "task_complete" | "turn_complete" | "turn_aborted" => self.end_turn(reading)?,
            "thread_rolled_back" => self.roll_back(reading)?,
            // tandem's record repeats the last turn's sandbox, and would undo a later choice in an editor.
            "thread_settings_applied" if reading.record.tandem.is_some() => {}
            "thread_settings_applied" => {
                let applied = reading.payload().unwrap_or_default();
                self.settings.read_applied(&applied, reading.out);
            }
            _ if self.current.copy_of().is_some() => {}
            "token_count" => self.usage(reading),
            "item_completed" => {
                let item = reading.payload()?["item"].take();
                let kind = item["type"].as_str().ok_or(Unfamiliar)?.to_owned();
                self.screen_item(reading, &kind, item)?;
            }
            kind @ ("user_message" | "agent_message" | "patch_apply_end" | "mcp_tool_call_end"
            | "web_search_end") => self.screen_item(reading, kind, reading.payload()?)?,
            _ => reading.out.push(Decoded::skipped(reading.origin.json)),
        }
        Ok(())
    }

    fn start_turn(&mut self, reading: &mut Reading) {
        // A turn that is taken up again goes on counting, or its new events would pass for old.
        if self.current.is_open && reading.record.payload.turn_id.as_ref() == Some(&self.current.id)
        {
            return;
        }
        self.settle(reading.out);
        self.calls.close(reading.out);
        self.irregular_turns += u64::from(self.current.user_messages != 1);
        let id = reading.record.payload.turn_id.take().or(reading.record.timestamp.take());
        self.current =
            CurrentTurn { id: id.unwrap_or_default(), is_open: true, ..CurrentTurn::default() };
        let is_native = self.current.copy_of().is_none();
        self.settings.is_in_use = true;
        if let Some(mode) = &reading.record.payload.collaboration_mode_kind {
            self.settings.is_planning = mode == "plan";
        }
        self.calls.start_turn(is_native && self.is_paginated == Some(true));
        self.turn = if is_native { Turn::Running } else { Turn::Ended };
    }

    fn end_turn(&mut self, reading: &mut Reading) -> Step {
        let ending = reading.payload()?;
        // The last message before an interruption only tells the model of it.
        if ending["reason"] == "interrupted" {
            self.claim(Role::Developer);
        }
        self.settle(reading.out);
        self.calls.close(reading.out);
        if ending["reason"] == "interrupted" {
            self.emit(reading, Place::Note, wording::interruption());
        }
        self.current.is_open = false;
        let (at, model) = (reading.record.at(), self.model.as_deref());
        let failure = failure::read(&ending["error"], at, &self.reached, model);
        reading.out.extend(failure.clone().map(Decoded::Failed));
        self.turn = failure.map_or(Turn::Ended, Turn::Failed);
        Ok(())
    }

    fn roll_back(&mut self, reading: &mut Reading) -> Step {
        let turns = reading.payload()?["num_turns"].as_u64().ok_or(Unfamiliar)?;
        if turns == 0 {
            return Ok(());
        }
        self.settle(reading.out);
        self.calls.close(reading.out);
        (self.goal, self.current.unsent_prompt) = (Goal::default(), None);
        self.user_messages = self.user_messages.saturating_sub(turns);
        self.tail = Tail::Answered;
        let from = depth_mark(self.user_messages);
        let key = Key::of(format!("{}/rollback/{}", self.current.id, self.user_messages));
        let branch = match reading.record.tandem.as_deref() {
            Some(label) => Branch::delivered(Some(from), key, Key::parse(label)),
            None => Branch::recorded(Some(from), key),
        };
        reading.out.push(Decoded::Branch(branch));
        Ok(())
    }

    fn usage(&mut self, reading: &mut Reading) {
        let count = reading.payload().unwrap_or_default();
        if let Some(tokens) = count["info"]["last_token_usage"]["total_tokens"].as_u64() {
            let window = count["info"]["model_context_window"].as_u64();
            let last = &count["info"]["last_token_usage"];
            let counts = Counts {
                // The figures include a total, which only a request raises.
                id: Some(Key::of(count["info"].to_string())),
                input: last["input_tokens"].as_u64(),
                cache_read: last["cached_input_tokens"].as_u64(),
                output: last["output_tokens"].as_u64(),
                ..Counts::default()
            };
            let mut request = counts.with_cache_inside();
            request.take_if(|request| request.id == self.last_request);
            if let Some(request) = request {
                self.last_request = request.id;
            }
            reading.out.push(Decoded::Usage { tokens, window, request });
        }
        let (windows, model_limit) = (failure::windows(&count), failure::model_limit(&count));
        self.reached = failure::Reached::of(&windows, model_limit);
        let is_accounts = model_limit.is_none() && !windows.is_empty();
        if let Some(at) = reading.record.at().filter(|_| is_accounts) {
            reading.out.push(Decoded::Windows(windows, at));
        }
    }
}

/// Names the point at which the history had this many user messages.
fn depth_mark(user_messages: u64) -> Key {
    Key::of(format!("user messages: {user_messages}"))
}
