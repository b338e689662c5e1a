//! Finds what a turn has removed or rewritten where no snapshot holds it, and what it has only used
//! there, which may go later.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::Evidence;
use crate::checkpoint::snapshot::{LeftOut, identity, is_cache};
use crate::checkpoint::turn::calls::Command;
use crate::checkpoint::turn::difference::{Difference, Fate};
use crate::conversation::command::{Role, Word};
use crate::platform::{born_at, modified_at};
use crate::store::EntryKind;

impl Evidence<'_> {
    /// The left-out files and folders that have gone or shrunk between the snapshots, except those
    /// that were only renamed.
    pub(super) fn losses_in_snapshots(
        &self,
        arrivals: &BTreeSet<PathBuf>,
    ) -> BTreeMap<PathBuf, EntryKind> {
        let mut still_there =
            HashSet::<String>::from_iter(with_folders(arrivals).into_iter().map(identity));
        for difference in self.differences {
            still_there.extend(difference.after.left_out.values().map(|it| it.identity.clone()));
        }
        let mut losses = BTreeMap::new();
        for difference in self.differences {
            for (path, old, fate) in difference.left_out_at_first() {
                if old.is_cache() || !self.calls.can_change(&path) {
                    continue;
                }
                let is_lost = match fate {
                    Fate::Gone => !still_there.contains(&old.identity),
                    Fate::LeftOutAgain(new) => self.has_lost_part(difference, &path, old, new),
                    Fate::StillThere => {
                        self.calls.reach_into(&path) && !is_untouched(&path, self.began_at)
                    }
                };
                if is_lost {
                    let has_gone = path.symlink_metadata().is_err();
                    losses.insert(path, if has_gone { old.kind() } else { EntryKind::Unknown });
                }
            }
        }
        losses
    }

    fn has_lost_part(
        &self,
        difference: &Difference,
        path: &Path,
        old: &LeftOut,
        new: &LeftOut,
    ) -> bool {
        // A program that has been built anew is no loss.
        if path.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0) {
            return false;
        }
        // Logs change in most turns. Only a call that names one makes that a rewrite.
        let is_rewritten = difference.changed_unseen.contains(path) && self.calls.reach_into(path);
        is_rewritten || old.may_have_shrunk_to(new)
    }

    /// The paths that the calls name where no snapshot looks, and that seem to have been removed or
    /// overwritten during the turn.
    pub(super) fn losses_named_by_calls(
        &self,
        arrivals: &BTreeSet<PathBuf>,
    ) -> BTreeMap<PathBuf, EntryKind> {
        let arrivals = with_folders(arrivals);
        let arrived_names =
            HashSet::<_>::from_iter(arrivals.iter().filter_map(|it| it.file_name()));
        let has_arrived =
            |word: &Word| word.path.file_name().is_some_and(|it| arrived_names.contains(it));
        let mut own_outputs = HashSet::<PathBuf>::from_iter(self.calls.written.iter().cloned());
        let mut inputs = BTreeSet::new();
        let mut suspects = &self.calls.edited - &self.calls.written;
        for command in &self.calls.commands {
            let can_remove = command.runs("rm") || command.runs("mv");
            for (at, word) in command.words.iter().enumerate() {
                // A path that was moved into the project is not lost, as in `mv ~/notes .` and
                // `mv ~/notes docs/plan`.
                let was_moved_in =
                    has_arrived(word) || command.words.get(at + 1).is_some_and(has_arrived);
                if !may_lead_out_of_sight(word) || was_moved_in {
                    continue;
                }
                let place = command.place_of(word);
                if word.role == Role::Output {
                    own_outputs.insert(place);
                } else if !is_scratch(&place, &own_outputs) {
                    let is_matched_pattern = command.matches_of(word).iter().any(|it| *it != place);
                    let is_surely_there = is_matched_pattern || (place.is_dir() && !can_remove);
                    if word.role != Role::LookedAt && !is_surely_there {
                        suspects.insert(place.clone());
                    }
                    inputs.insert(place);
                }
            }
        }
        suspects.retain(|it| self.has_lost_something(it));
        // An input that was then overwritten is lost too, as in
        // `cp ~/settings backup; echo fresh >~/settings`.
        let is_rewritten = |input: &PathBuf| {
            let is_old = born_at(input).is_some_and(|it| it < self.began_at);
            let was_written = own_outputs.contains(input);
            input.is_file() && !is_untouched(input, self.began_at) && (is_old || was_written)
        };
        suspects.extend(inputs.into_iter().filter(is_rewritten));
        suspects.retain(|it| self.is_unseen(it));
        suspects.into_iter().map(|path| (path, EntryKind::Unknown)).collect()
    }

    /// The turn's possible inputs that no snapshot holds: the paths that its calls name, that are
    /// older than the turn, and that still exist. If one goes later, it is a loss.
    pub(super) fn sources(&self) -> BTreeSet<PathBuf> {
        let inputs = |command: &'_ Command| {
            let is_input = |word: &&Word| matches!(word.role, Role::Other | Role::LookedAt);
            let words = command.words.iter().filter(is_input);
            Vec::from_iter(words.flat_map(|word| command.matches_of(word)))
        };
        let mut sources = BTreeSet::from_iter(self.calls.commands.iter().flat_map(inputs));
        sources.extend(self.calls.read.keys().cloned());
        let is_held = |path: &Path| {
            self.differences.iter().any(|it| it.covers(path) || it.root.starts_with(path))
        };
        sources.retain(|it| is_untouched(it, self.began_at) && !is_held(it) && !is_in_cache(it));
        sources
    }

    fn is_unseen(&self, path: &Path) -> bool {
        let is_unseen_by = |difference: &Difference| match path.strip_prefix(&difference.root) {
            // A path that a manifest notes by itself is judged by `losses_in_snapshots`. Only what
            // lies inside a left-out folder counts here.
            Ok(inner) => inner.parent().is_some_and(|it| difference.before.leaves_out(it)),
            Err(_) => !difference.root.starts_with(path),
        };
        self.differences.iter().all(is_unseen_by) && !is_in_cache(path)
    }

    /// Whether something may have been removed at `path` during the turn. A removal changes the
    /// mtime of the nearest folder that still exists.
    fn has_lost_something(&self, path: &Path) -> bool {
        let nearest = path.ancestors().find_map(|it| it.symlink_metadata().ok());
        nearest.is_some_and(|it| it.is_dir() && modified_at(&it) >= Some(self.began_at))
    }
}

/// Whether a word may be a path that no snapshot covers. A bare word names a file in the command's
/// folder, which the snapshots judge, unless a `cd` came before it. Even then, a bare word without
/// an extension is usually a program or an argument.
fn may_lead_out_of_sight(word: &Word) -> bool {
    word.path.components().count() >= 2
        || (word.after_cd.is_some() && word.path.extension().is_some())
}

/// Whether the turn has made the place itself, or a folder around it that it has removed again.
fn is_scratch(place: &Path, own_outputs: &HashSet<PathBuf>) -> bool {
    own_outputs.contains(place)
        || place.ancestors().any(|it| own_outputs.contains(it) && !it.exists())
}

/// The paths, and all folders above them.
fn with_folders(paths: &BTreeSet<PathBuf>) -> BTreeSet<&Path> {
    paths.iter().flat_map(|it| it.ancestors()).collect()
}

fn is_in_cache(path: &Path) -> bool {
    path.ancestors().any(is_cache)
}

fn is_untouched(path: &Path, since: Timestamp) -> bool {
    path.symlink_metadata().is_ok_and(|about| modified_at(&about) < Some(since))
}
