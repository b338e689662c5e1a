//! Works out what becomes of one repository's branches and index.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Plan;
use crate::checkpoint::area::{is_repository, top_of_repository};
use crate::checkpoint::git::{ProjectGit, text_of};
use crate::checkpoint::repository::{
    Activity, IndexEntry, Move, Reset, State, is_mid_operation, short,
};
use crate::checkpoint::turn::{Doing, InRepository};

/// What a turn did in the repository.
pub struct Visit<'a> {
    pub turn: u64,
    pub seen: &'a InRepository,
}

impl Visit<'_> {
    fn activity(&self) -> Option<&Activity> {
        match &self.seen.doing {
            Doing::Seen { activity, .. } => Some(activity),
            _ => None,
        }
    }

    fn changes_history(&self) -> bool {
        matches!(self.seen.doing, Doing::MovedHead(_))
            || self.activity().is_some_and(Activity::changes_history)
    }
}

impl InRepository {
    /// What the turn did to the history, as a sentence. `place` names the repository.
    pub fn describe(&self, git: ProjectGit, turn: u64, place: &str) -> Option<String> {
        let name =
            |commit: &Option<String>| commit.as_deref().map_or("no commit", short).to_owned();
        let clauses = match &self.doing {
            Doing::Seen { activity, .. } => activity.describe(git),
            Doing::MovedHead(to) => {
                vec![format!("moved HEAD from {} to {}", name(&self.commit_before), name(to))]
            }
            Doing::Nothing | Doing::Unreadable(_) => Vec::new(),
        };
        (!clauses.is_empty()).then(|| format!("turn {turn} {} in {place}", clauses.join(" and ")))
    }
}

impl Plan<'_> {
    /// `visits` has the latest turn first. Call it once the files are planned.
    pub(super) fn add_repository(
        &mut self,
        top: &Path,
        visits: &[Visit],
        returns_commits: bool,
    ) -> Result<()> {
        let git = ProjectGit { env: self.reader.env, folder: top };
        let place = self.names.one(top);
        let changing = self.files.changing().map(|(path, _)| path);
        let files = Vec::from_iter(changing.filter(|it| is_in(it, top)).cloned());
        let describe = |visit: &Visit| visit.seen.describe(git, visit.turn, &place);
        let deeds = Vec::from_iter(visits.iter().rev().filter_map(describe)).join("; ");
        let has_staged =
            |visit: &Visit| visit.activity().is_some_and(|it| it.before.staged != it.after.staged);
        let unreadable = visits.iter().find_map(|visit| match &visit.seen.doing {
            Doing::Unreadable(why) => Some(why.clone()),
            _ => None,
        });
        if files.is_empty()
            && deeds.is_empty()
            && !visits.iter().any(has_staged)
            && unreadable.is_none()
        {
            return Ok(());
        }
        if !is_repository(top) {
            return Ok(());
        }
        let now = match (unreadable, State::read(git)) {
            (None, Ok(now)) => now,
            (then, now) => {
                let why = then.or(now.err().map(|why| format!("{why:#}"))).unwrap_or_default();
                self.objections.push(format!("commits in {place} cannot be seen, since {why}"));
                return Ok(());
            }
        };
        if is_mid_operation(git)? {
            self.objections
                .push(format!("{place} is in the middle of a merge, a rebase or the like"));
            self.staying_commits.extend(Some(deeds).filter(|it| !it.is_empty()));
            return Ok(());
        }

        let mut wanted = now.clone();
        let mut do_commits_stay = true;
        if returns_commits && !deeds.is_empty() {
            match returned(git, &now, visits)? {
                Ok(state) => {
                    wanted = state;
                    do_commits_stay = false;
                }
                Err(why) => {
                    self.objections.push(format!("{deeds}, which cannot go back, since {why}"))
                }
            }
        } else if visits.iter().any(Visit::changes_history) {
            self.objections.push(deeds.clone());
            self.could_return_commits = true;
        } else if !deeds.is_empty() {
            self.remarks.push(format!("{deeds}, which stays"));
        }
        if !do_commits_stay {
            self.returned_commits.push(deeds);
        } else if visits.iter().any(Visit::changes_history) {
            self.staying_commits.push(deeds);
        }

        let commit_before = visits.last().and_then(|visit| visit.seen.commit_before.clone());
        let is_explained = do_commits_stay && visits.iter().any(Visit::changes_history);
        if wanted.commit() != commit_before && !files.is_empty() && !is_explained {
            let files = self.names.several(&files);
            self.objections
                .push(format!("HEAD has moved since, and will not go back with {files}"));
        }
        let mut reset = Reset::between(&now, &wanted);
        self.unstage(git, &now, visits, do_commits_stay, &mut reset)?;
        if !reset.is_empty() {
            self.resets.insert(top.to_owned(), reset);
        }
        Ok(())
    }

    /// Takes out of the index what the turns have put there, wherever it is still as they left it.
    fn unstage(
        &mut self,
        git: ProjectGit,
        now: &State,
        visits: &[Visit],
        do_commits_stay: bool,
        reset: &mut Reset,
    ) -> Result<()> {
        let mut index = None;
        let mut commit = now.commit();
        for activity in visits.iter().filter_map(Visit::activity) {
            // What was staged has gone into a later commit, or the index is that of another branch.
            if commit != activity.after.commit() {
                break;
            }
            for (path, staging) in activity.staging(git, do_commits_stay)? {
                if self.is_another_sessions(&git.folder.join(&path)) {
                    continue;
                }
                let index = match &mut index {
                    Some(index) => index,
                    unread => unread.insert(Reset::read_index(git)?),
                };
                let present = index.get(&path).cloned();
                let step =
                    reset.index.entry(path).or_insert(Move { from: present.clone(), to: present });
                if step.to == staging.to {
                    step.to = staging.from;
                }
            }
            if !do_commits_stay {
                commit = activity.before.commit();
            }
        }
        reset.index.retain(|_, step| step.from != step.to);
        if !reset.index.is_empty() {
            let missing = reset.missing_objects(git)?;
            let is_lost = |_: &PathBuf, step: &mut Move<Option<IndexEntry>>| {
                step.to.as_ref().is_some_and(|it| missing.contains(&it.object))
            };
            let lost = BTreeMap::from_iter(reset.index.extract_if(.., is_lost));
            if !lost.is_empty() {
                let files = self.names.several(lost.keys().map(|path| git.folder.join(path)));
                self.remarks.push(format!("git no longer has what was staged before of {files}"));
            }
        }
        Ok(())
    }
}

/// Whether the file belongs to this repository, and not to one inside it.
fn is_in(path: &Path, top: &Path) -> bool {
    path.starts_with(top) && top_of_repository(path.parent().unwrap_or(path)) == Some(top)
}

/// The repository with each branch where the turns found it, or why that cannot be.
fn returned(git: ProjectGit, now: &State, visits: &[Visit]) -> Result<Result<State, String>> {
    let mut state = now.clone();
    for visit in visits {
        let (activity, shared_with) = match &visit.seen.doing {
            Doing::Seen { activity, shared_with } => (activity, shared_with),
            Doing::MovedHead(_) => {
                return Ok(Err("its checkpoint does not know the branches".to_owned()));
            }
            Doing::Nothing | Doing::Unreadable(_) => continue,
        };
        let moves = activity.branch_moves();
        if moves.is_empty() && activity.before.head == activity.after.head {
            continue;
        }
        if let Some(session) = shared_with {
            return Ok(Err(format!("the session {session} may have had a part in that")));
        }
        if state.head != activity.after.head {
            return Ok(Err(format!("{} has been checked out since", state.head.name())));
        }
        state.head = activity.before.head.clone();
        for (name, step) in moves {
            if state.branches.get(&name) != step.to.as_ref() {
                return Ok(Err(format!("{name} has moved since")));
            }
            state.set_branch(&name, step.from);
        }
        for (name, tip) in activity.tips() {
            if is_on_a_remote(git, &activity.gained(&tip))? {
                return Ok(Err(format!("a remote has those commits of {name}")));
            }
        }
    }
    let reset = Reset::between(now, &state);
    if !reset.missing_objects(git)?.is_empty() {
        return Ok(Err("git no longer has the earlier commits".to_owned()));
    }
    Ok(reset.obstacle(now).map_or(Ok(state), Err))
}

/// As far as the last fetch or push has shown.
fn is_on_a_remote(git: ProjectGit, range: &str) -> Result<bool> {
    let list = |args: &[&str]| git.bytes(args, range.as_bytes()).map(|it| text_of(&it));
    let all = list(&["rev-list", "--stdin"])?;
    let only_here = list(&["rev-list", "--stdin", "--not", "--remotes"])?;
    let only_here = HashSet::<&str>::from_iter(only_here.lines());
    Ok(all.lines().any(|commit| !only_here.contains(commit)))
}
