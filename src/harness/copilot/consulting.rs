//! Copilot as a colleague, and as a client of tandem's server.

use anyhow::Result;
use serde_json::json;

use super::{Copilot, storage};
use crate::harness::consulting::SERVER_NAME;
use crate::harness::jsonl::for_each_batch;
use crate::harness::{Access, Caller, Consulting, OwnServer, Program, options};
use crate::platform::environment::Environment;

const SERVERS: &str = "--additional-mcp-config";
const AVAILABLE: &str = "--available-tools";

impl Consulting for Copilot {
    /// A denial wins over whatever the user has allowed.
    fn confine(&self, program: &mut Program, _access: Access) -> Result<()> {
        options::remove(
            &mut program.args,
            &[AVAILABLE, SERVERS, "--autopilot", "--mode", "--plan", "--fleet", "--agent"],
        );
        let limits = [
            &format!("{AVAILABLE}=view,grep,rg,glob"),
            "--deny-tool=write",
            "--deny-tool=shell",
            "--disable-builtin-mcps",
        ];
        program.args.extend(limits.map(str::to_owned));
        Ok(())
    }

    /// Its rules cannot keep an edit from a harness's configuration.
    fn can_confine_edits(&self, _program: &Program) -> bool {
        false
    }

    fn project_settings(&self) -> &'static [&'static str] {
        &[".copilot", ".mcp.json"]
    }

    /// It asks before each tool, as for any server.
    fn register(&self, program: &mut Program, server: &OwnServer) {
        let own = json!({ "type": "local", "command": server.program, "args": server.args, "tools": ["*"],
            "timeout": server.timeout.as_millis() });
        options::add(
            &mut program.args,
            SERVERS,
            &json!({ "mcpServers": { SERVER_NAME: own } }).to_string(),
        );
        program.args.extend(server.is_approved.then(|| format!("--allow-tool={SERVER_NAME}")));
    }

    /// Only its events say that it is in plan mode.
    fn is_read_only(&self, env: &Environment, caller: &Caller) -> bool {
        let id =
            env.get("COPILOT_AGENT_SESSION_ID").filter(|_| caller.client == super::LOGIN.client);
        let Some(native) = id.map(|id| storage::session(env, &id.to_string_lossy())) else {
            return false;
        };
        let mut is_planning = false;
        let read = for_each_batch(&native.path, |lines| {
            // Inside a JSON string the quotes would be escaped, so no one's words can match.
            let latest = lines.iter().rev().find_map(|line| line.text.split_once(r#""newMode":""#));
            is_planning = latest.map_or(is_planning, |(_, mode)| mode.starts_with("plan\""));
            true
        });
        is_planning || read.is_err()
    }
}
