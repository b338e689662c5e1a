//! Records `tests/fixtures/recorded` with the plain CLIs, on the scripted model.
//!
//! `cargo test --test record` records everything. Words after `--` select the recordings whose
//! `<harness>-<version>/<scenario>` holds them all, as in `-- codex threads`.

#[path = "../all/pty.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod pty;
#[path = "../all/real.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod real;
#[path = "../all/world.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod world;

mod claude;
mod codex;
mod mcp;
mod scrub;
mod stage;

use std::process::ExitCode;

use real::Versions;
use stage::Stage;

type Scenario = (&'static str, fn(&Stage));

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).collect();
    if words == [mcp::ARGUMENT] {
        mcp::serve();
        return ExitCode::SUCCESS;
    }
    let mut outcomes = Vec::new();
    for versions in [Versions::Newest, Versions::Oldest] {
        for (harness, scenarios) in [("claude", claude::SCENARIOS), ("codex", codex::SCENARIOS)] {
            for (name, play) in scenarios {
                let label = format!("{}/{name}", stage::folder_name(harness, versions));
                if words.iter().all(|word| label.contains(word)) {
                    let outcome = std::panic::catch_unwind(|| play(&Stage::new(harness, versions)));
                    println!("{label}: {}", if outcome.is_ok() { "ok" } else { "FAILED" });
                    outcomes.push(outcome.is_ok());
                }
            }
        }
    }
    assert!(!outcomes.is_empty(), "no recording matches {words:?}");
    if outcomes.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
