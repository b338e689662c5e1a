//! Notices a prompt that leaves no trace in the native session which tandem reads.

use std::time::{Duration, Instant};

/// A harness saves a prompt within this time, even on a busy machine.
const TIME_TO_SAVE: Duration = Duration::from_secs(6);

#[derive(Default)]
pub struct Unsaved {
    /// How far the native session has been read, in its harness's own terms.
    position: Option<String>,
    /// How many prompts were sent since `position` last changed.
    prompts: usize,
    last_sent: Option<Instant>,
    /// The harness has reported work since the first of those prompts.
    has_worked: bool,
    /// One of those prompts is known to be unsaved.
    is_certain: bool,
}

impl Unsaved {
    pub fn see_prompt(&mut self, now: Instant) {
        self.prompts += 1;
        self.last_sent = Some(now);
    }

    pub fn see_work(&mut self) {
        self.has_worked |= self.prompts > 0;
    }

    pub fn see_position(&mut self, position: Option<String>) {
        if position != self.position {
            *self = Self { position, ..Self::default() };
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.last_sent.is_some()
    }

    /// True once, when it is too late for the prompt to be saved. If the harness has reported its
    /// start but no work, the Enter was for a menu, and there was nothing to save.
    pub fn is_newly_certain(&mut self, has_started: bool, now: Instant) -> bool {
        if self.last_sent.take_if(|sent| now >= *sent + TIME_TO_SAVE).is_none() {
            return false;
        }
        let was_certain = self.is_certain;
        self.is_certain |= self.has_worked || !has_started;
        self.is_certain && !was_certain
    }

    /// Whether to warn of an unsaved prompt. A single line does not count for a harness that never
    /// reported its start, since that line may be what made it quit.
    pub fn has_lost_prompt(&self, has_started: bool) -> bool {
        self.is_certain || (!has_started && self.prompts > 1)
    }
}
