//! The key, the bar and the control socket, with stand-ins for the harnesses.

use std::fs;

use serde_json::json;

use crate::fake::{Fake, answer, prompt};
use crate::pty::Terminal;
use crate::real::{SWITCH_KEY, wait_for_bar};
use crate::world::{TANDEM, wait_until};

fn in_claude(fake: &Fake) -> Terminal {
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("claude> ");
    terminal
}

fn wait_for_stand_in(terminal: &Terminal, harness: &str) {
    wait_for_bar(terminal, &format!("● {harness}"));
    terminal.wait_until("its prompt", |screen| {
        screen.contents().lines().rev().skip(1).find(|line| !line.is_empty())
            == Some(&format!("{harness}> "))
    });
}

#[test]
fn the_key_in_a_paste_reaches_the_harness() {
    let fake = Fake::paired();
    let terminal = in_claude(&fake);
    terminal
        .send("stty raw -echo; echo on$((1+1)); head -c 13 >keys; stty sane; echo off$((1+1))\r");
    terminal.wait_for("on2");
    terminal.send("\x1b[200~\x1d\x1b[201~");
    terminal.wait_for("off2");
    assert_eq!(fs::read(fake.project.join("keys")).unwrap(), b"\x1b[200~\x1d\x1b[201~");
}

#[test]
fn the_key_works_in_every_encoding() {
    let fake = Fake::paired();
    let terminal = in_claude(&fake);
    let keys = [SWITCH_KEY, "\x1b[93;5u\x1b[93;5:3u", "\x1b[93;133u", "\x1b[27;5;93~"];
    for (key, harness) in keys.into_iter().zip(["codex", "claude"].repeat(2)) {
        terminal.send(key);
        wait_for_stand_in(&terminal, harness);
        assert_eq!(fake.json(&["status"])["active"], harness);
    }
    assert!(!terminal.screen().contains("tandem ("));
}

#[test]
fn another_key_can_be_chosen_and_the_bar_turned_off() {
    let fake = Fake::paired();
    fake.configure("frame", "flip_key", "f5");
    fake.configure("frame", "bar", false);
    let terminal = in_claude(&fake);
    assert!(!terminal.screen().contains("--settings"));
    terminal.send("echo rows-$(stty size)\r");
    terminal.wait_for("rows-50");
    terminal.send("\x1b[15~");
    terminal.wait_for("codex> ");
    assert!(!terminal.screen().contains('●'));
}

#[test]
fn a_command_in_another_terminal_switches_like_the_key() {
    let fake = Fake::paired();
    let terminal = in_claude(&fake);
    fake.claude_writes(&[prompt("at work")]);
    wait_for_bar(&terminal, "busy");
    assert!(fake.tandem(&["switch"]).starts_with("armed: codex"));
    wait_for_bar(&terminal, "armed");
    fake.tandem(&["switch", "claude"]);
    wait_for_bar(&terminal, "switches");
    fake.tandem(&["switch", "codex"]);
    fake.claude_writes(&[answer("done")]);
    wait_for_stand_in(&terminal, "codex");
    assert_eq!(fake.json(&["switch"])["active"], "claude");
    wait_for_stand_in(&terminal, "claude");
}

#[test]
fn a_harness_that_does_not_start_leads_back_with_the_reason() {
    let fake = Fake::paired();
    let terminal = in_claude(&fake);
    fs::write(fake.home().join("codex.refusal"), "log in first").unwrap();
    terminal.send(SWITCH_KEY);
    wait_for_bar(&terminal, "codex did not start: log in first");
    wait_for_stand_in(&terminal, "claude");
    assert_eq!(fake.json(&["status"])["active"], "claude");

    fs::remove_file(fake.home().join("bin/codex")).unwrap();
    assert!(fake.failure(&["switch"]).contains("codex is not installed"));
    wait_for_bar(&terminal, "cannot switch to codex");
}

#[test]
fn the_lease_lasts_until_the_harness_that_was_left_is_gone() {
    let fake = Fake::paired();
    let terminal = in_claude(&fake);
    terminal.send("trap 'until [[ -e go ]]; do sleep .05; done; exit' TERM; echo slow$((1+1))\r");
    terminal.wait_for("slow2");
    terminal.send(SWITCH_KEY);
    wait_for_stand_in(&terminal, "codex");
    fake.turn("codex", "meanwhile");
    wait_for_bar(&terminal, "1 turn waiting");
    assert!(fake.history("claude").is_empty());
    fs::write(fake.project.join("go"), "").unwrap();
    wait_until("it is delivered", || fake.history("claude").len() == 2);
}

#[test]
fn options_hold_on_a_return_and_a_prompt_among_them_comes_once() {
    let fake = Fake::paired();
    fake.configure("frame", "bar", false);
    fake.configure("mcp", "register", false);
    let terminal = fake.terminal(&["resume", "--", "--model", "m", "fix it"]);
    terminal.wait_for("--model m fix it");
    assert!(fake.tandem(&["switch"]).starts_with("armed"));
    fake.turn("claude", "fix it");
    terminal.wait_for("codex> ");
    terminal.send(SWITCH_KEY);
    terminal.wait_for("--model m\nclaude> ");
    assert_eq!(terminal.screen().matches("--model").count(), 2);
}

#[test]
fn the_bar_shortens_itself_in_a_narrow_terminal() {
    let fake = Fake::paired();
    let terminal = in_claude(&fake);
    let mut reply = answer("hello");
    reply["message"]["usage"] = json!({ "input_tokens": 50_000 });
    fake.claude_writes(&[prompt("hi"), reply]);
    wait_for_bar(&terminal, "● claude  idle  context 25%  ○ codex  ~11k uncached  ctrl-] switches");
    terminal.resize(20, 24);
    wait_for_bar(&terminal, "● claude  idle  ○ codex");
}

#[test]
fn the_bar_tells_of_sync_trouble() {
    let fake = Fake::paired();
    let terminal = in_claude(&fake);
    fake.claude_writes(&[prompt("hi"), answer("hello")]);
    wait_until("the turn is in the log", || fake.tandem(&["log"]).contains("hello"));
    wait_for_bar(&terminal, "● claude  idle");
    let rollout = fake.native_file("codex");
    fs::remove_file(&rollout).unwrap();
    fs::create_dir(&rollout).unwrap();
    wait_for_bar(&terminal, "not in sync");
}

#[test]
fn claudes_own_figure_for_its_context_counts_only_once_it_covers_what_was_delivered() {
    let fake = Fake::paired();
    let counted = |tokens: u64| {
        let mut reply = answer("hello");
        reply["message"]["usage"] = json!({ "input_tokens": tokens });
        fake.claude_writes(&[prompt("hi"), reply]);
    };
    counted(70_000);
    fake.tandem(&["sync"]);
    fake.turn("codex", "meanwhile");
    let terminal = in_claude(&fake);
    let report = r#"{"context_window":{"used_percentage":14},"rate_limits":{"five_hour":{"used_percentage":42}}}"#;
    terminal.send(&format!("echo '{report}' | {TANDEM} __report claude\r"));
    wait_for_bar(&terminal, "context 35%  5h 42%");
    counted(28_900);
    wait_for_bar(&terminal, "context 14%");
}

#[test]
fn a_limit_can_be_ignored() {
    let fake = Fake::paired();
    fs::write(fake.home().join(".tandem/config.toml"), "on_limit = \"ignore\"").unwrap();
    let terminal = in_claude(&fake);
    let mut limit = answer("You've hit your limit");
    (limit["isApiErrorMessage"], limit["error"]) = (json!(true), json!("rate_limit"));
    fake.claude_writes(&[prompt("work"), limit]);
    wait_for_bar(&terminal, "limited");
    wait_for_bar(&terminal, "ctrl-] switches");
    terminal.send(SWITCH_KEY);
    wait_for_stand_in(&terminal, "codex");
    assert!(!terminal.screen().contains("[tandem]"));
}
