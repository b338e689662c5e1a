//! Judges a colleague's edits. opencode's own rules see no symlink, no target of a move, and no
//! bound but the repository.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::config;
use super::rules::{Action, EDIT, Rules};
use super::server::{Client, TIMEOUT};
use crate::harness::{editable, entries};
use crate::platform::environment::Environment;
use crate::platform::folded;

pub struct Guard {
    folder: PathBuf,
    /// Where the paths in the rules start.
    worktree: PathBuf,
    users_rules: Rules,
    /// Where opencode's configuration really is, under whatever name.
    configuration: Vec<PathBuf>,
}

impl Guard {
    pub fn new(env: &Environment, client: &Client, users_rules: Rules) -> Result<Self> {
        let (paths, settings) = (client.get("/path", TIMEOUT)?, client.get("/config", TIMEOUT)?);
        let worktree = paths["worktree"].as_str().context("opencode names no worktree")?.into();
        let plugins = settings["plugin"].as_array().into_iter().flatten().filter_map(|plugin| {
            let path = plugin.as_str().or(plugin[0].as_str())?.strip_prefix("file://")?;
            Some(PathBuf::from(&*percent_decode_str(path).decode_utf8_lossy()))
        });
        let configuration = configuration(env, plugins);
        Ok(Self { folder: env.cwd.clone(), worktree, users_rules, configuration })
    }

    /// Judges a request for a permission. The error is for the model.
    pub fn check(&self, request: &Value) -> Result<()> {
        ensure!(request["permission"] == EDIT, "nobody is there to give that permission");
        let about = &request["metadata"];
        let files = match about["files"].as_array().filter(|patched| !patched.is_empty()) {
            Some(patched) => {
                let targets = patched.iter().filter_map(|file| file.get("movePath"));
                patched.iter().map(|file| &file["filePath"]).chain(targets).collect()
            }
            None => vec![&about["filepath"]],
        };
        files.into_iter().try_for_each(|file| {
            let file = file.as_str().context("the edit names no file")?;
            self.check_file(&self.folder.join(file)).with_context(|| format!("cannot edit {file}"))
        })
    }

    fn check_file(&self, named: &Path) -> Result<()> {
        let real = editable::check(&self.folder, named)?;
        for path in [named, &real] {
            let is_configuration =
                self.configuration.iter().any(|place| folded(path).starts_with(folded(place)));
            ensure!(!is_configuration, editable::IS_CONFIGURATION);
            let subject = path.strip_prefix(&self.worktree).context("it is outside the project")?;
            let rule = self.users_rules.deciding(EDIT, &subject.to_string_lossy());
            ensure!(
                rule.is_some_and(|rule| rule.action == Action::Allow),
                "the user's rules do not allow that unasked"
            );
        }
        Ok(())
    }
}

/// A folder such as `.opencode/agents`, or a file in it, may be a link into the project.
fn configuration(env: &Environment, plugins: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let folders = config::folders(env);
    let parts: Vec<PathBuf> = folders.iter().flat_map(entries).collect();
    let files = parts.iter().filter(|part| !part.ends_with("node_modules")).flat_map(entries);
    let places = files.chain(parts.clone()).chain(folders).chain(config::local_files(env));
    let real = |place: PathBuf| place.canonicalize().ok().or_else(|| editable::real_path(&place));
    places.chain(plugins).filter_map(real).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_folders_own_files_may_be_edited_and_only_as_the_user_allows() {
        let outer = tempfile::TempDir::new().unwrap();
        let worktree = outer.path().canonicalize().unwrap();
        let folder = worktree.join("sub");
        for name in [".opencode", ".git", "agents", "secret"] {
            fs::create_dir_all(folder.join(name)).unwrap();
        }
        for name in ["old", "linked.json", "../above"] {
            fs::write(folder.join(name), "").unwrap();
        }
        fs::hard_link(worktree.join("above"), folder.join("hard")).unwrap();
        for (link, target) in [
            ("up", ".."),
            ("git", ".git"),
            ("alias", "old"),
            ("open", "secret"),
            ("opencode.json", "linked.json"),
            (".opencode/agents", "../agents"),
        ] {
            symlink(target, folder.join(link)).unwrap();
        }
        let mut env = Environment::cleared(&worktree, &folder);
        env.set("OPENCODE_CONFIG", "named.json");
        env.set("XDG_CONFIG_HOME", "xdg");
        let guard = Guard {
            configuration: configuration(&env, [folder.join("plugin.js")].into_iter()),
            users_rules: Rules::of(&["*,*,allow", "edit,sub/secret/*,deny", "edit,*.lock,ask"]),
            folder,
            worktree,
        };
        let allows = |about| guard.check(&json!({ "permission": EDIT, "metadata": about })).is_ok();
        let ways = |file: &str| {
            let moved = |from, to| json!({ "files": [{ "filePath": from, "movePath": to }] });
            [json!({ "filepath": file }), moved("old", file), moved(file, "old")].map(allows)
        };
        for file in ["old", "alias", "new/file", ".gitignore"] {
            assert_eq!(ways(file), [true; 3], "{file}");
        }
        let refused = "../x /x up/x hard .git/x git/x a/.GIT a/.opencode/tools/x.ts opencode.jsonc \
                       linked.json named.json agents/x.md xdg/opencode/x plugin.js secret/x open/x a.lock \
                       .claude/settings.json .mcp.json";
        for file in refused.split(' ') {
            assert_eq!(ways(file), [false; 3], "{file}");
        }
        assert!(!allows(json!({ "files": [] })));
        let other = json!({ "permission": "read", "metadata": { "filepath": "old" } });
        assert!(guard.check(&other).is_err());
    }
}
