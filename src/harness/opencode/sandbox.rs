//! opencode in a scratch home, on the scripted model.

use anyhow::Result;
use serde_json::json;

use super::config;
use crate::harness::ToolScript;
use crate::platform::environment::Environment;
use crate::platform::private;

/// It speaks the same API as Claude, so its scripts go by this name.
const MODEL: &str = "opencode";

pub fn prepare(env: &mut Environment, port: u16) -> Result<()> {
    for feature in ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"] {
        env.set(&format!("OPENCODE_DISABLE_{feature}"), "1");
    }
    let model = json!({ "modalities": { "input": ["text", "image", "pdf"], "output": ["text"] } });
    let provider = json!({ "npm": "@ai-sdk/anthropic", "models": { MODEL: model },
        "options": { "baseURL": format!("http://127.0.0.1:{port}/v1"), "apiKey": "scripted" } });
    // Version 2 would look for local models on their usual ports.
    let not_probed = ["ollama", "lmstudio", "vllm"].map(|it| format!("-opencode.provider.{it}"));
    let settings = json!({ "model": format!("scripted/{MODEL}"), "share": "disabled",
        "plugins": not_probed, "enabled_providers": ["scripted"], "provider": { "scripted": provider } });
    // Without these it would try to install its plugin library from npm, at every start.
    private::create_folder(&config::folder(env).join("node_modules"))?;
    let lock = json!({ "packages": { "": { "dependencies": { "@opencode-ai/plugin": "*" } } } });
    std::fs::write(config::folder(env).join("package-lock.json"), lock.to_string())?;
    Ok(std::fs::write(config::folder(env).join("opencode.json"), format!("{settings:#}\n"))?)
}

pub fn tool_script(version: Option<&semver::Version>) -> ToolScript {
    let (shell, path) =
        if super::v2::is_version(version) { ("shell", "path") } else { ("bash", "filePath") };
    let answer = "opencode has used its tools.";
    let file = "from-opencode.txt";
    ToolScript {
        audience: MODEL,
        script: json!([
            [{ "thinking": "A private thought." }, { "text": "Trying the tools." },
             { "tool": shell, "input": { "command": "echo opencode-ran-$((6*7))" } },
             { "tool": shell, "input": { "command": "echo opencode-failed-$((6*7)); exit 3" } }],
            [{ "tool": "write", "input": { path: file, "content": "drafted by opencode\n" } }],
            [{ "tool": "read", "input": { path: file } }],
            [{ "tool": "edit", "input": { path: file, "oldString": "drafted", "newString": "edited" } }],
            [{ "text": answer }],
        ]),
        answer,
        shell_tool: shell,
        edit_tool: "edit",
    }
}
