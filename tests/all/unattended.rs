//! Work that goes on past every limit with nobody there, on the real harnesses.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use jiff::Timestamp;
use rustix::process::Signal;
use serde_json::json;

use crate::pty::Terminal;
use crate::real::{Real, Request, limit, wait_for_bar, wait_for_tui};
use crate::world::{stdout_of, token, wait_until};

const FAR: i64 = 1_900_000_000;
const CONFIG: &str = r#"
harnesses = ["one", "codex", "two"]
notify = ["sh", "-c", "echo \"$0: $1\" >> ~/told"]
[profiles.one]
harness = "claude"
home = "~/one"
env.CLAUDE_CODE_OAUTH_TOKEN = "one"
args = ["--model", "model-one"]
[profiles.two]
harness = "claude"
home = "~/two"
env.CLAUDE_CODE_OAUTH_TOKEN = "two"
args = ["--model", "model-two"]
"#;

/// `one` and Codex are limited for good. `two` takes a step, which waits for [`limit_two_briefly`].
fn three_accounts(before: &str, after: &str) -> Real {
    let real = Real::with(&["claude", "codex"]);
    ["one", "two"].into_iter().for_each(|home| real.copy_claudes_home(home));
    real.add_config(&format!("{before}{CONFIG}{after}"));
    let step = json!([{ "thinking": "thought-of-one" }, { "tool": "Bash", "input": { "command": "echo step-$((6*7))" } }]);
    real.script("task", &json!([step, limit("claude", FAR)]));
    real.script("after-one", &json!([limit("codex", FAR)]));
    real.script(
        "after-codex",
        &json!([[{ "wait_for": "go" }, { "tool": "Bash", "input": { "command": "true" } }]]),
    );
    real.script("after-two", &json!([[{ "text": "The task is done." }]]));
    for name in ["one", "codex", "two"] {
        real.script_cue(&format!("[tandem] {name} reached"), &format!("after-{name}"));
    }
    real
}

fn requests_of(real: &Real, profile: &str) -> Vec<Request> {
    let is_its = |request: &Request| request.body["model"] == format!("model-{profile}");
    real.requests("claude").into_iter().filter(is_its).collect()
}

/// Returns the reset, which counts from now however slow the machine has been.
fn limit_two_briefly(real: &Real) -> i64 {
    wait_until("the second profile has the task", || !requests_of(real, "two").is_empty());
    let reset = Timestamp::now().as_second() + 15;
    real.script("after-codex", &json!([[], limit("claude", reset)]));
    real.release("go");
    reset
}

fn told(real: &Real) -> Vec<String> {
    let text = fs::read_to_string(real.home().join("told")).unwrap_or_default();
    text.lines().map(|line| line.split(" until").next().unwrap().to_owned()).collect()
}

fn assert_finished_once(real: &Real, reset: i64) {
    assert!(Timestamp::now().as_second() >= reset);
    let seen = requests_of(real, "two").pop().unwrap();
    for text in ["#do:task", "step-42", "[tandem] two reached", "GitHub token withheld"] {
        seen.assert_count(text, 1);
    }
    seen.assert_count("thought-of-one", 0);
    let has_token = |request: &Request| request.body.to_string().contains(&token());
    assert!(requests_of(real, "one").iter().all(has_token));
    assert!(!real.requests("codex").iter().chain(&requests_of(real, "two")).any(has_token));
    wait_until("every notification has run", || told(real).len() >= 4);
    assert_eq!(
        told(real),
        [
            "tandem: one has stopped, and codex takes over",
            "tandem: codex has stopped, and two takes over",
            "tandem: all are limited; waiting",
            "tandem: the wait is over, and two goes on",
        ]
    );
}

#[test]
fn real_a_task_outlasts_three_limits_with_no_key_pressed() {
    let real = three_accounts("on_limit = 'switch'\nwait_for_reset = true", "failover = true");
    let terminal = Terminal::spawn(real.on_subscription(&[]));
    wait_for_tui(&terminal, "claude");
    terminal.type_line(&format!("use {} #do:task", token()));
    let reset = limit_two_briefly(&real);
    wait_for_bar(&terminal, "waiting until");
    terminal.wait_for("The task is done.");
    let names = fs::read_to_string(real.home().join(".codex/session_index.jsonl")).unwrap();
    assert!(!names.contains("ghp_"), "{names}");
    assert_finished_once(&real, reset);
}

#[test]
fn real_a_run_waits_for_the_first_reset() {
    let real = three_accounts("", "failover = true");
    real.tandem(&["new"]);
    let prompt = format!("use {} #do:task", token());
    let mut run = real.on_subscription(&["run", "--on", "one", "--failover", "--wait", &prompt]);
    let run = std::thread::spawn(move || run.output().unwrap());
    let reset = limit_two_briefly(&real);
    assert!(stdout_of(run.join().unwrap()).contains("The task is done."));
    assert_finished_once(&real, reset);
}

#[test]
fn real_a_taker_that_does_not_start_leaves_the_wait_for_a_reset() {
    let real = three_accounts("on_limit = 'switch'\nwait_for_reset = true", "");
    let codex = real.programs["codex"].display();
    let broken = real.home().join("broken");
    let script = format!("#!/bin/bash\n[ -t 1 ] && exit 3\nexec {codex} \"$@\"");
    fs::write(&broken, script)
        .and_then(|()| fs::set_permissions(&broken, Permissions::from_mode(0o755)))
        .unwrap();
    real.configure("codex", "binary", broken.to_str().unwrap());
    let terminal = Terminal::spawn(real.on_subscription(&[]));
    wait_for_tui(&terminal, "claude");
    terminal.type_line("#do:task");
    wait_until("it waits", || told(&real).len() == 2);
    assert_eq!(told(&real)[1], "tandem: all are limited; waiting");
}

#[test]
fn real_a_taker_that_its_provider_refuses_leaves_the_wait_for_a_reset() {
    let real = three_accounts("on_limit = 'switch'\nwait_for_reset = true", "");
    let body = json!({ "error": { "type": "invalid_request_error", "message": "not this" } });
    real.script("after-one", &json!([[{ "status": 400, "body": body }]]));
    let terminal = Terminal::spawn(real.on_subscription(&[]));
    wait_for_tui(&terminal, "claude");
    terminal.type_line("#do:task");
    wait_until("it waits", || told(&real).len() == 2);
    assert_eq!(told(&real)[1], "tandem: all are limited; waiting");
}

#[test]
fn real_a_task_reaches_no_second_account_unasked_and_goes_on_only_so_often() {
    for (before, after, why) in [
        ("", "", "two was skipped, since the task was one's, on another account"),
        ("max_continuations = 1", "failover = true", "as often as max_continuations allows"),
    ] {
        let real = three_accounts(before, after);
        real.tandem(&["new"]);
        let output = real
            .on_subscription(&["run", "--on", "one", "--failover", "#do:task"])
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && said.contains(why), "{said}");
        assert_eq!(real.requests("codex").len(), 1);
        assert_eq!(requests_of(&real, "two").len(), 0);
    }
}

/// Returns once tandem waits, with Codex and then Claude at their limits for so many seconds.
fn wait_with_two_limited(real: &Real, seconds: [i64; 2]) -> (Terminal, [i64; 2]) {
    real.add_config("on_limit = 'switch'\nwait_for_reset = true");
    real.script(
        "task",
        &json!([[{ "wait_for": "go" }, { "tool": "exec_command", "input": { "cmd": "true" } }]]),
    );
    real.script("done", &json!([[{ "text": "The task is done." }]]));
    real.script_cue("[tandem] codex reached", "after-codex");
    real.script_cue("[tandem] claude reached", "done");
    let mut command = real.on_subscription(&["--active", "codex"]);
    command.env("TERM_PROGRAM", "iTerm.app");
    let terminal = Terminal::spawn(command);
    wait_for_tui(&terminal, "codex");
    terminal.type_line("#do:task");
    wait_until("codex has the task", || !real.requests("codex").is_empty());
    let after = |seconds| Timestamp::now().as_second() + seconds;
    let codex_reset = after(seconds[0]);
    real.script("task", &json!([[], limit("codex", codex_reset)]));
    let step = json!([{ "wait_for": "on" }, { "tool": "Bash", "input": { "command": "true" } }]);
    real.script("after-codex", &json!([step]));
    real.release("go");
    wait_until("claude has the task", || !real.requests("claude").is_empty());
    let claude_reset = after(seconds[1]);
    real.script("after-codex", &json!([[], limit("claude", claude_reset)]));
    real.release("on");
    wait_until("it waits", || notifications(&terminal).len() == 2);
    (terminal, [codex_reset, claude_reset])
}

fn notifications(terminal: &Terminal) -> Vec<String> {
    let output = String::from_utf8_lossy(&terminal.raw_output()).into_owned();
    let texts = output.split("\x1b]9;tandem: ").skip(1);
    texts.map(|text| text.split(['\x07', ';']).next().unwrap().to_owned()).collect()
}

#[test]
fn real_a_wait_that_is_slept_through_ends_once_in_the_first_to_reset() {
    let real = Real::with(&["claude", "codex"]);
    let (terminal, [reset, _]) = wait_with_two_limited(&real, [60, 3600]);
    terminal.signal(Signal::STOP);
    wait_until("the reset has passed", || Timestamp::now().as_second() > reset);
    terminal.signal(Signal::CONT);
    terminal.wait_for("The task is done.");
    let seen = real.last_request("codex");
    seen.assert_count("#do:task", 1);
    seen.assert_count("[tandem] claude reached", 1);
    assert_eq!(
        notifications(&terminal),
        [
            "codex has stopped, and claude takes over",
            "all are limited",
            "the wait is over, and codex goes on"
        ]
    );
}

#[test]
fn real_claude_that_goes_on_by_itself_is_not_told_to_again() {
    let real = Real::with(&["claude", "codex"]);
    real.script_cue("Your claude.ai usage limit has reset", "done");
    let (terminal, [_, reset]) = wait_with_two_limited(&real, [3600, 30]);
    // Otherwise tandem would be the first of the two.
    terminal.signal(Signal::STOP);
    // It lets half a minute or more pass after the reset.
    wait_until("claude may go on", || Timestamp::now().as_second() > reset + 30);
    let has_gone_on = || real.last_request("claude").count("usage limit has reset") == 1;
    wait_until("claude has gone on", has_gone_on);
    terminal.signal(Signal::CONT);
    wait_until("the wait has ended", || notifications(&terminal).len() == 3);
    assert_eq!(notifications(&terminal)[2], "the wait is over, since the conversation has gone on");
    assert_eq!(real.say(&terminal, "claude", "thanks").count("[tandem] claude reached"), 0);
}
