//! Finds the files that a turn has moved in from where no snapshot looks.
//!
//! A rename keeps a file's birth time, and a move to another disk keeps its modification time. So a
//! file has arrived if either is from before the turn, unless it comes from a file that the first
//! snapshot holds.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;

use super::Evidence;
use super::earlier::{EarlierFiles, Source};
use crate::checkpoint::snapshot::identity;
use crate::checkpoint::store::{Change, Reader};
use crate::checkpoint::turn::difference::Difference;
use crate::platform::{born_at, modified_at};

impl Evidence<'_> {
    pub(super) fn arrivals(&self, reader: &mut Reader) -> Result<BTreeSet<PathBuf>> {
        let mut arrivals = BTreeSet::new();
        let mut inodes = self.inodes_before;
        for difference in self.differences {
            // The inodes are those of the first folder only.
            arrivals.extend(self.arrivals_in(reader, difference, inodes.take())?);
        }
        Ok(arrivals)
    }

    fn arrivals_in(
        &self,
        reader: &mut Reader,
        difference: &Difference,
        inodes: Option<&[u64]>,
    ) -> Result<Vec<PathBuf>> {
        let mut earlier = EarlierFiles::of(difference);
        let left_out =
            HashSet::<&str>::from_iter(difference.before.left_out.values().map(|it| &*it.identity));
        let held = inodes.map(HashSet::<&u64>::from_iter);
        let is_old = |time: Option<Timestamp>| time.is_some_and(|it| it < self.began_at);
        let mut arrivals = Vec::new();
        for (path, Change { before, after }) in &difference.files {
            let (Some(new), Ok(about)) = (after, path.symlink_metadata()) else { continue };
            let is_same_content = before.as_ref().is_some_and(|old| old.object == new.object);
            let was_born_before = is_old(born_at(path));
            let was_written_before = is_old(modified_at(&about));
            if is_same_content || !(was_born_before || was_written_before) {
                continue;
            }
            let has_arrived = match &held {
                Some(held) if was_born_before => !held.contains(&about.ino()),
                _ if left_out.contains(&*identity(path)) => true,
                // An edit in place leaves the time of birth as it was.
                None if before.is_some() && !was_written_before => false,
                _ => match earlier.source_of(reader, path, new)? {
                    Source::SameContent => false,
                    Source::SameName => was_born_before || before.is_some(),
                    Source::Unknown => true,
                },
            };
            if has_arrived {
                arrivals.push(path.clone());
            }
        }
        Ok(arrivals)
    }
}
