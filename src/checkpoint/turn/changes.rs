//! What one turn did: its part of the difference between its snapshots, and what else is to be said.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::calls::Calls;
use super::difference::Difference;
use super::rivals::{Owner, Rival, owner_of};
use crate::checkpoint::Names;
use crate::checkpoint::repository::{Activity, RepositoryView};
use crate::checkpoint::store::Change;

/// The changes of one turn. All paths are absolute.
#[derive(Default)]
pub struct TurnChanges {
    pub turn: u64,
    /// The snapshot roots: the one that the turn began in, and then each that it entered.
    pub roots: Vec<PathBuf>,
    pub files: BTreeMap<PathBuf, Change>,
    /// The paths in `files` that no tool call of the turn mentions, such as those that a script wrote.
    pub unnamed: BTreeSet<PathBuf>,
    /// The paths in `files` that undo must leave as they are, and why.
    pub kept: BTreeMap<PathBuf, LeftAlone>,
    /// Other files that changed while the turn ran, and why undo does not touch them.
    pub others: BTreeMap<PathBuf, LeftAlone>,
    /// Files and folders that no snapshot holds, and that have gone in the turn or since. `kept`
    /// has the files that may be all that is left of them.
    pub lost: BTreeSet<PathBuf>,
    /// The folders that existed before the turn, each with its mode.
    pub folders_before: BTreeMap<PathBuf, u32>,
    /// What happened in each repository, by its top folder.
    pub repositories: BTreeMap<PathBuf, InRepository>,
    /// The turn's reflog entries in repositories that no snapshot covers, by top folder.
    pub commits_elsewhere: BTreeMap<PathBuf, String>,
    /// Reasons why `files` may lack some of the turn's changes, or include somebody else's.
    pub doubts: Vec<Doubt>,
    /// Sentences for the user on what the snapshots cannot show, such as a deleted `.git`.
    pub remarks: Vec<String>,
    /// The turn ran a command, which may have changed a file where no snapshot looks.
    pub ran_commands: bool,
}

/// Why undo does not touch a file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum LeftAlone {
    /// The file is older than the turn, which may have moved it here from where no snapshot looks.
    Arrived,
    /// The file may have been made from something that is now lost, as a `.gz` is from a dump.
    MayBeRemnant,
    /// The file is in a nested repository that is new and has commits.
    NewRepository,
    /// The file was ignored or too large at one end of the turn, or cannot be saved now.
    HalfSeen,
    /// The file has changed, but the snapshots leave it out.
    Unseen,
    /// The turn edited the file outside every snapshot's root.
    Outside,
    /// The turn ran no command, and none of its edits names the file.
    NotByItsCalls,
    /// The session of this name changed the file at the same time.
    BySession(String),
}

pub enum Doubt {
    /// The first snapshot came after the turn had begun.
    LateStart,
    /// The second snapshot came after the next turn had begun.
    LateEnd,
    Other(String),
}

pub struct InRepository {
    /// The commit at HEAD when the turn began.
    pub commit_before: Option<String>,
    pub effect: Effect,
}

/// What the turn did in a repository, beside its files.
pub enum Effect {
    Nothing,
    /// The turn ran commands, so `activity` counts as its work. `shared_with` names another session
    /// that may have done part of it.
    Seen {
        activity: Box<Activity>,
        shared_with: Option<String>,
    },
    /// The turn ran no command, so any change to the repository was made by the user or a hook.
    NotByItsCalls(Box<Activity>),
    /// HEAD moved to this commit. No more is known, because a snapshot is of the first format,
    /// which did not record branches.
    MovedHead(Option<String>),
    /// git could not read the repository, and gave this reason.
    Unreadable(String),
}

impl LeftAlone {
    pub fn sentence(&self, files: &str, lost: &str) -> String {
        match self {
            Self::Arrived => format!(
                "kept, since they are older than the turn and may have been moved here: {files}"
            ),
            Self::MayBeRemnant => {
                format!("kept, since they may be all that is left of {lost}: {files}")
            }
            Self::NewRepository => format!("kept, since it is a repository with commits: {files}"),
            Self::HalfSeen => {
                format!("left alone, since they were ignored or too large at some point: {files}")
            }
            Self::Unseen => format!(
                "changed, but in no checkpoint, since they are ignored, too large or confined: {files}"
            ),
            Self::Outside => format!("edited, but where checkpoints do not reach: {files}"),
            Self::NotByItsCalls => format!(
                "changed meanwhile, but by none of the turn's calls, so by you, a hook or a formatter: {files}"
            ),
            Self::BySession(name) => {
                format!(
                    "left alone, since the session {name} changed them at the same time: {files}"
                )
            }
        }
    }

    /// Groups the files by why they are left alone, and makes a sentence for each group.
    pub fn sentences<'a>(
        files: impl IntoIterator<Item = (&'a PathBuf, &'a Self)>,
        lost: &BTreeSet<PathBuf>,
        names: &Names,
    ) -> Vec<String> {
        let mut by_reason = BTreeMap::<&Self, BTreeSet<&PathBuf>>::new();
        for (path, reason) in files {
            by_reason.entry(reason).or_default().insert(path);
        }
        let lost = names.several(lost);
        by_reason
            .into_iter()
            .map(|(reason, paths)| reason.sentence(&names.several(paths), &lost))
            .collect()
    }
}

impl Doubt {
    pub fn sentence(&self, turn: u64) -> String {
        match self {
            Self::LateStart => {
                format!(
                    "the checkpoint before turn {turn} came late, and may lack its first changes"
                )
            }
            Self::LateEnd => format!("turn {turn} may hold the first changes of the next turn too"),
            Self::Other(sentence) => sentence.clone(),
        }
    }
}

impl TurnChanges {
    /// Sorts each changed file into the turn's own `files` or into `others`, and notes what
    /// happened in each repository.
    pub(super) fn sort(
        &mut self,
        differences: &[Difference],
        calls: &Calls,
        rivals: &[Rival],
        names: &Names,
    ) {
        self.ran_commands = calls.can_change_any_file();
        self.roots = differences.iter().map(|it| it.root.clone()).collect();
        let is_seen = |path: &Path| differences.iter().any(|it| it.covers(path));
        for path in calls.edited.iter().filter(|path| !is_seen(path)) {
            let is_inside = self.roots.iter().any(|root| path.starts_with(root));
            self.others.insert(
                path.clone(),
                if is_inside { LeftAlone::Unseen } else { LeftAlone::Outside },
            );
        }
        for difference in differences {
            self.sort_repositories(difference, calls, rivals, names);
            self.sort_files(difference, calls, rivals, names);
        }
    }

    fn sort_files(
        &mut self,
        difference: &Difference,
        calls: &Calls,
        rivals: &[Rival],
        names: &Names,
    ) {
        let new_repositories = Vec::from_iter(difference.new_repositories().cloned());
        let Difference { root, before, files, half_seen, changed_unseen, .. } = difference;
        self.folders_before
            .extend(before.folders.iter().map(|(inner, mode)| (root.join(inner), *mode)));
        self.others.extend(half_seen.iter().map(|path| (path.clone(), LeftAlone::HalfSeen)));
        // A worktree that the turn has entered may lie in an ignored folder.
        let is_covered = |path: &Path| self.roots.iter().any(|it| it.starts_with(path));
        let unseen =
            changed_unseen.iter().filter(|it| calls.can_change_any_file() && !is_covered(it));
        self.others.extend(unseen.map(|path| (path.clone(), LeftAlone::Unseen)));
        let mut in_doubt = BTreeMap::<&str, Vec<PathBuf>>::new();
        for (path, change) in files.clone() {
            match owner_of(&path, calls, rivals) {
                Owner::Rival(rival) => {
                    self.others.insert(path, LeftAlone::BySession(rival.session.clone()));
                    continue;
                }
                _ if !calls.can_change(&path) => {
                    self.others.insert(path, LeftAlone::NotByItsCalls);
                    continue;
                }
                Owner::TurnOr(rival) => {
                    in_doubt.entry(&rival.session).or_default().push(path.clone())
                }
                Owner::Turn => {}
            }
            if !calls.name(&path) {
                self.unnamed.insert(path.clone());
            }
            if change.before.is_none() && new_repositories.iter().any(|top| path.starts_with(top)) {
                self.kept.insert(path.clone(), LeftAlone::NewRepository);
            }
            self.files.insert(path, change);
        }
        for (session, paths) in in_doubt {
            self.doubts.push(Doubt::Other(format!(
                "the session {session} was at work during turn {}, and may be what changed {}",
                self.turn,
                names.several(paths)
            )));
        }
    }

    fn sort_repositories(
        &mut self,
        difference: &Difference,
        calls: &Calls,
        rivals: &[Rival],
        names: &Names,
    ) {
        for (top, after) in &difference.after.repositories {
            let before = difference.before.repositories.get(top);
            let failure = after.failure().or(before.and_then(RepositoryView::failure));
            let commit_before = before.and_then(RepositoryView::commit);
            let effect = match (failure, difference.activity_in(top)) {
                (Some(why), _) => Effect::Unreadable(why.to_owned()),
                (_, Some(activity)) if !calls.can_change_any_file() => {
                    Effect::NotByItsCalls(activity.into())
                }
                _ if !calls.can_change_any_file() => Effect::Nothing,
                (_, Some(activity)) => {
                    let rival = rivals.iter().find(|it| it.may_have_committed(top, calls));
                    self.note_stash(&activity);
                    Effect::Seen {
                        activity: activity.into(),
                        shared_with: rival.map(|it| it.session.clone()),
                    }
                }
                _ if before.is_none() => continue,
                _ if commit_before != after.commit() => Effect::MovedHead(after.commit()),
                _ => Effect::Nothing,
            };
            self.repositories.insert(top.clone(), InRepository { commit_before, effect });
        }
        for top in difference.deleted_repositories() {
            self.remarks
                .push(format!("{} is gone, and in no checkpoint", names.one(&top.join(".git"))));
        }
    }

    fn note_stash(&mut self, activity: &Activity) {
        if activity.after.stash.iter().any(|entry| !activity.before.stash.contains(entry)) {
            self.remarks.push(format!("what turn {} put into the stash stays there", self.turn));
        }
    }

    pub fn changes_a_repository(&self) -> bool {
        self.repositories.values().any(|seen| match &seen.effect {
            Effect::Seen { activity, .. } => {
                activity.changes_history() || activity.before.staged != activity.after.staged
            }
            Effect::MovedHead(_) => true,
            Effect::Nothing | Effect::NotByItsCalls(_) | Effect::Unreadable(_) => false,
        })
    }

    pub fn describe_commits_elsewhere(&self, names: &Names) -> Vec<String> {
        let describe = |(top, entries): (&PathBuf, &String)| {
            format!("turn {} went to {entries} in {}", self.turn, names.one(top))
        };
        self.commits_elsewhere.iter().map(describe).collect()
    }

    /// Marks files for undo to leave. A file that is already marked keeps its first reason.
    pub(super) fn keep(&mut self, paths: BTreeSet<PathBuf>, reason: &LeftAlone) {
        for path in paths.into_iter().filter(|path| self.files.contains_key(path)) {
            self.kept.entry(path).or_insert(reason.clone());
        }
    }
}
