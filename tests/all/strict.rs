//! Histories for the strictest provider, and for small windows.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::fake::{Fake, answer, bash, call, prompt, records, result};
use crate::five_way::with_copilot_and_pi;
use crate::real::Real;
use crate::world::World;

const FILLER: &str = "No reply was given";

fn replace_in(path: &Path, old: &str, new: &str) {
    let text = fs::read_to_string(path).unwrap();
    assert!(text.contains(old), "{text}");
    fs::write(path, text.replace(old, new)).unwrap();
}

fn pis_models(world: &World) -> std::path::PathBuf {
    world.home().join(".pi/agent/models.json")
}

fn pi_on_chat_completions() -> Real {
    let real = Real::with(&["claude", "pi"]);
    replace_in(&pis_models(&real), "anthropic-messages", "openai-completions");
    real
}

fn opencode_on_chat_completions(version: &str) -> Real {
    let real = Real::with(&["claude", version]);
    let config = real.home().join(".config/opencode/opencode.json");
    replace_in(&config, "@ai-sdk/anthropic", "@ai-sdk/openai-compatible");
    real
}

fn note(text: &str) -> Value {
    let mut record = prompt(text);
    record["isMeta"] = json!(true);
    record
}

/// Each way in which a conversation departs from strict turns.
fn unruly_turns() -> Vec<Value> {
    let edit = json!({ "file_path": "/f", "old_string": "a", "new_string": "b" });
    vec![
        prompt("first prompt."),
        note("note beside the prompt."),
        answer("first remark."),
        answer("second remark."),
        bash("one"),
        result("one", "first result."),
        note("note between calls."),
        call("two", "Edit", edit),
        result("two", "edited"),
        call("three", "spawn_agent", json!({})),
        result("three", "second result."),
        prompt("prompt after a result."),
        answer("first answer."),
        answer("second answer."),
        prompt("unanswered prompt."),
        prompt("last prompt."),
        bash("four"),
        result("four", "last result."),
    ]
}

const SAID: [&str; 13] = [
    "first prompt.",
    "note beside the prompt.",
    "first remark.",
    "second remark.",
    "first result.",
    "note between calls.",
    "second result.",
    "prompt after a result.",
    "first answer.",
    "second answer.",
    "unanswered prompt.",
    "last prompt.",
    "last result.",
];

/// `run` fails if the model refuses a history.
fn a_strict_model_takes_every_history(real: &Real, name: &str) {
    fs::write(real.model.join("strict"), "").unwrap();
    let refusal = json!({ "error": { "type": "authentication_error", "message": "No." } });
    real.script("fail", &json!([[{ "status": 402, "body": refusal }]]));
    real.tandem(&["new"]);
    real.run(name, "own prompt");
    let session = real.native_id(name);
    real.claude_writes(&unruly_turns());
    real.failure(&["run", "--on", name, "#do:fail"]);

    let seen = real.run(name, "after its own failure");
    for text in SAID.into_iter().chain(["own prompt", "#do:fail", "The user moves this"]) {
        assert_eq!(seen.count(text), 1, "{text} in {:#?}", seen.history);
    }

    real.configure(name, "context_budget", 2000);
    let long = "word ".repeat(3000);
    real.claude_writes(&[prompt(&long), answer("long answer"), prompt("short"), answer("kept")]);
    let seen = real.run(name, "after a cut");
    seen.assert_count("this digest stands", 1);
    seen.assert_count("] kept", 1);

    assert_eq!(real.native_id(name), session, "it was rebuilt");
    assert!(!real.tandem(&["log"]).contains(FILLER));
    real.tandem(&["doctor"]);
}

#[test]
fn real_pi_sends_what_a_strict_model_takes() {
    a_strict_model_takes_every_history(&pi_on_chat_completions(), "pi");
}

#[test]
fn real_opencode_1_sends_what_a_strict_model_takes() {
    a_strict_model_takes_every_history(&opencode_on_chat_completions("opencode"), "opencode");
}

#[test]
fn real_opencode_2_sends_what_a_strict_model_takes() {
    a_strict_model_takes_every_history(&opencode_on_chat_completions("opencode2"), "opencode");
}

#[test]
fn real_copilot_sends_what_a_strict_model_takes() {
    let mut real = Real::with(&["claude", "copilot"]);
    real.set_variable("COPILOT_PROVIDER_TYPE", "openai");
    a_strict_model_takes_every_history(&real, "copilot");
}

#[test]
fn real_codex_on_a_local_model_sends_what_a_strict_model_takes() {
    let real = Real::with(&["claude", "codex"]);
    // Without the last three, Codex's own first request has two messages in a row in one role.
    let settings = "model = 'local'\ninclude_environment_context = false\n\
                    include_permissions_instructions = false\nskills.include_instructions = false\n\
                    approval_policy";
    replace_in(&real.home().join(".codex/config.toml"), "approval_policy", settings);
    a_strict_model_takes_every_history(&real, "codex");
}

#[test]
fn real_claude_on_a_local_model_sends_what_a_strict_model_takes() {
    let real = Real::with(&["claude"]);
    real.add_config("harnesses = ['claude', 'local']\n[profiles.local]\nharness = 'claude'\nargs = ['--model', 'local']");
    fs::write(real.model.join("strict"), "").unwrap();
    real.tandem(&["new"]);
    real.claude_writes(&unruly_turns());
    real.tandem(&["run", "--on", "local", "go on"]);
    let seen = real.last_request("claude");
    for text in SAID {
        seen.assert_count(text, 1);
    }
    assert!(!real.tandem(&["log"]).contains(FILLER));
}

/// The model refuses a call that names no namespace if its tool is declared in one.
#[test]
fn real_codex_goes_on_in_a_fork_after_a_call_in_a_namespace() {
    let real = Real::with(&["claude", "codex"]);
    let list = json!({ "tool": "list_agents", "namespace": "collaboration", "input": {} });
    real.script("agents", &json!([[list], [{ "text": "Listed." }]]));
    real.tandem(&["new"]);
    real.run("codex", "#do:agents");
    real.tandem(&["fork"]);
    assert_eq!(real.run("codex", "in the fork").calls(), ["past__list_agents"]);
}

/// A command that printed about 60 kB, or 30,000 tokens.
fn turn_with_logs() -> Vec<Value> {
    let line = |n: u64| {
        format!(
            "2026-03-14T09:41:{:02}.{:03}Z INFO GET /users/{} 200 {}ms\n",
            n % 60,
            n % 997,
            n * 7919,
            n % 89
        )
    };
    let logs: String = (0..1050).map(line).collect();
    vec![prompt("read the logs"), bash("logs"), result("logs", &logs), answer("all is well")]
}

fn set_pis_window(real: &Real, window: u64) {
    replace_in(
        &pis_models(real),
        r#""id":"pi""#,
        &format!(r#""id":"pi","contextWindow":{window}"#),
    );
    fs::write(real.model.join("window"), window.to_string()).unwrap();
}

#[test]
fn real_logs_are_cut_to_fit_a_small_window_with_room_for_an_answer() {
    for (window, has_tandems_tools) in [(32_768, true), (8192, false)] {
        let real = pi_on_chat_completions();
        set_pis_window(&real, window);
        real.tandem(&["new"]);
        real.claude_writes(&turn_with_logs());
        real.tandem(&["run", "--on", "pi", "go on"]);
        let seen = real.requests("pi").remove(0);
        assert_eq!(seen.count("read the logs"), 1, "{window}");
        assert_eq!(seen.count("all is well"), 1, "{window}");
        assert!(seen.body["max_completion_tokens"].as_u64().unwrap() >= 512, "{window}");
        assert_eq!(seen.body["tools"].to_string().contains("search_history"), has_tandems_tools);
        assert!(seen.body["tools"].to_string().contains("fetch_result"), "{window}");
    }
}

#[test]
fn real_a_tokenizer_that_needs_twice_the_estimate_is_learnt_from_its_counts() {
    let real = pi_on_chat_completions();
    set_pis_window(&real, 100_000);
    fs::write(real.model.join("tokenizer"), "200").unwrap();
    real.tandem(&["new"]);
    real.run("pi", "hello");
    real.claude_writes(&[prompt(&"word ".repeat(5000)), answer("read")]);
    assert_eq!(real.run("pi", "that fits").count("this digest stands"), 0);
    // By the estimate alone this would fit too.
    real.claude_writes(&[prompt(&"word ".repeat(50_000)), answer("read")]);
    assert_eq!(real.run("pi", "that does not").count("this digest stands"), 1);
}

fn with_pi() -> Fake {
    let fake = with_copilot_and_pi();
    fake.write_config("harnesses = ['claude', 'pi']");
    fake.tandem(&["new"]);
    fake
}

#[test]
fn a_window_that_its_harness_fills_alone_is_named_as_the_cause() {
    let fake = with_pi();
    fake.configure("pi", "args", toml_edit::Array::from_iter(["--model", "local/tiny"]));
    let models = json!({ "providers": { "local": { "models": [{ "id": "tiny", "contextWindow": 4096 }] } } });
    crate::world::append(&pis_models(&fake), models.to_string());
    fake.turn("claude", "hello");
    assert!(fake.failure(&["switch", "pi"]).contains("has a window of 4096 tokens"));
}

#[test]
fn a_remark_waits_for_its_call_while_the_turn_runs() {
    let fake = with_pi();
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("claude> ");
    let mut remark = answer("a remark");
    remark["message"]["stop_reason"] = json!("tool_use");
    for step in [vec![prompt("go"), remark], vec![bash("ls"), result("ls", "out")]] {
        fake.claude_writes(&step);
        fake.tandem(&["sync"]);
    }
    let entries = records(&fake.native_file("pi"));
    let replies = entries.iter().filter(|entry| entry["message"]["role"] == "assistant");
    let sizes: Vec<usize> =
        replies.map(|it| it["message"]["content"].as_array().unwrap().len()).collect();
    assert_eq!(sizes, [2]);
}
