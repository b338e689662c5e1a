//! Copies the ignored files that `.worktreeinclude` names, such as `.env`, into a new worktree, and
//! out of one that is about to be removed.

use std::ffi::OsStr;
use std::fs;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::saving;
use crate::platform::environment::Environment;
use crate::platform::git::Git;

/// At the top of a checkout, with patterns as in `.gitignore`.
const LIST: &str = ".worktreeinclude";

/// Returns whether there was any. Both folders are the tops of checkouts.
pub fn copy(env: &Environment, source: &Path, target: &Path) -> Result<bool> {
    if !source.join(LIST).is_file() {
        return Ok(false);
    }
    let ignored = ignored_and_named(&Git { env, folder: source }, Path::new(LIST))?;
    let mut has_copied = false;
    // A file that the worktree does not ignore would go into its next commit.
    let wanted = ignored_among(&Git { env, folder: target }, &without_links(target, &ignored))?;
    for path in paths(&wanted) {
        let copied = copy_one(&source.join(path), &target.join(path));
        has_copied |= copied.with_context(|| format!("cannot copy {}", path.display()))?;
    }
    Ok(has_copied)
}

/// Copies to `keep` each such file that only the worktree has in its present form, since no merge
/// brings it back.
pub fn save_changed(env: &Environment, source: &Path, worktree: &Path, keep: &Path) -> Result<()> {
    let git = Git { env, folder: worktree };
    // Either checkout may have changed its list since the files were copied.
    for list in [source.join(LIST), worktree.join(LIST)] {
        if !list.is_file() {
            continue;
        }
        for path in paths(&ignored_and_named(&git, &list)?) {
            saving::save(&worktree.join(path), Some(&source.join(path)), &keep.join(path))?;
        }
    }
    Ok(())
}

/// The paths in a list that has a NUL after each.
pub(super) fn paths(list: &[u8]) -> impl Iterator<Item = &Path> {
    let names = list.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    names.map(|name| Path::new(OsStr::from_bytes(name)))
}

/// Leaves out each path that is behind a symlink in `target`, which might lead out of it.
fn without_links(target: &Path, list: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    for path in paths(list) {
        if !path.ancestors().any(|folder| target.join(folder).is_symlink()) {
            kept.extend(path.as_os_str().as_bytes());
            kept.push(0);
        }
    }
    kept
}

/// The checkout's ignored files that match a pattern in the file `list`.
fn ignored_and_named(git: &Git, list: &Path) -> Result<Vec<u8>> {
    let arguments = ["ls-files", "-z", "--others", "--ignored", "--exclude-from"].map(OsStr::new);
    let named = git.bytes(&[&arguments[..], &[list.as_os_str()]].concat())?;
    ignored_among(git, &named)
}

fn ignored_among(git: &Git, list: &[u8]) -> Result<Vec<u8>> {
    let mut input = tempfile::tempfile()?;
    input.write_all(list).and_then(|()| input.rewind())?;
    let output = git.command()?.args(["check-ignore", "-z", "--stdin"]).stdin(input).output()?;
    // It exits with 1 if none is ignored.
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(matches!(output.status.code(), Some(0 | 1)), "git check-ignore: {}", said.trim());
    Ok(output.stdout)
}

/// Copies a file or a symlink, and replaces nothing. git lists a repository inside as a folder.
fn copy_one(from: &Path, to: &Path) -> std::io::Result<bool> {
    let kind = from.symlink_metadata()?.file_type();
    if to.exists() || !(kind.is_file() || kind.is_symlink()) {
        return Ok(false);
    }
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    if kind.is_symlink() {
        std::os::unix::fs::symlink(fs::read_link(from)?, to)?;
    } else {
        fs::copy(from, to)?;
    }
    Ok(true)
}
