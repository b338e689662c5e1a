//! `cargo test --bench cost [-- OTHER_TANDEM]`: the input tokens that a provider would not have
//! cached, with this build and with another. `docs/performance.md` explains the figures.
//!
//! `cargo bench` gives the same, after a longer build.

#[path = "../tests/all/long_session.rs"]
mod long_session;
#[path = "../tests/all/pty.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod pty;
#[path = "../tests/all/real.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod real;
#[path = "../tests/all/world.rs"]
#[expect(dead_code, reason = "shared with the tests, which use the rest")]
mod world;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use long_session::{USUAL_TURNS, parallel_commands};
use real::{Real, Usage, Versions};
use world::{TANDEM, stdout_of};

struct Figure {
    case: &'static str,
    usage: Usage,
}

/// One build of tandem, in a sandbox that has the generated session and a change to review.
struct Bench<'a> {
    real: Real,
    tandem: &'a Path,
}

fn main() {
    let mut builds = vec![PathBuf::from(TANDEM)];
    let others = std::env::args().skip(1).filter(|word| !word.starts_with('-'));
    builds.extend(others.map(|path| fs::canonicalize(path).expect("the other tandem exists")));
    for tandem in &builds {
        println!("{}\n{:<44}{:>9}{:>9}", tandem.display(), "", "uncached", "input");
        for Figure { case, usage } in measure(tandem) {
            println!("  {case:<42}{:>9}{:>9}", usage.uncached(), usage.input);
        }
    }
}

fn measure(tandem: &Path) -> Vec<Figure> {
    let mut figures = Vec::new();
    let mut note = |case, usage| figures.push(Figure { case, usage });

    let bench = Bench::start(tandem, false);
    bench.real.script("parts", &parallel_commands(12));
    bench.turn("claude", "Go on.");
    let first_switch = bench.turn("codex", "#do:parts");
    note("a first switch, to Codex", first_switch);
    note("a return to Claude, after 12 parallel calls", bench.turn("claude", "Go on."));
    note("a return to Codex", bench.turn("codex", "Go on."));
    for (case, reviewer) in
        [("a second review by Claude", "claude"), ("a second review by Codex", "codex")]
    {
        let review = ["review", "--on", reviewer];
        bench.first_request(reviewer, &review);
        fs::write(bench.real.project.join("file.txt"), format!("as {reviewer} said\n")).unwrap();
        note(case, bench.first_request(reviewer, &review));
    }

    if bench.run(&["switch", "--help"]).contains("--light") {
        note("a light handover, to Codex", Bench::start(tandem, true).turn("codex", "Go on."));
    } else {
        note("a full handover, for want of a light one", first_switch);
    }
    figures
}

impl<'a> Bench<'a> {
    fn start(tandem: &'a Path, is_light: bool) -> Self {
        let real = Real::start(Versions::Newest);
        if is_light {
            real.add_config(r#"handover = "light""#);
        }
        fs::write(real.project.join("file.txt"), "before\n").unwrap();
        real.commit_all(&real.project);
        fs::write(real.project.join("file.txt"), "after\n").unwrap();
        let session = long_session::write(&real, USUAL_TURNS);
        let bench = Self { real, tandem };
        bench.run(&["import", session.to_str().unwrap()]);
        bench
    }

    fn run(&self, args: &[&str]) -> String {
        stdout_of(self.real.command(self.tandem, args).stdin(Stdio::null()).output().unwrap())
    }

    fn turn(&self, harness: &str, prompt: &str) -> Usage {
        self.first_request(harness, &["run", "--on", harness, prompt])
    }

    /// Runs tandem, and returns the usage of the first request that the harness makes for it.
    fn first_request(&self, harness: &str, args: &[&str]) -> Usage {
        let earlier = self.real.requests(harness).len();
        self.run(args);
        self.real.requests(harness)[earlier].usage
    }
}
