//! Claude Code in a scratch home, on the scripted model.

use anyhow::Result;
use serde_json::json;

use super::storage;
use crate::harness::ToolScript;
use crate::platform::environment::Environment;
use crate::platform::private;

pub fn prepare(env: &mut Environment, port: u16) -> Result<()> {
    env.set("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{port}"));
    env.set("ANTHROPIC_AUTH_TOKEN", "scripted");
    env.set("CLAUDE_CODE_TMPDIR", env.home.join("tmp"));
    env.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    env.set("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1");
    env.set("DISABLE_AUTOUPDATER", "1");
    let state = json!({ "hasCompletedOnboarding": true, "hasSeenAutoDefaultNudge": true, "theme": "dark",
        "projects": { env.cwd.to_string_lossy(): { "hasTrustDialogAccepted": true } } });
    let allowed = ["Bash", "Read", "Edit", "Write"];
    let settings = json!({ "permissions": { "defaultMode": "default", "allow": allowed } });
    private::create_folder(&storage::home(env))?;
    std::fs::write(env.home.join(".claude.json"), state.to_string())?;
    Ok(std::fs::write(storage::home(env).join("settings.json"), settings.to_string())?)
}

pub fn tool_script(_: Option<&semver::Version>) -> ToolScript {
    let answer = "Claude has used its tools.";
    let file = "from-claude.txt";
    ToolScript {
        audience: "messages",
        script: json!([
            [{ "thinking": "A private thought." }, { "text": "Trying the tools." },
             { "tool": "Bash", "input": { "command": "echo claude-ran-$((6*7))" } },
             { "tool": "Bash", "input": { "command": "echo claude-failed-$((6*7)); exit 3" } }],
            [{ "tool": "Write", "input": { "file_path": file, "content": "drafted by claude\n" } }],
            [{ "tool": "Read", "input": { "file_path": file } }],
            [{ "tool": "Edit", "input": { "file_path": file, "old_string": "drafted", "new_string": "edited" } }],
            [{ "text": answer }],
        ]),
        answer,
        shell_tool: "Bash",
        edit_tool: "Edit",
    }
}
