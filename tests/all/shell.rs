//! The prompt, and the harness's terminal.

use std::fs;

use rustix::process::Signal;

use crate::fake::{Fake, answer, chained, prompt};
use crate::pty::Terminal;
use crate::real::wait_for_prompt;
use crate::world::{TANDEM, append, wait_until};

fn in_claude(fake: &Fake) -> Terminal {
    let terminal = fake.terminal(&[]);
    terminal.wait_for("claude> ");
    terminal
}

fn at_prompt(fake: &Fake) -> Terminal {
    let terminal = in_claude(fake);
    terminal.send("exit 0\r");
    wait_for_prompt(&terminal, "claude");
    terminal
}

#[test]
fn keys_pastes_mouse_and_size_reach_the_harness_unchanged() {
    let fake = Fake::new();
    let terminal = in_claude(&fake);
    let keys = "\x03\x04\x1a\r\x1b[A\x1b[200~é\n\x1b[201~\x1b[<0;3;4M\0";
    let read = format!(
        "stty raw -echo; echo listen$((1+1)); head -c {} >keys; stty sane; echo heard$((1+1))\r",
        keys.len()
    );
    terminal.send(&read);
    terminal.wait_for("listen2");
    terminal.send(keys);
    terminal.wait_for("heard2");
    assert_eq!(fs::read_to_string(fake.project.join("keys")).unwrap(), keys);

    terminal.resize(30, 90);
    terminal.send(
        "until [[ $(stty size) == *90 ]]; do :; done; echo wide$(stty size | cut -d' ' -f2)\r",
    );
    terminal.wait_for("wide90");
}

#[test]
fn the_harness_gets_the_arguments() {
    let fake = Fake::new();
    fake.terminal(&["--", "--model", "x y"]).wait_for("--model x y");
}

#[test]
fn the_harness_gets_the_sessions_id() {
    let fake = Fake::new();
    let terminal = in_claude(&fake);
    let id = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    terminal.send("echo in-$TANDEM_SESSION\r");
    terminal.wait_for(&format!("in-{id}"));
}

#[test]
fn tandem_ends_with_the_exit_code_of_the_harness() {
    let fake = Fake::new();
    let mut terminal = in_claude(&fake);
    terminal.send("exit 7\r");
    wait_for_prompt(&terminal, "claude");
    terminal.send("exit\r");
    assert_eq!(terminal.wait_exit().code(), Some(7));
}

#[test]
fn tandems_last_line_says_how_to_continue() {
    let fake = Fake::new();
    let mut terminal = fake.terminal(&["--", "--model", "x y"]);
    terminal.wait_for("--model x y");
    terminal.send("exit 7\r");
    wait_for_prompt(&terminal, "claude");
    let id = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    terminal.send("exit\r");
    terminal.wait_exit();
    let screen = terminal.screen();
    let hint = format!("to continue this session: tandem resume {id}");
    assert!(screen.trim_end().ends_with(&hint), "{screen}");
}

#[test]
fn the_terminal_is_restored_however_either_ends() {
    for ending in [None, Some(Signal::TERM), Some(Signal::HUP), Some(Signal::KILL)] {
        let fake = Fake::new();
        // Under a parent, because the pty goes with the leader of its session.
        let outer = fake.command("sh", &["-c", "\"$0\"; read -r _", TANDEM]);
        let terminal = Terminal::spawn(outer);
        terminal.wait_for("claude> ");
        terminal.send("printf '\\033[?1049h\\033[?1000h\\033[?25l\\033[>5u'; ps -o ppid= $PPID >tandem; echo set$((1+1))\r");
        terminal.wait_for("set2");
        match ending {
            Some(signal) => {
                let pid = fs::read_to_string(fake.project.join("tandem"))
                    .unwrap()
                    .trim()
                    .parse()
                    .unwrap();
                rustix::process::kill_process(rustix::process::Pid::from_raw(pid).unwrap(), signal)
                    .unwrap();
            }
            None => {
                terminal.send("kill -9 $$\r");
                wait_for_prompt(&terminal, "claude");
                terminal.send("\x04");
            }
        }
        terminal.wait_until("the modes are off", |screen| {
            !screen.alternate_screen()
                && !screen.hide_cursor()
                && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
        });
        wait_until("the terminal edits lines again", || !terminal.is_raw());
        assert!(terminal.raw_output().windows(3).any(|bytes| bytes == b"\x1b[<"), "{ending:?}");
    }
}

#[test]
fn a_signal_to_tandem_reaches_the_harness_and_ends_both() {
    let fake = Fake::new();
    let mut terminal = in_claude(&fake);
    terminal.send("trap 'exit 42' TERM; echo trapped$((1+1)); while :; do sleep 0.05; done\r");
    terminal.wait_for("trapped2");
    terminal.signal(Signal::TERM);
    assert_eq!(terminal.wait_exit().code(), Some(42));
    assert!(terminal.screen().contains("to continue this session"));
}

#[test]
fn enter_resumes_the_harness() {
    let fake = Fake::new();
    let terminal = at_prompt(&fake);
    terminal.send("\r");
    terminal.wait_until("a second start", |screen| {
        screen.contents().matches("claude started").count() == 2
    });
    terminal.send("exit 0\r");
    wait_for_prompt(&terminal, "claude");
}

#[test]
fn tab_completes_a_command() {
    let fake = Fake::new();
    let terminal = at_prompt(&fake);
    terminal.send("swi\t");
    terminal.wait_for("(claude)> switch");
}

#[test]
fn switch_enters_the_other_harness() {
    let fake = Fake::new();
    let terminal = at_prompt(&fake);
    terminal.send("switch\r");
    terminal.wait_for("codex> ");
    terminal
        .wait_for(&format!("codex started with: resume {} --no-daemon", fake.native_id("codex")));
}

#[test]
fn the_up_key_recalls_a_command_from_before_a_launch() {
    let fake = Fake::new();
    let terminal = at_prompt(&fake);
    terminal.send("switch\r");
    terminal.wait_for("codex> ");
    terminal.send("exit 0\r");
    wait_for_prompt(&terminal, "codex");
    terminal.send("\x1b[A");
    terminal.wait_for("(codex)> switch");
}

#[test]
fn commands_use_the_shells_own_session() {
    let fake = Fake::new();
    let terminal = at_prompt(&fake);
    let own = fake.json(&["status"])["id"].as_str().unwrap().to_owned();
    fake.tandem(&["new"]);
    terminal.send("status\r");
    terminal.wait_for(&format!("session      {own}"));
}

#[test]
fn no_failure_ends_the_shell() {
    let fake = Fake::new();
    let mut terminal = at_prompt(&fake);
    fs::remove_file(fake.home().join("bin/codex")).unwrap();
    for (line, reply) in [
        ("frobnicate", "is no command"),
        ("log --grep 'open", "quote is not closed"),
        ("switch", "npm install -g"),
        ("status", "session      "),
    ] {
        terminal.send(&format!("{line}\r"));
        terminal.wait_for(reply);
        wait_for_prompt(&terminal, "claude");
    }
    terminal.send("abandoned");
    terminal.wait_for("abandoned");
    terminal.send("\x03");
    wait_for_prompt(&terminal, "claude");
    terminal.send("exit\r");
    assert!(terminal.wait_exit().success());
}

/// Has the running Claude take a turn, and waits until Codex's side has it.
fn take_a_live_turn(fake: &Fake) {
    wait_until("the shadow exists", || fake.side("codex", "path").is_string());
    let codex = fake.native_file("codex");
    let turn = chained(serde_json::Value::Null, &[prompt("live"), answer("followed")]);
    append(&fake.native_file("claude"), turn);
    wait_until("the shadow has the turn", || {
        fs::read_to_string(&codex).unwrap().contains("task_complete")
    });
}

#[test]
fn the_shadow_follows_while_the_harness_runs() {
    let fake = Fake::new();
    let _terminal = in_claude(&fake);
    take_a_live_turn(&fake);
    assert_eq!(fake.history("codex"), ["[via claude-code] live", "[via claude-code] followed"]);
}

#[test]
fn a_running_harness_gets_no_append() {
    let fake = Fake::new();
    let terminal = in_claude(&fake);
    take_a_live_turn(&fake);
    let claude = fake.native_file("claude");
    let before = fs::read(&claude).unwrap();
    fake.turn("codex", "meanwhile");
    assert!(fake.tandem(&["sync"]).contains("claude lacks 1 turn while the session is open"));
    assert!(
        fake.failure(&["resume"]).contains("open in claude under tandem (on the terminal /dev/")
    );
    assert_eq!(fs::read(&claude).unwrap(), before);
    terminal.send("exit 0\r");
    wait_for_prompt(&terminal, "claude");
    assert_eq!(fake.history("claude").len(), 4);
}

#[test]
fn a_failing_sync_neither_ends_nor_garbles_the_harness() {
    let fake = Fake::paired();
    let codex = fake.native_file("codex");
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("claude> ");
    let above_bar = || terminal.screen().rsplit_once('\n').unwrap().0.trim_end().to_owned();
    let screen = above_bar();
    fs::remove_file(&codex).unwrap();
    let program = fake.home().join("bin/codex");
    fs::remove_file(&program).unwrap();
    std::os::unix::fs::symlink("/usr/bin/false", program).unwrap();
    fake.turn("claude", "unsynced");
    terminal.send("echo alive$((1+1))\r");
    terminal.wait_for("alive2");
    assert!(above_bar().starts_with(&screen) && !above_bar().contains("codex"));
    terminal.send("exit 0\r");
    terminal.wait_for("warning: codex is not in sync");
}
