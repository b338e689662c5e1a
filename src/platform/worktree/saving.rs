//! Copies files out of a worktree that is about to be removed.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::platform::private;

/// Copies a file, a symlink or a folder to `keep`, but for what is the same at `counterpart`.
pub fn save(path: &Path, counterpart: Option<&Path>, keep: &Path) -> Result<()> {
    let kind = match path.symlink_metadata() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(()),
        about => about?.file_type(),
    };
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
        let target = fs::read_link(path)?;
        if counterpart.and_then(|it| fs::read_link(it).ok()).as_ref() != Some(&target) {
            keep.parent().map_or(Ok(()), private::create_folder)?;
            // An earlier attempt to close may have left one.
            let _ = fs::remove_file(keep);
            std::os::unix::fs::symlink(target, keep)?;
        }
    } else if kind.is_file() && !is_git {
        let content = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        if counterpart.and_then(|it| fs::read(it).ok()).as_ref() != Some(&content) {
            private::replace_bytes(keep, &content)?;
        }
    }
    Ok(())
}
