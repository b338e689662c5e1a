//! Compactions and the context budget.

use serde_json::json;

use crate::fake::{Fake, answer, bash, call, prompt, result, turns, untagged};

fn tokens(history: &[String]) -> usize {
    history.iter().map(String::len).sum::<usize>() / 4
}

fn long_turn(fake: &Fake, number: usize, output_bytes: usize) {
    let id = format!("call{number}");
    let output = format!("output-{number} {}", "x".repeat(output_bytes));
    fake.claude_writes(&[
        prompt(&format!("prompt-{number}.")),
        bash(&id),
        result(&id, &output),
        answer(&format!("answer-{number}.")),
    ]);
}

#[test]
fn a_history_over_the_budget_becomes_a_digest_and_its_newest_turns() {
    let fake = Fake::paired();
    fake.configure("codex", "context_budget", 20_000);
    let todos = json!({ "todos": [{ "content": "the open step", "status": "pending" }] });
    fake.claude_writes(&[
        prompt("the opening request"),
        call("w", "Write", json!({ "file_path": "/changed.rs", "content": "" })),
        result("w", "ok"),
        call("t", "TodoWrite", todos),
        result("t", "ok"),
    ]);
    (1..=20).for_each(|number| long_turn(&fake, number, 8000));
    let told = String::from_utf8(fake.try_tandem(&["switch"]).stderr).unwrap();
    assert!(told.contains("19 older turns became a digest"), "{told}");

    let history = untagged(fake.history("codex"));
    let digest = &history[0];
    for part in [
        "the opening request",
        "prompt-1.",
        "answer-18.",
        "/changed.rs",
        "the open step",
        "tandem log",
    ] {
        assert!(digest.contains(part), "{part} is not in {digest}");
    }
    assert!(!digest.contains("output-") && !digest.contains("prompt-19."));
    assert_eq!(
        (&*history[1], history[3].len(), history.len()),
        ("prompt-19.", "result output-19 ".len() + 8000, 9)
    );
    assert!(fake.tandem(&["log", "--turn", "2"]).contains("output-1 xxx"));
}

#[test]
fn cuts_are_rare_and_the_window_is_never_passed() {
    let fake = Fake::paired();
    fake.configure("codex", "context_budget", 20_000);
    for number in 1..=24 {
        long_turn(&fake, number, 8000);
        fake.tandem(&["sync"]);
        let history = fake.history("codex");
        assert!(tokens(&history) <= 20_000);
        assert_eq!(
            history.iter().filter(|line| line.contains(&format!("prompt-{number}."))).count(),
            1
        );
    }
    let cuts = std::fs::read_to_string(fake.native_file("codex"))
        .unwrap()
        .matches("\"compacted\"")
        .count();
    assert!((2..=3).contains(&cuts), "{cuts}");
    fake.tandem(&["doctor"]);
}

#[test]
fn one_turn_that_is_too_big_alone_is_shortened_and_says_so() {
    let fake = Fake::paired();
    fake.configure("codex", "context_budget", 10_000);
    let steps = (0..300)
        .flat_map(|n| [bash(&format!("c{n}")), result(&format!("c{n}"), &"x".repeat(3000))]);
    fake.claude_writes(
        &[vec![prompt("the request")], steps.collect(), vec![answer("the end")]].concat(),
    );
    fake.tandem(&["sync"]);
    let history = untagged(fake.history("codex"));
    assert!(tokens(&history) < 6000);
    assert_eq!((&*history[1], &**history.last().unwrap()), ("the request", "the end"));
    assert!(history[2].contains("steps of this turn are left out"));
}

#[test]
fn a_small_delivery_onto_a_harnesss_own_long_history_cuts_nothing() {
    let fake = Fake::paired();
    fake.configure("claude", "context_budget", 10_000);
    long_turn(&fake, 1, 80_000);
    fake.tandem(&["sync"]);
    fake.turn("codex", "small");
    fake.tandem(&["sync"]);
    assert_eq!(fake.history("claude").len(), 6);
}

#[test]
fn an_unreadable_summary_becomes_a_note_and_the_history_stays() {
    let fake = Fake::paired();
    fake.turn("codex", "one");
    let history = json!([{ "type": "compaction", "encrypted_content": "opaque" }]);
    fake.codex_writes(&[("compacted", json!({ "message": "", "replacement_history": history }))]);
    fake.tandem(&["sync"]);
    let history = untagged(fake.history("claude"));
    assert_eq!(history[..2], turns(&["one"]));
    assert!(history[2].starts_with("[tandem] Codex compacted"));
}

#[test]
fn a_mirrored_summary_spares_the_turns_that_its_author_never_saw() {
    let fake = Fake::paired();
    fake.turn("claude", "summarised");
    fake.tandem(&["sync"]);
    fake.turn("codex", "unseen");
    let mut summary = prompt("the summary");
    summary["isCompactSummary"] = json!(true);
    fake.claude_writes(&[summary]);
    fake.tandem(&["sync"]);
    assert_eq!(untagged(fake.history("codex")), ["the summary", "unseen", "re: unseen"]);
}
