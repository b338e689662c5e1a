//! The folder of saved requests, which other processes may read at any moment.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::api::Api;
use super::cache::Usage;
use super::history::Step;
use crate::platform::entries;
use crate::platform::private;

/// What a harness asked of the model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub api: Api,
    /// Whether the harness asked on its own account, as it does for a title or a suggestion.
    pub side: bool,
    /// Why the request was refused; empty if the real API would accept it.
    pub broken_rules: Vec<String>,
    pub history: Vec<Step>,
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    request: &'a Request,
    usage: Usage,
    body: &'a Value,
}

pub(super) struct Log {
    folder: PathBuf,
    /// Locked for a whole write, so that files appear in the order of their numbers.
    last_number: Mutex<u64>,
}

impl Log {
    /// Opens the folder. Numbers go on from those that are already in it.
    pub(super) fn open(folder: PathBuf) -> Result<Self> {
        private::create_folder(&folder)?;
        let last_number = numbered_files(&folder).last().map_or(0, |(number, _)| *number);
        Ok(Self { folder, last_number: Mutex::new(last_number) })
    }

    /// Saves a request and returns its number.
    pub(super) fn append(&self, request: &Request, usage: Usage, body: &Value) -> Result<u64> {
        let bytes = serde_json::to_vec(&Entry { request, usage, body })?;
        let mut last_number = self.last_number.lock().unwrap_or_else(PoisonError::into_inner);
        let number = last_number.saturating_add(1);
        let path = self.folder.join(format!("{number:04}.json"));
        // The temporary file is outside the folder, so that a reader that lists it finds only whole
        // requests.
        let draft = self.folder.with_extension("tmp");
        fs::write(&draft, bytes)
            .and_then(|()| fs::rename(&draft, &path))
            .with_context(|| format!("cannot write {}", path.display()))?;
        *last_number = number;
        Ok(number)
    }

    pub(super) fn read(&self) -> Result<Vec<Request>> {
        let load =
            |path: &Path| -> Result<Request> { Ok(serde_json::from_slice(&fs::read(path)?)?) };
        numbered_files(&self.folder)
            .iter()
            .map(|(_, path)| load(path).with_context(|| format!("cannot read {}", path.display())))
            .collect()
    }
}

fn numbered_files(folder: &Path) -> Vec<(u64, PathBuf)> {
    let number = |path: &Path| path.file_name()?.to_str()?.strip_suffix(".json")?.parse().ok();
    let mut files: Vec<_> =
        entries(folder).filter_map(|path| Some((number(&path)?, path))).collect();
    files.sort();
    files
}
