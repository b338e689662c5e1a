//! Tells the terminal when a starting harness can take the keys that were typed ahead.

use std::time::{Duration, Instant};

use super::startup::ProcessorWatch;
use super::{Driver, Running};
use crate::terminal::Readiness;

/// The harness's use of the processor is measured over this time. A key for a dialog may wait as long.
const SAMPLE: Duration = Duration::from_millis(500);

/// What the driver knows of the keys that the terminal holds back.
pub struct HeldKeys {
    pub are_any: bool,
    /// The harness has drawn words.
    pub has_words: bool,
    /// The harness has left the processor alone, and so waits for a person.
    is_waiting: bool,
    /// Until then an idle interface proves nothing: a server may be doing the work for it.
    not_before: Instant,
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
}

impl Driver {
    pub(super) fn tell_readiness(&mut self) {
        let now = Instant::now();
        let Some(Running { pid, remote, .. }) = &self.running else { return };
        let held = &mut self.held_keys;
        let startup = &self.startup;
        if held.wait_for_start() && held.has_words {
            let is_idle = held.processor.is_idle(*pid, now) == Some(true);
            held.is_waiting = is_idle && (!startup.takes_pastes || now >= held.not_before);
        }
        let is_waiting = held.is_waiting || now >= startup.deadline;
        let readiness = match (startup.is_over, startup.takes_pastes) {
            _ if self.controller.turn.is_in_dialog() => Readiness::AtDialog,
            (true, true) => Readiness::Ready,
            (false, true) if is_waiting => Readiness::AtDialog,
            // What asks with no interface, as a wrapper script may, reads ahead as any program does.
            (_, false) if is_waiting => Readiness::Ready,
            _ => Readiness::Starting,
        };
        if std::mem::replace(&mut held.told, readiness) != readiness {
            remote.tell_readiness(readiness);
        }
    }
}
