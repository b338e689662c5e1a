//! Works out what each file has to become.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::disk::{OnDisk, folders_above, non_folder_above};
use super::merge::{Merged, take_out};
use crate::checkpoint::snapshot::UNFINISHED;
use crate::checkpoint::store::{Change, Reader, Version};
use crate::platform::entries;

/// The part of a plan that changes files. All paths are absolute.
#[derive(Default)]
pub struct FilePlan {
    pub steps: BTreeMap<PathBuf, Step>,
    /// The folders that should exist afterwards, each with the mode to create it with. Any other
    /// folder is removed if the plan empties it.
    pub folders: BTreeMap<PathBuf, u32>,
    /// Files in which the plan would overwrite later edits.
    pub overlapping: BTreeSet<PathBuf>,
    /// Files that the plan skips, because their present content could not be saved for `redo`.
    pub unsavable: BTreeSet<PathBuf>,
}

/// One file's present and planned version. `None` means that the file does not exist.
pub struct Step {
    /// The snapshot root that holds the file. No folder at or above the root is created or removed.
    pub root: PathBuf,
    pub now: Option<Version>,
    pub wanted: Option<Version>,
}

impl FilePlan {
    /// Plans to take back one change. Add several changes to the same file latest first.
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
                    // The file was edited after the change. The merge needs this content, which may
                    // be in no snapshot.
                    OnDisk::File { version, content } => {
                        Some(reader.remember(content, version.mode))
                    }
                    OnDisk::Unsavable => {
                        self.unsavable.insert(path.to_owned());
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

    /// The files and folders that stand in the way of a file to be written, and that the plan does
    /// not remove.
    pub fn obstacles(&self) -> BTreeSet<PathBuf> {
        let mut obstacles = BTreeSet::new();
        for (path, step) in self.changing().filter(|(_, step)| step.wanted.is_some()) {
            let mut in_the_way = non_folder_above(&step.root, path);
            if in_the_way.is_none() && is_folder(path) {
                in_the_way = Some(path.clone());
            }
            if let Some(obstacle) = in_the_way
                && !self.removes(&obstacle)
            {
                obstacles.insert(obstacle);
            }
        }
        obstacles
    }

    /// Whether the plan removes every file at or under `path`.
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
