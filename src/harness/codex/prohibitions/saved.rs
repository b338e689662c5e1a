//! The permissions that a thread has saved.
//!
//! Codex saves the name of a thread's permission profile, and refuses to resume the thread where no
//! such profile is defined. tandem's profile is defined for one launch only. So when that has ended,
//! every thread that names the profile gets its last settings appended once more, without it.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{AS_CONFIGURED, PROFILE};
use crate::conversation::Key;
use crate::harness::codex::{storage, writer_lock};
use crate::harness::jsonl::{bounded_value, ends_in_newline, for_each_batch, push_line};
use crate::harness::{Lock, entries, native_time, processes};
use crate::platform::environment::Environment;
use crate::platform::private;

const RECORD: &str = "thread_settings_applied";
const ACTIVE: &str = "active_permission_profile";
/// A Codex that has just ended may take this long to let go of its threads.
const TIME_TO_LET_GO: Duration = Duration::from_millis(500);

/// What is needed to append settings to a rollout.
#[derive(Default)]
struct Tail {
    /// The payload of the last record of settings.
    applied: Value,
    /// A legacy rollout has no ordinals.
    last_ordinal: Option<u64>,
}

impl Tail {
    fn of(rollout: &Path) -> Result<Self> {
        let mut tail = Self::default();
        let marker = format!(r#""type":"{RECORD}""#);
        for_each_batch(rollout, |lines| {
            let newest_first = || lines.iter().rev().map(|line| &*line.text);
            let candidates = newest_first().filter(|text| text.contains(&marker));
            let mut records = candidates.filter_map(bounded_value);
            if let Some(mut record) = records.find(|it| it["payload"]["type"] == RECORD) {
                tail.applied = record["payload"].take();
            }
            if let Some(last) = newest_first().find_map(bounded_value) {
                tail.last_ordinal = last["ordinal"].as_u64();
            }
            true
        })?;
        Ok(tail)
    }

    fn names_tandems_profile(&self) -> bool {
        is_tandems(&self.applied["thread_settings"][ACTIVE]["id"])
    }
}

fn is_tandems(profile: &Value) -> bool {
    profile.as_str().is_some_and(|name| name == PROFILE || name.ends_with(AS_CONFIGURED))
}

/// The settings that a thread was left with.
pub fn settings(rollout: &Path) -> Option<Value> {
    Tail::of(rollout).ok()?.applied.get_mut("thread_settings").map(Value::take)
}

/// The profile of the user's own that these settings name, or that tandem's profile extends.
pub fn users_profile(settings: &Value) -> Option<&str> {
    let active = &settings[ACTIVE];
    let name = if is_tandems(&active["id"]) { &active["extends"] } else { &active["id"] };
    name.as_str().filter(|name| !name.starts_with(':'))
}

/// When it is dropped, takes tandem's profile out of the threads that have changed in its lifetime.
/// Those include any that the user has made, forked or resumed in the interface.
pub struct Cleanup {
    env: Environment,
    /// An empty file that is as old as the launch, and stays until every thread is clean.
    marker: PathBuf,
    /// Tells other processes that the launch still runs.
    _lock: File,
}

impl Cleanup {
    pub fn from_now(env: &Environment) -> Result<Self> {
        let marker = markers(env).join(uuid::Uuid::new_v4().to_string());
        let lock = private::open_to_append(&marker)?;
        lock.lock().with_context(|| format!("cannot lock {}", marker.display()))?;
        Ok(Self { env: env.clone(), marker, _lock: lock })
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        clean_since(&self.env, &self.marker, Instant::now() + TIME_TO_LET_GO);
    }
}

fn markers(env: &Environment) -> PathBuf {
    let home = Key::of(storage::home(env).as_os_str().as_encoded_bytes());
    env.tandem_home().join(format!("run/codex-profiles-{home}"))
}

/// Cleans up after the launches whose tandem was killed, or that found a thread still open.
pub fn finish_cleanups(env: &Environment) {
    for marker in entries(markers(env)) {
        if File::open(&marker).is_ok_and(|file| file.try_lock_shared().is_ok()) {
            clean_since(env, &marker, Instant::now());
        }
    }
}

fn clean_since(env: &Environment, marker: &Path, deadline: Instant) {
    let changed_at = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    let Some(since) = changed_at(marker) else { return };
    let mut is_done = true;
    for rollout in storage::rollouts(&storage::home(env)) {
        if changed_at(&rollout) >= Some(since)
            && rollout.extension().is_some_and(|it| it == "jsonl")
        {
            match clean(env, &rollout, deadline) {
                Ok(is_clean) => is_done &= is_clean,
                Err(error) => tracing::warn!("cannot take a profile out of a thread: {error:#}"),
            }
        }
    }
    if is_done {
        // A marker that stays only has the threads looked at again.
        let _ = std::fs::remove_file(marker);
    }
}

/// False if the thread names tandem's profile, and is still open at the deadline.
fn clean(env: &Environment, rollout: &Path, deadline: Instant) -> Result<bool> {
    let id = storage::thread_id_in(rollout).context("a rollout's name has no id")?;
    loop {
        let length = rollout.metadata()?.len();
        let tail = Tail::of(rollout)?;
        if !tail.names_tandems_profile() {
            return Ok(true);
        }
        if let Lock::Taken(_lock) = writer_lock::take(env, id)?
            && processes::writers_of(rollout).is_empty()
            && rollout.metadata()?.len() == length
        {
            append_without_profile(rollout, tail)?;
            return Ok(true);
        }
        if Instant::now() >= deadline {
            return Ok(false);
        }
        std::thread::sleep(TIME_TO_LET_GO / 5);
    }
}

fn append_without_profile(rollout: &Path, mut tail: Tail) -> Result<()> {
    let settings = &mut tail.applied["thread_settings"];
    settings[ACTIVE] = users_profile(settings).map_or(Value::Null, |name| json!({ "id": name }));
    // A built-in profile limits no particular path, so the entries that do are tandem's.
    if settings[ACTIVE].is_null()
        && let Some(Value::Array(entries)) =
            settings.pointer_mut("/permission_profile/file_system/entries")
    {
        entries.retain(|entry| entry["path"]["type"] != "path" || entry["access"] == "write");
    }
    let mut record = json!({ "timestamp": native_time(Timestamp::now()) });
    if let Some(last) = tail.last_ordinal {
        record["ordinal"] = last.saturating_add(1).into();
    }
    record["type"] = "event_msg".into();
    record["tandem"] = "cleanup".into();
    record["payload"] = tail.applied;
    // Codex too ends a torn line before it appends.
    let mut line = if ends_in_newline(rollout) { Vec::new() } else { vec![b'\n'] };
    push_line(&mut line, &record)?;
    Ok(private::open_to_append(rollout)?.write_all(&line)?)
}
