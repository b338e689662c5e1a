//! Any conversation, through any switches, rewinds and side records, leaves both sides with the
//! same turns: all but those that the user went back past.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::{Value, json};

use crate::fake::{Fake, answer, bash, chained, loaded_by_claude, prompt, result, untagged};
use crate::world::append;

#[derive(Clone, Debug)]
enum Action {
    /// A turn with this many parallel calls, in which the text repeats on purpose.
    Turn {
        text: &'static str,
        calls: usize,
    },
    Switch,
    Sync,
    /// Goes back this many turns, and takes a new one.
    Rewind(usize),
    /// Claude writes a record that is no conversation under an earlier one, any there is.
    SideRecord {
        kind: usize,
        under: prop::sample::Index,
        then: Then,
    },
}

#[derive(Clone, Copy, Debug)]
enum Then {
    Nothing,
    /// More bookkeeping follows under it.
    Bookkeeping,
    /// Claude chains the user's next turn from it.
    Turn,
    /// The same, with the record itself written after that turn.
    EarlierTurn,
}

fn side_records() -> [Value; 5] {
    [
        json!({ "type": "progress", "data": { "type": "hook_progress" } }),
        json!({ "type": "system", "subtype": "api_error", "retryAttempt": 1 }),
        json!({ "type": "system", "subtype": "turn_duration" }),
        json!({ "type": "attachment", "attachment": { "type": "todo_reminder", "content": [] } }),
        json!({ "type": "of-next-year", "isMeta": "in another shape" }),
    ]
}

fn action() -> impl Strategy<Value = Action> {
    let text = prop::sample::select(&["yes", "no", "größer \"als\"\n🙂", "<b>"][..]);
    let then = prop::sample::select(
        &[Then::Nothing, Then::Bookkeeping, Then::Turn, Then::EarlierTurn][..],
    );
    prop_oneof![
        4 => (text, 0..3_usize).prop_map(|(text, calls)| Action::Turn { text, calls }),
        3 => Just(Action::Switch),
        1 => Just(Action::Sync),
        2 => (1..4_usize).prop_map(Action::Rewind),
        3 => (0..side_records().len(), any::<prop::sample::Index>(), then)
            .prop_map(|(kind, under, then)| Action::SideRecord { kind, under, then }),
    ]
}

struct Play {
    fake: Fake,
    active: &'static str,
    /// What both models should be sent, a turn at a time.
    expected: Vec<Vec<String>>,
}

impl Play {
    fn take_turn(&mut self, text: &str, calls: usize) {
        let ids: Vec<String> = (0..calls)
            .filter(|_| self.active == "claude")
            .map(|_| uuid::Uuid::new_v4().to_string())
            .collect();
        if ids.is_empty() {
            self.fake.turn(self.active, text);
        } else {
            let calls = ids.iter().map(|id| bash(id));
            let results = ids.iter().rev().map(|id| result(id, id));
            let records = [prompt(text)]
                .into_iter()
                .chain(calls)
                .chain(results)
                .chain([answer(&format!("re: {text}"))]);
            self.fake.claude_writes(&records.collect::<Vec<_>>());
        }
        let results = ids.iter().map(|id| format!("result {id}"));
        self.expected.push(
            [text.to_owned()].into_iter().chain(results).chain([format!("re: {text}")]).collect(),
        );
    }

    fn rewind(&mut self, turns: usize) {
        let Some(kept) = self.expected.len().checked_sub(turns) else { return };
        self.expected.truncate(kept);
        if self.active == "codex" {
            self.fake.codex_writes(&[(
                "event_msg",
                json!({ "type": "thread_rolled_back", "num_turns": turns }),
            )]);
            return self.take_turn("edited", 0);
        }
        let path = self.fake.native_file("claude");
        let mut prompts = loaded_by_claude(&path)
            .into_iter()
            .filter(|record| record["message"]["content"].is_string());
        let parent = prompts.nth(kept).unwrap()["parentUuid"].clone();
        append(&path, chained(parent, &[prompt("edited"), answer("re: edited")]));
        self.expected.push(vec!["edited".to_owned(), "re: edited".to_owned()]);
    }

    fn side_record(&mut self, kind: usize, under: prop::sample::Index, then: Then) {
        let path = self.fake.native_file("claude");
        let loaded = loaded_by_claude(&path);
        if self.active != "claude" || self.expected.is_empty() {
            return;
        }
        let mut records = vec![side_records()[kind].clone()];
        match then {
            Then::Nothing => {}
            Then::Bookkeeping => records.extend(side_records()),
            Then::Turn | Then::EarlierTurn => {
                records.extend([prompt("next"), answer("re: next")]);
                self.expected.push(vec!["next".to_owned(), "re: next".to_owned()]);
            }
        }
        let lines = chained(under.get(&loaded)["uuid"].clone(), &records);
        let mut lines: Vec<&str> = lines.split_inclusive('\n').collect();
        lines.rotate_left(usize::from(matches!(then, Then::EarlierTurn)));
        append(&path, lines.concat());
        // The user leaves Claude, and comes back to the whole conversation.
        self.fake.tandem(&["sync"]);
        self.check("claude");
    }

    fn check(&self, harness: &str) {
        let history = self.fake.history(harness);
        assert!(history.iter().all(|line| line.matches("[via ").count() <= 1));
        let count = |prefix| history.iter().filter(|line| line.starts_with(prefix)).count();
        assert_eq!(count("call "), count("result "));
        let mut seen = untagged(history);
        seen.retain(|line| !line.starts_with("call "));
        let mut expected = self.expected.concat();
        // Claude's own file has results in the order of finishing.
        for lines in [&mut seen, &mut expected] {
            lines
                .chunk_by_mut(|a, b| a.starts_with("result ") && b.starts_with("result "))
                .for_each(<[_]>::sort);
        }
        assert_eq!(seen, expected, "in {harness}");
    }
}

#[test]
fn every_kept_turn_is_there_once_and_in_order() {
    let config =
        Config { cases: 24, max_shrink_iters: 20, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]));
    let plays = (
        prop::sample::select(&["legacy", "paginated"][..]),
        prop::collection::vec(action(), 5..25),
    );
    let outcome = runner.run(&plays, |(mode, actions)| {
        let mut fake = Fake::new();
        fake.world.env.insert("FAKE_HISTORY_MODE".into(), mode.into());
        fake.tandem(&["new"]);
        let mut play = Play { fake, active: "claude", expected: Vec::new() };
        for action in actions.into_iter().chain([Action::Switch, Action::Switch]) {
            match action {
                Action::Turn { text, calls } => play.take_turn(text, calls),
                Action::Rewind(turns) => play.rewind(turns),
                Action::SideRecord { kind, under, then } => play.side_record(kind, under, then),
                Action::Sync => drop(play.fake.tandem(&["sync"])),
                Action::Switch => {
                    play.fake.tandem(&["switch"]);
                    play.active = crate::real::other(play.active);
                    play.check(play.active);
                }
            }
        }
        play.fake.tandem(&["doctor"]);
        Ok(())
    });
    outcome.unwrap();
}
