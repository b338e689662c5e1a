//! What Copilot loads as instructions. `docs/formats.md` has the facts.

use std::path::{Path, PathBuf};

use super::{Copilot, storage};
use crate::harness::instructions::files_matching;
use crate::harness::{
    Instructions, Program, RuleFile, RuleKind, markdown, options, project_folders,
};
use crate::platform::{resolved, user_file};

/// More folders of instructions, with commas between them.
pub const FOLDERS: &str = "COPILOT_CUSTOM_INSTRUCTIONS_DIRS";
const MODULAR: &str = "**/*.instructions.md";

impl Instructions for Copilot {
    fn names(&self) -> &'static [&'static str] {
        &["AGENTS.md", "CLAUDE.md", ".github/copilot-instructions.md"]
    }

    fn loaded(&self, program: &Program) -> Vec<RuleFile> {
        let mut found = Vec::new();
        if wants_none(program) {
            return found;
        }
        let env = &program.env;
        let home = storage::home(env);
        add_with_imports(&mut found, home.join("copilot-instructions.md"), RuleKind::User, &home);
        found.extend(modular(&home.join("instructions"), &RuleKind::User));
        let named = env.get(FOLDERS).unwrap_or_default().to_string_lossy();
        for folder in named.split(',').map(str::trim).filter(|folder| !folder.is_empty()) {
            found.extend(modular(&env.cwd.join(folder), &RuleKind::Project));
        }
        let folders = project_folders(&env.cwd);
        let root = folders.first().copied().unwrap_or(&env.cwd);
        for folder in folders {
            for name in self.names() {
                add_with_imports(&mut found, folder.join(name), RuleKind::Project, root);
            }
            found.extend(RuleFile::read(folder.join("GEMINI.md"), RuleKind::Project));
            found.extend(modular(&folder.join(".github/instructions"), &RuleKind::Project));
            for path in files_matching(&folder.join(".claude/rules"), "**/[!.]*.md") {
                let rule = RuleFile::read(path, RuleKind::Project);
                found.extend(rule.map(|rule| rule.with_condition("paths")));
            }
        }
        found
    }

    fn declines(&self, program: &Program, _file: &RuleFile) -> bool {
        wants_none(program)
    }
}

fn wants_none(program: &Program) -> bool {
    options::find(&program.args, &["--no-custom-instructions"]).is_some()
}

fn modular(folder: &Path, kind: &RuleKind) -> Vec<RuleFile> {
    let paths = files_matching(folder, MODULAR).into_iter();
    let files = paths.filter_map(|path| RuleFile::read(path, kind.clone()));
    files.map(|file| file.with_condition("applyTo")).collect()
}

/// No import may lead out of `bound`.
fn add_with_imports(found: &mut Vec<RuleFile>, path: PathBuf, kind: RuleKind, bound: &Path) {
    let Some(file) = RuleFile::read(path, kind) else { return };
    if found.iter().any(|known| user_file::is_same(&known.path, &file.path)) {
        return;
    }
    let folder = file.path.parent().unwrap_or(bound);
    let imported = Vec::from_iter(imports_in(&file.text).map(|name| resolved(&folder.join(name))));
    found.push(file);
    for path in imported {
        if path.starts_with(resolved(bound)) {
            add_with_imports(found, path, RuleKind::Project, bound);
        }
    }
}

fn imports_in(text: &str) -> impl Iterator<Item = &str> {
    let starts_word = |at: &usize| {
        text[..*at].chars().next_back().is_none_or(|before| before.is_whitespace() || before == '(')
    };
    markdown::find_in_prose(text, "@")
        .into_iter()
        .filter(starts_word)
        .filter_map(|at| text[at + 1..].split(char::is_whitespace).next())
        .map(|name| name.trim_end_matches(['.', ',', ';', ':', '!', '?', ')']))
        .filter(|name| name.contains(['.', '/']) && !name.starts_with(['/', '~']))
}
