//! Finds the files that a turn did not make from nothing, which undo must leave on the disk.
//!
//! A file that differs in the second snapshot can be the only copy of something older in two ways:
//!
//! - It has **arrived**: the turn moved it in from outside, or renamed an ignored file (`arrivals`).
//! - It is a **remnant**: the turn made it out of something that no snapshot holds (`remnants`), and
//!   that source has gone, in the turn or since (`losses`).
//!
//! The signs of an arrival or a loss are files' times, which fade as files are saved again. So they
//! are read when the turn ends, and stored. Remnants are worked out when the turn is undone.

mod arrivals;
mod earlier;
mod losses;
mod remnants;

use anyhow::Result;
use jiff::Timestamp;

use super::calls::Calls;
use super::difference::Difference;
use crate::checkpoint::store::Reader;
use crate::store::Origins;
pub use remnants::remnants_of;

pub struct Evidence<'a> {
    pub calls: &'a Calls,
    /// A difference for each folder that the turn has worked in.
    pub differences: &'a [Difference],
    /// When the turn began. The turn did not make anything that is older.
    pub began_at: Timestamp,
    /// The inodes of the files in the first folder's first snapshot. They are not stored, so only
    /// the recorder knows them.
    pub inodes_before: Option<&'a [u64]>,
}

impl Evidence<'_> {
    pub fn examine(&self, reader: &mut Reader) -> Result<Origins> {
        let arrivals = self.arrivals(reader)?;
        let mut losses = self.losses_in_snapshots(&arrivals);
        losses.extend(self.losses_named_by_calls(&arrivals));
        Ok(Origins { arrivals, losses, sources: self.sources(), ..Origins::default() })
    }
}
