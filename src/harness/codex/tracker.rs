//! Tells which thread a running Codex is in, from the rollouts and locks that it has open.
//!
//! Only those open for writing count, since it reads other threads' rollouts as it starts. It
//! keeps the threads that the user has left open too. So the current one is the one that
//! most recently appeared or began a turn.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::records::Meta;
use super::{storage, writer_lock};
use crate::harness::{Native, Tracker, processes};
use crate::platform::environment::Environment;

/// A subagent's or a fork's rollout follows its lock within this time; that of `/new` does not.
const ROLLOUT_DELAY: Duration = Duration::from_millis(700);
/// A fork that is a copy is written line by line, with no mark at its end.
const COPY_PAUSE: Duration = Duration::from_millis(300);
const LONGEST_COPY: Duration = Duration::from_secs(5);

pub struct OpenFileTracker {
    env: Environment,
    root: u32,
    codex: Option<u32>,
    /// The user's rollouts with their lengths; `None` for any other.
    rollouts: HashMap<PathBuf, Option<u64>>,
    /// Locks without a rollout: since when, or `None` once that has been acted on.
    bare_locks: HashMap<String, Option<Instant>>,
    current: Native,
}

impl OpenFileTracker {
    pub fn new(env: &Environment, native: &Native, root: u32) -> Self {
        Self {
            env: env.clone(),
            root,
            codex: None,
            rollouts: HashMap::new(),
            bare_locks: HashMap::from([(native.id.clone(), None)]),
            current: native.clone(),
        }
    }

    /// The first process with a rollout open stays: a later one is a Codex that this one started.
    fn open_files(&mut self) -> Vec<PathBuf> {
        self.codex = self.codex.or_else(|| process_in_thread(self.root));
        self.codex.map(processes::written_files).unwrap_or_default()
    }

    fn see_rollout(&mut self, path: &Path, id: &str) {
        let mut length = length_of(path);
        let is_in_use = match self.rollouts.get(path) {
            Some(Some(before)) => length > *before && begins_turn(path, *before),
            Some(None) => return,
            None => match Meta::of_file(path) {
                Some(meta) if meta.is_the_users() => {
                    let is_copy = meta.forked_from_id.is_some() && meta.history_base.is_none();
                    if is_copy && id != self.current.id {
                        length = await_copy(path);
                    }
                    true
                }
                Some(_) => {
                    self.bare_locks.insert(id.to_owned(), None);
                    self.rollouts.insert(path.to_owned(), None);
                    return;
                }
                None => return,
            },
        };
        self.bare_locks.insert(id.to_owned(), None);
        self.rollouts.insert(path.to_owned(), Some(length));
        if is_in_use {
            self.current = Native { id: id.to_owned(), path: path.to_owned() };
        }
    }

    fn see_lock(&mut self, id: &str) {
        let since = self.bare_locks.entry(id.to_owned()).or_insert_with(|| Some(Instant::now()));
        let is_gone = self.codex.is_some_and(|codex| !processes::is_alive(codex));
        if since.take_if(|since| is_gone || since.elapsed() >= ROLLOUT_DELAY).is_some()
            && storage::locate(&self.env, id, None).is_none()
        {
            self.current = Native {
                id: id.to_owned(),
                path: storage::home(&self.env).join("sessions").join(id),
            };
        }
    }
}

impl Tracker for OpenFileTracker {
    fn current(&mut self) -> Option<Native> {
        let open = self.open_files();
        let known: Vec<PathBuf> =
            self.rollouts.keys().filter(|path| !open.contains(path)).cloned().collect();
        for path in known.iter().chain(&open) {
            if let Some(id) = storage::thread_id_in(path) {
                self.see_rollout(path, id);
            }
        }
        let locks = open.iter().filter(|path| {
            path.parent().is_some_and(|folder| folder.ends_with(writer_lock::FOLDER))
        });
        let locked = locks.filter_map(|path| path.file_name()?.to_str()?.strip_suffix(".lock"));
        for id in locked.filter(|id| uuid::Uuid::try_parse(id).is_ok()) {
            self.see_lock(id);
        }
        Some(self.current.clone())
    }
}

/// The first process from `root` down that has a rollout open.
pub fn process_in_thread(root: u32) -> Option<u32> {
    let is_rollout = |path: &PathBuf| storage::thread_id_in(path).is_some();
    let has_rollout = |&pid: &u32| processes::written_files(pid).iter().any(is_rollout);
    processes::family(root, 4).into_iter().find(has_rollout)
}

fn length_of(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

/// Returns its length once it has stopped growing. Half of a fork would pass for a rewind.
fn await_copy(path: &Path) -> u64 {
    let deadline = Instant::now() + LONGEST_COPY;
    loop {
        let before = length_of(path);
        std::thread::sleep(COPY_PAUSE);
        if length_of(path) == before || Instant::now() > deadline {
            return before;
        }
    }
}

fn begins_turn(path: &Path, from: u64) -> bool {
    let mut added = Vec::new();
    let read = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(from))?;
        file.take(1 << 20).read_to_end(&mut added)
    });
    read.is_ok() && memchr::memmem::find(&added, b"\"type\":\"task_started\"").is_some()
}
