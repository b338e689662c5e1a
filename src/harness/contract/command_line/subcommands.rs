//! Asks a harness's program whether a word is one of its subcommands.
//!
//! The help does not list them all. But `PROGRAM WORD --help` prints the general help only if the word
//! is no subcommand, and it never starts a turn.

use std::io::{Read, Seek};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::platform::environment::Environment;

const TIME_FOR_HELP: Duration = Duration::from_secs(30);
/// A line that is indented further goes on with a description.
const DEEPEST_ENTRY: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    Yes,
    No,
    Unknown,
}

pub fn ask_about_word(env: &Environment, program: &Path, word: &str) -> Finding {
    let Some(general) = help(env, program, &[]) else { return Finding::Unknown };
    if lists(&general, word) {
        return Finding::Yes;
    }
    match help(env, program, &[word]) {
        Some(own) if own == general => Finding::No,
        Some(_) => Finding::Yes,
        None => Finding::Unknown,
    }
}

/// `None` if the program fails, prints nothing, or does not end.
fn help(env: &Environment, program: &Path, command: &[&str]) -> Option<String> {
    let mut printed = tempfile::tempfile().ok()?;
    let mut asking = env.command(program);
    asking.args(command).arg("--help").stdin(Stdio::null());
    asking.stdout(printed.try_clone().ok()?).stderr(printed.try_clone().ok()?);
    let mut child = asking.spawn().ok()?;
    let deadline = Instant::now() + TIME_FOR_HELP;
    while child.try_wait().ok()?.is_none() {
        if Instant::now() > deadline {
            child.kill().ok()?;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    let mut text = String::new();
    printed.rewind().and_then(|()| printed.read_to_string(&mut text)).ok()?;
    (child.wait().ok()?.success() && !text.trim().is_empty()).then_some(text)
}

/// Whether the word is in the first column of a table in the help, where commands and aliases stand.
fn lists(help: &str, word: &str) -> bool {
    help.lines().any(|line| {
        let entry = line.trim_start();
        let is_entry = (1..=DEEPEST_ENTRY).contains(&(line.len() - entry.len()));
        let Some((names, _description)) = entry.split_once("  ") else { return false };
        is_entry && names.split([' ', ',', '|']).any(|name| name == word)
    })
}
