//! Codex in a scratch home, on the scripted model.

use anyhow::Result;
use serde_json::json;

use super::storage;
use crate::harness::ToolScript;
use crate::platform::environment::Environment;
use crate::platform::private;

pub fn prepare(env: &mut Environment, port: u16) -> Result<()> {
    env.set("OPENAI_API_KEY", "scripted");
    let project = toml_edit::Key::new(env.cwd.to_string_lossy());
    // Codex's own sandbox cannot start in every container, and only tandem's scripts run here.
    let config = format!(
        r#"model_provider = "scripted"
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.scripted]
name = "scripted"
base_url = "http://127.0.0.1:{port}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"

[projects.{project}]
trust_level = "trusted"
"#
    );
    private::create_folder(&storage::home(env))?;
    Ok(std::fs::write(storage::home(env).join("config.toml"), config)?)
}

pub fn tool_script(_: Option<&semver::Version>) -> ToolScript {
    let answer = "Codex has used its tools.";
    let patch = |body: &str| {
        let patch = json!(format!("*** Begin Patch\n{body}\n*** End Patch"));
        json!([{ "tool": "exec", "input": format!("text(await tools.apply_patch({patch}));") }])
    };
    let commands = "text(await tools.exec_command({cmd: 'echo codex-ran-$((6*7))'}));\n\
                    text(await tools.exec_command({cmd: 'echo codex-failed-$((6*7)); exit 3'}));";
    ToolScript {
        audience: "responses",
        script: json!([
            [{ "thinking": "A private thought." }, { "text": "Trying the tools." },
             { "tool": "exec", "input": commands }],
            patch("*** Add File: from-codex.txt\n+drafted by codex"),
            patch("*** Update File: from-codex.txt\n@@\n-drafted by codex\n+edited by codex"),
            [{ "text": answer }],
        ]),
        answer,
        shell_tool: "exec_command",
        edit_tool: "apply_patch",
    }
}
