//! What Claude Code loads as instructions and memory. `docs/formats.md` has the facts.

use std::path::{Path, PathBuf};

use semver::Version;

use super::settings::{self, Layers};
use super::{Claude, imports, storage};
use crate::harness::instructions::{
    files_matching, folders_down_to, is_shadowed_by_worktree, matches_pattern,
};
use crate::harness::{Instructions, Program, RuleFile, RuleKind, markdown, options};
use crate::platform::environment::Environment;
use crate::platform::{git, resolved, user_file};

/// Makes Claude load the instructions in each folder that `--add-dir` names.
const READS_ADDED_FOLDERS: &str = "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD";
const LOCAL: &str = "CLAUDE.local.md";
const FIRST_TO_READ_AGENTS_MD: Version = Version::new(2, 1, 277);
/// How many imports may lie between a file and the one that Claude found by itself.
const DEEPEST_IMPORT: usize = 4;
const MEMORY_LINES: usize = 200;
const MEMORY_BYTES: usize = 25_000;

impl Instructions for Claude {
    fn names(&self) -> &'static [&'static str] {
        &["CLAUDE.md", ".claude/CLAUDE.md"]
    }

    fn imports(&self, file: &Path) -> Vec<PathBuf> {
        let file = RuleFile::read(file.to_owned(), RuleKind::Project);
        file.iter().flat_map(|file| imports::of(file, Path::new("~"))).collect()
    }

    fn loaded(&self, program: &Program) -> Vec<RuleFile> {
        let layers = Layers::of(&program.env, &program.args);
        if wants_no_instructions(program, &layers) {
            return Vec::new();
        }
        let mut search = Search {
            env: &program.env,
            layers: &layers,
            may_leave_project: has_approved_external_imports(&program.env),
            found: Vec::new(),
        };
        for managed in settings::MANAGED.iter().filter_map(|file| Path::new(file).parent()) {
            search.add_home(managed, &managed.join(".claude/rules"));
        }
        if settings::reads_source(&program.args, "user") {
            let home = storage::home(&program.env);
            search.add_home(&home, &home.join("rules"));
        }
        search.add_project(program);
        let mut found = search.found;
        found.extend(memory(&program.env, &layers));
        found
    }

    fn declines(&self, program: &Program, file: &RuleFile) -> bool {
        let layers = Layers::of(&program.env, &program.args);
        wants_no_instructions(program, &layers) || is_excluded(&layers, &file.path)
    }
}

/// Whether the launch is to have none of the user's set-up.
pub fn is_bare(program: &Program) -> bool {
    options::find(&program.args, &["--bare", "--safe-mode"]).is_some()
}

fn wants_no_instructions(program: &Program, layers: &Layers) -> bool {
    let switches =
        ["CLAUDE_CODE_DISABLE_CLAUDE_MDS", "CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"];
    is_bare(program) || switches.iter().any(|variable| layers.is_on(variable))
}

fn is_excluded(layers: &Layers, path: &Path) -> bool {
    let lists = layers.iter().filter_map(|layer| layer["claudeMdExcludes"].as_array());
    let mut patterns = lists.flatten().filter_map(|pattern| pattern.as_str());
    patterns.any(|it| matches_pattern(path, it) || matches_pattern(&resolved(path), it))
}

/// The folder under which Claude keeps what it knows of a project: one for all its worktrees.
fn project_root(cwd: &Path) -> PathBuf {
    let top = git::top_of_repository(cwd).unwrap_or(cwd);
    git::in_main_checkout(top).unwrap_or(top.to_owned()).components().collect()
}

fn has_approved_external_imports(env: &Environment) -> bool {
    let global = settings::read(&settings::global_file(env)).unwrap_or_default();
    let project = &global["projects"][&*project_root(&env.cwd).to_string_lossy()];
    project["hasClaudeMdExternalIncludesApproved"] == true
}

/// Any file of Claude's own, even above the repository, makes it ignore every AGENTS.md.
fn reads_agents_md(program: &Program) -> bool {
    let global = storage::home(&program.env).join("CLAUDE.md");
    let names = || Claude.names().iter().chain(&[LOCAL]);
    let mut paths = program.env.cwd.ancestors().flat_map(|at| names().map(|name| at.join(name)));
    program.version.as_ref().is_some_and(|version| *version >= FIRST_TO_READ_AGENTS_MD)
        && !paths.any(|path| path.is_file() && !user_file::is_same(&path, &global))
}

/// Where a chain of imports has started.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    /// Its imports may lead anywhere.
    Home,
    /// Its imports may leave the working folder only once the user has approved that.
    Project,
}

struct Search<'a> {
    env: &'a Environment,
    layers: &'a Layers<'a>,
    may_leave_project: bool,
    found: Vec<RuleFile>,
}

impl Search<'_> {
    fn add_home(&mut self, home: &Path, rules: &Path) {
        self.add(home.join("CLAUDE.md"), Start::Home, 0);
        for rule in files_matching(rules, "**/*.md") {
            self.add(rule, Start::Home, 0);
        }
    }

    fn add_project(&mut self, program: &Program) {
        let names = if reads_agents_md(program) {
            &["AGENTS.md", ".claude/AGENTS.md"]
        } else {
            Claude.names()
        };
        let cwd = &program.env.cwd;
        for folder in folders_down_to(cwd) {
            if settings::reads_source(&program.args, "project")
                && !is_shadowed_by_worktree(folder, cwd)
            {
                self.add_folder(folder, names);
            }
            if settings::reads_source(&program.args, "local") {
                self.add(folder.join(LOCAL), Start::Project, 0);
            }
        }
        if self.layers.is_on(READS_ADDED_FOLDERS) {
            for folder in options::values(&program.args, &["--add-dir"]) {
                self.add_folder(&cwd.join(folder), Claude.names());
            }
        }
    }

    fn add_folder(&mut self, folder: &Path, names: &[&str]) {
        for name in names {
            self.add(folder.join(name), Start::Project, 0);
        }
        for rule in files_matching(&folder.join(".claude/rules"), "**/*.md") {
            // A link that leads out of the folder counts as an import.
            if self.may_leave_project || resolved(&rule).starts_with(resolved(folder)) {
                self.add(rule, Start::Project, 0);
            }
        }
    }

    fn add(&mut self, path: PathBuf, start: Start, depth: usize) {
        let is_users = start == Start::Home && depth == 0;
        let kind = if is_users { RuleKind::User } else { RuleKind::Project };
        let Some(file) = RuleFile::read(path, kind) else { return };
        let is_known = self.found.iter().any(|known| user_file::is_same(&known.path, &file.path));
        if is_known || is_excluded(self.layers, &file.path) {
            return;
        }
        let mut file = file.with_condition("paths");
        file.text = markdown::without_comments(&file.text);
        let imported = imports::of(&file, &self.env.home);
        self.found.push(file);
        if depth == DEEPEST_IMPORT {
            return;
        }
        for path in imported {
            let is_inside = path.starts_with(resolved(&self.env.cwd));
            if start == Start::Home || is_inside || self.may_leave_project {
                self.add(path, start, depth + 1);
            }
        }
    }
}

/// The index of Claude's memory, and then the notes that it reads when the index leads there.
fn memory(env: &Environment, layers: &Layers) -> Vec<RuleFile> {
    let is_enabled = layers.iter().find_map(|layer| layer["autoMemoryEnabled"].as_bool());
    if is_enabled == Some(false) || layers.is_on("CLAUDE_CODE_DISABLE_AUTO_MEMORY") {
        return Vec::new();
    }
    let root = project_root(&env.cwd);
    let mut folder = storage::project_folder(env, &root).join("memory");
    let mut kind = RuleKind::Memory { gathered_in: root };
    // Any number of projects may share a folder that the user has chosen.
    if let Some(chosen) = layers.text("autoMemoryDirectory") {
        folder = env.expanded(&chosen);
        kind = RuleKind::global_memory();
    }
    let Some(mut index) = RuleFile::read(folder.join("MEMORY.md"), kind.clone()) else {
        return Vec::new();
    };
    index.text = index.text.split_inclusive('\n').take(MEMORY_LINES).collect();
    index.text.truncate(index.text.floor_char_boundary(MEMORY_BYTES));
    let mut found = vec![index];
    for path in files_matching(&folder, "**/*.md") {
        if path != found[0].path
            && let Some(note) = RuleFile::read(path, kind.clone())
        {
            found.push(RuleFile { is_on_demand: true, ..note });
        }
    }
    found
}
