//! The commands that bring a worktree's work into the checkout that it came from.
//!
//! A fork starts with that checkout's uncommitted changes. Once both sides have committed those, git
//! takes them for two unrelated edits, and any further edit of the same lines for a conflict:
//!
//! ```text
//! head ──▶ the checkout's commit
//!   ├────▶ the fork's commit
//!   └────▶ base: the changes that both started with
//! ```
//!
//! So each side first records `base` as merged, which changes no file, and git then merges from there.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::Worktree;
use super::included::paths;
use crate::platform::environment::Environment;
use crate::platform::git::{Git, top_of_repository};

const BASE_MESSAGE: &str = "Uncommitted changes at a fork";

fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

fn git_in(folder: &Path) -> String {
    format!("git -C {}", quoted(&folder.to_string_lossy()))
}

impl Worktree {
    /// Commands for the user's shell that bring the worktree's work into the checkout at `origin`.
    pub fn steps_to_merge(&self, env: &Environment, origin: Option<&Path>) -> Vec<String> {
        let folder = self.checkout_to_merge_into(origin);
        let own_git = Git { env, folder: &self.path };
        let target_git = Git { env, folder: top_of_repository(folder).unwrap_or(folder) };
        let own = git_in(&self.path);
        let target = git_in(folder);
        let base = self.shared_base(&own_git, &target_git).ok().flatten();
        let commit = |git: &str, message: &str| {
            [format!("{git} add -A"), format!("{git} commit -m {}", quoted(message))]
        };
        let is_dirty = |git: &Git| {
            git.run(&["status", "--porcelain", "--untracked-files=all"])
                .is_ok_and(|it| !it.is_empty())
        };

        let mut steps = Vec::new();
        if is_dirty(&own_git) {
            steps.extend(commit(&own, &format!("Work of {}", self.branch)));
        }
        if is_dirty(&target_git) && is_in_the_way(&own_git, &target_git).unwrap_or(false) {
            steps.extend(commit(&target, &format!("Work beside {}", self.branch)));
        }
        if let Some(base) = base {
            let message = quoted(&format!("Note where {} began", self.branch));
            let note = |git| format!("{git} merge --quiet -s ours -m {message} {base}");
            steps.extend([note(&own), note(&target)]);
        }
        // The worker may have left its branch.
        let current = own_git
            .run(&["symbolic-ref", "--short", "HEAD"])
            .map_or(format!("\"$({own} rev-parse HEAD)\""), |it| quoted(&it));
        let mut tips = vec![quoted(&self.branch), current];
        tips.dedup();
        steps.extend(tips.iter().map(|tip| format!("{target} merge --no-edit {tip}")));
        steps
    }

    /// A commit with those of the inherited changes that both sides still build on, and that they
    /// no longer agree on. A change that the checkout has taken back is the worktree's own work.
    fn shared_base(&self, own: &Git, target: &Git) -> Result<Option<String>> {
        let Some(inherited) = &self.inherited else { return Ok(None) };
        let head = own.run(&["rev-parse", &format!("{inherited}^")])?;
        let targets_head = target.run(&["rev-parse", "HEAD"])?;
        if own.run(&["merge-base", "HEAD", &targets_head])? != head {
            return Ok(None);
        }
        let targets_files = working_tree(target)?;
        let changed_in_target = differences(own, &head, &targets_files)?;
        let disputed = differences(own, &working_tree(own)?, &targets_files)?;
        let mut shared = differences(own, &head, inherited)?;
        shared.retain(|path| changed_in_target.contains(path) && disputed.contains(path));
        if shared.is_empty() {
            return Ok(None);
        }
        let index = ScratchIndex::new(own)?;
        index.run(&["read-tree", &head])?;
        let reset = ["--literal-pathspecs", "reset", "--quiet", inherited, "--"].map(OsStr::new);
        index.run(&Vec::from_iter(
            reset.into_iter().chain(shared.iter().map(|it| it.as_os_str())),
        ))?;
        commit_tree(own, &index.run(&["write-tree"])?, &head).map(Some)
    }
}

/// A commit on no branch that holds the checkout's uncommitted changes, if it has any.
pub(super) fn record_changes(git: &Git) -> Result<Option<String>> {
    let tree = working_tree(git)?;
    if tree == git.run(&["rev-parse", "HEAD^{tree}"])? {
        return Ok(None);
    }
    commit_tree(git, &tree, "HEAD").map(Some)
}

/// Whether git would refuse to merge because of the target's uncommitted changes.
fn is_in_the_way(own: &Git, target: &Git) -> Result<bool> {
    if target.run(&["diff", "--cached", "--quiet"]).is_err() {
        return Ok(true);
    }
    let common = own.run(&["merge-base", "HEAD", &target.run(&["rev-parse", "HEAD"])?])?;
    let incoming = differences(own, &common, &working_tree(own)?)?;
    Ok(!differences(target, "HEAD", &working_tree(target)?)?.is_disjoint(&incoming))
}

fn differences(git: &Git, from: &str, to: &str) -> Result<BTreeSet<PathBuf>> {
    let names = git.bytes(&["diff-tree", "-r", "-z", "--name-only", "--no-renames", from, to])?;
    Ok(paths(&names).map(Path::to_owned).collect())
}

/// The tree that `git add -A` would give.
fn working_tree(git: &Git) -> Result<String> {
    let index = ScratchIndex::new(git)?;
    // A copy of the real index spares reading the files that have not changed.
    let real = git.folder.join(git.run(&["rev-parse", "--git-path", "index"])?);
    std::fs::copy(&real, index.path())?;
    // git goes by the index's age to know which of its entries it cannot trust.
    let copy = std::fs::File::options().write(true).open(index.path())?;
    copy.set_modified(real.metadata()?.modified()?)?;
    index.run(&["add", "-A"])?;
    index.run(&["write-tree"])
}

fn commit_tree(git: &Git, tree: &str, parent: &str) -> Result<String> {
    let commit = ["commit-tree", "--no-gpg-sign", "-m", BASE_MESSAGE, "-p", parent, tree];
    // The user may have told git no name yet.
    let nameless = ["-c", "user.name=tandem", "-c", "user.email=tandem@localhost"];
    git.run(&commit).or_else(|_| git.run(&[&nameless[..], &commit].concat()))
}

/// An index for a checkout, beside the user's own.
struct ScratchIndex<'a> {
    git: &'a Git<'a>,
    folder: TempDir,
}

impl<'a> ScratchIndex<'a> {
    fn new(git: &'a Git<'a>) -> Result<Self> {
        Ok(Self { git, folder: TempDir::new()? })
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("index")
    }

    fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<String> {
        let output = self.git.command()?.env("GIT_INDEX_FILE", self.path()).args(args).output()?;
        ensure!(output.status.success(), "git: {}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
    }
}
