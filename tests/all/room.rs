//! Going where there is room, the warning before a limit, and the way back after one.

use std::fs;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::broken_parts::sql;
use crate::fake::{Fake, answer, prompt, records};
use crate::pty::Terminal;
use crate::real::{SWITCH_KEY, wait_for_bar};
use crate::world::{append, wait_until};

const HOUR: i64 = 60 * 60;

fn in_seconds(seconds: i64) -> i64 {
    Timestamp::now().as_second() + seconds
}

/// Codex, or a profile of it, reports this much of a window that resets in so many seconds.
fn report(fake: &Fake, participant: &str, used_percent: u8, seconds: i64) {
    let window = json!({ "used_percent": used_percent, "window_minutes": 300, "resets_at": in_seconds(seconds) });
    let path = fake.native_file(participant);
    let record = json!({
        "ordinal": records(&path).last().unwrap()["ordinal"].as_u64().map(|last| last + 1),
        "timestamp": Timestamp::now(),
        "type": "event_msg",
        "payload": { "type": "token_count", "rate_limits": { "primary": window } },
    });
    append(&path, format!("{record}\n"));
    fake.tandem(&["sync"]);
}

fn paired_with(config: &str) -> Fake {
    let fake = Fake::new();
    fake.write_config(config);
    fake.tandem(&["new"]);
    fake
}

fn start_of_new_session(fake: &Fake) -> Value {
    fake.json(&["new"])["active"].take()
}

#[test]
fn a_session_starts_in_the_first_unless_room_is_preferred() {
    for (prefer, expected) in [("order", "codex"), ("room", "claude")] {
        let fake = paired_with(&format!("harnesses = ['codex', 'claude']\nprefer = '{prefer}'"));
        report(&fake, "codex", 95, HOUR);
        assert_eq!(start_of_new_session(&fake), expected);
    }
}

#[test]
fn a_window_that_has_reset_counts_as_unused() {
    let fake = paired_with("prefer = 'room'");
    report(&fake, "codex", 95, -1);
    assert_eq!(start_of_new_session(&fake), "codex");
}

#[test]
fn arguments_keep_a_new_session_in_the_harness_that_they_are_for() {
    let fake = paired_with("prefer = 'room'");
    report(&fake, "codex", 5, HOUR);
    fake.terminal(&[]).wait_for("codex> ");
    fake.terminal(&["--", "--model", "m"]).wait_for("claude> ");
}

#[test]
fn room_leads_to_a_second_account_only_if_that_allows_it() {
    for (failover, expected) in [(false, "codex"), (true, "second")] {
        let fake = paired_with(&format!(
            "harnesses = ['codex', 'second']\nprefer = 'room'\n[profiles.second]\nharness = 'codex'\n\
             env.ACCOUNT = 'second'\nfailover = {failover}"
        ));
        report(&fake, "codex", 95, HOUR);
        assert_eq!(start_of_new_session(&fake), expected);
    }
}

/// Claude is active and Codex comes next, but only `other`, a second Claude, has room.
fn with_codex_nearly_full(config: &str) -> Fake {
    let fake = paired_with(&format!(
        "prefer = 'room'\n{config}\n[profiles.other]\nharness = 'claude'\nhome = '~/other'\nfailover = true"
    ));
    report(&fake, "codex", 95, HOUR);
    fake
}

fn claude_meets_its_limit(fake: &Fake) {
    let mut limit = answer("limit reached");
    limit["isApiErrorMessage"] = json!(true);
    limit["error"] = json!("rate_limit");
    limit["timestamp"] = json!(Timestamp::now());
    limit["quotaLimits"] = json!({ "status": "rejected", "resetsAt": in_seconds(HOUR) });
    fake.claude_writes(&[prompt("work"), limit]);
}

#[test]
fn a_failover_goes_where_there_is_room() {
    let fake = with_codex_nearly_full("on_limit = 'switch'");
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("claude> ");
    claude_meets_its_limit(&fake);
    wait_for_bar(&terminal, "● other");
}

#[test]
fn a_switch_at_a_limit_goes_where_there_is_room_with_no_harness_open() {
    let fake = with_codex_nearly_full("");
    claude_meets_its_limit(&fake);
    fake.tandem(&["switch"]);
    assert_eq!(fake.json(&["status"])["active"], "other");
}

#[test]
fn a_review_goes_where_there_is_room() {
    let fake = with_codex_nearly_full("");
    fs::write(fake.project.join("first"), "").unwrap();
    fake.commit_all(&fake.project);
    fs::write(fake.project.join("second"), "new\n").unwrap();
    fs::write(fake.home().join("claude.turn"), "echo reviewed").unwrap();
    let output = fake.try_tandem(&["review", "--json"]);
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(result["harness"], "other", "{result}");
}

#[test]
fn the_bar_warns_once_of_a_window_that_is_nearly_full() {
    let fake = Fake::paired();
    let terminal = fake.terminal(&["resume", "--active", "codex"]);
    terminal.wait_for("codex> ");
    report(&fake, "codex", 91, HOUR);
    wait_for_bar(&terminal, "codex is near its limit: 5h 91% until");
    terminal.send("\r");
    terminal.wait_until("the warning has gone", |screen| !screen.contents().contains("near its"));
    report(&fake, "codex", 93, HOUR);
    wait_for_bar(&terminal, "5h 93%");
    assert!(!terminal.screen().contains("near its"), "{}", terminal.screen());
}

#[test]
fn a_run_warns_of_a_window_that_is_nearly_full() {
    let fake = Fake::paired();
    report(&fake, "codex", 91, HOUR);
    fs::write(fake.home().join("codex.turn"), "echo done").unwrap();
    let said = String::from_utf8(fake.try_tandem(&["run", "--on", "codex", "go"]).stderr).unwrap();
    assert!(said.contains("codex is near its limit: 5h 91%"), "{said}");
}

fn let_the_limit_reset(fake: &Fake) {
    sql(fake, "DELETE FROM allowances; UPDATE sessions SET first_choice_resets_at = 0");
}

/// Codex has started once it has its rollout open.
fn finish_codexs_start(fake: &Fake, terminal: &Terminal) {
    terminal.send(&format!("exec 3>>{}; echo open$((1+1))\r", fake.native_file("codex").display()));
    terminal.wait_for("open2");
}

/// Codex has taken the task up at Claude's limit, by the key, and has finished it.
fn in_stand_in(config: &str) -> (Fake, Terminal) {
    let fake = paired_with(config);
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("claude> ");
    claude_meets_its_limit(&fake);
    wait_for_bar(&terminal, "limited until");
    terminal.send(SWITCH_KEY);
    terminal.wait_for("codex> ");
    finish_codexs_start(&fake, &terminal);
    fake.turn("codex", "taken up");
    wait_until("the turn is read", || fake.tandem(&["log"]).contains("re: taken up"));
    (fake, terminal)
}

#[test]
fn the_bar_says_when_the_first_choices_limit_is_over() {
    let (fake, terminal) = in_stand_in("");
    let_the_limit_reset(&fake);
    fake.turn("codex", "later");
    wait_for_bar(&terminal, "claude  limit is over");
}

#[test]
fn the_session_goes_back_at_the_reset_with_the_turns_since() {
    let (fake, terminal) = in_stand_in("return_at_reset = true");
    let_the_limit_reset(&fake);
    wait_for_bar(&terminal, "back in claude");
    assert!(fake.history("claude").last().unwrap().ends_with("re: taken up"));
}

#[test]
fn a_resumed_session_goes_back_unless_the_user_has_named_its_side() {
    for (switch, expected) in [(&["switch"][..], "claude> "), (&["switch", "codex"], "codex> ")] {
        let fake = paired_with("return_at_reset = true");
        claude_meets_its_limit(&fake);
        fake.tandem(switch);
        fake.turn("codex", "taken up");
        fake.tandem(&["sync"]);
        let_the_limit_reset(&fake);
        fake.terminal(&["resume"]).wait_for(expected);
    }
}

#[test]
fn naming_the_open_stand_in_keeps_the_session_there() {
    let (fake, terminal) = in_stand_in("return_at_reset = true");
    fake.tandem(&["switch", "codex"]);
    drop(terminal);
    let_the_limit_reset(&fake);
    wait_for_bar(&fake.terminal(&["resume"]), "claude  limit is over");
    assert_eq!(fake.json(&["status"])["active"], "codex");
}

#[test]
fn the_session_does_not_go_back_while_its_stopped_task_waits() {
    let fake = paired_with("return_at_reset = true");
    claude_meets_its_limit(&fake);
    fake.tandem(&["switch"]);
    let_the_limit_reset(&fake);
    wait_for_bar(&fake.terminal(&["resume"]), "claude  limit is over");
    assert_eq!(fake.json(&["status"])["active"], "codex");
}
