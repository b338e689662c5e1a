//! A side that is far behind starts at the last compaction; and what recovery makes of such sides.

use std::fs;

use serde_json::json;

use crate::fake::{Fake, answer, chained, loaded_by_claude, prompt, records, turns, untagged};
use crate::on_both_versions;
use crate::real::{Real, wait_for_tui};
use crate::stubs::bulky_turns;
use crate::world::{World, append};

const NOTICE: &str = "Not copied here";

/// Three turns of 400 kB each, a compaction, and one more turn.
fn compacted_history(world: &World) {
    let turn =
        |name: &str| [prompt(name), answer(&format!("long-{name} {}", "word ".repeat(80_000)))];
    world.claude_writes(&["first", "second", "third"].map(turn).concat());
    let mut summary = prompt("the summary");
    summary["isCompactSummary"] = json!(true);
    world.claude_writes(&[summary, prompt("later"), answer("re: later")]);
}

fn far_behind() -> Fake {
    let fake = Fake::paired();
    compacted_history(&fake);
    fake.tandem(&["sync"]);
    fake
}

fn lose_journal_and_repair(fake: &Fake) -> String {
    fs::remove_file(fake.home().join(".tandem/tandem.db")).unwrap();
    fake.tandem(&["doctor", "--repair"])
}

fn prompts_in_log(fake: &Fake) -> Vec<String> {
    let log = fake.json(&["log"]);
    let prompts = log.as_array().unwrap().iter().filter(|entry| entry["kind"] == "prompt");
    prompts.map(|entry| entry["text"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_side_that_is_far_behind_is_written_from_the_last_compaction_on() {
    let fake = far_behind();
    assert!(fake.native_file("codex").metadata().unwrap().len() < 20_000);
    let history = untagged(fake.history("codex"));
    assert!(history[0].ends_with("the summary"));
    assert!(history[1].contains("3 earlier turns") && history[1].contains("tandem log"));
    assert_eq!(history[2..], turns(&["later"]));
    assert_eq!(prompts_in_log(&fake), ["first", "second", "third", "later"]);
    assert!(!fake.tandem(&["log"]).contains(NOTICE));
    fake.tandem(&["doctor"]);
}

#[test]
fn a_side_that_is_only_a_little_behind_gets_everything_for_its_screen() {
    let fake = Fake::paired();
    fake.turn("claude", "summarised");
    let mut summary = prompt("the summary");
    summary["isCompactSummary"] = json!(true);
    fake.claude_writes(&[summary]);
    fake.tandem(&["sync"]);
    let rollout = fs::read_to_string(fake.native_file("codex")).unwrap();
    assert!(rollout.contains("re: summarised") && !rollout.contains(NOTICE));
}

#[test]
fn an_undo_to_before_the_compaction_brings_the_earlier_turns_to_that_side() {
    let fake = far_behind();
    fake.tandem(&["undo", "3", "--keep-files", "--yes"]);
    fake.tandem(&["sync"]);
    let history = untagged(fake.history("codex"));
    assert_eq!(history[0], "first");
    assert_eq!(history.len(), 2);
}

#[test]
fn a_rewind_to_before_the_compaction_does_too() {
    let fake = far_behind();
    let path = fake.native_file("claude");
    let second = records(&path).into_iter().find(|it| it["message"]["content"] == "second");
    append(
        &path,
        chained(second.unwrap()["parentUuid"].clone(), &[prompt("instead"), answer("so")]),
    );
    fake.tandem(&["sync"]);
    let history = untagged(fake.history("codex"));
    assert_eq!(history[0], "first");
    assert_eq!(history[2..], ["instead", "so"]);
}

/// Has Claude's side rebuilt, and leaves its old file as it was.
fn replace_claudes_side(fake: &Fake) {
    let old = fake.native_file("claude");
    let bytes = fs::read(&old).unwrap();
    fs::remove_file(&old).unwrap();
    fake.tandem(&["sync"]);
    assert_ne!(fake.native_file("claude"), old);
    fs::write(old, bytes).unwrap();
}

/// A pair in which Claude's file has tandem's marker before anything else happens.
fn marked() -> Fake {
    let fake = Fake::paired();
    fake.turn("codex", "opening");
    fake.tandem(&["sync"]);
    fake
}

#[test]
fn repair_finds_the_earlier_turns_in_a_replaced_native_session() {
    let fake = marked();
    compacted_history(&fake);
    fake.tandem(&["sync"]);
    replace_claudes_side(&fake);
    fake.turn("claude", "last");
    fake.tandem(&["sync"]);
    let before = fake.history("codex");
    let told = lose_journal_and_repair(&fake);
    assert!(!told.contains("only a"), "{told}");
    assert_eq!(prompts_in_log(&fake), ["opening", "first", "second", "third", "later", "last"]);
    assert_eq!(fake.history("codex"), before);
}

#[test]
fn repair_does_not_bring_back_a_rewound_turn_from_a_replaced_native_session() {
    let fake = marked();
    fake.turn("claude", "kept");
    fake.turn("claude", "undone");
    fake.tandem(&["sync"]);
    replace_claudes_side(&fake);
    fake.tandem(&["undo", "--keep-files", "--yes"]);
    replace_claudes_side(&fake);
    fake.turn("claude", "last");
    fake.tandem(&["sync"]);
    lose_journal_and_repair(&fake);
    assert_eq!(prompts_in_log(&fake), ["opening", "kept", "last"]);
    assert_eq!(untagged(fake.history("claude")), turns(&["opening", "kept", "last"]));
}

#[test]
fn repair_does_not_bring_back_a_rewound_turn_that_a_replaced_session_has_before_a_live_one() {
    let fake = marked();
    fake.turn("claude", "kept");
    fake.turn("claude", "undone");
    fake.tandem(&["sync"]);
    let path = fake.native_file("claude");
    let undone = records(&path).into_iter().find(|it| it["message"]["content"] == "undone");
    append(
        &path,
        chained(undone.unwrap()["parentUuid"].clone(), &[prompt("instead"), answer("so")]),
    );
    fake.turn("codex", "meanwhile");
    fake.tandem(&["sync"]);
    replace_claudes_side(&fake);
    let told = lose_journal_and_repair(&fake);
    let mut prompts = prompts_in_log(&fake);
    prompts.sort();
    assert_eq!(prompts, ["instead", "kept", "meanwhile", "opening"]);
    assert!(told.contains("1 turn found only in replaced ones"), "{told}");
}

/// Claude takes 20 turns, of which Codex gets the older ones only as a digest unless it has had each
/// `at_once`.
fn cut_in_codex(at_once: bool) -> Fake {
    let fake = marked();
    fake.configure("codex", "context_budget", 3000);
    for number in 1..=20 {
        fake.claude_writes(&[prompt(&format!("p{number}.")), answer(&"word ".repeat(400))]);
        if at_once {
            fake.tandem(&["sync"]);
        }
    }
    fake.tandem(&["sync"]);
    assert!(fake.history("codex")[0].contains("this digest"));
    fake
}

#[test]
fn repair_names_and_keeps_a_digest_that_is_all_there_is_of_some_turns() {
    let fake = cut_in_codex(false);
    fs::remove_file(fake.native_file("claude")).unwrap();
    let told = lose_journal_and_repair(&fake);
    assert!(told.contains("in 1 place, only a summary"), "{told}");
    let log = fake.tandem(&["log", "--json"]);
    let places = ["re: opening", "this digest", "p20."].map(|text| log.find(text).unwrap());
    assert!(places.is_sorted(), "{places:?}");
}

#[test]
fn repair_drops_a_digest_whose_turns_the_same_session_has() {
    let fake = cut_in_codex(true);
    fs::remove_file(fake.native_file("claude")).unwrap();
    let told = lose_journal_and_repair(&fake);
    assert!(!told.contains("only a summary"), "{told}");
    assert_eq!(prompts_in_log(&fake).len(), 21);
}

#[test]
fn repair_fills_the_turns_behind_digests_from_a_replaced_session() {
    let fake = cut_in_codex(false);
    fake.configure("claude", "context_budget", 3000);
    replace_claudes_side(&fake);
    let told = lose_journal_and_repair(&fake);
    assert!(!told.contains("only"), "{told}");
    assert_eq!(prompts_in_log(&fake).len(), 21);
    assert!(!fake.tandem(&["log", "--json"]).contains("this digest"));
}

#[test]
fn repair_takes_a_restatement_for_no_loss_of_turns() {
    let fake = marked();
    fake.configure("codex", "context_budget", 40_000);
    bulky_turns(&fake, 1..=20);
    fake.tandem(&["sync"]);
    fs::remove_file(fake.native_file("claude")).unwrap();
    let told = lose_journal_and_repair(&fake);
    assert!(!told.contains("only a summary"), "{told}");
    assert_eq!(prompts_in_log(&fake).len(), 21);
}

#[test]
fn repair_names_the_turns_of_which_only_a_summary_is_left() {
    let fake = far_behind();
    fs::remove_file(fake.native_file("claude")).unwrap();
    let told = lose_journal_and_repair(&fake);
    assert!(told.contains("only a summary of the earlier turns was left"), "{told}");
    assert_eq!(prompts_in_log(&fake), ["later"]);
}

#[test]
fn repair_prefers_a_full_copy_to_an_older_stub() {
    let fake = marked();
    bulky_turns(&fake, 1..=20);
    fake.tandem(&["switch", "--light"]);
    fs::remove_file(fake.native_file("claude")).unwrap();
    fake.tandem(&["sync"]);
    assert!(loaded_by_claude(&fake.native_file("claude")).len() > 80);
    let told = lose_journal_and_repair(&fake);
    assert!(!told.contains("only a"), "{told}");
    assert!(fake.tandem(&["log", "--turn", "2"]).contains("output-1. the and"));
}

#[test]
fn repair_names_the_results_of_which_only_a_stub_is_left() {
    let fake = Fake::paired();
    bulky_turns(&fake, 1..=20);
    fake.tandem(&["switch", "--light"]);
    fs::remove_file(fake.native_file("claude")).unwrap();
    let told = lose_journal_and_repair(&fake);
    assert!(told.contains("results only a stub was left"), "{told}");
    assert!(fake.tandem(&["log", "--turn", "1"]).contains("no longer available"));
}

on_both_versions!(both_screens_say_where_the_rest_is);

fn both_screens_say_where_the_rest_is(real: &Real) {
    real.tandem(&["new"]);
    real.run("claude", "opening");
    compacted_history(real);
    real.tandem(&["sync"]);
    fs::remove_file(real.native_file("claude")).unwrap();
    for harness in ["codex", "claude"] {
        real.tandem(&["switch", harness]);
        let terminal = real.terminal(&["resume"]);
        wait_for_tui(&terminal, harness);
        terminal.wait_for(NOTICE);
        let seen = real.say(&terminal, harness, &format!("go on in {harness}"));
        seen.assert_count("the summary above", 1);
        seen.assert_count("re: later", 1);
        seen.assert_count("word word", 0);
        crate::real::leave(&terminal, harness);
    }
    real.tandem(&["doctor"]);
}
