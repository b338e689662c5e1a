//! Saves what a worktree's submodules hold before the worktree is removed.
//!
//! No merge brings that back, and git does not always see it: a fork has its submodules' files without
//! their repositories, and settings can hide changes from `git status`. So nothing here asks git what
//! has changed. Whatever is not surely a copy is saved.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::included::paths;
use super::saving;
use crate::platform::entries;
use crate::platform::git::Git;

/// How `git ls-files --stage` starts the entry of a submodule.
const SUBMODULE_MODE: &[u8] = b"160000 ";

/// `git` is in the worktree, and `source` is the top of the checkout that it came from. Returns whether
/// the worktree has, or once had, a submodule.
pub fn save(git: &Git, source: &Path, keep: &Path) -> Result<bool> {
    let index = git.bytes(&["ls-files", "-z", "--stage"])?;
    let folders = Vec::from_iter(paths(&index).filter_map(submodule_in));
    for folder in &folders {
        saving::save(&git.folder.join(folder), Some(&source.join(folder)), &keep.join(folder))?;
    }
    let modules = PathBuf::from(git.run(&["rev-parse", "--absolute-git-dir"])?).join("modules");
    if !repositories_in(&modules).iter().all(|repository| is_pushed(git, repository)) {
        saving::save(&modules, None, &keep.join("submodule-repositories"))?;
    }
    Ok(!folders.is_empty() || modules.exists())
}

fn submodule_in(entry: &Path) -> Option<&Path> {
    let rest = entry.as_os_str().as_bytes().strip_prefix(SUBMODULE_MODE)?;
    let tab = rest.iter().position(|&byte| byte == b'\t')?;
    Some(Path::new(OsStr::from_bytes(&rest[tab + 1..])))
}

/// Whether a remote branch surely has every commit of the repository.
fn is_pushed(git: &Git, repository: &Path) -> bool {
    let git = Git { env: git.env, folder: repository };
    // The folder that the repository's settings name may be gone.
    let place = ["--git-dir=.", "--work-tree=."];
    let unpushed = ["rev-list", "-1", "--all", "--reflog", "--not", "--remotes"];
    git.run(&[&place[..], &unpushed].concat()).is_ok_and(|commit| commit.is_empty())
}

/// A submodule's name may have slashes, and its repository may hold those of its own submodules.
fn repositories_in(modules: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for folder in entries(modules) {
        if folder.join("HEAD").is_file() {
            found.extend(repositories_in(&folder.join("modules")));
            found.push(folder);
        } else {
            found.extend(repositories_in(&folder));
        }
    }
    found
}
