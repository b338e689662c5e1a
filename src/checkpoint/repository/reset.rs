//! What an undo does to a repository, and a redo takes back.
//!
//! Each step changes only what still is as the step expects. So a reset that was cut short can be run
//! again, or reversed, and what the user has done meanwhile stays.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{BRANCHES, Head, IndexEntry, Move, State};
use crate::checkpoint::git::{ProjectGit, records, split_record, text_of};
use crate::platform::path_keys;

/// The message of the reflog entries that a reset writes.
const REASON: &str = "tandem undo or redo";
/// The mode of a submodule, whose commit is in another repository.
const SUBMODULE: &str = "160000";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Reset {
    pub head: Move<Head>,
    /// The commit at HEAD, before and after the reset.
    pub commit: Move<Option<String>>,
    pub branches: BTreeMap<String, Move<Option<String>>>,
    #[serde(with = "path_keys")]
    pub index: BTreeMap<PathBuf, Move<Option<IndexEntry>>>,
}

impl Reset {
    /// The reset that takes HEAD and the branches from `now` to `wanted`. It has no index entries
    /// yet.
    pub fn between(now: &State, wanted: &State) -> Self {
        let mut branches = BTreeMap::new();
        for name in now.branches.keys().chain(wanted.branches.keys()) {
            let from = now.branches.get(name).cloned();
            let to = wanted.branches.get(name).cloned();
            if from != to {
                branches.insert(name.clone(), Move { from, to });
            }
        }
        Self {
            head: Move { from: now.head.clone(), to: wanted.head.clone() },
            commit: Move { from: now.commit(), to: wanted.commit() },
            branches,
            index: BTreeMap::new(),
        }
    }

    pub fn reversed(&self) -> Self {
        Self {
            head: self.head.reversed(),
            commit: self.commit.reversed(),
            branches: self
                .branches
                .iter()
                .map(|(name, it)| (name.clone(), it.reversed()))
                .collect(),
            index: self.index.iter().map(|(path, it)| (path.clone(), it.reversed())).collect(),
        }
    }

    pub fn moves_history(&self) -> bool {
        self.head.from != self.head.to || !self.branches.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        !self.moves_history() && self.index.is_empty()
    }

    /// Why the reset cannot be applied to the repository as it is now. `None` if it can.
    pub fn obstacle(&self, now: &State) -> Option<String> {
        for (name, step) in &self.branches {
            let tip = now.branches.get(name).cloned();
            if tip != step.from && tip != step.to {
                return Some(format!("{name} has moved since"));
            }
        }
        let wanted_branch =
            now.elsewhere.iter().find(|it| Head::Branch((*it).clone()) == self.head.to);
        let moved_branch = self.branches.keys().find(|name| now.elsewhere.contains(*name));
        if let Some(name) = wanted_branch.or(moved_branch) {
            return Some(format!("{name} is checked out in another worktree"));
        }
        let is_head_expected = now.head == self.head.from || now.head == self.head.to;
        let is_commit_expected = now.commit() == self.commit.from || now.commit() == self.commit.to;
        // A reset that was killed after moving the branches can leave HEAD on a deleted branch. So
        // an unexpected commit counts only if the reset moves no branch.
        if !is_head_expected || (!is_commit_expected && self.branches.is_empty()) {
            return Some("HEAD is no longer where the turns or their undo left it".to_owned());
        }
        None
    }

    /// Packs the commits and staged contents that the reset makes unreachable. `git gc` would prune
    /// them in time, and `redo` needs them.
    pub fn pack_unreachable(&self, git: ProjectGit, now: &State) -> Result<Vec<u8>> {
        let staged = self.index.values().filter_map(|step| step.from.as_ref());
        let staged = staged.filter(|entry| entry.mode != SUBMODULE).map(|entry| &entry.object);
        let old_tips = self.branches.values().chain([&self.commit]).flat_map(|step| &step.from);
        let mut list =
            String::from_iter(staged.chain(old_tips).map(|object| format!("{object}\n")));
        let unmoved = now.branches.iter().filter(|(name, _)| !self.branches.contains_key(*name));
        let new_tips = self.branches.values().chain([&self.commit]).flat_map(|step| &step.to);
        list.extend(new_tips.chain(unmoved.map(|(_, tip)| tip)).map(|tip| format!("^{tip}\n")));
        git.bytes(&["pack-objects", "--quiet", "--revs", "--stdout"], list.as_bytes())
    }

    /// The commits and staged contents that the reset needs, and the repository no longer has.
    pub fn missing_objects(&self, git: ProjectGit) -> Result<HashSet<String>> {
        let staged = self.index.values().filter_map(|step| step.to.as_ref());
        let staged = staged.filter(|entry| entry.mode != SUBMODULE).map(|entry| &entry.object);
        let tips = self.branches.values().chain([&self.commit]).flat_map(|step| &step.to);
        let list = String::from_iter(staged.chain(tips).map(|object| format!("{object}\n")));
        let answers = text_of(&git.bytes(&["cat-file", "--batch-check"], list.as_bytes())?);
        Ok(answers
            .lines()
            .filter_map(|it| it.strip_suffix(" missing"))
            .map(str::to_owned)
            .collect())
    }

    pub fn carry_out(&self, git: ProjectGit) -> Result<()> {
        let now = State::read(git)?;
        self.move_branches(git, &now)?;
        if now.head == self.head.from && now.head != self.head.to {
            #[cfg(test)]
            crate::platform::crash::step();
            match &self.head.to {
                Head::Branch(name) => {
                    git.text(&["symbolic-ref", "-m", REASON, "HEAD", &format!("{BRANCHES}{name}")])?
                }
                Head::Detached(commit) => {
                    git.text(&["update-ref", "-m", REASON, "--no-deref", "HEAD", commit])?
                }
            };
        }
        #[cfg(test)]
        crate::platform::crash::step();
        self.update_index(git)
    }

    /// Moves all branches in one transaction, in which git checks each branch's old commit once
    /// more.
    fn move_branches(&self, git: ProjectGit, now: &State) -> Result<()> {
        let mut orders = String::new();
        for (name, step) in &self.branches {
            if now.branches.get(name) == step.to.as_ref() {
                continue;
            }
            orders += &match (&step.from, &step.to) {
                (Some(from), Some(to)) => format!("update {BRANCHES}{name} {to} {from}\n"),
                (Some(from), None) => format!("delete {BRANCHES}{name} {from}\n"),
                (None, Some(to)) => format!("create {BRANCHES}{name} {to}\n"),
                (None, None) => continue,
            };
        }
        if !orders.is_empty() {
            git.bytes(&["update-ref", "-m", REASON, "--stdin"], orders.as_bytes())?;
        }
        Ok(())
    }

    fn update_index(&self, git: ProjectGit) -> Result<()> {
        if self.index.is_empty() {
            return Ok(());
        }
        let present = Self::read_index(git)?;
        let mut removals = Vec::new();
        let mut additions = Vec::new();
        let order = |list: &mut Vec<u8>, mode: &str, object: &str, path: &Path| {
            list.extend(format!("{mode} {object}\t").as_bytes());
            list.extend(path.as_os_str().as_bytes());
            list.push(0);
        };
        for (path, step) in &self.index {
            match (&step.from, &step.to) {
                _ if present.get(path) != step.from.as_ref() => {}
                (_, Some(entry)) => order(&mut additions, &entry.mode, &entry.object, path),
                (Some(entry), None) => order(&mut removals, "0", &entry.object, path),
                (None, None) => {}
            }
        }
        git.bytes(&["update-index", "-z", "--index-info"], &[removals, additions].concat())
            .map(drop)
    }

    /// Reads the whole index. A path with a merge conflict gets an empty object id, so that it
    /// matches no expected entry and is left alone.
    pub fn read_index(git: ProjectGit) -> Result<HashMap<PathBuf, IndexEntry>> {
        let list = git.bytes(&["ls-files", "--stage", "-z"], b"")?;
        let mut index = HashMap::new();
        for (heading, path) in records(&list).filter_map(|record| split_record(record, b'\t')) {
            let [mode, object, stage] = Vec::from_iter(heading.split(' '))[..] else { continue };
            let object = if stage == "0" { object } else { "" };
            let entry = IndexEntry { mode: mode.to_owned(), object: object.to_owned() };
            index.insert(path.to_owned(), entry);
        }
        Ok(index)
    }
}
