//! Which session a command means, with several in one folder or after the clock was set back.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::broken_parts::{sql, warnings};
use crate::fake::{Fake, answer, chained, loaded_by_claude, prompt};
use crate::pty::Terminal;
use crate::world::{append, wait_until};

const DAY: i64 = 24 * 60 * 60 * 1000;

fn current(fake: &Fake) -> String {
    fake.json(&["status"])["id"].as_str().unwrap().to_owned()
}

fn open(fake: &Fake, name: &str) -> Terminal {
    let terminal = fake.terminal(&["--name", name]);
    terminal.wait_for("claude> ");
    terminal
}

/// Claude takes a turn in the named session, at this time.
fn turn_at(fake: &Fake, session: &str, text: &str, at: Timestamp) {
    let status = fake.json(&["status", "--session", session]);
    let path = std::path::Path::new(status["harnesses"]["claude"]["path"].as_str().unwrap());
    let leaf = loaded_by_claude(path).last().map_or(Value::Null, |record| record["uuid"].clone());
    let mut records = [prompt(text), answer("done")];
    records.iter_mut().for_each(|record| record["timestamp"] = json!(at));
    append(path, chained(leaf, &records));
}

/// The first has the last turn, and the second was opened after that.
fn two_open(fake: &Fake) -> [Terminal; 2] {
    let first = open(fake, "first");
    turn_at(fake, "first", "the last turn", Timestamp::now());
    wait_until("it is read", || fake.tandem(&["log"]).contains("done"));
    let second = fake.terminal(&["codex", "--name", "second"]);
    second.wait_for("codex> ");
    // Codex has started once it has its rollout open.
    // The first may only now notice its turn, and become the session that commands mean.
    let rollout =
        fake.json(&["status", "--session", "second"])["harnesses"]["codex"]["path"].take();
    second.send(&format!("exec 3>>{rollout}\r"));
    [first, second]
}

#[test]
fn of_two_open_sessions_the_one_with_the_last_turn_is_meant_whatever_the_clock_says() {
    let fake = Fake::new();
    let _terminals = [open(&fake, "first"), open(&fake, "second")];
    for (name, hours_ago) in [("second", 0), ("first", 5)] {
        turn_at(&fake, name, name, Timestamp::now() - SignedDuration::from_hours(hours_ago));
        wait_until("its turn is shown", || fake.tandem(&["log"]).contains(name));
    }
    wait_until("every command means it", || fake.json(&["status"])["name"] == "first");
}

/// Runs `undo` as soon as no session is at work, and returns its stderr.
fn undo_when_idle(fake: &Fake) -> String {
    let mut told = String::new();
    wait_until("the second is not at work", || {
        let output = fake.try_tandem(&["undo"]);
        told = String::from_utf8(output.stderr).unwrap();
        output.status.success()
    });
    told
}

#[test]
fn undo_takes_the_session_with_the_last_turn() {
    let fake = Fake::new();
    let _terminals = two_open(&fake);
    undo_when_idle(&fake);
    assert_eq!(fake.json(&["log", "--session", "first"]), json!([]));
}

#[test]
fn undo_names_both_open_sessions() {
    let fake = Fake::new();
    let _terminals = two_open(&fake);
    let told = undo_when_idle(&fake);
    assert!(told.starts_with("session "), "{told}");
    assert!(told.lines().next().unwrap().ends_with("(first)"), "{told}");
    assert!(told.contains("also open here") && told.contains("(second)"), "{told}");
}

#[test]
fn on_a_terminal_a_change_asks_which_of_two_open_sessions_is_meant() {
    let fake = Fake::new();
    let _terminals = two_open(&fake);
    let mut asking = fake.terminal(&["rename", "chosen"]);
    asking.wait_for("which session?");
    asking.send("first\r");
    assert!(asking.wait_exit().success());
    assert!(fake.tandem(&["log", "--session", "chosen"]).contains("the last turn"));
}

#[test]
fn a_turn_in_the_plain_cli_makes_its_session_the_latest_but_an_old_one_does_not() {
    let fake = Fake::paired();
    let first = current(&fake);
    fake.tandem(&["new"]);
    let second = current(&fake);
    turn_at(&fake, &first, "long ago", Timestamp::now() - SignedDuration::from_hours(1));
    assert_eq!(current(&fake), second);
    turn_at(&fake, &first, "just now", Timestamp::now());
    assert_eq!(current(&fake), first);
}

/// A session with a turn, from a time when the clock was a day ahead.
fn before_the_clock_went_back() -> Fake {
    let fake = Fake::paired();
    turn_at(&fake, &current(&fake), "before", Timestamp::now() + SignedDuration::from_hours(24));
    fake.tandem(&["sync"]);
    let times = format!("used_at = used_at + {DAY}, synced_at = synced_at + {DAY}");
    sql(&fake, &format!("UPDATE sessions SET {times}"));
    fake
}

#[test]
fn a_new_session_comes_first_after_the_clock_was_set_back() {
    let fake = before_the_clock_went_back();
    let new = fake.json(&["new"])["id"].take();
    assert_eq!(fake.json(&["status"])["id"], new);
    assert_eq!(fake.json(&["sessions"])[0]["id"], new);
}

#[test]
fn continue_takes_the_later_task_after_the_clock_was_set_back() {
    let fake = before_the_clock_went_back();
    fake.tandem(&["new"]);
    turn_at(&fake, &current(&fake), "after", Timestamp::now());
    append(&fake.home().join("codex.turn"), "echo done");
    assert!(warnings(&fake, &["continue"]).contains("takes up: after"));
}

#[test]
fn search_finds_an_unread_turn_after_the_clock_was_set_back() {
    let fake = before_the_clock_went_back();
    fake.turn("claude", "narwhal");
    assert_eq!(fake.json(&["search", "narwhal"])[0]["line"], "narwhal");
}

#[test]
fn a_side_that_is_rebuilt_after_the_clock_was_set_back_has_the_higher_generation() {
    let fake = before_the_clock_went_back();
    let ahead = Timestamp::now().as_millisecond() + DAY;
    sql(&fake, &format!("UPDATE sessions SET generation = {ahead}"));
    std::fs::remove_file(fake.native_file("claude")).unwrap();
    fake.tandem(&["sync"]);
    let rebuilt = std::fs::read_to_string(fake.native_file("claude")).unwrap();
    let (_, rest) = rebuilt.split_once(r#"generation\":"#).unwrap();
    assert!(rest.split('}').next().unwrap().parse::<i64>().unwrap() > ahead);
}
