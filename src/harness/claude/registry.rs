//! Claude Code's list of its running processes, with the session that each is in.

use std::path::{Path, PathBuf};

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use serde::Deserialize;
use serde_json::Value;

use super::rewind_menu::{RewindMenu, Typed};
use super::{settings, storage};
use crate::harness::jsonl::last_lines;
use crate::harness::{
    Holder, Instance, KeysToAppend, Monitor, Native, Reported, Tracker, entries, processes,
};
use crate::platform::environment::Environment;
use crate::terminal::Input;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    pid: u32,
    session_id: String,
    cwd: Option<PathBuf>,
    proc_start: Option<String>,
    status: Option<String>,
    waiting_for: Option<String>,
    /// These three are in milliseconds since 1970.
    started_at: Option<i64>,
    session_since: Option<i64>,
    status_updated_at: Option<i64>,
}

impl Entry {
    /// A killed process leaves its entry behind, and its id may be in use again.
    fn of_live_process(path: &Path) -> Option<Self> {
        let entry: Self = serde_json::from_slice(&std::fs::read(path).ok()?).ok()?;
        let is_its_own =
            entry.proc_start.as_ref().and_then(|start| has_started_at(entry.pid, start));
        (processes::is_alive(entry.pid) && is_its_own != Some(false)).then_some(entry)
    }

    /// In its session.
    fn last_typed(&self, env: &Environment) -> Typed {
        let history = last_lines(&storage::home(env).join("history.jsonl"), 64 << 10);
        let mut entries = history.iter().rev().filter_map(|line| serde_json::from_str(line).ok());
        let last =
            entries.find(|it: &Value| it["sessionId"] == self.session_id).unwrap_or_default();
        let command = last["display"].as_str().and_then(|typed| typed.split_whitespace().next());
        Typed { first_word: command.unwrap_or_default().to_owned(), at: last["timestamp"].as_u64() }
    }

    fn said(&self) -> Option<Reported> {
        Some(match (self.status.as_deref()?, self.waiting_for.as_deref()) {
            ("busy", _) => Reported::Busy,
            ("waiting", Some("dialog open")) => Reported::InDialog,
            ("waiting", _) => Reported::Asking,
            _ => Reported::Idle,
        })
    }
}

/// Claude notes the start in Linux's ticks, or else as `ps -o lstart` prints it in UTC.
fn has_started_at(pid: u32, noted: &str) -> Option<bool> {
    if let Ok(ticks) = noted.parse::<u64>() {
        return Some(processes::start_ticks(pid)? == ticks);
    }
    let noted = DateTime::strptime("%a %b %e %H:%M:%S %Y", noted.trim()).ok()?;
    let noted = TimeZone::UTC.to_timestamp(noted).ok()?.as_second();
    let actual = Timestamp::try_from(processes::describe(pid)?.started).ok()?.as_second();
    (actual > 0).then_some(actual.abs_diff(noted) <= 2)
}

fn folder(env: &Environment) -> PathBuf {
    storage::home(env).join("sessions")
}

/// The running programs that are in the session `id`.
fn entries_in(env: &Environment, id: &str) -> impl Iterator<Item = Entry> {
    entries(folder(env))
        .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
        .filter_map(|path| Entry::of_live_process(&path))
        .filter(move |entry| entry.session_id == id)
}

pub fn holder(env: &Environment, id: &str) -> Option<Holder> {
    let entry = entries_in(env, id).next()?;
    Some(Holder { who: format!("claude (process {})", entry.pid), said: entry.said() })
}

pub fn instances(env: &Environment, id: &str) -> Vec<Instance> {
    let time = |milliseconds: Option<i64>| Timestamp::from_millisecond(milliseconds?).ok();
    let instance = |entry: Entry| Instance {
        pid: entry.pid,
        opened_at: time(entry.session_since.or(entry.started_at)).unwrap_or_default(),
        idle_since: match entry.said() {
            Some(Reported::Idle) => time(entry.status_updated_at),
            _ => None,
        },
    };
    entries_in(env, id).map(instance).collect()
}

/// The session that the process is in, if it is a Claude.
pub fn session_of(env: &Environment, pid: u32) -> Option<String> {
    Entry::of_live_process(&folder(env).join(format!("{pid}.json"))).map(|entry| entry.session_id)
}

pub struct RegistryTracker {
    env: Environment,
    args: Vec<String>,
    root: u32,
    entry: Option<PathBuf>,
    rewind_menu: RewindMenu,
}

impl RegistryTracker {
    pub fn new(env: &Environment, args: &[String], root: u32) -> Self {
        Self {
            env: env.clone(),
            args: args.to_vec(),
            root,
            entry: None,
            rewind_menu: RewindMenu::default(),
        }
    }

    fn entry(&mut self) -> Option<Entry> {
        // The first entry found stays: a later one belongs to a Claude that this one started.
        if self.entry.is_none() {
            let path_of = |pid| folder(&self.env).join(format!("{pid}.json"));
            let mut paths = processes::family(self.root, 3).into_iter().map(path_of);
            self.entry = paths.find(|path| Entry::of_live_process(path).is_some());
        }
        Entry::of_live_process(self.entry.as_ref()?)
    }
}

impl Monitor for RegistryTracker {
    fn said(&mut self) -> Option<Reported> {
        let said = self.entry()?.said();
        self.rewind_menu.hear(said == Some(Reported::InDialog));
        said
    }

    fn see_key(&mut self, input: Input) {
        let Some(entry) = self.entry() else { return };

        self.rewind_menu.see_key(input, || entry.last_typed(&self.env));
    }

    fn take_rewind(&mut self) -> bool {
        self.rewind_menu.take_use()
    }

    fn has_unsaved_mode(&mut self) -> bool {
        self.entry().is_some_and(|entry| entry.last_typed(&self.env).first_word == "/plan")
    }

    fn may_run_commands(&mut self) -> bool {
        self.entry().is_none_or(|entry| entry.status.as_deref() != Some("idle"))
    }

    fn folder(&mut self, native_id: &str) -> Option<PathBuf> {
        self.entry().filter(|entry| entry.session_id == native_id)?.cwd
    }

    fn clears_on_double_escape(&self) -> bool {
        !settings::has_vim_mode(&self.env, &self.args)
    }

    fn keys_to_append(&self) -> Option<KeysToAppend> {
        settings::has_vim_mode(&self.env, &self.args)
            .then_some(KeysToAppend { keys: "A", characters: 1 })
    }
}

impl Tracker for RegistryTracker {
    fn current(&mut self) -> Option<Native> {
        let Entry { session_id: id, cwd, .. } = self.entry()?;
        uuid::Uuid::try_parse(&id).ok()?;
        let path = storage::path_for(&self.env, cwd.as_ref().unwrap_or(&self.env.cwd), &id);
        Some(Native { id, path })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_as_macos_has_it_tells_a_process_from_an_earlier_one_with_its_id() {
        let pid = std::process::id();
        let mut ps = std::process::Command::new("ps");
        let own = ps
            .args(["-o", "lstart=", "-p", &pid.to_string()])
            .envs([("LC_ALL", "C"), ("TZ", "UTC")]);
        assert_eq!(
            has_started_at(pid, str::from_utf8(&own.output().unwrap().stdout).unwrap()),
            Some(true)
        );
        assert_eq!(has_started_at(pid, "Thu Jan  1 10:00:00 2026"), Some(false));
        assert_eq!(has_started_at(pid, "some day"), None);
    }
}
