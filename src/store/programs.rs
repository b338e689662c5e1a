//! What is known about the installed harnesses.

use std::path::Path;

use anyhow::Result;
use semver::Version;

use super::Store;
use crate::harness::HarnessRef;

pub struct Detected {
    pub version: Version,
    pub features: Vec<String>,
}

impl Store {
    /// What was detected of the program at `path`, if it is still the same file.
    pub fn detected(&self, path: &Path, identity: &str) -> Result<Option<Detected>> {
        let sql = "SELECT version, features FROM programs WHERE path = ? AND identity = ?";
        let found = self.row(sql, [&path.to_string_lossy(), identity], |row| {
            let features =
                row.get_ref(1)?.as_str()?.split_whitespace().map(str::to_owned).collect();
            Ok(row.get_ref(0)?.as_str()?.parse().ok().map(|version| Detected { version, features }))
        });
        Ok(found?.flatten())
    }

    pub fn remember_detected(
        &self,
        path: &Path,
        identity: &str,
        detected: &Detected,
    ) -> Result<()> {
        let (version, features) = (detected.version.to_string(), detected.features.join(" "));
        let sql = "INSERT OR REPLACE INTO programs VALUES (?, ?, ?, ?)";
        self.run(sql, [&path.to_string_lossy(), identity, &version, &features]).map(drop)
    }

    /// Empties the cache, so that every program is asked for its version again. A version manager's
    /// shim stays the same file when the program behind it is upgraded.
    pub fn forget_detected(&self) -> Result<()> {
        self.run("DELETE FROM programs", []).map(drop)
    }

    pub fn has_passed_probe(&self, harness: HarnessRef, version: &Version) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM probed_versions WHERE harness = ? AND version = ?)";
        self.value(sql, [harness.name(), &version.to_string()])
    }

    pub fn remember_probe(&self, harness: HarnessRef, version: &Version) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO probed_versions VALUES (?, ?)";
        self.run(sql, [harness.name(), &version.to_string()]).map(drop)
    }
}
