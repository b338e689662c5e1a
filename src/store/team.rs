//! The sessions that work for others: pinned colleagues, and workers.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Store, path_text};
use crate::participant::Participant;

impl Store {
    /// The id of the session that answers this participant's `ask_*` calls in a folder. That
    /// session may have been forgotten since.
    pub fn pinned_colleague(
        &self,
        folder: &Path,
        participant: Participant,
    ) -> Result<Option<String>> {
        let sql = "SELECT session FROM colleagues WHERE folder = ? AND harness = ?";
        self.one(sql, [path_text(folder)?, participant.name()])
    }

    pub fn pin_colleague(
        &self,
        folder: &Path,
        participant: Participant,
        session: &str,
    ) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO colleagues VALUES (?, ?, ?)";
        self.run(sql, [path_text(folder)?, participant.name(), session]).map(drop)
    }

    pub fn workplace<T: DeserializeOwned>(&self, session: &str) -> Result<Option<T>> {
        let sql = "SELECT post FROM workers WHERE session = ?";
        let post: Option<String> = self.one(sql, [session])?;
        let post = post.map(|post| serde_json::from_str(&post)).transpose();
        post.with_context(|| format!("the record of worker {session} cannot be read"))
    }

    pub fn set_workplace(&self, session: &str, post: &impl Serialize) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO workers VALUES (?, ?)";
        self.run(sql, [session, &serde_json::to_string(post)?]).map(drop)
    }
}
