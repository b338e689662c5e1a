//! Prompts that other commands have sent, typed into the harness one at a time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::harness::Monitor;
use crate::harness::composer::{self, BEFORE_ENTER};
use crate::terminal::Remote;

/// A harness that is still starting can drop an Enter.
const BETWEEN_ENTERS: Duration = Duration::from_secs(4);
const ENTERS: u8 = 4;
/// The harness has drawn the effect of a key by then.
const AFTER_KEY: Duration = Duration::from_secs(1);
/// A composer has shown a knock by then.
const AFTER_KNOCK: Duration = Duration::from_secs(5);
const BACKSPACE: &str = "\x7f";
/// A harness takes keys that come closer together for a paste.
const BETWEEN_KEYS: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct PromptQueue {
    pub waiting: VecDeque<String>,
    knock: Option<Knock>,
    /// How many characters the knocking may have left in the composer.
    leftovers: usize,
    typed: Option<Typed>,
    last_key: Option<Instant>,
    /// A harness that has only just started can drop its first prompt, which is then given again.
    has_composed: bool,
}

/// Harnesses do not report every menu. One ignores a paste, and takes an Enter for a choice. So a
/// prompt is pasted only once the composer has shown a [`Remote::knock`].
enum Knock {
    Sent(Instant),
    Answered,
    /// [`Monitor::keys_to_append`] have followed the answer.
    Inserting(Instant),
}

/// A prompt in the composer that has not become a turn yet.
struct Typed {
    text: String,
    /// The harness took it past any menu, so the user's keys may be for that menu.
    is_composed: bool,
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
        match self.knock {
            Some(Knock::Sent(at)) => now < at + AFTER_KNOCK,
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

    pub fn is_stuck(&self, now: Instant) -> bool {
        let is_ignored = matches!(self.knock, Some(Knock::Sent(at)) if now >= at + AFTER_KNOCK);
        is_ignored || (self.typed.is_some() && !self.is_sending(now))
    }

    /// The harness has drawn a knock.
    pub fn see_echo(&mut self) {
        self.leftovers += 1;
        self.knock.iter_mut().for_each(|knock| *knock = Knock::Answered);
    }

    /// Begins no prompt for as long as after a key.
    pub fn make_way(&mut self, now: Instant) {
        self.last_key = Some(now);
    }

    /// The key may open a menu, or close the one that has held a prompt up.
    pub fn see_key(&mut self, now: Instant) {
        (self.last_key, self.knock) = (Some(now), None);
        if let Some(typed) = self.typed.as_mut().filter(|typed| typed.is_composed) {
            (typed.enters_left, typed.next_enter) = (ENTERS, now + AFTER_KEY);
        }
    }

    /// The user has pressed a key that sends what is in the composer, or else clears it.
    /// A prompt counts as sent only with a turn: a dialog's text field may have swallowed it.
    pub fn hand_over(&mut self, is_sent: bool, now: Instant) {
        self.leftovers = 0;
        self.typed.take_if(|typed| !typed.is_composed && !is_sent);
        if let Some(typed) = &mut self.typed {
            if !typed.is_composed {
                (typed.enters_left, typed.next_enter) = (0, now);
            }
            typed.first_enter = typed.first_enter.or(is_sent.then_some(now));
            typed.may_be_cleared |= !is_sent;
        }
    }

    pub fn type_next(
        &mut self,
        remote: &Remote,
        clearing: Option<&'static str>,
        monitor: &mut dyn Monitor,
        turn: Option<u64>,
        now: Instant,
    ) {
        let is_quiet = self.last_key.is_none_or(|at| now >= at + AFTER_KEY);
        let Some(text) = self.waiting.front().filter(|_| self.typed.is_none() && is_quiet) else {
            return;
        };
        let is_composed = match self.knock {
            Some(Knock::Sent(_)) => return,
            Some(Knock::Answered) if let Some(append) = monitor.keys_to_append() => {
                remote.press(append.keys);
                self.leftovers += append.characters;
                self.knock = Some(Knock::Inserting(now));
                return;
            }
            Some(Knock::Inserting(at)) if now < at + BETWEEN_KEYS => return,
            Some(Knock::Answered | Knock::Inserting(_)) => {
                (0..std::mem::take(&mut self.leftovers)).for_each(|_| remote.press(BACKSPACE));
                composer::pieces(text).iter().for_each(|piece| remote.paste(piece));
                false
            }
            None => {
                clearing.into_iter().for_each(|keys| remote.press(keys));
                if !monitor.compose(&composer::pieces(text).concat()) {
                    remote.knock();
                    self.knock = Some(Knock::Sent(now));
                    return;
                }
                true
            }
        };
        self.knock = None;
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

    /// `may_press` is false while an Enter could answer a question.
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
    struct Deaf(Vec<String>);

    impl Monitor for Deaf {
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
        let (remote, mut monitor, mut now) = (Remote::detached(), Deaf(Vec::new()), Instant::now());
        for _ in 0..100 {
            queue.follow(&remote, &mut monitor, None, true, now);
            queue.type_next(&remote, None, &mut monitor, None, now);
            assert!(monitor.0.len() == 2 || queue.is_sending(now));
            now += Duration::from_secs(1);
        }
        assert_eq!(monitor.0, ["hello", "hello"]);
        assert!(queue.is_stuck(now) && queue.unsent().eq(["hello"]));
    }

    #[test]
    fn a_prompt_that_the_harness_was_slow_to_take_is_still_on_its_way() {
        let mut queue = PromptQueue { waiting: ["hello".to_owned()].into(), ..Default::default() };
        let begun = Instant::now() - BETWEEN_ENTERS * 2;
        queue.type_next(&Remote::detached(), None, &mut Deaf(Vec::new()), None, begun);
        assert!(queue.is_sending(Instant::now()));
    }

    #[test]
    fn a_knock_counts_as_typing_until_it_counts_as_ignored() {
        let start = Instant::now();
        let prompts = PromptQueue { knock: Some(Knock::Sent(start)), ..PromptQueue::default() };
        let after = |seconds| {
            let now = start + Duration::from_secs(seconds);
            (prompts.is_typing(now), prompts.is_stuck(now))
        };
        assert_eq!([0, 4, 5].map(after), [(true, false), (true, false), (false, true)]);
    }
}
