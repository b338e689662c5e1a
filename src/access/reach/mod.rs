//! Finds the confined folders that events reach into.
//!
//! A session above such a folder, or beside it, can read there without ever moving in. From then on it
//! holds that project's words, so it is confined as if it had been there. That goes for an agent that
//! the rule keeps out too, since the words would otherwise pass from it to all the others.
//!
//! Confinement is for good, and may leave nobody to go on. So a word that only resembles the folder's
//! name must not count: [`mentions`] says which words of a call may be paths, and how surely.

mod mentions;
mod shell;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use wildmatch::WildMatch;

use super::rules::{self, Placed, comparable};
use crate::conversation::{Event, Tool, ToolUse};
use crate::harness;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::platform::{entries, resolved, spelling};
use mentions::{Mention, Role};

/// No longer word is a path.
const LONGEST_PATH: usize = 4096;

type Folders = BTreeSet<PathBuf>;

pub(super) struct Reach<'a> {
    env: &'a Environment,
    rules: &'a [Placed<'a>],
    project: PathBuf,
    /// Where the session has been. An event does not say in which of them it happened, so a relative
    /// path counts from each.
    folders: Folders,
    /// The places whose rules have been looked up.
    looked_up: HashSet<PathBuf>,
    reached: Folders,
}

impl<'a> Reach<'a> {
    pub fn new(env: &'a Environment, rules: &'a [Placed<'a>], project: &Path) -> Self {
        Self {
            env,
            rules,
            project: comparable(project),
            folders: Folders::from([resolved(project)]),
            looked_up: HashSet::new(),
            reached: Folders::new(),
        }
    }

    pub fn enter(&mut self, folder: &Path) {
        self.folders.insert(resolved(folder));
    }

    /// The folders of the rules that the events so far have come under.
    pub fn ruled_folders(self) -> Vec<PathBuf> {
        // Of the rules above the session's project the nearest holds already, and overrules the others.
        self.reached.into_iter().filter(|root| !self.project.starts_with(root)).collect()
    }

    pub fn see(&mut self, event: &Event, author: Participant) {
        match event {
            Event::Tool(used) => self.see_call(used, author),
            Event::Prompt(prompt) => self.see_mentions(&mentions::in_prompt(&prompt.text), ""),
            Event::Note(note) if harness::is_background_report(event) => {
                self.see_mentions(&[anywhere()], &note.text);
            }
            // It may be the user's own command with its output.
            Event::Note(note) => {
                let command = harness::command_of_user(event).and_then(|it| it.lines().next());
                let mentions = mentions::in_script(command.unwrap_or_default(), &self.env.home);
                self.see_mentions(&mentions, &note.text);
            }
            Event::Answer(_) | Event::Compaction(_) => {}
        }
    }

    fn see_call(&mut self, used: &ToolUse, author: Participant) {
        let output = &used.outcome.output.text;
        match &used.tool {
            // The result is that one file, whatever paths it may mention.
            Tool::Read { path, .. }
            | Tool::Write { path, .. }
            | Tool::Edit { path, .. }
            | Tool::Delete { path } => self.see_mentions(&[Mention::new(path, Role::Path)], ""),
            Tool::Shell { command, workdir } => {
                let mut folders = self.folders.clone();
                if let Some(workdir) = workdir {
                    let places = places_of(&self.env.expanded(workdir), &folders);
                    places.iter().for_each(|place| self.see_place(place));
                    folders = places.iter().map(|place| resolved(place)).collect();
                }
                self.see_from(folders, &mentions::in_script(command, &self.env.home), output);
            }
            Tool::Other { name, input } => {
                let spec = author.spec();
                // A tool that could run a script or a task could also write a file.
                let may_run_text = !spec.tools_that_write_no_file.contains(&name.as_str());
                let mut mentions = mentions::in_arguments("", input, may_run_text, &self.env.home);
                if spec.subagent_tools.contains(&name.as_str()) {
                    self.see_subagent(author);
                    mentions.push(anywhere());
                }
                self.see_mentions(&mentions, output);
            }
            Tool::Plan { .. } => {}
        }
    }

    /// A subagent may have read anything under the session's folders. That is only a guess, so it does
    /// not shut an agent out of its own session: a rule that keeps the author out does not count.
    fn see_subagent(&mut self, author: Participant) {
        for Placed { root, rule } in self.rules {
            let is_below = self.folders.iter().any(|it| root.starts_with(comparable(it)));
            let keeps_out = rule.participants.as_ref().is_ok_and(|it| !it.contains(&author.name));
            if is_below && !keeps_out {
                self.reached.insert(root.clone());
            }
        }
    }

    fn see_mentions(&mut self, mentions: &[Mention], output: &str) {
        self.see_from(self.folders.clone(), mentions, output);
    }

    /// Takes a call that has started in one of `folders`.
    fn see_from(&mut self, mut folders: Folders, mentions: &[Mention], output: &str) {
        let mut searched = Folders::new();
        for mention in mentions {
            let places = self.see_mention(mention, &folders);
            let places = places.iter().map(|place| before_wildcards(place));
            let places = places.filter(|place| place.is_dir()).map(|place| resolved(&place));
            // A `cd` may hold for only a part of a command, so the folders before it go on counting.
            if mention.role == Role::Workdir {
                folders.extend(places);
            } else {
                searched.extend(places);
            }
        }
        // A search may print its finds from the folder that it was given.
        folders.extend(searched.iter().filter(|it| self.has_rule_below(it)).cloned());
        searched.extend(folders.iter().cloned());
        self.see_output(output, &folders, &searched);
    }

    /// Returns the places that it may mean.
    fn see_mention(&mut self, mention: &Mention, folders: &Folders) -> Folders {
        let path = self.env.expanded(&mention.text);
        let places = match mention.role {
            Role::InRepository => places_of(&path, &repositories_of(folders)),
            _ => places_of(&path, folders),
        };
        for place in &places {
            let is_named = match mention.role {
                Role::Path | Role::Workdir => true,
                Role::InRepository => !mention.text.is_empty(),
                Role::Guess if mention.text.contains('/') => before_wildcards(place).exists(),
                // A plain word is often a folder's name by chance, as in `kubectl get secret`. A
                // program that does read that folder prints its paths.
                Role::Guess => place.is_file(),
                Role::Filter => false,
            };
            if is_named {
                self.see_place(place);
            }
            if mention.is_pattern {
                let pattern = comparable(place);
                let matched = self.rules.iter().filter(|it| reaches_into(&pattern, &it.root));
                self.reached.extend(matched.map(|it| it.root.clone()));
            }
        }
        places
    }

    fn has_rule_below(&self, folder: &Path) -> bool {
        let folder = comparable(folder);
        self.rules.iter().any(|it| it.root.starts_with(&folder))
    }

    /// A path in the output counts only under a folder that the call has `searched`. Any other is merely
    /// mentioned, as by `ps` or in a file of settings.
    fn see_output(&mut self, output: &str, folders: &Folders, searched: &Folders) {
        let is_searched = |place: &Path| {
            let climbs = place.components().any(|part| part == Component::ParentDir);
            !climbs && searched.iter().any(|folder| place.starts_with(folder))
        };
        for Printed { path, heads_content } in paths_in(output) {
            for place in places_of(&self.env.expanded(path), folders) {
                // `ls` in the folder above prints the name of the confined one, and has read nothing of it.
                let Some(folder) = place.parent() else { continue };
                if self.looked_up.contains(folder) || !(heads_content || place.exists()) {
                    continue;
                }
                if is_searched(folder) || is_searched(&resolved(folder)) {
                    self.see_place(folder);
                }
            }
        }
    }

    fn see_place(&mut self, place: &Path) {
        // The file may have been removed since.
        let is_there = |it: &&Path| self.looked_up.contains(*it) || it.exists();
        let Some(place) = place.ancestors().find(is_there) else { return };
        if self.looked_up.insert(place.to_owned()) {
            let holding = rules::holding_in(self.rules, place);
            self.reached.extend(holding.iter().map(|it| it.root.clone()));
        }
    }
}

/// Where a path leads from each of the folders. If some of those places exist, it means only them.
fn places_of(path: &Path, folders: &Folders) -> Folders {
    if path.as_os_str().len() > LONGEST_PATH {
        return Folders::new();
    }
    let all = Folders::from_iter(folders.iter().map(|folder| folder.join(path)));
    if all.len() == 1 {
        return all;
    }
    let existing = Folders::from_iter(all.iter().filter(|it| it.exists()).cloned());
    if existing.is_empty() { all } else { existing }
}

/// tandem does not see the calls of a subagent, so its report may be of a search from anywhere.
fn anywhere() -> Mention {
    Mention::new("/", Role::Filter)
}

fn repositories_of(folders: &Folders) -> Folders {
    let top = |folder: &PathBuf| {
        folder.ancestors().find(|it| it.join(".git").exists()).map(Path::to_owned)
    };
    folders.iter().filter_map(top).collect()
}

fn before_wildcards(path: &Path) -> PathBuf {
    path.iter().take_while(|part| !part.to_string_lossy().contains(['*', '?'])).collect()
}

/// A word in a program's output that may be the path of something in a folder.
#[derive(PartialEq, Eq, Hash)]
struct Printed<'a> {
    path: &'a str,
    /// It stands where `grep` or a diff names the file that it quotes. So it counts even if that has gone.
    heads_content: bool,
}

fn paths_in(output: &str) -> HashSet<Printed<'_>> {
    let is_separator = |c: char| c.is_whitespace() || ":;,|<>()[]{}'\"`=\\".contains(c);
    let mut paths = HashSet::new();
    for line in output.lines().filter(|line| line.contains('/')) {
        // `grep` and `find` begin a line with a path, which may have spaces.
        let start = line.split(':').next().unwrap_or_default().trim();
        if start.contains('/') {
            paths.insert(Printed { path: start, heads_content: line.contains(':') });
        }
        for word in line.split(is_separator).filter(|word| word.contains('/')) {
            // A sentence may end with the path.
            let path = word.strip_suffix('.').unwrap_or(word);
            paths.insert(Printed { path, heads_content: false });
            // A diff puts these before its paths.
            if let Some(path) = word.strip_prefix("a/").or(word.strip_prefix("b/")) {
                paths.insert(Printed { path, heads_content: true });
            }
        }
    }
    paths
}

/// Whether a path with wildcards matches the folder `root`, or something in it.
fn reaches_into(pattern: &Path, root: &Path) -> bool {
    let matches = |part: &OsStr, name: &OsStr| {
        WildMatch::new(&part.to_string_lossy()).matches(&name.to_string_lossy())
    };
    let mut parts = pattern.iter();
    if !root.iter().all(|name| parts.next().is_some_and(|part| matches(part, name))) {
        return false;
    }
    match parts.next() {
        Some(part) => {
            entries(root).any(|it| matches(part, spelling(&it).file_name().unwrap_or_default()))
        }
        // A listing of `*` shows only the folder's name. A search of `*` prints the paths that it has read.
        None => !pattern.ends_with("*") && !pattern.ends_with("**"),
    }
}
