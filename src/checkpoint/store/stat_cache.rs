//! What each file looked like at the last snapshot, so that the next reads only those that have changed.
//!
//! The file has a heading in JSON and a NUL. Then each file has its mode, its fingerprint, its path and
//! a NUL. A cache that cannot be read counts as empty, and the next snapshot reads every file.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{SnapshotStore, WriteLock};
use crate::platform::private;

#[derive(Clone, Serialize, Deserialize)]
pub struct LastSnapshot {
    pub tree: String,
    /// The snapshot holds no change that was made after this time.
    pub unchanged_since: Timestamp,
    /// The session and the day in the name of the snapshot's ref.
    pub owner: String,
    pub manifest_hash: String,
}

#[derive(Clone, Copy, PartialEq)]
pub struct CachedFile {
    pub mode: u32,
    /// A hash of the file's inode, size, mtime and ctime.
    pub fingerprint: u64,
}

#[derive(Default)]
pub struct StatCache {
    pub last: Option<LastSnapshot>,
    records: Vec<u8>,
}

impl StatCache {
    pub fn load(store: &SnapshotStore) -> Self {
        let read = || {
            let mut heading = fs::read(store.stat_cache_path()).ok()?;
            let end = memchr::memchr(0, &heading)?;
            let records = heading.split_off(end + 1);
            let last = serde_json::from_slice(&heading[..end]).ok()?;
            Some(Self { last: Some(last), records })
        };
        read().unwrap_or_default()
    }

    pub(super) fn last_tree(store: &SnapshotStore) -> Option<String> {
        Self::load(store).last.map(|it| it.tree)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, CachedFile)> {
        let mut rest = &self.records[..];
        std::iter::from_fn(move || {
            let (mode, after_mode) = rest.split_first_chunk()?;
            let (fingerprint, path) = after_mode.split_first_chunk()?;
            let end = memchr::memchr(0, path)?;
            rest = &path[end + 1..];
            let mode = u32::from_le_bytes(*mode);
            let fingerprint = u64::from_le_bytes(*fingerprint);
            Some((OsStr::from_bytes(&path[..end]), CachedFile { mode, fingerprint }))
        })
    }

    pub fn by_path(&self) -> HashMap<&OsStr, CachedFile> {
        let mut files = HashMap::with_capacity(self.iter().count());
        files.extend(self.iter());
        files
    }

    pub fn save<'a>(
        store: &SnapshotStore,
        _lock: &WriteLock,
        last: &LastSnapshot,
        files: impl Iterator<Item = (&'a Path, CachedFile)>,
    ) -> Result<()> {
        let mut bytes = serde_json::to_vec(last)?;
        bytes.push(0);
        for (path, file) in files {
            bytes.extend(file.mode.to_le_bytes());
            bytes.extend(file.fingerprint.to_le_bytes());
            bytes.extend(path.as_os_str().as_bytes());
            bytes.push(0);
        }
        private::replace_bytes(&store.stat_cache_path(), &bytes)
    }
}
