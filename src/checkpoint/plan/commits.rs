//! Works out what becomes of one repository's branches and index.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Plan;
use crate::checkpoint::git::{ProjectGit, text_of};
use crate::checkpoint::repository::{
    Activity, IndexEntry, Move, Reset, State, is_mid_operation, short,
};
use crate::checkpoint::turn::{Effect, InRepository};
use crate::platform::git::{is_repository, top_of_repository};

/// What a turn did in the repository.
pub struct TurnInRepository<'a> {
    pub turn: u64,
    pub seen: &'a InRepository,
}

impl TurnInRepository<'_> {
    fn activity(&self) -> Option<&Activity> {
        match &self.seen.effect {
            Effect::Seen { activity, .. } => Some(activity),
            _ => None,
        }
    }

    fn changes_history(&self) -> bool {
        matches!(self.seen.effect, Effect::MovedHead(_))
            || self.activity().is_some_and(Activity::changes_history)
    }
}

impl InRepository {
    /// A sentence on what happened to the branches and HEAD during the turn. `place` names the
    /// repository.
    pub fn describe(&self, git: ProjectGit, turn: u64, place: &str) -> Option<String> {
        let name =
            |commit: &Option<String>| commit.as_deref().map_or("no commit", short).to_owned();
        let clauses = match &self.effect {
            Effect::Seen { activity, .. } => activity.describe(git),
            Effect::MovedHead(to) => {
                vec![format!("moved HEAD from {} to {}", name(&self.commit_before), name(to))]
            }
            Effect::NotByItsCalls(activity) => activity.describe(git),
            Effect::Nothing | Effect::Unreadable(_) => Vec::new(),
        };
        if clauses.is_empty() {
            return None;
        }
        let subject = match self.effect {
            Effect::NotByItsCalls(_) => format!("during turn {turn}, you or a hook"),
            _ => format!("turn {turn}"),
        };
        Some(format!("{subject} {} in {place}", clauses.join(" and ")))
    }
}

impl Plan<'_> {
    /// Plans the branches, the index and the stash of the repository at `top`. Call it after the
    /// files are planned, since it objects if they would go back and HEAD would not. `turns_here`
    /// has the latest turn first.
    pub(super) fn add_repository(
        &mut self,
        top: &Path,
        turns_here: &[TurnInRepository],
        returns_commits: bool,
    ) -> Result<()> {
        let git = ProjectGit { env: self.reader.env, folder: top };
        let place = self.names.one(top);
        let changing = self.files.changing().map(|(path, _)| path);
        let files = Vec::from_iter(changing.filter(|it| is_in(it, top)).cloned());
        let describe = |turn: &TurnInRepository| turn.seen.describe(git, turn.turn, &place);
        let (by_others, by_turns): (Vec<_>, Vec<_>) = turns_here
            .iter()
            .rev()
            .partition(|it| matches!(it.seen.effect, Effect::NotByItsCalls(_)));
        let by_others = Vec::from_iter(by_others.into_iter().filter_map(describe)).join("; ");
        let history_changes = Vec::from_iter(by_turns.into_iter().filter_map(describe)).join("; ");
        self.add_stash_entries(git, turns_here);
        let has_staged = |turn: &TurnInRepository| {
            turn.activity().is_some_and(|it| it.before.staged != it.after.staged)
        };
        let unreadable = turns_here.iter().find_map(|turn| match &turn.seen.effect {
            Effect::Unreadable(why) => Some(why.clone()),
            _ => None,
        });
        if files.is_empty()
            && history_changes.is_empty()
            && !turns_here.iter().any(has_staged)
            && unreadable.is_none()
        {
            return Ok(());
        }
        if !is_repository(top) {
            return Ok(());
        }
        let state = match unreadable {
            Some(why) => Err(why),
            None => State::read(git).map_err(|why| format!("{why:#}")),
        };
        let now = match state {
            Ok(now) => now,
            Err(why) => {
                self.objections.push(format!("commits in {place} cannot be seen, since {why}"));
                return Ok(());
            }
        };
        if is_mid_operation(git)? {
            self.objections
                .push(format!("{place} is in the middle of a merge, a rebase or the like"));
            if !history_changes.is_empty() {
                self.staying_commits.push(history_changes);
            }
            return Ok(());
        }

        let mut wanted = now.clone();
        let mut do_commits_stay = true;
        if returns_commits && !history_changes.is_empty() {
            match state_before_turns(git, &now, turns_here)? {
                Ok(state) => {
                    wanted = state;
                    do_commits_stay = false;
                }
                Err(why) => self
                    .objections
                    .push(format!("{history_changes}, which cannot go back, since {why}")),
            }
        } else if turns_here.iter().any(TurnInRepository::changes_history) {
            self.objections.push(history_changes.clone());
            self.could_return_commits = true;
        } else if !history_changes.is_empty() {
            self.remarks.push(format!("{history_changes}, which stays"));
        }
        if !do_commits_stay {
            self.returned_commits.push(history_changes);
        } else if turns_here.iter().any(TurnInRepository::changes_history) {
            self.staying_commits.push(history_changes);
        }

        let commit_before = turns_here.last().and_then(|turn| turn.seen.commit_before.clone());
        let is_explained =
            do_commits_stay && turns_here.iter().any(TurnInRepository::changes_history);
        if wanted.commit() != commit_before && !files.is_empty() && !is_explained {
            let files = self.names.several(&files);
            let old = commit_before.as_deref().map_or("no commit", short);
            let new = wanted.commit();
            let new = new.as_deref().map_or("no commit", short);
            self.objections.push(format!(
                "HEAD has moved since the turn began, from {old} to {new}, and will not go back with {files}"
            ));
            if !by_others.is_empty() {
                self.objections.push(by_others);
            }
        }
        let mut reset = Reset::between(&now, &wanted);
        self.unstage(git, &now, turns_here, do_commits_stay, &mut reset)?;
        if !reset.is_empty() {
            self.resets.insert(top.to_owned(), reset);
        }
        Ok(())
    }

    /// Plans to restore the stash entries that the turns popped or dropped. A popped entry is the
    /// user's work, and undo is about to take it out of the files.
    fn add_stash_entries(&mut self, git: ProjectGit, turns_here: &[TurnInRepository]) {
        let activities = turns_here.iter().filter_map(TurnInRepository::activity);
        let Some(first) = activities.clone().next_back() else { return };
        let mut gone = Vec::from_iter(activities.flat_map(Activity::unstashed).cloned());
        gone.retain(|commit| first.before.stash.contains(commit));
        if gone.is_empty() {
            return;
        }
        let Ok(now) = State::read(git) else { return };
        for commit in gone.into_iter().filter(|it| !now.stash.contains(it)) {
            let name = short(&commit);
            if git.text(&["cat-file", "-e", &commit]).is_ok() {
                self.remarks.push(format!("the stash gets its entry {name} back"));
                self.stash_entries.push((git.folder.to_owned(), commit));
            } else {
                self.remarks.push(format!("git no longer has the stash's entry {name}"));
            }
        }
    }

    /// Plans to take back the turns' changes to the index, for each entry that has not changed
    /// since.
    fn unstage(
        &mut self,
        git: ProjectGit,
        now: &State,
        turns_here: &[TurnInRepository],
        do_commits_stay: bool,
        reset: &mut Reset,
    ) -> Result<()> {
        let mut index = None;
        let mut commit = now.commit();
        for activity in turns_here.iter().filter_map(TurnInRepository::activity) {
            // HEAD has moved since this turn. Either a later commit took in what the turn staged,
            // or the index now belongs to another branch.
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

/// The repository's state with HEAD and each branch back where the turns found them. The inner
/// error says why they cannot safely go back.
fn state_before_turns(
    git: ProjectGit,
    now: &State,
    turns_here: &[TurnInRepository],
) -> Result<Result<State, String>> {
    let mut state = now.clone();
    for turn in turns_here {
        let (activity, shared_with) = match &turn.seen.effect {
            Effect::Seen { activity, shared_with } => (activity, shared_with),
            Effect::MovedHead(_) => {
                return Ok(Err("its checkpoint does not know the branches".to_owned()));
            }
            Effect::Nothing | Effect::NotByItsCalls(_) | Effect::Unreadable(_) => continue,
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

/// Whether a remote has any commit of `range`, as far as the remote-tracking branches show.
fn is_on_a_remote(git: ProjectGit, range: &str) -> Result<bool> {
    let list = |args: &[&str]| git.bytes(args, range.as_bytes()).map(|it| text_of(&it));
    let all = list(&["rev-list", "--stdin"])?;
    let only_here = list(&["rev-list", "--stdin", "--not", "--remotes"])?;
    let only_here = HashSet::<&str>::from_iter(only_here.lines());
    Ok(all.lines().any(|commit| !only_here.contains(commit)))
}
