//! Orders participants by how much of their quota is left, for `prefer = "room"`.
//!
//! It goes by the figures that the harnesses have reported in any session, and asks no provider.

use anyhow::Result;

use crate::config::Prefer;
use crate::harness::LimitWindow;
use crate::installation::Installation;
use crate::participant::Participant;
use crate::programs;
use crate::store::{LimitStatus, Session};

/// Rooms that differ by no more points than this count as equal, and the user's order decides.
const NEAR_TIE: f64 = 10.0;

/// The participants in the order in which the user wants tandem to pick them. With no session, they are
/// for a new one in the current folder.
pub fn by_preference(
    installation: &Installation,
    session: Option<&Session>,
    in_order: Vec<Participant>,
) -> Result<Vec<Participant>> {
    if installation.config.prefer == Prefer::Order {
        return Ok(in_order);
    }
    let store = &installation.store;
    let mut rooms = Vec::new();
    for participant in in_order {
        let status = match session {
            Some(session) => programs::limit_status(store, participant, session)?,
            None => programs::limit_status_in(store, participant, &installation.env.cwd)?,
        };
        rooms.push((participant, Room::of(&status)));
    }
    Ok(roomiest_first(rooms))
}

#[derive(Clone, Copy, Debug)]
enum Room {
    /// This many percent are left, and no window is nearly used up.
    Ample(f64),
    /// No figure has been seen. It may be a key that is paid by the token, or a local model, so it
    /// must not pass for an unused subscription.
    Unknown,
    Scarce(f64),
    /// A limit has been reached, or the provider fails.
    None,
}

impl Room {
    fn of(status: &LimitStatus) -> Self {
        let left = |window: &LimitWindow| 100.0 - window.used_percent;
        match status.fullest_window() {
            _ if status.stop.is_some() => Self::None,
            Some(window) if window.is_nearly_full() => Self::Scarce(left(window)),
            Some(window) => Self::Ample(left(window)),
            None if status.has_reset_windows => Self::Ample(100.0),
            None => Self::Unknown,
        }
    }

    /// Whether the difference is reason enough to leave the user's order.
    fn exceeds(self, other: Self) -> bool {
        match (self, other) {
            (Self::Ample(own), Self::Ample(others)) => own > others + NEAR_TIE,
            (Self::Scarce(own), Self::Scarce(others)) => own > others,
            (Self::Ample(_), _)
            | (Self::Unknown, Self::Scarce(_) | Self::None)
            | (Self::Scarce(_), Self::None) => true,
            _ => false,
        }
    }
}

/// Picks, again and again, the first whose room no other's exceeds. A sort would not do, since a tie
/// of A with B and of B with C is no tie of A with C.
fn roomiest_first<T>(mut rest: Vec<(T, Room)>) -> Vec<T> {
    let mut ranked = Vec::new();
    while let Some(best) =
        rest.iter().position(|(_, room)| rest.iter().all(|(_, other)| !other.exceeds(*room)))
    {
        ranked.push(rest.remove(best).0);
    }
    ranked
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::{Cause, Failure};

    /// A word is the percentages used of an account's windows, or `unseen`, `reset` or `limited`.
    fn room(word: &str) -> Room {
        let window = |used: &str| {
            Some(LimitWindow { minutes: 300, used_percent: used.parse().ok()?, resets_at: None })
        };
        Room::of(&LimitStatus {
            windows: word.split('/').filter_map(window).collect(),
            has_reset_windows: word.contains("reset"),
            stop: word.contains("limited").then(|| Failure::new("", Cause::UsageLimit, None)),
        })
    }

    #[test]
    fn the_most_room_comes_first() {
        for (in_order, expected) in [
            ("70 20", "20 70"),
            ("30 20", "30 20"),
            ("40 32 24", "32 24 40"),
            ("5/80 50/50", "50/50 5/80"),
            ("40 reset", "reset 40"),
            ("reset/80 40", "40 reset/80"),
            ("unseen 85", "85 unseen"),
            ("95 unseen", "unseen 95"),
            ("92 88", "88 92"),
            ("99 93", "93 99"),
            ("10/limited 100 unseen", "unseen 100 10/limited"),
        ] {
            let rooms = in_order.split(' ').map(|word| (word, room(word))).collect();
            assert_eq!(roomiest_first(rooms).join(" "), expected);
        }
    }
}
