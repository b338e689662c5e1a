//! Plays any run of limits, resets and choices through the rules for leaving and for going back.

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;

use super::failover::{BETWEEN_RETURNS, Return, ReturnOutlook};
use crate::config::Config;
use crate::harness::{Cause, Failure, LimitWindow};
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::session::first_choice::Leaving;
use crate::store::{FirstChoice, LimitStatus};

const SIDES: usize = 3;

#[derive(Clone, Debug)]
enum Happening {
    Minutes(i64),
    /// The active side stops for this many minutes, and the next free one takes over.
    Stop {
        minutes: i64,
        names_reset: bool,
    },
    /// Another session meets a side's limit.
    LimitElsewhere {
        side: usize,
        minutes: i64,
    },
    /// The user names a side.
    Choice(usize),
}

fn happening() -> impl Strategy<Value = Happening> {
    prop_oneof![
        3 => (1..90_i64).prop_map(Happening::Minutes),
        3 => (1..120_i64, prop::bool::weighted(0.8))
            .prop_map(|(minutes, names_reset)| Happening::Stop { minutes, names_reset }),
        1 => (0..SIDES, 1..120_i64)
            .prop_map(|(side, minutes)| Happening::LimitElsewhere { side, minutes }),
        1 => (0..SIDES).prop_map(Happening::Choice),
    ]
}

struct Play {
    sides: Vec<Participant>,
    stops: [Option<Failure>; SIDES],
    active: usize,
    first_choice: Option<FirstChoice>,
    last_return: Option<Timestamp>,
    now: Timestamp,
}

impl Play {
    fn new() -> Self {
        let config = Config::parse("", "".as_ref(), &crate::harness::names()).unwrap();
        Self {
            sides: Participant::all(&Environment::cleared("/".as_ref(), "/".as_ref()), &config),
            stops: Default::default(),
            active: 0,
            first_choice: None,
            last_return: None,
            now: Timestamp::UNIX_EPOCH,
        }
    }

    fn stop_of(&self, side: usize) -> Option<Failure> {
        self.stops[side].clone().filter(|stop| stop.end() > Some(self.now))
    }

    fn limit(&mut self, side: usize, minutes: i64, names_reset: bool) {
        let resets_at = names_reset.then(|| self.now + SignedDuration::from_mins(minutes));
        let failure = Failure::new("", Cause::UsageLimit, Some(self.now));
        self.stops[side] = Some(Failure { resets_at, ..failure });
    }

    fn switch(&mut self, to: usize, is_named: bool) {
        let leaving = Leaving {
            from: self.sides[self.active],
            stop: self.stop_of(self.active),
            first_choice: self.first_choice,
            is_named,
        };
        self.first_choice = leaving.first_choice_in(self.sides[to]);
        self.active = to;
    }

    /// Returns whether another side has taken over.
    fn fail_over(&mut self) -> bool {
        let mut others = (1..SIDES).map(|step| (self.active + step) % SIDES);
        let Some(taker) = others.find(|side| self.stop_of(*side).is_none()) else { return false };
        self.switch(taker, false);
        true
    }

    fn place_of(&self, participant: Participant) -> usize {
        self.sides.iter().position(|side| *side == participant).unwrap()
    }

    fn outlook(&self) -> Option<ReturnOutlook> {
        let choice = self.first_choice?;
        let stop = self.stop_of(self.place_of(choice.participant));
        let limits = LimitStatus { stop, ..LimitStatus::default() };
        Some(ReturnOutlook { choice, limits, last_return: self.last_return, is_wanted: true })
    }

    fn due(&self) -> Option<usize> {
        match self.outlook()?.decide(self.now) {
            Return::Due(to) => Some(self.place_of(to)),
            Return::Possible(_) | Return::None => None,
        }
    }

    /// The first side was left at a limit, which has just reset.
    fn after_a_reset() -> Self {
        let mut play = Self::new();
        play.limit(0, 30, true);
        play.fail_over();
        play.now += SignedDuration::from_mins(30);
        play
    }
}

proptest! {
    #[test]
    fn nothing_goes_to_and_fro(happenings in prop::collection::vec(happening(), 0..60)) {
        let mut play = Play::new();
        // Since the last return, or the last choice of the user's.
        let mut has_failed_over = false;
        for happening in happenings {
            match happening {
                Happening::Minutes(minutes) => play.now += SignedDuration::from_mins(minutes),
                Happening::Stop { minutes, names_reset } => {
                    play.limit(play.active, minutes, names_reset);
                    has_failed_over |= play.fail_over();
                }
                Happening::LimitElsewhere { side, minutes } => play.limit(side, minutes, true),
                Happening::Choice(side) => {
                    play.switch(side, true);
                    has_failed_over = false;
                }
            }
            let Some(to) = play.due() else { continue };
            prop_assert!(has_failed_over, "a return with no failover since the last, or since a choice");
            prop_assert!(to != play.active, "a return to the active side");
            prop_assert!(play.stop_of(to).is_none(), "a return into a limit");
            let is_rested = play.last_return.is_none_or(|last| play.now >= last + BETWEEN_RETURNS);
            prop_assert!(is_rested, "two returns in a short time");
            has_failed_over = false;
            play.last_return = Some(play.now);
            play.first_choice = None;
            play.switch(to, true);
        }
    }
}

#[test]
fn a_return_is_due_at_the_reset() {
    assert_eq!(Play::after_a_reset().due(), Some(0));
}

#[test]
fn a_return_goes_past_a_stand_in_that_has_stopped_too() {
    let mut play = Play::new();
    for side in [0, 1] {
        play.limit(side, 30, true);
        play.fail_over();
    }
    play.now += SignedDuration::from_mins(30);
    assert_eq!(play.due(), Some(0));
}

#[test]
fn no_return_follows_a_limit_that_named_no_reset() {
    let mut play = Play::new();
    play.limit(0, 30, false);
    play.fail_over();
    play.now += SignedDuration::from_hours(5);
    assert_eq!(play.due(), None);
}

#[test]
fn no_return_leads_into_a_window_that_is_nearly_full() {
    let play = Play::after_a_reset();
    let mut outlook = play.outlook().unwrap();
    outlook.limits.windows = vec![LimitWindow { minutes: 0, used_percent: 97.0, resets_at: None }];
    assert_eq!(outlook.decide(play.now), Return::Possible(play.sides[0]));
}
