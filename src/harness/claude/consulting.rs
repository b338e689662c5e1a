//! Claude Code as a colleague, and as a client of tandem's server.

use anyhow::Result;
use serde_json::{Map, Value, json};
use wildmatch::WildMatch;

use super::modes::{BYPASS, OPTION as MODE};
use super::{Claude, guard, registry, storage};
use crate::harness::consulting::{FETCH_TOOL, SERVER_NAME, guard_command};
use crate::harness::jsonl::for_each_batch;
use crate::harness::{
    Access, Caller, Consulting, OwnServer, Program, Prohibition, Prohibitions, ResultLimit, options,
};
use crate::platform::environment::Environment;

const MCP_CONFIG: &str = "--mcp-config";
const ONLY_GIVEN_SERVERS: &str = "--strict-mcp-config";

const TOOLS: &str = "--tools";
/// The most characters that a tool can ask Claude to give its model, in place of a file's name.
const LONGEST_RESULT: usize = 500_000;

impl Consulting for Claude {
    fn confine(
        &self,
        program: &mut Program,
        access: Access,
        server: Option<&OwnServer>,
    ) -> Result<()> {
        let is_planning =
            options::values(&program.args, &[MODE]).last().is_some_and(|m| m == "plan");
        let widening = [MCP_CONFIG, MODE, TOOLS, BYPASS, "--chrome", "--add-dir"];
        options::remove(&mut program.args, &widening);
        if let Some(server) = server {
            self.register(program, server);
        }
        let allowed: &[&str] = match access {
            Access::Edit if !is_planning => {
                guard::install(program, &guard_command(super::SPEC.name)?)?;
                &[MODE, "acceptEdits", TOOLS, "Read,Glob,Grep,Edit,Write"]
            }
            _ => &[TOOLS, "Read,Glob,Grep"],
        };
        program.args.extend(allowed.iter().chain(&[ONLY_GIVEN_SERVERS]).map(|&arg| arg.to_owned()));
        Ok(())
    }

    fn guard(&self, env: &Environment, call: &[u8]) -> Result<()> {
        guard::check(env, call)
    }

    fn project_settings(&self) -> &'static [&'static str] {
        &[".claude", ".mcp.json"]
    }

    /// Claude asks before each other tool, as for any server: it may well ask before its own edits
    /// too. The uses of `--allowedTools` add up, and every rule that denies or asks wins over them.
    fn register(&self, program: &mut Program, server: &OwnServer) {
        if !program.args.iter().any(|arg| arg == ONLY_GIVEN_SERVERS) {
            let own = json!({ "type": "stdio", "command": server.program, "args": server.args });
            let config = json!({ "mcpServers": { SERVER_NAME: own } });
            options::add(&mut program.args, MCP_CONFIG, &config.to_string());
            let mut allowed = format!("mcp__{SERVER_NAME}");
            if !server.is_approved {
                allowed += &format!("__{FETCH_TOOL}");
            }
            options::add(&mut program.args, "--allowedTools", &allowed);
        }
    }

    fn withholds_fetch_tool(&self, program: &Program) -> bool {
        let server = format!("mcp__{SERVER_NAME}");
        let tool = format!("{server}__{FETCH_TOOL}");
        let denies = |rule: &Prohibition| {
            rule.wording == server || WildMatch::new(&rule.wording).matches(&tool)
        };
        program.args.iter().any(|arg| arg == ONLY_GIVEN_SERVERS)
            || Prohibitions::read(self, program).iter().any(denies)
    }

    fn result_limit(&self) -> ResultLimit {
        ResultLimit::of_bytes(LONGEST_RESULT)
    }

    fn fetch_tool_meta(&self) -> Map<String, Value> {
        Map::from_iter([
            ("anthropic/maxResultSizeChars".to_owned(), json!(LONGEST_RESULT)),
            // Otherwise the model would first have to load the tool, with a call of `ToolSearch`.
            ("anthropic/alwaysLoad".to_owned(), json!(true)),
        ])
    }

    /// Only its transcript says that it is in plan mode.
    fn is_read_only(&self, env: &Environment, caller: &Caller) -> bool {
        let inherited = || Some(env.get("CLAUDE_CODE_SESSION_ID")?.to_str()?.to_owned());
        let id = registry::session_of(env, std::os::unix::process::parent_id()).or_else(inherited);
        let file = id
            .filter(|_| caller.client == super::LOGIN.client)
            .and_then(|id| storage::find(env, &id));
        let mut is_planning = false;
        let read = file.map(|file| {
            for_each_batch(&file, |lines| {
                let latest = lines.iter().rev().find_map(|line| tells_of_planning(&line.text));
                is_planning = latest.unwrap_or(is_planning);
                true
            })
        });
        is_planning || read.is_some_and(|read| read.is_err())
    }
}

/// Inside a JSON string the quotes would be escaped, so no one's words can match.
fn tells_of_planning(line: &str) -> Option<bool> {
    match line.split_once(r#""permissionMode":""#) {
        Some((_, mode)) => Some(mode.starts_with("plan\"")),
        None if line.contains(r#""type":"plan_mode""#) => Some(true),
        None => line.contains(r#""type":"plan_mode_exit""#).then_some(false),
    }
}
