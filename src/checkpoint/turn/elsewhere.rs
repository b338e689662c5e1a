//! Commits in repositories that no snapshot has looked at: those outside the folder, and ignored ones.
//! Only their reflogs can tell, and undo can only name them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::calls::Calls;
use super::difference::Difference;
use crate::checkpoint::git::{ProjectGit, path_of};
use crate::platform::environment::Environment;
use crate::platform::git::top_of_repository;
use crate::platform::{modified_at, resolved};

/// The reflog entries made during the turn, for each uncovered repository that its git commands
/// name.
pub fn commits_elsewhere(
    env: &Environment,
    calls: &Calls,
    differences: &[Difference],
    began_at: Timestamp,
) -> BTreeMap<PathBuf, String> {
    let mut places = BTreeSet::new();
    for command in calls.commands.iter().filter(|it| it.runs("git")) {
        places.insert(command.folder.clone());
        let named = command.words.iter().map(|word| command.folder.join(&word.path));
        places.extend(named.filter(|path| path.is_dir()).map(|path| resolved(&path)));
    }
    let is_seen = |top: &Path| differences.iter().any(|it| it.after.repositories.contains_key(top));
    let tops = BTreeSet::from_iter(places.iter().filter_map(|place| top_of_repository(place)));
    let unseen = tops.into_iter().filter(|top| !is_seen(top));
    let entries = |top: &Path| reflog_since(ProjectGit { env, folder: top }, began_at);
    unseen.filter_map(|top| Some((top.to_owned(), entries(top)?))).collect()
}

fn reflog_since(git: ProjectGit, began_at: Timestamp) -> Option<String> {
    // A reflog entry's time is in whole seconds. The reflog file's mtime is finer, and rules out an
    // entry from just before the turn.
    let file = git.bytes(&["rev-parse", "--git-path", "logs/HEAD"], b"").ok()?;
    let about = git.folder.join(path_of(file.trim_ascii_end())).metadata();
    if about.is_ok_and(|it| modified_at(&it) < Some(began_at)) {
        return None;
    }
    let format = "--format=%gd %h (%gs)";
    let args =
        ["log", "--walk-reflogs", "--no-show-signature", "--date=unix", "-10", format, "HEAD"];
    let printed = git.text(&args).ok()?;
    let mut entries = Vec::new();
    for line in printed.lines() {
        if let Some(rest) = line.strip_prefix("HEAD@{")
            && let Some((time, entry)) = rest.split_once("} ")
            && time.parse::<i64>().is_ok_and(|time| time >= began_at.as_second())
        {
            entries.push(entry);
        }
    }
    if entries.is_empty() {
        return None;
    }
    Some(entries.join(", "))
}
