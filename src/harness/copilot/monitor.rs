//! Follows a running Copilot through its list of open sessions, and their locks.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::storage;
use crate::harness::jsonl::last_lines;
use crate::harness::setup::read_json;
use crate::harness::{Monitor, Native, Reported, StartMonitors, Tracker, processes};
use crate::platform::environment::Environment;
use crate::terminal::Input;

/// In its terminal's title. It still counts as working then.
const ONLY_COMMANDS_RUN: &str = " - Waiting for background shells - ";
const QUESTIONS: [&str; 2] = ["ask_user", "exit_plan_mode"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    opened_at: Timestamp,
    working: bool,
}

#[derive(Clone)]
struct Sessions {
    env: Environment,
    pid: u32,
    launched_at: Timestamp,
    current: Native,
    /// Whether each of its own was working, when last seen.
    known: HashMap<String, bool>,
    only_runs_commands: bool,
    /// It asks whether to trust the folder, before anything else.
    may_ask_for_trust: bool,
}

pub fn start(env: &Environment, native: &Native) -> StartMonitors {
    let config = read_json(&storage::home(env).join("config.json"));
    let mut trusted =
        config["trustedFolders"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let sessions = Sessions {
        may_ask_for_trust: !trusted.any(|folder| env.cwd.starts_with(folder))
            && env.get("COPILOT_ALLOW_ALL").is_none_or(|value| value != "true"),
        env: env.clone(),
        pid: 0,
        launched_at: Timestamp::now(),
        current: native.clone(),
        known: HashMap::from([(native.id.clone(), false)]),
        only_runs_commands: false,
    };
    Box::new(move |pid| {
        let sessions = Sessions { pid, ..sessions };
        (Box::new(sessions.clone()), Box::new(sessions))
    })
}

impl Sessions {
    /// Those that this Copilot has open. The list is shared by all, and outlives a kill.
    fn own(&self) -> HashMap<String, Entry> {
        let list = std::fs::read(storage::home(&self.env).join("open-sessions-state.json"));
        let mut all: HashMap<String, Entry> =
            list.ok().and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default();
        let is_ours = |pid| processes::family(self.pid, 2).contains(&pid);
        all.retain(|id, entry| {
            entry.opened_at >= self.launched_at
                && (self.known.contains_key(id)
                    || storage::holders(&storage::session(&self.env, id)).any(is_ours))
        });
        all
    }

    /// The user is in the one that it has last locked, or begun to work in.
    fn look(&mut self) -> HashMap<String, Entry> {
        let own = self.own();
        for (id, &Entry { working, .. }) in &own {
            let before = self.known.insert(id.clone(), working);
            if before.is_none_or(|was_working| working && !was_working) && *id != self.current.id {
                self.current = storage::session(&self.env, id);
            }
        }
        own
    }
}

/// Whether its last events leave a request for a permission, or a question, open.
fn is_asking(events: &Path) -> bool {
    let mut open = Vec::new();
    for event in last_lines(events, 64 << 10)
        .iter()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
    {
        let data = &event["data"];
        match event["type"].as_str().unwrap_or_default() {
            "permission.requested" => open.push(data["requestId"].clone()),
            "tool.execution_start" if QUESTIONS.iter().any(|it| data["toolName"] == *it) => {
                open.push(data["toolCallId"].clone())
            }
            "permission.completed" => open.retain(|id| *id != data["requestId"]),
            "tool.execution_complete" => open.retain(|id| *id != data["toolCallId"]),
            "abort" | "session.resume" => open.clear(),
            _ => {}
        }
    }
    !open.is_empty()
}

/// Whether its last events show a subagent at work, or a new attempt after its last failure.
fn has_work_under_way(events: &Path) -> bool {
    let mut subagents = HashSet::new();
    let mut tries_again = false;
    for line in last_lines(events, 64 << 10) {
        let Ok(event) = serde_json::from_str::<Value>(&line) else { continue };
        match (event["type"].as_str().unwrap_or_default(), event["agentId"].as_str()) {
            ("subagent.completed" | "subagent.failed" | "session.error", Some(id)) => {
                subagents.remove(id);
            }
            ("assistant.turn_start" | "tool.execution_start", Some(id)) => {
                subagents.insert(id.to_owned());
            }
            ("abort" | "session.resume", None) => subagents.clear(),
            ("session.error", None) => tries_again = false,
            ("session.info", None) => {
                tries_again |= event["data"]["infoType"] == "auto_mode_switch"
            }
            _ => {}
        }
    }
    tries_again || !subagents.is_empty()
}

impl Monitor for Sessions {
    fn see_title(&mut self, title: &str) {
        self.only_runs_commands = title.contains(ONLY_COMMANDS_RUN);
    }

    fn see_key(&mut self, input: Input) {
        self.may_ask_for_trust &= input != Input::Enter;
    }

    /// The question of trust has three answers, and the number of one needs no Enter.
    fn see_numbered_answer(&mut self, number: u8) {
        self.may_ask_for_trust &= number > 3;
    }

    /// The list lags behind the events, so it cannot prove it idle.
    fn said(&mut self) -> Option<Reported> {
        let own = self.look();
        let is_working = |(id, entry): (&String, &Entry)| {
            entry.working && !(self.only_runs_commands && *id == self.current.id)
        };
        let is_working = own.iter().any(is_working);
        is_working
            .then(|| if is_asking(&self.current.path) { Reported::Asking } else { Reported::Busy })
    }

    fn works_on(&mut self) -> bool {
        let mut working = self.own().into_iter().filter(|(_, entry)| entry.working);
        working.any(|(id, _)| id != self.current.id || has_work_under_way(&self.current.path))
    }

    fn has_started(&mut self) -> bool {
        !self.may_ask_for_trust && !self.own().is_empty()
    }

    fn clears_on_double_escape(&self) -> bool {
        true
    }
}

impl Tracker for Sessions {
    fn current(&mut self) -> Option<Native> {
        self.look();
        Some(self.current.clone())
    }
}
