//! Rare sequences, each of which once lost, repeated or kept a turn wrongly.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::fake::{Fake, answer, chained, loaded_by_claude, prompt, records, turns, untagged};
use crate::world::append;

fn synced(harness: &str, prompts: &[&str]) -> Fake {
    let fake = Fake::paired();
    prompts.iter().for_each(|text| fake.turn(harness, text));
    fake.tandem(&["sync"]);
    fake
}

#[track_caller]
fn assert_has(fake: &Fake, harness: &str, prompts: &[&str]) {
    fake.tandem(&["sync"]);
    assert_eq!(untagged(fake.history(harness)), turns(prompts));
}

/// Does what Codex does when the prompt `text` is edited: continues in a file that ends before
/// its turn. Returns that file, and the lines that it lacks.
pub fn fork_before(fake: &Fake, text: &str) -> (PathBuf, String) {
    let old = fake.native_file("codex");
    let lines = records(&old);
    let is_it = |line: &Value| {
        line["payload"]["content"][0]["text"].as_str().is_some_and(|said| said.ends_with(text))
    };
    let prompt = lines.iter().position(is_it).unwrap();
    let start =
        lines[..prompt].iter().rposition(|line| line["payload"]["type"] == "task_started").unwrap();
    let new = PathBuf::from(old.to_str().unwrap().replace(".jsonl", "_successor.jsonl"));
    let text_of =
        |lines: &[Value]| lines.iter().map(|line| format!("{line}\n")).collect::<String>();
    fs::write(&new, text_of(&lines[..start])).unwrap();
    let index = rusqlite::Connection::open(fake.home().join(".codex/state_5.sqlite")).unwrap();
    index
        .execute(
            "CREATE TABLE threads AS SELECT ? AS id, ? AS rollout_path",
            [&*fake.native_id("codex"), new.to_str().unwrap()],
        )
        .unwrap();
    (new, text_of(&lines[start..]))
}

fn cut_for_codex() -> (Fake, Vec<String>) {
    let fake = Fake::paired();
    fake.configure("codex", "context_budget", 3000);
    let prompts: Vec<String> =
        (1..=8).map(|number| format!("{} {number}", "long ".repeat(240))).collect();
    prompts.iter().for_each(|text| fake.turn("claude", text));
    fake.tandem(&["sync"]);
    (fake, prompts)
}

#[test]
fn editing_the_first_prompt_after_a_cut_keeps_the_summarised_turns() {
    let (fake, mut prompts) = cut_for_codex();
    fork_before(&fake, " 8");
    fake.turn("codex", "edited");
    prompts[7] = "edited".to_owned();
    assert_has(&fake, "claude", &prompts.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn a_cut_thread_that_is_imported_brings_its_digest() {
    let (fake, _) = cut_for_codex();
    let id = fake.native_id("codex");
    fake.tandem(&["forget", fake.json(&["status"])["id"].as_str().unwrap()]);
    fake.tandem(&["import", &id]);
    assert!(fake.history("claude")[0].starts_with("[tandem] The conversation outgrew"));
}

#[test]
fn a_fork_that_is_read_half_written_loses_nothing() {
    let fake = synced("codex", &["one", "two"]);
    let (fork, rest) = fork_before(&fake, "two");
    fake.tandem(&["sync"]);
    append(&fork, rest);
    fake.turn("codex", "three");
    assert_has(&fake, "claude", &["one", "two", "three"]);
}

#[test]
fn a_fork_that_is_read_before_its_copy_of_a_rollback_brings_nothing_back() {
    let fake = synced("codex", &["one", "gone"]);
    fake.codex_writes(&[("event_msg", json!({ "type": "thread_rolled_back", "num_turns": 1 }))]);
    fake.turn("codex", "two");
    fake.turn("codex", "edited away");
    fake.tandem(&["sync"]);
    let (fork, _) = fork_before(&fake, "edited away");
    let whole = fs::read_to_string(&fork).unwrap();
    let cut = whole[..whole.find("thread_rolled_back").unwrap()].rfind('\n').unwrap() + 1;
    fs::write(&fork, &whole[..cut]).unwrap();
    fake.tandem(&["sync"]);
    append(&fork, &whole[cut..]);
    fake.turn("codex", "three");
    assert_has(&fake, "claude", &["one", "two", "three"]);
}

#[test]
fn an_edit_is_followed_when_the_two_sides_have_the_turns_in_different_orders() {
    let fake = Fake::paired();
    fake.turn("claude", "crossed");
    fake.turn("codex", "first here");
    fake.tandem(&["sync"]);
    fork_before(&fake, "crossed");
    fake.turn("codex", "edited");
    assert_has(&fake, "claude", &["first here", "edited"]);
}

#[test]
fn a_rollback_of_a_steering_message_is_followed() {
    let fake = Fake::paired();
    let said = |kind, text| ("event_msg", json!({ "type": kind, "message": text }));
    let started = ("event_msg", json!({ "type": "task_started", "turn_id": "t" }));
    fake.codex_writes(&[
        started,
        said("user_message", "one"),
        said("agent_message", "re: one"),
        said("user_message", "steer"),
    ]);
    fake.tandem(&["sync"]);
    fake.codex_writes(&[("event_msg", json!({ "type": "thread_rolled_back", "num_turns": 1 }))]);
    assert_has(&fake, "claude", &["one"]);
}

#[test]
fn a_turn_in_a_session_that_was_rebuilt_meanwhile_is_picked_up() {
    let fake = synced("claude", &["one"]);
    let old = fake.native_file("claude");
    append(&old, "{\"torn");
    fake.turn("codex", "two");
    fake.tandem(&["sync"]);
    let leaf = loaded_by_claude(&old).last().unwrap()["uuid"].clone();
    append(&old, "\n".to_owned() + &chained(leaf, &[prompt("three"), answer("re: three")]));
    assert_has(&fake, "codex", &["one", "two", "three"]);
    assert_has(&fake, "claude", &["one", "two", "three"]);
}

#[test]
fn a_whole_last_record_without_its_newline_survives_a_rebuild() {
    let fake = Fake::paired();
    append(
        &fake.native_file("claude"),
        chained(Value::Null, &[prompt("one"), answer("re: one")]).trim_end(),
    );
    fake.tandem(&["sync"]);
    fake.tandem(&["switch", "claude"]);
    assert_has(&fake, "codex", &["one"]);
}

#[test]
fn a_repeated_record_is_no_rewind() {
    let fake = synced("claude", &["one"]);
    let path = fake.native_file("claude");
    let before = fs::read(fake.native_file("claude")).unwrap().len();
    fake.turn("claude", "two");
    append(&path, &fs::read(&path).unwrap()[before..]);
    fake.turn("claude", "three");
    assert_has(&fake, "codex", &["one", "two", "three"]);
}

#[test]
fn a_reply_waits_for_its_prompt_across_syncs() {
    let fake = synced("claude", &["one"]);
    let path = fake.native_file("claude");
    let lines = chained(
        loaded_by_claude(&path).last().unwrap()["uuid"].clone(),
        &["two", "re: two", "three", "re: three"]
            .map(|text| if text.starts_with("re") { answer(text) } else { prompt(text) }),
    );
    let lines: Vec<&str> = lines.split_inclusive('\n').collect();
    for at in [1, 0, 2, 3] {
        append(&path, lines[at]);
        fake.tandem(&["sync"]);
    }
    assert_has(&fake, "codex", &["one", "two", "three"]);
}

#[test]
fn a_prompt_may_start_with_one_of_the_harnesss_tags() {
    let prompts =
        ["<bash-stdout>x</bash-stdout> why?", "<command-name>/x</command-name> what is this?"];
    assert_has(&synced("claude", &prompts), "codex", &prompts);
}

#[test]
fn a_retried_record_says_that_it_is_late_and_displaces_no_other() {
    let fake = Fake::paired();
    let ran = |command: Value| {
        let item = json!({ "type": "CommandExecution", "command": command, "status": "completed", "aggregated_output": command });
        ("event_msg", json!({ "type": "item_completed", "item": item }))
    };
    fake.turn("codex", "one");
    fake.codex_writes(&[ran(json!(1_234_567)), ran(json!("second"))]);
    fake.turn("codex", "two");
    fake.tandem(&["sync"]);
    // As if a newer tandem could read the record: same file, size and time.
    let path = fake.native_file("codex");
    let modified = path.metadata().unwrap().modified().unwrap();
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("1234567", "\"first\"")).unwrap();
    fs::File::open(&path).unwrap().set_modified(modified).unwrap();
    assert_eq!(fake.json(&["quarantine", "retry"])["translated"], 1);
    let history = fake.history("claude");
    assert_eq!(history.iter().filter(|line| line.contains("second")).count(), 1);
    assert!(
        history.last().unwrap().contains("($ first) belongs after the start of turn 1"),
        "{history:?}"
    );
}

#[test]
fn recovery_after_a_migration_repeats_nothing() {
    let fake = synced("claude", &["one", "two"]);
    let path = fake.native_file("codex");
    let strip = |mut line: Value| {
        line.as_object_mut().unwrap().remove("tandem");
        format!("{line}\n")
    };
    fs::write(&path, records(&path).into_iter().map(strip).collect::<String>()).unwrap();
    fs::remove_file(fake.home().join(".tandem/tandem.db")).unwrap();
    fake.tandem(&["doctor", "--repair"]);
    assert_has(&fake, "codex", &["one", "two"]);
    assert_has(&fake, "claude", &["one", "two"]);
}

#[test]
fn a_session_that_claude_moved_to_the_background_is_followed() {
    let fake = synced("claude", &["one"]);
    let old = fake.native_file("claude");
    let id = uuid::Uuid::new_v4().to_string();
    fs::copy(&old, old.with_file_name(format!("{id}.jsonl"))).unwrap();
    append(&old, format!("{}\n", json!({ "type": "continued-in", "continuedInSessionId": id })));
    assert_eq!(fake.native_id("claude"), id);
    fake.turn("claude", "two");
    assert_has(&fake, "codex", &["one", "two"]);
}

#[test]
fn a_prompt_that_was_stopped_before_any_answer_is_not_passed_on_as_a_live_request() {
    let fake = Fake::paired();
    fake.claude_writes(&[prompt("by mistake")]);
    fake.tandem(&["switch"]);
    let history = fake.history("codex");
    assert!(history.len() == 2 && history[1].contains("withdrawn the request"), "{history:?}");
    fake.tandem(&["doctor"]);
}

#[test]
fn a_transcript_with_no_turn_gets_no_opening_note_and_is_not_resumed() {
    let fake = Fake::paired();
    append(&fake.native_file("claude"), "{\"type\":\"mode\"}\n");
    fake.tandem(&["sync"]);
    assert!(!std::fs::read_to_string(fake.native_file("claude")).unwrap().contains("tandem"));
    fake.tandem(&["doctor"]);
    assert!(fake.tandem(&["resume"]).contains("--session-id"));
}

#[test]
fn a_rollout_that_codex_only_reads_is_not_where_the_user_is() {
    let fake = Fake::paired();
    let other = fake.json(&["status"])["id"].take();
    let others_file = fake.native_file("codex");
    let own = fake.json(&["new", "--active", "codex"])["id"].take();
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("codex> ");
    let own_file = fake.native_file("codex");
    terminal.send(&format!(
        "exec 8>>{own_file:?}; sleep .5; exec 7<{others_file:?}; sleep 1; echo open$((1+1))\r"
    ));
    terminal.wait_for("open2");
    let state = |id: &serde_json::Value| fake.json(&["status", "--session", id.as_str().unwrap()]);
    assert_eq!(state(&other)["state"], "stopped");
    assert_eq!(state(&own)["state"], "idle");
}
