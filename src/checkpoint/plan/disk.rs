//! Reads what is at a path right now, so that a plan can compare it with what it expects.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::checkpoint::snapshot::{LARGEST_FILE, mode_of, read_content};
use crate::checkpoint::store::Version;

pub enum OnDisk {
    /// Nothing is there, or a folder is.
    NoFile,
    File {
        version: Version,
        content: Vec<u8>,
    },
    /// A file that could not be saved for `redo`, being too large, unreadable or special (a socket,
    /// say). Undo never touches such a file.
    Unsavable,
}

impl OnDisk {
    /// Reads what is at `path`, which lies under `root`.
    pub fn at(root: &Path, path: &Path) -> Self {
        // A path that leads through a symlink names a file somewhere else, which must not be
        // touched.
        if non_folder_above(root, path).is_some() {
            return Self::NoFile;
        }
        let about = match path.symlink_metadata() {
            Ok(about) if about.is_dir() => return Self::NoFile,
            Ok(about) if about.is_symlink() || (about.is_file() && about.len() <= LARGEST_FILE) => {
                about
            }
            Err(error) if error.kind() == ErrorKind::NotFound => return Self::NoFile,
            _ => return Self::Unsavable,
        };
        let mode = mode_of(&about);
        match read_content(path, mode) {
            Ok(content) => Self::File { version: Version::of(&content, mode), content },
            Err(_) => Self::Unsavable,
        }
    }

    pub fn is(&self, expected: Option<&Version>) -> bool {
        match self {
            Self::NoFile => expected.is_none(),
            Self::File { version, .. } => expected == Some(version),
            Self::Unsavable => false,
        }
    }
}

/// The folders between `root` and `path`, the innermost first.
pub fn folders_above<'a>(root: &'a Path, path: &'a Path) -> impl Iterator<Item = &'a Path> {
    path.ancestors().skip(1).take_while(move |it| *it != root && it.starts_with(root))
}

/// The outermost file or link that stands where `path` needs a folder.
pub fn non_folder_above(root: &Path, path: &Path) -> Option<PathBuf> {
    let is_no_folder = |place: &&Path| place.symlink_metadata().is_ok_and(|it| !it.is_dir());
    folders_above(root, path).filter(is_no_folder).last().map(Path::to_owned)
}
