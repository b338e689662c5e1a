//! A credential stays with the participant that saw it.

use std::fs;

use serde_json::json;

use crate::fake::Fake;
use crate::mcp_client::Client;
use crate::real::{Real, Request};
use crate::world::{TANDEM, append, stdout_of, token};

#[test]
fn only_its_participant_and_the_user_get_a_credential_back() {
    let fake = Fake::paired();
    fake.turn("claude", &format!("use {}", token()));
    fake.tandem(&["sync"]);
    assert_eq!(fake.json(&["status"])["withheld"], 2);
    let has_token = |name| fake.history(name).concat().contains(&token());
    assert!(fake.history("codex").concat().contains("use [tandem: GitHub token withheld]"));
    for name in ["codex", "claude"] {
        fs::remove_file(fake.native_file(name)).unwrap();
        fake.tandem(&["doctor", "--repair"]);
    }
    assert_eq!(["claude", "codex"].map(has_token), [true, false]);

    let prints_it = |variable: (&str, &str), args: &[&str]| {
        stdout_of(fake.command(TANDEM, args).envs([variable]).output().unwrap()).contains(&token())
    };
    let readers = [
        ("USER", "user"),
        ("CLAUDECODE", "1"),
        ("CODEX_THREAD_ID", "1"),
        ("TANDEM_PARTICIPANT", "codex"),
    ];
    for args in [&["log"][..], &["log", "--json"], &["log", "--grep", "ghp_"]] {
        assert_eq!(readers.map(|it| prints_it(it, args)), [true, true, false, false], "{args:?}");
    }
    for args in [&["sessions"][..], &["status", "--json"]] {
        assert!(!prints_it(readers[3], args), "{args:?}");
    }
    assert!(!fake.tandem(&["sessions"]).contains("withheld"));
    let found =
        Client::of(&fake).call("search_history", json!({ "query": "use" })).unwrap().to_string();
    assert!(found.contains("withheld") && !found.contains(&token()), "{found}");

    fake.write_config("redact = false");
    fake.turn("claude", &token());
    fake.tandem(&["sync"]);
    assert!(has_token("codex"));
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
