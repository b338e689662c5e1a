//! Shows what one turn did, or several together.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::git::ProjectGit;
use super::plan::{Merged, take_out};
use super::store::{Change, SnapshotStore, Version};
use super::turn::{Effect, Inspector, LeftAlone, TurnChanges};

#[derive(Default)]
pub struct Patch {
    /// The changed files, by absolute path.
    pub files: BTreeMap<PathBuf, Change>,
    /// The output of `git diff`. Its paths are relative to the folder that the checkpoints cover.
    pub text: Vec<u8>,
    /// Reasons why the patch may lack some of the turns' changes, or include somebody else's.
    pub doubts: Vec<String>,
    /// Sentences on what a diff cannot show, such as commits and changes to ignored files.
    pub notes: Vec<String>,
    /// There is a definite sign that the turns changed a file that `files` lacks, such as an
    /// ignored one. Merely having run a command does not count.
    pub is_partial: bool,
}

impl Inspector<'_> {
    /// The combined patch of `turns`, which come oldest first. With `is_summary` the text is a
    /// diffstat.
    pub fn patch(&mut self, turns: &[TurnChanges], is_summary: bool) -> Result<Patch> {
        let mut patch = Patch::default();
        self.combine(turns, &mut patch)?;
        self.add_notes(turns, &mut patch);
        let all_roots = BTreeSet::from_iter(turns.iter().flat_map(|turn| &turn.roots));
        // A worktree that lies inside the repository is shown as part of the repository's diff.
        let is_outermost =
            |root: &&&PathBuf| !all_roots.iter().any(|it| it != *root && root.starts_with(it));
        let mut shown_roots = Vec::new();
        for root in all_roots.iter().filter(is_outermost) {
            let files =
                Vec::from_iter(patch.files.iter().filter(|(path, _)| path.starts_with(root)));
            if !files.is_empty() {
                patch.text.extend(self.text_for(root, &files, is_summary)?);
                shown_roots.push(root.display().to_string());
            }
        }
        if shown_roots.len() > 1 {
            patch.notes.push(format!("the paths start at {}", shown_roots.join(", and then at ")));
        }
        Ok(patch)
    }

    /// Starts from each file's last version, and takes the turns' changes out of it, the latest first.
    /// So what the user did between the turns is on both sides, and does not show.
    fn combine(&mut self, turns: &[TurnChanges], patch: &mut Patch) -> Result<()> {
        let mut mixed = BTreeSet::new();
        for (path, change) in turns.iter().rev().flat_map(|turn| &turn.files) {
            let Some(combined) = patch.files.get_mut(path) else {
                patch.files.insert(path.clone(), change.clone());
                continue;
            };
            combined.before = match take_out(&mut self.reader, change, &combined.before)? {
                Merged::Clean(version) => version,
                Merged::Overlap => {
                    mixed.insert(path);
                    change.before.clone()
                }
            };
        }
        patch.files.retain(|_, change| change.before != change.after);
        if !mixed.is_empty() {
            let files = self.names.several(mixed);
            patch.doubts.push(format!("edits from between the turns show too, in {files}"));
        }
        Ok(())
    }

    fn add_notes(&self, turns: &[TurnChanges], patch: &mut Patch) {
        for (path, change) in &patch.files {
            if let (Some(old), Some(new)) = (&change.before, &change.after)
                && old.object == new.object
            {
                let name = self.names.one(path);
                patch.notes.push(format!("{name} went from mode {:o} to {:o}", old.mode, new.mode));
            }
        }
        let others = Vec::from_iter(turns.iter().flat_map(|turn| &turn.others));
        let is_the_turns = |reason: &LeftAlone| {
            !matches!(reason, LeftAlone::NotByItsCalls | LeftAlone::BySession(_))
        };
        patch.is_partial = others.iter().any(|(_, reason)| is_the_turns(reason));
        patch.notes.extend(LeftAlone::sentences(others, &BTreeSet::new(), &self.names));
        for turn in turns {
            patch.doubts.extend(turn.doubts.iter().map(|doubt| doubt.sentence(turn.turn)));
            for (top, seen) in &turn.repositories {
                let place = self.names.one(top);
                let git = ProjectGit { env: &self.installation.env, folder: top };
                patch.notes.extend(seen.describe(git, turn.turn, &place));
                if let Effect::Unreadable(why) = &seen.effect {
                    patch.notes.push(format!("commits in {place} cannot be seen, since {why}"));
                }
            }
            patch.notes.extend(turn.describe_commits_elsewhere(&self.names));
            patch.notes.extend(turn.remarks.iter().cloned());
        }
        let mut said = BTreeSet::new();
        patch.notes.retain(|note| said.insert(note.clone()));
    }

    /// Makes the diff's text: git compares two trees that hold only these files, in a temporary
    /// store.
    fn text_for(
        &mut self,
        root: &Path,
        files: &[(&PathBuf, &Change)],
        is_summary: bool,
    ) -> Result<Vec<u8>> {
        let scratch = tempfile::TempDir::new()?;
        let store = SnapshotStore::temporary(&self.installation.env, scratch.path());
        let lock = store.lock()?;
        store.prepare(&lock)?;
        let mut tree_of = |side: fn(&Change) -> &Option<Version>| {
            store.write(&lock, "patch", None, |draft| {
                for (path, change) in files {
                    if let Some(version) = side(change) {
                        let content = self.reader.content(&version.object)?;
                        draft.put(path.strip_prefix(root)?, version.mode, &content)?;
                    }
                }
                Ok(())
            })
        };
        let before = tree_of(|change| &change.before)?;
        let after = tree_of(|change| &change.after)?;
        let format = if is_summary { "--stat" } else { "--patch" };
        store.run(&["diff", "--no-ext-diff", format, &before, &after], b"")
    }
}
