//! The manifest: a snapshot's record of its folders, its repositories, and the files that it left
//! out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::LeftOut;
use crate::checkpoint::git::{records, split_record};
use crate::checkpoint::repository::RepositoryView;
use crate::checkpoint::store::{Draft, Reader};
use crate::platform::git::top_of_repository;
use crate::platform::path_keys;

const NAME: &str = "manifest.json";
/// The manifest's name in snapshots of the first format, where it is a list of records.
const FIRST_NAME: &str = "manifest";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    /// The mode of each folder, by its path relative to the root.
    #[serde(with = "path_keys")]
    pub folders: BTreeMap<PathBuf, u32>,
    /// The files and folders that existed but were not stored, by their paths relative to the root.
    #[serde(with = "path_keys")]
    pub left_out: BTreeMap<PathBuf, LeftOut>,
    /// The root's repository and those inside it, by the full paths of their top folders.
    #[serde(with = "path_keys")]
    pub repositories: BTreeMap<PathBuf, RepositoryView>,
}

impl Manifest {
    pub fn read(reader: &mut Reader, root: &Path, tree: &str) -> Result<Self> {
        if let Some(json) = reader.attachment(tree, NAME)? {
            return Ok(serde_json::from_slice(&json)?);
        }
        let list = reader.attachment(tree, FIRST_NAME)?;
        Ok(Self::from_first_format(root, &list.context("the checkpoint has no manifest")?))
    }

    /// Reads a manifest of the first format. Each record is a word and a path, and the word is
    /// `head`, a folder's mode, or a left-out file's identity.
    fn from_first_format(root: &Path, list: &[u8]) -> Self {
        let mut manifest = Self::default();
        for (word, path) in records(list).filter_map(|record| split_record(record, b' ')) {
            if word == "head" {
                let top = top_of_repository(root).unwrap_or(root).to_owned();
                let commit = Some(path.display().to_string()).filter(|it| !it.is_empty());
                manifest.repositories.insert(top, RepositoryView::OnlyCommit(commit));
            } else if let Ok(mode) = u32::from_str_radix(word, 8) {
                manifest.folders.insert(path.to_owned(), mode);
            } else {
                let left_out = LeftOut { identity: word.to_owned(), stamp: None };
                manifest.left_out.insert(path.to_owned(), left_out);
            }
        }
        manifest
    }

    pub(super) fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(self)?)
    }

    pub fn attach_to(&self, draft: &mut Draft) -> Result<()> {
        Ok(draft.attach(NAME, &self.to_bytes()?)?)
    }

    /// Whether the snapshot cannot tell what was at this place, which is relative to the root.
    pub fn leaves_out(&self, path: &Path) -> bool {
        path.ancestors().any(|it| self.left_out.contains_key(it))
    }

    /// The commit that was checked out in the repository of `root`.
    pub fn commit_at(&self, root: &Path) -> Option<String> {
        root.ancestors().find_map(|folder| self.repositories.get(folder))?.commit()
    }
}
