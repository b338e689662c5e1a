//! opencode as a colleague, and as a client of tandem's server.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::rules::{self, EDIT};
use super::{Opencode, caller, config, confinement, fetching};
use crate::harness::consulting::SERVER_NAME;
use crate::harness::{Access, Caller, Consulting, OwnServer, Program, ResultLimit};
use crate::platform::environment::Environment;

/// The tools besides `ask_*` that a read-only caller is refused.
const DIRECTING_TOOLS: [&str; 3] = ["spawn", "send", "close"];

impl Consulting for Opencode {
    fn confine(
        &self,
        program: &mut Program,
        access: Access,
        server: Option<&OwnServer>,
    ) -> Result<()> {
        program.args.retain(|arg| arg != "--auto");
        program.args.push(confinement::option(access).to_owned());
        if !super::is_second(program) {
            let config = config::merged(&program.env);
            let names = config["mcp"].as_object().into_iter().flat_map(Map::keys);
            let others = names.filter(|name| server.is_none() || *name != SERVER_NAME);
            let off: Value = others.map(|name| (name, json!({ "enabled": false }))).collect();
            config::add(&mut program.env, json!({ "mcp": off }))?;
        }
        // The command that drives the turn approves the tool, by the rules that opencode reports.
        server.map_or(Ok(()), |server| {
            let settings = server_settings(program, server);
            config::add(&mut program.env, settings)
        })
    }

    /// Version 2's requests for a permission do not say enough about an edit.
    fn can_confine_edits(&self, program: &Program) -> bool {
        !super::is_second(program)
    }

    fn project_settings(&self) -> &'static [&'static str] {
        &[".opencode", "opencode.json", "opencode.jsonc", "tui.json", "tui.jsonc"]
    }

    fn register(&self, program: &mut Program, server: &OwnServer) {
        let is_second = super::is_second(program);
        let users = config::with_all_rules(program);
        let mut settings = server_settings(program, server);
        if !is_second && !server.is_approved && !server.only_fetches {
            let tools = server.confined_tools.iter().map(String::as_str).chain(DIRECTING_TOOLS);
            settings["permission"] = questions(&users, tools);
        }
        config::merge(&mut settings, fetching::approvals(&users, is_second));
        // opencode itself reports settings of the user's that are not JSON.
        let _ = config::add(&mut program.env, settings);
    }

    fn withholds_fetch_tool(&self, program: &Program) -> bool {
        fetching::is_withheld(&config::with_all_rules(program))
    }

    fn result_limit(&self) -> ResultLimit {
        ResultLimit { lines: 2000, ..ResultLimit::of_bytes(50 << 10) }
    }

    fn is_read_only(&self, env: &Environment, caller: &Caller) -> bool {
        caller.client == super::LOGIN.client && !caller::may_edit(env, caller).unwrap_or(false)
    }
}

fn server_settings(program: &Program, server: &OwnServer) -> Value {
    let command = [std::slice::from_ref(&server.program), &server.args].concat();
    let timeout = server.timeout.as_millis();
    if super::is_second(program) {
        let own = json!({ "type": "local", "command": command, "codemode": false,
            "timeout": { "execution": timeout } });
        json!({ "mcp": { "servers": { SERVER_NAME: own } } })
    } else {
        json!({ "mcp": { SERVER_NAME: { "type": "local", "command": command, "timeout": timeout } } })
    }
}

/// Rules that have opencode ask before `tools` if it asks before edits. Asking it for its rules
/// would slow the launch, and a question that is missed here only makes the caller read-only.
fn questions<'a>(config: &Value, tools: impl Iterator<Item = &'a str>) -> Value {
    let (edits, prefix) = (&config["permission"][EDIT], format!("{SERVER_NAME}_"));
    let mut actions = edits.as_object().into_iter().flat_map(Map::values).chain([edits]);
    let asks_before_edits = actions.any(|action| action == "ask");
    let is_ruled = |tool: &str| {
        let own = [&config["permission"], &config["tools"]].map(Value::as_object);
        own.into_iter().flatten().flatten().any(|(name, rule)| {
            let allows = *rule == "allow" || *rule == true;
            rules::matches(name, tool) && (!allows || name.starts_with(&prefix))
        })
    };
    let tools = tools.map(|tool| format!("{prefix}{tool}"));
    tools.filter(|tool| asks_before_edits && !is_ruled(tool)).map(|tool| (tool, "ask")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_in_the_variable_keeps_the_fetch_tool_from_being_approved() {
        let server = OwnServer {
            program: "tandem".to_owned(),
            args: Vec::new(),
            only_fetches: true,
            timeout: std::time::Duration::from_secs(1),
            is_approved: false,
            confined_tools: Vec::new(),
        };
        for (variable, is_approved) in [("{}", true), (r#"{"*":"deny"}"#, false)] {
            let mut env = Environment::cleared("/no/home".as_ref(), "/no/project".as_ref());
            env.set(config::OVERLAY, r#"{"permission":{"*":"ask"}}"#);
            env.set("OPENCODE_PERMISSION", variable);
            let mut program = Program::new("opencode".into(), Vec::new(), env);
            Opencode.register(&mut program, &server);
            let rule = &config::merged(&program.env)["permission"][fetching::TOOL];
            assert_eq!(rule == "allow", is_approved, "{variable}");
        }
    }

    #[test]
    fn a_question_is_added_only_where_it_overrules_no_choice_of_the_users() {
        for (config, is_added) in [
            (json!({}), false),
            (json!({ "permission": { "*": "allow", "edit": "ask" } }), true),
            (json!({ "permission": { "edit": { "src/*": "ask" } } }), true),
            (json!({ "permission": { "*": "deny", "edit": "ask" } }), false),
            (json!({ "permission": { "edit": "ask", "tandem_*": "allow" } }), false),
            (json!({ "permission": { "edit": "ask" }, "tools": { "tandem*": false } }), false),
        ] {
            let added = questions(&config, ["ask_claude"].into_iter());
            assert_eq!(added["tandem_ask_claude"] == "ask", is_added, "{config}");
        }
    }
}
