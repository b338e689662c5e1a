//! Any turns, edits by hand, undos, redos and kills leave the files and both sides as a model says.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::recorder::Recorder;
use super::{Wish, undo};
use crate::harness::ALL;
use crate::platform::{crash, entries};
use crate::sync::test_session::TestSession;

const PATHS: [&str; 6] = ["a", "größer \"als\"\n", "d", "d/x", "d/y", "e/f/g"];
const LINK: u32 = 0;

/// Each with its content, which no two edits share, and its mode.
type Files = BTreeMap<PathBuf, (String, u32)>;
/// A path, and the mode to write it with; `None` deletes it.
type Edit = (&'static str, Option<u32>);

#[derive(Clone, Debug)]
enum Action {
    Turn(usize, Vec<Edit>),
    ByHand(Edit),
    /// So many turns, or with 0 a redo.
    Undo {
        count: usize,
        is_forced: bool,
        killed_at: Option<usize>,
    },
}

fn action() -> impl Strategy<Value = Action> {
    let modes =
        prop::sample::select(&[None, None, Some(0o644), Some(0o600), Some(0o751), Some(LINK)][..]);
    let edit = (prop::sample::select(&PATHS[..]), modes);
    prop_oneof![
        3 => (0..2_usize, prop::collection::vec(edit.clone(), 0..5)).prop_map(|(by, edits)| Action::Turn(by, edits)),
        1 => edit.prop_map(Action::ByHand),
        4 => (0..3_usize, any::<bool>(), prop::option::of(0..14_usize))
            .prop_map(|(count, is_forced, killed_at)| Action::Undo { count, is_forced, killed_at }),
    ]
}

#[derive(Clone)]
struct Change {
    word: String,
    before: Files,
    after: Files,
}

struct Model {
    test: TestSession,
    project: PathBuf,
    serial: usize,
    turns: Vec<Change>,
    undos: Vec<(Change, Vec<Change>)>,
}

fn files_in(folder: &Path) -> Files {
    let read = |path: PathBuf| {
        let (name, about) =
            (PathBuf::from(path.file_name().unwrap()), path.symlink_metadata().unwrap());
        match fs::read_link(&path) {
            Ok(target) => Files::from([(name, (target.display().to_string(), LINK))]),
            _ if about.is_dir() => {
                files_in(&path).into_iter().map(|(inner, it)| (name.join(inner), it)).collect()
            }
            _ => Files::from([(
                name,
                (fs::read_to_string(&path).unwrap(), about.permissions().mode() & 0o777),
            )]),
        }
    };
    entries(folder).flat_map(read).collect()
}

/// The files without those changes, and whether that overwrites a later one.
fn without(mut files: Files, changes: &[Change]) -> (Files, bool) {
    let mut overlaps = false;
    for Change { before, after, .. } in changes.iter().rev() {
        let paths = BTreeSet::from_iter(before.keys().chain(after.keys()));
        for path in paths.into_iter().filter(|&it| before.get(it) != after.get(it)) {
            let now = files.remove(path);
            overlaps |= ![before.get(path), after.get(path)].contains(&now.as_ref());
            files.extend(before.get(path).map(|it| (path.clone(), it.clone())));
        }
    }
    (files, overlaps)
}

impl Model {
    fn word(&mut self) -> String {
        self.serial += 1;
        format!("w{:03}", self.serial)
    }

    fn edit(&mut self, (path, mode): Edit) {
        let (path, content) = (self.project.join(path), self.word());
        let _ = fs::remove_file(path.parent().unwrap());
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        let Some(mode) = mode else { return };
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if mode == LINK {
            return symlink(content, path).unwrap();
        }
        fs::write(&path, content).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }

    fn turn(&mut self, by: usize, edits: &[Edit]) {
        let recorder = Recorder::start(&self.test.host(), |trouble| panic!("{trouble}")).unwrap();
        let (word, before, session) =
            (self.word(), files_in(&self.project), self.test.session.clone());
        let participant = self.test.participant(ALL[by]);
        recorder.expect(&session);
        recorder.wait();
        self.test.turn(ALL[by], &word);
        self.test.sync();
        recorder.look(&session, participant, true);
        recorder.wait();
        edits.iter().for_each(|&edit| self.edit(edit));
        recorder.look(&session, participant, false);
        recorder.wait();
        self.turns.push(Change { word, before, after: files_in(&self.project) });
        self.undos.clear();
    }

    fn command(&self, count: usize, is_forced: bool) -> anyhow::Result<()> {
        let host = self.test.host();
        let last = Wish::Last { count, keeps_files: false, keeps_conversation: false };
        let wish = if count == 0 { Wish::Redo } else { last };
        undo(&host, &host.store.session(&self.test.session)?, &wish, is_forced, |_| Ok(true))
            .map(drop)
    }

    fn undo(&mut self, count: usize, is_forced: bool, killed_at: Option<usize>) {
        let before = files_in(&self.project);
        let changes = match count {
            0 => self.undos.last().map(|(undo, _)| vec![undo.clone()]),
            _ => self.turns.len().checked_sub(count).map(|first| self.turns[first..].to_vec()),
        };
        let (after, overlaps) = without(before.clone(), changes.as_deref().unwrap_or_default());
        let last =
            || self.test.host().store.last_undo(&self.test.session).unwrap().map(|it| it.events);
        let (earlier, mut outcome) = (last(), None);
        crash::after(killed_at.unwrap_or(usize::MAX), || {
            outcome = Some(self.command(count, is_forced))
        });
        let outcome = match outcome {
            Some(outcome) => outcome,
            None if count == 0 && last() == earlier => self.command(0, is_forced),
            None if count == 0 => Ok(()),
            None => {
                (last() != earlier).then(|| self.command(0, false).unwrap());
                return assert_eq!(files_in(&self.project), before, "after a kill");
            }
        };
        let is_allowed = changes.is_some() && (is_forced || !overlaps);
        if let Err(error) = outcome {
            assert!(!is_allowed || error.to_string().contains("in the way"), "{error:#}");
            return assert_eq!(files_in(&self.project), before);
        }
        assert!(is_allowed);
        assert_eq!(files_in(&self.project), after);
        if count == 0 {
            self.turns.extend(self.undos.pop().unwrap().1);
        } else {
            let turns = self.turns.split_off(self.turns.len() - count);
            self.undos.push((Change { word: String::new(), before, after }, turns));
        }
    }
}

#[test]
fn any_turns_edits_undos_redos_and_kills_lose_nothing() {
    let cases = std::env::var("PROPTEST_CASES").map_or(20, |it| it.parse().unwrap());
    let config =
        Config { cases, failure_persistence: None, max_shrink_iters: 60, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&prop::collection::vec(action(), 6..20), |actions| {
        let test = TestSession::new(&ALL[..2]);
        let project = test.env.cwd.join("project");
        fs::create_dir(&project).unwrap();
        test.host().store.set_project(&test.session, &project).unwrap();
        let mut model = Model { test, project, serial: 0, turns: Vec::new(), undos: Vec::new() };
        for action in actions {
            match action {
                Action::Turn(by, edits) => model.turn(by, &edits),
                Action::ByHand(edit) => model.edit(edit),
                Action::Undo { count, is_forced, killed_at } => {
                    model.undo(count, is_forced, killed_at)
                }
            }
            model.test.sync();
            model
                .test
                .check(&Vec::from_iter(model.turns.iter().map(|it| &*it.word)), "after an action");
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
