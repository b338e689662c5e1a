//! The deny rules that the user has given Codex: the denied paths of its permission profile and of
//! its requirements, and the forbidden commands in its `.rules` files.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use super::base::{self, Base};
use crate::harness::codex::{SPEC, config, storage};
use crate::harness::{Denied, Paths, Program, Prohibition, entries, project_folders};
use crate::platform::environment::Environment;

pub fn rules(program: &Program) -> Vec<Prohibition> {
    let mut found = Vec::new();
    for path in denied_in_profile(program).iter().chain(&denied_by_requirements()) {
        let wording = format!("\"{path}\" = \"deny\"");
        found.push(Prohibition { wording, denied: reading(&program.env, path) });
    }
    let projects = project_folders(&program.env.cwd).into_iter().map(|it| it.join(".codex"));
    for folder in projects.chain([storage::home(&program.env)]) {
        let mut files: Vec<PathBuf> = entries(folder.join("rules")).collect();
        files.retain(|file| file.extension().is_some_and(|it| it == "rules"));
        files.sort();
        for file in files {
            found.extend(forbidden_commands(&std::fs::read_to_string(file).unwrap_or_default()));
        }
    }
    found
}

/// A path that is relative starts from the workspace.
fn denied_in_profile(program: &Program) -> Vec<String> {
    let mut denied = Vec::new();
    let Ok(Some(Ok(Base::Users(mut name)))) = Base::chosen(program, None) else { return denied };
    let mut settings = base::merged_settings(program).unwrap_or_default();
    let is_denial = |access: &Value| access == "deny" || access == "none";
    // Each profile is taken out as it is read, so a cycle of them ends.
    while let Some(profile) = settings.get_mut("permissions").and_then(|it| it.get_mut(&name)) {
        let profile = profile.take();
        for (path, access) in profile["filesystem"].as_object().into_iter().flatten() {
            if is_denial(access) {
                denied.push(path.clone());
            }
            for (inner, _) in access.as_object().into_iter().flatten().filter(|it| is_denial(it.1))
            {
                denied.push(match path.as_str() {
                    ":workspace_roots" | ":project_roots" => inner.clone(),
                    _ => format!("{path}/{inner}"),
                });
            }
        }
        let Some(parent) = profile["extends"].as_str() else { break };
        name = parent.to_owned();
    }
    denied
}

fn denied_by_requirements() -> Vec<String> {
    let read = || {
        let layer = config::load(Path::new(base::REQUIREMENTS)).ok()?;
        let paths = layer.get("permissions")?.get("filesystem")?.get("deny_read")?.as_array()?;
        Some(paths.iter().filter_map(|it| it.as_str()).map(str::to_owned).collect())
    };
    read().unwrap_or_default()
}

fn reading(env: &Environment, path: &str) -> Denied {
    let paths = match path.strip_prefix('~') {
        Some(glob) => Paths::matching(&env.home, glob),
        None if path.starts_with('/') => Paths::matching(Path::new("/"), path),
        None => Paths::matching(&env.cwd, path),
    };
    // Such a rule denies all but what other entries allow. Without those it would deny the project.
    if path.starts_with(':') || paths.contains(&env.cwd) {
        return Denied::Other { harness: SPEC.name };
    }
    Denied::Reading(paths)
}

/// The files are programs. Only a pattern that is written out is understood, and any other is named.
fn forbidden_commands(source: &str) -> Vec<Prohibition> {
    static FORBIDDEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"decision\s*=\s*["']forbidden["']"#).expect("the expression is valid")
    });
    let code = source.lines().filter(|line| !line.trim_start().starts_with('#'));
    let code = Vec::from_iter(code).join("\n");
    let mut found = Vec::new();
    for call in code.split("prefix_rule(").skip(1).filter(|call| FORBIDDEN.is_match(call)) {
        let Some(prefixes) = prefixes(call) else {
            let wording = "a computed prefix_rule".to_owned();
            found.push(Prohibition { wording, denied: Denied::Other { harness: SPEC.name } });
            continue;
        };
        found.extend(prefixes.into_iter().map(|prefix| Prohibition {
            wording: format!("prefix_rule({})", prefix.trim_end()),
            denied: Denied::Command(format!("{prefix}*")),
        }));
    }
    found
}

/// Every beginning of a command that a call's pattern stands for, each with a space at its end.
fn prefixes(call: &str) -> Option<Vec<String>> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:^|pattern\s*=)\s*(\[(?:[^\[\]]|\[[^\[\]]*\])*\])\s*[,)]")
            .expect("the expression is valid")
    });
    // A list of strings is spelled as in TOML.
    let list: toml_edit::Value = PATTERN.captures(call)?[1].parse().ok()?;
    let mut prefixes = vec![String::new()];
    for word in list.as_array().filter(|words| !words.is_empty())? {
        let choices: Vec<&str> = match word.as_array() {
            Some(choices) => choices.iter().map(|it| it.as_str()).collect::<Option<_>>()?,
            None => vec![word.as_str()?],
        };
        let longer =
            |prefix: &String| Vec::from_iter(choices.iter().map(|it| format!("{prefix}{it} ")));
        prefixes = prefixes.iter().flat_map(longer).collect();
    }
    Some(prefixes)
}
