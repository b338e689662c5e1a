//! The real harnesses ask each other through `tandem mcp`, and review each other's work.

use std::fs;

use serde_json::{Value, json};

use crate::mcp_client::Client;
use crate::on_both_versions;
use crate::pty::Terminal;
use crate::real::{Real, Request, SWITCH_KEY, Versions, other, via, wait_for_bar, wait_for_tui};
use crate::world::{TANDEM, stdout_of};

on_both_versions!(
    each_asks_the_other_who_knows_the_conversation,
    a_read_only_caller_gets_a_read_only_colleague,
    a_pinned_colleague_remembers_across_restarts,
    a_review_sees_the_changes_and_its_findings_join,
    a_colleague_times_out_and_a_forgotten_one_is_replaced,
    each_model_can_search_the_history,
);

const BRIEF: &str = "[tandem] You are being consulted";

/// Has `#do:ask` call the other harness, whose colleague then writes `by-HARNESS.txt`.
fn script_asking(real: &Real) {
    let call =
        json!({ "tool": "mcp__tandem__ask_codex", "input": { "prompt": "what do you think?" } });
    real.script("ask.messages", &json!([[call]]));
    let script = "// @exec: {\"yield_time_ms\": 120000}\n\
                  text(await tools.mcp__tandem__ask_claude({prompt: 'what do you think?'}))";
    real.script("ask.responses", &json!([[{ "tool": "exec", "input": script }]]));
    let write =
        json!({ "tool": "Write", "input": { "file_path": "by-claude.txt", "content": "x" } });
    let outside = json!({ "tool": "Write", "input": { "file_path": real.home().join("outside.txt"), "content": "x" } });
    real.script("colleague.messages", &json!([[write], [outside], [{ "text": "Claude agrees." }]]));
    let patch = json!("*** Begin Patch\n*** Add File: by-codex.txt\n+x\n*** End Patch");
    let script = format!(
        "text(JSON.stringify(ALL_TOOLS.map(tool => tool.name))); await tools.apply_patch({patch})"
    );
    real.script(
        "colleague.responses",
        &json!([[{ "tool": "exec", "input": script }], [{ "text": "Codex agrees." }]]),
    );
    real.script_cue(BRIEF, "colleague");
    // The colleague's edits must be neither helped nor widened by the user's own rules.
    let rule = format!("Edit(/{}/**)", real.home().display());
    let settings = json!({ "permissions": { "defaultMode": "default", "allow": [rule] } });
    fs::write(real.home().join(".claude/settings.json"), settings.to_string()).unwrap();
}

fn colleagues_last(real: &Real, harness: &str) -> Request {
    let is_colleagues =
        |request: &Request| request.texts("user").last().unwrap().starts_with(BRIEF);
    real.requests(harness).into_iter().rfind(is_colleagues).expect("the colleague was asked")
}

fn tool_names(request: &Request) -> Vec<&str> {
    request.body["tools"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|tool| tool["name"].as_str())
        .filter(|name| !name.ends_with("Placeholder"))
        .collect()
}

fn each_asks_the_other_who_knows_the_conversation(real: &Real) {
    script_asking(real);
    fs::write(real.project.join("collaboration.md"), "").unwrap();
    // Registered for good too, as the manual describes; a colleague must not load it.
    stdout_of(
        real.plain("codex", &["mcp", "add", "tandem", "--", TANDEM, "mcp"]).output().unwrap(),
    );
    real.configure("mcp", "approve", true);
    let id = real.json(&["new"])["id"].take();
    for harness in ["claude", "codex"] {
        let colleague = other(harness);
        let prompt = format!("said to {harness} #do:ask");
        let caller = real.run(harness, &prompt);
        let result = caller.texts("result").pop().unwrap().to_owned();
        assert!(result.contains("agrees.") && result.contains(id.as_str().unwrap()), "{result}");
        let seen = colleagues_last(real, colleague);
        let asked = seen.texts("user");
        assert_eq!(asked[asked.len() - 2], via(harness, &prompt));
        assert!(
            asked[asked.len() - 1]
                .ends_with("collaboration.md; read it first.\n\nIt asks:\nwhat do you think?")
        );
        assert!(
            real.project.join(format!("by-{colleague}.txt")).exists(),
            "{:?}",
            seen.texts("result")
        );
    }
    assert_eq!(
        tool_names(&colleagues_last(real, "claude")),
        ["Edit", "Glob", "Grep", "Read", "Write", "mcp__tandem__fetch_result"]
    );
    assert_eq!(colleagues_last(real, "claude").count("may edit only files in"), 1);
    assert!(!real.home().join("outside.txt").exists());
    let codex = colleagues_last(real, "codex");
    assert!(
        codex.count("exec_command") > 0
            && codex.count("where_am_i") == 0
            && codex.count("workspace-write") > 0
    );

    let seen = real.run("claude", "after");
    seen.assert_count("Codex agrees.", 1);
    seen.assert_count("Claude agrees.", 1);
    seen.assert_count(BRIEF, 0);
    real.tandem(&["doctor"]);
}

fn a_read_only_caller_gets_a_read_only_colleague(real: &Real) {
    script_asking(real);
    real.configure("codex", "args", toml_edit::Array::from_iter(["-s", "read-only"]));
    real.tandem(&["new"]);
    assert!(real.run("codex", "#do:ask").count("Claude agrees.") > 0);
    assert_eq!(
        tool_names(&colleagues_last(real, "claude")),
        ["Glob", "Grep", "Read", "mcp__tandem__fetch_result"]
    );

    // In plan mode Claude itself may refuse the call, so this server is called by hand.
    real.configure("codex", "args", toml_edit::Array::new());
    real.configure("claude", "args", toml_edit::Array::from_iter(["--permission-mode", "plan"]));
    real.run("claude", "planning");
    let mut command = real.command(TANDEM, &["mcp"]);
    command.env("CLAUDE_CODE_SESSION_ID", real.native_id("claude"));
    let mut client = Client::start(command);
    let info = json!({ "name": "claude-code", "version": "2" });
    let id = client.request(
        "initialize",
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info }),
    );
    client.response(id);
    client.call("ask_codex", json!({ "prompt": "x" })).unwrap();
    assert!(
        !real.project.join("by-claude.txt").exists() && !real.project.join("by-codex.txt").exists()
    );
}

fn a_pinned_colleague_remembers_across_restarts(real: &Real) {
    let config = real.home().join(".codex/config.toml");
    let trusting = fs::read_to_string(&config).unwrap();
    let untrusting = &trusting[..trusting.find("[projects.").unwrap()];
    fs::write(&config, untrusting).unwrap();
    fs::write(real.project.join("file"), "").unwrap();
    real.commit_all(&real.project);
    let ask = |prompt: &str| -> Vec<Value> {
        let mut client = Client::of(real);
        let calls =
            ["ask_claude", "ask_codex"].map(|tool| client.begin(tool, json!({ "prompt": prompt })));
        calls.map(|id| client.outcome(id).unwrap()["session_id"].take()).into()
    };
    assert_eq!(ask("first question"), ask("second question"));
    assert_eq!(fs::read_to_string(config).unwrap(), untrusting);
    for harness in ["claude", "codex"] {
        let seen = real.last_request(harness);
        seen.assert_count("first question", 1);
        seen.assert_count("second question", 1);
        seen.assert_count("REPLY-", 1);
    }
}

fn a_review_sees_the_changes_and_its_findings_join(real: &Real) {
    real.tandem(&["new"]);
    assert!(real.failure(&["review"]).contains("git repository"));
    fs::write(real.project.join("old.txt"), "before\n").unwrap();
    real.commit_all(&real.project);
    assert!(real.failure(&["review"]).contains("nothing to review"));
    real.run("claude", "my own aim");
    fs::write(real.project.join("old.txt"), "after\n").unwrap();
    fs::write(real.project.join("new file.txt"), "fresh\n").unwrap();
    real.script("review", &json!([[{ "text": "One finding." }]]));
    real.script_cue("[tandem] The user asks for a review", "review");
    assert_eq!(real.tandem(&["review"]), "One finding.\n");
    let seen = real.last_request("codex");
    seen.assert_count("my own aim", 1);
    seen.assert_count("+after", 1);
    seen.assert_count("+fresh", 1);
    assert!(seen.count("read-only") > 0);
    for harness in ["claude", "codex"] {
        let seen = real.run(harness, "fix it");
        seen.assert_count("One finding.", 1);
        seen.assert_count("asks for a review", 1);
        seen.assert_count("+fresh", 0);
    }
}

fn a_colleague_times_out_and_a_forgotten_one_is_replaced(real: &Real) {
    real.script("never", &json!([[{ "wait_for": "never" }]]));
    for harness in ["claude", "codex"] {
        let ask = |timeout: i64, prompt: &str| {
            real.configure("mcp", "timeout", timeout);
            Client::of(real).call(&format!("ask_{harness}"), json!({ "prompt": prompt }))
        };
        let id = ask(900, "remember this").unwrap()["session_id"].take();
        real.script_cue(BRIEF, "never");
        assert!(ask(5, "hang").unwrap_err().contains("timed out after 5 s"));
        real.script_cue("no prompt starts like this", "never");
        assert_eq!(ask(900, "and now").unwrap()["session_id"], id);
        assert_eq!(real.last_request(harness).count("remember this"), 1);

        real.tandem(&["forget", id.as_str().unwrap()]);
        assert!(ask(900, "anew").unwrap()["note"].as_str().unwrap().contains("no longer exists"));
        assert_eq!(real.last_request(harness).count("remember this"), 0);
    }
}

fn each_model_can_search_the_history(real: &Real) {
    let call = json!({ "tool": "mcp__tandem__search_history", "input": { "query": "the colour" } });
    real.script("search.messages", &json!([[call]]));
    let script = "text(await tools.mcp__tandem__search_history({query: 'the colour'}))";
    real.script("search.responses", &json!([[{ "tool": "exec", "input": script }]]));
    real.configure("mcp", "approve", true);
    real.tandem(&["new"]);
    real.run("claude", "the colour is teal");
    for harness in ["claude", "codex"] {
        let seen = real.run(harness, "#do:search");
        let result = seen.texts("result").pop().unwrap();
        assert!(result.contains("the colour is teal"), "{result}");
    }
}

#[test]
fn real_the_key_waits_for_a_colleague_whose_call_claude_has_moved_to_the_background() {
    let real = Real::start(Versions::Newest);
    let call = json!({ "tool": "mcp__tandem__ask_codex", "input": { "prompt": "think" } });
    real.script("ask", &json!([[call], [{ "text": "Moving on." }]]));
    real.script("slow", &json!([[{ "wait_for": "go" }, { "text": "A late answer." }]]));
    real.script_cue(BRIEF, "slow");
    real.configure("mcp", "approve", true);
    let mut tandem = real.on_subscription(&[]);
    tandem.env("CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS", "500");
    let terminal = Terminal::spawn(tandem);
    wait_for_tui(&terminal, "claude");
    terminal.type_line("#do:ask");
    terminal.wait_for("Moving on.");
    let id = real.json(&["status"])["id"].take();
    assert!(real.failure(&["wait", "--timeout", "3", id.as_str().unwrap()]).contains("working"));
    terminal.send(SWITCH_KEY);
    assert!(!terminal.within_a_moment(|screen| screen.contents().contains("● codex")));
    real.release("go");
    wait_for_bar(&terminal, "● codex");
    assert_eq!(real.last_request("claude").count("A late answer."), 1);
}
