//! What the harnesses with only the four usual tools have in common: running, reading, writing and
//! editing.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::wording::{self, quoted};
use crate::conversation::{Event, Hunk, Key, Message, Outcome, PlanStep, Tool, ToolUse};
use crate::harness::{Decoded, Found};

const PLAN: &str = "update_plan";

pub enum Basic<'a> {
    Shell(String),
    Read { path: &'a str, first_line: Option<u64>, line_count: Option<u64> },
    Write { path: &'a str, content: &'a str },
    Edit { path: &'a str, hunk: &'a Hunk, old: String, new: String },
    Other { name: &'a str, input: Value },
}

/// One call, or several where those tools do less at a time.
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
                let (old, new) = (hunk.old_lines().join("\n"), hunk.new_lines().join("\n"));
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
    let afterwords =
        uses.iter_mut().filter_map(|used| take_afterword(&used.tool, &mut used.outcome));
    // Each of them has the whole call's result.
    let afterword = afterwords.last();
    uses.into_iter().map(Event::Tool).chain(afterword).collect()
}

/// A call that is none of the four.
pub fn other(name: &str, input: &Value) -> Tool {
    match Vec::<PlanStep>::deserialize(&input["steps"]) {
        Ok(steps) if name == PLAN => Tool::Plan { steps },
        _ if input.is_object() => Tool::Other { name: name.to_owned(), input: input.clone() },
        _ => Tool::Other { name: name.to_owned(), input: json!({ "input": input }) },
    }
}

/// A recorded diff has whole lines with their numbers, but need not say what the call said.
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

/// The id of a delivered call, from one that was minted for it: nine letters and digits. Mistral's
/// models take no other, and some harnesses keep only the start of a longer one for them.
pub fn id(minted: &str) -> String {
    const ALPHABET: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let hash = blake3::hash(minted.as_bytes());
    let character = |byte: &u8| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()]);
    hash.as_bytes().iter().take(9).map(character).collect()
}

pub fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// Takes out of a successful edit's result whatever follows the harness's own report, such as a
/// hook's words or a compiler's errors. Other harnesses word such a result themselves, and would
/// lose that.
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
    /// A patch gives one use for each of its files.
    pub fn finish(&self, tools: Vec<Tool>, outcome: &Outcome, out: &mut Vec<Decoded>) {
        let uses = tools.into_iter().map(|tool| ToolUse { tool, outcome: outcome.clone() });
        for (nth, event) in events_of(uses.collect(), self.source.copy_of).into_iter().enumerate() {
            out.push(self.source.part(nth).event(event));
        }
    }
}

/// The calls that wait for their results.
#[derive(Default, Serialize, Deserialize)]
pub struct OpenCalls(pub Vec<OpenCall>);

impl OpenCalls {
    /// The call that a result belongs to. With none, the result is told as a note.
    pub fn take(
        &mut self,
        id: &Value,
        (source, output): (Source, &Message),
        out: &mut Vec<Decoded>,
    ) -> Option<OpenCall> {
        let at = self.0.iter().position(|call| *id == call.id);
        // A copy's original has its result.
        if at.is_none() && source.copy_of.is_none() {
            out.push(source.event(wording::orphan_result(output.clone())));
        }
        at.map(|at| self.0.remove(at))
    }

    pub fn close(&mut self, tools: impl Fn(&OpenCall) -> Vec<Tool>, out: &mut Vec<Decoded>) {
        self.0.drain(..).for_each(|call| call.finish(tools(&call), &Outcome::missing(), out));
    }
}

/// The commands that have outlived their calls, by the ids that their harness gave them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Background(Vec<(String, String, Key)>);

impl Background {
    pub fn start(&mut self, id: &str, command: &str, call: Key) {
        self.0.push((id.to_owned(), command.to_owned(), call));
    }

    pub fn end(&mut self, id: &str) {
        self.0.retain(|(known, ..)| known != id);
    }

    pub fn commands(&self) -> Vec<String> {
        self.0.iter().map(|(_, command, _)| command.clone()).collect()
    }

    /// Their harness has gone.
    pub fn close(&mut self, out: &mut Vec<Decoded>) {
        let note = wording::stopped(&self.commands());
        let last = std::mem::take(&mut self.0).pop();
        out.extend(
            last.map(|(.., call)| Decoded::StandIn(Found::new(call.part("stopped"), note, None))),
        );
    }
}
