//! Notices that a call has reached into a confined folder from outside.
//!
//! A session above such a folder, or beside it, can read there without ever moving in. From then on it
//! holds that project's words, so it is confined as if it had been there.

use std::path::{Path, PathBuf};

use super::rules::{self, comparable};
use crate::config::Config;
use crate::conversation::Tool;
use crate::platform::environment::Environment;

/// No longer word is a path.
const LONGEST_PATH: usize = 4096;

/// The folders with a rule that a call names a place in. `folder` is where the call was made.
pub fn ruled_folders_named(
    env: &Environment,
    config: &Config,
    tool: &Tool,
    folder: &Path,
) -> Vec<PathBuf> {
    let mut start = folder.to_owned();
    let mut names = match tool {
        Tool::Read { path, .. }
        | Tool::Write { path, .. }
        | Tool::Edit { path, .. }
        | Tool::Delete { path } => {
            vec![path.clone()]
        }
        Tool::Shell { command, workdir } => {
            start.push(env.expanded(workdir.as_deref().unwrap_or(".")));
            [vec![".".to_owned()], words_of(command)].concat()
        }
        Tool::Plan { .. } => Vec::new(),
        Tool::Other { .. } => words_of(&tool.words()),
    };
    names.sort_unstable();
    names.dedup();
    let mut folders = Vec::new();
    for name in names.iter().filter(|name| name.len() <= LONGEST_PATH) {
        let path = start.join(env.expanded(&name.replace("$HOME", "~")));
        // Most words are no path, and cost only this look.
        let is_path = name.contains('/') || path.exists();
        if is_path {
            let found = rules::rules_for(env, config, &path).into_iter();
            folders.extend(found.map(|rule| comparable(&env.expanded(&rule.folder))));
        }
    }
    folders.sort_unstable();
    folders.dedup();
    folders
}

/// Quotes may hold a name with spaces, or a whole command. So both readings count.
fn words_of(command: &str) -> Vec<String> {
    let is_separator = |c: char| c.is_whitespace() || ";&|<>(){}'\"`=,:\\".contains(c);
    let mut words = shlex::split(command).unwrap_or_default();
    words.extend(command.split(is_separator).filter(|it| !it.is_empty()).map(str::to_owned));
    words
}
