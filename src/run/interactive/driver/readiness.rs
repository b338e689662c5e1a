//! Tells the terminal when a starting harness can take the keys that were typed ahead.

use std::time::{Duration, Instant};

use super::startup::{ProcessorWatch, Startup};
use super::{Driver, Running};
use crate::terminal::Readiness;

/// A harness that has started and does not come to rest gets its keys after this time.
const LONGEST_SETTLING: Duration = Duration::from_secs(8);

/// What the driver knows of the keys that the terminal holds back.
pub struct HeldKeys {
    pub are_any: bool,
    /// The harness has drawn words.
    pub has_words: bool,
    /// The harness has left the processor alone, and so waits for a person.
    is_waiting: bool,
    /// Set once the harness has started: from when it counts as ready, unless it comes to rest sooner.
    ready_at: Option<Instant>,
    processor: ProcessorWatch,
    told: Readiness,
    has_told_of_turn: bool,
}

impl HeldKeys {
    pub fn new() -> Self {
        Self {
            are_any: false,
            has_words: false,
            is_waiting: false,
            ready_at: None,
            processor: ProcessorWatch::quick(),
            told: Readiness::Starting,
            has_told_of_turn: false,
        }
    }

    /// An Enter or a digit may have answered a dialog, so that the start goes on.
    pub fn see_answer(&mut self) {
        self.is_waiting = false;
        self.processor = ProcessorWatch::quick();
    }

    /// Whether keys wait for nothing but the harness's start.
    pub fn wait_for_start(&self) -> bool {
        self.are_any && self.told == Readiness::Starting
    }

    /// For a harness that has reported its start, and may still be building its composer.
    fn after_start(&mut self, pid: u32, takes_keys: bool, now: Instant) -> Readiness {
        if self.ready_at.is_none() {
            self.processor = ProcessorWatch::quick();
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
            self.is_waiting = is_idle && startup.is_idleness_telling(now);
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
    pub(super) fn tell_of_first_turn(&mut self) {
        if let Some(Running { remote, .. }) = &self.running
            && !std::mem::replace(&mut self.held_keys.has_told_of_turn, true)
        {
            remote.tell_of_turn();
        }
    }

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
