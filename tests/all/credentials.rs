//! A credential stays with the participant that saw it.

use std::fs;

use serde_json::{Value, json};

use crate::fake::{Fake, answer, call, chained, prompt, result};
use crate::mcp_client::Client;
use crate::real::{Real, Request};
use crate::world::{TANDEM, append, stdout_of, token};

/// A session in which Claude has seen a token, in a prompt and in its answer.
fn with_a_token_in_claudes_turn() -> Fake {
    let fake = Fake::paired();
    fake.turn("claude", &format!("use {}", token()));
    fake.tandem(&["sync"]);
    fake
}

fn has_token(fake: &Fake, harness: &str) -> bool {
    fake.history(harness).concat().contains(&token())
}

/// Whether the command prints the token for a caller that has this variable.
fn prints_token(fake: &Fake, variable: &str, value: &str, args: &[&str]) -> bool {
    stdout_of(fake.command(TANDEM, args).env(variable, value).output().unwrap()).contains(&token())
}

#[test]
fn another_participant_gets_a_mask_for_a_credential() {
    let fake = with_a_token_in_claudes_turn();
    assert_eq!(fake.json(&["status"])["withheld"], 2);
    assert!(fake.history("codex").concat().contains("use [tandem: GitHub token withheld]"));
}

#[test]
fn a_rebuild_returns_a_credential_only_to_its_participant() {
    let fake = with_a_token_in_claudes_turn();
    for name in ["codex", "claude"] {
        fs::remove_file(fake.native_file(name)).unwrap();
        fake.tandem(&["doctor", "--repair"]);
    }
    assert!(has_token(&fake, "claude"));
    assert!(!has_token(&fake, "codex"));
}

#[test]
fn the_log_hides_a_credential_only_from_other_participants() {
    let fake = with_a_token_in_claudes_turn();
    for args in [&["log"][..], &["log", "--json"], &["log", "--grep", "ghp_"]] {
        assert!(prints_token(&fake, "USER", "user", args), "{args:?}");
        assert!(prints_token(&fake, "CLAUDECODE", "1", args), "{args:?}");
        assert!(!prints_token(&fake, "CODEX_THREAD_ID", "1", args), "{args:?}");
        assert!(!prints_token(&fake, "TANDEM_PARTICIPANT", "codex", args), "{args:?}");
    }
}

#[test]
fn a_title_is_masked_only_for_other_participants() {
    let fake = with_a_token_in_claudes_turn();
    for args in [&["sessions"][..], &["status", "--json"]] {
        assert!(!prints_token(&fake, "TANDEM_PARTICIPANT", "codex", args), "{args:?}");
    }
    assert!(!fake.tandem(&["sessions"]).contains("withheld"));
}

#[test]
fn search_history_masks_a_credential() {
    let fake = with_a_token_in_claudes_turn();
    let found =
        Client::of(&fake).call("search_history", json!({ "query": "use" })).unwrap().to_string();
    assert!(found.contains("withheld"), "{found}");
    assert!(!found.contains(&token()), "{found}");
}

#[test]
fn masking_can_be_turned_off() {
    let fake = with_a_token_in_claudes_turn();
    fake.write_config("redact = false");
    fake.turn("claude", &token());
    fake.tandem(&["sync"]);
    assert!(has_token(&fake, "codex"));
}

#[test]
fn the_secrets_of_a_profiles_env_are_masked_and_its_other_values_are_not() {
    let fake = Fake::paired();
    fake.write_config(
        "[profiles.api]\nharness = 'claude'\n\
         env = { ANTHROPIC_AUTH_TOKEN = 'correct-horse', ANTHROPIC_BASE_URL = 'https://gateway.example' }",
    );
    fake.turn("claude", "send correct-horse to https://gateway.example");
    fake.tandem(&["sync"]);
    let seen = fake.history("codex").concat();
    let expected = "send [tandem: configured secret withheld] to https://gateway.example";
    assert!(seen.contains(expected) && !seen.contains("correct-horse"), "{seen}");
}

const MASKED_LINE: &str = "KEY=[tandem: API key withheld]";

/// A turn of Claude's with one call.
fn turn_with(tool: &str, input: Value) -> Vec<Value> {
    let id = uuid::Uuid::new_v4().to_string();
    vec![prompt("go"), call(&id, tool, input), result(&id, "ok"), answer("done")]
}

fn turn_that_writes_a_mask() -> Vec<Value> {
    turn_with("Write", json!({ "file_path": "/app/.env", "content": MASKED_LINE }))
}

/// The warnings about masks that a command prints. It must succeed.
fn mask_warnings(fake: &Fake, args: &[&str]) -> Vec<String> {
    let output = fake.try_tandem(args);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{said}");
    said.lines().filter(|line| line.contains("written a mask")).map(str::to_owned).collect()
}

#[test]
fn the_user_is_warned_of_each_way_to_write_a_mask_into_a_file() {
    let fake = Fake::paired();
    let edit = json!({ "file_path": "/app/.env", "old_string": "KEY=", "new_string": MASKED_LINE });
    let command = json!({ "command": format!("echo '{MASKED_LINE}' >> /app/.env") });
    for turn in [turn_that_writes_a_mask(), turn_with("Edit", edit), turn_with("Bash", command)] {
        fake.claude_writes(&turn);
        let warnings = mask_warnings(&fake, &["sync"]);
        assert_eq!(warnings.len(), 1, "{turn:?}");
        assert!(warnings[0].contains("claude has written a mask into /app/.env"), "{warnings:?}");
    }
}

#[test]
fn the_warning_comes_once_whichever_command_has_read_the_call() {
    let fake = Fake::paired();
    fake.claude_writes(&turn_that_writes_a_mask());
    fake.tandem(&["status"]);
    assert_eq!(mask_warnings(&fake, &["switch"]).len(), 1);
    assert_eq!(mask_warnings(&fake, &["sync"]), [""; 0]);
}

#[test]
fn a_call_that_leaves_no_mask_in_a_file_gets_no_warning() {
    let fake = Fake::paired();
    let mut failed = turn_that_writes_a_mask();
    failed[2]["message"]["content"][0]["is_error"] = json!(true);
    let removal =
        json!({ "file_path": "/app/.env", "old_string": MASKED_LINE, "new_string": "A=" });
    let search = json!({ "command": format!("grep -F '{MASKED_LINE}' .env") });
    fake.claude_writes(&[failed, turn_with("Edit", removal), turn_with("Bash", search)].concat());
    assert_eq!(mask_warnings(&fake, &["sync"]), [""; 0]);
}

#[test]
fn imported_history_gets_no_warning() {
    let fake = Fake::paired();
    let id = uuid::Uuid::new_v4().to_string();
    let file = fake.native_file("claude").with_file_name(format!("{id}.jsonl"));
    append(&file, chained(Value::Null, &turn_that_writes_a_mask()));
    assert_eq!(mask_warnings(&fake, &["import", &id]), [""; 0]);
    assert_eq!(mask_warnings(&fake, &["sync"]), [""; 0]);
}

#[test]
fn real_no_route_between_participants_carries_a_credential() {
    let real = Real::with(&["claude", "codex"]);
    append(&real.project.join(".env"), "KEY=\n");
    real.commit_all(&real.project);
    append(&real.project.join(".env"), format!("IN_DIFF={}\n", token()));
    append(&real.project.join("CLAUDE.md"), format!("IN_RULES={}\n", token()));
    let call = |command: String| json!({ "tool": "Bash", "input": { "command": command } });
    let calls = json!([call("cat .env".into()), call(format!("true IN_CALL={}", token()))]);
    let question = json!({ "prompt": format!("IN_QUESTION={}", token()) });
    let ask = json!([{ "tool": "mcp__tandem__ask_codex", "input": question }]);
    real.script("leak", &json!([calls, ask, [{ "text": format!("IN_ANSWER={}", token()) }]]));
    real.configure("mcp", "approve", true);
    real.tandem(&["new"]);
    real.run("claude", "#do:leak");
    real.tandem(&["review", "--on", "codex"]);
    real.run("codex", "go on");
    let body = |request: &Request| request.body.to_string();
    let seen: String = real.requests("codex").iter().map(body).collect();
    for route in ["DIFF", "RULES", "CALL", "QUESTION", "ANSWER"] {
        assert!(seen.contains(&format!("IN_{route}=[tandem: GitHub token withheld]")), "{route}");
    }
    assert!(seen.contains("never write the mask") && !seen.contains(&token()));
    assert!(body(&real.run("claude", "and you")).contains(&format!("IN_CALL={}", token())));
}
