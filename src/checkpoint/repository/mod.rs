//! A repository of the user's, as far as a turn can change it beside its files: what is checked out,
//! where the branches are, and what is staged.

mod activity;
mod reset;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::git::{ProjectGit, path_of, records, text_of};
use crate::platform::environment::Environment;
use crate::platform::path_keys;
pub use activity::Activity;
pub use reset::Reset;

const BRANCHES: &str = "refs/heads/";
const STASH: &str = "refs/stash";
/// One of these files exists in the git folder while a merge, rebase, cherry-pick or revert is
/// unfinished.
const OPERATION_MARKERS: [&str; 5] =
    ["MERGE_HEAD", "rebase-merge", "rebase-apply", "CHERRY_PICK_HEAD", "REVERT_HEAD"];

/// What a snapshot has seen of a repository.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RepositoryView {
    Whole(State),
    /// git could not read the repository, and gave this reason.
    Refused(String),
    /// The commit at HEAD, which is all that snapshots of the first format recorded.
    OnlyCommit(Option<String>),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub head: Head,
    /// Each local branch's commit, by the branch's name.
    pub branches: BTreeMap<String, String>,
    /// The branches that other worktrees have checked out. What happens to them is others' work.
    pub elsewhere: BTreeSet<String>,
    /// The commits of the stash's entries, the latest first.
    pub stash: Vec<String>,
    /// The staged changes: each path's entry in HEAD's commit (`from`) and in the index (`to`).
    #[serde(with = "path_keys")]
    pub staged: BTreeMap<PathBuf, Move<Option<IndexEntry>>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Head {
    /// HEAD is on this branch, which may have no commit yet.
    Branch(String),
    Detached(String),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct IndexEntry {
    pub mode: String,
    pub object: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Move<T> {
    pub from: T,
    pub to: T,
}

impl<T: Clone> Move<T> {
    pub fn reversed(&self) -> Self {
        Self { from: self.to.clone(), to: self.from.clone() }
    }
}

impl RepositoryView {
    pub fn of(env: &Environment, folder: &Path) -> Self {
        match State::read(ProjectGit { env, folder }) {
            Ok(state) => Self::Whole(state),
            Err(error) => Self::Refused(format!("{error:#}")),
        }
    }

    pub fn commit(&self) -> Option<String> {
        match self {
            Self::Whole(state) => state.commit(),
            Self::OnlyCommit(commit) => commit.clone(),
            Self::Refused(_) => None,
        }
    }

    pub fn failure(&self) -> Option<&str> {
        match self {
            Self::Refused(why) => Some(why),
            _ => None,
        }
    }
}

impl Head {
    pub fn name(&self) -> &str {
        match self {
            Self::Branch(name) => name,
            Self::Detached(commit) => short(commit),
        }
    }
}

pub fn short(commit: &str) -> &str {
    commit.get(..7).unwrap_or(commit)
}

impl State {
    pub fn read(git: ProjectGit) -> Result<Self> {
        let format = "--format=%(HEAD)%(if)%(worktreepath)%(then)+%(end):%(objectname):%(refname)";
        let mut head = None;
        let mut branches = BTreeMap::new();
        let mut elsewhere = BTreeSet::new();
        let mut stash = Vec::new();
        for line in git.text(&["for-each-ref", format, BRANCHES, STASH])?.lines() {
            let [marks, commit, name] = Vec::from_iter(line.split(':'))[..] else { continue };
            let Some(branch) = name.strip_prefix(BRANCHES) else {
                stash = git
                    .text(&["rev-list", "--walk-reflogs", STASH, "--"])?
                    .lines()
                    .map(str::to_owned)
                    .collect();
                continue;
            };
            branches.insert(branch.to_owned(), commit.to_owned());
            if marks.contains('*') {
                head = Some(Head::Branch(branch.to_owned()));
            } else if marks.contains('+') {
                elsewhere.insert(branch.to_owned());
            }
        }
        let head = match head {
            Some(head) => head,
            None => head_on_no_commit_or_branch(git)?,
        };
        let mut state = Self { head, branches, elsewhere, stash, staged: BTreeMap::new() };
        let base = tree_of(git, state.commit().as_deref())?;
        // Entries from `git add --intent-to-add` are skipped. Restored as plain entries, they would
        // be committed as empty files.
        state.staged =
            raw_diff(git, &["diff-index", "--cached", "--ita-invisible-in-index", &base])?;
        Ok(state)
    }

    /// The state before `git init`: no branch, no stash and nothing staged.
    pub fn empty(head: Head) -> Self {
        Self {
            head,
            branches: BTreeMap::new(),
            elsewhere: BTreeSet::new(),
            stash: Vec::new(),
            staged: BTreeMap::new(),
        }
    }

    /// The commit at HEAD. `None` on a branch that has no commit yet.
    pub fn commit(&self) -> Option<String> {
        match &self.head {
            Head::Branch(name) => self.branches.get(name).cloned(),
            Head::Detached(commit) => Some(commit.clone()),
        }
    }

    pub fn set_branch(&mut self, name: &str, commit: Option<String>) {
        match commit {
            Some(commit) => self.branches.insert(name.to_owned(), commit),
            None => self.branches.remove(name),
        };
    }
}

fn head_on_no_commit_or_branch(git: ProjectGit) -> Result<Head> {
    let target = text_of(&git.search(&["symbolic-ref", "--quiet", "HEAD"], b"")?);
    match target.strip_prefix(BRANCHES) {
        Some(branch) => Ok(Head::Branch(branch.to_owned())),
        None => Ok(Head::Detached(git.text(&["rev-parse", "--verify", "HEAD"])?)),
    }
}

/// Makes a commit that was once an entry of the stash its latest entry.
pub fn put_into_stash(git: ProjectGit, commit: &str) -> Result<()> {
    let title = git.text(&["log", "-1", "--no-show-signature", "--format=%s", commit, "--"])?;
    git.text(&["update-ref", "--create-reflog", "-m", &title, STASH, commit]).map(drop)
}

/// Whether a merge, a rebase or the like has been begun and not ended.
pub fn is_mid_operation(git: ProjectGit) -> Result<bool> {
    let own_folder = git.bytes(&["rev-parse", "--absolute-git-dir"], b"")?;
    let own_folder = path_of(own_folder.trim_ascii_end());
    Ok(OPERATION_MARKERS.iter().any(|name| own_folder.join(name).exists()))
}

/// A name for the commit's tree that git's diff commands accept. `None` gives the empty tree.
fn tree_of(git: ProjectGit, commit: Option<&str>) -> Result<String> {
    match commit {
        Some(commit) => Ok(commit.to_owned()),
        None => git.text(&["hash-object", "-t", "tree", "/dev/null"]),
    }
}

/// Runs `diff-index` or `diff-tree`, and returns each path's old and new entry. Paths with a merge
/// conflict are skipped.
pub fn raw_diff(
    git: ProjectGit,
    command: &[&str],
) -> Result<BTreeMap<PathBuf, Move<Option<IndexEntry>>>> {
    let args = [command, &["-r", "-z", "--no-renames", "--ignore-submodules=dirty", "--"]].concat();
    let list = git.bytes(&args, b"")?;
    let mut records = records(&list);
    let mut differences = BTreeMap::new();
    while let Some(heading) = records.next() {
        let path = records.next().context("git has named no file")?;
        let heading = String::from_utf8_lossy(heading);
        let words = Vec::from_iter(heading.trim_start_matches(':').split(' '));
        let [old_mode, new_mode, old_object, new_object, status] = words[..] else { continue };
        let entry = |mode: &str, object: &str| {
            if mode == "000000" {
                return None;
            }
            Some(IndexEntry { mode: mode.to_owned(), object: object.to_owned() })
        };
        if status != "U" {
            let change =
                Move { from: entry(old_mode, old_object), to: entry(new_mode, new_object) };
            differences.insert(path_of(path).to_owned(), change);
        }
    }
    Ok(differences)
}
