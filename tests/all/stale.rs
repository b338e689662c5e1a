//! A second window and a backup that is put back take no turn from any model.

use std::fs;

use serde_json::json;

use crate::on_both_versions;
use crate::pty::Terminal;
use crate::real::{Real, wait_for_tui};
use crate::world::wait_until;

on_both_versions!(a_stale_claude_takes_back_no_turn);
on_both_versions!(a_stale_claude_takes_back_no_turn_that_came_while_it_was_idle);

/// Takes a turn in a plain interface, of which tandem learns nothing meanwhile.
fn say_unseen(window: &Terminal, prompt: &str) {
    window.type_line(prompt);
    window.wait_until("the answer", |screen| {
        screen.contents().rsplit_once(prompt).is_some_and(|(_, after)| after.contains("REPLY-"))
    });
}

#[track_caller]
fn assert_all_have(real: &Real, harnesses: &[&str], prompts: &[&str]) {
    for harness in harnesses {
        let seen = real.run(harness, "what now?");
        let counts: Vec<usize> = prompts.iter().map(|prompt| seen.count(prompt)).collect();
        assert_eq!(counts, vec![1; prompts.len()], "{prompts:?} in {harness}");
    }
    real.tandem(&["doctor"]);
}

fn close(mut window: Terminal, command: &str) {
    window.type_line(command);
    window.wait_exit();
}

#[test]
fn real_a_stale_pi_takes_back_no_turn_of_codex_or_of_another_pi() {
    let real = Real::with(&["codex", "pi"]);
    real.tandem(&["new"]);
    for between in ["codex", "pi"] {
        real.run("pi", &format!("first before {between}"));
        real.run("codex", &format!("second before {between}"));
        let path = real.native_file("pi");
        let mut pi = real.plain("pi", &["--session", path.to_str().unwrap()]);
        fs::create_dir_all(real.project.join("below")).unwrap();
        pi.current_dir(real.project.join("below"));
        let window = Terminal::spawn(pi);
        wait_for_tui(&window, "pi");
        let [third, fourth] = ["third", "fourth"].map(|it| format!("{it} with {between}"));
        real.run(between, &third);
        say_unseen(&window, &fourth);
        close(window, "/quit");
        assert_all_have(&real, &["codex", "pi"], &[&third, &fourth]);
    }
}

#[test]
fn real_a_plain_pi_rewinds_a_turn_that_it_had_loaded() {
    let real = Real::with(&["codex", "pi"]);
    real.tandem(&["new"]);
    real.run("pi", "first prompt");
    real.run("codex", "regretted");
    let window = Terminal::spawn(real.plain("pi", &["--continue"]));
    wait_for_tui(&window, "pi");
    window.type_line("/tree");
    for (shown, keys) in [("Session Tree", "\x1b[A\r"), ("No summary", "\r"), ("Navigated", "\x03")]
    {
        window.wait_for(shown);
        window.send(keys);
    }
    say_unseen(&window, "third prompt");
    close(window, "/quit");
    assert_eq!(real.run("codex", "what now?").count("regretted"), 0);
}

#[test]
fn real_a_stale_claudes_summary_takes_the_place_of_no_turn_that_it_missed() {
    let real = Real::with(&["codex", "claude"]);
    real.tandem(&["new"]);
    real.run("claude", "first prompt");
    real.run("codex", "second prompt");
    let id = real.native_id("claude");
    let window = Terminal::spawn(real.plain("claude", &["--resume", &id]));
    wait_for_tui(&window, "claude");
    real.plain_turn("claude", Some(&id), "missed prompt");
    window.type_line("/compact");
    window.wait_for("Compacted");
    close(window, "/exit");
    assert_all_have(&real, &["codex", "claude"], &["missed prompt"]);
}

#[test]
fn real_a_stale_copilots_summary_takes_the_place_of_no_turn_that_it_missed() {
    let real = Real::with(&["codex", "copilot"]);
    real.tandem(&["new"]);
    real.run("copilot", "first prompt");
    real.run("codex", "second prompt");
    let resume = format!("--resume={}", real.native_id("copilot"));
    let window = Terminal::spawn(real.plain("copilot", &[&resume]));
    window.wait_for("second prompt");
    wait_for_tui(&window, "copilot");
    real.script("answer", &json!([[{ "text": "missed answer" }]]));
    real.run("codex", "#do:answer");
    window.type_line("/compact");
    window.wait_for("Compaction completed");
    close(window, "/exit");
    assert_all_have(&real, &["codex", "copilot"], &["missed answer"]);
}

fn a_stale_claude_takes_back_no_turn(real: &Real) {
    real.tandem(&["new"]);
    real.run("claude", "first prompt");
    let id = real.native_id("claude");
    let windows = [(); 2].map(|()| Terminal::spawn(real.plain("claude", &["--resume", &id])));
    windows.iter().for_each(|window| wait_for_tui(window, "claude"));
    say_unseen(&windows[0], "second prompt");
    // The older version has no record of its rewinds, so only its open programs tell.
    if real.versions == crate::real::Versions::Oldest {
        wait_until("tandem has seen both", || real.tandem(&["log"]).contains("second prompt"));
    }
    say_unseen(&windows[1], "third prompt");
    windows.into_iter().for_each(|window| close(window, "/exit"));
    assert_all_have(real, &["codex", "claude"], &["first prompt", "second prompt", "third prompt"]);
}

fn a_stale_claude_takes_back_no_turn_that_came_while_it_was_idle(real: &Real) {
    real.tandem(&["new"]);
    real.run("claude", "first prompt");
    let id = real.native_id("claude");
    let window = Terminal::spawn(real.plain("claude", &["--resume", &id]));
    wait_for_tui(&window, "claude");
    // A window that is idle a moment after a prompt may still be about to take it.
    real.script("slow", &json!([[{ "sleep": 1.5 }, { "text": "second answer" }]]));
    real.plain_turn("claude", Some(&id), "#do:slow");
    real.tandem(&["sync"]);
    say_unseen(&window, "third prompt");
    close(window, "/exit");
    assert_all_have(real, &["codex", "claude"], &["second answer", "third prompt"]);
}

#[test]
fn real_a_backup_of_opencode_2_takes_back_no_turn() {
    let real = Real::with(&["codex", "opencode2"]);
    real.tandem(&["new"]);
    real.run("opencode", "first prompt");
    let database = real.native_file("opencode");
    let backup = real.home().join("backup.db");
    let connection = rusqlite::Connection::open(&database).unwrap();
    connection.execute("VACUUM INTO ?", [backup.to_str()]).unwrap();
    drop(connection);
    real.run("codex", "second prompt");
    for suffix in ["-wal", "-shm"] {
        let _ = fs::remove_file(format!("{}{suffix}", database.display()));
    }
    fs::copy(backup, database).unwrap();
    assert_all_have(&real, &["codex", "opencode"], &["first prompt", "second prompt"]);
}
