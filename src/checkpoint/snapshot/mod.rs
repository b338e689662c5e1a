//! Takes a snapshot of a folder, reading only the files that have changed since the last.

mod left_out;
mod listing;
mod manifest;
mod scan;

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::area::{Area, BeyondLimits};
use super::store::{
    CachedFile, Condition, LINK, LastSnapshot, SnapshotStore, StatCache, WriteLock, owner,
};
use crate::conversation::Key;
use crate::installation::Installation;
use crate::platform::environment::Environment;
use crate::platform::{private, resolved};
pub use left_out::{LeftOut, identity, is_cache};
pub use manifest::Manifest;
use scan::{FoundFile, Scan};
pub use scan::{LARGEST_FILE, UNFINISHED};

/// How far a file's timestamps may lag behind the clock, since the kernel stamps files from a
/// coarser one.
pub const TICK: SignedDuration = SignedDuration::from_millis(20);
/// How long a repository that was too large for a snapshot is not scanned again.
const BETWEEN_TRIES: Duration = Duration::from_hours(1);

#[derive(Clone)]
pub struct Snapshot {
    pub root: PathBuf,
    pub tree: String,
    /// The snapshot holds no change that was made after this time.
    pub unchanged_since: Timestamp,
    /// The inodes of the snapshot's files. They tell a renamed file from one that was moved in from
    /// elsewhere.
    pub inodes: Arc<Vec<u64>>,
    /// Why the snapshot covers only the session's folder, and not the whole repository.
    pub narrowed_because: Option<String>,
    /// Sentences for the user, such as that the store was damaged.
    pub remarks: Vec<String>,
}

/// Takes a snapshot of the repository that `folder` is in, or only of `folder` if the repository is
/// beyond the limits.
pub fn take_widest(installation: &Installation, session: &str, folder: &Path) -> Result<Snapshot> {
    let folder = resolved(folder);
    let widest = Area::around(installation, &folder);
    if widest.root == folder {
        return take(&installation.env, session, &widest);
    }
    let marker =
        SnapshotStore::of(&installation.env, &widest.root).path().with_extension("too-large");
    let age = marker.metadata().and_then(|it| it.modified()).map(|it| it.elapsed());
    if !matches!(age, Ok(Ok(age)) if age < BETWEEN_TRIES) {
        match take(&installation.env, session, &widest) {
            Err(error) if error.is::<BeyondLimits>() => private::replace(&marker, "")?,
            outcome => return outcome,
        }
    }
    let mut snapshot = take(&installation.env, session, &Area::at(installation, &folder))?;
    let why = format!(
        "checkpoints cover only {}, since the repository {} is beyond their limits",
        folder.display(),
        widest.root.display()
    );
    snapshot.remarks.push(why.clone());
    snapshot.narrowed_because = Some(why);
    Ok(snapshot)
}

pub fn take(env: &Environment, session: &str, area: &Area) -> Result<Snapshot> {
    area.ensure_is_project(env)?;
    let store = SnapshotStore::of(env, &area.root);
    let lock = store.lock()?;
    let taking = Taking { env, session, area, store: &store, lock: &lock };
    let mut condition = store.prepare(&lock)?;
    let mut outcome = taking.run();
    if outcome.as_ref().is_err_and(|error| !error.is::<BeyondLimits>())
        && store.mend(&lock)? == Condition::MadeAnew
    {
        condition = Condition::MadeAnew;
        outcome = taking.run();
    }
    let mut snapshot = outcome?;
    if condition == Condition::MadeAnew {
        let remark = "the store of checkpoints was damaged, and has been made anew";
        snapshot.remarks.push(remark.to_owned());
    }
    Ok(snapshot)
}

/// The files that a snapshot of the area would take.
pub fn files_in(env: &Environment, area: &Area) -> Result<Vec<PathBuf>> {
    let store = SnapshotStore::of(env, &area.root);
    store.prepare(&store.lock()?)?;
    let found = scan::scan(env, &store, area, &HashSet::new())?.files;
    Ok(found.iter().map(|file| area.root.join(&file.path)).collect())
}

/// The latest time at which a file may have changed, by its ctime. A ctime in whole seconds may
/// come from a file system that counts in steps of two.
pub fn changed_by(about: &Metadata) -> Timestamp {
    let step = if about.ctime_nsec() == 0 { 2 } else { 0 };
    let seconds = about.ctime().saturating_add(step);
    Timestamp::new(seconds, about.ctime_nsec() as i32).unwrap_or(Timestamp::MAX)
}

pub fn mode_of(about: &Metadata) -> u32 {
    if about.is_symlink() { LINK } else { about.mode() & 0o7777 }
}

/// Reads a file's content, or a symlink's target.
pub fn read_content(path: &Path, mode: u32) -> io::Result<Vec<u8>> {
    if mode == LINK {
        return Ok(fs::read_link(path)?.into_os_string().into_vec());
    }
    fs::read(path)
}

struct Taking<'a> {
    env: &'a Environment,
    session: &'a str,
    area: &'a Area,
    store: &'a SnapshotStore<'a>,
    lock: &'a WriteLock,
}

impl Taking<'_> {
    fn run(&self) -> Result<Snapshot> {
        let root = &self.area.root;
        let began_at = Timestamp::now();
        let cache = StatCache::load(self.store);
        let scanning = || scan::scan(self.env, self.store, self.area, &folders_in(&cache));
        let Scan { files, mut manifest } = scanning()?;

        // Unchanged files are removed from `outdated`, which leaves the deleted files and the old
        // versions of the changed ones.
        let mut outdated = cache.by_path();
        let mut held = Vec::with_capacity(files.len());
        let mut changed = Vec::new();
        for file in files {
            match outdated.remove_entry(file.path.as_os_str()) {
                Some((_, cached)) if cached == file.cached() => held.push(file),
                earlier => changed.push((file, earlier)),
            }
        }
        outdated.extend(changed.iter().filter_map(|(_, earlier)| *earlier));

        let owner = owner(self.session);
        if let Some(last) = &cache.last
            && changed.is_empty()
            && outdated.is_empty()
            && last.owner == owner
            && last.manifest_hash == Key::of(manifest.to_bytes()?).to_string()
        {
            return Ok(self.describe(last, &held, &manifest));
        }

        let base = cache.last.as_ref().map(|it| &*it.tree);
        let mut touched = Vec::from_iter(outdated.keys().map(PathBuf::from));
        let tree = self.store.write(self.lock, self.session, base, |draft| {
            for (path, cached) in &outdated {
                draft.remove_file(Path::new(path), cached.mode);
            }
            for (file, _) in changed {
                touched.push(file.path.clone());
                let place = root.join(&file.path);
                match read_content(&place, file.mode) {
                    Ok(content) => {
                        draft.add_file(&file.path, file.mode, &content)?;
                        held.push(file);
                    }
                    Err(_) => {
                        manifest.left_out.insert(file.path, LeftOut::at(&place));
                    }
                }
            }
            manifest.attach_to(draft)
        })?;

        if cache.last.is_none() {
            touched.extend(manifest.folders.keys().cloned());
        }
        let earlier_change = cache.last.as_ref().map(|it| it.unchanged_since);
        let last_change = last_change_among(root, &touched).max(earlier_change);
        let last = LastSnapshot {
            tree,
            unchanged_since: last_change.unwrap_or_default().min(Timestamp::now()),
            owner,
            manifest_hash: Key::of(manifest.to_bytes()?).to_string(),
        };
        let records = held.iter().map(|file| (&*file.path, file.cached_since(began_at)));
        StatCache::save(self.store, self.lock, &last, records)?;
        Ok(self.describe(&last, &held, &manifest))
    }

    fn describe(&self, last: &LastSnapshot, files: &[FoundFile], manifest: &Manifest) -> Snapshot {
        let unreadable = manifest.repositories.iter().filter_map(|(folder, view)| {
            Some(format!(
                "checkpoints cannot see commits in {}: {}",
                folder.display(),
                view.failure()?
            ))
        });
        Snapshot {
            root: self.area.root.clone(),
            tree: last.tree.clone(),
            unchanged_since: last.unchanged_since,
            inodes: Arc::new(files.iter().map(|file| file.inode).collect()),
            narrowed_because: None,
            remarks: unreadable.collect(),
        }
    }
}

impl FoundFile {
    fn cached(&self) -> CachedFile {
        CachedFile { mode: self.mode, fingerprint: self.fingerprint }
    }

    /// A file that changed within a tick of the scan can change again and keep its times. So it gets a
    /// fingerprint that cannot match, and the next snapshot reads it again.
    fn cached_since(&self, scanned_at: Timestamp) -> CachedFile {
        if self.changed_by < scanned_at - TICK {
            return self.cached();
        }
        CachedFile { mode: self.mode, fingerprint: !self.fingerprint }
    }
}

/// The folders that had files at the last snapshot.
fn folders_in(cache: &StatCache) -> HashSet<&OsStr> {
    let parents = cache.iter().filter_map(|(path, _)| Path::new(path).parent());
    let mut folders = Vec::from_iter(parents.map(Path::as_os_str));
    folders.dedup();
    folders.into_iter().collect()
}

/// The latest change to any of the paths or the folders above them. Only a folder's time tells when
/// something in it was deleted or moved.
fn last_change_among(root: &Path, paths: &[PathBuf]) -> Option<Timestamp> {
    let all = BTreeSet::from_iter(paths.iter().flat_map(|it| it.ancestors()).map(Path::as_os_str));
    let found = all.iter().filter_map(|path| root.join(path).symlink_metadata().ok());
    found.map(|about| changed_by(&about).saturating_add(TICK).unwrap_or(Timestamp::MAX)).max()
}
