//! `tandem search` beside `grep -ri`, on 1 GB of transcripts.

use std::time::Instant;

use crate::scratch::{Scratch, TANDEM, median, time};
use crate::transcripts;

const FILES: usize = 100;

pub fn measure() {
    let scratch = Scratch::new();
    let name = scratch.project.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let folder = scratch.home.join(".claude/projects").join(name);
    let ids = Vec::from_iter((0..FILES).map(|_| uuid::Uuid::new_v4().to_string()));
    for id in &ids {
        transcripts::claude(
            &folder.join(format!("{id}.jsonl")),
            &scratch.project,
            1_000_000_000 / FILES,
            transcripts::Shape::Uncut,
        );
    }
    let compare = || {
        for (words, hits) in [
            ("billing webhook", 0),
            ("prompt-150.", FILES),
            ("cursor webhook", 0),
            ("parentuuid webhook", 0),
        ] {
            let search = || scratch.command(TANDEM, &["search", "--json", words]);
            let found: Vec<serde_json::Value> =
                serde_json::from_slice(&search().output().unwrap().stdout).unwrap();
            assert_eq!(found.len(), hits);
            let grep = |_| {
                let (word, start) = (words.split(' ').next().unwrap(), Instant::now());
                let mut grep = scratch.command("grep", &["-ri", word]);
                grep.arg(&folder).env("LC_ALL", "C.UTF-8").output().unwrap();
                start.elapsed()
            };
            let (own, grep) = (
                median((0..5).map(|_| time(search())).collect()),
                median((0..5).map(grep).collect()),
            );
            println!(
                "  {words:<20} {own:.2?}, grep {grep:.2?}; {:.2}x",
                own.div_duration_f64(grep)
            );
        }
    };
    println!("never paired");
    compare();
    for id in &ids {
        time(scratch.command(TANDEM, &["import", id]));
    }
    println!("all paired");
    compare();
}
