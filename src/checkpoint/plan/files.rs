//! Works out what each file has to become.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::disk::{OnDisk, folders_above, non_folder_above};
use super::merge::{Merged, take_out};
use crate::checkpoint::snapshot::UNFINISHED;
use crate::checkpoint::store::{Change, Reader, Version};
use crate::platform::entries;

/// Its paths are full ones.
#[derive(Default)]
pub struct FilePlan {
    pub steps: BTreeMap<PathBuf, Step>,
    /// The folders that are to be there, each with the mode that it gets if it has to be made. Any
    /// other goes once the plan has emptied it.
    pub folders: BTreeMap<PathBuf, u32>,
    /// Later edits to these would be overwritten.
    pub overlapping: BTreeSet<PathBuf>,
    /// As they are now, these could not be saved for `redo`.
    pub unholdable: BTreeSet<PathBuf>,
}

/// `None` is no file.
pub struct Step {
    /// The folder that it is in. Nothing at or above that is made or removed.
    pub root: PathBuf,
    pub now: Option<Version>,
    pub wanted: Option<Version>,
}

impl FilePlan {
    /// Adds the taking back of a change. Of several to one file, the latest has to come first.
    pub fn take_back(
        &mut self,
        reader: &mut Reader,
        root: &Path,
        path: &Path,
        change: &Change,
        folders_before: &BTreeMap<PathBuf, u32>,
    ) -> Result<()> {
        let mut step = match self.steps.remove(path) {
            Some(step) => step,
            None => {
                let now = match OnDisk::at(root, path) {
                    OnDisk::NoFile => None,
                    OnDisk::File { version, .. } if change.after.as_ref() == Some(&version) => {
                        Some(version)
                    }
                    // A merge will need it, and no snapshot has it.
                    OnDisk::File { version, content } => {
                        Some(reader.remember(content, version.mode))
                    }
                    OnDisk::Unholdable => {
                        self.unholdable.insert(path.to_owned());
                        return Ok(());
                    }
                };
                Step { root: root.to_owned(), wanted: now.clone(), now }
            }
        };
        step.wanted = match take_out(reader, change, &step.wanted)? {
            Merged::Clean(version) => version,
            Merged::Overlap => {
                self.overlapping.insert(path.to_owned());
                change.before.clone()
            }
        };
        self.steps.insert(path.to_owned(), step);
        for folder in folders_above(root, path) {
            match folders_before.get(folder) {
                Some(mode) => self.folders.insert(folder.to_owned(), *mode),
                None => self.folders.remove(folder),
            };
        }
        Ok(())
    }

    pub fn changing(&self) -> impl Iterator<Item = (&PathBuf, &Step)> {
        self.steps.iter().filter(|(_, step)| step.now != step.wanted)
    }

    /// What stands where a file has to go, and is not removed by the plan.
    pub fn obstacles(&self) -> BTreeSet<PathBuf> {
        let mut obstacles = BTreeSet::new();
        for (path, step) in self.changing().filter(|(_, step)| step.wanted.is_some()) {
            let in_the_way = non_folder_above(&step.root, path);
            let in_the_way = in_the_way.or_else(|| is_folder(path).then(|| path.clone()));
            obstacles.extend(in_the_way.filter(|it| !self.removes(it)));
        }
        obstacles
    }

    /// Whether no file is left at or under the path.
    fn removes(&self, path: &Path) -> bool {
        if is_folder(path) {
            return entries(path).all(|inner| self.removes(&inner));
        }
        path.ends_with(UNFINISHED) || self.steps.get(path).is_some_and(|step| step.wanted.is_none())
    }
}

pub fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_dir())
}
