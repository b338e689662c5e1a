//! Keeps a colleague's edits inside the project. The user's own rules may allow an edit anywhere,
//! and only a hook can overrule them without naming every other folder.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::conversation::Key;
use crate::harness::{Program, editable, options};
use crate::platform::environment::Environment;
use crate::platform::private;

/// The folder that may be edited.
const ROOT: &str = "TANDEM_EDITABLE";

/// As a plugin, the hook clashes with no `--settings` of the user's.
pub fn install(program: &mut Program, guard: &[String]) -> Result<()> {
    let command = shlex::try_join(guard.iter().map(String::as_str))?;
    let plugin = program.env.tandem_home().join(format!("run/claude-guard-{}", Key::of(&command)));
    // Claude takes only this exit code for a refusal.
    let hook = json!({ "type": "command", "command": format!("{command} || exit 2") });
    let hooks =
        json!({ "hooks": { "PreToolUse": [{ "matcher": "Edit|Write", "hooks": [hook] }] } });
    private::replace(&plugin.join("hooks/hooks.json"), &hooks.to_string())?;
    private::replace(&plugin.join(".claude-plugin/plugin.json"), r#"{"name":"tandem-guard"}"#)?;
    // In these modes Claude runs no hook of a plugin's.
    options::remove_switches(&mut program.args, &["--bare", "--safe-mode"]);
    ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"].iter().for_each(|name| program.env.unset(name));
    options::add(&mut program.args, "--plugin-dir", &plugin.to_string_lossy());
    program.env.set(ROOT, program.env.cwd.clone());
    Ok(())
}

pub fn check(env: &Environment, input: &[u8]) -> Result<()> {
    let input: Value = serde_json::from_slice(input)?;
    let file = input["tool_input"]["file_path"].as_str().context("the edit names no file")?;
    let root = Path::new(env.get(ROOT).context("no folder may be edited")?);
    ensure!(!file.starts_with('~'), "name the file by its full path");
    editable::check(root, &env.cwd.join(file)).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leads_out_of_the_project_or_to_a_configuration() {
        let outer = tempfile::TempDir::new().unwrap();
        let project = outer.path().join("project");
        private::create_folder(&project).unwrap();
        std::os::unix::fs::symlink(outer.path(), project.join("up")).unwrap();
        std::os::unix::fs::symlink(outer.path().join("none"), project.join("dangling")).unwrap();
        let mut env = Environment::cleared(outer.path(), &project);
        env.set(ROOT, &project);
        let allows = |file: &str| {
            check(&env, json!({ "tool_input": { "file_path": file } }).to_string().as_bytes())
                .is_ok()
        };
        assert!(allows("new/folder/file") && allows(project.join("file").to_str().unwrap()));
        let outside = ["../x", "new/../../x", "up/x", "dangling", "~/x", "/etc/x", "../project2/x"];
        for file in outside.into_iter().chain([".git/config", "opencode.json", "a/.codex/x"]) {
            assert!(!allows(file), "{file}");
        }
    }
}
