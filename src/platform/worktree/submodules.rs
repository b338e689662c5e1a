//! A submodule that is checked out in a worktree has a repository of its own, which goes with the
//! worktree. git leaves it to its caller to make sure that nothing is lost by that.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::platform::entries;
use crate::platform::git::Git;

/// Whether the worktree has any submodule's repository. One with commits of its own is an error.
pub fn have_only_copies(git: &Git) -> Result<bool> {
    let own_folder = PathBuf::from(git.run(&["rev-parse", "--absolute-git-dir"])?);
    let mut repositories = repositories_in(&own_folder.join("modules"));
    if git.folder.join(".gitmodules").exists() {
        // A submodule that was cloned by hand has its repository in its own folder.
        let list =
            ["submodule", "foreach", "--quiet", "--recursive", "git rev-parse --absolute-git-dir"];
        repositories.extend(git.run(&list)?.lines().map(PathBuf::from));
    }
    for repository in &repositories {
        let unpushed = ["rev-list", "-1", "--exclude=refs/tags/*", "--all", "--not", "--remotes"];
        ensure!(
            Git { env: git.env, folder: repository }.run(&unpushed)?.is_empty(),
            "the submodule in {} has commits that are not pushed, so push them first",
            repository.display()
        );
    }
    Ok(!repositories.is_empty())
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
