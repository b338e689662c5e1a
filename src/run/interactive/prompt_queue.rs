//! Prompts that other commands have sent, typed into the harness one at a time.
//!
//! Harnesses do not report every menu, and a menu ignores a paste and takes an Enter for a choice.
//! So unless the harness has a way of its own to fill its composer, the queue first pastes a probe:
//! one blank character. Only when the harness has drawn the probe does the queue erase it, paste
//! the prompt and press Enter. A prompt counts as sent once a new turn shows in the transcript.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::harness::Monitor;
use crate::harness::composer::{self, BEFORE_ENTER};
use crate::terminal::Remote;

/// A harness that is still starting can drop an Enter, so Enter is repeated at this interval.
const BETWEEN_ENTERS: Duration = Duration::from_secs(4);
const ENTERS: u8 = 4;
/// A harness draws the effect of a key within this time.
const AFTER_KEY: Duration = Duration::from_secs(1);
/// A composer draws a probe within this time.
const AFTER_PROBE: Duration = Duration::from_secs(5);
const BACKSPACE: &str = "\x7f";
/// A harness takes keys that come closer together for a paste.
const BETWEEN_KEYS: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct PromptQueue {
    pub waiting: VecDeque<String>,
    probe: Option<Probe>,
    /// How many characters probing may have left in the composer.
    leftovers: usize,
    typed: Option<Typed>,
    last_key: Option<Instant>,
    /// A harness that has only just started can drop its first prompt, which is then given again.
    has_composed: bool,
}

/// How far a [`Remote::probe`] has come.
enum Probe {
    Sent(Instant),
    Echoed,
    /// [`Monitor::keys_to_append`] were pressed after the echo, so that Backspace erases.
    Inserting(Instant),
}

/// A prompt in the composer that has not become a turn yet.
struct Typed {
    text: String,
    /// The harness's own interface put the text into the composer, behind any open menu. So the
    /// user's keys may be meant for that menu, and not for the text.
    is_composed: bool,
    /// The composer may have lost the text, which is queued again if no Enter starts a turn.
    may_be_cleared: bool,
    /// The last turn before the first Enter.
    turn_before: Option<u64>,
    first_enter: Option<Instant>,
    enters_left: u8,
    next_enter: Instant,
}

impl PromptQueue {
    /// Whether a prompt is on its way from the composer into a turn.
    pub fn is_sending(&self, now: Instant) -> bool {
        self.typed.as_ref().is_some_and(|typed| now < typed.next_enter + BETWEEN_ENTERS)
    }

    /// Whether a key that came now would land in the middle of a prompt.
    pub fn is_typing(&self, now: Instant) -> bool {
        match self.probe {
            Some(Probe::Sent(at)) => now < at + AFTER_PROBE,
            Some(_) => true,
            None => {
                let first_enter = self.typed.as_ref().and_then(|typed| typed.first_enter);
                self.is_sending(now) && first_enter.is_none_or(|at| now < at + AFTER_KEY)
            }
        }
    }

    /// Whether it is time to send the prompt that is in the composer.
    pub fn is_due(&self, now: Instant) -> bool {
        self.typed.as_ref().is_some_and(|typed| typed.enters_left > 0 && now >= typed.next_enter)
    }

    /// Whether the harness has ignored the probe or every Enter, so that a person has to help.
    pub fn is_stuck(&self, now: Instant) -> bool {
        let is_ignored = matches!(self.probe, Some(Probe::Sent(at)) if now >= at + AFTER_PROBE);
        is_ignored || (self.typed.is_some() && !self.is_sending(now))
    }

    /// The harness has drawn a probe.
    pub fn see_echo(&mut self) {
        self.leftovers += 1;
        if let Some(probe) = &mut self.probe {
            *probe = Probe::Echoed;
        }
    }

    /// Holds the next prompt back as a key would, so that another command can type.
    pub fn make_way(&mut self, now: Instant) {
        self.last_key = Some(now);
    }

    /// The user has pressed a key, which may open a menu or close the menu that held a prompt up.
    pub fn see_key(&mut self, now: Instant) {
        self.last_key = Some(now);
        self.probe = None;
        if let Some(typed) = self.typed.as_mut().filter(|typed| typed.is_composed) {
            typed.enters_left = ENTERS;
            typed.next_enter = now + AFTER_KEY;
        }
    }

    /// The user has pressed a key that sends what is in the composer, or else clears it.
    /// A prompt counts as sent only with a turn: a dialog's text field may have swallowed it.
    pub fn hand_over(&mut self, is_sent: bool, now: Instant) {
        self.leftovers = 0;
        self.typed.take_if(|typed| !typed.is_composed && !is_sent);
        if let Some(typed) = &mut self.typed {
            if !typed.is_composed {
                typed.enters_left = 0;
                typed.next_enter = now;
            }
            if is_sent {
                typed.first_enter.get_or_insert(now);
            } else {
                typed.may_be_cleared = true;
            }
        }
    }

    /// Takes one step towards having the next prompt in the composer. `clearing` are keys that
    /// empty the composer first.
    pub fn type_next(
        &mut self,
        remote: &Remote,
        clearing: Option<&'static str>,
        monitor: &mut dyn Monitor,
        turn: Option<u64>,
        now: Instant,
    ) {
        let is_quiet = self.last_key.is_none_or(|at| now >= at + AFTER_KEY);
        if self.typed.is_some() || !is_quiet {
            return;
        }
        let Some(text) = self.waiting.front() else { return };
        let is_composed = match self.probe {
            Some(Probe::Sent(_)) => return,
            Some(Probe::Echoed) if let Some(append) = monitor.keys_to_append() => {
                remote.press(append.keys);
                self.leftovers += append.characters;
                self.probe = Some(Probe::Inserting(now));
                return;
            }
            Some(Probe::Inserting(at)) if now < at + BETWEEN_KEYS => return,
            Some(Probe::Echoed | Probe::Inserting(_)) => {
                for _ in 0..std::mem::take(&mut self.leftovers) {
                    remote.press(BACKSPACE);
                }
                for piece in &composer::pieces(text) {
                    remote.paste(piece);
                }
                false
            }
            None => {
                if let Some(keys) = clearing {
                    remote.press(keys);
                }
                if !monitor.compose(&composer::pieces(text).concat()) {
                    remote.probe();
                    self.probe = Some(Probe::Sent(now));
                    return;
                }
                true
            }
        };
        self.probe = None;
        self.typed = self.waiting.pop_front().map(|text| Typed {
            text,
            is_composed,
            may_be_cleared: is_composed && !std::mem::replace(&mut self.has_composed, true),
            turn_before: turn,
            first_enter: None,
            enters_left: ENTERS,
            // A busy harness may have taken seconds to answer.
            next_enter: now.max(Instant::now()) + BEFORE_ENTER,
        });
    }

    /// Presses Enter for the prompt in the composer until it has become a turn. `may_press` is
    /// false while an Enter could answer a question.
    pub fn follow(
        &mut self,
        remote: &Remote,
        monitor: &mut dyn Monitor,
        turn: Option<u64>,
        may_press: bool,
        now: Instant,
    ) {
        let Some(typed) = &mut self.typed else { return };
        if typed.first_enter.is_none() {
            typed.turn_before = turn;
        }
        let is_due = may_press && now >= typed.next_enter;
        if turn != typed.turn_before {
            self.typed = None;
        } else if is_due && typed.enters_left > 0 {
            if !monitor.submit() {
                remote.press("\r");
            }
            typed.enters_left -= 1;
            typed.next_enter = now.max(Instant::now()) + BETWEEN_ENTERS;
            typed.first_enter.get_or_insert(now);
        } else if is_due && typed.may_be_cleared {
            monitor.empty_composer();
            self.waiting.push_front(std::mem::take(&mut typed.text));
            self.typed = None;
        }
    }

    /// Every prompt that has not become a turn.
    pub fn unsent(&self) -> impl Iterator<Item = &String> {
        self.typed.iter().map(|typed| &typed.text).chain(&self.waiting)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::Reported;

    /// Takes every prompt, and makes a turn of none.
    struct DroppingMonitor(Vec<String>);

    impl Monitor for DroppingMonitor {
        fn said(&mut self) -> Option<Reported> {
            Some(Reported::Idle)
        }

        fn compose(&mut self, text: &str) -> bool {
            self.0.push(text.to_owned());
            true
        }
    }

    #[test]
    fn a_first_prompt_that_is_dropped_is_given_once_more_and_then_needs_a_person() {
        let mut queue = PromptQueue { waiting: ["hello".to_owned()].into(), ..Default::default() };
        let remote = Remote::detached();
        let mut monitor = DroppingMonitor(Vec::new());
        let mut now = Instant::now();
        for _ in 0..100 {
            queue.follow(&remote, &mut monitor, None, true, now);
            queue.type_next(&remote, None, &mut monitor, None, now);
            assert!(monitor.0.len() == 2 || queue.is_sending(now));
            now += Duration::from_secs(1);
        }
        assert_eq!(monitor.0, ["hello", "hello"]);
        assert!(queue.is_stuck(now));
        assert!(queue.unsent().eq(["hello"]));
    }

    #[test]
    fn a_prompt_that_the_harness_was_slow_to_take_is_still_on_its_way() {
        let mut queue = PromptQueue { waiting: ["hello".to_owned()].into(), ..Default::default() };
        let begun = Instant::now() - BETWEEN_ENTERS * 2;
        queue.type_next(&Remote::detached(), None, &mut DroppingMonitor(Vec::new()), None, begun);
        assert!(queue.is_sending(Instant::now()));
    }

    #[test]
    fn a_probe_counts_as_typing_until_it_counts_as_ignored() {
        let start = Instant::now();
        let prompts = PromptQueue { probe: Some(Probe::Sent(start)), ..PromptQueue::default() };
        for (seconds, is_ignored) in [(0, false), (4, false), (5, true)] {
            let now = start + Duration::from_secs(seconds);
            assert_eq!(prompts.is_typing(now), !is_ignored, "typing after {seconds} s");
            assert_eq!(prompts.is_stuck(now), is_ignored, "stuck after {seconds} s");
        }
    }
}
