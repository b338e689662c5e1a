//! Finds the confined folders that events reach into.
//!
//! A session above such a folder, or beside it, can read there without ever moving in. From then on it
//! holds that project's words, so it is confined as if it had been there. That goes for an agent that
//! the rule keeps out too, since the words would otherwise pass from it to all the others.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use super::rules::{self, Placed, comparable};
use crate::conversation::command::{Role, words_in};
use crate::conversation::{Event, Tool, ToolUse};
use crate::harness;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::platform::resolved;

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
        let folders = self.folders.clone();
        match event {
            Event::Tool(used) => self.see_call(used, author, folders),
            // A harness attaches the file that the user mentions as `@file`.
            Event::Prompt(prompt) => {
                for mention in prompt.text.split_whitespace().filter_map(|it| it.strip_prefix('@'))
                {
                    let name = mention.trim_end_matches([',', '.', '?', ':', ')']);
                    self.see_name(&self.env.expanded(name), &folders);
                }
            }
            // It may be the user's own command with its output, or a background task's report.
            Event::Note(note) => {
                let command = harness::command_of_user(event).and_then(|it| it.lines().next());
                self.see_command(command.unwrap_or_default(), &note.text, folders);
            }
            Event::Answer(_) | Event::Compaction(_) => {}
        }
    }

    fn see_call(&mut self, used: &ToolUse, author: Participant, mut folders: Folders) {
        let output = &used.outcome.output.text;
        match &used.tool {
            // The result is that one file, whatever paths it may mention.
            Tool::Read { path, .. }
            | Tool::Write { path, .. }
            | Tool::Edit { path, .. }
            | Tool::Delete { path } => {
                self.see_name(&self.env.expanded(path), &folders);
            }
            Tool::Shell { command, workdir } => {
                if let Some(workdir) = workdir {
                    folders = self.see_name(&self.env.expanded(workdir), &folders);
                }
                self.see_command(command, output, folders);
            }
            Tool::Other { name, .. } => {
                if author.spec().subagent_tools.contains(&name.as_str()) {
                    self.see_subagent(author);
                }
                self.see_command(&used.tool.words(), output, folders);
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

    fn see_command(&mut self, command: &str, output: &str, mut folders: Folders) {
        // A search may print its finds from the folder that it was given.
        let mut searched = Folders::new();
        for word in words_in(command, |name| self.env.expanded_as_by_shell(name)) {
            let mut places = self.see_name(&word.path, &folders);
            // As in `HEAD:path`, `{one,other}` and a line's end in JSON.
            let text = word.path.to_string_lossy().replace("\\n", "\\");
            if text.contains([':', '{', '}', '\\']) {
                for part in text.split([':', '{', '}', '\\']) {
                    self.see_name(&self.env.expanded(part), &folders);
                }
            }
            places.retain(|place| place.is_dir());
            let places = places.iter().map(|place| resolved(place));
            // A `cd` may hold for only a part of a command, so the folders before it go on counting.
            if word.role == Role::Workdir {
                folders.extend(places);
            } else {
                searched.extend(places.filter(|place| self.has_rule_below(place)));
            }
        }
        folders.extend(searched);
        self.see_output(output, &folders);
    }

    fn has_rule_below(&self, folder: &Path) -> bool {
        let folder = comparable(folder);
        self.rules.iter().any(|it| it.root.starts_with(&folder))
    }

    /// Only a place inside a confined folder counts here. `ls` in the folder above prints the name of the
    /// confined one, and has read nothing of it.
    fn see_output(&mut self, output: &str, folders: &Folders) {
        for name in paths_in(output) {
            for place in places_of(&self.env.expanded(name), folders) {
                place.parent().into_iter().for_each(|folder| self.see_place(folder));
            }
        }
    }

    /// Takes a path that a call names, and returns the places that it may mean.
    fn see_name(&mut self, path: &Path, folders: &Folders) -> Folders {
        let places = places_of(path, folders);
        for place in &places {
            self.see_place(place);
            if path.to_string_lossy().contains(['*', '?']) {
                let pattern = comparable(place);
                let matched = self.rules.iter().filter(|it| reaches_into(&pattern, &it.root));
                self.reached.extend(matched.map(|it| it.root.clone()));
            }
        }
        places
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

/// The words in a program's output that may be the path of something in a folder.
fn paths_in(output: &str) -> HashSet<&str> {
    let is_separator = |c: char| c.is_whitespace() || ":;,|<>()[]{}'\"`=\\".contains(c);
    let mut paths = HashSet::new();
    for line in output.lines().filter(|line| line.contains('/')) {
        // `grep` and `find` begin a line with a path, which may have spaces.
        let start = line.split(':').next().map(str::trim);
        for word in line.split(is_separator).chain(start).filter(|word| word.contains('/')) {
            paths.insert(word);
            // A diff puts these before its paths.
            paths.extend(word.strip_prefix("a/").or(word.strip_prefix("b/")));
        }
    }
    paths
}

/// Whether a path with wildcards may match the folder `root`, or something in it.
fn reaches_into(pattern: &Path, root: &Path) -> bool {
    // A lone `*` is as often a bullet or a product. A search of `*` prints the paths that it has read.
    if pattern.iter().count() == root.iter().count()
        && (pattern.ends_with("*") || pattern.ends_with("**"))
    {
        return false;
    }
    let mut parts = pattern.iter();
    root.iter().all(|name| {
        let part = parts.next().map(|it| WildMatch::new(&it.to_string_lossy()));
        part.is_some_and(|it| it.matches(&name.to_string_lossy()))
    })
}
