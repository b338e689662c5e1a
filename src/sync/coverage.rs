//! Which stretches of the conversation a native session accounts for, as a recovery finds them.
//!
//! tandem delivers events in order. So if a native session has a copy of a later event and lacks an
//! earlier one, the earlier one had been rewound. The exception is a *hole*: a stretch that tandem has
//! left out on purpose, and for which it has written a digest or a notice.

use std::collections::HashSet;

use crate::store::Seq;

#[derive(Default)]
pub struct Coverage {
    /// The events that it has copies of, in ascending order.
    delivered: Vec<Seq>,
    /// Those of them that come directly after a hole.
    after_holes: HashSet<Seq>,
    is_in_hole: bool,
}

impl Coverage {
    pub fn is_in_hole(&self) -> bool {
        self.is_in_hole
    }

    /// A hole reaches from the last copy to the next one.
    pub fn open_hole(&mut self) {
        self.is_in_hole = true;
    }

    /// A hole ends at this event, which need not be a copy. Call once all copies have been added.
    pub fn add_hole_before(&mut self, event: Seq) {
        if let Err(at) = self.delivered.binary_search(&event) {
            self.delivered.insert(at, event);
        }
        self.after_holes.insert(event);
    }

    pub fn add_copy(&mut self, event: Seq) {
        if self.delivered.last() >= Some(&event) {
            return;
        }
        self.delivered.push(event);
        if std::mem::take(&mut self.is_in_hole) {
            self.after_holes.insert(event);
        }
    }

    /// For an event that the native session lacks: whether it goes past that event with no hole.
    pub fn passes_over(&self, event: Seq) -> bool {
        let next = self.delivered.get(self.delivered.partition_point(|&copy| copy < event));
        next.is_some_and(|next| !self.after_holes.contains(next))
    }
}
