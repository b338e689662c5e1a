//! What an undo or a redo is going to do. A plan is made, shown, saved, and only then carried out.

mod commits;
mod copy;
mod disk;
mod files;
mod merge;
mod record;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::git::ProjectGit;
use super::names::Names;
use super::relocation::Relocation;
use super::repository::{Reset, State, put_into_stash, short};
use super::store::{Change, Reader};
use super::turn::{Doubt, Inspector, LeftAlone, TurnChanges};
use crate::installation::Installation;
use crate::platform::environment::Environment;
use crate::platform::git::in_main_checkout;
use crate::platform::git::{is_repository, top_of_repository};
use crate::platform::resolved;
use crate::store::{Session, Span};
use commits::TurnInRepository;
pub use copy::{commit_at, copy_snapshot};
use files::FilePlan;
pub(super) use merge::{Merged, take_out};
use record::Record;
pub use record::tidy_records;

pub struct Plan<'a> {
    reader: Reader<'a>,
    pub names: Names,
    /// The snapshot roots under which the plan changes files.
    roots: Vec<PathBuf>,
    files: FilePlan,
    /// Files that no call names, in any of the turns that changed them.
    unnamed: BTreeSet<PathBuf>,
    left_alone: BTreeMap<PathBuf, LeftAlone>,
    /// The planned changes to branches and the index, by the repository's top folder.
    resets: BTreeMap<PathBuf, Reset>,
    /// The commits that return to the stash, each with its repository's top folder.
    stash_entries: Vec<(PathBuf, String)>,
    /// Git packs, by repository, of the objects that the resets need and `git gc` may have pruned.
    packs: BTreeMap<PathBuf, Vec<u8>>,
    /// Reasons not to carry out the plan, unless the user forces it.
    pub objections: Vec<String>,
    /// `--commits` may answer one of the objections.
    pub could_return_commits: bool,
    /// Sentences for the user, mostly on what the plan leaves alone and why.
    pub remarks: Vec<String>,
    /// A sentence for each repository in which the turns' commits stay.
    pub staying_commits: Vec<String>,
    /// A sentence for each repository in which the turns' commits are taken back.
    pub returned_commits: Vec<String>,
}

pub struct PlannedFile<'a> {
    pub path: &'a Path,
    pub exists_now: bool,
    pub exists_afterwards: bool,
    pub is_named_by_calls: bool,
}

/// A branch or HEAD, and the commits or branches that it goes from and to.
#[derive(PartialEq, Serialize)]
pub struct BranchMove {
    pub repository: String,
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

/// What to do with the record of an undo: finish an interrupted one, or reverse it, as `redo` does.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Finish,
    Reverse,
}

impl<'a> Plan<'a> {
    pub fn empty(env: &'a Environment, session: &Session) -> Self {
        Self::with(Reader::new(env), Names::from_folder(session.folder()))
    }

    fn with(reader: Reader<'a>, names: Names) -> Self {
        Self {
            reader,
            names,
            roots: Vec::new(),
            files: FilePlan::default(),
            unnamed: BTreeSet::new(),
            left_alone: BTreeMap::new(),
            resets: BTreeMap::new(),
            stash_entries: Vec::new(),
            packs: BTreeMap::new(),
            objections: Vec::new(),
            could_return_commits: false,
            remarks: Vec::new(),
            staying_commits: Vec::new(),
            returned_commits: Vec::new(),
        }
    }

    /// Plans to take back what `turns` did. They come oldest first.
    pub fn for_turns(
        inspector: Inspector<'a>,
        turns: &[TurnChanges],
        returns_commits: bool,
    ) -> Result<Self> {
        let Inspector { session, reader, names, .. } = inspector;
        let mut plan = Self::with(reader, names);
        let mut named = BTreeSet::new();
        let mut turns_here = BTreeMap::<&Path, Vec<TurnInRepository>>::new();
        for turn in turns.iter().rev() {
            plan.add_files_of(turn)?;
            named.extend(turn.files.keys().filter(|path| !turn.unnamed.contains(*path)));
            for (top, seen) in &turn.repositories {
                turns_here.entry(top).or_default().push(TurnInRepository { turn: turn.turn, seen });
            }
        }
        plan.unnamed.retain(|path| !named.contains(path));
        plan.check_places(&session, turns)?;
        plan.add_doubts(turns);
        plan.finish_files()?;
        // Also check repositories that no snapshot saw: the user may have run `git init` since.
        for top in
            turns.iter().flat_map(|turn| &turn.roots).filter_map(|root| top_of_repository(root))
        {
            turns_here.entry(top).or_default();
        }
        for (top, turns_here) in turns_here {
            plan.add_repository(top, &turns_here, returns_commits)?;
        }
        let lost = turns.iter().flat_map(|turn| turn.lost.iter().cloned()).collect();
        plan.remarks.splice(0..0, LeftAlone::sentences(&plan.left_alone, &lost, &plan.names));
        for turn in turns {
            plan.remarks.extend(turn.remarks.iter().cloned());
            for sentence in turn.describe_commits_elsewhere(&plan.names) {
                plan.objections.push(format!("{sentence}, where checkpoints do not reach"));
                plan.staying_commits.push(sentence);
            }
        }
        plan.remarks.dedup();
        Ok(plan)
    }

    fn add_files_of(&mut self, turn: &TurnChanges) -> Result<()> {
        for (path, change) in &turn.files {
            // If a later turn's file at this path is kept, taking back an earlier turn must not
            // change it either.
            let is_kept = matches!(
                self.left_alone.get(path),
                Some(LeftAlone::Arrived | LeftAlone::MayBeRemnant)
            );
            if is_kept {
                continue;
            }
            if let Some(reason) = turn.kept.get(path) {
                self.left_alone.insert(path.clone(), reason.clone());
            } else if let Some(root) = root_of(&turn.roots, path) {
                self.files.take_back(&mut self.reader, root, path, change, &turn.folders_before)?;
            }
        }
        for (path, reason) in &turn.others {
            if !self.files.steps.contains_key(path) {
                self.left_alone.entry(path.clone()).or_insert(reason.clone());
            }
        }
        self.unnamed.extend(turn.unnamed.iter().cloned());
        for root in &turn.roots {
            if !self.roots.contains(root) && turn.files.keys().any(|path| path.starts_with(root)) {
                self.roots.push(root.clone());
            }
        }
        Ok(())
    }

    /// Objects to turns that worked in a folder that the session has since left. Fails if a root
    /// has gone or has become a symlink.
    fn check_places(&mut self, session: &Session, turns: &[TurnChanges]) -> Result<()> {
        let homes = [resolved(&session.cwd), resolved(session.folder())];
        let is_home = |root: &PathBuf| {
            let main_checkout = in_main_checkout(root);
            let places = [Some(root), main_checkout.as_ref()];
            places.iter().flatten().any(|place| homes.iter().any(|home| home.starts_with(place)))
        };
        let is_active = |turn: &&TurnChanges| !turn.files.is_empty() || turn.changes_a_repository();
        for turn in turns.iter().filter(is_active) {
            if let Some(first) = turn.roots.first()
                && !turn.roots.iter().any(is_home)
            {
                self.objections.push(format!(
                    "turn {} worked in {}, and the session is now in {}",
                    turn.turn,
                    first.display(),
                    session.folder().display()
                ));
            }
        }
        for root in &self.roots {
            ensure!(root.is_dir(), "{} has gone", root.display());
        }
        self.ensure_roots_are_no_links()
    }

    fn ensure_roots_are_no_links(&self) -> Result<()> {
        for root in &self.roots {
            let place = resolved(root);
            ensure!(place == *root, "{} now leads to {}", root.display(), place.display());
        }
        Ok(())
    }

    fn add_doubts(&mut self, turns: &[TurnChanges]) {
        let changes_of = |number: u64| turns.iter().find(|it| it.turn == number);
        for turn in turns {
            for doubt in &turn.doubts {
                // A late snapshot between two turns only blurs which of them made a change. That
                // does not matter when both are undone.
                let is_settled = match doubt {
                    Doubt::LateEnd => changes_of(turn.turn + 1).is_some(),
                    Doubt::LateStart => changes_of(turn.turn - 1).is_some_and(|it| {
                        it.ran_commands && it.doubts.iter().any(|it| matches!(it, Doubt::LateEnd))
                    }),
                    Doubt::Other(_) => false,
                };
                if !is_settled {
                    self.objections.push(doubt.sentence(turn.turn));
                }
            }
        }
    }

    fn ensure_none_in_the_way(&self, obstacles: &BTreeSet<PathBuf>) -> Result<()> {
        ensure!(
            obstacles.is_empty(),
            InTheWay(format!(
                "nothing was changed, since this is in the way: {}; move it, and try again",
                self.names.several(obstacles)
            ))
        );
        Ok(())
    }

    fn finish_files(&mut self) -> Result<()> {
        self.ensure_none_in_the_way(&self.files.obstacles())?;
        if !self.files.overlapping.is_empty() {
            let files = self.names.several(&self.files.overlapping);
            self.objections.push(format!("later edits overlap in {files}"));
        }
        for path in &self.files.unsavable {
            self.left_alone.insert(path.clone(), LeftAlone::HalfSeen);
        }
        Ok(())
    }

    /// Plans to finish or reverse an undo, from the record that it saved.
    pub fn for_record(
        installation: &'a Installation,
        session: &Session,
        span: &Span,
        direction: Direction,
    ) -> Result<Self> {
        let mut plan = Self::empty(&installation.env, session);
        let mut record = Record::read(&mut plan.reader, span)?;
        if let Some(root) = record.roots.first().cloned() {
            let relocation = Relocation::of(&installation.store, session, &root)?;
            plan.remarks.extend(relocation.remark_on(&root));
            record = record.relocated(&relocation);
        }
        plan.roots = record.roots;
        plan.packs = record.packs;
        plan.ensure_roots_are_no_links()?;
        for root in plan.roots.iter().filter(|root| !root.is_dir()) {
            let root = root.display();
            plan.objections.push(format!("{root} has gone, and would be made again for its files"));
        }
        for (path, change) in record.files {
            let Some(root) = root_of(&plan.roots, &path) else { continue };
            let (change, folders) = match direction {
                Direction::Reverse => (change, &record.folders_before),
                Direction::Finish => {
                    (Change { before: change.after, after: change.before }, &record.folders_after)
                }
            };
            plan.files.take_back(&mut plan.reader, root, &path, &change, folders)?;
        }
        if direction == Direction::Reverse {
            // A redo deletes the record, so it must restore every file or none.
            plan.ensure_none_in_the_way(&plan.files.unsavable)?;
        }
        plan.finish_files()?;
        plan.remarks.extend(LeftAlone::sentences(&plan.left_alone, &BTreeSet::new(), &plan.names));
        for (top, reset) in record.resets {
            let reset = if direction == Direction::Reverse { reset.reversed() } else { reset };
            plan.add_saved_reset(top, reset);
        }
        Ok(plan)
    }

    fn add_saved_reset(&mut self, top: PathBuf, reset: Reset) {
        let obstacle = match State::read(ProjectGit { env: self.reader.env, folder: &top }) {
            Ok(now) => reset.obstacle(&now),
            Err(why) => Some(format!("{why:#}")),
        };
        let place = self.names.one(&top);
        match obstacle {
            None => {
                self.resets.insert(top, reset);
            }
            Some(why) if reset.moves_history() => {
                let tips =
                    reset.branches.values().chain([&reset.commit]).flat_map(|it| it.to.as_deref());
                let tips = Vec::from_iter(BTreeSet::from_iter(tips.map(short))).join(" ");
                self.staying_commits.push(format!(
                    "the branches in {place} stay as they are, since {why}; `git log {tips}` has the commits"
                ));
            }
            Some(why) => {
                self.remarks.push(format!("the index of {place} stays as it is, since {why}"))
            }
        }
    }

    pub fn roots(&self) -> &[PathBuf] {
        &self.roots
    }

    pub fn files(&self) -> impl Iterator<Item = PlannedFile<'_>> {
        self.files.changing().map(|(path, step)| PlannedFile {
            path,
            exists_now: step.now.is_some(),
            exists_afterwards: step.wanted.is_some(),
            is_named_by_calls: !self.unnamed.contains(path),
        })
    }

    pub fn branch_moves(&self) -> Vec<BranchMove> {
        let mut moves = Vec::new();
        for (top, reset) in &self.resets {
            let mut add = |name: &str, from: Option<&str>, to: Option<&str>| {
                moves.push(BranchMove {
                    repository: top.display().to_string(),
                    name: name.to_owned(),
                    from: from.map(str::to_owned),
                    to: to.map(str::to_owned),
                });
            };
            if reset.head.from != reset.head.to {
                add("HEAD", Some(reset.head.from.name()), Some(reset.head.to.name()));
            }
            for (name, step) in &reset.branches {
                add(name, step.from.as_deref().map(short), step.to.as_deref().map(short));
            }
        }
        moves
    }

    /// The files whose index entry the plan changes, in repositories where no branch moves.
    pub fn restaged(&self) -> Vec<PathBuf> {
        let only_index = self.resets.iter().filter(|(_, reset)| !reset.moves_history());
        only_index.flat_map(|(top, reset)| reset.index.keys().map(|path| top.join(path))).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.files.changing().next().is_none()
            && self.resets.is_empty()
            && self.stash_entries.is_empty()
    }

    fn is_another_sessions(&self, path: &Path) -> bool {
        matches!(self.left_alone.get(path), Some(LeftAlone::BySession(_)))
    }

    /// Changes the files and the repositories. Returns the files that somebody has saved since the
    /// plan was made: these are left alone, and dropped from the plan.
    pub fn carry_out(&mut self) -> Result<BTreeSet<PathBuf>> {
        for (top, commit) in &self.stash_entries {
            put_into_stash(ProjectGit { env: self.reader.env, folder: top }, commit)?;
        }
        for root in &self.roots {
            std::fs::create_dir_all(root)?;
        }
        let saved_meanwhile = self.files.write(&mut self.reader)?;
        self.files.steps.retain(|path, _| !saved_meanwhile.contains(path));
        for (top, pack) in self.packs.iter().filter(|(top, _)| is_repository(top)) {
            ProjectGit { env: self.reader.env, folder: top }
                .bytes(&["unpack-objects", "-q"], pack)?;
        }
        for (top, reset) in &self.resets {
            reset.carry_out(ProjectGit { env: self.reader.env, folder: top })?;
        }
        Ok(saved_meanwhile)
    }
}

/// A refusal that `--keep-files` would not help with.
#[derive(Debug, derive_more::Display)]
pub struct InTheWay(String);

/// The innermost of the roots that holds the path.
fn root_of<'a>(roots: &'a [PathBuf], path: &Path) -> Option<&'a Path> {
    let holding = roots.iter().filter(|root| path.starts_with(root));
    holding.max_by_key(|root| root.as_os_str().len()).map(PathBuf::as_path)
}
