//! What the real harnesses find in the scripted model's prompt cache.

use std::fs;

use serde_json::json;

use crate::fake::{Fake, answer, bash, prompt, records, result};
use crate::long_session::{self, USUAL_TURNS, parallel_commands};
use crate::mcp_client::Client;
use crate::real::{Real, Request, Versions};
use crate::world::stdout_of;

fn with_history(turns: usize) -> Real {
    add_history(Real::start(Versions::Newest), turns)
}

/// Adds a session of Claude's with so many turns, and a change to review.
fn add_history(real: Real, turns: usize) -> Real {
    fs::write(real.project.join("file.txt"), "before\n").unwrap();
    real.commit_all(&real.project);
    fs::write(real.project.join("file.txt"), "after\n").unwrap();
    real.tandem(&["import", long_session::write(&real, turns).to_str().unwrap()]);
    real
}

fn has_parallel_calls(request: &Request) -> bool {
    let kinds = request.history.iter().map(|step| step["kind"].as_str().unwrap());
    Vec::from_iter(kinds).join(" ").contains("call call result result")
}

#[track_caller]
fn assert_mostly_cached(request: &Request) {
    assert!(request.usage.uncached() * 10 <= request.usage.input, "{:?}", request.usage);
}

#[test]
fn real_a_second_review_by_claude_is_cached_after_more_work_than_its_provider_looks_back() {
    let real = with_history(USUAL_TURNS);
    let review = || {
        let output = real.on_subscription(&["review", "--on", "claude"]).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr).into_owned();
        stdout_of(output);
        said
    };
    review();
    let call = json!([{ "tool": "Read", "input": { "file_path": real.project.join("file.txt") } }]);
    real.script("steps", &json!(vec![call; 12]));
    real.run("claude", "#do:steps");
    let said = review();
    assert_mostly_cached(&real.last_request("claude"));
    assert!(said.contains("claude used ") && said.contains(" cached) and 20 output"), "{said}");
}

#[test]
fn real_later_questions_to_codex_are_cached_and_know_nothing_of_the_first() {
    let real = with_history(3);
    let id = real.json(&["status"])["id"].take();
    let question = |prompt: &str| json!({ "prompt": prompt, "session_id": id });
    let mut client = Client::of(&real);
    client.call("ask_codex", question("the first question")).unwrap();
    let calls = ["second", "third"].map(|prompt| client.begin("ask_codex", question(prompt)));
    let replies = calls.map(|call| client.outcome(call).unwrap());
    let requests = real.requests("codex");
    assert_eq!(requests.len(), 3);
    for request in &requests[1..] {
        assert_mostly_cached(request);
        assert_eq!(request.body["prompt_cache_key"], requests[0].body["prompt_cache_key"]);
        request.assert_count("the first question", 0);
        request.assert_count("REPLY-", 0);
    }
    assert!(replies[0]["tokens"]["cached_input"].as_u64() > Some(0), "{replies:?}");
}

#[test]
fn real_a_review_goes_on_without_a_breakpoint_that_the_provider_refuses() {
    let real = with_history(1);
    real.refuse_histories_with(r#"is done.","cache_control""#, "invalid", "Too many breakpoints");
    let review = real.json(&["review", "--on", "claude"]);
    assert!(review["answer"].as_str().unwrap().starts_with("REPLY-"), "{review}");
    assert!(real.requests("claude").len() > 1, "the first request is refused");
}

#[test]
fn real_a_return_finds_the_last_request_cached_after_parallel_calls() {
    let real = with_history(2);
    real.script("parts", &parallel_commands(12));
    let claudes_last = real.run("claude", "warm up");
    let codexs_last = real.run("codex", "#do:parts");
    assert!(has_parallel_calls(&codexs_last));
    for (harness, last) in [("claude", claudes_last), ("codex", codexs_last)] {
        let back = real.run(harness, "back again");
        assert!(back.history.starts_with(&last.history), "{harness}");
        assert!(back.usage.cache_read * 100 >= last.usage.input * 95, "{harness} {:?}", back.usage);
        assert!(back.count("part-11") > 0, "{harness}");
    }
}

#[test]
fn real_a_second_review_by_copilot_is_cached_and_joins_the_conversation_too() {
    let mut real = add_history(Real::with(&["claude", "copilot"]), 2);
    real.set_variable("COPILOT_PROVIDER_TYPE", "openai");
    for _ in 0..2 {
        real.tandem(&["review", "--on", "copilot"]);
    }
    let second = real.last_request("copilot");
    assert_mostly_cached(&second);
    assert!(has_parallel_calls(&second));
    assert_eq!(real.tandem(&["log"]).matches("asks for a review").count(), 2);
}

#[test]
fn parallel_calls_stay_together_when_a_sync_comes_between_their_results() {
    let fake = Fake::paired();
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("claude> ");
    let start = vec![prompt("go"), bash("a"), bash("b"), result("a", "one")];
    for step in [start, vec![result("b", "two")], vec![answer("done")]] {
        fake.claude_writes(&step);
        fake.tandem(&["sync"]);
    }
    let lines = records(&fake.native_file("codex"));
    let kinds = lines.iter().filter_map(|line| line["payload"]["type"].as_str());
    let calls = Vec::from_iter(kinds.filter(|kind| kind.starts_with("function_call")));
    let expected =
        ["function_call", "function_call", "function_call_output", "function_call_output"];
    assert_eq!(calls, expected);
}
