//! The harness versions that tandem is tested with, from `compat.toml`.

use std::collections::HashMap;
use std::sync::LazyLock;

use semver::{Version, VersionReq};
use serde::Deserialize;

/// One harness's row of `compat.toml`.
#[derive(Deserialize)]
pub struct Compat {
    #[serde(flatten)]
    current: Release,
    /// The versions that the tests run, newest first.
    pub tested: Vec<Version>,
    /// An earlier major version that came in another package.
    earlier: Option<Release>,
    /// The version of Node.js to install beside the harness.
    pub node: Option<String>,
    /// Its adapter for the Agent Client Protocol, if that is a package of its own.
    pub adapter: Option<AdapterPackage>,
}

#[derive(Deserialize)]
pub struct AdapterPackage {
    /// The npm package.
    pub package: String,
    /// The version that the tests run.
    pub version: Version,
    /// The name of the package's program.
    pub program: String,
    /// The oldest major version of Node.js that runs it.
    pub node: u64,
}

#[derive(Deserialize)]
pub struct Release {
    /// The npm package.
    pub package: String,
    pub accepted: VersionReq,
}

static TABLE: LazyLock<HashMap<String, Compat>> = LazyLock::new(|| {
    toml_edit::de::from_str(include_str!("../../../compat.toml")).expect("a test reads compat.toml")
});

/// The row of a registered harness.
pub fn of(harness: crate::harness::HarnessRef) -> &'static Compat {
    &TABLE[harness.name()]
}

impl Compat {
    /// The release that `version` belongs to.
    pub fn release(&self, version: &Version) -> &Release {
        let has_same_major = |release: &&Release| {
            release.accepted.comparators.first().is_some_and(|bound| bound.major == version.major)
        };
        self.earlier.as_ref().filter(has_same_major).unwrap_or(&self.current)
    }

    /// The command that installs the harness. npm 12 runs no install script without
    /// `--allow-scripts`, and earlier versions ignore that option.
    pub fn install_command(&self) -> String {
        format!("npm install -g {0} --allow-scripts={0}", self.current.package)
    }
}

/// Finds the version in what `--version` printed.
pub fn version_in(output: &str) -> Option<Version> {
    output
        .split_whitespace()
        .find_map(|word| Version::parse(word.trim_start_matches('v').trim_end_matches('.')).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_harness_has_a_row_that_accepts_its_tested_versions() {
        for harness in crate::harness::ALL {
            let row = of(harness);
            assert!(!row.tested.is_empty(), "{harness} has no tested version");
            for tested in &row.tested {
                assert!(row.release(tested).accepted.matches(tested), "{harness} {tested}");
            }
        }
    }

    #[test]
    fn the_version_is_found_before_or_after_the_name() {
        assert_eq!(version_in("2.1.358 (Claude Code)"), Some(Version::new(2, 1, 358)));
        assert_eq!(version_in("codex-cli 0.177.3\n"), Some(Version::new(0, 177, 3)));
        assert_eq!(version_in("GitHub Copilot CLI 1.0.102."), Some(Version::new(1, 0, 102)));
    }

    #[test]
    fn output_without_a_version_gives_none() {
        assert_eq!(version_in("command not found"), None);
    }
}
