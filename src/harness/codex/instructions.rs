//! What Codex loads as instructions and memory. `docs/formats.md` has the facts.

use toml_edit::Value;

use super::{Codex, config, storage};
use crate::harness::setup::first_with_text;
use crate::harness::{Instructions, Program, RuleFile, RuleKind, project_folders};

const NAMES: [&str; 2] = ["AGENTS.override.md", "AGENTS.md"];

impl Instructions for Codex {
    fn names(&self) -> &'static [&'static str] {
        &["AGENTS.md"]
    }

    fn loaded(&self, program: &Program) -> Vec<RuleFile> {
        let home = storage::home(&program.env);
        let mut found = Vec::new();
        if let Some(Value::String(text)) = setting(program, "developer_instructions") {
            let path = config::user_path(&program.env);
            found.push(RuleFile::new(path, RuleKind::User, text.into_value()));
        }
        let users = first_with_text(NAMES.map(|name| home.join(name)));
        found.extend(users.and_then(|path| RuleFile::read(path, RuleKind::User)));
        if reads_project(program) {
            found.extend(of_project(program));
        }
        if switch(program, "features.memories") == Some(true)
            && switch(program, "memories.use_memories") != Some(false)
        {
            let summary = home.join("memories/memory_summary.md");
            found.extend(RuleFile::read(summary, RuleKind::global_memory()));
        }
        found
    }

    fn declines(&self, program: &Program, file: &RuleFile) -> bool {
        let is_in_project = |root: &&std::path::Path| file.path.starts_with(root);
        file.kind == RuleKind::Project
            && project_folders(&program.env.cwd).first().is_some_and(is_in_project)
            && !reads_project(program)
    }
}

/// Codex itself reports settings that it cannot read.
fn setting(program: &Program, key: &str) -> Option<Value> {
    config::effective(program, key).ok()?
}

pub fn switch(program: &Program, key: &str) -> Option<bool> {
    setting(program, key)?.as_bool()
}

fn reads_project(program: &Program) -> bool {
    let limit = setting(program, "project_doc_max_bytes").and_then(|it| it.as_integer());
    let heeds_trust = program.version.as_ref().is_none_or(|it| (it.major, it.minor) > (0, 145));
    limit != Some(0) && !(heeds_trust && config::is_distrusted(program))
}

/// The first file that exists in each folder.
fn of_project(program: &Program) -> Vec<RuleFile> {
    let fallbacks = setting(program, "project_doc_fallback_filenames");
    let fallbacks = fallbacks.iter().filter_map(Value::as_array).flatten();
    let names = Vec::from_iter(NAMES.into_iter().chain(fallbacks.filter_map(Value::as_str)));
    let mut found = Vec::new();
    for folder in project_folders(&program.env.cwd) {
        let read = |name: &&str| RuleFile::read(folder.join(name), RuleKind::Project);
        found.extend(names.iter().find_map(read));
    }
    found
}
