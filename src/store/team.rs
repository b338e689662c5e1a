//! The sessions that work for others: pinned colleagues, and workers.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Store, path_text};
use crate::harness::HarnessRef;

impl Store {
    /// The session need not exist any more.
    pub fn pinned_colleague(&self, folder: &Path, harness: HarnessRef) -> Result<Option<String>> {
        let sql = "SELECT session FROM colleagues WHERE folder = ? AND harness = ?";
        self.row(sql, [path_text(folder)?, harness.name()], |row| row.get(0))
    }

    pub fn pin_colleague(&self, folder: &Path, harness: HarnessRef, session: &str) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO colleagues VALUES (?, ?, ?)";
        self.run(sql, [path_text(folder)?, harness.name(), session]).map(drop)
    }

    pub fn workplace<T: DeserializeOwned>(&self, session: &str) -> Result<Option<T>> {
        let sql = "SELECT post FROM workers WHERE session = ?";
        let post: Option<String> = self.row(sql, [session], |row| row.get(0))?;
        let post = post.map(|post| serde_json::from_str(&post)).transpose();
        post.with_context(|| format!("the record of worker {session} cannot be read"))
    }

    pub fn set_workplace(&self, session: &str, post: &impl Serialize) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO workers VALUES (?, ?)";
        self.run(sql, [session, &serde_json::to_string(post)?]).map(drop)
    }
}
