//! Keys that are typed while tandem starts a harness.

use std::fs;

use crate::fake::Fake;
use crate::on_both_versions;
use crate::pty::Terminal;
use crate::real::{MENU_KEY, Real, SWITCH_KEY, wait_for_bar, wait_for_tui};
use crate::world::wait_until;

on_both_versions!(a_prompt_that_is_typed_during_a_switch_reaches_the_model);

fn a_prompt_that_is_typed_during_a_switch_reaches_the_model(real: &Real) {
    let terminal = real.terminal(&[]);
    wait_for_tui(&terminal, "claude");
    for harness in ["codex", "claude"] {
        type_during_switch(real, &terminal, harness);
    }
}

fn type_during_switch(real: &Real, terminal: &Terminal, harness: &str) {
    terminal.send(SWITCH_KEY);
    wait_for_bar(terminal, &format!("● {harness}"));
    let prompt = format!("ahead of {harness}");
    terminal.send(&format!("{prompt}\r"));
    wait_until("the model has the prompt", || !real.requests(harness).is_empty());
    real.last_request(harness).assert_count(&prompt, 1);
}

/// Switches to a Codex that runs `start`, and is ready after that.
fn switch_to_codex_that_starts_with(fake: &Fake, start: &str) -> Terminal {
    let rollout = fake.native_file("codex");
    let script = format!(
        "printf '\\e[?2004h'; {start}; exec 3>>{}; read -r line; echo \"composer got [$line]\"; read -r",
        rollout.display()
    );
    fs::write(fake.home().join("codex.turn"), script).unwrap();
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("claude> ");
    terminal.send(SWITCH_KEY);
    wait_for_bar(&terminal, "● codex");
    terminal
}

#[test]
fn keys_outlast_a_start_that_discards_its_input() {
    let fake = Fake::paired();
    let discards = "until [[ -e go ]]; do read -r -t 0.05 || true; done";
    let terminal = switch_to_codex_that_starts_with(&fake, discards);
    terminal.send("ahead\r");
    wait_for_bar(&terminal, "keys wait");
    fs::write(fake.project.join("go"), "").unwrap();
    terminal.wait_for("composer got [ahead]");
}

#[test]
fn a_dialog_at_the_start_gets_its_answer_and_not_the_keys_typed_ahead() {
    let fake = Fake::paired();
    let asks = "until [[ -e go ]]; do sleep 0.05; done; read -r -p 'trust? ' said; echo \"dialog got [$said]\"";
    let terminal = switch_to_codex_that_starts_with(&fake, asks);
    terminal.send("ahead\r");
    wait_for_bar(&terminal, "keys wait");
    fs::write(fake.project.join("go"), "").unwrap();
    terminal.wait_for("trust? ");
    // Only a pause tells an answer from more of what was typed ahead.
    std::thread::sleep(std::time::Duration::from_secs(1));
    terminal.send("yes\r");
    terminal.wait_for("dialog got [yes]");
    terminal.wait_for("composer got [ahead]");
}

/// Types while tandem waits to open Claude again, and no harness has the terminal.
fn type_between_harnesses(fake: &Fake, keys: &str) -> Terminal {
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("claude> ");
    terminal.send("trap 'until [[ -e go ]]; do sleep .05; done; exit' TERM; echo slow$((1+1))\r");
    terminal.wait_for("slow2");
    terminal.send(SWITCH_KEY);
    terminal.wait_for("codex> ");
    terminal.send(SWITCH_KEY);
    terminal.wait_for("waiting for claude to finish");
    terminal.send(keys);
    fs::write(fake.project.join("go"), "").unwrap();
    terminal
}

#[test]
fn keys_between_two_harnesses_reach_the_second() {
    let fake = Fake::paired();
    type_between_harnesses(&fake, "echo between$((1+1))\r").wait_for("between2");
}

#[test]
fn the_menus_key_between_two_harnesses_opens_the_menu() {
    let fake = Fake::paired();
    wait_for_bar(&type_between_harnesses(&fake, MENU_KEY), "go to");
}

#[test]
fn real_keys_wait_for_a_composer_that_comes_after_the_reported_start() {
    let real = Real::with(&["claude", "copilot", "opencode2"]);
    real.add_config("harnesses = ['claude', 'copilot', 'opencode']");
    let terminal = real.terminal(&[]);
    wait_for_tui(&terminal, "claude");
    for harness in ["copilot", "opencode"] {
        type_during_switch(&real, &terminal, harness);
    }
}

#[test]
fn keys_for_a_harness_that_does_not_start_are_not_sent_to_another() {
    let fake = Fake::paired();
    let fails = "until [[ -e go ]]; do sleep 0.05; done; exit 1";
    let terminal = switch_to_codex_that_starts_with(&fake, fails);
    terminal.send("echo ahead\r");
    wait_for_bar(&terminal, "keys wait");
    fs::write(fake.project.join("go"), "").unwrap();
    terminal.wait_for("echo ahead");
    terminal.send("$((1+1))\r");
    terminal.wait_for("ahead2");
}
