//! The operating system: the environment, files, processes and git.

#[cfg(test)]
pub mod crash;
pub mod environment;
pub mod git;
pub mod private;
pub mod processes;
pub mod user_file;

use std::path::{Path, PathBuf};

/// What is in a folder; nothing if it cannot be read.
pub fn entries<P: AsRef<Path>>(folder: P) -> impl Iterator<Item = PathBuf> + use<P> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
