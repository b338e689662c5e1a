//! What happened in a repository between two snapshots.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;

use super::{Head, IndexEntry, Move, State, raw_diff, short, tree_of};
use crate::checkpoint::git::{ProjectGit, text_of};

/// A sentence names this many commits of a branch, and counts the rest.
const MOST_COMMITS_NAMED: usize = 10;

#[derive(Clone)]
pub struct Activity {
    pub before: State,
    pub after: State,
}

impl Activity {
    /// The branches that were created, moved or deleted, except those checked out in other
    /// worktrees. `None` means that the branch does not exist.
    pub fn branch_moves(&self) -> BTreeMap<String, Move<Option<String>>> {
        let Self { before, after } = self;
        let mut moves = BTreeMap::new();
        for name in before.branches.keys().chain(after.branches.keys()) {
            let from = before.branches.get(name).cloned();
            let to = after.branches.get(name).cloned();
            if from != to && !before.elsewhere.contains(name) && !after.elsewhere.contains(name) {
                moves.insert(name.clone(), Move { from, to });
            }
        }
        moves
    }

    /// Whether HEAD or a branch has changed. A new branch at an existing branch's commit does not
    /// count.
    pub fn changes_history(&self) -> bool {
        let is_old = |commit: &String| self.before.branches.values().any(|it| it == commit);
        let is_new_name = |it: &Move<Option<String>>| it.from.is_none() && it.to.iter().all(is_old);
        self.before.head != self.after.head || !self.branch_moves().values().all(is_new_name)
    }

    /// The entries that have left the stash, the oldest first.
    pub fn unstashed(&self) -> impl Iterator<Item = &String> {
        self.before.stash.iter().rev().filter(|entry| !self.after.stash.contains(entry))
    }

    /// For `git rev-list --stdin`: the commits that a branch has gained.
    pub fn gained(&self, branch: &Move<Option<String>>) -> String {
        let old_tips = match &branch.from {
            Some(commit) => vec![commit.clone()],
            None => self.before.branches.values().cloned().chain(self.before.commit()).collect(),
        };
        let new_tip = branch.to.iter().map(|commit| format!("{commit}\n"));
        new_tip.chain(old_tips.iter().map(|commit| format!("^{commit}\n"))).collect()
    }

    /// The moves of the branches by name, plus one named `HEAD` if HEAD went to a detached commit.
    pub fn tips(&self) -> BTreeMap<String, Move<Option<String>>> {
        let mut tips = self.branch_moves();
        if let Head::Detached(commit) = &self.after.head
            && self.before.head != self.after.head
        {
            tips.insert("HEAD".to_owned(), Move { from: None, to: Some(commit.clone()) });
        }
        tips
    }

    /// Describes the activity in clauses such as "put 1a2b3c4 (Fix it) on main".
    pub fn describe(&self, git: ProjectGit) -> Vec<String> {
        let mut clauses = Vec::new();
        if self.before.head != self.after.head {
            let old = self.before.head.name();
            let new = self.after.head.name();
            clauses.push(format!("went from {old} to {new}"));
        }
        for (name, tip) in self.tips() {
            let commits = tip.to.as_ref().and_then(|_| name_commits(git, &self.gained(&tip)));
            clauses.push(match (&tip.from, &tip.to, commits) {
                (_, _, Some(commits)) => format!("put {commits} on {name}"),
                (Some(from), Some(to), _) => {
                    format!("moved {name} from {} to {}", short(from), short(to))
                }
                (Some(from), None, _) => format!("deleted the branch {name}, at {}", short(from)),
                (None, ..) if name == "HEAD" => continue,
                (None, ..) => format!("made the branch {name}"),
            });
        }
        clauses
    }

    /// How each index entry changed between the snapshots. If the commits stay, a change that was
    /// committed does not count, since unstaging it would stage its reversal.
    pub fn staging(
        &self,
        git: ProjectGit,
        do_commits_stay: bool,
    ) -> Result<BTreeMap<PathBuf, Move<Option<IndexEntry>>>> {
        let Self { before, after } = self;
        let mut committed = BTreeMap::new();
        if before.commit() != after.commit() {
            let old = tree_of(git, before.commit().as_deref())?;
            let new = tree_of(git, after.commit().as_deref())?;
            committed = raw_diff(git, &["diff-tree", &old, &new])?;
        }
        let paths = before.staged.keys().chain(after.staged.keys()).chain(committed.keys());
        let mut moves = BTreeMap::new();
        for path in BTreeSet::from_iter(paths) {
            let staged_before = before.staged.get(path);
            let staged_after = after.staged.get(path);
            // For a path that is the same in both commits, the `from` side of either staged change
            // is the committed entry.
            let in_both_commits = staged_before.or(staged_after).and_then(|it| it.from.clone());
            let in_commits = committed.get(path).cloned();
            let in_commits =
                in_commits.unwrap_or(Move { from: in_both_commits.clone(), to: in_both_commits });
            let unstaged_before = if do_commits_stay { &in_commits.to } else { &in_commits.from };
            let from = staged_before.map_or(unstaged_before, |it| &it.to).clone();
            let to = staged_after.map_or(&in_commits.to, |it| &it.to).clone();
            if from != to {
                moves.insert(path.clone(), Move { from, to });
            }
        }
        Ok(moves)
    }
}

/// Lists the commits of `range` for a sentence. `None` if there are none, or git has lost them.
fn name_commits(git: ProjectGit, range: &str) -> Option<String> {
    let printed = git.bytes(&["rev-list", "--oneline", "--stdin"], range.as_bytes()).ok()?;
    let printed = text_of(&printed);
    let lines = Vec::from_iter(printed.lines());
    let name = |line: &&str| {
        let (commit, subject) = line.split_once(' ').unwrap_or((line, ""));
        format!("{commit} ({subject})")
    };
    let mut names = Vec::from_iter(lines.iter().take(MOST_COMMITS_NAMED).map(name));
    if lines.len() > MOST_COMMITS_NAMED {
        names.push(format!("and {} more", lines.len() - MOST_COMMITS_NAMED));
    }
    if names.is_empty() {
        return None;
    }
    Some(names.join(", "))
}
