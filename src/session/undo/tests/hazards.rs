//! With moves and conversions of ignored, large and outside files, edits during a turn, commits and an
//! inner repository: whatever content existed before an undo is afterwards on the disk or comes back by
//! `redo`, and nothing that the turns did not make has left the disk.
//!
//! Each file is made with a word of its own, which stays in it when it is moved or converted.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::select;

use super::{Files, Project, REDO, REDO_FILES, files_in, for_seeded, last_turns, shell};
use crate::conversation::Tool;
use crate::platform::git::Git;
use crate::session::UndoOptions;

const HELD: [&str; 5] = ["a", "b", "src/c", "inner/d", "new/deep/e"];
const NOT_HELD: [&str; 6] =
    ["key.secret", "build/out", "large", "../outside/x", "../outside/dir/y", "inner/f.secret"];
const REPOSITORIES: [&str; 2] = [".", "inner"];

#[derive(Clone, Debug)]
enum Step {
    Write(&'static str),
    Remove(&'static str),
    Move(&'static str, &'static str),
    /// As to another disk: a new file that keeps the old one's time.
    MoveByCopy(&'static str, &'static str),
    Convert(&'static str, &'static str),
    Stage(&'static str),
    Commit(&'static str),
    NewBranch(&'static str),
}

#[derive(Clone, Debug)]
enum Action {
    ShellTurn(Vec<Step>),
    /// The model writes some files, or none, while the user saves others.
    EditTurn {
        by_model: Vec<&'static str>,
        by_user: Vec<&'static str>,
    },
    ByHand(Step),
    Undo {
        count: usize,
        is_forced: bool,
        returns_commits: bool,
        then_redo: bool,
    },
}

fn step() -> impl Strategy<Value = Step> {
    let anywhere = || prop_oneof![select(&HELD[..]), select(&NOT_HELD[..])];
    let held = || select(&HELD[..]);
    let repository = || select(&REPOSITORIES[..]);
    prop_oneof![
        3 => anywhere().prop_map(Step::Write),
        1 => anywhere().prop_map(Step::Remove),
        3 => (anywhere(), held()).prop_map(|(from, to)| Step::Move(from, to)),
        1 => (held(), anywhere()).prop_map(|(from, to)| Step::Move(from, to)),
        1 => (anywhere(), held()).prop_map(|(from, to)| Step::MoveByCopy(from, to)),
        3 => (anywhere(), held()).prop_map(|(from, to)| Step::Convert(from, to)),
        1 => repository().prop_map(Step::Stage),
        2 => repository().prop_map(Step::Commit),
        1 => repository().prop_map(Step::NewBranch),
    ]
}

fn action() -> impl Strategy<Value = Action> {
    let files = || prop::collection::vec(select(&HELD[..]), 0..3);
    let undo = (1..3_usize, prop::bool::weighted(0.3), any::<bool>(), prop::bool::weighted(0.3));
    prop_oneof![
        5 => prop::collection::vec(step(), 1..4).prop_map(Action::ShellTurn),
        2 => (files(), files()).prop_map(|(by_model, by_user)| Action::EditTurn { by_model, by_user }),
        1 => step().prop_map(Action::ByHand),
        5 => undo.prop_map(|(count, is_forced, returns_commits, then_redo)| {
            Action::Undo { count, is_forced, returns_commits, then_redo }
        }),
    ]
}

fn git(project: &Project, repository: &str, args: &[&str]) -> String {
    let identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
    let git = Git { env: &project.test.env, folder: &project.folder.join(repository) };
    git.run(&[&identity, args].concat()).unwrap()
}

fn write(path: &Path, content: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let _ = fs::remove_file(path);
    fs::write(path, content).unwrap();
}

/// Returns the command that would do the same, and adds the words that it makes to `made`.
fn perform(project: &mut Project, step: &Step, made: &mut BTreeSet<String>) -> String {
    let word = project.word();
    let place = |name: &str| project.folder.join(name);
    match *step {
        Step::Write(name) => {
            write(&place(name), &word);
            if name == "large" {
                fs::File::options()
                    .write(true)
                    .open(place(name))
                    .unwrap()
                    .set_len(33 << 20)
                    .unwrap();
            }
            made.insert(word);
            format!("generate {name}")
        }
        Step::Remove(name) => {
            let _ = fs::remove_file(place(name));
            format!("rm {name}")
        }
        Step::Move(from, to) | Step::MoveByCopy(from, to) | Step::Convert(from, to)
            if from == to || !place(from).exists() =>
        {
            "true".to_owned()
        }
        Step::Move(from, to) => {
            fs::create_dir_all(place(to).parent().unwrap()).unwrap();
            fs::rename(place(from), place(to)).unwrap();
            format!("mv {from} {to}")
        }
        Step::MoveByCopy(from, to) | Step::Convert(from, to) => {
            let source = files_in(place(from).parent().unwrap());
            let content = &source[Path::new(place(from).file_name().unwrap())].0;
            let time = place(from).metadata().unwrap().modified().unwrap();
            let is_conversion = matches!(step, Step::Convert(..));
            write(
                &place(to),
                &if is_conversion { format!("{content} converted") } else { content.clone() },
            );
            if !is_conversion {
                fs::File::open(place(to)).unwrap().set_modified(time).unwrap();
            }
            fs::remove_file(place(from)).unwrap();
            if is_conversion {
                format!("convert <{from} >{to} && rm {from}")
            } else {
                format!("mv {from} {to}")
            }
        }
        Step::Stage(repository) => {
            git(project, repository, &["add", "--all", "--", ".", ":!large", ":!inner"]);
            "git add --all".to_owned()
        }
        Step::Commit(repository) => {
            git(project, repository, &["commit", "--quiet", "--all", "--allow-empty", "-m", &word]);
            "git commit --all".to_owned()
        }
        Step::NewBranch(repository) => {
            git(project, repository, &["switch", "--quiet", "--create", &word]);
            "git switch --create".to_owned()
        }
    }
}

struct Turn {
    prompt: String,
    /// The words that it has made from nothing.
    made: BTreeSet<String>,
    branches_before: String,
    has_changed_branches: bool,
}

struct Model {
    project: Project,
    turns: Vec<Turn>,
    /// The contents that undos have taken off the disk.
    removed: BTreeSet<String>,
}

fn words_in(files: &Files) -> BTreeSet<String> {
    files.values().filter_map(|(content, _)| content.split(' ').next()).map(str::to_owned).collect()
}

fn contents_of(files: &Files) -> BTreeSet<String> {
    files.values().map(|(content, _)| content.clone()).collect()
}

impl Model {
    fn new() -> Self {
        let mut project = Project::new();
        for name in HELD[..4].iter().chain(&NOT_HELD) {
            perform(&mut project, &Step::Write(name), &mut BTreeSet::new());
        }
        for repository in REPOSITORIES.into_iter().rev() {
            write(&project.folder.join(repository).join(".gitignore"), "*.secret\nbuild/\n");
            git(&project, repository, &["init", "--quiet"]);
            perform(&mut project, &Step::Stage(repository), &mut BTreeSet::new());
            perform(&mut project, &Step::Commit(repository), &mut BTreeSet::new());
        }
        Self { project, turns: Vec::new(), removed: BTreeSet::new() }
    }

    fn files(&self) -> Files {
        let outside = files_in(&self.project.folder.join("../outside")).into_iter();
        let outside = outside.map(|(path, it)| (Path::new("../outside").join(path), it));
        files_in(&self.project.folder).into_iter().chain(outside).collect()
    }

    fn in_each_repository(&self, args: &[&str]) -> String {
        REPOSITORIES.map(|repository| git(&self.project, repository, args)).join("\n")
    }

    fn branches(&self) -> String {
        self.in_each_repository(&["branch", "--format=%(HEAD) %(refname) %(objectname)"])
    }

    fn turn(&mut self, work: impl FnOnce(&mut Project, &mut BTreeSet<String>) -> Vec<Tool>) {
        let branches_before = self.branches();
        let mut made = BTreeSet::new();
        let by = self.turns.len() % 2;
        let prompt = self.project.turn(by, |project| work(project, &mut made));
        let has_changed_branches = self.branches() != branches_before;
        self.turns.push(Turn { prompt, made, branches_before, has_changed_branches });
    }

    fn act(&mut self, action: &Action) {
        match action {
            Action::ShellTurn(steps) => self.turn(|project, made| {
                steps.iter().map(|step| shell(&perform(project, step, made))).collect()
            }),
            Action::EditTurn { by_model, by_user } => self.turn(|project, made| {
                for name in by_user.iter().filter(|name| !by_model.contains(name)) {
                    perform(project, &Step::Write(name), &mut BTreeSet::new());
                }
                let call = |name: &&'static str| {
                    perform(project, &Step::Write(name), made);
                    Tool::Write { path: (*name).to_owned(), content: String::new() }
                };
                by_model.iter().map(call).collect()
            }),
            Action::ByHand(step) => drop(perform(&mut self.project, step, &mut BTreeSet::new())),
            &Action::Undo { count, is_forced, returns_commits, then_redo } => {
                self.undo(count, UndoOptions { is_forced, returns_commits }, then_redo);
            }
        }
    }

    fn undo(&mut self, count: usize, options: UndoOptions, then_redo: bool) {
        let state = |model: &Self| {
            (model.files(), model.branches(), model.in_each_repository(&["ls-files", "--stage"]))
        };
        let before = state(self);
        let unforced = UndoOptions { is_forced: false, ..options };
        let mut outcome = self.project.request(&last_turns(count), unforced);
        let refusal = outcome.as_ref().err().map(|why| format!("{why:#}"));
        if refusal.is_some() {
            assert_eq!(state(self), before, "after a refusal");
            if options.is_forced {
                outcome = self.project.request(&last_turns(count), options);
            }
        }
        if let Err(why) = outcome {
            let is_expected = ["nothing was changed", "so nothing was undone"];
            return assert!(is_expected.iter().any(|it| why.to_string().contains(it)), "{why:#}");
        }
        let undone = self.turns.split_off(self.turns.len() - count);
        let after = self.files();

        // `--force` overwrites later edits, which `redo` then has.
        if !refusal.as_ref().is_some_and(|why| why.contains("later edits overlap")) {
            let made = BTreeSet::from_iter(undone.iter().flat_map(|turn| &turn.made));
            let mut gone = &words_in(&before.0) - &words_in(&after);
            gone.retain(|word| !made.contains(word));
            assert!(
                gone.is_empty(),
                "{gone:?} has left the disk: {:#?} became {after:#?}",
                before.0
            );
        }
        if refusal.is_none() && undone.iter().any(|turn| turn.has_changed_branches) {
            assert!(options.returns_commits, "a plain undo has passed over commits");
            for line in
                self.branches().lines().filter(|line| count == 1 && !before.1.contains(line))
            {
                assert!(
                    undone[0].branches_before.contains(line),
                    "{line} is not where the turn found it"
                );
            }
        }
        if then_redo {
            self.project.request(&REDO, UndoOptions::default()).unwrap();
            assert_eq!(state(self), before, "after a redo");
            self.turns.extend(undone);
        } else {
            self.removed.extend(&contents_of(&before.0) - &contents_of(&after));
        }
    }

    /// After a later turn, which ends the chance of a plain `redo`.
    fn bring_everything_back(&mut self) {
        self.turn(|_, _| Vec::new());
        // A redo asks the user to move a file that is too large to be saved.
        for name in HELD {
            let place = self.project.folder.join(name);
            if place.metadata().is_ok_and(|it| it.len() > 32 << 20) {
                fs::rename(&place, place.with_extension("aside")).unwrap();
            }
        }
        let forced = UndoOptions { is_forced: true, ..UndoOptions::default() };
        loop {
            if let Err(why) = self.project.request(&REDO_FILES, forced) {
                assert_eq!(why.to_string(), "no undo has files left to bring back");
                break;
            }
            self.removed = &self.removed - &contents_of(&self.files());
        }
        assert_eq!(self.removed, BTreeSet::new(), "these cannot be had back");
    }
}

#[test]
fn no_undo_destroys_anything() {
    for_seeded(25, prop::collection::vec(action(), 5..14), |actions| {
        let mut model = Model::new();
        for action in &actions {
            model.act(action);
        }
        let prompts = Vec::from_iter(model.turns.iter().map(|turn| &*turn.prompt));
        model.project.assert_both_sides_have(&prompts);
        model.bring_everything_back();
    });
}
