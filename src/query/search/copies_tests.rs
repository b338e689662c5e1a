//! A native session of each harness goes on in a second home.

use std::fs;
use std::process::Command;

use crate::harness::{ALL, HarnessRef, Native};
use crate::installation::config_path;
use crate::query::search;
use crate::session::Client;
use crate::session::{Source, import};
use crate::sync::test_session::TestSession;

/// The profile `work` has a copy of the whole home, in which the session has a second turn.
fn with_copy(harness: HarnessRef, is_paired: bool) -> (TestSession, Client, Native) {
    let peer = ALL.into_iter().find(|other| *other != harness).unwrap();
    let test = TestSession::new(&[harness, peer]);
    test.turn(harness, "start");
    test.sync();
    let original = test.native(harness);
    let home = test.env.home.with_file_name("second-home");
    assert!(Command::new("cp").arg("-R").args([&test.env.home, &home]).status().unwrap().success());
    let path = home.join(original.path.strip_prefix(&test.env.home).unwrap());
    let copy = Native { path, ..original };
    harness.simulator().prompt(&copy, "narwhal");
    let config = format!(
        "harnesses = ['{harness}', 'work']\n[profiles.work]\nharness = '{harness}'\nenv = {{ HOME = {home:?} }}"
    );
    fs::write(config_path(&test.env), config).unwrap();
    let client = test.client();
    if !is_paired {
        client.store().delete_session(&test.session).unwrap();
    }
    (test, client, copy)
}

#[test]
fn search_and_import_take_the_copy_that_has_gone_on() {
    for harness in ALL {
        for is_paired in [false, true] {
            let (_test, client, copy) = with_copy(harness, is_paired);
            let mut ids = Vec::new();
            let show = |hit: super::Hit| {
                ids.push(hit.id);
                Ok(())
            };
            search(&client, "narwhal", |warning| panic!("{warning}"), show).unwrap();
            assert_eq!(ids, [&*copy.id], "{harness}, paired: {is_paired}");
            let (session, _) = import(&client, Source::Named(&copy.id), None).unwrap();
            assert_eq!(session.active.name(), "work", "{harness}, paired: {is_paired}");
            assert_eq!(client.store().turn_count(&session.id).unwrap(), 2, "{harness}");
            let (again, _) = import(&client, Source::Named(&copy.id), None).unwrap();
            assert_eq!(again.id, session.id, "{harness}, paired: {is_paired}");
        }
    }
}
