//! Copilot as a colleague, and as a client of tandem's server.

use anyhow::Result;
use serde_json::json;
use wildmatch::WildMatch;

use super::{Copilot, storage};
use crate::harness::consulting::{FETCH_TOOL, SERVER_NAME};
use crate::harness::jsonl::for_each_batch;
use crate::harness::{
    Access, Caller, Consulting, OwnServer, Program, Prohibitions, ResultLimit, options,
};
use crate::platform::environment::Environment;

pub const SERVERS: &str = "--additional-mcp-config";
const AVAILABLE: &str = "--available-tools";

impl Consulting for Copilot {
    /// A denial wins over whatever the user has allowed.
    fn confine(
        &self,
        program: &mut Program,
        _access: Access,
        server: Option<&OwnServer>,
    ) -> Result<()> {
        options::remove(
            &mut program.args,
            &[AVAILABLE, SERVERS, "--autopilot", "--mode", "--plan", "--fleet", "--agent"],
        );
        let mut available = format!("{AVAILABLE}=view,grep,rg,glob");
        let fetch_tool = format!("{SERVER_NAME}-{FETCH_TOOL}");
        if let Some(server) = server
            && !is_excluded(&program.args, &fetch_tool)
        {
            self.register(program, server);
            available += &format!(",{fetch_tool}");
        }
        let limits =
            [&available, "--deny-tool=write", "--deny-tool=shell", "--disable-builtin-mcps"];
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

    /// It asks before each other tool, as for any server.
    fn register(&self, program: &mut Program, server: &OwnServer) {
        let own = json!({ "type": "local", "command": server.program, "args": server.args, "tools": ["*"],
            "timeout": server.timeout.as_millis() });
        options::add(
            &mut program.args,
            SERVERS,
            &json!({ "mcpServers": { SERVER_NAME: own } }).to_string(),
        );
        let mut allowance = format!("--allow-tool={SERVER_NAME}");
        if !server.is_approved {
            allowance += &format!("({FETCH_TOOL})");
        }
        program.args.push(allowance);
    }

    fn withholds_fetch_tool(&self, program: &Program) -> bool {
        let denials = [SERVER_NAME.to_owned(), format!("{SERVER_NAME}({FETCH_TOOL})")];
        let disabled = options::lists(&program.args, &["--disable-mcp-server"]);
        is_excluded(&program.args, &format!("{SERVER_NAME}-{FETCH_TOOL}"))
            || disabled.iter().any(|server| server == SERVER_NAME)
            || Prohibitions::read(self, program).iter().any(|rule| denials.contains(&rule.wording))
    }

    fn result_limit(&self) -> ResultLimit {
        ResultLimit::of_bytes(20 << 10)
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

/// Whether the user has excluded a tool of tandem's server. Copilot ignores that beside a list of the
/// available tools.
fn is_excluded(args: &[String], tool: &str) -> bool {
    let lists = options::lists(args, &["--excluded-tools"]);
    let mut patterns = lists.iter().flat_map(|list| options::rules_in(list, &[',']));
    patterns.any(|pattern| pattern == SERVER_NAME || WildMatch::new(&pattern).matches(tool))
}
