//! Pair, work, switch and fail over in the real TUIs, set up as people have them: Claude on a
//! subscription with a million-token window, and Codex on a profile.

use std::fs;

use serde_json::json;

use crate::pty::Terminal;
use crate::real::{Real, SWITCH_KEY, limit, switch_to, wait_for_bar, wait_for_tui};

#[test]
fn real_nothing_is_lost_or_cut_between_a_subscription_and_a_profile() {
    let real = Real::with(&["claude", "codex"]);
    fs::write(real.home().join(".codex/work.config.toml"), "model = 'work-model'").unwrap();
    real.configure("codex", "args", toml_edit::Array::from_iter(["--profile", "work"]));
    let bash = |command: &str| json!([{ "tool": "Bash", "input": { "command": command } }]);
    let far_in = json!([{ "input_tokens": 260_000, "text": "Claude is done." }]);
    real.script("first", &json!([bash("echo claude-$((6*7))"), far_in]));
    let command = json!([{ "tool": "exec_command", "input": { "cmd": "echo codex-$((6*7))" } }]);
    real.script("second", &json!([command, [{ "text": "lorem ".repeat(20_000) }]]));
    real.script("third", &json!([bash("echo step-$((6*7))"), limit("claude", 1_900_000_000)]));
    real.script("sequel", &json!([[{ "text": "The task is done." }]]));
    real.script_cue("[tandem] claude reached its usage limit", "sequel");

    let terminal = Terminal::spawn(real.on_subscription(&["--", "--model", "opus[1m]"]));
    wait_for_tui(&terminal, "claude");
    real.say(&terminal, "claude", "begin #do:first");
    // Claude's own figure, which counts against 400,000 tokens in such a window.
    wait_for_bar(&terminal, "context 65%");
    switch_to(&terminal, "codex");
    let seen = real.say(&terminal, "codex", "go on #do:second");
    assert_eq!(seen.body["model"].as_str(), Some("work-model"));
    seen.assert_count("claude-42", 1);

    switch_to(&terminal, "claude");
    terminal.type_line("finish #do:third");
    wait_for_bar(&terminal, "ctrl-] continues in codex");
    let seen = real.last_request("claude");
    seen.assert_count("claude-42", 1);
    seen.assert_count("codex-42", 1);
    seen.assert_count("lorem ", 20_000);
    terminal.send(SWITCH_KEY);
    terminal.wait_for("The task is done.");
    let seen = real.last_request("codex");
    seen.assert_count("begin", 1);
    seen.assert_count("finish #do", 1);
    seen.assert_count("step-42", 1);
    assert_eq!(seen.body["model"], "work-model");
}
