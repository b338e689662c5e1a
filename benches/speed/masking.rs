//! What masking credentials costs a catch-up, and what it takes for one in real source code.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::scratch::{Scratch, TANDEM, median, time};

const RUNS: usize = 9;
const MASK: &str = " withheld]";

/// Alternates the runs, so that the machine's load falls on both alike.
fn cost(backlog: impl Fn() -> Scratch) {
    let sync = |redacts: bool| {
        let scratch = backlog();
        let config = scratch.home.join(".tandem/config.toml");
        fs::write(&config, format!("redact = {redacts}\n{}", fs::read_to_string(&config).unwrap()))
            .unwrap();
        time(scratch.command(TANDEM, &["sync"]))
    };
    let (with, without) = (0..RUNS).map(|_| (sync(true), sync(false))).unzip();
    let (with, without) = (median(with), median(without));
    println!(
        "  {with:.2?} with masking, {without:.2?} without: {:.2}x",
        with.div_duration_f64(without)
    );
}

/// Prints each place that is masked, for a reader to judge.
pub fn source(folder: &Path) {
    let texts: Vec<_> =
        files(folder).iter().filter_map(|file| fs::read_to_string(file).ok()).collect();
    let texts: Vec<_> =
        texts.into_iter().filter(|text| (1..500_000).contains(&text.len())).collect();
    println!(
        "{} files, {} MB",
        texts.len(),
        texts.iter().map(String::len).sum::<usize>() / 1_000_000
    );
    let backlog = || {
        let (scratch, mut parent) = (Scratch::paired("claude").without_budgets(), Value::Null);
        let file = scratch.file("claude");
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        let mut lines = String::new();
        for (role, text) in
            texts.iter().flat_map(|text| [("user", text.as_str()), ("assistant", "Read.")])
        {
            let (uuid, content) =
                (uuid::Uuid::new_v4().to_string(), json!([{ "type": "text", "text": text }]));
            let message = json!({ "role": role, "content": content, "stop_reason": "end_turn" });
            lines += &format!(
                "{}\n",
                json!({ "type": role, "uuid": uuid, "parentUuid": parent, "message": message })
            );
            parent = json!(uuid);
        }
        fs::write(file, lines).unwrap();
        scratch
    };
    let scratch = backlog();
    time(scratch.command(TANDEM, &["sync"]));
    let rollout = fs::read_to_string(scratch.file("codex")).unwrap();
    for line in rollout.lines().filter(|line| line.contains("\"role\"")) {
        for (at, _) in line.match_indices(MASK) {
            let around =
                line.floor_char_boundary(at.saturating_sub(90))..line.floor_char_boundary(at + 40);
            println!("  masked: {}", &line[around]);
        }
    }
    cost(backlog);
}

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}
