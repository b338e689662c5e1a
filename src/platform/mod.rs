//! The operating system: the environment, files, processes and git.

pub mod clock;
#[cfg(test)]
pub mod crash;
pub mod environment;
pub mod git;
pub mod npm;
pub mod path_keys;
pub mod private;
pub mod processes;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;
pub mod user_file;
pub mod worktree;
pub mod wrappers;

use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::{Component, Path, PathBuf};

use caseless::Caseless;
use jiff::Timestamp;
use unicode_normalization::UnicodeNormalization;

pub use system::{born_at, is_from_terminal};

pub const IS_MACOS: bool = cfg!(target_os = "macos");

/// A form that is equal for paths which differ only in case or in Unicode normalization. APFS, as
/// Macs have it, takes such paths for the same.
pub fn folded(path: &Path) -> PathBuf {
    path.to_string_lossy().nfd().default_case_fold().nfd().collect::<String>().into()
}

/// A form that is equal for the paths which this system takes for the same, links aside.
pub fn spelling(path: &Path) -> Cow<'_, Path> {
    if IS_MACOS { folded(path).into() } else { path.into() }
}

/// The path with its links followed, as far as it exists.
pub fn resolved(path: &Path) -> PathBuf {
    let resolve = |existing: &Path| {
        let mut place = existing.canonicalize().ok()?;
        for part in path.strip_prefix(existing).ok()?.components() {
            match part {
                Component::ParentDir => {
                    place.pop();
                }
                name => place.push(name),
            }
        }
        Some(place)
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}

pub fn modified_at(about: &Metadata) -> Option<Timestamp> {
    about.modified().ok()?.try_into().ok()
}

/// What is in a folder; nothing if it cannot be read.
pub fn entries<P: AsRef<Path>>(folder: P) -> impl Iterator<Item = PathBuf> + use<P> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Calls `open` on a socket's path. Such a path has room for only about 100 bytes, so on Linux a
/// longer one is tried again with its folder named by a descriptor.
pub fn by_short_path<T>(path: &Path, open: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    match (open(path), path.parent(), path.file_name()) {
        (Err(error), Some(folder), Some(name))
            if error.kind() == ErrorKind::InvalidInput && !IS_MACOS =>
        {
            let folder = File::open(folder)?;
            open(&Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name))
        }
        (opened, ..) => opened,
    }
}
