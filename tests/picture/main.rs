//! `cargo test --test picture` draws `docs/switch.svg`: the real interfaces on the scripted model,
//! at a usage limit and after one key.

#[path = "../all/pty.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod pty;
#[path = "../all/real.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod real;
#[path = "../all/world.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod world;

mod svg;

use std::fs;
use std::path::Path;

use jiff::{Timestamp, ToSpan};
use serde_json::json;

use pty::Terminal;
use real::{Real, SWITCH_KEY, Versions, wait_for_bar, wait_for_tui};

const ROWS: u16 = 23;
const COLUMNS: u16 = 104;

fn main() {
    let real = Real::start(Versions::Newest);
    fs::write(real.project.join("parser.rs"), "fn parse(line: &str) -> Date {}\n").unwrap();
    let reset = (Timestamp::now() + 3.hours()).as_second() / 3600 * 3600;
    let read = json!({ "tool": "Bash", "input": { "command": "grep -n 'fn parse' parser.rs" } });
    let script =
        json!([[{ "text": "I'll find the parser first." }, read], real::limit("claude", reset)]);
    real.script("task", &script);
    real.script_cue("Make the date parser", "task");
    let answer = "I'll go on from there: `parse` is at parser.rs:1, and needs the leap-year rule.";
    real.script("sequel", &json!([[{ "text": answer }]]));
    real.script_cue("[tandem] claude reached", "sequel");

    let mut command = real.on_subscription(&[]);
    command.env("COLORTERM", "truecolor");
    let terminal = Terminal::spawn(command);
    terminal.resize(ROWS, COLUMNS);
    wait_for_tui(&terminal, "claude");
    terminal.type_line("Make the date parser handle leap years");
    wait_for_bar(&terminal, "continues in codex");
    terminal.wait_for("hit your");
    let before = terminal.snapshot().1;
    terminal.send(SWITCH_KEY);
    terminal.wait_for("leap-year rule");
    wait_for_bar(&terminal, "● codex  idle");
    let after = terminal.snapshot().1;

    let frames = [("Claude Code stops at its limit", before), ("Ctrl-], and Codex goes on", after)];
    let picture = svg::draw(&frames, (&real.project.to_string_lossy(), "~/project"));
    fs::write(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/switch.svg"), picture).unwrap();
}
