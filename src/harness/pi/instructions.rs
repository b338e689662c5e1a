//! What pi loads as instructions. `docs/formats.md` has the facts.

use std::path::{Path, PathBuf};

use super::{Pi, storage};
use crate::harness::instructions::{folders_down_to, is_shadowed_by_worktree};
use crate::harness::setup::read_json;
use crate::harness::{Instructions, Program, RuleFile, RuleKind, options};

pub const APPEND: &str = "--append-system-prompt";
const APPENDED: &str = "APPEND_SYSTEM.md";
/// In each folder pi reads the first of these that exists.
const NAMES: [&str; 5] = ["AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD"];

impl Instructions for Pi {
    fn names(&self) -> &'static [&'static str] {
        &["AGENTS.md", "AGENTS.override.md", "CLAUDE.md"]
    }

    fn loaded(&self, program: &Program) -> Vec<RuleFile> {
        let home = storage::home(&program.env);
        let mut found = Vec::new();
        if let Some(path) = appended_file(program) {
            let kind = if path.starts_with(&home) { RuleKind::User } else { RuleKind::Project };
            found.extend(RuleFile::read(path, kind));
        }
        if wants_none(program) {
            return found;
        }
        found.extend(first_in(&home, &RuleKind::User));
        for folder in folders_down_to(&program.env.cwd) {
            if !is_shadowed_by_worktree(folder, &program.env.cwd) {
                found.extend(first_in(folder, &RuleKind::Project));
            }
        }
        found
    }

    fn declines(&self, program: &Program, _file: &RuleFile) -> bool {
        wants_none(program)
    }
}

fn wants_none(program: &Program) -> bool {
    options::find(&program.args, &["-nc", "--no-context-files"]).is_some()
}

fn first_in(folder: &Path, kind: &RuleKind) -> Option<RuleFile> {
    NAMES.iter().find_map(|name| RuleFile::read(folder.join(name), kind.clone()))
}

/// The file that pi appends to its system prompt. Any use of [`APPEND`] takes its place.
pub fn appended_file(program: &Program) -> Option<PathBuf> {
    if options::find(&program.args, &[APPEND]).is_some() {
        return None;
    }
    let of_project = program.env.cwd.join(".pi").join(APPENDED);
    if of_project.is_file() && trusts_project(program) {
        return Some(of_project);
    }
    Some(storage::home(&program.env).join(APPENDED)).filter(|path| path.is_file())
}

fn trusts_project(program: &Program) -> bool {
    if options::find(&program.args, &["-na", "--no-approve"]).is_some() {
        return false;
    }
    if options::find(&program.args, &["-a", "--approve"]).is_some() {
        return true;
    }
    let home = storage::home(&program.env);
    let decisions = read_json(&home.join("trust.json"));
    let mut folders = program.env.cwd.ancestors();
    let nearest = folders.find_map(|folder| decisions[&*folder.to_string_lossy()].as_bool());
    nearest.unwrap_or(read_json(&home.join("settings.json"))["defaultProjectTrust"] == "always")
}
