//! Follows a harness's start, and notices when a dialog holds up the prompt that it was started
//! with.
//!
//! No harness reports such a dialog, and tandem does not read the screen. But a harness uses the
//! processor while it starts, and hardly at all while it waits for a person. So a harness that
//! accepts input, has not begun its turn and leaves the processor alone is taken to be at a dialog.

use std::time::{Duration, Instant};

use crate::platform::processes;
use crate::terminal::Input;

/// A harness that uses no more than this share of a processor is only redrawing its screen.
const IDLE_SHARE: f64 = 0.05;

pub struct Startup {
    /// When the harness has started, if it ever will.
    pub deadline: Instant,
    /// Until then an idle interface proves nothing: a server may be doing the work for it.
    not_before: Instant,
    pub is_over: bool,
    /// Bracketed paste is on, which shows that the harness reads input.
    pub takes_pastes: bool,
    /// How long after the end of the startup a prompt among the arguments may become a turn.
    pub prompt_delay: Option<Duration>,
    /// Set until that prompt has become a turn, or the user has answered whatever held it up.
    awaited_prompt: Option<AwaitedPrompt>,
}

struct AwaitedPrompt {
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
    /// For keys that are held, since an answer to a dialog waits for the end of a period.
    pub fn quick() -> Self {
        Self { period: Duration::from_millis(500), sample: None }
    }

    /// For telling an absent user of a dialog, where a false alarm costs more than a delay.
    fn careful() -> Self {
        Self { period: Duration::from_secs(2), sample: None }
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
    pub fn new(deadline: Instant, not_before: Instant) -> Self {
        Self {
            deadline,
            not_before,
            is_over: false,
            takes_pastes: false,
            prompt_delay: None,
            awaited_prompt: None,
        }
    }

    /// Whether a harness that leaves the processor alone now is waiting for a person.
    pub fn is_idleness_telling(&self, now: Instant) -> bool {
        !self.takes_pastes || now >= self.not_before
    }

    pub fn await_prompt(&mut self) {
        let processor = ProcessorWatch::careful();
        self.awaited_prompt = Some(AwaitedPrompt { processor, is_held_up: false });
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
        let is_telling = self.is_idleness_telling(now);
        let Some(prompt) = &mut self.awaited_prompt else { return };
        if prompt.is_held_up || !self.takes_pastes {
            return;
        }
        if let Some(is_idle) = prompt.processor.is_idle(pid, now) {
            prompt.is_held_up = is_telling && is_idle;
        }
    }
}
