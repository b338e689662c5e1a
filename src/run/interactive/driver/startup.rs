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
/// A harness that uses no more than this share of a processor is only redrawing its screen.
const IDLE_SHARE: f64 = 0.05;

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
    processor: ProcessorWatch,
    is_held_up: bool,
}

/// The processor time that the harness had used at some moment.
#[derive(Clone, Copy)]
struct Sample {
    at: Instant,
    used: Duration,
}

/// Measures a harness's use of the processor, one period after another.
pub struct ProcessorWatch {
    period: Duration,
    sample: Option<Sample>,
}

impl ProcessorWatch {
    pub fn new(period: Duration) -> Self {
        Self { period, sample: None }
    }

    /// At the end of each period, whether the harness was idle in it. `pid` is the harness's process,
    /// or a wrapper around it.
    pub fn is_idle(&mut self, pid: u32, now: Instant) -> Option<bool> {
        if self.sample.is_some_and(|sample| now < sample.at + self.period) {
            return None;
        }
        let used = processes::processor_time(&processes::family(pid, 3));
        let before = self.sample.replace(Sample { at: now, used })?;
        Some(used.abs_diff(before.used) <= self.period.mul_f64(IDLE_SHARE))
    }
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
        let processor = ProcessorWatch::new(SAMPLE);
        self.awaited_prompt = Some(AwaitedPrompt { not_before, processor, is_held_up: false });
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
        if prompt.is_held_up || !self.takes_pastes {
            return;
        }
        if let Some(is_idle) = prompt.processor.is_idle(pid, now) {
            prompt.is_held_up = now >= prompt.not_before && is_idle;
        }
    }
}
