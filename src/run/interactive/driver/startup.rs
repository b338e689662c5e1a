//! Follows a harness's start, and notices when a dialog holds up the prompt that it was started with.
//!
//! No harness reports such a dialog, and tandem does not read the screen. But a harness that is still
//! starting works, and one that waits for a person does not. So one that takes input, has not begun
//! its turn and leaves the processor alone is at a question.

use std::time::{Duration, Instant};

use crate::platform::processes;
use crate::terminal::Input;

/// The harness's use of the processor is measured over this time.
const SAMPLE: Duration = Duration::from_secs(2);
/// It only draws, if it uses no more than this in that time.
const IDLE_USE: Duration = Duration::from_millis(100);

pub struct Startup {
    pub deadline: Instant,
    pub is_over: bool,
    pub takes_pastes: bool,
    /// How long after its end a prompt among the arguments may become a turn.
    pub prompt_delay: Option<Duration>,
    /// Until that prompt has become a turn, or the user has answered whatever held it up.
    awaited_prompt: Option<AwaitedPrompt>,
}

struct AwaitedPrompt {
    /// It may take this long with no work of its own, as when a server does that.
    not_before: Instant,
    /// When the harness's processor time was last read, and what it was.
    sample: Option<(Instant, Duration)>,
    is_held_up: bool,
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
        let is_due = prompt.sample.is_none_or(|(at, _)| now >= at + SAMPLE);
        if prompt.is_held_up || !self.takes_pastes || !is_due {
            return;
        }
        let used = processes::processor_time(&processes::family(pid, 3));
        if let Some((_, before)) = prompt.sample.replace((now, used)) {
            prompt.is_held_up = now >= prompt.not_before && used.abs_diff(before) <= IDLE_USE;
        }
    }
}
