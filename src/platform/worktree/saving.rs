//! Copies files out of a worktree that is about to be removed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::platform::private;

const EXECUTABLE: u32 = 0o100;

/// Whether two files have the same bytes and can both be run or both not, or two symlinks have the same
/// target. That is all that git keeps of either. Nothing else counts as a copy, not even a folder.
pub fn is_copy(path: &Path, other: &Path) -> bool {
    let compare = || -> std::io::Result<bool> {
        let about = path.symlink_metadata()?;
        let about_other = other.symlink_metadata()?;
        if about.is_symlink() {
            return Ok(fs::read_link(path)? == fs::read_link(other)?);
        }
        Ok(about.is_file()
            && about_other.is_file()
            && about.mode() & EXECUTABLE == about_other.mode() & EXECUTABLE
            && fs::read(path)? == fs::read(other)?)
    };
    compare().unwrap_or(false)
}

/// Copies a file, a symlink or a folder to `keep`, but for what is the same at `counterpart`.
pub fn save(path: &Path, counterpart: Option<&Path>, keep: &Path) -> Result<()> {
    let kind = match path.symlink_metadata() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(()),
        about => about?.file_type(),
    };
    if counterpart.is_some_and(|it| is_copy(path, it)) {
        return Ok(());
    }
    // A file named `.git` only points to a repository. A folder of that name is of use only whole.
    let is_git = path.ends_with(".git");
    if kind.is_dir() {
        let counterpart = if is_git { None } else { counterpart };
        if counterpart.is_none() {
            // git does not take a folder for a repository without its empty folders.
            private::create_folder(keep)?;
        }
        for entry in fs::read_dir(path)? {
            let name = entry?.file_name();
            let counterpart = counterpart.map(|folder| folder.join(&name));
            save(&path.join(&name), counterpart.as_deref(), &keep.join(&name))?;
        }
    } else if kind.is_symlink() {
        keep.parent().map_or(Ok(()), private::create_folder)?;
        // An earlier attempt to close may have left one.
        let _ = fs::remove_file(keep);
        std::os::unix::fs::symlink(fs::read_link(path)?, keep)?;
    } else if kind.is_file() && !is_git {
        let content = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        private::replace_bytes(keep, &content)?;
    }
    Ok(())
}
