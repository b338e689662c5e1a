//! One conversation through all five real harnesses, and who takes part when five are installed.

use std::fs;

use serde_json::Value;

use crate::fake::Fake;
use crate::real::{MENU_KEY, Real, Request, switch_to, wait_for_bar, wait_for_tui};

const RING: [&str; 5] = ["claude", "codex", "opencode", "copilot", "pi"];

/// The turns so far, the last of which is the request's own.
#[track_caller]
fn assert_holds_all_once(seen: &Request, turns: &[(usize, &str)]) {
    for &(round, name) in turns {
        let times = turns.iter().filter(|(_, other)| *other == name).count();
        assert_eq!(seen.count(&format!("round {round} in {name}")), 1, "{name} in {turns:?}");
        let results = seen.texts("result");
        for output in ["ran", "failed"].map(|it| format!("{name}-{it}-42")) {
            assert_eq!(
                results.iter().filter(|it| it.contains(&output)).count(),
                times,
                "{output} in {turns:?}"
            );
        }
    }
    assert_eq!(seen.count("has used its tools"), turns.len() - 1, "{turns:?}");
    assert_eq!(seen.count("tandem-marker"), usize::from(turns.len() > 1));
}

fn go_round_twice(real: &Real, mut take_turn: impl FnMut(&str, &str) -> Request) {
    let mut turns = Vec::new();
    for (round, name) in [1, 2].into_iter().flat_map(|round| RING.map(|name| (round, name))) {
        // Not every harness overwrites a file.
        let _ = fs::remove_file(real.project.join(format!("from-{name}.txt")));
        turns.push((round, name));
        assert_holds_all_once(
            &take_turn(name, &format!("round {round} in {name} #do:tools")),
            &turns,
        );
    }
    real.tandem(&["doctor"]);
    assert_eq!(real.json(&["status"])["quarantined"], 0);
}

#[test]
fn real_a_conversation_goes_round_all_five_twice_by_run() {
    let real = Real::with_every_harness();
    real.tandem(&["new"]);
    go_round_twice(&real, |name, prompt| real.run(name, prompt));
}

#[test]
fn real_a_conversation_goes_round_all_five_twice_by_the_key() {
    let real = Real::with_every_harness();
    let terminal = real.terminal(&[]);
    wait_for_tui(&terminal, "claude");
    go_round_twice(&real, |name, prompt| {
        if !prompt.starts_with("round 1 in claude") {
            switch_to(&terminal, name);
        }
        real.say(&terminal, name, prompt)
    });
}

/// The probe is the conformance suite for the real programs: it runs whatever takes part.
#[test]
fn real_every_harness_takes_up_the_tools_of_every_other() {
    for real in [Real::with_every_harness(), Real::with(&["claude", "opencode"])] {
        let passed = real.tandem(&["doctor", "--probe"]);
        assert_eq!(passed.matches("its model received every prompt").count(), real.programs.len());
    }
}

pub fn with_copilot_and_pi() -> Fake {
    let fake = Fake::new();
    for (name, version) in [("copilot", "1.0.102"), ("pi", "1.10.0")] {
        std::os::unix::fs::symlink("claude", fake.home().join("bin").join(name)).unwrap();
        fs::write(fake.home().join(format!("{name}.version")), version).unwrap();
    }
    fake
}

fn sides(fake: &Fake) -> Vec<String> {
    let Value::Object(sides) = fake.json(&["status"])["harnesses"].take() else { panic!() };
    sides.keys().cloned().collect()
}

#[test]
fn copilot_or_pi_gets_nothing_until_the_user_brings_it_in() {
    let fake = with_copilot_and_pi();
    fake.tandem(&["new"]);
    fake.turn("claude", "hello");
    fake.tandem(&["switch"]);
    fake.tandem(&["switch"]);
    let by_agent =
        fake.command(crate::world::TANDEM, &["switch", "pi"]).env("CLAUDECODE", "1").output();
    assert!(!by_agent.unwrap().status.success());
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("claude> ");
    terminal.send(&format!("{} switch copilot\r", crate::world::TANDEM));
    terminal.wait_for("only the user can bring it in");
    drop(terminal);
    assert_eq!(sides(&fake), ["claude", "codex"]);
    assert!(!fake.home().join(".pi").exists());
    assert!(!fake.home().join(".copilot").exists());
}

#[test]
fn a_switch_to_pi_brings_it_into_that_session_alone() {
    let fake = with_copilot_and_pi();
    fake.tandem(&["new"]);
    fake.turn("claude", "hello");
    fake.tandem(&["switch", "pi"]);
    fake.turn("claude", "again");
    fake.tandem(&["sync"]);
    assert_eq!(sides(&fake), ["claude", "codex", "pi"]);
    assert!(fs::read_to_string(fake.native_file("pi")).unwrap().contains("re: again"));

    fake.tandem(&["new"]);
    assert_eq!(sides(&fake), ["claude", "codex"]);
}

#[test]
fn the_harnesses_setting_decides_who_takes_part() {
    let fake = with_copilot_and_pi();
    fake.write_config("harnesses = ['claude', 'copilot']");
    fake.tandem(&["new"]);
    assert_eq!(sides(&fake), ["claude", "copilot"]);
    assert!(fake.failure(&["switch", "pi"]).contains("not among `harnesses`"));
}

#[test]
fn real_the_chooser_goes_straight_to_any_one_and_keeps_its_keys() {
    let real = Real::with(&["claude", "codex", "copilot", "pi"]);
    real.add_config("harnesses = []");
    let terminal = real.terminal(&[]);
    terminal.resize(30, 80);
    wait_for_tui(&terminal, "claude");
    for cancel in ["x", "9", "\x1b"] {
        terminal.send(MENU_KEY);
        wait_for_bar(&terminal, "1 claude  2 codex  3 copilot  4 pi");
        terminal.send(cancel);
        wait_for_bar(&terminal, "● claude");
    }
    assert_eq!(real.say(&terminal, "claude", "first").texts("user"), ["first"]);
    terminal.send(&format!("{MENU_KEY}4"));
    wait_for_tui(&terminal, "pi");
    wait_for_bar(&terminal, "○ claude  ○ codex  ● pi");
    assert_eq!(real.say(&terminal, "pi", "second").count("first"), 1);
    assert!(!real.home().join(".copilot/session-state").exists());
}
