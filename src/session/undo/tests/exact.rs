//! With files that snapshots hold, the files and both sides end exactly as a model says.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use proptest::prelude::*;

use super::{Files, LINK, Project, REDO, files_in, for_seeded, last_turns, shell};
use crate::platform::crash;
use crate::session::UndoOptions;

const PATHS: [&str; 6] = ["a", "größer \"als\"\n", "d", "d/x", "d/y", "e/f/g"];

/// A path, and the mode to write it with; `None` deletes it.
type Edit = (&'static str, Option<u32>);

#[derive(Clone, Debug)]
enum Action {
    Turn(usize, Vec<Edit>),
    ByHand(Edit),
    /// Takes back this many turns; 0 stands for a redo.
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
    project: Project,
    turns: Vec<Change>,
    undos: Vec<(Change, Vec<Change>)>,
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

fn edit(project: &mut Project, (path, mode): Edit) {
    let path = project.folder.join(path);
    let content = project.word();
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

impl Model {
    fn files(&self) -> Files {
        files_in(&self.project.folder)
    }

    fn turn(&mut self, by: usize, edits: &[Edit]) {
        let before = self.files();
        let word = self.project.turn(by, |project| {
            edits.iter().for_each(|&it| edit(project, it));
            vec![shell("make")]
        });
        self.turns.push(Change { word, before, after: self.files() });
        self.undos.clear();
    }

    fn command(&self, count: usize, is_forced: bool) -> anyhow::Result<()> {
        let request = if count == 0 { REDO } else { last_turns(count) };
        self.project.request(&request, UndoOptions { is_forced, ..UndoOptions::default() })
    }

    fn undo(&mut self, count: usize, is_forced: bool, killed_at: Option<usize>) {
        let before = self.files();
        let changes = match count {
            0 => self.undos.last().map(|(undo, _)| vec![undo.clone()]),
            _ => self.turns.len().checked_sub(count).map(|first| self.turns[first..].to_vec()),
        };
        let (after, overlaps) = without(before.clone(), changes.as_deref().unwrap_or_default());
        let test = &self.project.test;
        let last = || test.client().store().last_undo(&test.session).unwrap();
        let last_id = || last().map(|it| it.id);
        let earlier = last_id();
        let mut outcome = None;
        crash::after(killed_at.unwrap_or(usize::MAX), || {
            outcome = Some(self.command(count, is_forced))
        });
        let outcome = match outcome {
            Some(outcome) => outcome,
            None if count == 0 && last_id() == earlier => self.command(0, is_forced),
            None if count == 0 => Ok(()),
            None if last_id() == earlier => {
                return assert_eq!(self.files(), before, "after a kill");
            }
            // Every other kill is reversed, and the rest are finished.
            None if killed_at.is_some_and(|it| it % 2 == 0) => {
                self.command(0, false).unwrap();
                return assert_eq!(self.files(), before, "after a kill and a redo");
            }
            None if last().is_some_and(|it| it.is_finished) => Ok(()),
            None => self.command(1, false),
        };
        let is_allowed = changes.is_some() && (is_forced || !overlaps);
        if let Err(error) = outcome {
            assert!(!is_allowed || error.to_string().contains("in the way"), "{error:#}");
            return assert_eq!(self.files(), before);
        }
        assert!(is_allowed);
        assert_eq!(self.files(), after);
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
    for_seeded(20, prop::collection::vec(action(), 6..20), |actions| {
        let mut model = Model { project: Project::new(), turns: Vec::new(), undos: Vec::new() };
        for action in actions {
            match action {
                Action::Turn(by, edits) => model.turn(by, &edits),
                Action::ByHand(it) => edit(&mut model.project, it),
                Action::Undo { count, is_forced, killed_at } => {
                    model.undo(count, is_forced, killed_at)
                }
            }
            let prompts = Vec::from_iter(model.turns.iter().map(|it| &*it.word));
            model.project.assert_both_sides_have(&prompts);
        }
    });
}
