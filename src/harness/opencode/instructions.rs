//! What opencode loads as instructions. `docs/formats.md` has the facts.

use std::path::PathBuf;

use super::{Opencode, config};
use crate::harness::instructions::files_matching;
use crate::harness::{Instructions, Program, RuleFile, RuleKind, project_folders};
use crate::platform::environment::Environment;

impl Instructions for Opencode {
    fn names(&self) -> &'static [&'static str] {
        &["AGENTS.md"]
    }

    fn loaded(&self, program: &Program) -> Vec<RuleFile> {
        let env = &program.env;
        let mut users = vec![config::folder(env).join("AGENTS.md")];
        let mut names = vec!["AGENTS.md"];
        if !super::is_second(program) {
            if reads_claudes(env, "PROMPT") {
                users.push(env.home.join(".claude/CLAUDE.md"));
                names.push("CLAUDE.md");
            }
            names.push("CONTEXT.md");
        }
        let users = users.into_iter().find_map(|path| RuleFile::read(path, RuleKind::User));
        // The first name that any folder has is the only one for all folders.
        let mut by_name = names.iter().map(|name| in_project(env, name));
        let mut paths = by_name.find(|paths| !paths.is_empty()).unwrap_or_default();
        paths.extend(configured(env));
        let others = paths.into_iter().filter_map(|path| RuleFile::read(path, RuleKind::Project));
        users.into_iter().chain(others).collect()
    }
}

/// Whether opencode reads this part of Claude's set-up, as its variables name the part.
pub fn reads_claudes(env: &Environment, part: &str) -> bool {
    !is_set(env, "OPENCODE_DISABLE_CLAUDE_CODE")
        && !is_set(env, &format!("OPENCODE_DISABLE_CLAUDE_CODE_{part}"))
}

fn is_set(env: &Environment, variable: &str) -> bool {
    env.get(variable).is_some_and(|value| value == "1" || value == "true")
}

fn in_project(env: &Environment, pattern: &str) -> Vec<PathBuf> {
    if is_set(env, "OPENCODE_DISABLE_PROJECT_CONFIG") {
        return Vec::new();
    }
    project_folders(&env.cwd).iter().flat_map(|folder| files_matching(folder, pattern)).collect()
}

/// The files in the setting `instructions`. A URL there matches no file, and tandem fetches none.
fn configured(env: &Environment) -> Vec<PathBuf> {
    let settings = config::merged(env);
    let patterns = settings["instructions"].as_array().into_iter().flatten();
    let mut paths = Vec::new();
    for pattern in patterns.filter_map(|pattern| pattern.as_str()) {
        if pattern.starts_with('/') || pattern.starts_with("~/") {
            paths.extend(files_matching(&env.home, pattern.trim_start_matches("~/")));
        } else {
            paths.extend(in_project(env, pattern));
        }
    }
    paths
}
