//! Copilot in a scratch home, on the scripted model, with no login.

use anyhow::Result;
use semver::Version;
use serde_json::json;

use super::storage;
use crate::harness::ToolScript;
use crate::platform::environment::Environment;
use crate::platform::private;

/// It speaks the same API as Claude, so its scripts go by this name.
const MODEL: &str = "copilot";

pub fn prepare(env: &mut Environment, port: u16) -> Result<()> {
    env.set(super::PROVIDER_URL, format!("http://127.0.0.1:{port}"));
    for (name, value) in [
        ("OFFLINE", "true"),
        ("ALLOW_ALL", "true"),
        // It chooses its tools by this name.
        ("MODEL", "claude-sonnet-4.5"),
        ("PROVIDER_WIRE_MODEL", MODEL),
        ("PROVIDER_TYPE", "anthropic"),
        ("PROVIDER_API_KEY", "scripted"),
    ] {
        env.set(&format!("COPILOT_{name}"), value);
    }
    let config = json!({ "trustedFolders": [env.cwd.to_string_lossy()] });
    private::replace(&storage::home(env).join("config.json"), &config.to_string())
}

pub fn tool_script(_: Option<&Version>) -> ToolScript {
    let (answer, file) = ("Copilot has used its tools.", "from-copilot.txt");
    let bash =
        |command| json!({ "tool": "bash", "input": { "command": command, "description": "Try" } });
    ToolScript {
        audience: MODEL,
        script: json!([
            [{ "text": "Trying the tools." }, bash("echo copilot-ran-$((6*7))"), bash("echo copilot-failed-$((6*7)); exit 3")],
            [{ "tool": "create", "input": { "path": file, "file_text": "drafted by copilot\n" } }],
            [{ "tool": "view", "input": { "path": file } }],
            [{ "tool": "edit", "input": { "path": file, "old_str": "drafted", "new_str": "edited" } }],
            [{ "text": answer }],
        ]),
        answer,
        shell_tool: "bash",
        edit_tool: "edit",
    }
}
