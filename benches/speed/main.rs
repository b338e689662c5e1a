//! `cargo bench [-- MEGABYTES | masking FOLDER | search | checkpoints]`: tandem beside baselines from the same run.
//! `docs/performance.md` explains the figures.

mod checkpoints;
mod masking;
mod peer;
mod scratch;
mod search;
mod transcripts;
mod usage;
mod wrapper;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use scratch::{Scratch, TANDEM, median, time};
use transcripts::Shape;

const RUNS: usize = 3;

fn main() {
    let megabytes = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(100);
    let bytes = megabytes * 1_000_000;
    if let Some(folder) = std::env::args().skip_while(|word| word != "masking").nth(1) {
        return masking::source(Path::new(&folder));
    }
    if std::env::args().any(|word| word == "search") {
        return search::measure();
    }
    if std::env::args().any(|word| word == "checkpoints") {
        return checkpoints::measure();
    }
    catch_up("codex", "claude", bytes, Shape::Compacted);
    let scratch = catch_up("claude", "codex", bytes, Shape::Compacted);
    println!("with that session synced");
    for command in ["switch", "status", "sync"] {
        let times = (0..20).map(|_| time(scratch.command(TANDEM, &[command])));
        println!("  {command:<7} {:.1?}", median(times.collect()));
    }
    catch_up("codex", "claude", bytes, Shape::Uncut);
    let uncut = catch_up("claude", "codex", bytes, Shape::Uncut);
    if megabytes <= 100 {
        println!("with that session synced");
        wrapper::measure(&uncut, bytes);
    }
}

/// A fresh pair whose `source` side has an unsynced backlog, and how many turns that is.
fn backlog(source: &str, bytes: usize, shape: Shape) -> (Scratch, PathBuf, usize) {
    let scratch = match shape {
        Shape::Compacted => Scratch::paired(source),
        Shape::Uncut => Scratch::paired(source).without_budgets(),
    };
    let file = scratch.file(source);
    let generate = if source == "claude" { transcripts::claude } else { transcripts::codex };
    let turns = generate(&file, &scratch.project, bytes, shape);
    (scratch, file, turns)
}

fn catch_up(source: &str, target: &str, bytes: usize, shape: Shape) -> Scratch {
    let (mut syncs, mut parses, mut copies) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..RUNS {
        let (scratch, file, turns) = backlog(source, bytes, shape);
        parses.extend(python_parse(&file));
        copies.push(durable_copy(&file, &scratch.home.join("copy")));
        syncs.push(time(scratch.command(TANDEM, &["sync"])));
        assert_eq!(
            transcripts::prompts_in(&scratch.file(target)),
            shape.last_stretch(turns),
            "the model would not get every prompt"
        );
    }
    let (sync, copy) = (median(syncs), median(copies));
    let (scratch, _, turns) = backlog(source, bytes, shape);
    let kind = if shape == Shape::Uncut { "uncut" } else { "compacted" };
    println!(
        "{source} to {target}, {kind}: {} MB, {turns} turns, median of {RUNS}",
        bytes / 1_000_000
    );
    println!("  tandem sync        {sync:.2?}");
    let beside = |name: &str, other: Duration| {
        println!("  {name:<18} {other:.2?}; tandem takes {:.2}x", sync.div_duration_f64(other))
    };
    beside("copy and fsync", copy);
    if parses.is_empty() {
        println!("  json.loads         needs python3")
    } else {
        beside("json.loads", median(parses))
    }
    match peer::find().map(|program| peer::catch_up(&program, source, bytes, shape)) {
        Some(Some((took, delivered, of))) => {
            beside(&format!("tandem-cli ({delivered} of {of} turns)"), took)
        }
        Some(None) => println!("  tandem-cli         could not be paired"),
        None => println!("  tandem-cli         is not on PATH"),
    }
    let memory = under(&scratch, "time", &["-f", "%M"], |report| {
        Some(format!("{} MiB", report.trim().parse::<u64>().ok()? / 1024))
    });
    println!("  peak memory        {memory}");
    let written = scratch.file(target).metadata().unwrap().len();
    println!("  written            {:.2} MB", written as f64 / 1e6);
    let (scratch, ..) = backlog(source, bytes, shape);
    let count =
        |trace: &str| Some(trace.lines().filter(|line| line.contains("sync(")).count().to_string());
    println!(
        "  fsyncs             {}",
        under(&scratch, "strace", &["-f", "-e", "trace=fsync,fdatasync"], count)
    );
    scratch
}

/// Syncs under a measuring tool that takes `-o FILE`, or without it if it is missing.
fn under(
    scratch: &Scratch,
    tool: &str,
    args: &[&str],
    read: impl Fn(&str) -> Option<String>,
) -> String {
    let report = scratch.home.join("report");
    let mut command = scratch.command(tool, args);
    let _ = command.arg("-o").arg(&report).args([TANDEM, "sync"]).output();
    time(scratch.command(TANDEM, &["sync"]));
    fs::read_to_string(report)
        .ok()
        .and_then(|report| read(&report))
        .unwrap_or_else(|| format!("needs {tool}"))
}

/// Python times itself, so that its start is not counted.
fn python_parse(file: &Path) -> Option<Duration> {
    let script = "import json, sys, time\nstart = time.perf_counter()\n\
                  for line in open(sys.argv[1], 'rb'): json.loads(line)\nprint(time.perf_counter() - start)";
    let output = Command::new("python3").args(["-c", script]).arg(file).output().ok()?;
    Some(Duration::from_secs_f64(String::from_utf8(output.stdout).ok()?.trim().parse().ok()?))
}

fn durable_copy(from: &Path, to: &Path) -> Duration {
    let start = Instant::now();
    fs::copy(from, to).unwrap();
    File::open(to).unwrap().sync_all().unwrap();
    start.elapsed()
}
