//! The `mcpServers` of `.claude.json`, and the settings that restrict them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::{Claude, settings, storage};
use crate::harness::mcp_servers::{MALFORMED, Named, ONLY_IN_PROJECT, name_objection};
use crate::harness::{McpConfig, McpServer, Setting, Transport, project_folders};
use crate::platform::environment::Environment;
use crate::platform::user_file::UserFile;
use crate::problem::Problem;

const SERVERS: &str = "mcpServers";
/// What stands before and after a variable's name.
const VARIABLE: (&str, &str) = ("${", "}");
const CARRIED: [&str; 7] = ["type", "command", "args", "env", "url", "headers", "disabled"];
/// Without these a server can do no more than with them.
const DISPENSABLE: [&str; 3] = ["timeout", "alwaysLoad", "description"];

/// The whole file, one of its projects, or a `.mcp.json`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Scope {
    mcp_servers: Option<Map<String, Value>>,
    disabled_mcp_servers: Vec<String>,
    projects: BTreeMap<PathBuf, Scope>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    r#type: Option<String>,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
}

impl McpConfig for Claude {
    fn path(&self, env: &Environment) -> PathBuf {
        settings::global_file(env)
    }

    fn servers(&self, env: &Environment, file: &UserFile) -> Result<Vec<McpServer>> {
        let user: Scope = parse(&file.path, file.text())?;
        let here = project_folders(&env.cwd);
        let settings = settings_files(env, &here, &user)?;
        let mut servers = Vec::new();
        for (name, entry) in user.mcp_servers.iter().flatten() {
            let mut server = server(name, entry);
            let mut projects = user.projects.iter();
            let disabled =
                projects.find(|(_, project)| project.disabled_mcp_servers.contains(name));
            let ruled = settings.iter().find(|(_, settings)| restricts(settings, name));
            let disabled = disabled.map(|(folder, _)| {
                format!("it is disabled in {}, and a copy would not be", folder.display())
            });
            let ruled =
                ruled.map(|(path, _)| format!("{} restricts it, but not a copy", path.display()));
            server.restriction = disabled.or(ruled).or(server.restriction);
            servers.push(server);
        }
        for folder in here {
            // Claude takes no server from a `.mcp.json` that it cannot read either.
            let shared: Scope = load(&folder.join(".mcp.json")).unwrap_or_default();
            let scopes = user.projects.get(folder).into_iter().chain([&shared]);
            for (name, entry) in scopes.flat_map(|scope| scope.mcp_servers.iter().flatten()) {
                if servers.iter().all(|known| known.name != *name) {
                    let restriction = Some(ONLY_IN_PROJECT.to_owned());
                    servers.push(McpServer { restriction, ..server(name, entry) });
                }
            }
        }
        Ok(servers)
    }

    fn objection(&self, name: &str, transport: &Transport) -> Option<String> {
        if name == "workspace" {
            return Some("claude reserves that name; rename it".to_owned());
        }
        let expands = "claude would expand the `${…}` that it holds as plain text";
        name_objection(name).or_else(|| has_expansion(transport).then(|| expands.to_owned()))
    }

    fn with_server(&self, file: &UserFile, text: &str, (name, transport): Named) -> Result<String> {
        let text = if text.trim().is_empty() { "{}\n" } else { text };
        let members: BTreeMap<String, &RawValue> = parse(&file.path, text)?;
        let entry = entry_for(transport);
        let (object, depth, member) = match members.get(SERVERS) {
            Some(servers) => (servers.get(), 1, json!({ name: entry })),
            None => (text.trim(), 0, json!({ SERVERS: { name: entry } })),
        };
        // Splicing keeps the spelling of every number and string that is there.
        let start = object.as_ptr().addr() - text.as_ptr().addr();
        let member = format!("{member:#}").replace('\n', &format!("\n{}", "  ".repeat(depth)));
        let member = file.with_own_line_ends(&member);
        let kept = object.strip_suffix('}').unwrap_or("{").trim_end();
        let comma = if kept == "{" { "" } else { "," };
        let added = member.strip_prefix('{').context("a server is not an object")?;
        Ok([&text[..start], kept, comma, added, &text[start + object.len()..]].concat())
    }
}

/// The error quotes no value, since that may be a secret.
fn parse<'a, T: Default + Deserialize<'a>>(path: &Path, text: &'a str) -> Result<T> {
    if text.trim().is_empty() {
        return Ok(T::default());
    }
    serde_json::from_str(text).map_err(|error| {
        let (path, line) = (path.display(), error.line());
        anyhow!(
            Problem::damaged(format!("{path}:{line} is not the JSON that claude expects"))
                .advise("correct it and try again")
        )
    })
}

fn load<T: Default + for<'a> Deserialize<'a>>(path: &Path) -> Result<T> {
    parse(path, UserFile::read(path)?.text())
}

/// A copy runs everywhere, so the rules of every project that Claude knows count.
fn settings_files(
    env: &Environment,
    here: &[&Path],
    user: &Scope,
) -> Result<Vec<(PathBuf, Value)>> {
    let own = storage::home(env).join("settings.json");
    let mut found = vec![(own.clone(), load(&own)?)];
    let folders = here.iter().copied().chain(user.projects.keys().map(PathBuf::as_path));
    let names = [".claude/settings.json", ".claude/settings.local.json"];
    let paths = folders.flat_map(|folder| names.map(|name| folder.join(name)));
    let paths = paths.chain(settings::MANAGED.map(PathBuf::from));
    found.extend(paths.filter_map(|path| load(&path).ok().map(|settings| (path, settings))));
    Ok(found)
}

fn restricts(settings: &Value, name: &str) -> bool {
    let server = format!("mcp__{name}");
    let tools = format!("{server}__");
    let covers = |rule: &str| {
        let by_wildcard = rule.split_once('*').is_some_and(|(start, _)| tools.starts_with(start));
        rule == server || rule.starts_with(&tools) || by_wildcard
    };
    let rules = ["deny", "ask"].into_iter().filter_map(|at| settings["permissions"][at].as_array());
    let names_it = |entry: &Value| entry["serverName"] == name;
    // An entry that goes by command or URL may mean this server.
    let may_mean_it = |entry: &Value| names_it(entry) || entry["serverName"].is_null();
    rules.flatten().filter_map(Value::as_str).any(covers)
        || settings["deniedMcpServers"].as_array().is_some_and(|all| all.iter().any(may_mean_it))
        || settings["allowedMcpServers"].as_array().is_some_and(|all| !all.iter().any(names_it))
}

fn server(name: &str, entry: &Value) -> McpServer {
    let is_disabled = entry["disabled"] == true;
    McpServer::of_json(name, entry, transport(entry), is_disabled, [&CARRIED, &DISPENSABLE])
}

fn transport(entry: &Value) -> Result<Transport, &'static str> {
    let entry = Entry::deserialize(entry).map_err(|_| MALFORMED)?;
    let transport = match (entry.r#type.as_deref(), entry.command, entry.url) {
        (None | Some("stdio"), Some(command), _) => {
            let env = Setting::parse_all(entry.env, VARIABLE, false);
            Transport::Stdio { command, args: entry.args, env }
        }
        (Some("http" | "streamable-http"), _, Some(url)) => {
            Transport::Http { url, headers: Setting::parse_all(entry.headers, VARIABLE, true) }
        }
        (None | Some("stdio" | "http" | "streamable-http"), ..) => return Err(MALFORMED),
        (Some("sse"), ..) => return Err("it uses SSE, and only stdio and HTTP are copied"),
        _ => return Err("it uses neither stdio nor HTTP"),
    };
    if has_expansion(&transport) {
        return Err("it uses `${…}` with a default, or elsewhere than as the whole value of a \
                    variable or header");
    }
    Ok(transport)
}

fn has_expansion(transport: &Transport) -> bool {
    transport.literals().iter().any(|text| text.contains("${"))
}

fn entry_for(transport: &Transport) -> Value {
    let spelled = |settings: &BTreeMap<String, Setting>| -> Value {
        settings.iter().map(|(key, setting)| (key.clone(), setting.spelled(VARIABLE))).collect()
    };
    match transport {
        Transport::Stdio { command, args, env } => {
            json!({ "type": "stdio", "command": command, "args": args, "env": spelled(env) })
        }
        Transport::Http { url, headers } => {
            json!({ "type": "http", "url": url, "headers": spelled(headers) })
        }
    }
}
