//! Notices that a call or a prompt has reached into a confined folder from outside.
//!
//! A session above such a folder, or beside it, can read there without ever moving in. From then on it
//! holds that project's words, so it is confined as if it had been there.

use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use super::rules::{self, comparable};
use crate::config::{Config, Project};
use crate::conversation::{Event, Tool};
use crate::participant::Participant;
use crate::platform::environment::Environment;

/// No longer word is a path.
const LONGEST_PATH: usize = 4096;

/// The folders with a rule in which an event names a place. `folder` is where `author` was at work.
pub fn ruled_folders_named(
    env: &Environment,
    config: &Config,
    event: &Event,
    author: Participant,
    folder: &Path,
) -> Vec<PathBuf> {
    let root_of = |rule: &Project| comparable(&env.expanded(&rule.folder));
    let mut found = Vec::new();
    for path in paths_named(env, event, folder) {
        if path.exists() {
            found.extend(rules::rules_for(env, config, &path));
        } else if path.to_string_lossy().contains(['*', '?']) {
            let pattern = comparable(&path);
            found.extend(config.projects.iter().filter(|it| reaches_into(&pattern, &root_of(it))));
        }
    }
    // An agent that a rule keeps out has seen the words by now. To confine the session by that rule
    // could leave it with nobody to go on.
    let admits_author = |names: &Vec<String>| names.contains(&author.name);
    found.retain(|rule| rule.participants.as_ref().is_ok_and(admits_author));
    let mut folders = Vec::from_iter(found.into_iter().map(root_of));
    // Of the rules above the session's folder the nearest holds already, and overrules the others.
    let here = comparable(folder);
    folders.retain(|root| !here.starts_with(root));
    folders.sort_unstable();
    folders.dedup();
    folders
}

/// Whether a path with wildcards may match the folder `root`, or something in it.
fn reaches_into(pattern: &Path, root: &Path) -> bool {
    let mut parts = pattern.iter();
    root.iter().all(|name| {
        let part = parts.next().map(|it| WildMatch::new(&it.to_string_lossy()));
        part.is_some_and(|it| it.matches(&name.to_string_lossy()))
    })
}

fn paths_named(env: &Environment, event: &Event, folder: &Path) -> Vec<PathBuf> {
    let mut folder = folder.to_owned();
    let names = match event {
        Event::Tool(used) => match &used.tool {
            Tool::Read { path, .. }
            | Tool::Write { path, .. }
            | Tool::Edit { path, .. }
            | Tool::Delete { path } => {
                vec![path.clone()]
            }
            Tool::Shell { command, workdir } => {
                folder.push(env.expanded(workdir.as_deref().unwrap_or(".")));
                [vec![".".to_owned()], words_of(command)].concat()
            }
            Tool::Plan { .. } => Vec::new(),
            Tool::Other { .. } => words_of(&used.tool.words()),
        },
        // A harness attaches the file that the user mentions as `@file`.
        Event::Prompt(prompt) => {
            let mentions = prompt.text.split_whitespace().filter_map(|word| word.strip_prefix('@'));
            mentions.map(|it| it.trim_end_matches([',', '.', '?', ':', ')']).to_owned()).collect()
        }
        _ => Vec::new(),
    };
    // A `cd` may hold for only a part of a command, so a word counts from before it too.
    let start = folder.clone();
    let mut paths = Vec::new();
    let mut follows_cd = false;
    for name in names.iter().filter(|name| name.len() <= LONGEST_PATH) {
        let path = env.expanded(&name.replace("$HOME", "~"));
        paths.extend([start.join(&path), folder.join(&path)]);
        if follows_cd && folder.join(&path).is_dir() {
            folder.push(path);
        }
        follows_cd = name == "cd";
    }
    paths.sort_unstable();
    paths.dedup();
    paths
}

/// Quotes may hold a name with spaces, or a whole command. So both readings count.
fn words_of(command: &str) -> Vec<String> {
    let is_separator = |c: char| c.is_whitespace() || ";&|<>(){}'\"`=,:\\".contains(c);
    let pieces = command.split(is_separator).filter(|it| !it.is_empty());
    let mut words = Vec::from_iter(pieces.map(str::to_owned));
    words.extend(
        shlex::split(command).unwrap_or_default().into_iter().filter(|it| it.contains(' ')),
    );
    words
}
