//! Takes a checkpoint, reading only the files that have changed since the last.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::expiry;
use super::manifest::{push, records, split};
use super::repository::{LINK, Repository, Version};
use super::scan::Scan;
use crate::conversation::Key;
use crate::platform::private;

/// Names the last checkpoint, and has the mode and a hash of the status of each of its files.
pub const INDEX: &str = "tandem-index";
/// A file's times are this far behind the clock at most.
const TICK: SignedDuration = SignedDuration::from_millis(20);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Capture {
    pub tree: String,
    /// It holds no change that was made after this.
    pub as_of: Timestamp,
    owner: String,
    manifest: String,
}

/// The latest time at which it may have changed. Some file systems count in steps of two seconds.
fn changed_by(about: &Metadata) -> Timestamp {
    let seconds = about.ctime().saturating_add(if about.ctime_nsec() == 0 { 2 } else { 0 });
    Timestamp::new(seconds, about.ctime_nsec() as i32).unwrap_or(Timestamp::MAX)
}

fn mode(about: &Metadata) -> u32 {
    if about.is_symlink() { LINK } else { about.mode() & 0o7777 }
}

/// The mode in the upper half, so that the index can tell where the file stands in the tree.
fn status(about: &Metadata) -> u128 {
    let mut hasher = DefaultHasher::new();
    (
        about.ino(),
        about.len(),
        about.mtime(),
        about.mtime_nsec(),
        about.ctime(),
        about.ctime_nsec(),
    )
        .hash(&mut hasher);
    u128::from(mode(about)) << 64 | u128::from(hasher.finish())
}

impl Repository<'_> {
    /// It takes the files in `also` even if they are ignored.
    pub fn capture(&self, session: &str, also: &[PathBuf]) -> Result<Capture> {
        let _lock = self.lock()?;
        let index = fs::read(self.path.join(INDEX)).unwrap_or_default();
        let mut entries = records(&index);
        let last: Option<Capture> = entries.next().and_then(|it| serde_json::from_slice(it).ok());
        if last.is_none() {
            self.run(&["init", "--quiet", "--bare", "--template="], b"")?;
        }
        let settled = Timestamp::now() - TICK;
        let entries = Vec::from_iter(
            entries.filter_map(|entry| split(entry, b' ').filter(|_| last.is_some())),
        );
        let read_known = || -> HashMap<&OsStr, u128> {
            let mut known = HashMap::with_capacity(entries.len());
            known.extend(entries.iter().filter_map(|(status, path)| {
                Some((path.as_os_str(), u128::from_str_radix(status, 16).ok()?))
            }));
            known
        };
        let mut parents =
            Vec::from_iter(entries.iter().filter_map(|(_, path)| Some(path.parent()?.as_os_str())));
        parents.dedup();
        let likely = parents.into_iter().collect();
        let (scan, mut known) = rayon::join(|| self.scan(&self.folder, also, &likely), read_known);
        let Scan { mut files, mut manifest } = scan?;
        let mut is_same = |(path, about): &(PathBuf, Metadata)| {
            known.get(path.as_os_str()) == Some(&status(about))
                && known.remove(path.as_os_str()).is_some()
        };
        let new = Vec::from_iter(files.extract_if(.., |file| !is_same(file)));
        let (owner, mut manifest_key) =
            (expiry::owner(session), Key::of(manifest.to_bytes()).to_string());
        if let Some(last) =
            last.as_ref().filter(|it| it.owner == owner && it.manifest == manifest_key)
            && new.is_empty()
            && known.is_empty()
        {
            return Ok(last.clone());
        }

        let tree = self.write(&owner, last.as_ref().map(|it| &*it.tree), |draft| {
            known
                .iter()
                .for_each(|(path, status)| draft.remove(path.as_ref(), (status >> 64) as u32));
            for (path, about) in &new {
                let place = self.folder.join(path);
                let target = || fs::read_link(&place).map(|it| it.into_os_string().into_vec());
                match if about.is_symlink() { target() } else { fs::read(&place) } {
                    Ok(content) => {
                        let version = Version { object: draft.store(&content)?, mode: mode(about) };
                        draft.add(path, &version);
                        files.push((path.clone(), about.clone()));
                    }
                    Err(_) => manifest.leave_out(&self.folder, path.clone()),
                }
            }
            let manifest = manifest.to_bytes();
            manifest_key = Key::of(&manifest).to_string();
            Ok(draft.set_manifest(&manifest)?)
        })?;

        // Only a folder's time tells when something in it was deleted or moved.
        let changed = known.keys().map(Path::new).chain(new.iter().map(|(path, _)| &**path));
        let folders = manifest.folders.keys().map(|it| &**it).filter(|_| last.is_none());
        let touched = BTreeSet::from_iter(
            changed.flat_map(Path::ancestors).chain(folders).map(Path::as_os_str),
        );
        let times =
            touched.iter().filter_map(|path| self.folder.join(path).symlink_metadata().ok());
        let newest = times
            .map(|it| changed_by(&it).saturating_add(TICK).unwrap_or(Timestamp::MAX))
            .chain(last.map(|it| it.as_of))
            .max();
        let as_of = newest.unwrap_or_default().min(Timestamp::now());
        let capture = Capture { tree, as_of, owner, manifest: manifest_key };
        let mut index = serde_json::to_vec(&capture)?;
        index.push(0);
        for (path, about) in &files {
            let status = status(about) ^ u128::from(changed_by(about) >= settled);
            push(&mut index, &format!("{status:x}"), path);
        }
        private::replace_bytes(&self.path.join(INDEX), &index).map(|()| capture)
    }
}
