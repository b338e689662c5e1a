//! What a snapshot notes of a file or a folder that it does not take: enough to see that it has changed,
//! or where it went.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::checkpoint::area::Area;
use crate::platform::born_at;

/// A glance into an ignored folder gives up after this many entries.
const MOST_GLANCED_AT: usize = 300;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    /// See [`identity`].
    pub identity: String,
    /// `None` for what is somebody else's, such as another checkout.
    pub glance: Option<Glance>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Glance {
    /// The latest change, in nanoseconds.
    modified: i64,
    /// `None` for a folder that is too large to look through.
    pub extent: Option<Extent>,
    pub is_folder: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub files: u64,
    pub bytes: u64,
}

/// It stays the same when a file is changed or renamed.
pub fn identity(place: &Path) -> String {
    let inode = place.symlink_metadata().map_or(0, |it| it.ino());
    let born = born_at(place).map_or(0, |it| it.as_nanosecond());
    format!("{inode:x}-{born:x}")
}

fn modified(about: &Metadata) -> i64 {
    about.mtime().saturating_mul(1_000_000_000).saturating_add(about.mtime_nsec())
}

impl LeftOut {
    /// A file, or a folder as seen from outside.
    pub fn at(place: &Path) -> Self {
        let glance = place.symlink_metadata().ok().map(|about| Glance {
            modified: modified(&about),
            extent: (!about.is_dir()).then_some(Extent { files: 1, bytes: about.len() }),
            is_folder: about.is_dir(),
        });
        Self { identity: identity(place), glance }
    }

    pub(super) fn unseen(place: &Path) -> Self {
        Self { identity: identity(place), glance: None }
    }

    /// A folder, with a glance at all in it if that is little.
    pub(super) fn folder(place: &Path, area: &Area) -> Self {
        let from_outside = Self::at(place);
        Self { glance: look_through(place, area).or(from_outside.glance), ..from_outside }
    }

    /// Whether something of it is surely gone in `later`.
    pub fn has_shrunk_to(&self, later: &Self) -> bool {
        let extent = |it: &Self| it.glance.and_then(|glance| glance.extent);
        extent(self).zip(extent(later)).is_some_and(|(earlier, later)| {
            later.files < earlier.files || later.bytes < earlier.bytes
        })
    }
}

fn look_through(folder: &Path, area: &Area) -> Option<Glance> {
    let mut entries = Vec::new();
    let mut pending = vec![folder.to_owned()];
    // All are listed before any is looked at, so that giving up costs little.
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder).ok()? {
            let entry = entry.ok()?;
            if entries.len() >= MOST_GLANCED_AT {
                return None;
            }
            if entry.file_name() == ".git" || area.is_off_limits(&entry.path()) {
                continue;
            }
            if entry.file_type().ok()?.is_dir() {
                pending.push(entry.path());
            }
            entries.push(entry.path());
        }
    }
    let mut extent = Extent::default();
    let mut latest = modified(&folder.metadata().ok()?);
    for about in entries.iter().filter_map(|path| path.symlink_metadata().ok()) {
        latest = latest.max(modified(&about));
        if !about.is_dir() {
            extent.files += 1;
            extent.bytes += about.len();
        }
    }
    Some(Glance { modified: latest, extent: Some(extent), is_folder: true })
}
