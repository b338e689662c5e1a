//! How opencode 1 gets the others' instructions: in its system prompt, and changes from a plugin.
//!
//! The settings always name the current passages. The plugin alone puts the session's first ones in
//! their place, so a launch in which it does not load loses the cache and no rule.

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::config;
use crate::conversation::Key;
use crate::harness::setup::read_json;
use crate::harness::{Native, Program, dated_notes};
use crate::platform::environment::Environment;
use crate::platform::private;

const PLUGIN: &str = include_str!("plugin.ts");
const ESCAPED_IN_URL: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Adds the settings to `env` that give the session what is lent.
pub fn arrange(env: &mut Environment, program: &Program, native: &Native) -> Result<()> {
    let Some(file) = &program.lent_file else { return Ok(()) };
    let can_append = has_plugin_library(env);
    let Some(lent) = dated_notes::lend(file, &native.id, can_append)? else { return Ok(()) };
    let current = lent.current.to_string_lossy();
    let mut settings = json!({ "instructions": [current] });
    if let Some(unchanged) = lent.unchanged {
        let plugin = env.tandem_home().join(format!("run/opencode-{}/tandem.ts", Key::of(PLUGIN)));
        private::replace(&plugin, PLUGIN)?;
        let path = plugin.to_string_lossy();
        let url = format!("file://{}", utf8_percent_encode(&path, ESCAPED_IN_URL));
        let options = json!({
            "current": current,
            "first": unchanged.first.as_ref().map(|file| file.to_string_lossy()),
            "notes": unchanged.notes.to_string_lossy(),
        });
        settings["plugin"] = json!([[url, options]]);
    }
    config::add(env, settings)
}

/// Before it loads any plugin, opencode waits for npm to put its library into each folder of
/// settings. With no network that would hold up the launch.
fn has_plugin_library(env: &Environment) -> bool {
    let mut folders = config::folders(env).into_iter().filter(|folder| folder.is_dir());
    folders.all(|folder| {
        let lock = read_json(&folder.join("package-lock.json"));
        let is_locked = lock["packages"][""]["dependencies"]["@opencode-ai/plugin"].is_string();
        is_locked && folder.join("node_modules").is_dir()
    })
}
