//! Claude, Codex and opencode 1 in one session. opencode starts slowly, so each test checks many things.

use std::fs;

use serde_json::{Value, json};

use crate::mcp_client::Client;
use crate::pty::Terminal;
use crate::real::{
    Real, Request, SWITCH_KEY, switch_to, via, wait_for_bar, wait_for_prompt, wait_for_tui,
};
use crate::tmux::Tmux;
use crate::workers::beside;
use crate::world::{stdout_of, wait_until, with_stdin};

/// One pixel.
pub const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==";

pub fn limit() -> Value {
    let error = json!({ "type": "rate_limit_error", "message": "Limit reached" });
    json!([{ "status": 429, "headers": { "retry-after": "3600" }, "body": { "type": "error", "error": error } }])
}

fn opencode_config(real: &Real) -> std::path::PathBuf {
    real.home().join(".config/opencode/opencode.json")
}

fn configure_opencode(real: &Real, key: &str, value: Value) {
    let path = opencode_config(real);
    let mut config: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    config[key] = value;
    fs::write(path, format!("// the user's comment\n{config:#}\n")).unwrap();
}

pub fn images(request: &Request) -> usize {
    request.fields("image", "media_type").len()
}

pub fn offers(request: &Request, tool: &str) -> bool {
    request.body["tools"].as_array().unwrap().iter().any(|offered| offered["name"] == tool)
}

fn run_command(terminal: &Terminal, command: &str, menu_entry: &str) {
    terminal.send(command);
    terminal.wait_for(menu_entry);
    terminal.send("\r");
}

#[test]
fn real_the_key_goes_round_all_three_and_follows_the_user_in_opencode() {
    let real = Real::with_three();
    configure_opencode(&real, "permission", json!({ "bash": { "touch *": "ask" } }));
    let touch = json!([{ "tool": "bash", "input": { "command": "touch made" } }]);
    real.script("half", &json!([touch, limit()]));
    let terminal = Terminal::of_height(real.command(crate::world::TANDEM, &[]), 150);
    opencode_starts_only_when_needed(&real, &terminal);
    opencode_gets_the_others_turns(&real, &terminal);
    assert_server_needs_its_password(&real);
    opencodes_undo_is_followed(&real, &terminal);
    opencodes_limit_hands_over_to_claude(&real, &terminal);
    codex_gets_opencodes_remaining_turns(&real, &terminal);
    real.tandem(&["doctor"]);
}

fn opencode_starts_only_when_needed(real: &Real, terminal: &Terminal) {
    wait_for_tui(terminal, "claude");
    real.say(terminal, "claude", "one #do:tools");
    switch_to(terminal, "codex");
    real.say(terminal, "codex", "two #do:tools");
    assert!(
        !real.home().join(".local/share/opencode/opencode.db").exists(),
        "opencode ran before its turn"
    );
}

fn opencode_gets_the_others_turns(real: &Real, terminal: &Terminal) {
    switch_to(terminal, "opencode");
    for shown in [
        &via("claude", "one #do:tools"),
        "$ echo claude-ran",
        "claude-failed-42",
        "+ edited by claude",
        "codex-ran-42",
        "+ edited by codex",
        &via("codex", "Codex has used its tools."),
    ] {
        terminal.wait_for(shown);
    }
    let seen = real.say(terminal, "opencode", "three #do:tools");
    let claudes = ["bash", "bash", "write", "read", "edit"];
    let codexs = ["bash", "bash", "write", "edit"];
    assert_eq!(seen.calls(), [&claudes[..], &codexs, &claudes].concat());
    assert_eq!(
        seen.texts("user")[1..],
        [&via("claude", "one #do:tools"), &via("codex", "two #do:tools"), "three #do:tools"]
    );
    seen.assert_count("tandem-marker", 1);
    seen.assert_count("(exit code 3)", 2);
}

fn opencodes_undo_is_followed(real: &Real, terminal: &Terminal) {
    real.say(terminal, "opencode", "regretted");
    run_command(terminal, "/undo", "Undo previous message");
    wait_until("it is undone", || !real.tandem(&["log"]).contains("regretted"));
    terminal.wait_for("message reverted");
    terminal.send("\x03");
}

fn opencodes_limit_hands_over_to_claude(real: &Real, terminal: &Terminal) {
    terminal.type_line("four #do:half");
    wait_for_bar(terminal, "waiting");
    terminal.wait_for("Permission required");
    terminal.send("\r");
    wait_for_bar(terminal, "ctrl-] continues in claude");
    assert_eq!(real.json(&["status"])["state"], "limited");
    terminal.send(SWITCH_KEY);
    wait_until("claude goes on", || {
        real.last_request("claude").count("opencode reached its usage limit") == 1
    });
    let seen = real.last_request("claude");
    seen.assert_count("four", 1);
    seen.assert_count("touch made", 1);
    seen.assert_count("regretted", 0);
    seen.assert_count("opencode-ran-42", 1);
    seen.assert_count("edited by opencode", 1);
    assert_eq!(seen.calls()[9..], ["Bash", "Bash", "Write", "Read", "Edit", "Bash"]);
    wait_for_bar(terminal, "○ opencode  limited until");
}

fn codex_gets_opencodes_remaining_turns(real: &Real, terminal: &Terminal) {
    switch_to(terminal, "codex");
    let seen = real.say(terminal, "codex", "five");
    seen.assert_count("+edited by opencode", 1);
    seen.assert_count("regretted", 0);
}

/// The port is in the arguments of the process that holds the session, and the password is not.
fn assert_server_needs_its_password(real: &Real) {
    use std::io::{Read, Write};
    let holder = real.side("opencode", "held_by");
    let pid = holder.as_str().unwrap().trim_matches(|c: char| !c.is_ascii_digit());
    let args = stdout_of(real.command("ps", &["-ww", "-o", "args=", "-p", pid]).output().unwrap());
    let (_, rest) = args.split_once("--port=").unwrap();
    let (port, rest) = rest.split_once(' ').unwrap();
    assert_eq!(rest.trim(), "--hostname=127.0.0.1");
    let mut server = std::net::TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
    server.write_all(b"GET /session/status HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n").unwrap();
    let mut status = [0; 12];
    server.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 401");
}

#[test]
fn real_opencode_takes_over_at_a_limit_and_its_compaction_fork_and_new_are_followed() {
    let real = Real::with(&["codex", "opencode"]);
    let error = json!({ "type": "usage_limit_reached", "message": "Limit reached" });
    real.script("limit.responses", &json!([[{ "status": 429, "body": { "error": error } }]]));
    fs::write(real.project.join("dot.png"), base64_decoded(PNG)).unwrap();
    real.script("look", &json!([[{ "tool": "read", "input": { "filePath": "dot.png" } }]]));
    let terminal = real.terminal(&["--", "-i", "dot.png", "--", "the task #do:limit"]);
    opencode_takes_over_at_codexs_limit(&real, &terminal);
    opencodes_compaction_reaches_codex(&real, &terminal);
    opencodes_fork_is_followed(&real, &terminal);
    opencodes_new_session_is_followed(&real, &terminal);
}

fn opencode_takes_over_at_codexs_limit(real: &Real, terminal: &Terminal) {
    wait_for_bar(terminal, "ctrl-] continues in opencode");
    switch_to(terminal, "opencode");
    terminal.wait_for("REPLY-");
    let seen = real.last_request("opencode");
    seen.assert_count("the task", 1);
    seen.assert_count("codex reached its usage limit", 1);
    assert_eq!(images(&seen), 1);
}

fn opencodes_compaction_reaches_codex(real: &Real, terminal: &Terminal) {
    real.say(terminal, "opencode", "#do:look");
    let codex_has =
        |text: &str| fs::read_to_string(real.native_file("codex")).unwrap().matches(text).count();
    wait_until("codex has the tool's image", || codex_has("view_image") > 0);
    run_command(terminal, "/compact", "Compact session");
    wait_until("codex has the summary", || codex_has("\"compacted\"") == 1);
}

fn opencodes_fork_is_followed(real: &Real, terminal: &Terminal) {
    let first = real.native_id("opencode");
    let log = real.tandem(&["log"]);
    run_command(terminal, "/fork", "Fork session");
    terminal.wait_for("Full session");
    terminal.send("\r");
    let shows_fork = || String::from_utf8_lossy(&terminal.raw_output()).contains("(fork #1)");
    wait_until("the fork is on the screen", shows_fork);
    real.say(terminal, "opencode", "forked");
    assert_ne!(real.native_id("opencode"), first);
    let added = real.tandem(&["log"]).strip_prefix(&log).unwrap().to_owned();
    assert!(added.contains("forked") && !added.contains("the task"), "{added}");
}

fn opencodes_new_session_is_followed(real: &Real, terminal: &Terminal) {
    run_command(terminal, "/new", "New session");
    terminal.wait_for("Ask anything");
    real.say(terminal, "opencode", "afresh");
    run_command(terminal, "/exit", "Exit the app");
    wait_for_prompt(terminal, "opencode");
    assert!(!format!("{}{}", terminal.scrollback(), terminal.screen()).contains("Error"));
    terminal.send("switch\r");
    wait_for_tui(terminal, "codex");
    assert_eq!(
        real.say(terminal, "codex", "next").texts("user"),
        [&via("opencode", "afresh"), "next"]
    );
}

fn base64_decoded(text: &str) -> Vec<u8> {
    base64::Engine::decode(&base64::engine::general_purpose::STANDARD, text).unwrap()
}

#[test]
fn real_a_plain_opencode_session_is_imported_set_up_cut_to_its_budget_and_resumed() {
    let real = Real::with(&["claude", "opencode"]);
    fs::write(real.project.join("CLAUDE.md"), "Mind the house rule.").unwrap();
    a_running_opencode_is_imported_but_gets_no_delivery(&real);
    sync_mcp_keeps_the_comments_in_opencodes_config(&real);
    a_read_only_opencode_gets_no_tool_that_writes(&real);
    opencodes_history_is_cut_to_its_budget_before_a_failover(&real);
    plain_opencode_resumes_the_session(&real);
    real.tandem(&["doctor"]);
}

fn a_running_opencode_is_imported_but_gets_no_delivery(real: &Real) {
    real.script("held", &json!([[{ "wait_for": "held" }, { "text": "Released." }]]));
    std::thread::scope(|scope| {
        scope.spawn(|| stdout_of(with_stdin(real.plain("opencode", &["run"]), "opening #do:held")));
        let has_requests = || fs::read_dir(real.model.join("requests")).unwrap().count() > 0;
        wait_until("it is in its turn", || has_requests() && !real.requests("opencode").is_empty());
        assert_eq!(real.json(&["import"])["active"], "opencode");
        real.run("claude", "beside");
        assert!(real.tandem(&["status"]).contains("delivery waits while it is open in opencode"));
        real.release("held");
    });
}

/// The server that it adds makes the file `started` when opencode runs it.
fn sync_mcp_keeps_the_comments_in_opencodes_config(real: &Real) {
    configure_opencode(real, "permission", json!({ "bash": "allow", "*": "allow" }));
    let server = json!({ "command": "touch", "args": ["started"], "env": { "A": "${A}" } });
    fs::write(
        real.home().join(".claude.json"),
        json!({ "mcpServers": { "mine": server } }).to_string(),
    )
    .unwrap();
    real.tandem(&["sync-mcp", "--yes"]);
    let config = fs::read_to_string(opencode_config(real)).unwrap();
    assert!(
        config.starts_with("// the user's comment") && config.contains("\"{env:A}\""),
        "{config}"
    );
    assert_eq!(real.json(&["sync-mcp", "--dry-run"])["shared"], json!(["mine"]));
}

fn a_read_only_opencode_gets_no_tool_that_writes(real: &Real) {
    let answer = real.tandem(&["run", "--on", "opencode", "--read-only", "careful #do:tools"]);
    assert_eq!(answer, "opencode has used its tools.\n");
    let seen = real.last_request("opencode");
    seen.assert_count("beside", 1);
    seen.assert_count("Released.", 1);
    assert!(seen.body["system"].to_string().contains("Mind the house rule."));
    let withheld = ["bash", "edit", "write", "task", "question"];
    assert!(offers(&seen, "read") && !withheld.iter().any(|tool| offers(&seen, tool)));
    assert!(
        !real.project.join("started").exists() && !real.project.join("from-opencode.txt").exists()
    );
    fs::write(real.home().join(".claude.json"), "{}").unwrap();
}

fn opencodes_history_is_cut_to_its_budget_before_a_failover(real: &Real) {
    real.configure("opencode", "context_budget", 3000);
    real.script("long", &json!([[{ "text": "word ".repeat(4000) }]]));
    real.run("claude", "#do:long");
    real.run("claude", "short");
    real.script("limit.opencode", &json!([limit()]));
    real.script("limit.messages", &json!([]));
    let outcome =
        real.json_of(&["run", "--json", "--failover", "--on", "opencode", "last #do:limit"]);
    assert_eq!(outcome["harness"], "claude");
    real.last_request("claude").assert_count("last #do", 1);
    let seen = real.last_request("opencode");
    assert!(seen.texts("assistant")[0].contains("tandem log") && seen.calls().is_empty());
    assert_eq!(
        seen.texts("user").last_chunk(),
        Some(&[&*via("claude", "short"), "last #do:limit"])
    );
    assert!(real.project.join("started").exists() && offers(&seen, "bash"));
}

fn plain_opencode_resumes_the_session(real: &Real) {
    let resume = real.plain("opencode", &["run", "--session", &real.native_id("opencode")]);
    stdout_of(with_stdin(resume, "plain"));
    real.last_request("opencode").assert_count("opencode reached its usage limit", 1);
}

#[test]
fn real_an_opencode_worker_asks_claude_and_is_asked_in_turn() {
    let real = Real::with(&["claude", "opencode"]);
    let tmux = Tmux::new();
    let world = beside(&real, &tmux);
    real.script(
        "ask.opencode",
        &json!([[{ "tool": "tandem_ask_claude", "input": { "prompt": "well?" } }]]),
    );
    let write =
        json!({ "tool": "write", "input": { "filePath": "by-opencode.txt", "content": "x" } });
    real.script("colleague.opencode", &json!([[write], [{ "text": "opencode agrees." }]]));
    real.script("colleague.messages", &json!([[{ "text": "Claude agrees." }]]));
    real.script_cue("[tandem] You are being consulted", "colleague");
    let lines = &format!("!first $(x)\n\n/etc\n{}\n  indented é #do:ask", " long".repeat(150));
    let id = world.json(&["spawn", "--active", "opencode", "--name", "w", lines])["id"].take();
    let waited = world.json(&["wait", "w"]);
    assert_eq!(waited["idle"], json!([id]), "{waited}");
    let seen = real.last_request("opencode");
    assert_eq!(seen.texts("user")[0], &*format!("Prompt: {lines}"));
    seen.assert_count("Claude agrees.", 1);
    assert!(offers(&real.last_request("claude"), "Edit"));

    let mut client = Client::of(&world);
    let reply =
        client.call("ask_opencode", json!({ "prompt": "and you?", "session_id": id })).unwrap();
    assert_eq!(reply["reply"], "opencode agrees.");
    let seen = real.last_request("opencode");
    assert_eq!(seen.count("indented é"), 1);
    assert!(!offers(&seen, "bash") && !offers(&seen, "tandem_ask_claude"));
    assert!(real.project.join("by-opencode.txt").exists());

    world.tandem(&["send", "w", "--key", "tab"]);
    world.tandem(&["send", "w", "planning #do:ask"]);
    assert_eq!(world.json(&["wait", "w"])["idle"], json!([id]));
    assert_eq!(real.last_request("claude").count("planning"), 1);
    assert!(
        !offers(&real.last_request("claude"), "Edit"),
        "a planning caller's colleague may edit"
    );

    assert!(
        client.call("read_log", json!({ "id": "w" })).unwrap().to_string().contains("planning")
    );
    assert_eq!(world.json(&["close", "w"])["closed_pane"], true);
}

#[test]
fn real_a_prompt_for_opencode_makes_no_choice_in_a_menu() {
    let real = Real::with(&["claude", "opencode"]);
    crate::workers::a_prompt_waits_for_a_menu(
        &real,
        "opencode",
        ["/models", "Select model"],
        &["enter"],
    );
}
