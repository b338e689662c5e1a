//! The files that hold Claude Code's settings.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::storage;
use crate::harness::options;
use crate::platform::environment::Environment;

pub const OPTION: &str = "--settings";
pub const MANAGED: [&str; 2] = [
    "/etc/claude-code/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
];

pub fn global_file(env: &Environment) -> PathBuf {
    env.folder("CLAUDE_CONFIG_DIR", "").join(".claude.json")
}

/// The one that wins comes first.
pub fn files(env: &Environment, args: &[String]) -> Vec<PathBuf> {
    let files = [
        ("local", env.cwd.join(".claude/settings.local.json")),
        ("project", env.cwd.join(".claude/settings.json")),
        ("user", storage::home(env).join("settings.json")),
    ];
    files.into_iter().filter(|(source, _)| reads_source(args, source)).map(|it| it.1).collect()
}

/// `source` is `user`, `project` or `local`.
pub fn reads_source(args: &[String], source: &str) -> bool {
    let sources = options::values(args, &["--setting-sources"]).pop();
    options::find(args, &["--restricted"]).is_none()
        && sources.is_none_or(|sources| sources.contains(source))
}

pub fn read(path: &Path) -> Option<Value> {
    serde_json::from_str(std::fs::read_to_string(path).ok()?.trim_start_matches('\u{feff}')).ok()
}

/// The file that a value of [`OPTION`] names, unless that is the settings themselves.
pub fn named_file(env: &Environment, given: &str) -> Option<PathBuf> {
    (!given.trim_start().starts_with('{')).then(|| env.cwd.join(given))
}

/// The settings that a launch reads. The ones that win come first.
pub struct Layers<'a> {
    env: &'a Environment,
    layers: Vec<Value>,
}

impl<'a> Layers<'a> {
    pub fn of(env: &'a Environment, args: &[String]) -> Self {
        let given =
            options::values(args, &[OPTION]).into_iter().rev().filter_map(
                |given| match named_file(env, &given) {
                    Some(file) => read(&file),
                    None => serde_json::from_str(&given).ok(),
                },
            );
        let managed = MANAGED.iter().filter_map(|file| read(file.as_ref()));
        let own = files(env, args).into_iter().filter_map(|file| read(&file));
        Self { env, layers: managed.chain(given).chain(own).collect() }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Value> {
        self.layers.iter()
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.layers.iter().find_map(|layer| layer[key].as_str()).map(str::to_owned)
    }

    /// Claude lays the `env` of its settings over its own environment.
    pub fn variable(&self, name: &str) -> Option<String> {
        let set = self.layers.iter().find_map(|layer| layer["env"][name].as_str());
        set.or_else(|| self.env.get(name)?.to_str()).map(str::to_owned)
    }

    pub fn is_on(&self, variable: &str) -> bool {
        self.variable(variable).is_some_and(|value| !matches!(&*value, "" | "0" | "false"))
    }
}

/// Whether any source asks for it, whichever wins.
pub fn has_vim_mode(env: &Environment, args: &[String]) -> bool {
    let mut sources = Layers::of(env, args).layers.into_iter().chain(read(&global_file(env)));
    sources.any(|settings| settings["editorMode"] == "vim")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vim_mode_may_come_from_the_arguments() {
        let folder = tempfile::TempDir::new().unwrap();
        let env = Environment::cleared(folder.path(), folder.path());
        let vim = r#"{"editorMode":"vim"}"#;
        std::fs::write(folder.path().join("own.json"), vim).unwrap();
        let has = |given: &str| has_vim_mode(&env, &[OPTION.to_owned(), given.to_owned()]);
        assert_eq!([vim, "own.json", "{}", "missing.json"].map(has), [true, true, false, false]);
    }
}
