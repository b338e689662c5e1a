//! Tells whether an adapter is still sound.
//!
//! A turn may rightly be silent for an hour, so silence alone proves nothing. Instead, an adapter that
//! has been silent for a while, or has printed something that is no message, is *pinged* with a method
//! that it does not know. One that fails to refuse that hangs. Each adapter is pinged once at its start,
//! so that one which never answers an unknown method does not pass for one that hangs.

use std::time::{Duration, Instant};

const SILENCE_BEFORE_PING: Duration = Duration::from_secs(15);
const TIME_TO_ANSWER_PING: Duration = Duration::from_secs(30);
/// An adapter that has printed rubbish gets only this long to show that it works.
const TIME_AFTER_RUBBISH: Duration = Duration::from_secs(8);
/// The last messages of an adapter that has ended may still be on their way.
const TIME_TO_DRAIN: Duration = Duration::from_millis(300);

pub struct Health {
    /// When the adapter last sent a message, or else was first waited for.
    silent_since: Instant,
    /// Set while a ping has no answer.
    pinged_at: Option<Instant>,
    answers_pings: bool,
    rubbish: Option<Rubbish>,
    ended_at: Option<Instant>,
}

/// The first line since the last message that was none.
struct Rubbish {
    line: String,
    at: Instant,
}

#[derive(Debug, PartialEq)]
pub enum Finding {
    Sound,
    NeedsPing,
    /// What the adapter has done, in words that follow its name.
    Fault(String),
}

impl Health {
    pub fn new(now: Instant) -> Self {
        Self {
            silent_since: now,
            pinged_at: None,
            answers_pings: false,
            rubbish: None,
            ended_at: None,
        }
    }

    /// Call when the adapter sends a message, and when it gets a request after a time with none.
    pub fn see_life(&mut self, now: Instant) {
        self.silent_since = now;
        self.rubbish = None;
    }

    pub fn see_rubbish(&mut self, line: String, now: Instant) {
        self.rubbish.get_or_insert(Rubbish { line, at: now });
    }

    pub fn see_end(&mut self, now: Instant) {
        self.ended_at.get_or_insert(now);
    }

    pub fn see_ping(&mut self, now: Instant) {
        self.pinged_at = Some(now);
    }

    pub fn see_answer_to_ping(&mut self) {
        self.pinged_at = None;
        self.answers_pings = true;
    }

    pub fn has_ended(&self) -> bool {
        self.ended_at.is_some()
    }

    /// For an adapter that has ended, or that owes an answer.
    pub fn finding(&self, now: Instant) -> Finding {
        match self.ended_at {
            Some(at) if now - at > TIME_TO_DRAIN => return Finding::Fault("has ended".to_owned()),
            Some(_) => return Finding::Sound,
            None => {}
        }
        let ignores_pings = self.pinged_at.is_some() && !self.answers_pings;
        if ignores_pings {
            return Finding::Sound;
        }
        if let Some(Rubbish { line, at }) = &self.rubbish
            && now - *at > TIME_AFTER_RUBBISH
        {
            return Finding::Fault(format!("has printed {line:?}, which is no message"));
        }
        let is_in_doubt = self.rubbish.is_some() || now - self.silent_since > SILENCE_BEFORE_PING;
        match self.pinged_at {
            Some(at) if now - at.max(self.silent_since) > TIME_TO_ANSWER_PING => {
                Finding::Fault("hangs".to_owned())
            }
            None if self.answers_pings && is_in_doubt => Finding::NeedsPing,
            _ => Finding::Sound,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(start: Instant, seconds: u64) -> Instant {
        start + Duration::from_secs(seconds)
    }

    fn started(start: Instant) -> Health {
        let mut health = Health::new(start);
        health.see_ping(start);
        health.see_answer_to_ping();
        health
    }

    #[test]
    fn an_adapter_that_stops_answering_pings_hangs() {
        let start = Instant::now();
        let mut health = started(start);
        assert_eq!(health.finding(after(start, 16)), Finding::NeedsPing);
        health.see_ping(after(start, 16));
        assert_eq!(health.finding(after(start, 45)), Finding::Sound);
        assert_eq!(health.finding(after(start, 47)), Finding::Fault("hangs".to_owned()));
    }

    #[test]
    fn an_adapter_that_never_answered_a_ping_may_be_silent_for_hours() {
        let start = Instant::now();
        let mut health = Health::new(start);
        health.see_ping(start);
        assert_eq!(health.finding(after(start, 10_000)), Finding::Sound);
    }

    #[test]
    fn rubbish_is_forgiven_once_a_message_follows() {
        let start = Instant::now();
        let mut health = started(start);
        health.see_rubbish("Welcome!".to_owned(), start);
        assert_eq!(health.finding(start), Finding::NeedsPing);
        health.see_life(after(start, 1));
        assert_eq!(health.finding(after(start, 10)), Finding::Sound);
    }
}
