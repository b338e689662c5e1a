//! Stubs in place of old bulky results: to fit a window, or for a light handover; and the price of each.

use std::fs;

use serde_json::{Value, json};

use crate::fake::{Fake, answer, call, prompt, records, result, untagged};
use crate::on_both_versions;
use crate::real::{MENU_KEY, Real, Request, Versions, wait_for_bar};
use crate::world::{World, wait_until};

const STUB: &str = "Left out here";

/// Turns in Claude whose results take about 3,000 tokens each.
pub fn bulky_turns(world: &World, numbers: impl Iterator<Item = usize>) {
    let turn = |number| {
        let id = format!("call{number}");
        [
            prompt(&format!("prompt-{number}.")),
            call(&id, "Bash", json!({ "command": format!("command-{number}.") })),
            result(&id, &format!("output-{number}.{}", " the and of to".repeat(800))),
            answer(&format!("answer-{number}.")),
        ]
    };
    world.claude_writes(&Vec::from_iter(numbers.flat_map(turn)));
}

fn count(history: &[String], text: &str) -> usize {
    history.iter().filter(|line| line.contains(text)).count()
}

/// The history has the prompt, the call and the answer of each turn once, and stubs for the oldest
/// results only. Returns how many stubs there are.
#[track_caller]
fn stubs_among(history: &[String], turns: usize) -> usize {
    let stubs = count(history, STUB);
    for number in 1..=turns {
        assert_eq!(count(history, &format!("prompt-{number}.")), 1, "prompt {number}");
        assert_eq!(count(history, &format!("answer-{number}.")), 1, "answer {number}");
        let outputs = count(history, &format!("output-{number}."));
        assert_eq!(outputs, usize::from(number > stubs), "result {number}, after {stubs} stubs");
    }
    assert_eq!(history.iter().filter(|line| line.starts_with("call ")).count(), turns);
    stubs
}

#[test]
fn a_history_over_the_budget_keeps_every_step_and_stubs_its_oldest_results() {
    let fake = Fake::paired();
    fake.configure("codex", "context_budget", 40_000);
    bulky_turns(&fake, 1..=20);
    let told = String::from_utf8(fake.try_tandem(&["switch"]).stderr).unwrap();
    let history = untagged(fake.history("codex"));
    let stubs = stubs_among(&history, 20);
    assert!((10..=16).contains(&stubs), "{stubs}");
    assert_eq!(history[0], "prompt-1.");
    assert!(told.contains(&format!("stubs for {stubs} bulky results")), "{told}");
}

#[test]
fn a_side_that_grows_over_its_budget_is_restated_with_stubs_and_rarely() {
    let fake = Fake::paired();
    fake.configure("codex", "context_budget", 40_000);
    for number in 1..=20 {
        bulky_turns(&fake, number..=number);
        fake.tandem(&["sync"]);
        stubs_among(&fake.history("codex"), number);
    }
    let rollout = fs::read_to_string(fake.native_file("codex")).unwrap();
    let rewritings = rollout.matches("\"compacted\"").count();
    assert!((1..=4).contains(&rewritings), "{rewritings}");
    fake.tandem(&["doctor"]);
}

#[test]
fn a_restatement_does_not_show_a_sides_own_turn_again() {
    let fake = Fake::paired();
    fake.configure("codex", "context_budget", 40_000);
    bulky_turns(&fake, 1..=8);
    fake.tandem(&["sync"]);
    bulky_turns(&fake, 9..=20);
    // Read now, so that these turns come before Codex's own.
    fake.tandem(&["status"]);
    fake.turn("codex", "own");
    let told = fake.tandem(&["sync"]);
    assert!(told.contains("codex received 12 turns"), "{told}");
    let history = fake.history("codex");
    assert!(stubs_among(&history, 20) > 0);
    assert_eq!(history[history.len() - 2..], ["own", "re: own"]);
    let shown = records(&fake.native_file("codex")).into_iter();
    let shown = shown.filter(|record| record["type"] == "event_msg");
    let shown = Vec::from_iter(shown.map(|record| record.to_string()));
    for text in ["re: own", "answer-1.", "answer-20."] {
        assert_eq!(count(&shown, text), 1, "{text}");
    }
    fake.tandem(&["doctor"]);
}

#[test]
fn what_the_user_wrote_in_a_result_never_becomes_a_stub() {
    let fake = Fake::paired();
    let reasons = " the and of to".repeat(800);
    let mut refusal = result("r", &format!("The user said:{reasons} refusal-end"));
    refusal["message"]["content"][0]["is_error"] = json!(true);
    fake.claude_writes(&[
        prompt("go"),
        call("q", "AskUserQuestion", json!({ "questions": [] })),
        result("q", &format!("{reasons} answer-end")),
        call("r", "Bash", json!({ "command": "rm table" })),
        refusal,
        answer("ok"),
    ]);
    bulky_turns(&fake, 1..=20);
    fake.tandem(&["switch", "--light"]);
    let history = fake.history("codex");
    for (text, times) in [("answer-end", 1), ("refusal-end", 1), ("output-1.", 0)] {
        assert_eq!(count(&history, text), times, "{text}");
    }
}

#[test]
fn the_choice_of_light_ends_when_the_session_goes_elsewhere() {
    let fake = Fake::paired();
    fake.turn("claude", "first");
    fake.tandem(&["switch", "codex", "--light"]);
    fake.tandem(&["switch", "claude"]);
    bulky_turns(&fake, 1..=20);
    fake.tandem(&["switch", "codex"]);
    assert_eq!(count(&fake.history("codex"), STUB), 0);
}

#[test]
fn a_resend_that_fails_is_not_called_a_rewind() {
    let fake = Fake::paired();
    fake.turn("codex", "own");
    fake.tandem(&["sync"]);
    bulky_turns(&fake, 1..=20);
    fake.tandem(&["sync"]);
    // The stand-in has no app server to revert a thread with.
    let told = String::from_utf8(fake.try_tandem(&["switch", "codex", "--light"]).stderr).unwrap();
    assert!(told.contains("did not take back") && !told.contains("rewound"), "{told}");
    assert!(stubs_among(&fake.history("codex"), 20) > 0);
}

#[test]
fn a_restated_history_starts_with_the_last_summary() {
    let fake = Fake::paired();
    fake.configure("codex", "context_budget", 40_000);
    fake.turn("claude", "summarised");
    let mut summary = prompt("the summary");
    summary["isCompactSummary"] = json!(true);
    fake.claude_writes(&[summary]);
    fake.tandem(&["sync"]);
    bulky_turns(&fake, 1..=20);
    fake.tandem(&["sync"]);
    let history = fake.history("codex");
    assert!(history[0].ends_with("the summary"), "{}", history[0]);
    assert_eq!(count(&history, "summarised"), 0);
    assert!(stubs_among(&history, 20) > 0);
}

#[test]
fn a_light_switch_gives_the_newest_part_in_full_whether_or_not_all_was_delivered() {
    for was_delivered in [false, true] {
        let fake = Fake::paired();
        bulky_turns(&fake, 1..=20);
        if was_delivered {
            fake.tandem(&["sync"]);
            assert_eq!(stubs_among(&fake.history("codex"), 20), 0);
        }
        fake.tandem(&["switch", "--light"]);
        let stubs = stubs_among(&fake.history("codex"), 20);
        assert!((10..=16).contains(&stubs), "{stubs}");
        fake.tandem(&["doctor"]);
    }
}

#[test]
fn entering_a_lightened_side_again_rewrites_nothing() {
    let fake = Fake::paired();
    fake.write_config("handover = 'light'");
    bulky_turns(&fake, 1..=20);
    fake.tandem(&["sync"]);
    fake.tandem(&["switch"]);
    let rollout = fs::read(fake.native_file("codex")).unwrap();
    fake.tandem(&["switch", "codex"]);
    assert!(fs::read(fake.native_file("codex")).unwrap() == rollout);
}

#[test]
fn full_overrules_the_configuration_until_the_side_has_taken_its_turn() {
    let fake = Fake::paired();
    fake.write_config("handover = 'light'");
    bulky_turns(&fake, 1..=20);
    fake.tandem(&["switch", "--full"]);
    fake.tandem(&["resume"]);
    assert_eq!(stubs_among(&fake.history("codex"), 20), 0);
    fake.turn("codex", "own");
    fake.turn("claude", "later");
    fake.tandem(&["switch", "codex"]);
    assert!(stubs_among(&fake.history("codex"), 20) > 0);
}

/// Claude answers, and has counted `tokens`. Its cache is warm if that was just now.
fn claude_answers(fake: &Fake, tokens: u64, minutes_ago: i64) {
    let mut reply = answer("re: own");
    reply["message"]["usage"] = json!({ "input_tokens": tokens });
    let at = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(minutes_ago);
    reply["timestamp"] = json!(at.to_string());
    fake.claude_writes(&[prompt("own"), reply]);
    fake.tandem(&["sync"]);
}

#[test]
fn a_light_handover_rewrites_a_sides_own_history_only_once_its_cache_is_cold() {
    let brief = "[claude]\nargs = ['--settings', '{\"promptCacheTtl\":\"5m\"}']";
    for (minutes_ago, config, is_rewritten) in [(30, "", false), (90, "", true), (30, brief, true)]
    {
        let fake = Fake::paired();
        fake.write_config(config);
        bulky_turns(&fake, 1..=20);
        claude_answers(&fake, 95_000, minutes_ago);
        fake.turn("codex", "short");
        fake.tandem(&["switch", "claude", "--light"]);
        let stubs = stubs_among(&fake.history("claude"), 20);
        assert_eq!(stubs > 0, is_rewritten, "after {minutes_ago} minutes");
        fake.tandem(&["doctor"]);
    }
}

fn uncached(world: &World, harness: &str, field: &str) -> u64 {
    world.side(harness, &format!("uncached_tokens{field}")).as_u64().unwrap()
}

#[test]
fn status_has_the_price_of_each_side_in_full_and_light() {
    let fake = Fake::paired();
    bulky_turns(&fake, 1..=20);
    claude_answers(&fake, 95_000, 1);
    let full = uncached(&fake, "codex", "_full");
    let light = uncached(&fake, "codex", "_light");
    assert!((55_000..80_000).contains(&full), "{full}");
    assert!((25_000..42_000).contains(&light), "{light}");
    assert_eq!(uncached(&fake, "codex", ""), full);
    assert_eq!(uncached(&fake, "claude", ""), 0);
    assert!(fake.tandem(&["status"]).contains("tokens in full, ~"));
    fake.tandem(&["switch", "--light"]);
    assert!(uncached(&fake, "codex", "").abs_diff(light) < 2000);
}

/// Claude has `tokens` in its cache, nearly all of them old results, and Codex has taken a short turn.
fn long_cached_history(tokens: u64) -> Fake {
    let fake = Fake::paired();
    fake.write_config("[claude]\nargs = ['--model', 'opus[1m]']");
    let output = " the and of to".repeat(8000);
    let step = |number| {
        let id = format!("huge{number}");
        [call(&id, "Bash", json!({ "command": "ls" })), result(&id, &output)]
    };
    let steps = (0..tokens / 32_000).flat_map(step);
    fake.claude_writes(&Vec::from_iter(std::iter::once(prompt("go")).chain(steps)));
    bulky_turns(&fake, 1..=8);
    claude_answers(&fake, tokens, 1);
    fake.turn("codex", "short");
    fake
}

#[test]
fn the_light_price_is_what_the_handover_does_even_if_that_is_the_higher_one() {
    let fake = long_cached_history(850_000);
    let light = uncached(&fake, "claude", "_light");
    assert!(uncached(&fake, "claude", "_full") < 1000 && light > 15_000, "{light}");
    fake.tandem(&["switch", "claude", "--light"]);
    assert!(count(&fake.history("claude"), STUB) > 20);
}

#[test]
fn a_cache_is_kept_if_writing_a_new_one_would_cost_more_than_reading_it() {
    let fake = long_cached_history(380_000);
    fake.tandem(&["switch", "claude", "--light"]);
    assert_eq!(count(&fake.history("claude"), STUB), 0);
}

#[test]
fn claudes_price_is_its_whole_history_once_more_has_followed_than_its_provider_looks_back() {
    let fake = Fake::paired();
    claude_answers(&fake, 95_000, 1);
    fake.turn("codex", "one");
    assert!(uncached(&fake, "claude", "") < 1000);
    (0..10).for_each(|_| fake.turn("codex", "more"));
    assert!(uncached(&fake, "claude", "") > 70_000);
}

#[test]
fn the_bar_shows_both_prices_and_the_menu_hands_over_lightly() {
    let fake = Fake::paired();
    bulky_turns(&fake, 1..=20);
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("claude>");
    wait_for_bar(&terminal, ", light ~");
    terminal.send(MENU_KEY);
    wait_for_bar(&terminal, "h light handover  ~");
    terminal.send("h");
    wait_for_bar(&terminal, "hand over light to");
    terminal.send("2");
    terminal.wait_for("codex>");
    let stubs = stubs_among(&fake.history("codex"), 20);
    wait_for_bar(&terminal, &format!("light: {stubs} results are stubs"));
}

#[test]
fn the_menu_keeps_its_prices_at_80_columns() {
    let fake = Fake::paired();
    fake.turn("codex", "earlier");
    fake.tandem(&["sync"]);
    bulky_turns(&fake, 1..=20);
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("claude>");
    terminal.resize(24, 80);
    wait_for_bar(&terminal, "● claude");
    terminal.send(MENU_KEY);
    for text in ["2 codex  ~", "l last", "h light  ~", "r review"] {
        wait_for_bar(&terminal, text);
    }
}

#[test]
fn switch_light_reaches_the_tandem_in_another_terminal() {
    let fake = Fake::paired();
    bulky_turns(&fake, 1..=20);
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("claude>");
    wait_until("codex has it all", || fake.history("codex").len() == 80);
    fake.tandem(&["switch", "--light"]);
    terminal.wait_for("codex>");
    assert!(stubs_among(&fake.history("codex"), 20) > 0);
}

/// The model's history as lines, in the form that [`stubs_among`] takes.
fn lines_of(request: &Request) -> Vec<String> {
    let line = |step: &Value| match step["kind"].as_str() {
        Some("call") => format!("call {step}"),
        _ => step.to_string(),
    };
    request.history.iter().map(line).collect()
}

/// `harness` takes a turn, Claude's bulky turns reach it in full, and it is then entered lightly.
/// Returns its requests before and after.
fn return_lightly(real: &Real, harness: &str) -> (Request, Request) {
    real.tandem(&["new"]);
    let before = real.run(harness, "its own turn");
    bulky_turns(real, 1..=20);
    real.tandem(&["sync"]);
    real.tandem(&["switch", harness, "--light"]);
    let after = real.run(harness, "back again");
    assert!(stubs_among(&lines_of(&after), 20) >= 10);
    real.tandem(&["doctor"]);
    (before, after)
}

#[track_caller]
fn assert_is_prefix(before: &Request, after: &Request) {
    assert_eq!(before.history, after.history[..before.history.len()]);
    assert_eq!(before.body["prompt_cache_key"], after.body["prompt_cache_key"]);
}

/// A light handover must not pass for a rewind to a reader that has only the native sessions.
fn assert_all_is_recovered(world: &World, last_bulky: &str) {
    fs::remove_file(world.home().join(".tandem/tandem.db")).unwrap();
    world.try_tandem(&["doctor", "--repair"]);
    let log = world.tandem(&["log", "--json"]);
    assert!(log.contains(last_bulky) && !log.contains(STUB));
}

on_both_versions!(
    a_light_return_to_codex_keeps_its_last_request,
    a_light_return_to_claude_keeps_its_last_request
);

fn a_light_return_to_codex_keeps_its_last_request(real: &Real) {
    let (before, after) = return_lightly(real, "codex");
    assert_is_prefix(&before, &after);
    assert_all_is_recovered(real, "answer-20.");
}

fn a_light_return_to_claude_keeps_its_last_request(real: &Real) {
    let run = |number| json!({ "tool": "exec_command", "input": { "cmd": format!("seq {number}000 {number}999") } });
    let calls = Vec::from_iter((11..=22).map(run));
    real.script("count", &json!([calls, [{ "text": "all counted" }]]));
    real.tandem(&["new"]);
    let before = real.run("claude", "its own turn");
    real.run("codex", "#do:count");
    real.tandem(&["switch", "claude", "--light"]);
    let after = real.run("claude", "back again");
    assert!(after.count(STUB) > 2, "{}", after.count(STUB));
    assert_eq!(after.calls().len(), 12);
    after.assert_count("11500", 0);
    after.assert_count("22500", 1);
    after.assert_count("all counted", 1);
    assert_is_prefix(&before, &after);
    // The oldest Claude names its model differently in its system prompt once it has resumed.
    if real.versions == Versions::Newest {
        assert!(after.usage.cache_read * 100 >= before.usage.input * 95, "{:?}", after.usage);
    }
    real.tandem(&["doctor"]);
    assert_all_is_recovered(real, "all counted");
}

#[test]
fn real_a_light_return_to_pi_keeps_its_last_request() {
    let real = Real::with(&["claude", "pi"]);
    let (before, after) = return_lightly(&real, "pi");
    assert_is_prefix(&before, &after);
    assert_all_is_recovered(&real, "answer-20.");
}

#[test]
fn real_opencode_and_copilot_are_restated_for_a_light_return() {
    for (set, harness) in [("opencode2", "opencode"), ("copilot", "copilot")] {
        let (_, after) = return_lightly(&Real::with(&["claude", set]), harness);
        after.assert_count("with stubs in place of old bulky results", 1);
    }
}
