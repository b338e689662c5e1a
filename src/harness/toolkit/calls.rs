//! Tool calls for the harnesses that have only the four usual tools: run, read, write and edit.
//!
//! An encoder expresses any [`Tool`] in those four with [`basic`]. A decoder keeps each call in
//! [`OpenCalls`] until the call's result arrives, because an event holds both.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::wording::{self, quoted};
use crate::conversation::{Event, Hunk, Key, Message, Outcome, PlanStep, Tool, ToolUse};
use crate::harness::{Decoded, Delivery, Found};

const PLAN: &str = "update_plan";

/// A call of one of the four usual tools, or of any other by name.
pub enum Basic<'a> {
    Shell(String),
    Read { path: &'a str, first_line: Option<u64>, line_count: Option<u64> },
    Write { path: &'a str, content: &'a str },
    Edit { path: &'a str, hunk: &'a Hunk, old: String, new: String },
    Other { name: &'a str, input: Value },
}

/// `tool` as calls of the usual tools. An edit becomes one call for each hunk, and one for a move.
pub fn basic(tool: &Tool) -> Vec<Basic<'_>> {
    vec![match tool {
        Tool::Shell { command, workdir: None } => Basic::Shell(command.clone()),
        Tool::Shell { command, workdir: Some(folder) } => {
            Basic::Shell(format!("cd {} && {command}", quoted(folder)))
        }
        &Tool::Read { ref path, first_line, line_count } => {
            Basic::Read { path, first_line, line_count }
        }
        Tool::Write { path, content } => Basic::Write { path, content },
        Tool::Edit { path, hunks, moved_to } => {
            let edits = hunks.iter().map(|hunk| {
                let old = hunk.old_lines().join("\n");
                let new = hunk.new_lines().join("\n");
                Basic::Edit { path, hunk, old, new }
            });
            let moves = moved_to
                .iter()
                .map(|to| Basic::Shell(format!("mv {} {}", quoted(path), quoted(to))));
            return edits.chain(moves).collect();
        }
        Tool::Delete { path } => Basic::Shell(format!("rm {}", quoted(path))),
        Tool::Plan { steps } => Basic::Other { name: PLAN, input: json!({ "steps": steps }) },
        Tool::Other { name, input } => Basic::Other { name, input: input.clone() },
    }]
}

/// The events of a call that its harness has recorded as `uses`, one for each file of a patch.
pub fn events_of(mut uses: Vec<ToolUse>, copy_of: Option<Key>) -> Vec<Event> {
    if copy_of.is_some() {
        return uses.into_iter().map(Event::Tool).collect();
    }
    // Each use holds the whole call's result. The afterword is cut from all, and noted once.
    let mut afterword = None;
    for used in &mut uses {
        afterword = take_afterword(&used.tool, &mut used.outcome).or(afterword);
    }
    uses.into_iter().map(Event::Tool).chain(afterword).collect()
}

/// Decodes a call of a tool that is none of the usual four.
pub fn other(name: &str, input: &Value) -> Tool {
    match Vec::<PlanStep>::deserialize(&input["steps"]) {
        Ok(steps) if name == PLAN => Tool::Plan { steps },
        _ if input.is_object() => Tool::Other { name: name.to_owned(), input: input.clone() },
        _ => Tool::Other { name: name.to_owned(), input: json!({ "input": input }) },
    }
}

/// The hunks of an edit that replaced each old text in `edits` with the new one. The harness's
/// recorded `diff` is preferred, since it has whole lines and their numbers, but only if it agrees
/// with the call.
pub fn hunks(edits: &[(&str, &str)], diff: &Value) -> Vec<Hunk> {
    let lines = diff.as_str().unwrap_or_default().split_terminator('\n');
    let recorded = Hunk::parse_all(lines.skip_while(|line| !line.starts_with("@@")));
    let is_recorded = |(old, new): &(&str, &str)| {
        recorded.iter().any(|hunk| {
            hunk.old_lines().join("\n").contains(old.trim_end_matches('\n'))
                && hunk.new_lines().join("\n").contains(new.trim_end_matches('\n'))
        })
    };
    if edits.iter().all(is_recorded) {
        return recorded;
    }
    edits.iter().map(|(old, new)| Hunk::between(old, new)).collect()
}

/// Gives the calls of one delivery their ids: nine letters and digits. Mistral's models take no
/// other form, and some harnesses cut a longer id short for them.
#[derive(Default)]
pub struct CallIds {
    /// For a repeatable delivery, how many ids each event has had.
    counts: Option<HashMap<Key, u64>>,
}

impl CallIds {
    pub fn of(delivery: &Delivery) -> Self {
        Self { counts: delivery.is_repeatable.then(HashMap::new) }
    }

    /// The id of the next call that copies the event `key`. `minted` is an id that no other delivery
    /// has.
    pub fn next(&mut self, key: Key, minted: &str) -> String {
        const ALPHABET: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
        let hash = match &mut self.counts {
            Some(counts) => {
                let count = counts.entry(key).or_default();
                *count += 1;
                blake3::hash(key.mint(*count).as_bytes())
            }
            None => blake3::hash(minted.as_bytes()),
        };
        let character = |byte: &u8| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()]);
        hash.as_bytes().iter().take(9).map(character).collect()
    }
}

/// Lets a decoder tell which calls the model has made in one reply.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Reply {
    has_call: bool,
}

impl Reply {
    /// Marks each call in `decoded` as parallel, except the reply's first. `goes_on` says whether
    /// later records may bring more calls of the same reply.
    pub fn mark(&mut self, decoded: &mut [Decoded], goes_on: bool) {
        for decoded in decoded {
            if let Decoded::Event(Found { event: Event::Tool(used), .. }) = decoded {
                used.is_parallel = self.has_call;
                self.has_call = true;
            }
        }
        self.has_call &= goes_on;
    }
}

pub fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// Takes out of a successful edit's result whatever follows the harness's own report, such as a
/// hook's words or a compiler's errors, and makes a note of it. A receiving harness words an edit's
/// result itself, so that text would otherwise be lost.
fn take_afterword(tool: &Tool, outcome: &mut Outcome) -> Option<Event> {
    if tool.changed_file().is_none() || outcome.failed {
        return None;
    }
    let text = &mut outcome.output.text;
    let names_file = |line: &&str| ["A ", "M ", "D "].iter().any(|mark| line.starts_with(mark));
    let mut lines = text.split_inclusive('\n');
    let first = lines.next()?.len();
    let report = first + lines.take_while(names_file).map(str::len).sum::<usize>();
    let afterword = text.split_off(report);
    let afterword = afterword.trim();
    (!afterword.is_empty()).then(|| Event::note(format!("The edit's result went on:\n{afterword}")))
}

/// A record's identity and time.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Source {
    pub key: Key,
    pub copy_of: Option<Key>,
    pub at: Option<Timestamp>,
}

impl Source {
    pub fn part(self, name: impl std::fmt::Display) -> Self {
        Self { key: self.key.part(name), ..self }
    }

    pub fn found(self, event: Event) -> Found {
        Found { copy_of: self.copy_of, ..Found::new(self.key, event, self.at) }
    }

    pub fn event(self, event: Event) -> Decoded {
        Decoded::Event(self.found(event))
    }
}

#[derive(Serialize, Deserialize)]
pub struct OpenCall {
    pub id: String,
    pub name: String,
    pub input: Value,
    pub source: Source,
}

impl OpenCall {
    /// Emits the call's events. `tools` has one tool, or for a patch one for each file.
    pub fn finish(&self, tools: Vec<Tool>, outcome: &Outcome, out: &mut Vec<Decoded>) {
        let uses = tools.into_iter().map(|tool| ToolUse::new(tool, outcome.clone()));
        for (nth, event) in events_of(uses.collect(), self.source.copy_of).into_iter().enumerate() {
            out.push(self.source.part(nth).event(event));
        }
    }
}

/// The calls that wait for their results.
#[derive(Default, Serialize, Deserialize)]
pub struct OpenCalls(pub Vec<OpenCall>);

impl OpenCalls {
    /// Removes and returns the call with this id. If there is none, the result goes to `out` as a
    /// note.
    pub fn take(
        &mut self,
        id: &Value,
        (source, output): (Source, &Message),
        out: &mut Vec<Decoded>,
    ) -> Option<OpenCall> {
        let at = self.0.iter().position(|call| *id == call.id);
        // A copied result needs no note, since the journal has the original with its call.
        if at.is_none() && source.copy_of.is_none() {
            out.push(source.event(wording::orphan_result(output.clone())));
        }
        at.map(|at| self.0.remove(at))
    }

    /// Gives up waiting, and emits each open call with a missing result.
    pub fn close(&mut self, tools: impl Fn(&OpenCall) -> Vec<Tool>, out: &mut Vec<Decoded>) {
        for call in self.0.drain(..) {
            call.finish(tools(&call), &Outcome::missing(), out);
        }
    }
}

/// The commands that have outlived their calls, by the ids that their harness gave them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Background(Vec<BackgroundCommand>);

#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "StoredCommand", from = "StoredCommand")]
struct BackgroundCommand {
    id: String,
    command: String,
    /// The call that started the command.
    call: Key,
}

/// A saved read position holds each [`BackgroundCommand`] as a list of its fields.
type StoredCommand = (String, String, Key);

impl From<StoredCommand> for BackgroundCommand {
    fn from((id, command, call): StoredCommand) -> Self {
        Self { id, command, call }
    }
}

impl From<BackgroundCommand> for StoredCommand {
    fn from(running: BackgroundCommand) -> Self {
        (running.id, running.command, running.call)
    }
}

impl Background {
    pub fn start(&mut self, id: &str, command: &str, call: Key) {
        self.0.push(BackgroundCommand { id: id.to_owned(), command: command.to_owned(), call });
    }

    pub fn end(&mut self, id: &str) {
        self.0.retain(|running| running.id != id);
    }

    pub fn commands(&self) -> Vec<String> {
        self.0.iter().map(|running| running.command.clone()).collect()
    }

    /// Notes that the commands have stopped, because their harness has gone.
    pub fn close(&mut self, out: &mut Vec<Decoded>) {
        if let Some(last) = self.0.last() {
            let note = wording::stopped(&self.commands());
            out.push(Decoded::StandIn(Found::new(last.call.part("stopped"), note, None)));
        }
        self.0.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_of_background_commands_is_pinned() {
        let stored = r#"[["1","sleep 9",7]]"#;
        let background: Background = serde_json::from_str(stored).unwrap();
        assert_eq!(background.commands(), ["sleep 9"]);
        assert_eq!(serde_json::to_string(&background).unwrap(), stored);
    }
}
