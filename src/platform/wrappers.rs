//! Scripts that go by a harness's name and start tandem, as an alias would.
//!
//! tandem must not take such a script for the harness, or the two would start each other for ever.
//! Whenever tandem asks a program for its version it sets [`QUESTION`], and a tandem that is started
//! with that variable only says so and ends.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::sync::{Mutex, PoisonError};

use regex_lite::Regex;

use super::environment::Environment;
use crate::problem::Problem;

pub const QUESTION: &str = "TANDEM_ASKS_FOR_VERSION";
pub const ANSWER: &str = "this is tandem, which was asked for a harness's version";
const LONGEST_SCRIPT: u64 = 16 << 10;

pub fn ask_for_version(env: &Environment, program: &Path) -> std::io::Result<Output> {
    env.command(program).arg("--version").env(QUESTION, "1").stdin(Stdio::null()).output()
}

/// Whether tandem has answered [`ask_for_version`], and no other program has.
pub fn is_from_tandem(output: &Output) -> bool {
    output.stdout.is_empty() && String::from_utf8_lossy(&output.stderr).contains(ANSWER)
}

/// For a wrapper that [`find_program`] could not pass over.
pub fn leads_back(program: &Path, participant: &str) -> Problem {
    Problem::invalid(format!("{} starts tandem again", program.display()))
        .advise(format!("name the real program in `{participant}.binary` in config.toml"))
}

/// The first program of this name on `PATH` that is no such script.
pub fn find_program(env: &Environment, name: &str) -> Option<PathBuf> {
    let mut all = which::which_in_all(name, env.get("PATH"), &env.cwd).ok()?;
    all.find(|program| !starts_tandem(env, program))
}

/// Running a program takes long, so only a script that names tandem is asked, and only once.
fn starts_tandem(env: &Environment, program: &Path) -> bool {
    static KNOWN: Mutex<BTreeMap<PathBuf, bool>> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    *known.entry(program.to_owned()).or_insert_with(|| {
        names_tandem(program) && ask_for_version(env, program).is_ok_and(|it| is_from_tandem(&it))
    })
}

fn names_tandem(program: &Path) -> bool {
    let mut start = Vec::new();
    let read = File::open(program).and_then(|it| it.take(LONGEST_SCRIPT).read_to_end(&mut start));
    // A folder called `tandem` in some other program's path does not count.
    let names_it = |word: Regex| word.is_match(&String::from_utf8_lossy(&start));
    read.is_ok() && start.starts_with(b"#!") && Regex::new(r"(?i)tandem[^/.]").is_ok_and(names_it)
}
