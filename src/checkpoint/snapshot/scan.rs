//! Finds the files that a snapshot takes, and notes everything else that is there.
//!
//! git's list of the files that it does not ignore is not enough. Undo must tell "there was no such
//! file" from "there was one, and the snapshot left it out". So the scan walks the folders itself, a
//! level at a time and in parallel, and sorts every entry into one of the two.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rayon::prelude::*;

use super::listing::{Listing, Source};
use super::{LeftOut, Manifest, changed_by, mode_of};
use crate::checkpoint::area::{Area, BeyondLimits};
use crate::checkpoint::repository::RepositoryView;
use crate::checkpoint::store::SnapshotStore;
use crate::platform::environment::Environment;
use crate::platform::git::{is_repository, top_of_repository};

const MOST_FILES: usize = 100_000;
const MOST_BYTES: u64 = 1 << 30;
pub const LARGEST_FILE: u64 = 32 << 20;
/// Bounds the manifest: a folder with no file to store is noted as one entry if noting its files
/// singly would pass this count.
const MOST_LEFT_OUT: usize = 20_000;
/// The scan looks into this many ignored folders, those nearest to the root first.
const MOST_LOOKED_INTO: usize = 10;
/// The temporary name under which undo writes a file before renaming it. Snapshots skip it.
pub const UNFINISHED: &str = ".tandem-unfinished";

pub struct Scan {
    pub files: Vec<FoundFile>,
    pub manifest: Manifest,
}

pub struct FoundFile {
    /// Relative to the root.
    pub path: PathBuf,
    pub mode: u32,
    pub inode: u64,
    pub fingerprint: u64,
    pub changed_by: Timestamp,
    bytes: u64,
}

/// What one folder holds.
#[derive(Default)]
struct Contents {
    mode: u32,
    files: Vec<FoundFile>,
    folders: Vec<PathBuf>,
    left_out: Vec<PathBuf>,
}

/// A folder that the walk has yet to read, and the listing that covers its files.
struct Pending {
    folder: PathBuf,
    source: Source,
}

struct Walk<'a> {
    area: &'a Area,
    listing: Listing<'a>,
    read_ahead: HashMap<&'a OsStr, Contents>,
    found: Scan,
    inner_repositories: Vec<PathBuf>,
    ignored_folders: Vec<PathBuf>,
}

/// Scans the area. To save time, the `likely` folders are read while git is still listing the
/// files.
pub fn scan(
    env: &Environment,
    store: &SnapshotStore,
    area: &Area,
    likely: &HashSet<&OsStr>,
) -> Result<Scan> {
    let root = &area.root;
    let mut listing = Listing::new(env, store, root);
    let read_likely =
        |&folder| Some((folder, read_folder(root, Path::new(folder), usize::MAX).ok()?));
    let top = top_of_repository(root);
    let (source, read_ahead, view) = std::thread::scope(|scope| {
        let view = scope.spawn(|| top.map(|top| (top.to_owned(), RepositoryView::of(env, top))));
        let reading = scope.spawn(|| likely.par_iter().filter_map(read_likely).collect());
        (listing.list(Path::new("")), reading.join(), view.join())
    });
    let mut walk = Walk {
        area,
        listing,
        read_ahead: read_ahead.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        found: Scan { files: Vec::new(), manifest: Manifest::default() },
        inner_repositories: Vec::new(),
        ignored_folders: Vec::new(),
    };
    let view = view.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    walk.found.manifest.repositories.extend(view);
    let mut level = vec![Pending { folder: PathBuf::new(), source: source? }];
    while !level.is_empty() {
        level = walk.read_level(level)?;
        ensure!(
            walk.found.files.len() <= MOST_FILES,
            BeyondLimits("the folder has more than 100,000 files".to_owned())
        );
    }
    let bytes: u64 = walk.found.files.iter().map(|file| file.bytes).sum();
    ensure!(
        bytes <= MOST_BYTES,
        BeyondLimits("the folder has more than 1 GiB of files".to_owned())
    );
    Ok(walk.finish(env))
}

impl Walk<'_> {
    /// Reads the folders of one depth in parallel, and returns the subfolders to read next.
    fn read_level(&mut self, level: Vec<Pending>) -> Result<Vec<Pending>> {
        self.found.files.reserve(self.listing.file_count().saturating_sub(self.found.files.len()));
        let known = level.iter().map(|it| self.read_ahead.remove(it.folder.as_os_str()));
        let known = Vec::from_iter(known);
        let pairs = level.par_iter().zip(known);
        let all: Vec<_> = pairs.map(|(pending, known)| self.contents_of(pending, known)).collect();

        let mut next_level = Vec::new();
        // Folders in which git lists no file. Unless they are ignored they are still read, so that
        // a file that a turn puts there is known to be new.
        let mut unlisted = BTreeMap::<Source, Vec<PathBuf>>::new();
        for (pending, contents) in level.into_iter().zip(all) {
            let fits = |it: &Contents| self.is_listed(&pending) || it.left_out.len() < self.room();
            let Some(mut contents) = contents.filter(fits) else {
                self.leave_out(pending.folder, LeftOut::at);
                continue;
            };
            for folder in contents.folders {
                let place = self.area.root.join(&folder);
                if self.area.holds_records_at(&place) {
                    self.leave_out(folder, LeftOut::unseen);
                } else if self.area.is_off_limits(&place) {
                    self.leave_out(folder, LeftOut::at);
                } else if self.listing.has_file(&folder) && is_repository(&place) {
                    next_level.push(Pending { source: self.listing.list(&folder)?, folder });
                    self.inner_repositories.push(place);
                } else if self.listing.has_file_in(&folder) {
                    next_level.push(Pending { folder, source: pending.source.clone() });
                } else {
                    unlisted.entry(pending.source.clone()).or_default().push(folder);
                }
            }
            for path in contents.left_out {
                self.leave_out(path, LeftOut::at);
            }
            self.found.files.append(&mut contents.files);
            self.found.manifest.folders.insert(pending.folder, contents.mode);
        }
        for (source, folders) in unlisted {
            next_level.extend(self.sort_unlisted(&source, folders)?);
        }
        Ok(next_level)
    }

    /// Leaves out the ignored folders and other checkouts, and returns the rest.
    fn sort_unlisted(&mut self, source: &Source, folders: Vec<PathBuf>) -> Result<Vec<Pending>> {
        let ignored = self.listing.ignored(source, &folders)?;
        let mut to_read = Vec::new();
        for folder in folders {
            if self.area.root.join(&folder).join(".git").is_file() {
                self.leave_out(folder, LeftOut::unseen);
            } else if ignored.contains(&folder) {
                self.ignored_folders.push(folder);
            } else {
                to_read.push(Pending { folder, source: source.clone() });
            }
        }
        Ok(to_read)
    }

    /// The folder's entries, with ignored files moved to `left_out`. `None` if the folder cannot be
    /// read, or has only files to leave out and too many of them.
    fn contents_of(&self, pending: &Pending, known: Option<Contents>) -> Option<Contents> {
        let most = if self.is_listed(pending) { usize::MAX } else { self.room() };
        let mut contents = match known {
            Some(contents) => contents,
            None => read_folder(&self.area.root, &pending.folder, most).ok()?,
        };
        let ignored = contents.files.extract_if(.., |file| !self.listing.has_file(&file.path));
        contents.left_out.extend(ignored.map(|file| file.path));
        Some(contents)
    }

    fn is_listed(&self, pending: &Pending) -> bool {
        pending.folder == pending.source.folder || self.listing.has_file_in(&pending.folder)
    }

    /// How many more left-out entries the manifest may get.
    fn room(&self) -> usize {
        MOST_LEFT_OUT.saturating_sub(self.found.manifest.left_out.len())
    }

    fn leave_out(&mut self, path: PathBuf, look: fn(&Path) -> LeftOut) {
        let left_out = look(&self.area.root.join(&path));
        self.found.manifest.left_out.insert(path, left_out);
    }

    fn finish(self, env: &Environment) -> Scan {
        let Self { area, mut found, inner_repositories, mut ignored_folders, .. } = self;
        ignored_folders.sort_by_cached_key(|path| (path.components().count(), path.clone()));
        let mut to_look_into = Vec::new();
        for folder in ignored_folders {
            let from_outside = LeftOut::at(&area.root.join(&folder));
            if to_look_into.len() < MOST_LOOKED_INTO && !from_outside.is_cache() {
                to_look_into.push(folder);
            } else {
                found.manifest.left_out.insert(folder, from_outside);
            }
        }
        let look_into = |folder: PathBuf| {
            let left_out = LeftOut::folder(&area.root.join(&folder), area);
            (folder, left_out)
        };
        found.manifest.left_out.par_extend(to_look_into.into_par_iter().map(look_into));
        let look = |folder: PathBuf| {
            let view = RepositoryView::of(env, &folder);
            (folder, view)
        };
        found.manifest.repositories.par_extend(inner_repositories.into_par_iter().map(look));
        found
    }
}

/// Reads one folder's entries. Fails if it has `most` or more.
fn read_folder(root: &Path, folder: &Path, most: usize) -> io::Result<Contents> {
    let place = root.join(folder);
    let mut contents = Contents { mode: place.metadata()?.mode() & 0o7777, ..Contents::default() };
    for (count, entry) in (1..).zip(fs::read_dir(place)?) {
        if count >= most {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let entry = entry?;
        let name = entry.file_name();
        let path = folder.join(&name);
        if name == ".git" || name == UNFINISHED {
            continue;
        }
        let kind = entry.file_type()?;
        // git refuses to store a `.git` in any letter case, and a `.gitmodules` that is a symlink.
        if name.eq_ignore_ascii_case(".git")
            || (kind.is_symlink() && name.eq_ignore_ascii_case(".gitmodules"))
        {
            contents.left_out.push(path);
        } else if kind.is_dir() {
            contents.folders.push(path);
        } else if let Ok(about) = entry.metadata()
            && (about.is_symlink() || (about.is_file() && about.len() <= LARGEST_FILE))
        {
            contents.files.push(found_file(path, &about));
        } else {
            contents.left_out.push(path);
        }
    }
    Ok(contents)
}

fn found_file(path: PathBuf, about: &Metadata) -> FoundFile {
    let mut hasher = DefaultHasher::new();
    [about.ino(), about.len()].hash(&mut hasher);
    [about.mtime(), about.mtime_nsec(), about.ctime(), about.ctime_nsec()].hash(&mut hasher);
    FoundFile {
        path,
        mode: mode_of(about),
        inode: about.ino(),
        fingerprint: hasher.finish(),
        changed_by: changed_by(about),
        bytes: about.len(),
    }
}
