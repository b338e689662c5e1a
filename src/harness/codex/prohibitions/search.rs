//! Finds the files and folders that rules name, as they are when Codex starts.
//!
//! Codex's sandbox on Linux puts an empty file into the project in place of a denied path that is
//! missing. It expands a glob before every command, and then matches no folder. So it is given only
//! paths that exist.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use crate::harness::Paths;

/// How many files and folders one search looks at, the shallowest first.
const MOST_VISITS: usize = 200_000;

pub struct Matches<'a> {
    pub paths: &'a Paths,
    /// With their links followed, since the sandbox cannot hide a link.
    pub existing: Vec<PathBuf>,
    pub is_complete: bool,
}

pub fn existing<'a>(all: &[&'a Paths], cwd: &Path) -> Vec<Matches<'a>> {
    let mut found = Vec::new();
    let mut starts = Vec::new();
    for &paths in all {
        let mut matches = Matches { paths, existing: Vec::new(), is_complete: true };
        match start_of(paths, cwd) {
            Some(start) => {
                matches.is_complete = start == paths.base;
                starts.push(start);
            }
            None => matches.existing.extend(paths.base.canonicalize()),
        }
        found.push(matches);
    }
    starts.sort();
    starts.dedup();
    for start in starts {
        let is_from_here = |it: &&mut Matches| start_of(it.paths, cwd) == Some(start);
        walk(start, &mut Vec::from_iter(found.iter_mut().filter(is_from_here)));
    }
    found
}

/// The folder to search, if there is a glob. A whole home or disk would take too long.
fn start_of<'a>(paths: &'a Paths, cwd: &'a Path) -> Option<&'a Path> {
    paths.glob.as_ref()?;
    let is_around_project = depth_of(paths) == usize::MAX && cwd.starts_with(&paths.base);
    Some(if is_around_project { cwd } else { &paths.base })
}

/// How many levels below its base a match may be.
fn depth_of(paths: &Paths) -> usize {
    let glob = paths.glob.as_ref().map_or("", |glob| glob.as_str());
    if glob.contains("**") { usize::MAX } else { glob.split('/').count() }
}

fn walk(start: &Path, searches: &mut [&mut Matches]) {
    let deepest = searches.iter().map(|it| depth_of(it.paths)).max().unwrap_or_default();
    let mut folders = VecDeque::from([(start.to_owned(), 1)]);
    let mut visits = 0;
    while let Some((folder, depth)) = folders.pop_front() {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            visits += 1;
            if visits > MOST_VISITS {
                searches.iter_mut().for_each(|search| search.is_complete = false);
                return;
            }
            let path = entry.path();
            for search in searches.iter_mut() {
                let below = path.strip_prefix(&search.paths.base);
                if below.is_ok_and(|below| search.paths.matches_below_base(below)) {
                    search.existing.extend(path.canonicalize());
                }
            }
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if is_folder && depth < deepest && !is_made_by_tools(&path) {
                folders.push_back((path, depth + 1));
            }
        }
    }
}

/// Such a folder is large, and what a rule like `*.pem` would find there is a library's.
fn is_made_by_tools(folder: &Path) -> bool {
    folder.ends_with(".git")
        || folder.ends_with("node_modules")
        || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|tag| folder.join(tag).exists())
}
