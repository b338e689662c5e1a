//! `cargo bench --bench editor`: what `tandem acp` adds to a relayed message and to an adapter's start.
//! `docs/performance.md` explains the figures.

#[path = "../tests/all/editor/adapters.rs"]
mod adapters;
#[path = "../tests/all/editor/client.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod client;
#[path = "../tests/all/pty.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod pty;
#[path = "../tests/all/real.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod real;
#[path = "../tests/all/world.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod world;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use client::Editor;
use real::Real;
use serde_json::json;
use world::{TANDEM, wait_until};

const RUNS: usize = 5;
const MESSAGES: usize = 500;

fn main() {
    let real = Real::with(&["claude", "codex"]).with_adapters();
    real.tandem(&["new"]);
    for harness in ["claude", "codex"] {
        real.run(harness, "#do:tools");
    }
    let session = real.json(&["status"])["id"].as_str().unwrap().to_owned();
    measure_relay(&real, &session);
    for (from, to) in [("claude", "codex"), ("codex", "claude")] {
        let mut bare = Vec::new();
        let mut switches = Vec::new();
        for run in 0..RUNS {
            rest(&real);
            let native_id = real.native_id(to);
            let start = Instant::now();
            let adapter = opened(bare_adapter(&real, to), &native_id);
            bare.push(start.elapsed());
            drop(adapter);
            rest(&real);
            let mut editor = opened(real.command(TANDEM, &["acp"]), &session);
            editor.choose(&session, "harness", from);
            editor.say(&session, &format!("turn {run}"));
            wait_until("the target has gone", || real.side(to, "held_by").is_null());
            std::thread::sleep(Duration::from_secs(1));
            let start = Instant::now();
            editor.choose(&session, "harness", to);
            switches.push(start.elapsed());
        }
        let bare = percentile(bare, 50);
        let switch = percentile(switches, 50);
        let ratio = switch.div_duration_f64(bare);
        println!(
            "into {to}: a switch {switch:.2?}, the adapter's own start {bare:.2?}; {ratio:.2}x"
        );
    }
}

/// Times a request's way to Codex's adapter and back. The adapter refuses it at once.
fn measure_relay(real: &Real, session: &str) {
    real.tandem(&["switch", "codex"]);
    for (name, command, session) in [
        ("without tandem", bare_adapter(real, "codex"), real.native_id("codex")),
        ("with tandem", real.command(TANDEM, &["acp"]), session.to_owned()),
    ] {
        rest(real);
        let mut editor = opened(command, &session);
        let params = json!({ "sessionId": session, "text": "x".repeat(1000) });
        let round_trip = |_| {
            let start = Instant::now();
            let _ = editor.call("_unknown", params.clone());
            start.elapsed()
        };
        let times = Vec::from_iter((0..MESSAGES).map(round_trip));
        let median = percentile(times.clone(), 50);
        println!(
            "there and back {name}: median {median:.2?}, 99th percentile {:.2?}",
            percentile(times, 99)
        );
    }
}

fn bare_adapter(real: &Real, harness: &str) -> Command {
    let (name, variable) = match harness {
        "claude" => ("claude-agent-acp", "CLAUDE_CODE_EXECUTABLE"),
        _ => ("codex-acp", "CODEX_PATH"),
    };
    let program = real.home().join(format!(".tandem/adapters/{name}/node_modules/.bin/{name}"));
    let mut command = real.command(program, &[]);
    command.env(variable, &real.programs[harness]);
    command
}

fn opened(mut agent: Command, session: &str) -> Editor {
    agent.stderr(Stdio::null());
    let mut editor = Editor::start(agent);
    editor.open("session/resume", Some(session)).unwrap();
    editor
}

/// Waits until no harness has the session open.
fn rest(real: &Real) {
    for harness in ["claude", "codex"] {
        wait_until("the harness has gone", || real.side(harness, "held_by").is_null());
    }
}

fn percentile(mut times: Vec<Duration>, percent: usize) -> Duration {
    times.sort();
    times[times.len() * percent / 100]
}
