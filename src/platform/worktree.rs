//! A git worktree for a worker or a fork, on a branch of its own.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::platform::environment::Environment;
use crate::platform::git::Git;
use crate::platform::private;

#[derive(Clone, Serialize, Deserialize)]
pub struct Worktree {
    pub path: PathBuf,
    pub branch: String,
    /// The `.git` folder that the worktree shares with the main checkout.
    pub repository: PathBuf,
}

#[derive(Serialize)]
pub struct Removal {
    pub path: PathBuf,
    pub branch: String,
    pub removed: bool,
    pub kept_because: Option<String>,
}

impl Worktree {
    /// Adds a worktree at `commit`, or else at `HEAD`. Also returns the folder in the worktree that
    /// corresponds to the current folder.
    pub fn add(
        env: &Environment,
        name: Option<&str>,
        commit: Option<&str>,
    ) -> Result<(Self, PathBuf)> {
        let git = Git { env, folder: &env.cwd };
        git.run(&["rev-parse", "--verify", "HEAD"])
            .context("a worktree needs a git repository with a commit")?;
        let repository =
            env.cwd.join(git.run(&["rev-parse", "--git-common-dir"])?).canonicalize()?;
        let word: String = name.unwrap_or("worker").chars().take(40).collect();
        let word = word.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let word = format!("{word}-{:04x}", uuid::Uuid::new_v4().as_fields().1);
        let parent = env.tandem_home().join("worktrees");
        private::create_folder(&parent)?;
        let path = parent.canonicalize()?.join(&word);
        let branch = format!("tandem/{word}");
        let add = ["worktree", "add", "--quiet", "-b", &branch].map(OsStr::new);
        git.run(&[&add[..], &[path.as_os_str(), commit.unwrap_or("HEAD").as_ref()]].concat())?;
        let inner = path.join(git.run(&["rev-parse", "--show-prefix"])?);
        // git has not made that folder if none of its files is committed.
        let inner = std::fs::create_dir_all(&inner).and_then(|()| inner.canonicalize());
        Ok((Self { path: path.clone(), branch, repository }, inner.unwrap_or(path)))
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
        })
    }

    /// Commands for the user's shell that bring the worktree's work into the checkout at `origin`.
    pub fn steps_to_merge(&self, env: &Environment, origin: Option<&Path>) -> Vec<String> {
        let git = Git { env, folder: &self.path };
        let quoted = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
        let target = origin
            .filter(|it| it.is_dir())
            .or(self.repository.parent())
            .unwrap_or(&self.repository);
        let git_in = |folder: &Path| format!("git -C {}", quoted(&folder.to_string_lossy()));
        let own = git_in(&self.path);
        let target = git_in(target);
        let mut steps = Vec::new();
        if git
            .run(&["status", "--porcelain", "--untracked-files=all"])
            .is_ok_and(|it| !it.is_empty())
        {
            steps.extend([
                format!("{own} add -A"),
                format!("{own} commit -m {}", quoted(&format!("Work of {}", self.branch))),
            ]);
        }
        // The worker may have left its branch.
        let current = git
            .run(&["symbolic-ref", "--short", "HEAD"])
            .map_or(format!("\"$({own} rev-parse HEAD)\""), |it| quoted(&it));
        let mut tips = vec![quoted(&self.branch), current];
        tips.dedup();
        steps.extend(tips.iter().map(|tip| format!("{target} merge --no-edit {tip}")));
        steps
    }

    fn remove(&self, env: &Environment, origin: Option<&Path>) -> Result<()> {
        let git = Git { env, folder: &self.path };
        let status = ["status", "--porcelain", "--untracked-files=all", "--ignore-submodules=none"];
        let changes = git.run(&status)?;
        ensure!(changes.is_empty(), "it has uncommitted changes");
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
        let git = Git { env, folder: &self.repository };
        git.run(&["worktree".as_ref(), "remove".as_ref(), self.path.as_os_str()])?;
        git.run(&["branch", "--quiet", "-D", &self.branch]).map(drop)
    }
}
