//! What a snapshot notes of a file or a folder that it does not take: enough to see that it has changed,
//! or where it went.

use std::collections::VecDeque;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::checkpoint::area::Area;
use crate::platform::born_at;
use crate::store::EntryKind;

/// How many entries of an ignored folder are examined at most, to keep snapshots quick.
const SAMPLE_SIZE: usize = 300;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    /// See [`identity`].
    pub identity: String,
    /// What shows whether the entry has changed. `None` where changes are not the turn's business,
    /// as in another checkout.
    pub stamp: Option<Stamp>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// The latest modification time, in nanoseconds.
    modified: i64,
    shape: Shape,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Shape {
    File {
        bytes: u64,
    },
    /// A folder that was examined in full, with its totals.
    Folder {
        files: u64,
        bytes: u64,
    },
    /// A folder that was examined only in part. `entries_changed` is the latest modification time
    /// of the folders seen, which tells when an entry was last added or removed.
    PartOfFolder {
        entries_changed: i64,
    },
    /// See [`is_cache`].
    Cache,
}

/// Identifies a file by its inode and birth time, which survive an edit in place and a rename.
pub fn identity(place: &Path) -> String {
    let inode = place.symlink_metadata().map_or(0, |it| it.ino());
    let born = born_at(place).map_or(0, |it| it.as_nanosecond());
    format!("{inode:x}-{born:x}")
}

/// Whether a tool fills the folder, and can do so again. Nobody's work is lost with such a folder.
pub fn is_cache(folder: &Path) -> bool {
    ["node_modules", "__pycache__"].iter().any(|name| folder.ends_with(name))
        || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|marker| folder.join(marker).is_file())
}

fn modified(about: &Metadata) -> i64 {
    about.mtime().saturating_mul(1_000_000_000).saturating_add(about.mtime_nsec())
}

impl LeftOut {
    /// Notes a file or a folder by its own metadata, without listing the folder.
    pub fn at(place: &Path) -> Self {
        let stamp = place.symlink_metadata().ok().map(|about| {
            let modified = modified(&about);
            let shape = if !about.is_dir() {
                Shape::File { bytes: about.len() }
            } else if is_cache(place) {
                Shape::Cache
            } else {
                Shape::PartOfFolder { entries_changed: modified }
            };
            Stamp { modified, shape }
        });
        Self { identity: identity(place), stamp }
    }

    pub(super) fn unseen(place: &Path) -> Self {
        Self { identity: identity(place), stamp: None }
    }

    /// Notes a folder by a sample of its entries.
    pub(super) fn folder(place: &Path, area: &Area) -> Self {
        let from_outside = Self::at(place);
        Self { stamp: look_into(place, area).or(from_outside.stamp), ..from_outside }
    }

    fn shape(&self) -> Option<Shape> {
        self.stamp.map(|it| it.shape)
    }

    pub fn is_cache(&self) -> bool {
        self.shape() == Some(Shape::Cache)
    }

    pub fn kind(&self) -> EntryKind {
        match self.shape() {
            Some(Shape::File { .. }) => EntryKind::File,
            Some(_) => EntryKind::Folder,
            None => EntryKind::Unknown,
        }
    }

    /// Whether some of the content may have been removed between this note and the `later` one.
    pub fn may_have_shrunk_to(&self, later: &Self) -> bool {
        let Some(old) = self.shape() else { return false };
        let Some(new) = later.shape() else { return false };
        match (old, new) {
            (Shape::File { bytes }, Shape::File { bytes: later_bytes }) => later_bytes < bytes,
            (
                Shape::Folder { files, bytes },
                Shape::Folder { files: later_files, bytes: later_bytes },
            ) => later_files < files || later_bytes < bytes,
            _ => old != new,
        }
    }
}

/// The entries under a folder, breadth first. It stops at `SAMPLE_SIZE + 1`, so that the caller can
/// tell that there are more.
fn first_entries(folder: &Path, area: &Area) -> Option<Vec<PathBuf>> {
    let mut entries = Vec::new();
    let mut pending = VecDeque::from([folder.to_owned()]);
    while let Some(folder) = pending.pop_front() {
        for entry in fs::read_dir(folder).ok()? {
            let entry = entry.ok()?;
            if entry.file_name() == ".git" || area.is_off_limits(&entry.path()) {
                continue;
            }
            if entry.file_type().ok()?.is_dir() {
                pending.push_back(entry.path());
            }
            entries.push(entry.path());
            if entries.len() > SAMPLE_SIZE {
                return Some(entries);
            }
        }
    }
    Some(entries)
}

fn look_into(folder: &Path, area: &Area) -> Option<Stamp> {
    let entries = first_entries(folder, area)?;
    let mut latest = modified(&folder.metadata().ok()?);
    let mut entries_changed = latest;
    let mut files = 0;
    let mut bytes = 0;
    for about in entries.iter().filter_map(|path| path.symlink_metadata().ok()) {
        latest = latest.max(modified(&about));
        if about.is_dir() {
            entries_changed = entries_changed.max(modified(&about));
        } else {
            files += 1;
            bytes += about.len();
        }
    }
    let shape = if entries.len() > SAMPLE_SIZE {
        Shape::PartOfFolder { entries_changed }
    } else {
        Shape::Folder { files, bytes }
    };
    Some(Stamp { modified: latest, shape })
}
