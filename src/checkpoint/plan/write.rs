//! Writes a plan's files. Each is replaced atomically, so a kill never leaves one half written.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::disk::{OnDisk, folders_above, non_folder_above};
use super::files::{FilePlan, Step, is_folder};
use crate::checkpoint::snapshot::UNFINISHED;
use crate::checkpoint::store::{LINK, Reader, Version};
use crate::platform::entries;

const USUAL_FOLDER_MODE: u32 = 0o755;

impl FilePlan {
    /// Carries out the steps, checking each file again just before changing it. Returns the files
    /// that were skipped because somebody has saved them since the plan was made.
    pub fn write(&self, reader: &mut Reader) -> Result<BTreeSet<PathBuf>> {
        let mut saved_meanwhile = BTreeSet::new();
        // Deletions go first, since a file may take a folder's place, or a folder a file's.
        for (path, step) in self.changing().filter(|(_, step)| step.wanted.is_none()) {
            #[cfg(test)]
            crate::platform::crash::step();
            if OnDisk::at(&step.root, path).is(step.now.as_ref()) {
                fs::remove_file(path)
                    .with_context(|| format!("cannot delete {}", path.display()))?;
            } else {
                saved_meanwhile.insert(path.clone());
            }
        }
        for (path, step) in &self.steps {
            self.clear_up_around(path, step);
        }
        for (path, step) in self.changing() {
            let Some(wanted) = &step.wanted else { continue };
            let content = reader.content(&wanted.object)?;
            let written = self.write_file(path, step, wanted, &content);
            if !written.with_context(|| format!("cannot write to {}", path.display()))? {
                saved_meanwhile.insert(path.clone());
            }
        }
        Ok(saved_meanwhile)
    }

    /// Removes a temporary file that a killed undo left beside `path`, and the unwanted folders
    /// that deleting `path` has emptied.
    fn clear_up_around(&self, path: &Path, step: &Step) {
        if non_folder_above(&step.root, path).is_some() {
            return;
        }
        let _ = fs::remove_file(path.with_file_name(UNFINISHED));
        if step.wanted.is_none() {
            let above = folders_above(&step.root, path);
            for folder in above.take_while(|it| !self.folders.contains_key(*it)) {
                // `remove_dir` fails for a folder that is not empty, which should stay.
                let _ = fs::remove_dir(folder);
            }
        }
    }

    /// Writes one file through a temporary one. Returns false, and leaves the path alone, if it
    /// does not hold what the plan expects.
    fn write_file(
        &self,
        path: &Path,
        step: &Step,
        wanted: &Version,
        content: &[u8],
    ) -> io::Result<bool> {
        if non_folder_above(&step.root, path).is_some() {
            return Ok(false);
        }
        make_folders(&step.root, path, &self.folders)?;
        let draft = path.with_file_name(UNFINISHED);
        let replace = || {
            write_draft(&draft, wanted.mode, content)?;
            #[cfg(test)]
            crate::platform::crash::step();
            remove_if_only_folders(path);
            if is_folder(path) || !OnDisk::at(&step.root, path).is(step.now.as_ref()) {
                return Ok(false);
            }
            fs::rename(&draft, path).map(|()| true)
        };
        let outcome = replace();
        let _ = fs::remove_file(&draft);
        outcome
    }
}

fn make_folders(root: &Path, path: &Path, modes: &BTreeMap<PathBuf, u32>) -> io::Result<()> {
    let missing = Vec::from_iter(folders_above(root, path).take_while(|it| !it.is_dir()));
    for folder in missing.into_iter().rev() {
        // The owner needs full access, or the files could not be written into the folder.
        let mode = modes.get(folder).map_or(USUAL_FOLDER_MODE, |mode| mode | 0o700);
        DirBuilder::new().mode(mode).create(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(mode))?;
    }
    Ok(())
}

fn write_draft(draft: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
    if mode == LINK {
        return symlink(OsStr::from_bytes(content), draft);
    }
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(draft)?;
    file.write_all(content)?;
    file.set_permissions(Permissions::from_mode(mode))
}

fn remove_if_only_folders(path: &Path) {
    if is_folder(path) {
        entries(path).for_each(|inner| remove_if_only_folders(&inner));
        let _ = fs::remove_dir(path);
    }
}
