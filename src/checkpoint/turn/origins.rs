//! Finds the files that a turn did not make from nothing, which undo must leave on the disk.
//!
//! A file that is new to the second snapshot can be the only copy of something older in two ways.
//!
//! It has **arrived**: the turn moved it in from outside, or renamed an ignored file. A rename keeps the
//! time of a file's birth, and a move to another disk keeps that of its last change. So a file has
//! arrived if either is from before the turn, unless it comes from a file that the first snapshot holds.
//!
//! Or it is a **remnant**: the turn has converted something that no snapshot holds, and removed the
//! source. Nothing on the disk ties a `.gz` to its dump. So once anything is lost in a turn, every new
//! file counts as a possible remnant, but for those whose content is known to come from elsewhere.
//!
//! These signs fade as files are saved again, so they are read when the turn ends and then stored.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;

use super::calls::{Calls, Command, Word};
use super::difference::{Difference, Fate};
use crate::checkpoint::snapshot::{Glance, identity};
use crate::checkpoint::store::{Change, Reader, Version};
use crate::platform::{born_at, modified_at, resolved};
use crate::store::{Origin, Origins};

/// A model cannot have typed out a file that is larger.
const LARGEST_TYPED: u64 = 1 << 20;

pub struct Evidence<'a> {
    pub calls: &'a Calls,
    /// One for each folder that the turn has worked in.
    pub differences: &'a [Difference],
    /// Whatever is older than this, the turn has not made.
    pub began_at: Timestamp,
    /// Those of the files in the first folder's first snapshot, while they are still known.
    pub inodes_before: Option<&'a [u64]>,
}

/// Something that has gone or shrunk in the turn, and that no snapshot holds.
struct Loss {
    path: PathBuf,
    could_be_typed_out: bool,
}

/// The first snapshot's files. They are read only if a question needs them.
struct EarlierFiles<'a> {
    difference: &'a Difference,
    known: Option<(BTreeMap<PathBuf, Version>, HashSet<String>)>,
}

impl EarlierFiles<'_> {
    /// Whether the file is a copy of one that the first snapshot holds, or that with an extension more
    /// or less, as `gzip` and `gunzip` make it.
    fn are_source_of(&mut self, reader: &mut Reader, path: &Path, new: &Version) -> Result<Source> {
        let (files, contents) = match &mut self.known {
            Some(known) => known,
            unknown => {
                let files = reader.files(&self.difference.root, &self.difference.before_tree)?;
                let contents = files.values().map(|it| it.object.clone()).collect();
                unknown.insert((files, contents))
            }
        };
        let mut packed_name = path.as_os_str().to_owned();
        packed_name.push(".");
        let next_name = files.range(PathBuf::from(packed_name)..).next().map(|(name, _)| name);
        let is_unpacked = next_name.is_some_and(|name| name.with_extension("") == path);
        let is_packed = path.extension().is_some() && files.contains_key(&path.with_extension(""));
        if contents.contains(&new.object) {
            return Ok(Source::SameContent);
        }
        Ok(if is_packed || is_unpacked { Source::SameName } else { Source::Unknown })
    }
}

#[derive(PartialEq)]
enum Source {
    SameContent,
    SameName,
    Unknown,
}

impl Evidence<'_> {
    pub fn examine(&self, reader: &mut Reader) -> Result<Origins> {
        let mut origins = Origins::default();
        let mut all_earlier = Vec::new();
        for (place, difference) in self.differences.iter().enumerate() {
            let mut earlier = EarlierFiles { difference, known: None };
            let inodes = self.inodes_before.filter(|_| place == 0);
            for path in self.arrivals(reader, &mut earlier, inodes)? {
                origins.kept.insert(path, Origin::Arrived);
            }
            all_earlier.push(earlier);
        }
        let mut losses = self.losses_in_snapshots(&origins);
        losses.extend(self.losses_named_by_calls(&origins));
        if !losses.is_empty() {
            for earlier in &mut all_earlier {
                self.keep_remnants(reader, earlier, &losses, &mut origins)?;
            }
        }
        origins.lost = losses.into_iter().map(|loss| loss.path).collect();
        Ok(origins)
    }

    fn arrivals(
        &self,
        reader: &mut Reader,
        earlier: &mut EarlierFiles,
        inodes: Option<&[u64]>,
    ) -> Result<Vec<PathBuf>> {
        let difference = earlier.difference;
        let left_out =
            HashSet::<&str>::from_iter(difference.before.left_out.values().map(|it| &*it.identity));
        let held = inodes.map(HashSet::<&u64>::from_iter);
        let is_old = |time: Option<Timestamp>| time.is_some_and(|it| it < self.began_at);
        let mut arrivals = Vec::new();
        for (path, Change { before, after }) in &difference.files {
            let (Some(new), Ok(about)) = (after, path.symlink_metadata()) else { continue };
            let is_same_content = before.as_ref().is_some_and(|old| old.object == new.object);
            let was_born_before = is_old(born_at(path));
            if is_same_content || !(was_born_before || is_old(modified_at(&about))) {
                continue;
            }
            let inode = about.ino();
            let has_arrived = match &held {
                Some(held) if was_born_before => !held.contains(&inode),
                _ if left_out.contains(&*identity(path)) => true,
                // An edit in place leaves the time of birth as it was.
                None if before.is_some() && !is_old(modified_at(&about)) => false,
                _ => match earlier.are_source_of(reader, path, new)? {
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

    /// What the snapshots show to have gone or shrunk, less what has only been renamed.
    fn losses_in_snapshots(&self, origins: &Origins) -> Vec<Loss> {
        let arrivals = BTreeSet::from_iter(origins.kept.keys().flat_map(|it| it.ancestors()));
        let mut still_there = HashSet::<String>::from_iter(arrivals.into_iter().map(identity));
        for difference in self.differences {
            still_there.extend(difference.after.left_out.values().map(|it| it.identity.clone()));
        }
        let mut losses = Vec::new();
        for difference in self.differences {
            for (path, old, fate) in difference.left_out_at_first() {
                let is_named =
                    || self.calls.edit(&path) || self.commands_into(&path).next().is_some();
                let is_lost = match fate {
                    Fate::Gone => !still_there.contains(&old.identity),
                    Fate::LeftOutAgain(new) if old.has_shrunk_to(new) => true,
                    // Logs and caches change in most turns. Only a call makes that a rewrite.
                    Fate::LeftOutAgain(_) => {
                        difference.changed_unseen.contains(&path) && is_named()
                    }
                    Fate::StillThere => is_named() && !is_untouched(&path, self.began_at),
                };
                if is_lost && self.calls.can_change(&path) {
                    let is_small_file = |it: Glance| {
                        !it.is_folder && it.extent.is_some_and(|it| it.bytes <= LARGEST_TYPED)
                    };
                    losses.push(Loss {
                        path,
                        could_be_typed_out: old.glance.is_none_or(is_small_file),
                    });
                }
            }
        }
        losses
    }

    fn commands_into(&self, path: &Path) -> impl Iterator<Item = &Command> {
        self.calls.commands.iter().filter(move |command| command.reaches_into(path))
    }

    /// What calls name outside the snapshots' sight, and what has gone from there in the turn.
    fn losses_named_by_calls(&self, origins: &Origins) -> Vec<Loss> {
        let arrivals = BTreeSet::from_iter(origins.kept.keys().flat_map(|it| it.ancestors()));
        let arrived_names =
            HashSet::<_>::from_iter(arrivals.iter().filter_map(|it| it.file_name()));
        let has_arrived =
            |word: &Word| word.path.file_name().is_some_and(|it| arrived_names.contains(it));
        let mut own_outputs = HashSet::new();
        let mut suspects = BTreeSet::from_iter(self.calls.edited.iter().cloned());
        for command in &self.calls.commands {
            let can_remove = command.runs("rm") || command.runs("mv");
            for (at, word) in command.words.iter().enumerate() {
                // As in `mv ~/notes .` and `mv ~/notes docs/plan`.
                let was_moved_in =
                    has_arrived(word) || command.words.get(at + 1).is_some_and(has_arrived);
                if word.path.components().count() < 2 || was_moved_in {
                    continue;
                }
                let place = resolved(&command.folder.join(&word.path));
                if word.is_output {
                    own_outputs.insert(place);
                } else if !own_outputs.contains(&place) && (can_remove || !place.is_dir()) {
                    suspects.insert(place);
                }
            }
        }
        let lost =
            suspects.into_iter().filter(|it| self.is_unseen(it) && self.has_lost_something(it));
        lost.map(|path| Loss { path, could_be_typed_out: true }).collect()
    }

    fn is_unseen(&self, path: &Path) -> bool {
        self.differences.iter().all(|difference| match path.strip_prefix(&difference.root) {
            // What is itself left out has been judged by the snapshots.
            Ok(inner) => inner.parent().is_some_and(|it| difference.before.leaves_out(it)),
            Err(_) => !difference.root.starts_with(path),
        })
    }

    /// Removing a file changes its folder, or the nearest one above that is still there.
    fn has_lost_something(&self, path: &Path) -> bool {
        let nearest = path.ancestors().find_map(|it| it.symlink_metadata().ok());
        nearest.is_some_and(|it| it.is_dir() && modified_at(&it) >= Some(self.began_at))
    }

    fn keep_remnants(
        &self,
        reader: &mut Reader,
        earlier: &mut EarlierFiles,
        losses: &[Loss],
        origins: &mut Origins,
    ) -> Result<()> {
        let was_seen_by_model = |loss: &Loss| {
            loss.could_be_typed_out
                && (self.calls.read.contains(&loss.path) || self.calls.name(&loss.path))
        };
        let may_be_typed_out = losses.iter().any(was_seen_by_model);
        let consuming =
            Vec::from_iter(losses.iter().flat_map(|loss| self.commands_into(&loss.path)));
        for (path, Change { before, after }) in &earlier.difference.files {
            let Some(new) = after.as_ref().filter(|_| !origins.kept.contains_key(path)) else {
                continue;
            };
            let is_named_beside_a_loss = consuming.iter().any(|command| command.names(path));
            let is_suspect = match before {
                Some(_) => is_named_beside_a_loss,
                None if self.calls.edit(path) => may_be_typed_out || is_named_beside_a_loss,
                None => true,
            };
            if is_suspect
                && earlier.are_source_of(reader, path, new)? != Source::SameContent
                && !self.is_spelt_out(reader, before.as_ref(), new)?
            {
                origins.kept.insert(path.clone(), Origin::MayBeRemnant);
            }
        }
        Ok(())
    }

    /// Whether all that the file has gained stands in a command, as after `echo done > status`.
    fn is_spelt_out(
        &self,
        reader: &mut Reader,
        old: Option<&Version>,
        new: &Version,
    ) -> Result<bool> {
        let content = reader.content(&new.object)?;
        let old_content = old.map(|it| reader.content(&it.object)).transpose()?.unwrap_or_default();
        let gained = content.strip_prefix(&old_content[..]).unwrap_or(&content).trim_ascii();
        let has_it =
            |command: &Command| memchr::memmem::find(command.text.as_bytes(), gained).is_some();
        Ok(gained.is_empty() || self.calls.commands.iter().any(has_it))
    }
}

fn is_untouched(path: &Path, since: Timestamp) -> bool {
    path.symlink_metadata().is_ok_and(|about| modified_at(&about) < Some(since))
}
