//! A prompt arrives whole and once, or its command fails and says why.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fake::Fake;
use crate::on_both_versions;
use crate::pty::Terminal;
use crate::real::Real;
use crate::world::{TANDEM, with_stdin};

/// The stand-in never says that it has started, so prompts stay in the queue.
fn running(fake: &Fake) -> Terminal {
    fake.tandem(&["new", "--name", "one"]);
    let terminal = fake.terminal(&["resume"]);
    terminal.wait_for("claude> ");
    terminal
}

/// Makes a request as the first release did.
fn request(fake: &Fake, request: &Value) -> UnixStream {
    let files = fs::read_dir(fake.home().join(".tandem/run")).unwrap();
    let mut paths = files.map(|file| file.unwrap().path());
    let socket = paths.find(|path| path.extension().is_some_and(|ending| ending == "sock"));
    let mut stream = UnixStream::connect(socket.unwrap()).unwrap();
    writeln!(stream, "{request}").unwrap();
    stream
}

fn state(fake: &Fake) -> Value {
    let mut line = String::new();
    BufReader::new(request(fake, &json!("state"))).read_line(&mut line).unwrap();
    serde_json::from_str::<Value>(&line).unwrap()["Ok"].take()
}

#[test]
fn a_request_whose_command_has_given_up_is_not_acted_on() {
    let fake = Fake::new();
    let terminal = running(&fake);
    terminal.signal(Signal::STOP);
    drop(request(&fake, &json!({ "prompt": { "text": "too late" } })));
    drop(request(&fake, &json!({ "switch": { "to": "codex" } })));
    terminal.signal(Signal::CONT);
    fake.tandem(&["send", "one", "in time"]);
    let state = state(&fake);
    assert_eq!(state["unsent"], json!(["in time"]));
    assert_eq!(state["harness"], "claude");
    assert_eq!(state["switch"], Value::Null);
}

#[test]
fn words_that_look_like_options_stay_in_the_prompt() {
    let fake = Fake::new();
    let _terminal = running(&fake);
    assert_eq!(fake.tandem(&["send", "one", "what", "does", "--json", "print"]), "");
    assert!(fake.json(&["send", "one", "explain", "ls", "-h"])["id"].is_string());
    assert_eq!(state(&fake)["unsent"], json!(["what does --json print", "explain ls -h"]));
}

#[test]
fn a_prompt_that_is_too_long_gets_a_short_refusal_with_the_limit() {
    let fake = Fake::new();
    let _terminal = running(&fake);
    for (args, megabytes, limit) in [
        (&["send", "one", "-"][..], 20, "16 MiB"),
        (&["send", "one", "-"], 11, "10 MiB"),
        (&["run", "--on", "codex", "-"], 2, "1048576 characters"),
        (&["spawn", "--active", "codex", "-"], 2, "1048576 characters"),
    ] {
        let output = with_stdin(fake.command(TANDEM, args), &"x".repeat(megabytes << 20));
        let told = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && told.contains(limit) && told.len() < 300, "{told}");
    }
    fs::write(fake.home().join("codex.turn"), "cat >&2; exit 1").unwrap();
    let output = with_stdin(fake.command(TANDEM, &["run", "--on=codex", "-"]), &"x".repeat(99_999));
    assert!((2000..3000).contains(&output.stderr.len()));
}

on_both_versions!(a_command_is_done_or_sent_as_text_or_refused);

fn a_command_is_done_or_sent_as_text_or_refused(real: &Real) {
    real.tandem(&["new"]);
    real.run("claude", "opening words");
    for (command, advice) in
        [("/clear", "`tandem new`"), ("/model haiku", "--model"), ("/resume", "`tandem resume`")]
    {
        let told = real.failure(&["run", "--on", "claude", command]);
        assert!(told.contains(advice), "{told}");
    }
    assert_eq!(real.run("claude", "/tmp/file is what?").count("opening words"), 1);
    assert_eq!(real.run("codex", "/clear").texts("user").pop(), Some("/clear"));
}
