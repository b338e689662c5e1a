//! What a checkpoint knows beside its files.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

#[derive(Default)]
pub struct Manifest {
    /// The commit that was checked out; empty if there was none.
    pub head: String,
    /// Each with its mode.
    pub folders: BTreeMap<PathBuf, u32>,
    /// Files and folders that were there, each with only its [`identity`].
    pub left_out: BTreeMap<PathBuf, String>,
}

/// The records of a list that ends each in a NUL.
pub fn records(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

/// A record's first word, and the path after it.
pub fn split(record: &[u8], separator: u8) -> Option<(&str, &Path)> {
    let at = memchr::memchr(separator, record)?;
    Some((str::from_utf8(&record[..at]).ok()?, OsStr::from_bytes(&record[at + 1..]).as_ref()))
}

pub fn push(list: &mut Vec<u8>, word: &str, path: &Path) {
    for part in [word.as_bytes(), b" ", path.as_os_str().as_bytes(), b"\0"] {
        list.extend_from_slice(part);
    }
}

/// It stays the same when a file is changed or renamed.
pub fn identity(place: &Path) -> String {
    let about = place.symlink_metadata().ok();
    let born = about.as_ref().and_then(|it| it.created().ok()?.duration_since(UNIX_EPOCH).ok());
    format!("{:x}-{:x}", about.map_or(0, |it| it.ino()), born.unwrap_or_default().as_nanos())
}

impl Manifest {
    pub fn leave_out(&mut self, folder: &Path, path: PathBuf) {
        let identity = identity(&folder.join(&path));
        self.left_out.insert(path, identity);
    }

    pub fn leaves_out(&self, path: &Path) -> bool {
        path.ancestors().any(|path| self.left_out.contains_key(path))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut list = Vec::new();
        push(&mut list, "head", self.head.as_ref());
        self.folders.iter().for_each(|(path, mode)| push(&mut list, &format!("{mode:o}"), path));
        self.left_out.iter().for_each(|(path, identity)| push(&mut list, identity, path));
        list
    }

    pub fn parse(list: &[u8]) -> Self {
        let mut manifest = Self::default();
        for (word, path) in records(list).filter_map(|record| split(record, b' ')) {
            match u32::from_str_radix(word, 8) {
                Ok(mode) => drop(manifest.folders.insert(path.to_owned(), mode)),
                Err(_) if word == "head" => manifest.head = path.display().to_string(),
                Err(_) => drop(manifest.left_out.insert(path.to_owned(), word.to_owned())),
            }
        }
        manifest
    }
}
