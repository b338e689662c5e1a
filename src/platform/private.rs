//! Files and folders that only their owner can open: they hold conversations.

use std::fs::{DirBuilder, File, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub fn create_folder(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format!("cannot create the folder {}", path.display()))
}

/// Opens a file for appending, and creates it and its folder if they are missing.
pub fn open_to_append(path: &Path) -> Result<File> {
    if let Some(folder) = path.parent() {
        create_folder(folder)?;
    }
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
        .with_context(|| format!("cannot write to {}", path.display()))
}

/// Removes every file below `folder` that is not among `kept`. It follows no link.
pub fn remove_all_but(folder: &Path, kept: &[PathBuf]) -> Result<()> {
    for path in super::entries(folder) {
        // Another tandem may be writing a draft, or removing the same file.
        let is_draft =
            path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b".tmp"));
        if path.is_dir() && !path.is_symlink() {
            remove_all_but(&path, kept)?;
        } else if !is_draft
            && !kept.contains(&path)
            && let Err(error) = std::fs::remove_file(&path)
            && error.kind() != std::io::ErrorKind::NotFound
        {
            return Err(error).with_context(|| format!("cannot remove {}", path.display()));
        }
    }
    Ok(())
}

/// Gives a file its content in one step, and creates its folder if that is missing.
pub fn replace(path: &Path, content: &str) -> Result<()> {
    replace_bytes(path, content.as_bytes())
}

pub fn replace_bytes(path: &Path, content: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    create_folder(folder)?;
    let write = || {
        let draft = tempfile::NamedTempFile::new_in(folder)?;
        std::fs::write(&draft, content)?;
        anyhow::Ok(draft.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot write to {}", path.display()))
}
