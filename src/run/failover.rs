//! Decides what happens to a task that has stopped at a limit or in an outage, with nobody asked,
//! and when the session goes back to the participant that it has left there.
//!
//! `run --failover` and a harness's interface both ask this one machine, and carry out its [`Step`] in
//! their own ways. It does no I/O: an [`Outlook`] says who is able to go on.

use jiff::{SignedDuration, Timestamp};

use super::notify::Notification;
use super::takeover::Outlook;
use crate::participant::Participant;
use crate::store::{FirstChoice, LimitStatus};

/// The least time between two returns. Each switch costs a reading of the history, and a limit that
/// resets every minute would otherwise have the session change sides at every turn.
pub const BETWEEN_RETURNS: SignedDuration = SignedDuration::from_hours(1);

/// What the user lets tandem do unasked.
#[derive(Clone, Copy)]
pub struct Policy {
    pub may_switch: bool,
    pub may_wait: bool,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// The first of these participants that can is to take the task up.
    HandTo(Vec<Participant>),
    /// Everyone is limited, and the first limit resets at this time.
    Wait(Timestamp),
    /// The task has been continued as often as `max_continuations` allows.
    GiveUp,
    /// The task stays where it has stopped.
    Stay,
}

pub struct Failover {
    policy: Policy,
    /// The participants that have handed the task on since the last wait. It does not go back to them.
    stopped: Vec<Participant>,
    /// The participants that were to take the task up, and could not.
    skipped: Vec<Participant>,
    is_waiting: bool,
    /// What the user has yet to be told.
    pub notifications: Vec<Notification>,
}

impl Failover {
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            stopped: Vec::new(),
            skipped: Vec::new(),
            is_waiting: false,
            notifications: Vec::new(),
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    /// Whether a stop of `active` would be answered with [`Step::HandTo`].
    pub fn would_hand_on(&self, active: Participant, outlook: &Outlook) -> bool {
        self.policy.may_switch && !outlook.is_spent && !self.takers(active, outlook).is_empty()
    }

    /// The participants who could take the task over from `active` now.
    pub fn takers(&self, active: Participant, outlook: &Outlook) -> Vec<Participant> {
        let mut takers = self.takers_after_wait(outlook);
        takers.retain(|taker| *taker != active && !self.stopped.contains(taker));
        takers
    }

    /// The participants whose limits have reset during a wait, the one that stopped last included.
    pub fn takers_after_wait(&self, outlook: &Outlook) -> Vec<Participant> {
        outlook.takers.iter().copied().filter(|taker| !self.skipped.contains(taker)).collect()
    }

    /// The turn of `active` has stopped.
    pub fn decide(&mut self, active: Participant, outlook: &Outlook) -> Step {
        let was_waiting = std::mem::take(&mut self.is_waiting);
        let takers = self.takers(active, outlook);
        let has_to_wait = self.policy.may_wait && takers.is_empty();
        let reset = if has_to_wait { outlook.first_reset } else { None };
        if !self.policy.may_switch && reset.is_none() {
            return Step::Stay;
        }
        if outlook.is_spent {
            self.notifications.push(Notification::GivesUp);
            return Step::GiveUp;
        }
        if let Some(reset) = reset {
            self.is_waiting = true;
            if !was_waiting {
                self.notifications.push(Notification::Waits(reset));
            }
            return Step::Wait(reset);
        }
        if takers.is_empty() {
            self.notifications.push(Notification::Stuck(active));
            return Step::Stay;
        }
        Step::HandTo(takers)
    }

    /// Like [`Failover::decide`], for a caller that sits out each wait before it asks again.
    pub fn next_step(&mut self, stopped: Participant, outlook: &Outlook) -> Step {
        if self.is_waiting {
            let takers = self.takers_after_wait(outlook);
            if !takers.is_empty() && !outlook.is_spent {
                return Step::HandTo(takers);
            }
            self.end_wait();
        }
        self.decide(stopped, outlook)
    }

    /// The task leaves `from` for `to`, which may be the same participant after a wait.
    pub fn hand_over(&mut self, from: Participant, to: Participant) {
        if std::mem::take(&mut self.is_waiting) {
            self.stopped.clear();
            self.notifications.push(Notification::Resumes(to));
        } else {
            self.stopped.push(from);
            self.notifications.push(Notification::Switches(from, to));
        }
    }

    /// The participant could not take the task up, and is not asked again.
    pub fn skip(&mut self, participant: Participant) {
        self.skipped.push(participant);
    }

    /// A new turn has begun, for which the skipped participants get another chance.
    pub fn see_new_turn(&mut self) {
        self.skipped.clear();
    }

    /// Ends a wait with no word to the user, so that the next decision starts afresh.
    pub fn end_wait(&mut self) {
        self.is_waiting = false;
    }

    /// Ends a wait because the conversation has gone on without tandem's help.
    pub fn abandon_wait(&mut self) {
        self.end_wait();
        self.notifications.push(Notification::StopsWaiting);
    }
}

/// Whether the session can go back to its first choice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Return {
    /// It has none, or that one is still limited.
    None,
    /// Its limit is over, and going back is up to the user.
    Possible(Participant),
    /// tandem is to go back, between two turns.
    Due(Participant),
}

/// What is known when a return is considered.
pub struct ReturnOutlook {
    pub choice: FirstChoice,
    /// The first choice's limits now.
    pub limits: LimitStatus,
    pub last_return: Option<Timestamp>,
    /// `return_at_reset` is set.
    pub is_wanted: bool,
}

impl ReturnOutlook {
    pub fn decide(&self, now: Timestamp) -> Return {
        let FirstChoice { participant, resets_at, is_stand_in_named } = self.choice;
        if now < resets_at || self.limits.stop.is_some() {
            return Return::None;
        }
        let is_too_soon =
            self.last_return.is_some_and(|last| now.duration_since(last) < BETWEEN_RETURNS);
        let would_stop_again = self.limits.near_limit().is_some();
        if !self.is_wanted || is_stand_in_named || is_too_soon || would_stop_again {
            return Return::Possible(participant);
        }
        Return::Due(participant)
    }
}
