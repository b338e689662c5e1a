//! `cargo bench --bench opencode`: 100 MB into and out of a database that the real opencode has
//! made, and tandem idle beside it. `docs/performance.md` explains the figures.

#[path = "../tests/all/pty.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod pty;
#[path = "../tests/all/real.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod real;
#[path = "speed/transcripts.rs"]
#[expect(dead_code, reason = "shared with another benchmark, which uses the rest")]
mod transcripts;
#[path = "speed/usage.rs"]
mod usage;
#[path = "../tests/all/world.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod world;

use std::time::{Duration, Instant};

use real::{Real, wait_for_tui};

const BYTES: usize = 100_000_000;

fn main() {
    let real = Real::with(&["claude", "opencode"]);
    for harness in ["claude", "opencode"] {
        real.configure(harness, "context_budget", 9_000_000_000_i64);
    }
    let time = |args: &[&str]| {
        let start = Instant::now();
        real.tandem(args);
        start.elapsed()
    };
    real.tandem(&["new"]);
    let turns = transcripts::claude(
        &real.native_file("claude"),
        &real.project,
        BYTES,
        transcripts::Shape::Uncut,
    );
    println!("{} MB, {turns} turns", BYTES / 1_000_000);
    println!("  claude to opencode {:.2?}", time(&["sync"]));
    for command in ["switch", "status", "sync"] {
        let mut times: Vec<Duration> = (0..20).map(|_| time(&[command])).collect();
        times.sort();
        println!("  then {command:<7} {:.1?}", times[times.len() / 2]);
    }

    let (session, native) = (real.json(&["status"])["id"].take(), real.native_id("opencode"));
    real.tandem(&["forget", session.as_str().unwrap()]);
    println!("  opencode to claude {:.2?}", time(&["import", &native]));
    assert_eq!(transcripts::prompts_in(&real.native_file("claude")), turns, "some are missing");

    let terminal = real.terminal(&["resume"]);
    wait_for_tui(&terminal, "opencode");
    usage::report_idle(terminal.pid().as_raw_pid().unsigned_abs());
}
