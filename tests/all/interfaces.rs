//! The real TUIs on a pty, judged by the screen and by what they send to the model.

use std::fs;

use rustix::process::Signal;

use crate::on_both_versions;
use crate::pty::Terminal;
use crate::real::{
    Real, Versions, leave, other, switch, switch_to, via, wait_for_bar, wait_for_prompt,
    wait_for_tui,
};
use crate::world::{TANDEM, wait_until};

on_both_versions!(
    a_conversation_begun_in_claude_goes_back_and_forth,
    a_conversation_begun_in_codex_goes_back_and_forth,
    each_harness_survives_ctrl_z_and_ends_with_tandem,
    ctrl_c_stops_a_run_and_not_the_shell,
    both_pickers_list_the_session,
    the_demo_shows_what_the_model_was_sent,
);

fn a_conversation_begun_in_claude_goes_back_and_forth(real: &Real) {
    back_and_forth(real, "claude");
}

fn a_conversation_begun_in_codex_goes_back_and_forth(real: &Real) {
    back_and_forth(real, "codex");
}

fn back_and_forth(real: &Real, first: &str) {
    let second = other(first);
    let mut terminal = real.terminal(&["--active", first]);
    wait_for_tui(&terminal, first);
    real.say(&terminal, first, "opening #do:tools");
    // Only the running tandem can have written this: `status` and `log` never deliver.
    let shadow = || {
        fs::read_to_string(real.side(second, "path").as_str().unwrap_or_default())
            .unwrap_or_default()
    };
    wait_until("the shadow has the turn", || shadow().contains("has used its tools"));

    switch(&terminal, first);
    terminal.wait_for(&via(first, "opening #do:tools"));
    terminal.wait_for("has used its tools.");
    if (second, real.versions) == ("codex", Versions::Newest) {
        terminal.send("\x14");
        terminal.wait_for("claude-ran-42");
    }
    if (second, real.versions) != ("codex", Versions::Oldest) {
        terminal.wait_for(&format!("edited by {first}"));
    }
    if (second, real.versions) == ("codex", Versions::Newest) {
        terminal.send("\x14");
        wait_for_tui(&terminal, second);
    }
    let seen = real.say(&terminal, second, "reply from the other side");
    assert_eq!(seen.texts("user"), [&via(first, "opening #do:tools"), "reply from the other side"]);
    assert_eq!(seen.count(&format!("{first}-ran-42")), 1);

    switch(&terminal, second);
    terminal.wait_for(&via(second, "reply from the other side"));
    let seen = real.say(&terminal, first, "home again");
    assert_eq!(
        seen.texts("user"),
        ["opening #do:tools", &via(second, "reply from the other side"), "home again"]
    );

    leave(&terminal, first);
    terminal.send(&format!("run --on {second} what's wrong?\r"));
    wait_until("the run has ended", || real.json(&["log", "--last", "1"])[1]["harness"] == second);
    wait_for_prompt(&terminal, first);
    assert_eq!(
        real.last_request(second).texts("user")[2..],
        [&via(first, "home again"), "what's wrong?"]
    );
    terminal.send("\x04");
    terminal.wait_for(&format!(
        "to continue this session: tandem resume {}",
        real.json(&["status"])["id"].as_str().unwrap()
    ));
    assert!(terminal.wait_exit().success());
    real.tandem(&["doctor"]);
}

fn each_harness_survives_ctrl_z_and_ends_with_tandem(real: &Real) {
    for harness in ["claude", "codex"] {
        let mut bash = real.command("bash", &["--norc", "-i"]);
        bash.env("PS1", "outer$ ");
        let terminal = Terminal::spawn(bash);
        terminal.send(&format!("'{TANDEM}' --active {harness}\r"));
        wait_for_tui(&terminal, harness);
        terminal.send("\x1a");
        terminal.wait_for("Stopped");
        terminal.send("jobs -p >pid; printf '\\033c'\r");
        terminal.wait_until("an empty screen", |screen| screen.contents().trim() == "outer$");
        terminal.send("fg\r");
        wait_for_tui(&terminal, harness);
        // Codex 0.145 drops keys while it draws its history again.
        terminal.wait_until_it_takes_keys();
        real.say(&terminal, harness, "after the pause");

        let pid = fs::read_to_string(real.project.join("pid")).unwrap().trim().parse().unwrap();
        rustix::process::kill_process(rustix::process::Pid::from_raw(pid).unwrap(), Signal::TERM)
            .unwrap();
        terminal.wait_for("to continue this session: tandem resume");
        terminal.with_screen(|screen| {
            assert!(!screen.alternate_screen() && !screen.hide_cursor());
            assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        });
    }
}

fn ctrl_c_stops_a_run_and_not_the_shell(real: &Real) {
    real.script("held", &serde_json::json!([[{ "wait_for": "never" }]]));
    let terminal = real.terminal(&[]);
    wait_for_tui(&terminal, "claude");
    leave(&terminal, "claude");
    for harness in ["claude", "codex"] {
        terminal.send(&format!("run --on {harness} #do:held\r"));
        terminal.wait_until("the model has the prompt", |_| !real.requests(harness).is_empty());
        terminal.send("\x03");
        terminal.wait_for(&format!("{harness} was interrupted"));
        wait_for_prompt(&terminal, "claude");
    }
}

fn both_pickers_list_the_session(real: &Real) {
    real.tandem(&["new", "--name", "picked"]);
    real.run("codex", "the opening words");
    real.run("claude", "headless");
    Terminal::spawn(real.plain("claude", &["--resume"])).wait_for("picked");
    let no_daemon: &[&str] = if real.versions == Versions::Newest { &["--no-daemon"] } else { &[] };
    Terminal::spawn(real.plain("codex", &[&["resume"], no_daemon].concat())).wait_for("picked");
}

fn the_demo_shows_what_the_model_was_sent(real: &Real) {
    let mut terminal = real.terminal(&["demo"]);
    terminal.wait_for("Press Enter to start");
    terminal.send("\r");
    wait_for_tui(&terminal, "claude");
    wait_for_bar(&terminal, "1/4 type #do:tools");
    terminal.type_line("my favourite colour is teal");
    wait_for_bar(&terminal, "2/4 press ctrl-]");
    switch_to(&terminal, "codex");
    wait_for_bar(&terminal, "3/4");
    terminal.type_line("what did I say");
    terminal.wait_for("2 prompts, 1 answer");
    wait_for_bar(&terminal, "4/4 type #do:usage-limit");
    terminal.type_line("#do:usage-limit");
    wait_for_bar(&terminal, "ctrl-] continues in claude");
    switch_to(&terminal, "claude");
    wait_for_bar(&terminal, "the work went on");
    leave(&terminal, "claude");
    terminal.send("exit\r");
    assert!(terminal.wait_exit().success());
    assert!(!real.home().join(".tandem/tandem.db").exists());
    assert_eq!(fs::read_dir(real.home().join(".cache/tandem")).unwrap().count(), 0);
    assert!(real.requests("claude").is_empty());
}
