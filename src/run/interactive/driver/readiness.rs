//! Tells the terminal when a starting harness can take the keys that were typed ahead.

use std::time::{Duration, Instant};

use super::startup::{ProcessorWatch, Startup};
use super::{Driver, Running};
use crate::terminal::Readiness;

/// The harness's use of the processor is measured over this time. A key for a dialog may wait as long.
const SAMPLE: Duration = Duration::from_millis(500);
/// A harness that has started and does not come to rest gets its keys after this time.
const LONGEST_SETTLING: Duration = Duration::from_secs(8);

/// What the driver knows of the keys that the terminal holds back.
pub struct HeldKeys {
    pub are_any: bool,
    /// The harness has drawn words.
    pub has_words: bool,
    /// The harness has left the processor alone, and so waits for a person.
    is_waiting: bool,
    /// Until then an idle interface proves nothing: a server may be doing the work for it.
    not_before: Instant,
    /// Set once the harness has started: from when it counts as ready, unless it comes to rest sooner.
    ready_at: Option<Instant>,
    processor: ProcessorWatch,
    told: Readiness,
}

impl HeldKeys {
    pub fn new(not_before: Instant) -> Self {
        Self {
            are_any: false,
            has_words: false,
            is_waiting: false,
            not_before,
            ready_at: None,
            processor: ProcessorWatch::new(SAMPLE),
            told: Readiness::Starting,
        }
    }

    /// An Enter may have answered a dialog, so that the start goes on.
    pub fn see_enter(&mut self) {
        self.is_waiting = false;
        self.processor = ProcessorWatch::new(SAMPLE);
    }

    /// Whether keys wait for nothing but the harness's start.
    pub fn wait_for_start(&self) -> bool {
        self.are_any && self.told == Readiness::Starting
    }

    /// For a harness that has reported its start, and may still be building its composer.
    fn after_start(&mut self, pid: u32, takes_keys: bool, now: Instant) -> Readiness {
        if self.ready_at.is_none() {
            self.processor = ProcessorWatch::new(SAMPLE);
        }
        let ready_at = self.ready_at.get_or_insert(now + LONGEST_SETTLING);
        if takes_keys
            || now >= *ready_at
            || (self.has_words && self.processor.is_idle(pid, now) == Some(true))
        {
            *ready_at = now;
            return Readiness::Ready;
        }
        Readiness::Starting
    }

    fn before_start(&mut self, pid: u32, startup: &Startup, now: Instant) -> Readiness {
        if self.wait_for_start() && self.has_words {
            let is_idle = self.processor.is_idle(pid, now) == Some(true);
            self.is_waiting = is_idle && (!startup.takes_pastes || now >= self.not_before);
        }
        if !self.is_waiting && now < startup.deadline {
            Readiness::Starting
        } else if startup.takes_pastes {
            Readiness::AtDialog
        } else {
            // What asks with no interface, as a wrapper script may, reads ahead as any program does.
            Readiness::Ready
        }
    }
}

impl Driver {
    pub(super) fn tell_readiness(&mut self) {
        let now = Instant::now();
        let Some(Running { pid, remote, .. }) = &self.running else { return };
        let readiness = if self.controller.turn.is_in_dialog() {
            Readiness::AtDialog
        } else if self.startup.is_over && self.startup.takes_pastes {
            let takes_keys = self.bar.active.spec().interface.takes_keys_once_started;
            self.held_keys.after_start(*pid, takes_keys, now)
        } else {
            self.held_keys.before_start(*pid, &self.startup, now)
        };
        if std::mem::replace(&mut self.held_keys.told, readiness) != readiness {
            remote.tell_readiness(readiness);
        }
    }
}
