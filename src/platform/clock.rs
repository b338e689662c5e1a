//! Orders timestamps by recency, even if the clock has been set back since some of them were taken.

use jiff::{SignedDuration, Timestamp};

/// A file server's clock may well be ahead by this much.
const SKEW: SignedDuration = SignedDuration::from_mins(1);
/// How long ago the clock is taken to have been set back.
const SINCE_SET_BACK: SignedDuration = SignedDuration::from_hours(1);

/// A sort key that is greater for what happened later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Recency {
    likely: Timestamp,
    stamped: Timestamp,
}

impl Recency {
    /// A timestamp in the future must be from before the clock was set back. It counts as an hour
    /// old: earlier than what has just happened, and later than what happened days ago.
    pub fn of(stamped: impl TryInto<Timestamp>, now: Timestamp) -> Self {
        let stamped = stamped.try_into().unwrap_or_default();
        let likely = if is_in_future(stamped, now) { now - SINCE_SET_BACK } else { stamped };
        Self { likely, stamped }
    }
}

pub fn is_in_future(stamped: Timestamp, now: Timestamp) -> bool {
    stamped.duration_since(now) > SKEW
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_stamped_before_the_clock_went_back_comes_before_what_has_just_happened() {
        let now = Timestamp::now();
        let oldest_first = [-3000, 200, 300, -5, 0]
            .map(|minutes| Recency::of(now + SignedDuration::from_mins(minutes), now));
        assert!(oldest_first.is_sorted(), "{oldest_first:?}");
    }
}
