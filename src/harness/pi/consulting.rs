//! pi as a colleague, and as a client of tandem's server.

use anyhow::Result;
use serde_json::json;
use wildmatch::WildMatch;

use super::{Pi, extension};
use crate::harness::consulting::{FETCH_TOOL, SERVER_NAME};
use crate::harness::{Access, Caller, Consulting, OwnServer, Program, ResultLimit, options};
use crate::platform::environment::Environment;

pub const TOOLS: [&str; 2] = ["-t", "--tools"];
const NO_MCP: &str = "--no-mcp";

impl Consulting for Pi {
    fn confine(
        &self,
        program: &mut Program,
        _access: Access,
        server: Option<&OwnServer>,
    ) -> Result<()> {
        let mut tools = "read,grep,find,ls".to_owned();
        if let Some(server) = server {
            self.register(program, server);
            tools += &format!(",mcp__{SERVER_NAME}__{FETCH_TOOL}");
        }
        options::substitute(&mut program.args, &TOOLS, "--tools", &tools);
        program.args.push(NO_MCP.to_owned());
        Ok(())
    }

    /// Its tools know no bounds.
    fn can_confine_edits(&self, _program: &Program) -> bool {
        false
    }

    fn project_settings(&self) -> &'static [&'static str] {
        &[".pi"]
    }

    /// pi cannot turn off all servers but one. So the extension itself offers the tool of a server that
    /// only fetches.
    fn register(&self, program: &mut Program, server: &OwnServer) {
        if options::find(&program.args, &[NO_MCP]).is_some() {
            return;
        }
        let own = json!({ "command": server.program, "args": server.args, "exposure": "direct",
            "timeout": server.timeout.as_secs() });
        let variable = if server.only_fetches { extension::FETCHER } else { extension::SERVER };
        extension::set(&mut program.env, variable, &own.to_string());
    }

    fn withholds_fetch_tool(&self, program: &Program) -> bool {
        let tool = format!("mcp__{SERVER_NAME}__{FETCH_TOOL}");
        let lists = options::values(&program.args, &["-xt", "--exclude-tools"]);
        let mut excluded = lists.iter().flat_map(|list| options::rules_in(list, &[',']));
        options::find(&program.args, &[NO_MCP]).is_some()
            || excluded.any(|pattern| WildMatch::new(&pattern).matches(&tool))
    }

    /// The extension keeps pi from cutting this tool's results, so only the window limits them.
    fn result_limit(&self) -> ResultLimit {
        ResultLimit::of_bytes(usize::MAX)
    }

    /// It has no permissions. For one without the tools to change files, the extension says so.
    fn is_read_only(&self, _env: &Environment, _caller: &Caller) -> bool {
        false
    }
}
