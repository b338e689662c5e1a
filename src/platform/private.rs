//! Files and folders that only their owner can open: they hold conversations.

use std::fs::{DirBuilder, File, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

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
