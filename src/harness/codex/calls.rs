//! Matches Codex's calls with their outputs and screen items, so that each action appears once.
//!
//! An item says exactly what happened, and is preferred. The call and its output fill in what
//! left no item: plans, refused patches, and every command of a legacy rollout.
//!
//! A command leaves no item while it runs, and none ever if it fails at once in a way that Codex
//! blames on its sandbox. A script that prints only the command's output does not say which it was.
//! Its time does; see [`waiting`].

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::script::{NestedCall, nested_calls};
use super::tools::{self, Report, is_shell};
use super::waiting;
use crate::conversation::{Event, Message, Outcome, Tool, ToolUse};
use crate::harness::{Decoded, Found};

const OUTPUT_ELSEWHERE: &str =
    "[tandem] This ran in one script with the calls after it; their output is with the last.";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Calls {
    pub cwd: PathBuf,
    /// Whether this turn's commands leave an item when they exit.
    pub has_items: bool,
    open: Vec<Call>,
    /// Commands that outlived their call. Each is delivered when its item comes, or as it stands.
    running: Vec<Found>,
    /// Commands of this turn that were delivered unfinished.
    unfinished: Vec<String>,
    /// Those of any turn that are not known to have ended.
    pub background: Vec<String>,
    /// The last call that its output told all about, should an item still follow.
    told_by_output: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Call {
    /// The identity and time that its events get.
    template: Found,
    id: String,
    name: String,
    input: Value,
    items: Vec<Item>,
    /// Set while a script runs on in a cell, which `wait` calls read from.
    cell: Option<String>,
    printed: Vec<Message>,
    /// The longest that a script can have waited for calls that have left no item, once it is over.
    #[serde(skip)]
    time: Option<Duration>,
}

/// An item that came while the call was open.
#[derive(Serialize, Deserialize)]
struct Item {
    /// The name of the tool that it stands for.
    tool: String,
    command: Option<String>,
    /// Its events, if they wait for earlier commands of the script to be known.
    held: Vec<Found>,
    /// How long its command has run.
    #[serde(default)]
    time: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Completed,
    Failed,
    /// Codex did not run it at all.
    Refused,
    /// Interrupted, or still running when its turn ended.
    Unknown,
}

impl Call {
    pub fn new(template: Found, id: String, name: String, input: Value) -> Self {
        Self {
            template,
            id,
            name,
            input,
            items: Vec::new(),
            cell: None,
            printed: Vec::new(),
            time: None,
        }
    }

    fn source(&self) -> &str {
        self.input.as_str().unwrap_or_default()
    }

    /// Whether a command of this script, which has left no item, was over when its call returned.
    fn has_seen_end(&self, argument: Option<&Value>) -> bool {
        self.time.is_some_and(|time| time < waiting::of_call(self.source(), argument))
    }

    fn is_script(&self) -> bool {
        self.name == "exec" && self.input.is_string()
    }

    fn found(&self, place: (usize, usize), tool: Tool, outcome: Outcome) -> Found {
        let key = match place {
            (0, 0) => self.template.key,
            (call, file) => self.template.key.part(format_args!("{call}.{file}")),
        };
        Found { key, event: Event::Tool(ToolUse::new(tool, outcome)), ..self.template.clone() }
    }

    fn take_item(&mut self, nested: &NestedCall) -> Option<Item> {
        let command = nested.argument.as_ref().and_then(|argument| argument["cmd"].as_str());
        let matches = |item: &Item| {
            item.tool == nested.name && (command.is_none() || item.command.as_deref() == command)
        };
        let item = self.items.remove(self.items.iter().position(matches)?);
        if !waiting::may_overlap(self.source()) {
            let waited = item.time.min(waiting::of_call(self.source(), nested.argument.as_ref()));
            self.time = self.time.map(|time| time.saturating_sub(waited));
        }
        Some(item)
    }
}

fn command_of(found: &Found) -> Option<&str> {
    match &found.event {
        Event::Tool(ToolUse { tool: Tool::Shell { command, .. }, .. }) => Some(command),
        _ => None,
    }
}

impl Calls {
    pub fn start_turn(&mut self, has_items: bool) {
        self.has_items = has_items;
        self.unfinished.clear();
        self.told_by_output = None;
    }

    pub fn open(&mut self, call: Call) {
        self.open.push(call);
    }

    pub fn is_open(&self, id: &str) -> bool {
        self.open.iter().any(|call| call.id == id)
    }

    /// Whether the model is waiting for an output. It goes on beside a script that runs in a cell.
    pub fn awaits_output(&self) -> bool {
        self.open.iter().any(|call| call.cell.is_none())
    }

    /// Drops the call if an item has told all about it, so that its output need not be read.
    pub fn settle_by_item(&mut self, id: &str) -> bool {
        let is_told = |call: &Call| call.id == id && !call.is_script() && !call.items.is_empty();
        self.open.iter().position(is_told).map(|index| self.open.remove(index)).is_some()
    }

    /// Whether the command was delivered before it finished.
    pub fn was_unfinished(&mut self, command: &str) -> bool {
        if let Some(at) = self.background.iter().position(|known| known == command) {
            self.background.remove(at);
        }
        let index = self.unfinished.iter().position(|known| known == command);
        index.map(|index| self.unfinished.remove(index)).is_some()
    }

    /// Takes the events of the item `id`, which stands for a call of `tool` that took `time`.
    pub fn item(
        &mut self,
        id: &str,
        tool: &str,
        time: Duration,
        mut events: Vec<Found>,
        out: &mut Vec<Decoded>,
    ) {
        let command = events.first().and_then(command_of).map(str::to_owned);
        let is_direct = self.is_open(id);
        // A running script, whose commands are unknown, stands for any command.
        let awaited = |running: &Found| {
            command.is_some()
                && command_of(running).is_none_or(|known| Some(known) == command.as_deref())
        };
        if let Some(index) = self.running.iter().position(awaited).filter(|_| !is_direct) {
            let key = self.running.remove(index).key;
            events.iter_mut().for_each(|found| found.key = key);
        } else if !is_direct && self.told_by_output.as_deref() == Some(id) {
            return;
        } else if let Some(call) = self
            .open
            .iter_mut()
            .rfind(|call| if is_direct { call.id == id } else { call.is_script() })
        {
            let waits = !is_direct && !self.has_items;
            let held = if waits { std::mem::take(&mut events) } else { Vec::new() };
            call.items.push(Item { tool: tool.to_owned(), command, held, time });
        }
        out.extend(events.into_iter().map(Decoded::Event));
    }

    /// Gives back an output that has no call.
    pub fn output(
        &mut self,
        id: &str,
        parts: Vec<Message>,
        at: Option<Timestamp>,
        out: &mut Vec<Decoded>,
    ) -> Option<Message> {
        let Some(index) = self.open.iter().position(|call| call.id == id) else {
            return Some(tools::joined(parts));
        };
        let call = self.open.remove(index);
        let cell = call.input["cell_id"].as_str().filter(|_| call.name == "wait");
        let awaited =
            self.open.iter().position(|script| cell.is_some() && script.cell.as_deref() == cell);
        if let Some(script) = awaited {
            let script = self.open.remove(script);
            self.script_output(script, parts, at, out);
        } else if call.is_script() {
            self.script_output(call, parts, at, out);
        } else if !self.is_poll(&call.name, Some(&call.input)) {
            self.deliver(&call, 0, &call.name, &call.input, tools::joined(parts), None, out);
            self.told_by_output = Some(call.id);
        }
        None
    }

    /// Delivers the commands that still run as they stand.
    fn stop_waiting(&mut self, out: &mut Vec<Decoded>) {
        for found in self.running.drain(..) {
            self.unfinished.extend(command_of(&found).map(str::to_owned));
            self.background.extend(command_of(&found).map(str::to_owned));
            out.push(Decoded::Event(found));
        }
    }

    pub fn close(&mut self, out: &mut Vec<Decoded>) {
        for call in std::mem::take(&mut self.open) {
            if call.is_script() {
                self.finish_script(call, Ending::Unknown, out);
            } else if call.items.is_empty() && call.name != "wait" {
                for (file, tool) in
                    tools::decode_call(&call.name, &call.input, &self.cwd).into_iter().enumerate()
                {
                    out.push(Decoded::Event(call.found((0, file), tool, Outcome::missing())));
                }
            }
        }
        self.stop_waiting(out);
    }

    /// Only reads more of a command's output, all of which its item will have.
    fn is_poll(&self, name: &str, input: Option<&Value>) -> bool {
        let typed = input.and_then(|input| input["chars"].as_str()).unwrap_or_default();
        self.has_items && name == "write_stdin" && typed.is_empty()
    }

    fn script_output(
        &mut self,
        mut script: Call,
        mut parts: Vec<Message>,
        at: Option<Timestamp>,
        out: &mut Vec<Decoded>,
    ) {
        let mut status = String::new();
        if let Some(first) = parts.first_mut().filter(|first| first.text.starts_with("Script "))
            && let Some((header, body)) = first.text.split_once("Output:\n")
        {
            status = header.lines().next().unwrap_or_default().to_owned();
            script.time =
                match script.cell {
                    None => waiting::wall_time(header),
                    // The header has only the time of the last `wait`.
                    Some(_) => script.template.at.zip(at).and_then(|(start, end)| {
                        Duration::try_from(end.duration_since(start)).ok()
                    }),
                };
            first.text = body.to_owned();
            if first.text.is_empty() {
                parts.remove(0);
            }
        }
        script.printed.extend(parts);
        script.cell = status.strip_prefix("Script running with cell ID ").map(str::to_owned);
        match status.as_str() {
            _ if script.cell.is_some() => self.open.push(script),
            "Script completed" => self.finish_script(script, Ending::Completed, out),
            "Script failed" => self.finish_script(script, Ending::Failed, out),
            _ if script.printed.iter().any(|part| part.text.starts_with("unsupported")) => {
                self.finish_script(script, Ending::Refused, out);
            }
            _ => self.finish_script(script, Ending::Unknown, out),
        }
    }

    fn finish_script(&mut self, mut script: Call, ending: Ending, out: &mut Vec<Decoded>) {
        let nested = nested_calls(script.source());
        let saw_commands = script.items.iter().any(|item| item.command.is_some());
        let mut items: Vec<Option<Item>> =
            nested.iter().map(|call| script.take_item(call)).collect();
        let is_told = |call: &NestedCall| {
            self.is_poll(&call.name, call.argument.as_ref())
                || (call.argument.is_none() && is_shell(&call.name) && saw_commands)
        };
        let mut untold: Vec<usize> =
            (0..nested.len()).filter(|&at| items[at].is_none() && !is_told(&nested[at])).collect();
        // A script stops at the call that fails. Only items can tell which one that was.
        let all_leave_items =
            self.has_items && untold.iter().all(|&at| leaves_item(&nested[at].name));
        let is_stop_known = match ending {
            Ending::Completed => true,
            Ending::Failed => untold.len() <= 1 || all_leave_items,
            Ending::Unknown => untold.len() <= 1,
            Ending::Refused => false,
        };
        if ending != Ending::Completed && is_stop_known {
            untold.truncate(1);
        }
        let printed = std::mem::take(&mut script.printed);
        let is_translatable =
            is_stop_known && untold.iter().all(|&at| nested[at].argument.is_some());
        let keeps_script = nested.is_empty() || !is_translatable;
        let mut outputs = share_out(
            if keeps_script || untold.is_empty() { Vec::new() } else { printed.clone() },
            &nested,
            &untold,
            ending,
        );
        for (at, call) in nested.iter().enumerate() {
            out.extend(items[at].take().into_iter().flat_map(|item| item.held).map(Decoded::Event));
            if let Some(argument) =
                call.argument.as_ref().filter(|_| !keeps_script && untold.contains(&at))
            {
                let output = std::mem::take(&mut outputs[at]);
                self.deliver(&script, call.place, &call.name, argument, output, Some(ending), out);
            }
        }
        out.extend(script.items.drain(..).flat_map(|item| item.held).map(Decoded::Event));
        if keeps_script {
            let only_commands =
                !untold.is_empty() && untold.iter().all(|&at| is_shell(&nested[at].name));
            let tool =
                Tool::Other { name: script.name.clone(), input: json!({ "input": script.input }) };
            let outcome = match tools::joined(printed) {
                output if ending == Ending::Unknown && output.is_blank() => Outcome::missing(),
                output => Outcome::new(output, ending != Ending::Completed),
            };
            let found = script.found((0, 0), tool, outcome);
            let may_run_on = match ending {
                Ending::Completed => !script.has_seen_end(None),
                Ending::Unknown => true,
                Ending::Failed | Ending::Refused => false,
            };
            if self.has_items && only_commands && may_run_on {
                self.running.push(found);
            } else {
                out.push(Decoded::Event(found));
            }
        }
    }

    /// Delivers a call that left no item. `ending` is that of the script it was in.
    #[allow(clippy::too_many_arguments, reason = "a nested call has no record of its own")]
    fn deliver(
        &mut self,
        call: &Call,
        place: usize,
        name: &str,
        input: &Value,
        output: Message,
        ending: Option<Ending>,
        out: &mut Vec<Decoded>,
    ) {
        let is_refused = ending == Some(Ending::Failed);
        let report = tools::unwrap_output(output);
        // With no items, a command's end shows only when the model reads the last of its output.
        match &report {
            _ if self.has_items || call.template.copy_of.is_some() => {}
            Report::Running(_) => self.background.extend(input["cmd"].as_str().map(Into::into)),
            Report::Exited(_) if name == "write_stdin" => drop(self.background.pop()),
            _ => {}
        }
        let (outcome, runs_on) = match report {
            Report::Exited(outcome) if !is_refused => (outcome, false),
            Report::Exited(outcome) => (Outcome { failed: true, ..outcome }, false),
            Report::Running(output) => (tools::unfinished(output), is_shell(name)),
            Report::Bare(output) if ending == Some(Ending::Unknown) && output.is_blank() => {
                (Outcome::missing(), is_shell(name))
            }
            Report::Bare(output)
                if is_shell(name) && self.has_items && ending.is_some() && !is_refused =>
            {
                if ending == Some(Ending::Completed) && call.has_seen_end(Some(input)) {
                    (Outcome::new(output, true), false)
                } else {
                    (tools::unfinished(output), true)
                }
            }
            Report::Bare(output) => {
                let failed = match ending {
                    Some(ending) => {
                        ending != Ending::Completed || (self.has_items && name == "apply_patch")
                    }
                    None if name == "apply_patch" => !output.text.starts_with("Success"),
                    None => is_shell(name) && call.template.copy_of.is_none(),
                };
                (Outcome::new(output, failed), false)
            }
        };
        for (file, tool) in tools::decode_call(name, input, &self.cwd).into_iter().enumerate() {
            let found = call.found((place, file), tool, outcome.clone());
            if runs_on && self.has_items {
                self.running.push(found);
            } else {
                out.push(Decoded::Event(found));
            }
        }
    }
}

fn leaves_item(name: &str) -> bool {
    is_shell(name) || name == "apply_patch" || name.starts_with("mcp__")
}

/// What a script printed, for each of its calls: one part each if the numbers agree.
fn share_out(
    printed: Vec<Message>,
    nested: &[NestedCall],
    untold: &[usize],
    ending: Ending,
) -> Vec<Message> {
    if printed.len() == nested.len() && ending == Ending::Completed {
        return printed;
    }
    let mut outputs = vec![Message::new(OUTPUT_ELSEWHERE); nested.len()];
    if let Some(&last) = untold.last() {
        outputs[last] = tools::joined(printed);
    }
    outputs
}
