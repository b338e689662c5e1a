//! Any mix of turns, rewinds, stale windows, backups and other tools' records, among all the
//! harnesses, leaves every side with each turn that the user has not taken back, once.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::test_hazards::{Backup, Window};
use super::test_session::{TestSession, VERSIONS};
use super::{Goal, Targets};
use crate::harness::{ALL, HarnessRef};

#[derive(Clone, Copy, Debug)]
enum Action {
    /// As under tandem: the harness is brought up to date first.
    Turn,
    /// Two such turns, of which the user takes the second back.
    Rewind,
    OpenWindow,
    TurnInWindow,
    CloseWindow,
    BackUp,
    PutBackupBack,
    ForeignRecords,
    Sync,
}

const ACTIONS: [Action; 12] = [
    Action::Turn,
    Action::Turn,
    Action::Turn,
    Action::Rewind,
    Action::OpenWindow,
    Action::TurnInWindow,
    Action::TurnInWindow,
    Action::CloseWindow,
    Action::BackUp,
    Action::PutBackupBack,
    Action::ForeignRecords,
    Action::Sync,
];

struct Play {
    test: TestSession,
    /// These two are by the harness's place in [`ALL`].
    windows: [Option<Window>; ALL.len()],
    backups: [Option<Backup>; ALL.len()],
    words_made: usize,
    kept: Vec<String>,
}

impl Play {
    fn new_word(&mut self) -> String {
        self.words_made += 1;
        format!("word{:03}", self.words_made)
    }

    fn kept_word(&mut self) -> String {
        let word = self.new_word();
        self.kept.push(word.clone());
        word
    }

    /// Takes a turn in a program that has just opened the session, beside any older window.
    fn turn(&mut self, harness: HarnessRef, word: &str) {
        self.test.sync_to(Goal::entering(Targets::One(self.test.participant(harness))));
        let _program = Window::open(&self.test, harness);
        self.test.turn(harness, word);
        self.test.sync_to(Goal::reading());
    }

    fn act(&mut self, action: Action, side: usize) {
        let harness = ALL[side];
        match action {
            Action::Turn => {
                let word = self.kept_word();
                self.turn(harness, &word);
            }
            Action::Rewind => {
                let kept = self.kept_word();
                self.turn(harness, &kept);
                let undone = self.new_word();
                self.test.turn(harness, &undone);
                self.test.sync_to(Goal::reading());
                harness.simulator().undo(&self.test.native(harness), &kept);
                self.test.sync();
            }
            Action::OpenWindow => {
                self.windows[side] = None;
                self.test.sync();
                self.windows[side] = Some(Window::open(&self.test, harness));
            }
            Action::TurnInWindow if self.windows[side].is_some() => {
                let word = self.kept_word();
                self.windows[side].as_mut().unwrap().turn(&word);
            }
            Action::TurnInWindow | Action::CloseWindow => self.windows[side] = None,
            Action::BackUp => self.backups[side] = Some(Backup::take(&self.test, harness)),
            Action::PutBackupBack => {
                self.windows[side] = None;
                // No tool can keep a turn that it has had no chance to read.
                self.test.sync();
                self.backups[side].iter().for_each(Backup::put_back);
            }
            Action::ForeignRecords => {
                self.test.sync();
                let id = self.new_word();
                harness.simulator().add_foreign_records(&self.test.native(harness), &id);
            }
            Action::Sync => self.test.sync(),
        }
    }
}

#[test]
fn every_turn_that_nobody_took_back_is_on_every_side_once() {
    let config =
        Config { cases: 24, max_shrink_iters: 200, failure_persistence: None, ..Config::default() };
    let seed = TestRng::from_seed(RngAlgorithm::ChaCha, &[22; 32]);
    // Hazards have to meet on one side, so in each play most of them are on the same.
    let side = prop::option::weighted(0.3, 0..ALL.len());
    let actions = prop::collection::vec((prop::sample::select(&ACTIONS[..]), side), 8..30);
    let plays = (prop::sample::select(&VERSIONS[..]), 0..ALL.len(), actions);
    let outcome =
        TestRunner::new_with_rng(config, seed).run(&plays, |(version, usual, actions)| {
            let mut play = Play {
                test: TestSession::of_version(&ALL, version),
                windows: Default::default(),
                backups: Default::default(),
                words_made: 0,
                kept: Vec::new(),
            };
            play.act(Action::Turn, 1);
            play.act(Action::Sync, 1);
            for (action, side) in actions {
                play.act(action, side.unwrap_or(usual));
            }
            play.windows = Default::default();
            for harness in ALL {
                play.test.sync_to(Goal::entering(Targets::One(play.test.participant(harness))));
            }
            play.test.check(&Vec::from_iter(play.kept.iter().map(String::as_str)), "at the end");
            Ok(())
        });
    outcome.unwrap();
}
