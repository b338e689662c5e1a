//! opencode's configuration: the files that it merges, and what tandem adds for one launch.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use jsonc_parser::ParseOptions;
use serde_json::{Value, json};

use crate::harness::{Program, project_folders};
use crate::platform::environment::Environment;
use crate::platform::user_file::UserFile;
use crate::problem::Problem;

/// JSON that opencode merges over its files.
pub const OVERLAY: &str = "OPENCODE_CONFIG_CONTENT";
const NAMES: [&str; 2] = ["opencode.json", "opencode.jsonc"];

pub fn folder(env: &Environment) -> PathBuf {
    env.folder("XDG_CONFIG_HOME", ".config").join("opencode")
}

/// Those with agents, tools and plugins.
pub fn folders(env: &Environment) -> Vec<PathBuf> {
    let holders = project_folders(&env.cwd).into_iter().chain([&*env.home]);
    let named = env.get("OPENCODE_CONFIG_DIR").map(|path| env.cwd.join(path));
    holders.map(|holder| holder.join(".opencode")).chain(named).chain([folder(env)]).collect()
}

/// A later file wins.
pub fn global_files(env: &Environment) -> Vec<PathBuf> {
    ["config.json"].into_iter().chain(NAMES).map(|name| folder(env).join(name)).collect()
}

/// Those of the project, and those that variables name.
pub fn local_files(env: &Environment) -> Vec<PathBuf> {
    let named = |variable| env.get(variable).map(|path| env.cwd.join(path));
    let folders = project_folders(&env.cwd).into_iter();
    let folders = folders.flat_map(|folder| [folder.to_owned(), folder.join(".opencode")]);
    let folders = folders.chain([env.home.join(".opencode")]).chain(named("OPENCODE_CONFIG_DIR"));
    let files = folders.flat_map(|folder| NAMES.map(|name| folder.join(name)));
    named("OPENCODE_CONFIG").into_iter().chain(files).collect()
}

/// The error quotes no value, since that may be a secret.
pub fn parse(source: &Path, text: &str) -> Result<Value> {
    let faulty = |line| {
        anyhow!(
            Problem::damaged(format!(
                "{}:{line} is not the JSON that opencode expects",
                source.display()
            ))
            .advise("correct it and try again")
        )
    };
    match jsonc_parser::parse_to_serde_value(text, &ParseOptions::default()) {
        Ok(Value::Null) => Ok(json!({})),
        Ok(config @ Value::Object(_)) => Ok(config),
        Ok(_) => Err(faulty(1)),
        Err(error) => Err(faulty(error.line_display())),
    }
}

pub fn load(path: &Path) -> Result<Value> {
    parse(path, UserFile::read(path)?.text())
}

fn overlay(env: &Environment) -> Result<Value> {
    parse(OVERLAY.as_ref(), &env.get(OVERLAY).unwrap_or_default().to_string_lossy())
}

/// Adds settings for what is started in `env`, and keeps those that the user has there.
pub fn add(env: &mut Environment, settings: Value) -> Result<()> {
    let mut merged = overlay(env)?;
    merge(&mut merged, settings);
    env.set(OVERLAY, merged.to_string());
    Ok(())
}

/// As in opencode, only the lists of instructions, plugins and rules add up, and a lone action is a
/// rule for `*`.
pub fn merge(base: &mut Value, added: Value) {
    let (fields, added) = match (base, added) {
        (Value::Object(fields), Value::Object(added)) => (fields, added),
        (base, added) => return *base = added,
    };
    for (name, value) in added {
        let adds_up = ["instructions", "permissions", "plugin", "policies"].contains(&&*name);
        let is_rules = name == "permission";
        match (fields.entry(name).or_insert(Value::Null), value) {
            (Value::Array(list), Value::Array(more)) if adds_up => list.extend(more),
            (action @ Value::String(_), rules @ Value::Object(_)) if is_rules => {
                *action = json!({ "*": action.take() });
                merge(action, rules);
            }
            (field, value) => merge(field, value),
        }
    }
}

/// The user's settings, as far as they are in local JSON. opencode reports a faulty file itself.
pub fn merged(env: &Environment) -> Value {
    let files = global_files(env).into_iter().chain(local_files(env));
    let mut merged = json!({});
    for config in files.map(|path| load(&path)).chain([overlay(env)]).flatten() {
        merge(&mut merged, config);
    }
    merged
}

/// Like [`merged`], with all of the user's rules. Version 1 takes the last ones from a variable.
pub fn with_all_rules(program: &Program) -> Value {
    let mut settings = merged(&program.env);
    let variable = program.env.get("OPENCODE_PERMISSION").unwrap_or_default();
    if !super::is_second(program)
        && let Ok(rules) = serde_json::from_str::<Value>(&variable.to_string_lossy())
    {
        merge(&mut settings, json!({ "permission": rules }));
    }
    settings
}
