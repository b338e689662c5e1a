//! Follows a harness's start, and notices when a dialog holds up the prompt that it was started
//! with.
//!
//! No harness reports such a dialog, and tandem does not read the screen. But a harness uses the
//! processor while it starts, and hardly at all while it waits for a person. So a harness that
//! accepts input, has not begun its turn and leaves the processor alone is taken to be at a dialog.

use std::time::{Duration, Instant};

use crate::platform::processes;
use crate::terminal::Input;

/// The harness's use of the processor is measured over this time.
const SAMPLE: Duration = Duration::from_secs(2);
/// A harness that uses no more than this in one sample is only redrawing its screen.
const IDLE_USE: Duration = Duration::from_millis(100);

pub struct Startup {
    /// When the harness has started, if it ever will.
    pub deadline: Instant,
    pub is_over: bool,
    /// Bracketed paste is on, which shows that the harness reads input.
    pub takes_pastes: bool,
    /// How long after the end of the startup a prompt among the arguments may become a turn.
    pub prompt_delay: Option<Duration>,
    /// Set until that prompt has become a turn, or the user has answered whatever held it up.
    awaited_prompt: Option<AwaitedPrompt>,
}

struct AwaitedPrompt {
    /// Until then an idle harness proves nothing: a server may be doing the work for it.
    not_before: Instant,
    sample: Option<Sample>,
    is_held_up: bool,
}

/// The processor time that the harness had used at some moment.
#[derive(Clone, Copy)]
struct Sample {
    at: Instant,
    used: Duration,
}

impl Startup {
    pub fn new(deadline: Instant) -> Self {
        Self {
            deadline,
            is_over: false,
            takes_pastes: false,
            prompt_delay: None,
            awaited_prompt: None,
        }
    }

    pub fn await_prompt(&mut self, not_before: Instant) {
        self.awaited_prompt = Some(AwaitedPrompt { not_before, sample: None, is_held_up: false });
    }

    pub fn see_turn(&mut self) {
        self.awaited_prompt = None;
    }

    pub fn see_key(&mut self, input: Input) {
        if matches!(input, Input::Enter | Input::Escape | Input::Clear | Input::Text(_)) {
            self.awaited_prompt = None;
        }
    }

    pub fn is_at_dialog(&self) -> bool {
        self.awaited_prompt.as_ref().is_some_and(|prompt| prompt.is_held_up)
    }

    /// `pid` is the harness's process, or a wrapper around it.
    pub fn watch(&mut self, pid: u32, now: Instant) {
        let Some(prompt) = &mut self.awaited_prompt else { return };
        let is_due = prompt.sample.is_none_or(|sample| now >= sample.at + SAMPLE);
        if prompt.is_held_up || !self.takes_pastes || !is_due {
            return;
        }
        let used = processes::processor_time(&processes::family(pid, 3));
        if let Some(before) = prompt.sample.replace(Sample { at: now, used }) {
            prompt.is_held_up = now >= prompt.not_before && used.abs_diff(before.used) <= IDLE_USE;
        }
    }
}
