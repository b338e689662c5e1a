//! `cargo bench --bench switch`: from the key to the other real harness's ready screen, beside a
//! bare resume of that harness. `docs/performance.md` explains the figures.

#[path = "../tests/all/pty.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod pty;
#[path = "../tests/all/real.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod real;
#[path = "../tests/all/world.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod world;

use std::time::{Duration, Instant};

use pty::Terminal;
use real::{Real, Versions, switch_to, wait_for_tui};
use world::wait_until;

const RUNS: usize = 5;

fn main() {
    measure(&Real::start(Versions::Newest), ["codex", "claude"]);
    measure(&Real::start(Versions::Oldest), ["codex", "claude"]);
    measure(&Real::with(&["claude", "opencode"]), ["opencode", "claude"]);
    println!("with all five installed");
    measure(&Real::with_every_harness(), ["codex", "claude"]);
    for (real, count) in [(Real::start(Versions::Newest), 2), (Real::with_every_harness(), 5)] {
        let start = |_| {
            let start = Instant::now();
            let terminal = real.terminal(&[]);
            wait_for_tui(&terminal, "claude");
            let time = start.elapsed();
            drop(terminal);
            std::thread::sleep(Duration::from_secs(1));
            time
        };
        println!("a start with {count} installed: {:.2?}", median((0..9).map(start).collect()));
    }
}

/// Switches from the second harness to the first, and back.
fn measure(real: &Real, pair: [&str; 2]) {
    real.tandem(&["new"]);
    for harness in pair {
        real.run(harness, "#do:tools");
    }
    let (mut bare, mut flips) = ([const { Vec::new() }; 2], [const { Vec::new() }; 2]);
    for run in 0..RUNS {
        for (times, harness) in bare.iter_mut().zip(pair) {
            times.push(bare_resume(real, harness));
        }
        let terminal = real.terminal(&["resume"]);
        wait_for_tui(&terminal, pair[1]);
        for (at, harness) in pair.into_iter().enumerate() {
            real.say(&terminal, pair[1 - at], &format!("turn {run}.{at}"));
            rest(real, harness);
            let start = Instant::now();
            go_to(real, &terminal, harness);
            flips[at].push(start.elapsed());
        }
        drop(terminal);
        pair.iter().for_each(|harness| rest(real, harness));
    }
    for (at, (bare, flips)) in bare.into_iter().zip(flips).enumerate() {
        let (bare, switch_to) = (median(bare), median(flips));
        println!(
            "from {} into {} {}: key {switch_to:.2?}, bare resume {bare:.2?}; {:.2}x",
            pair[1 - at],
            pair[at],
            real.side(pair[at], "version"),
            switch_to.div_duration_f64(bare)
        );
    }
}

/// With more than two the key would go round, so the chooser is used.
fn go_to(real: &Real, terminal: &Terminal, harness: &str) {
    if real.programs.len() > 2 && harness == "claude" {
        terminal.send("\x1c1");
        real::wait_for_bar(terminal, "● claude");
        wait_for_tui(terminal, harness);
    } else {
        switch_to(terminal, harness);
    }
}

fn bare_resume(real: &Real, harness: &str) -> Duration {
    let mut command = real.plain_tui(harness);
    let resume = match harness {
        "claude" => "--resume",
        "codex" => "resume",
        _ => "--session",
    };
    command.args([resume, &real.native_id(harness)]);
    let start = Instant::now();
    let terminal = Terminal::spawn(command);
    wait_for_tui(&terminal, harness);
    let time = start.elapsed();
    drop(terminal);
    rest(real, harness);
    time
}

/// Waits until the harness is gone, and as long again as a user takes to read an answer's start.
fn rest(real: &Real, harness: &str) {
    wait_until("it has gone", || real.side(harness, "held_by").is_null());
    std::thread::sleep(Duration::from_secs(1));
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
