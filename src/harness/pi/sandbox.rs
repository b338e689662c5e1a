//! pi in a scratch home, on the scripted model.

use anyhow::Result;
use semver::Version;
use serde_json::json;

use super::storage;
use crate::harness::ToolScript;
use crate::platform::environment::Environment;
use crate::platform::private;

/// It speaks the same API as Claude, so its scripts go by this name.
const MODEL: &str = "pi";

pub fn prepare(env: &mut Environment, port: u16) -> Result<()> {
    env.set("PI_OFFLINE", "1");
    env.set("PI_TELEMETRY", "0");
    let provider = json!({ "baseUrl": format!("http://127.0.0.1:{port}"), "api": "anthropic-messages",
        "apiKey": "scripted", "models": [{ "id": MODEL, "input": ["text", "image"] }] });
    let models = json!({ "providers": { "scripted": provider } });
    let settings = json!({ "defaultProvider": "scripted", "defaultModel": MODEL, "retry": { "baseDelayMs": 200 } });
    private::replace(&storage::home(env).join("models.json"), &models.to_string())?;
    private::replace(&storage::home(env).join("settings.json"), &settings.to_string())
}

pub fn tool_script(_: Option<&Version>) -> ToolScript {
    let (answer, file) = ("pi has used its tools.", "from-pi.txt");
    ToolScript {
        audience: MODEL,
        script: json!([
            [{ "thinking": "A private thought." }, { "text": "Trying the tools." },
             { "tool": "bash", "input": { "command": "echo pi-ran-$((6*7))" } },
             { "tool": "bash", "input": { "command": "echo pi-failed-$((6*7)); exit 3" } }],
            [{ "tool": "write", "input": { "path": file, "content": "drafted by pi\n" } }],
            [{ "tool": "read", "input": { "path": file } }],
            [{ "tool": "edit", "input": { "path": file, "edits": [{ "oldText": "drafted", "newText": "edited" }] } }],
            [{ "text": answer }],
        ]),
        answer,
        shell_tool: "bash",
        edit_tool: "edit",
    }
}
