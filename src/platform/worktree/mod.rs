//! A git worktree for a worker or a fork, on a branch of its own.

mod included;
mod merging;
mod saving;
mod submodules;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::platform::environment::Environment;
use crate::platform::git::{Git, top_of_repository};
use crate::platform::private;

#[derive(Clone, Serialize, Deserialize)]
pub struct Worktree {
    pub path: PathBuf,
    pub branch: String,
    /// The `.git` folder that the worktree shares with the main checkout.
    pub repository: PathBuf,
    /// A commit on no branch, with the uncommitted changes that the worktree started with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited: Option<String>,
}

#[derive(Serialize)]
pub struct Removal {
    pub path: PathBuf,
    pub branch: String,
    pub removed: bool,
    pub kept_because: Option<String>,
    /// Where the worktree's changes in submodules, and to files that `.worktreeinclude` names, were
    /// saved. `git merge` would carry neither. `None` if there were no such changes.
    pub saved_files: Option<PathBuf>,
}

/// The folder that all of tandem's worktrees are in.
pub fn parent_folder(env: &Environment) -> PathBuf {
    env.tandem_home().join("worktrees")
}

/// The folder for [`Removal::saved_files`] of the worktree at `path`.
pub fn saved_files(path: &Path) -> PathBuf {
    path.with_added_extension("saved")
}

impl Worktree {
    /// Adds a worktree at `commit`, or else at `HEAD`. Also returns the folder in the worktree that
    /// corresponds to the current folder.
    pub fn add(env: &Environment, name: &str, commit: Option<&str>) -> Result<(Self, PathBuf)> {
        let git = Git { env, folder: &env.cwd };
        git.run(&["rev-parse", "--verify", "HEAD"])
            .context("a worktree needs a git repository with a commit")?;
        let repository =
            env.cwd.join(git.run(&["rev-parse", "--git-common-dir"])?).canonicalize()?;
        let word: String = name.chars().take(40).collect();
        let word = word.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let word = format!("{word}-{:04x}", uuid::Uuid::new_v4().as_fields().1);
        let parent = parent_folder(env);
        private::create_folder(&parent)?;
        let path = parent.canonicalize()?.join(&word);
        let branch = format!("tandem/{word}");
        let add = ["worktree", "add", "--quiet", "-b", &branch].map(OsStr::new);
        git.run(&[&add[..], &[path.as_os_str(), commit.unwrap_or("HEAD").as_ref()]].concat())?;
        let inner = path.join(git.run(&["rev-parse", "--show-prefix"])?);
        // git has not made that folder if none of its files is committed.
        let inner = std::fs::create_dir_all(&inner).and_then(|()| inner.canonicalize());
        Ok((
            Self { path: path.clone(), branch, repository, inherited: None },
            inner.unwrap_or(path),
        ))
    }

    /// Copies the ignored files that `.worktreeinclude` names from the checkout that `origin` is in.
    /// Returns whether there was any.
    pub fn include_ignored(&self, env: &Environment, origin: &Path) -> Result<bool> {
        let Some(top) = top_of_repository(origin) else { return Ok(false) };
        included::copy(env, top, &self.path)
    }

    /// Notes that the uncommitted changes which the worktree has now are not its own work.
    pub fn note_inherited(&mut self, env: &Environment) {
        // Without this, a merge only has more conflicts.
        self.inherited = merging::record_changes(&Git { env, folder: &self.path }).ok().flatten();
    }

    fn checkout_to_merge_into<'a>(&'a self, origin: Option<&'a Path>) -> &'a Path {
        origin.filter(|it| it.is_dir()).or(self.repository.parent()).unwrap_or(&self.repository)
    }

    /// Whether the checkout at `origin` has the very same uncommitted change as a line of the
    /// worktree's `git status --porcelain -z` names. A staged change may hold more than the file does.
    fn is_also_in(&self, origin: Option<&Path>, entry: &Path) -> bool {
        let Some((state, path)) = entry.as_os_str().as_bytes().split_at_checked(3) else {
            return false;
        };
        let Some(top) = top_of_repository(self.checkout_to_merge_into(origin)) else {
            return false;
        };
        let own = self.path.join(OsStr::from_bytes(path));
        let other = top.join(OsStr::from_bytes(path));
        match state {
            b" D " => other.symlink_metadata().is_err(),
            b" M " | b"?? " => saving::is_copy(&own, &other),
            _ => false,
        }
    }

    /// Removes the worktree and its branch, unless there is any doubt that their work is merged.
    /// `None` if the worktree has gone already.
    pub fn remove_if_merged(&self, env: &Environment, origin: Option<&Path>) -> Option<Removal> {
        if !self.path.exists() {
            return None;
        }
        let kept_because = self.remove(env, origin).err();
        Some(Removal {
            path: self.path.clone(),
            branch: self.branch.clone(),
            removed: !self.path.exists(),
            kept_because: kept_because.map(|error| format!("{error:#}")),
            saved_files: Some(saved_files(&self.path)).filter(|folder| folder.exists()),
        })
    }

    fn remove(&self, env: &Environment, origin: Option<&Path>) -> Result<()> {
        let git = Git { env, folder: &self.path };
        let status = ["status", "--porcelain", "--untracked-files=all", "--ignore-submodules=none"];
        let changes = git.bytes(&[&status[..], &["-z"]].concat())?;
        let are_copies = included::paths(&changes).all(|entry| self.is_also_in(origin, entry));
        ensure!(are_copies, "it has uncommitted changes");
        let own = format!("refs/heads/{}", self.branch);
        // A commit counts as merged only on a branch that is neither tandem's nor checked out here:
        // the worker may have moved to a branch of its own making.
        let current = git.run(&["rev-parse", "--symbolic-full-name", "HEAD"])?;
        for tip in ["HEAD", &own] {
            let holders =
                git.run(&["for-each-ref", "--format=%(refname)", "--contains", tip, "refs/heads"])?;
            let is_outside_branch =
                |name: &str| name != current && !name.starts_with("refs/heads/tandem/");
            let commit = git.run(&["rev-parse", tip])?;
            // The checkout at `origin` counts too, even if it is on a branch of tandem's or on
            // none.
            let is_in = |folder: &Path| {
                Git { env, folder }.run(&["merge-base", "--is-ancestor", &commit, "HEAD"]).is_ok()
            };
            ensure!(
                holders.lines().any(is_outside_branch) || origin.is_some_and(is_in),
                "it has commits that are not merged"
            );
        }
        let source = self.checkout_to_merge_into(origin);
        let source = top_of_repository(source).unwrap_or(source);
        let keep = saved_files(&self.path);
        included::save_changed(env, source, &self.path, &keep)?;
        let has_submodules = submodules::save(&git, source, &keep)?;
        let git = Git { env, folder: &self.repository };
        let mut remove = vec!["worktree".as_ref(), "remove".as_ref(), self.path.as_os_str()];
        if has_submodules || !changes.is_empty() {
            remove.push("--force".as_ref());
        }
        git.run(&remove)?;
        git.run(&["branch", "--quiet", "-D", &self.branch]).map(drop)
    }
}
