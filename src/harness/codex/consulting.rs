//! Codex as a colleague, and as a client of tandem's server.

use anyhow::Result;
use toml_edit::{Array, InlineTable, Item, Value};

use super::modes::{self, READ_ONLY, SANDBOX};
use super::{Codex, config};
use crate::harness::consulting::{FETCH_TOOL, SERVER_NAME};
use crate::harness::{Access, Caller, Consulting, OwnServer, Program, ResultLimit, options};
use crate::platform::environment::Environment;

const SANDBOX_STATE: &str = "codex/sandbox-state-meta";
/// The keys of a server by which the user turns it, or some of its tools, off.
const SWITCHES: [&str; 3] = ["enabled", "enabled_tools", "disabled_tools"];

impl Consulting for Codex {
    fn confine(
        &self,
        program: &mut Program,
        access: Access,
        server: Option<&OwnServer>,
    ) -> Result<()> {
        let configured = config::effective(program, "sandbox_mode")?;
        let own = options::values(&program.args, &SANDBOX).pop();
        let own = own.as_deref().or(configured.as_ref().and_then(Value::as_str));
        let is_read_only = access == Access::Read || own == Some(READ_ONLY);
        let mut servers = InlineTable::new();
        for layer in config::layers(program)? {
            let listed = layer.get("mcp_servers").and_then(Item::as_table_like);
            for (name, _) in listed.into_iter().flat_map(|listed| listed.iter()) {
                servers.insert(name, InlineTable::from_iter([("enabled", false)]).into());
            }
        }
        if let Some(server) = server {
            let mut own = launch_settings(program, server);
            for key in SWITCHES {
                let given =
                    config::overridden(program, &format!("mcp_servers.{SERVER_NAME}.{key}"))?;
                own.extend(given.map(|value| (key.to_owned(), value)));
            }
            servers.insert(SERVER_NAME, InlineTable::from_iter(own).into());
        }
        let args = &mut program.args;
        options::remove(args, &[&SANDBOX[..], &["--add-dir", "-C", "--cd"]].concat());
        options::remove_switches(args, &["--trust", "--ignore-rules"]);
        modes::remove_widening(args);
        options::add(args, "--sandbox", if is_read_only { READ_ONLY } else { "workspace-write" });
        // As a whole table, this also replaces any server among the user's arguments.
        options::add(args, "-c", &format!("mcp_servers={servers}"));
        options::add(args, "-c", "features.apps=false");
        options::add(args, "-c", "features.plugins=false");
        Ok(())
    }

    fn project_settings(&self) -> &'static [&'static str] {
        &[".codex"]
    }

    /// Codex runs a tool that is declared to only read without asking, so fetching needs no setting.
    fn register(&self, program: &mut Program, server: &OwnServer) {
        let mut settings = launch_settings(program, server);
        let approve = |tool| (format!("tools.{tool}.approval_mode"), Value::from("approve"));
        settings.extend(server.confined_tools.iter().map(approve));
        if server.is_approved {
            settings.push(("default_tools_approval_mode".to_owned(), "approve".into()));
        }
        // In front, where they cannot come between an option and its values.
        let option =
            |(key, value)| ["-c".to_owned(), format!("mcp_servers.{SERVER_NAME}.{key}={value}")];
        program.args.splice(..0, settings.into_iter().flat_map(option));
    }

    fn withholds_fetch_tool(&self, program: &Program) -> bool {
        // Codex does not start on settings that cannot be read, and says why.
        let setting = |key| {
            config::effective(program, &format!("mcp_servers.{SERVER_NAME}.{key}")).ok().flatten()
        };
        let lists_tool = |list: Value| {
            list.as_array()
                .is_some_and(|tools| tools.iter().any(|it| it.as_str() == Some(FETCH_TOOL)))
        };
        let [is_enabled, enabled_tools, disabled_tools] = SWITCHES.map(setting);
        is_enabled.is_some_and(|value| value.as_bool() == Some(false))
            || enabled_tools.is_some_and(|list| !lists_tool(list))
            || disabled_tools.is_some_and(lists_tool)
    }

    /// A script may print 10,000 tokens of four bytes, and that is how most models call a tool.
    fn result_limit(&self) -> ResultLimit {
        ResultLimit { counts_escapes: true, ..ResultLimit::of_bytes(39_800) }
    }

    fn capabilities(&self) -> &'static [&'static str] {
        &[SANDBOX_STATE]
    }

    fn is_read_only(&self, _env: &Environment, caller: &Caller) -> bool {
        let field = |name: &str| caller.meta.get(name).unwrap_or(&serde_json::Value::Null);
        modes::is_read_only(&field(SANDBOX_STATE)["permissionProfile"])
            || field("x-codex-turn-metadata")["sandbox_mode"] == READ_ONLY
    }
}

fn launch_settings(program: &Program, server: &OwnServer) -> Vec<(String, Value)> {
    // A server inherits only the variables that are named, and a colleague needs them all.
    let names = program.env.variables().filter_map(|(name, _)| name.to_str());
    vec![
        ("command".to_owned(), Value::from(&server.program)),
        ("args".to_owned(), Array::from_iter(&server.args).into()),
        ("env_vars".to_owned(), Array::from_iter(names).into()),
        ("tool_timeout_sec".to_owned(), server.timeout.as_secs_f64().into()),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn confined(args: &str, access: Access) -> String {
        confined_with(args, access, None)
    }

    fn confined_with(args: &str, access: Access, server: Option<&OwnServer>) -> String {
        let home = tempfile::TempDir::new().unwrap();
        let env = Environment::cleared(home.path(), home.path());
        crate::platform::private::replace(
            &config::user_path(&env),
            "[mcp_servers.'a.b']\ncommand = 'x'",
        )
        .unwrap();
        let args = args.split(' ').map(String::from).collect();
        let mut program = Program::new("codex".into(), args, env);
        Codex.confine(&mut program, access, server).unwrap();
        program.args.join(" ")
    }

    #[test]
    fn an_argument_that_turns_tandems_server_off_outlasts_confinement() {
        let server = OwnServer {
            program: "tandem".to_owned(),
            args: Vec::new(),
            only_fetches: true,
            timeout: std::time::Duration::from_secs(1),
            is_approved: false,
            confined_tools: Vec::new(),
        };
        let args =
            confined_with("-c mcp_servers.tandem.enabled=false", Access::Read, Some(&server));
        assert!(args.contains("tool_timeout_sec = 1.0, enabled = false }"), "{args}");
    }

    #[test]
    fn confinement_wins_over_the_users_arguments_but_never_widens_them() {
        let args =
            confined("-s danger-full-access -m x --yolo -C/ --trust --not-so-yolo", Access::Edit);
        let expected =
            r#"-m x --sandbox workspace-write -c mcp_servers={ "a.b" = { enabled = false } }"#;
        assert!(args.starts_with(expected), "{args}");
        assert!(confined("--sandbox=read-only", Access::Edit).starts_with("--sandbox read-only"));
        assert!(
            confined("-c sandbox_mode=read-only", Access::Edit).contains("--sandbox read-only")
        );
        assert!(confined("--full-auto", Access::Read).starts_with("--sandbox read-only"));
    }
}
