//! Turns Claude Code's records into events.

mod assistant;
mod commands;
mod tree;
mod user;
mod working_state;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::attachments;
use super::failure;
use super::records::{self, Block, OPENING_NOTE, Outline, REWIND, Record, field, value};
use super::tools::{self, Tasks};
use crate::conversation::{Event, Key, Tool, ToolUse};
use crate::harness::End;
use crate::harness::jsonl::Decode;
use crate::harness::jsonl::{Line, Origin, Parsed, parse_lines};
use crate::harness::{Branch, Decoded, Failure, Found, Rewind, Sign, Turn, wording};
use tree::{Parent, Tree};

const SYNTHETIC: &str = "<synthetic>";
pub const NO_RESPONSE: &str = "No response requested.";
/// How many records may wait for their prompt.
const EARLY_LIMIT: usize = 8;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Decoder {
    #[serde(flatten)]
    pub tree: Tree,
    pub turn: Turn,
    /// The last message is a prompt, a note or a result that tandem wrote.
    pub ends_in_unanswered_copy: bool,
    /// The background session that has taken the conversation over.
    pub continued_in: Option<String>,
    /// The user's last prompt, until the model says anything.
    unanswered: Option<Key>,
    /// Events behind a call that has no result yet, so that they keep their order.
    queue: VecDeque<Queued>,
    /// The id of the latest reply.
    reply: Option<String>,
    /// That reply has made a call.
    has_called: bool,
    command: Option<Command>,
    /// The latest record that announced a command which starts no turn.
    caveat: Option<Key>,
    /// Attachments in this transcript say in which words they were sent.
    is_rendering: bool,
    /// The HTTP status for which the unanswered prompt was last tried again, or 0 for none.
    retried: Option<u64>,
    /// What the compaction boundary said that the coming summary keeps.
    kept: Vec<Key>,
    /// The coming summary stands after what it keeps.
    is_summary_last: bool,
    tasks: Tasks,
    /// The ids and lines of a reply that was written before its prompt.
    early: Vec<(String, String)>,
    /// Where `/cd` or a worktree last took it.
    cwd: Option<String>,
    /// The limit for which the model has been told to end this turn.
    wrap_up: Option<Failure>,
    background: working_state::Background,
    /// For [`End::restarts`].
    restarts: u64,
}

#[derive(Serialize, Deserialize)]
struct Queued {
    found: Found,
    awaited_call: Option<String>,
}

/// A `/` or `!` command, waiting for the record that completes it.
#[derive(Serialize, Deserialize)]
struct Command {
    found: Found,
    is_shell: bool,
    /// Claude said that it would not ask its model.
    #[serde(default)]
    is_local: bool,
    /// Where it hangs, if that is not at the conversation's end.
    #[serde(default)]
    jump: Option<Parent>,
}

/// One record, and where its findings go.
struct Reading<'a, 'o> {
    record: Record<'a>,
    key: Key,
    origin: Origin<'a>,
    out: &'o mut Vec<Decoded>,
    parent: Parent,
    opens_turn: bool,
}

impl Reading<'_, '_> {
    /// Claude writes one block a record, so the record's id is that of its first event.
    fn found(&self, index: usize, event: Event) -> Found {
        let key = if index == 0 { self.key } else { self.key.part(index) };
        Found { copy_of: self.record.copy_of(), ..Found::new(key, event, self.record.at()) }
    }

    fn quarantine(&mut self, reason: impl Into<String>) {
        self.out.push(self.origin.unreadable(reason));
    }

    fn take_blocks<'b>(record: &mut Record<'b>) -> Option<Vec<Block<'b>>> {
        Some(record.message.as_mut()?.content.take()?.0)
    }
}

fn detour(point: &Option<String>, is_mid_turn: bool) -> Decoded {
    Decoded::Detour { from: point.as_ref().map(Key::of), is_mid_turn }
}

/// The user has opened a turn under `point` with the event `prompt`. If that is not where the
/// conversation ends, they have gone back, or their window is stale.
fn rewind(point: Option<&String>, prompt: &Found, is_recorded: bool) -> Decoded {
    Decoded::Branch(Branch {
        from: point.map(Key::of),
        key: prompt.key.part("branch"),
        at: prompt.at,
        by_tandem: false,
        sign: if is_recorded { Sign::PromptBeforeRecord } else { Sign::Prompt },
        may_split_turn: false,
    })
}

impl Decode for Decoder {
    fn decode(&mut self, lines: &[Line], out: &mut Vec<Decoded>) {
        for parsed in records::in_conversation_order(lines) {
            match parsed {
                Parsed::Record(record, origin) => self.in_turn(record, origin, out),
                Parsed::Unfamiliar(origin) => self.unfamiliar(origin, out),
                Parsed::Corrupt(unreadable) => out.push(Decoded::Unreadable(unreadable)),
            }
        }
    }

    fn close_calls(&mut self, out: &mut Vec<Decoded>) {
        self.read_early(out);
        self.close_open(out);
        self.end_commands(out);
        // Esc before any output leaves no record.
        if let Some(prompt) = self.unanswered.take().filter(|_| self.turn == Turn::Running) {
            let note = match self.retried {
                Some(429) => wording::unanswered("it met a usage or rate limit"),
                Some(_) => wording::unanswered("the model's API kept failing"),
                None => wording::withdrawal(),
            };
            out.push(Decoded::StandIn(Found::new(prompt.part("unanswered"), note, None)));
        }
    }

    fn turn(&self) -> &Turn {
        &self.turn
    }

    fn end(&self) -> End {
        let continued_in = self.continued_in.clone().filter(|id| uuid::Uuid::try_parse(id).is_ok());
        let awaits_turn_end = self.ends_in_unanswered_copy || self.tree.ends_aside;
        let commands = self.background.iter().map(|(_, command)| command.clone()).collect();
        End { continued_in, awaits_turn_end, commands, restarts: self.restarts, ..End::default() }
    }

    /// An anchor is the id of a prompt's parent; the first prompt may have none.
    fn can_rewind_to(&self, anchor: &str) -> bool {
        !anchor.is_empty()
    }
}

impl Decoder {
    /// Reads a record, unless it is part of a reply whose prompt has not been written yet.
    fn in_turn(&mut self, record: Record, origin: Origin, out: &mut Vec<Decoded>) {
        let (Some(uuid), Some(parent)) = (&record.uuid, &record.parent_uuid) else {
            return self.record(record, origin, out);
        };
        let is_prompt = record.kind == "user"
            && record.blocks().iter().all(|block| block.kind != "tool_result");
        let continues_early = self.early.iter().any(|(early, _)| Some(early) == parent.as_ref());
        let is_models = record.message.as_ref().is_some_and(|message| {
            message.model.as_deref().is_some_and(|model| model != SYNTHETIC)
        });
        let awaits_answer = self.command.as_ref().is_some_and(|command| command.jump.is_some());
        let is_unprompted = is_models
            && !awaits_answer
            && self.turn == Turn::Ended
            && parent.is_some()
            && *parent != self.tree.leaf;
        if !is_prompt && (continues_early || is_unprompted) && self.early.len() < EARLY_LIMIT {
            return self.early.push((uuid.clone(), origin.json.to_owned()));
        }
        if continues_early {
            self.read_early(out);
        }
        self.record(record, origin, out);
        if is_prompt {
            self.read_early(out);
        }
    }

    fn read_early(&mut self, out: &mut Vec<Decoded>) {
        let early = std::mem::take(&mut self.early);
        let lines: Vec<Line> =
            early.iter().map(|(_, json)| Line::new(0, json.as_bytes())).collect();
        for parsed in parse_lines(&lines) {
            if let Parsed::Record(record, origin) = parsed {
                self.record(record, origin, out);
            }
        }
    }

    fn close_open(&mut self, out: &mut Vec<Decoded>) {
        self.queue.iter_mut().for_each(|queued| queued.awaited_call = None);
        self.release(out);
        self.finish_shell_command("", out);
    }

    fn unfamiliar(&mut self, origin: Origin, out: &mut Vec<Decoded>) {
        let outline: Outline = serde_json::from_str(origin.json).unwrap_or_default();
        let is_message = matches!(outline.kind.as_str(), "user" | "assistant");
        out.push(if is_message {
            origin.unreadable("the message has an unfamiliar shape")
        } else {
            Decoded::skipped(origin.json)
        });
        if let Some(uuid) = outline.uuid {
            out.push(Decoded::Mark { name: Key::of(&uuid), same_as: None });
            let parent = outline.parent_uuid.filter(|_| !is_message).map(Some);
            self.bookkeeping(uuid, self.tree.parent(parent.as_ref()), false, out);
        }
    }

    fn record(&mut self, record: Record, origin: Origin, out: &mut Vec<Decoded>) {
        if record.is_sidechain == Some(true) {
            return;
        }
        let key =
            record.uuid.as_ref().map_or_else(|| Key::of(origin.offset().to_string()), Key::of);
        let (first, queued, is_mid_turn) =
            (out.len(), self.queue.len(), self.turn == Turn::Running);
        let is_message = matches!(record.kind.as_str(), "user" | "assistant");
        let (is_structural, is_typed) = (record.is_structural(), record.is_local_command());
        if is_message {
            self.ends_in_unanswered_copy = record.kind == "user"
                && record.copy_of().is_some()
                && record.is_compact_summary != Some(true);
        }
        let parent = self.tree.parent(record.parent_uuid.as_ref());
        let mut reading = Reading { record, key, origin, out, parent, opens_turn: false };
        self.working_state(&mut reading);
        match reading.record.kind.as_str() {
            "user" if let Some(note) = field(reading.record.usage_limit_note) => {
                self.limit_note(note, &reading.record);
            }
            "user" => self.user(&mut reading),
            "assistant" => self.assistant(&mut reading),
            "attachment" => self.attachment(&mut reading),
            "system" => self.system(&mut reading),
            "last-prompt" => self.last_prompt(&mut reading),
            "continued-in" => self.continued_in = reading.record.continued_in_session_id.take(),
            "relocated" => self.relocated(&mut reading),
            "worktree-state" => self.worktree(&mut reading),
            _ if reading.record.uuid.is_some() && reading.record.message.is_some() => {
                reading.quarantine("an unknown record holds a message");
            }
            _ => reading.out.push(Decoded::skipped(reading.origin.json)),
        }
        let Reading { mut record, out, parent, opens_turn, .. } = reading;
        self.end_at_limit(&record, opens_turn, out);
        let moves_on = |decoded: &Decoded| {
            matches!(decoded, Decoded::Event(_) | Decoded::Unreadable(_) | Decoded::Cut { .. })
        };
        let has_content = out[first..].iter().any(moves_on);
        let accepts_command = matches!(out[first..].iter().find(|it| moves_on(it)),
            Some(Decoded::Event(found)) if found.anchor.is_some() && found.key != key);
        let same_as = record.parent().filter(|_| !has_content).map(Key::of);
        let Some(uuid) = record.uuid.take() else { return };
        out.push(Decoded::Mark { name: key, same_as });
        let says_something =
            (has_content || self.queue.len() > queued) && (is_message || is_mid_turn);
        if !(says_something || opens_turn || accepts_command || is_structural) {
            return self.bookkeeping(uuid, parent, is_typed, out);
        }
        match parent {
            _ if opens_turn || accepts_command || !is_message && is_structural => {}
            // Parallel calls fan out.
            Parent::Earlier(_) if is_message && is_mid_turn => {}
            Parent::Side(point) | Parent::Earlier(point) => {
                out.insert(first, detour(&point, is_mid_turn));
            }
            Parent::Leaf => {}
        }
        self.tree.advance(uuid, record.parent());
    }

    /// Such a note is about this account, and nothing for another model to act on.
    fn limit_note(&mut self, note: &str, record: &Record) {
        match note {
            "wrap_up" => self.wrap_up = Some(failure::wrap_up(record)),
            "release" => self.wrap_up = None,
            _ => {}
        }
    }

    /// A turn that the model was told to wrap up has stopped at the limit, however well it ends.
    fn end_at_limit(&mut self, record: &Record, opens_turn: bool, out: &mut Vec<Decoded>) {
        self.wrap_up.take_if(|_| opens_turn || record.copy_of().is_some());
        let is_over = self.turn == Turn::Ended && record.kind != "user";
        if let Some(limit) = self.wrap_up.clone().filter(|_| is_over && record.uuid.is_some()) {
            let limit = Failure { at: record.at(), ..limit };
            out.push(Decoded::Failed(limit.clone()));
            self.turn = Turn::Failed(limit);
        }
    }

    fn bookkeeping(
        &mut self,
        uuid: String,
        parent: Parent,
        is_typed: bool,
        out: &mut Vec<Decoded>,
    ) {
        if let Parent::Side(point) | Parent::Earlier(point) = &parent
            && self.tree.diverts(&uuid, point)
        {
            out.push(detour(point, false));
        }
        self.tree.add_bookkeeping(uuid, parent, is_typed);
    }

    fn emit(&mut self, found: Found, out: &mut Vec<Decoded>) {
        if self.queue.is_empty() {
            out.push(Decoded::Event(found));
        } else {
            self.queue.push_back(Queued { found, awaited_call: None });
        }
    }

    fn release(&mut self, out: &mut Vec<Decoded>) {
        while let Some(queued) = self.queue.pop_front_if(|queued| queued.awaited_call.is_none()) {
            let is_tool_search = matches!(&queued.found.event,
                Event::Tool(ToolUse { tool: Tool::Other { name, .. }, .. }) if tools::is_tool_search(name));
            if !is_tool_search {
                out.push(Decoded::Event(queued.found));
            }
        }
    }

    /// Follows a rewind, and returns the event that opens a turn which the user typed.
    fn open_turn(&mut self, reading: &mut Reading, event: Event) -> Found {
        let found = self.next_turn(reading, event);
        if let Some(parent) = &reading.record.parent_uuid {
            reading.out.push(rewind(parent.as_ref(), &found, reading.record.has_rewind_records()));
        }
        found
    }

    /// Ends the last turn, and returns the event that opens the next.
    fn next_turn(&mut self, reading: &mut Reading, event: Event) -> Found {
        self.close_open(reading.out);
        (self.command, self.continued_in, reading.opens_turn) = (None, None, true);
        match &reading.parent {
            Parent::Side(point) => reading.out.push(detour(point, false)),
            Parent::Earlier(Some(parent)) => self.tree.note_jump(parent),
            _ => {}
        }
        let parent = reading.record.parent();
        // From now on, a rewind to this parent keeps all that came before this turn.
        if let Some(parent) = parent.filter(|_| !matches!(reading.parent, Parent::Earlier(_))) {
            reading.out.push(Decoded::Mark { name: Key::of(parent), same_as: None });
        }
        Found { anchor: Some(parent.unwrap_or_default().to_owned()), ..reading.found(0, event) }
    }

    fn start_turn(&mut self, reading: &mut Reading, event: Event) {
        let found = if matches!(event, Event::Prompt(_)) && reading.record.copy_of().is_none() {
            self.open_turn(reading, event)
        } else {
            let found = self.next_turn(reading, event);
            if let Parent::Earlier(point) = &reading.parent {
                reading.out.push(detour(point, false));
            }
            found
        };
        self.turn = if found.copy_of.is_some() { Turn::Ended } else { Turn::Running };
        self.unanswered = matches!(found.event, Event::Prompt(_)).then_some(found.key);
        self.retried = None;
        reading.out.push(Decoded::Event(found));
    }

    fn attachment(&mut self, reading: &mut Reading) {
        let Some(raw) = reading.record.attachment else { return };
        if reading.record.copy_of() == Some(OPENING_NOTE) {
            let note = value(Some(raw)).unwrap_or_default();
            let text = note["content"][0].as_str().unwrap_or_default();
            return reading.out.push(Decoded::OpeningNote(text.to_owned()));
        }
        self.is_rendering |= reading.record.rendered.is_some();
        let (event, unknown) = attachments::read(&reading.record, self.is_rendering);
        if let Some(event) = event {
            self.add_to_turn(reading, event);
        }
        for kind in unknown {
            reading.quarantine(format!("unknown block {kind:?}"));
        }
    }

    fn system(&mut self, reading: &mut Reading) {
        match reading.record.subtype.as_deref() {
            _ if let label @ Some(REWIND | Rewind::RESEND) = reading.record.copy_of() => {
                let from = reading.record.parent().map(Key::of);
                let branch = Branch::delivered(from, reading.key, label);
                reading.out.push(Decoded::Branch(Branch { may_split_turn: false, ..branch }));
            }
            Some("turn_duration") if self.turn == Turn::Running => self.turn = Turn::Ended,
            Some("compact_boundary") => {
                let metadata = value(reading.record.compact_metadata).unwrap_or_default();
                let preserved = &metadata["preservedMessages"];
                let uuids = preserved["uuids"].as_array().into_iter().flatten();
                let keys = uuids.filter_map(Value::as_str).map(Key::of);
                // An earlier summary that stood last is its record's second event.
                self.kept = keys.flat_map(|key| [key, key.part(1)]).collect();
                self.is_summary_last =
                    preserved["anchorUuid"].as_str().map(Key::of) == Some(reading.key);
                // A stale window summarises only as far as it knows the conversation.
                let last_kept =
                    metadata["preservedSegment"]["tailUuid"].as_str().map(str::to_owned);
                let end = last_kept.or(reading.record.logical_parent_uuid.take());
                if end.is_some() && !self.is_summary_last && reading.record.copy_of().is_none() {
                    reading.out.push(detour(&end, true));
                }
            }
            Some("local_command") => {
                let text: String = field(reading.record.content).unwrap_or_default();
                self.command_output(reading, &text);
            }
            Some("api_error") => {
                self.command.take_if(|command| command.is_local);
                self.accept_command(reading.out);
                let error = value(reading.record.error).unwrap_or_default();
                self.retried = Some(error["status"].as_u64().unwrap_or(0));
            }
            _ => {}
        }
    }

    /// An explicit leaf is a rewind with no new prompt. With an all-zero id, it follows the prompt
    /// of a rewind.
    fn last_prompt(&mut self, reading: &mut Reading) {
        let Some(leaf) = reading.record.leaf_uuid.take() else { return };
        let is_earlier = matches!(self.tree.resume_from(&leaf), Parent::Earlier(_));
        if reading.record.explicit != Some(true) {
            return;
        }
        if leaf.starts_with("00000000-") {
            reading.out.push(Decoded::RewindRecord);
        } else if is_earlier {
            self.close_open(reading.out);
            let key = Key::of(self.tree.leaf.as_deref().unwrap_or_default()).part(&leaf);
            let rewind = Branch::recorded(Some(Key::of(&leaf)), key);
            reading.out.push(Decoded::Branch(Branch { may_split_turn: false, ..rewind }));
            self.tree.advance(leaf, None);
        }
    }
}
