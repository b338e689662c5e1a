//! What the engine needs of every harness in the registry, checked without the real programs.

use serde_json::json;

use super::test_hazards::{Backup, Window};
use super::test_session::{TestSession, VERSIONS};
use super::{Goal, Targets};
use crate::conversation::{Event, Key, Tool};
use crate::harness::{
    ALL, Change, Decoded, Delivery, Found, HarnessRef, Outgoing, Stamp, Step, Written,
};
use crate::platform::crash;
use crate::{doctor, installation};

/// Each harness beside another.
fn pairs() -> impl Iterator<Item = (HarnessRef, HarnessRef)> {
    ALL.into_iter().zip(ALL.into_iter().cycle().skip(1))
}

/// Runs `play` on each pair in each version, once both sides have the turns `one` and `two`.
fn in_every_pair(play: impl Fn(&TestSession, HarnessRef, HarnessRef)) {
    for version in VERSIONS {
        for (harness, peer) in pairs() {
            println!("{harness} {version} beside {peer}");
            let test = TestSession::of_version(&[harness, peer], version);
            test.turn(peer, "one");
            test.sync();
            test.turn(harness, "two");
            test.sync();
            play(&test, harness, peer);
        }
    }
}

fn every_kind_of_event() -> Vec<Event> {
    let image = json!([{ "media_type": "image/png", "base64": "AA==" }]);
    let used = |tool, text: &str, code: Option<i64>| {
        let failed = code.is_some_and(|code| code != 0);
        json!({ "tool": { "tool": tool, "outcome": { "output": { "text": text }, "failed": failed, "exit_code": code } } })
    };
    let hunk = json!({ "old_start": 4, "new_start": 4, "lines": ["-a", "+b"] });
    let events = json!([
        { "prompt": { "text": "a \"prompt\"\n🙂", "images": image } },
        { "answer": { "text": "an answer" } },
        used(json!({ "shell": { "command": "false" } }), "it failed", Some(3)),
        used(json!({ "write": { "path": "/f", "content": "a\n" } }), "", None),
        used(json!({ "edit": { "path": "/f", "hunks": [hunk] } }), "", None),
        used(json!({ "plan": { "steps": [{ "text": "s", "status": "pending" }] } }), "", None),
        used(json!({ "other": { "name": "lookup", "input": { "a": null } } }), "found", None),
        { "note": { "text": "[tandem] a note" } },
        { "answer": { "text": "the end" } },
    ]);
    serde_json::from_value(events).unwrap()
}

#[test]
fn a_delivery_has_the_same_bytes_every_time_and_reads_back_as_copies() {
    for (harness, peer) in pairs() {
        let test = TestSession::new(&[harness, peer]);
        let (native, events) = (test.native(harness), every_kind_of_event());
        let key = |index: usize| Key::of(index.to_string());
        let step = |(index, event)| {
            Step::Event(Outgoing { key: key(index), event, opens_turn: index == 0 })
        };
        let mut steps: Vec<Step> = events.iter().cloned().enumerate().map(step).collect();
        steps.push(Step::Compaction {
            key: Some(key(99)),
            summary: "a summary".into(),
            kept: Vec::new(),
        });
        let (stamp, cwd) = (Stamp::now(), test.env.cwd.clone());
        let delivery = Delivery {
            stamp,
            cwd,
            rewind: None,
            opening_note: None,
            steps,
            ends_turn: true,
            is_strict: false,
            groups_calls: true,
            is_repeatable: false,
            breakpoint: None,
        };

        let mut transcript = harness.open(&test.env, &native, None).unwrap();
        transcript.findings().for_each(|decoded| drop(decoded.unwrap()));
        let (before, bytes) = (transcript.save().unwrap(), transcript.encode(&delivery).unwrap());
        assert_eq!(transcript.written(&bytes).unwrap(), Written::Nothing, "{harness}");
        let mut appended = Vec::new();
        let mut take = |decoded| {
            appended.extend(decoded);
            Ok(())
        };
        transcript.append(&bytes, true, &mut take).unwrap();
        assert_eq!(transcript.change().unwrap(), Change::None, "{harness}");

        let mut again = harness.open(&test.env, &native, Some(&before)).unwrap();
        assert!(again.encode(&delivery).unwrap() == bytes, "{harness}");
        assert_eq!(again.written(&bytes).unwrap(), Written::All, "{harness}");
        assert_eq!(again.findings().map(Result::unwrap).collect::<Vec<_>>(), appended, "{harness}");
        assert_eq!(harness.audit(&native).unwrap(), [""; 0], "{harness}");
        let copies: Vec<Found> = (appended.into_iter())
            .filter_map(
                |decoded| if let Decoded::Event(found) = decoded { Some(found) } else { None },
            )
            .collect();
        let originals: Vec<_> =
            (0..events.len()).chain([99]).map(|index| Some(key(index))).collect();
        assert_eq!(
            copies.iter().map(|copy| copy.copy_of).collect::<Vec<_>>(),
            originals,
            "{harness}"
        );
        assert!(copies[0].anchor.is_some() && copies[1].anchor.is_none(), "{harness}");
        for (copy, original) in copies.iter().zip(&events) {
            match (&copy.event, original) {
                // These results are each harness's own words.
                (Event::Tool(copy), Event::Tool(original))
                    if !matches!(original.tool, Tool::Shell { .. }) =>
                {
                    assert_eq!(copy.tool.summary(), original.tool.summary(), "{harness}");
                }
                (copy, original) => assert_eq!(copy, original, "{harness}"),
            }
        }
    }
}

#[test]
fn a_crash_at_any_step_and_a_plain_turn_after_it_lose_and_repeat_nothing() {
    for (harness, peer) in pairs() {
        let mut test = TestSession::new(&[harness, peer]);
        test.turn(peer, "zero");
        test.sync();
        test.turn(peer, "one");
        test.turn(harness, "two");
        test.remember();
        let (goal, mut steps) = (Goal::to(Targets::One(test.participant(harness))), 0);
        while crash::after(steps, || test.sync_to(goal)) {
            let when = format!("after a crash at step {steps}");
            if steps % 2 == 0 {
                test.sync();
                test.check(&["one", "two", "zero"], &when);
            }
            test.turn(harness, "plain");
            test.sync();
            test.check(&["one", "plain", "two", "zero"], &when);
            test.restore();
            // Further on, the steps are bytes, each of which the crash tests try.
            steps += if steps < 40 { 1 } else { 101 };
        }
        assert!(steps > 20, "only {steps} steps were tried in {harness}");
    }
}

#[test]
fn a_rewind_in_any_harness_reaches_every_other() {
    for harness in ALL {
        let test = TestSession::new(&ALL);
        for word in ["kept", "undone"] {
            test.turn(harness, word);
            test.sync();
        }
        test.check(&["kept", "undone"], "before the rewind");
        harness.simulator().undo(&test.native(harness), "kept");
        test.sync();
        test.check(&["kept"], &format!("after a rewind in {harness}"));
        for other in ALL.into_iter().filter(|&other| other != harness) {
            test.turn(other, "later");
            test.sync();
        }
        assert_eq!(test.words(harness)[..2], ["kept", "later"]);
    }
}

#[test]
fn a_history_over_the_budget_is_cut_and_goes_on() {
    for (harness, peer) in pairs() {
        let test = TestSession::new(&[harness, peer]);
        (0..60).for_each(|number| test.turn(peer, &format!("word{number}")));
        test.sync_to(Goal { budget: Some(1000), ..Goal::default() });
        let words = test.words(harness);
        assert!(words.len() < 20 && words[0] == "digest", "{harness}: {words:?}");
        assert_eq!(words.last().unwrap(), "word59");
        test.turn(harness, "next");
        test.sync();
        assert_eq!(test.words(peer).len(), 61, "{harness}");
    }
}

/// Another seed gives other bytes, as another version of tandem would.
#[test]
fn a_cut_that_another_version_left_unsettled_adds_nothing_to_the_journal() {
    for (harness, peer) in pairs() {
        let test = TestSession::new(&[harness, peer]);
        (0..60).for_each(|number| test.turn(peer, &format!("word{number}")));
        test.sync_to(Goal::reading());
        let database = rusqlite::Connection::open(test.client().store().path()).unwrap();
        let count_events = || -> u64 {
            database.query_row("SELECT count(*) FROM events", [], |row| row.get(0)).unwrap()
        };
        let (before, cut) = (count_events(), Goal { budget: Some(1000), ..Goal::default() });
        let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON holdings
                      BEGIN SELECT raise(ABORT, 'refused'); END";
        database.execute_batch(refuse).unwrap();
        assert!(
            super::sync(&test.client().engine, &test.session, cut).unwrap().complete().is_err()
        );
        database.execute_batch("DROP TRIGGER refuse").unwrap();
        let reseed = "UPDATE outbox SET intent = json_set(intent, '$.stamp.seed', 1)";
        assert_eq!(database.execute(reseed, []).unwrap(), 1, "{harness}");

        test.sync_to(cut);
        assert_eq!(count_events(), before, "{harness}");
        assert_eq!(test.words(harness).last().unwrap(), "word59", "{harness}");
    }
}

#[test]
fn a_lost_database_is_recovered_with_no_echo() {
    let test = TestSession::new(&ALL);
    for harness in ALL {
        test.turn(harness, harness.name());
        test.sync();
    }
    std::fs::remove_file(installation::database_path(&test.env)).unwrap();
    assert_eq!(doctor::recover_lost_sessions(test.client().installation()).unwrap().len(), 1);
    test.sync();
    for harness in ALL {
        assert_eq!(test.words(harness), crate::harness::names(), "in {harness}");
    }
}

#[test]
fn a_stale_window_takes_back_no_turn_of_another_harness() {
    in_every_pair(|test, harness, peer| {
        test.turn(peer, "three");
        test.sync();
        let mut window = Window::open(test, harness);
        test.turn(peer, "four");
        test.sync();
        window.turn("five");
        drop(window);
        test.sync();
        test.check(&["five", "four", "one", "three", "two"], "after the window has closed");
    });
}

#[test]
fn two_windows_take_back_none_of_each_others_turns() {
    in_every_pair(|test, harness, _peer| {
        let mut first = Window::open(test, harness);
        let mut second = Window::open(test, harness);
        first.turn("three");
        second.turn("four");
        test.sync();
        first.turn("five");
        drop((first, second));
        test.sync();
        test.check(&["five", "four", "one", "three", "two"], "after the windows have closed");
    });
}

#[test]
fn a_rewind_counts_while_a_window_that_lacks_the_turn_is_open() {
    in_every_pair(|test, harness, _peer| {
        let windows = [Window::open(test, harness), Window::open(test, harness)];
        test.turn(harness, "undone");
        test.sync();
        harness.simulator().undo(&test.native(harness), "two");
        test.sync();
        drop(windows);
        test.sync();
        test.check(&["one", "two"], "after the rewind");
    });
}

#[test]
fn a_rewind_counts_that_is_first_seen_after_the_next_prompt() {
    in_every_pair(|test, harness, _peer| {
        test.turn(harness, "undone");
        test.sync();
        harness.simulator().undo(&test.native(harness), "two");
        test.turn(harness, "three");
        test.sync();
        test.check(&["one", "three", "two"], "after the rewind");
    });
}

#[test]
fn a_backup_that_is_put_back_takes_back_no_turn() {
    in_every_pair(|test, harness, peer| {
        let backup = Backup::take(test, harness);
        test.turn(peer, "three");
        test.sync();
        backup.put_back();
        test.sync();
        test.check(&["one", "three", "two"], "after the backup");
    });
}

#[test]
fn a_turn_in_a_backup_that_was_put_back_takes_back_no_other() {
    in_every_pair(|test, harness, peer| {
        let backup = Backup::take(test, harness);
        test.turn(peer, "three");
        test.sync();
        backup.put_back();
        for word in ["four", "five", "six"] {
            test.turn(harness, word);
        }
        test.sync();
        test.check(&["five", "four", "one", "six", "three", "two"], "after those turns");
    });
}

#[test]
fn another_tools_records_take_back_no_turn() {
    in_every_pair(|test, harness, peer| {
        harness.simulator().add_foreign_records(&test.native(harness), "foreign");
        test.sync();
        test.turn(peer, "three");
        test.sync();
        test.check(&["one", "three", "two"], "after those records");
    });
}
