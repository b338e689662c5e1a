//! The files that a colleague may edit, whichever harness it is.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::harness::consulting;
use crate::platform::folded;

pub const IS_CONFIGURATION: &str =
    "a colleague may not edit git's own files or a harness's configuration";

/// Where an edit of `named` would really land, if a colleague in `folder` may make it.
pub fn check(folder: &Path, named: &Path) -> Result<PathBuf> {
    let outside = || format!("a colleague may edit only files in {}", folder.display());
    let real_folder = folder.canonicalize().with_context(outside)?;
    ensure!(!goes_up(named), "{}, named without `..`", outside());
    let real =
        real_path(named).filter(|real| real.starts_with(&real_folder)).with_context(outside)?;
    if let Ok(file) = real.metadata() {
        ensure!(file.is_file(), "it is not a regular file");
        ensure!(file.nlink() == 1, "it has a second hard link, which may be outside the project");
    }
    ensure!(
        !is_configuration(named, folder) && !is_configuration(&real, &real_folder),
        IS_CONFIGURATION
    );
    Ok(real)
}

/// Whether `path` is or lies in `.git` or a harness's settings, at any depth below `root`.
fn is_configuration(path: &Path, root: &Path) -> bool {
    let path = folded(path);
    let Ok(below_root) = path.strip_prefix(folded(root)) else { return false };
    let settings = consulting::all().flat_map(|harness| harness.project_settings());
    settings.chain(&[".git"]).any(|reserved| below_root.iter().any(|name| name == *reserved))
}

/// Where a file that need not exist would really be. `None` if that is in doubt.
pub fn real_path(path: &Path) -> Option<PathBuf> {
    if goes_up(path) {
        return None;
    }
    let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok())?;
    let mut real = existing.canonicalize().ok()?;
    real.extend(path.strip_prefix(existing).ok()?);
    Some(real)
}

fn goes_up(path: &Path) -> bool {
    path.components().any(|part| part == Component::ParentDir)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_refusal_names_its_cause() {
        let folder = tempfile::TempDir::new().unwrap();
        let folder = folder.path();
        fs::create_dir(folder.join("sub")).unwrap();
        fs::write(folder.join("one"), "").unwrap();
        fs::hard_link(folder.join("one"), folder.join("two")).unwrap();
        for (file, cause) in [
            ("sub/../new", "without `..`"),
            ("sub", "not a regular file"),
            ("two", "hard link"),
            ("/new", "only files in"),
            (".git/config", "git's own files"),
        ] {
            let said = check(folder, &folder.join(file)).unwrap_err().to_string();
            assert!(said.contains(cause), "{file}: {said}");
        }
    }

    #[test]
    fn configuration_is_known_under_every_name_that_apfs_takes_for_it() {
        let folder = tempfile::tempdir().unwrap();
        let check = |name| check(folder.path(), &folder.path().join(name));
        for name in [".GIT/config", ".mcp.j\u{17f}on", "a/.Claude/settings.json"] {
            assert_eq!(check(name).unwrap_err().to_string(), IS_CONFIGURATION);
        }
    }

    #[test]
    fn a_file_that_is_only_named_after_a_harness_may_be_edited() {
        let folder = tempfile::tempdir().unwrap();
        assert!(check(folder.path(), &folder.path().join("src/Claude.rs")).is_ok());
    }
}
