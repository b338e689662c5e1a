//! From opencode 1 to 2 in the middle of a session, and version 2's daemon.

use std::path::Path;

use serde_json::json;

use crate::real::Real;
use crate::world::{stdout_of, wait_until, with_stdin};

fn count(database: &Path, sql: &str) -> i64 {
    let database = rusqlite::Connection::open(database).unwrap();
    database.query_row(sql, [], |row| row.get(0)).unwrap_or(0)
}

/// Ends the daemon, also when the test fails.
struct Daemon<'a>(&'a Real, &'a Path);

impl Daemon<'_> {
    fn run(&self, args: &[&str]) {
        stdout_of(self.0.command(self.1, args).output().unwrap());
    }
}

impl Drop for Daemon<'_> {
    fn drop(&mut self) {
        let _ = self.0.command(self.1, &["service", "stop"]).output();
    }
}

#[test]
fn real_an_upgrade_loses_and_repeats_nothing() {
    let real = Real::with(&["claude", "opencode"]);
    let other = Real::with(&["opencode2"]);
    let second = &other.programs["opencode"];
    real.tandem(&["new"]);
    real.run("claude", "turn-1 #do:tools");
    real.run("opencode", "turn-2 #do:tools");
    let id = real.native_id("opencode");
    let database = real.native_file("opencode");

    let daemon = Daemon(&real, second);
    daemon.run(&["service", "start"]);
    wait_until("it is copied", || count(&database, "SELECT count(*) FROM session_message") > 0);
    drop(daemon);
    // Each version takes a turn that the other never sees.
    stdout_of(with_stdin(real.plain("opencode", &["run", "-s", &id]), "turn-3"));
    real.tandem(&["status"]);
    stdout_of(with_stdin(real.command(second, &["run", "--standalone", "-s", &id]), "turn-4"));
    real.configure("opencode", "binary", second.to_str().unwrap());

    for (name, last) in [("opencode", 5), ("claude", 6), ("opencode", 7)] {
        let seen = real.run(name, &format!("turn-{last}"));
        assert_eq!(
            Vec::from_iter((1..=last).map(|turn| seen.count(&format!("turn-{turn}")))),
            vec![1; last]
        );
        assert_eq!(seen.calls().len(), 10);
        seen.assert_count("tandem-marker", 1);
    }
    real.configure("opencode", "binary", real.programs["opencode"].to_str().unwrap());
    assert_eq!(real.run("opencode", "back").count("turn-"), 7);
    real.tandem(&["doctor"]);
}

#[test]
fn real_a_rebuilt_session_keeps_the_users_model() {
    let real = Real::with(&["claude", "opencode2"]);
    real.tandem(&["new"]);
    real.configure("opencode", "args", toml_edit::Array::from_iter(["--model=scripted/opencode"]));
    ["first", "second"].iter().for_each(|prompt| drop(real.run("opencode", prompt)));
    real.tandem(&["undo"]);
    let sql = "SELECT count(*) FROM session_v2 WHERE model ->> 'id' = 'opencode'";
    assert_eq!(count(&real.native_file("opencode"), sql), 2);
    assert_eq!(real.run("opencode", "third").count("second"), 0);
}

#[test]
fn real_no_turn_of_the_daemons_runs_beside_the_next_harness() {
    let real = Real::with(&["claude", "opencode2"]);
    real.tandem(&["new"]);
    real.run("opencode", "first");
    let id = real.native_id("opencode");
    let database = real.native_file("opencode");
    let is_open = || count(&database, "SELECT count(time_suspended) FROM session_v2") == 1;
    real.script(
        "slow",
        &json!([[{ "tool": "shell", "input": { "command": "touch begun; sleep 80" } }]]),
    );
    let daemon = Daemon(&real, &real.programs["opencode"]);
    let prompt = json!({ "text": "second #do:slow" }).to_string();
    daemon.run(&["api", "post", &format!("/api/session/{id}/prompt"), "--data", &prompt]);
    wait_until("the turn runs", || real.project.join("begun").exists());
    assert!(real.failure(&["run", "--on", "claude", "too soon"]).contains("is still at work"));

    daemon.run(&["service", "stop"]);
    assert!(is_open());
    assert_eq!(real.run("claude", "third").count("touch begun"), 1);
    assert!(!is_open());
}
