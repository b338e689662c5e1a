//! Keeps a session in sync, on a thread of its own, while one of its harnesses runs.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow};

use super::{Goal, Lease, Targets, follow, sync};
use crate::harness::{Native, Tracker};
use crate::participant::Participant;
use crate::platform::processes;
use crate::problem::Problem;
use crate::sync::Engine;

pub const THREAD_NAME: &str = "sync";

/// The time between looks at the transcripts' sizes, which cost next to nothing.
const TICK: Duration = Duration::from_millis(150);
/// Only input takes a harness to another native session, so tandem looks for a move for this long
/// after a key.
const AFTER_INPUT: Duration = Duration::from_secs(4);
const RETRY_WHILE_HELD: Duration = Duration::from_secs(1);
const RETRY_AFTER_FAILURE: Duration = Duration::from_secs(15);

/// The session that a running harness is in, with the lease that says so.
pub struct Watched {
    pub session: String,
    pub participant: Participant,
    pub native: Native,
    pub lease: Lease,
}

pub struct News {
    /// The session that the harness is in now.
    pub session: String,
    /// Why the sync failed.
    pub trouble: Option<String>,
}

pub type AfterSync = Box<dyn FnMut(&Engine, News) + Send>;

pub struct Watcher {
    signals: Sender<Signal>,
    last_input: Option<Instant>,
    thread: JoinHandle<Watched>,
}

enum Signal {
    Started(Box<dyn Tracker>),
    Typed,
}

impl Watcher {
    /// `after_sync` runs on the watcher's thread after each sync.
    pub fn start(
        engine: &Engine,
        watched: Watched,
        targets: Targets,
        after_sync: AfterSync,
    ) -> Result<Self> {
        let (signals, received) = channel();
        let state = Watching {
            engine: engine.reopen()?,
            watched,
            targets,
            after_sync,
            tracker: None,
            attentive_until: Instant::now(),
            files: Vec::new(),
            due: Some(Instant::now()),
        };
        let thread = std::thread::Builder::new()
            .name(THREAD_NAME.to_owned())
            .spawn(move || state.run(&received));
        Ok(Self { signals, last_input: None, thread: thread.context("cannot start a thread")? })
    }

    /// Call once the harness has ended. It may have moved to another session.
    pub fn stop(self) -> Result<Watched> {
        drop(self.signals);
        self.thread.join().map_err(|_| {
            anyhow!(
                Problem::failed("syncing stopped unexpectedly").advise("`tandem sync` catches up")
            )
        })
    }

    /// Follows the harness from one native session to the next.
    pub fn track(&self, tracker: Box<dyn Tracker>) {
        let _ = self.signals.send(Signal::Started(tracker));
    }

    /// Call on any input: it may take the harness to another native session.
    pub fn expect_move(&mut self) {
        if self.last_input.is_none_or(|last| last.elapsed() > TICK) {
            self.last_input = Some(Instant::now());
            let _ = self.signals.send(Signal::Typed);
        }
    }
}

struct Watching {
    engine: Engine,
    watched: Watched,
    targets: Targets,
    after_sync: AfterSync,
    tracker: Option<Box<dyn Tracker>>,
    attentive_until: Instant,
    /// The transcripts as they were just before the last sync.
    files: Vec<(PathBuf, Option<(u64, SystemTime)>)>,
    /// When to sync even if none of them changes.
    due: Option<Instant>,
}

/// A file's size and time. An empty file counts as none: merely reading a database can leave an
/// empty log beside it.
fn state_of(path: &Path) -> Option<(u64, SystemTime)> {
    let file = path.metadata().ok().filter(|file| file.len() > 0)?;
    Some((file.len(), file.modified().ok()?))
}

impl Watching {
    fn run(mut self, signals: &Receiver<Signal>) -> Watched {
        processes::lower_thread_priority();
        let mut next_tick = Instant::now();
        loop {
            match signals.recv_timeout(next_tick.saturating_duration_since(Instant::now())) {
                Ok(Signal::Started(tracker)) => self.tracker = Some(tracker),
                Ok(Signal::Typed) => self.attentive_until = Instant::now() + AFTER_INPUT,
                Err(RecvTimeoutError::Timeout) => {
                    self.tick();
                    next_tick = Instant::now() + TICK;
                }
                Err(RecvTimeoutError::Disconnected) => {
                    let _ = self.follow_user();
                    return self.watched;
                }
            }
        }
    }

    /// Whatever fails here is tried again, and reported by the sync after the run.
    fn tick(&mut self) {
        let synced = match self.is_sync_due() {
            Ok(false) => return,
            Ok(true) => self.sync(),
            Err(error) => Err(error),
        };
        if synced.is_err() {
            self.due = None;
        }
        let trouble = synced.unwrap_or_else(|error| Some(format!("{error:#}")));
        if trouble.is_some() {
            self.due.get_or_insert(Instant::now() + RETRY_AFTER_FAILURE);
        }
        (self.after_sync)(&self.engine, News { session: self.watched.session.clone(), trouble });
    }

    fn is_sync_due(&mut self) -> Result<bool> {
        let now = Instant::now();
        let has_changed = self.files.iter().any(|(path, state)| state_of(path) != *state);
        let has_moved = (has_changed || now < self.attentive_until) && self.follow_user()?;
        Ok(has_changed || has_moved || self.due.is_some_and(|due| due <= now))
    }

    /// Returns what went wrong for a part of the session.
    fn sync(&mut self) -> Result<Option<String>> {
        let now = Instant::now();
        self.due = None;
        self.files =
            self.transcripts()?.into_iter().map(|path| (path.clone(), state_of(&path))).collect();
        // A long catch-up comes back here between batches, so that leaving is never held up.
        let goal = Goal { targets: self.targets, batches: Some(4), ..Goal::default() };
        let report = sync(&self.engine, &self.watched.session, goal)?;
        let is_held_up = |to: &super::Delivered| {
            to.waits_for.is_some() && to.participant != self.watched.participant.name()
        };
        let trouble = report.problems().next();
        // A failure counts as work, so a short run is no reason to come back at once.
        if report.did_work && (trouble.is_none() || report.is_cut_short) {
            self.due = Some(now);
            return Ok(trouble);
        }
        if report.deliveries.iter().any(is_held_up) {
            self.due = Some(now + RETRY_WHILE_HELD);
        }
        // SQLite and the allocator would keep a catch-up's memory for as long as the harness runs.
        self.engine.store().release_memory()?;
        Ok(trouble)
    }

    fn transcripts(&self) -> Result<Vec<PathBuf>> {
        let store = self.engine.store();
        let replicas =
            store.current_replicas(store.session(&self.watched.session)?.conversation)?;
        let mut paths = self.watched.participant.files(&self.watched.native);
        paths
            .extend(replicas.iter().flat_map(|replica| replica.participant.files(&replica.native)));
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    /// Says whether the harness is now in another file.
    fn follow_user(&mut self) -> Result<bool> {
        let current = self.tracker.as_mut().and_then(|tracker| tracker.current());
        let Some(native) = current.filter(|native| *native != self.watched.native) else {
            return Ok(false);
        };
        let engine = &self.engine;
        let watched = &mut self.watched;
        if native.id != watched.native.id {
            let session = follow::destination(
                engine.store(),
                &watched.session,
                watched.participant,
                &native,
            )?;
            if session != watched.session {
                let lease = Lease::take(
                    engine.store(),
                    &session,
                    watched.participant,
                    &watched.lease.label,
                )?;
                watched.lease = lease.context("that session is open in another tandem")?;
                watched.session = session;
            }
            follow::follow(engine, &watched.session, watched.participant, &native)?;
        }
        watched.native = native;
        Ok(true)
    }
}
