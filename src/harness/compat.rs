//! The harness versions that tandem is tested with, from `compat.toml`.

use std::collections::HashMap;
use std::sync::LazyLock;

use semver::{Version, VersionReq};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Compat {
    /// The npm package.
    pub package: String,
    /// Newest first.
    pub tested: Vec<Version>,
    pub accepted: VersionReq,
    /// The first version that is known not to work.
    pub unusable_from: Option<Version>,
}

static TABLE: LazyLock<HashMap<String, Compat>> = LazyLock::new(|| {
    toml_edit::de::from_str(include_str!("../../compat.toml")).expect("a test reads compat.toml")
});

/// The row of a registered harness.
pub fn of(harness: super::HarnessRef) -> &'static Compat {
    &TABLE[harness.name()]
}

impl Compat {
    /// npm 12 runs no install script unless told to, and earlier ones ignore the option.
    pub fn install_command(&self) -> String {
        format!("npm install -g {0} --allow-scripts={0}", self.package)
    }
}

/// Finds the version in what `--version` printed.
pub fn version_in(output: &str) -> Option<Version> {
    output.split_whitespace().find_map(|word| Version::parse(word.trim_start_matches('v')).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_harness_has_a_row_that_accepts_its_tested_versions() {
        for harness in crate::harness::ALL {
            let row = of(harness);
            assert!(!row.tested.is_empty());
            assert!(row.tested.iter().all(|tested| row.accepted.matches(tested)));
        }
    }

    #[test]
    fn the_version_is_found_before_or_after_the_name() {
        assert_eq!(version_in("2.1.358 (Claude Code)"), Some(Version::new(2, 1, 358)));
        assert_eq!(version_in("codex-cli 0.177.3\n"), Some(Version::new(0, 177, 3)));
        assert_eq!(version_in("command not found"), None);
    }
}
