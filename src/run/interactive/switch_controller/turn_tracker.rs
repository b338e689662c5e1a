//! Tells whether a turn is live, from signals of which each comes a little late.
//!
//! What a harness says of itself comes sooner than its transcript, and so usually decides. But after
//! a limit a harness may ask what to do next, and count as busy for as long as nobody answers. So
//! while a lasting failure is the transcript's last word, the harness is taken to be in a dialog.

use std::time::{Duration, Instant};

use crate::harness::{Activity, Failure, Reported, Turn};

/// A queued prompt starts its turn, and the last records reach the disk, within this time.
const SETTLING: Duration = Duration::from_millis(350);
/// A harness that is busy with a retry, or with winding its turn up, shows so within this time.
const AFTER_FAILURE: Duration = Duration::from_secs(3);

/// The latest turn in a transcript.
#[derive(Clone, Default, PartialEq)]
pub struct LastTurn {
    pub number: Option<u64>,
    pub state: Turn,
}

/// What it means if the harness is busy while its transcript ends in a lasting failure.
#[derive(Clone, Copy, PartialEq)]
enum AfterFailure {
    /// The harness may yet go on, or come to rest.
    Undecided { until: Instant },
    /// The harness has done neither in time, so it waits for the user.
    Held,
    /// The harness has been idle since the failure, so this is new work, such as a compaction.
    Rested,
}

pub struct TurnTracker {
    last: LastTurn,
    /// `last` is from before the harness started, so nothing is running it.
    is_inherited: bool,
    said: Option<Reported>,
    /// The harness knows of work that its transcript does not show.
    pub works_on: bool,
    after_failure: AfterFailure,
    /// The limit that the harness is waiting out, with its turn still open.
    pub stall: Option<Failure>,
    /// A stop from before this launch, which counts as this launch's own until the next turn.
    adopted_stop: Option<Failure>,
    /// A prompt may have been sent. If so, it shows as a turn by this time.
    expected_by: Option<Instant>,
    /// Until when the last work counts as going on.
    settled_at: Instant,
}

impl TurnTracker {
    pub fn new(last: LastTurn, now: Instant) -> Self {
        Self {
            last,
            is_inherited: true,
            said: None,
            works_on: false,
            after_failure: AfterFailure::Rested,
            stall: None,
            adopted_stop: None,
            expected_by: None,
            settled_at: now,
        }
    }

    pub fn expect_turn(&mut self, by: Instant) {
        self.expected_by = self.expected_by.max(Some(by));
    }

    /// Replaces an expectation that still stands with one for another time.
    pub fn revise_expectation(&mut self, by: Instant) {
        self.expected_by = self.expected_by.and(Some(by));
    }

    /// Whether the transcript's last turn has changed since the harness started.
    pub fn has_had_turn(&self) -> bool {
        !self.is_inherited
    }

    pub fn turn_number(&self) -> Option<u64> {
        self.last.number
    }

    pub fn see_transcript(&mut self, last: LastTurn, now: Instant) {
        if last.number != self.last.number {
            self.expected_by = None;
            self.adopted_stop = None;
            self.settled_at = now + SETTLING;
        }
        self.is_inherited &= last == self.last;
        self.note_work(now);
        if last != self.last {
            self.after_failure = AfterFailure::Undecided { until: now + AFTER_FAILURE };
        }
        self.last = last;
    }

    pub fn hear(&mut self, said: Option<Reported>, now: Instant) {
        self.note_work(now);
        let is_still_at_work = [self.said, said]
            .iter()
            .all(|it| matches!(it, Some(Reported::Busy | Reported::Asking)));
        self.said = said;
        self.after_failure = match self.after_failure {
            AfterFailure::Rested => AfterFailure::Rested,
            _ if self.works_on => AfterFailure::Undecided { until: now + AFTER_FAILURE },
            AfterFailure::Undecided { until } if now < until => self.after_failure,
            _ if is_still_at_work => AfterFailure::Held,
            _ => AfterFailure::Rested,
        };
    }

    /// What the harness says, unless a lasting failure since its start has the last word.
    fn reported(&self) -> Option<Reported> {
        let has_stopped = matches!(&self.last.state, Turn::Failed(failure) if failure.is_lasting());
        let is_held = match self.said {
            Some(Reported::Asking) => true,
            Some(Reported::Busy) => self.after_failure == AfterFailure::Held,
            _ => false,
        };
        if has_stopped && is_held && !self.is_inherited && !self.works_on {
            return Some(Reported::InDialog);
        }
        self.said
    }

    fn note_work(&mut self, now: Instant) {
        if self.is_working() {
            self.settled_at = now + SETTLING;
        }
    }

    fn turn(&self) -> &Turn {
        match &self.last.state {
            Turn::Running if self.is_inherited => &Turn::Ended,
            state => state,
        }
    }

    fn is_working(&self) -> bool {
        match self.reported() {
            Some(Reported::Busy | Reported::Asking) => true,
            Some(Reported::InDialog) | None => *self.turn() == Turn::Running,
            Some(Reported::Idle | Reported::Stalled) => false,
        }
    }

    pub fn activity(&self) -> Activity {
        Activity::of(self.reported(), self.turn())
    }

    /// Whether ending the harness now could cut a turn short.
    pub fn is_live(&self, now: Instant) -> bool {
        self.is_working() || now < self.settled_at || self.expected_by.is_some_and(|by| now < by)
    }

    /// Whether a turn was stopped, and left no record of that.
    pub fn is_withdrawn(&self) -> bool {
        self.said == Some(Reported::Idle) && *self.turn() == Turn::Running
    }

    /// Whether keys go to a menu or a question, and not to the composer.
    pub fn is_in_dialog(&self) -> bool {
        matches!(self.reported(), Some(Reported::Asking | Reported::InDialog))
    }

    /// The lasting failure that ended the last turn, or holds it up.
    pub fn stop(&self) -> Option<&Failure> {
        match &self.last.state {
            Turn::Failed(failure) if failure.is_lasting() && !self.is_working() => Some(failure),
            _ => self.stall.as_ref().or(self.adopted_stop.as_ref()),
        }
    }

    /// Counts a stop from before this launch as this launch's own. That is for a harness which was
    /// started again because nobody could take over from the stop.
    pub fn adopt_stop(&mut self, stop: Failure) {
        self.adopted_stop = Some(stop);
    }

    /// Like [`stop`](Self::stop), but leaves out a failure from before the harness started.
    pub fn own_stop(&self) -> Option<&Failure> {
        match &self.stall {
            Some(stall) => Some(stall),
            None if self.is_inherited => self.adopted_stop.as_ref(),
            None => self.stop(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::Cause;

    const SECOND: Duration = Duration::from_secs(1);

    fn last_turn(number: u64, state: Turn) -> LastTurn {
        LastTurn { number: Some(number), state }
    }

    #[test]
    fn a_turn_is_live_from_enter_until_it_has_settled() {
        let start = Instant::now();
        let mut turn = TurnTracker::new(last_turn(1, Turn::Ended), start);
        assert!(!turn.is_live(start));
        turn.expect_turn(start + 9 * SECOND);
        assert!(turn.is_live(start + SECOND));
        assert!(!turn.is_live(start + 9 * SECOND));
        turn.see_transcript(last_turn(2, Turn::Running), start);
        assert!(turn.is_live(start + 99 * SECOND));
        turn.see_transcript(last_turn(2, Turn::Ended), start + SECOND);
        assert!(turn.is_live(start + SECOND));
        assert!(!turn.is_live(start + 2 * SECOND));
    }

    #[test]
    fn a_turn_that_nothing_runs_is_not_live() {
        let start = Instant::now();
        let turn = TurnTracker::new(last_turn(1, Turn::Running), start);
        assert_eq!((turn.is_live(start), turn.activity()), (false, Activity::Idle));
    }

    #[test]
    fn a_turn_that_was_stopped_without_a_record_is_not_live() {
        let start = Instant::now();
        let mut turn = TurnTracker::new(last_turn(1, Turn::Running), start);
        // Esc before any output leaves no record.
        turn.see_transcript(last_turn(2, Turn::Running), start);
        turn.hear(Some(Reported::Idle), start);
        assert!(!turn.is_live(start + SECOND));
    }

    #[test]
    fn a_question_holds_the_turn() {
        let start = Instant::now();
        let mut turn = TurnTracker::new(LastTurn::default(), start);
        turn.hear(Some(Reported::Asking), start);
        assert_eq!((turn.is_live(start + SECOND), turn.activity()), (true, Activity::Waiting));
    }

    #[test]
    fn the_dialog_at_a_limit_does_not_hold_the_turn() {
        let start = Instant::now();
        let mut turn = TurnTracker::new(LastTurn::default(), start);
        turn.hear(Some(Reported::Asking), start);
        let failure = Failure::new("", Cause::UsageLimit, None);
        turn.see_transcript(last_turn(1, Turn::Failed(failure)), start);
        turn.hear(Some(Reported::InDialog), start);
        assert_eq!((turn.is_live(start + SECOND), turn.activity()), (false, Activity::Limited));
        assert!(turn.own_stop().is_some());
    }
}
