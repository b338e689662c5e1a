//! `tandem mcp`, with stand-ins for the colleagues.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::fake::Fake;
use crate::mcp_client::Client;
use crate::world::{TANDEM, wait_until};

/// Has the stand-in for Claude run this for a headless turn.
fn claude_does(fake: &Fake, script: &str) {
    fs::write(fake.home().join("claude.turn"), script).unwrap();
}

#[test]
fn the_server_agrees_on_a_protocol_version_that_it_knows() {
    let fake = Fake::new();
    for (asked, agreed) in
        [("2024-11-05", "2024-11-05"), ("2025-06-18", "2025-06-18"), ("1999-01-01", "2025-11-25")]
    {
        let mut client = Client::start(fake.command(TANDEM, &["mcp"]));
        assert_eq!(client.initialize(asked)["protocolVersion"], agreed);
        assert!(client.finish().contains("by-hand 1.2"), "the server did not name its client");
    }
}

#[test]
fn the_server_answers_a_ping_after_malformed_lines() {
    let fake = Fake::new();
    for version in ["2024-11-05", "2025-06-18", "1999-01-01"] {
        let mut client = Client::start(fake.command(TANDEM, &["mcp"]));
        client.write(b"hello");
        client.initialize(version);
        for line in
            [&b"{\"jsonrpc\":"[..], b"[]", b"", b"\xff\xfe", b"{\"jsonrpc\":\"2.0\",\"id\":{}}"]
        {
            client.write(line);
        }
        let id = client.request("ping", json!({}));
        assert_eq!(client.response(id)["result"], json!({}), "{version}");
        client.finish();
    }
}

#[test]
fn wrong_calls_are_errors_that_name_the_cause() {
    let fake = Fake::new();
    let mut client = Client::of(&fake);
    let id = client.request("tools/list", json!({}));
    let tools = client.response(id)["result"]["tools"].take();
    let ask = tools.as_array().unwrap().iter().find(|tool| tool["name"] == "ask_codex").unwrap();
    assert_eq!(ask["inputSchema"]["required"], json!(["prompt"]));
    assert!(!tools.to_string().contains("$ref"));
    let id = client.begin("ask_nobody", json!({}));
    assert_eq!(client.response(id)["error"]["code"], -32602);

    fs::remove_file(fake.home().join("bin/codex")).unwrap();
    claude_does(&fake, "echo please log in >&2; exit 3");
    for (tool, arguments, cause) in [
        ("ask_claude", json!({}), "missing field `prompt`"),
        ("ask_claude", json!({ "prompt": "x", "session_id": "gone" }), "no session has"),
        ("ask_claude", json!({ "prompt": "x" }), "exit code 3\nplease log in"),
        ("ask_codex", json!({ "prompt": "x" }), "codex is not installed"),
        ("list", json!({ "kind": "panes", "scope": "caller_session" }), "caller"),
    ] {
        let error = client.call(tool, arguments).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

/// Calls `ask_claude` on a new server, so that whatever it remembers has outlasted a restart.
fn ask(fake: &Fake, arguments: Value) -> Result<Value, String> {
    Client::of(fake).call("ask_claude", arguments)
}

/// Asks a first question, which pins a colleague who answers `fine`. Returns its session's id.
fn pin_a_colleague(fake: &Fake) -> String {
    claude_does(fake, "echo fine");
    let first = ask(fake, json!({ "prompt": "x", "session_id": "" })).unwrap();
    first["session_id"].as_str().unwrap().to_owned()
}

#[test]
fn a_question_reaches_the_colleague_unexpanded() {
    let fake = Fake::new();
    claude_does(&fake, "cat");
    let answer = ask(&fake, json!({ "prompt": "$(touch x)" })).unwrap();
    assert!(answer["reply"].as_str().unwrap().ends_with("$(touch x)"), "{answer}");
}

#[test]
fn a_pinned_colleague_outlasts_an_error() {
    let fake = Fake::new();
    let id = pin_a_colleague(&fake);
    claude_does(&fake, "exit 1");
    assert!(ask(&fake, json!({ "prompt": "x" })).unwrap_err().contains("keeps its memory"));
    claude_does(&fake, "echo fine");
    let answer = ask(&fake, json!({ "prompt": "x" })).unwrap();
    assert_eq!(answer, json!({ "reply": "fine", "session_id": id }));
}

#[test]
fn a_colleagues_session_is_not_the_folders_session() {
    let fake = Fake::new();
    pin_a_colleague(&fake);
    assert!(fake.failure(&["status"]).contains("this folder has no session"));
}

#[test]
fn a_forgotten_colleague_is_replaced_once() {
    let fake = Fake::new();
    let id = pin_a_colleague(&fake);
    fake.tandem(&["forget", &id]);
    let second = ask(&fake, json!({ "prompt": "x" })).unwrap();
    assert!(second["note"].as_str().unwrap().contains(&format!("{id} no longer exists")));
    let third = ask(&fake, json!({ "prompt": "x" })).unwrap();
    assert_eq!(third, json!({ "reply": "fine", "session_id": second["session_id"] }));
}

#[test]
fn a_new_session_stays_pinned_when_the_old_one_is_asked_by_id() {
    let fake = Fake::new();
    let old_id = pin_a_colleague(&fake);
    let from_new = ask(&fake, json!({ "prompt": "x", "new_session": true })).unwrap();
    assert_ne!(from_new["session_id"], old_id);
    let from_old = ask(&fake, json!({ "prompt": "x", "session_id": old_id })).unwrap();
    assert_eq!(from_old, json!({ "reply": "fine", "session_id": old_id }));
    assert_eq!(ask(&fake, json!({ "prompt": "x" })).unwrap(), from_new);
}

#[test]
fn a_timeout_a_cancellation_or_the_servers_end_ends_the_whole_tree() {
    for ending in ["timeout", "cancellation", "signal"] {
        let fake = Fake::new();
        fake.configure("mcp", "timeout", if ending == "timeout" { 2 } else { 600 });
        claude_does(
            &fake,
            "trap '' TERM; set -m; (sleep 600 & echo $! >>pids); sleep 600 & echo $! $$ >>pids; wait",
        );
        let pids = || fs::read_to_string(fake.project.join("pids")).unwrap_or_default();
        let mut client = Client::of(&fake);
        let id = client.begin("ask_claude", json!({ "prompt": "x" }));
        wait_until("it runs", || pids().split_whitespace().count() == 3);
        assert_eq!(client.call("where_am_i", json!({})).unwrap()["status"], "outside");
        assert_eq!(client.passed[0]["params"]["message"], "asking claude");
        match ending {
            "timeout" => assert!(client.outcome(id).unwrap_err().contains("timed out after 2 s")),
            "cancellation" => client.notify("notifications/cancelled", json!({ "requestId": id })),
            _ => kill_process(Pid::from_child(&client.server), Signal::TERM).unwrap(),
        }
        let list = pids().split_whitespace().collect::<Vec<_>>().join(",");
        wait_until("all have ended", || {
            let states = fake.command("ps", &["-o", "stat=", "-p", &list]).output().unwrap().stdout;
            String::from_utf8_lossy(&states).lines().all(|state| state.starts_with('Z'))
        });
    }
}

#[test]
fn a_colleague_never_gets_more_than_is_allowed() {
    let fake = Fake::new();
    claude_does(&fake, "echo \"$*\"");
    let args =
        ["--dangerously-skip-permissions", "--mcp-config", "a.json", "b.json", "--model", "m"];
    fake.configure("claude", "args", toml_edit::Array::from_iter(args));
    let launched_with = |client: &mut Client| {
        let reply = client.call("ask_claude", json!({ "prompt": "x" })).unwrap()["reply"].take();
        let words = reply.as_str().unwrap().split(' ').skip(2);
        let has_own_path =
            |word: &str| word.contains("claude-guard") || word.contains("--only-fetch");
        words.filter(|word| !has_own_path(word)).collect::<Vec<_>>().join(" ")
    };
    let editing = "--model m --mcp-config --allowedTools mcp__tandem__fetch_result --plugin-dir --permission-mode acceptEdits --tools Read,Glob,Grep,Edit,Write --strict-mcp-config --print";
    let reading = "--model m --mcp-config --allowedTools mcp__tandem__fetch_result --tools Read,Glob,Grep --strict-mcp-config --print";
    assert_eq!(launched_with(&mut Client::of(&fake)), editing);
    let mut client = Client::start(fake.command(TANDEM, &["mcp", "--read-only"]));
    client.initialize("2025-06-18");
    assert_eq!(launched_with(&mut client), reading);
    assert!(client.call("spawn", json!({})).unwrap_err().contains("read-only"));
    let mut client = Client::of(&fake);
    let elsewhere =
        fake.command(TANDEM, &["new", "--name", "elsewhere"]).current_dir(fake.home()).output();
    assert!(elsewhere.unwrap().status.success());
    let reply =
        client.call("ask_claude", json!({ "prompt": "x", "session_id": "elsewhere" })).unwrap();
    assert!(reply["reply"].as_str().unwrap().ends_with("Glob,Grep --strict-mcp-config --print"));
    assert_eq!(reply["note"], "It could not edit, because its session is outside your folder.");
    fake.configure("mcp", "read_only", true);
    assert_eq!(launched_with(&mut Client::of(&fake)), reading);
}

#[test]
fn registering_can_be_turned_off() {
    let fake = Fake::paired();
    claude_does(&fake, "echo \"$*\"");
    assert!(fake.tandem(&["run", "--on", "claude", "x"]).contains("--mcp-config"));
    fake.configure("mcp", "register", false);
    assert!(!fake.tandem(&["run", "--on", "claude", "x"]).contains("--mcp-config"));
}

#[test]
fn history_is_searched_and_read_beyond_the_budget() {
    let fake = Fake::paired();
    fake.configure("codex", "context_budget", 2000);
    let filler = "x".repeat(4000);
    for number in 1..=9 {
        fake.turn("claude", &format!("{filler} Secret-{number} {filler}"));
    }
    fake.tandem(&["switch"]);
    assert!(!fake.history("codex").concat().contains("Secret-4"));
    let mut client = Client::of(&fake);
    let page = client
        .call("search_history", json!({ "query": "secret-", "offset": 6, "limit": 1 }))
        .unwrap();
    assert_eq!(page["total"], 18);
    assert_eq!(page["truncated"], true);
    assert_eq!(page["items"][0]["turn"], 4);
    let found = page["items"][0]["text"].as_str().unwrap();
    assert!(found.contains("Secret-4") && found.len() < 700);
    let turn = client.call("search_history", json!({ "turn": 4 })).unwrap();
    assert_eq!(turn["items"][0]["text"], format!("{filler} Secret-4 {filler}"));
}
