//! The `mcp` of opencode's configuration, and the settings that restrict it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Opencode, config};
use crate::harness::mcp_servers::{MALFORMED, Named, ONLY_IN_PROJECT, name_objection};
use crate::harness::{McpConfig, McpServer, Setting, Transport};
use crate::platform::environment::Environment;
use crate::platform::user_file::UserFile;

/// What stands before and after a variable's name.
const VARIABLE: (&str, &str) = ("{env:", "}");
const CARRIED: [&str; 6] = ["type", "command", "environment", "url", "headers", "enabled"];
/// Without it a server can do no more than with it.
const DISPENSABLE: &str = "timeout";

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Entry {
    Local {
        command: Vec<String>,
        #[serde(default)]
        environment: BTreeMap<String, String>,
    },
    Remote {
        url: String,
        #[serde(default)]
        headers: BTreeMap<String, String>,
    },
}

impl McpConfig for Opencode {
    fn path(&self, env: &Environment) -> PathBuf {
        let last = config::global_files(env).into_iter().rfind(|path| path.exists());
        last.unwrap_or_else(|| config::folder(env).join("opencode.json"))
    }

    fn servers(&self, env: &Environment, file: &UserFile) -> Result<Vec<McpServer>> {
        let mut configs = Vec::new();
        for path in config::global_files(env) {
            let is_given = path == file.path;
            configs.push(if is_given {
                config::parse(&path, file.text())
            } else {
                config::load(&path)
            }?);
        }
        let global = configs.len();
        configs.extend(config::local_files(env).iter().flat_map(|path| config::load(path)));
        let mut entries: Vec<(&String, Value, bool)> = Vec::new();
        for (at, config) in configs.iter().enumerate() {
            for (name, entry) in config["mcp"].as_object().into_iter().flatten() {
                match entries.iter_mut().find(|(known, ..)| *known == name) {
                    Some((_, known, _)) if at < global => config::merge(known, entry.clone()),
                    Some((_, known, _)) if entry["enabled"] == false => {
                        config::merge(known, json!({ "enabled": false }));
                    }
                    Some(_) => {}
                    None => entries.push((name, entry.clone(), at < global)),
                }
            }
        }
        let servers = entries.into_iter().map(|(name, entry, is_global)| {
            let mut server = server(name, &entry);
            if !is_global {
                server.restriction = Some(ONLY_IN_PROJECT.to_owned());
            } else if configs.iter().any(|config| restricts(config, name)) {
                server.restriction =
                    Some("opencode's permissions restrict it, but not a copy".into());
            }
            server
        });
        Ok(servers.collect())
    }

    fn objection(&self, name: &str, transport: &Transport) -> Option<String> {
        let expands =
            "opencode would expand the `{env:…}` or `{file:…}` that it holds as plain text";
        name_objection(name).or_else(|| has_expansion(transport).then(|| expands.to_owned()))
    }

    fn with_server(&self, file: &UserFile, text: &str, (name, transport): Named) -> Result<String> {
        let faulty = || format!("{} is not the JSON that opencode expects", file.path.display());
        let root = CstRootNode::parse(text, &ParseOptions::default()).ok().with_context(faulty)?;
        let servers =
            root.object_value_or_create().and_then(|all| all.object_value_or_create("mcp"));
        servers.with_context(faulty)?.append(name, entry_for(transport));
        Ok(root.to_string())
    }
}

/// Whether a rule, of any agent, holds back one of the server's tools.
fn restricts(config: &Value, name: &str) -> bool {
    let tools = format!("{name}_");
    let covers = |pattern: &str| {
        pattern.starts_with(&tools)
            || pattern.split_once('*').is_some_and(|(start, _)| tools.starts_with(start))
    };
    let holds_back = |rule: &Value| *rule != true && *rule != "allow";
    let agents = config["agent"].as_object().into_iter().flat_map(Map::values);
    let mut rules =
        agents.chain([config]).flat_map(|scope| [&scope["permission"], &scope["tools"]]);
    rules.any(|rules| match rules {
        Value::Object(rules) => {
            rules.iter().any(|(pattern, rule)| covers(pattern) && holds_back(rule))
        }
        Value::String(_) => holds_back(rules),
        _ => false,
    })
}

fn server(name: &str, entry: &Value) -> McpServer {
    let is_disabled = entry["enabled"] == false;
    McpServer::of_json(name, entry, transport(entry), is_disabled, [&CARRIED, &[DISPENSABLE]])
}

fn transport(entry: &Value) -> Result<Transport, &'static str> {
    let transport = match Entry::deserialize(entry).map_err(|_| MALFORMED)? {
        Entry::Local { command, environment } => {
            let (command, args) = command.split_first().ok_or(MALFORMED)?;
            let env = Setting::parse_all(environment, VARIABLE, false);
            Transport::Stdio { command: command.clone(), args: args.to_vec(), env }
        }
        Entry::Remote { url, headers } => {
            Transport::Http { url, headers: Setting::parse_all(headers, VARIABLE, true) }
        }
    };
    if has_expansion(&transport) {
        return Err("it uses `{file:…}`, or `{env:…}` elsewhere than as the whole value of a \
                    variable or header");
    }
    Ok(transport)
}

fn has_expansion(transport: &Transport) -> bool {
    transport.literals().iter().any(|text| text.contains("{env:") || text.contains("{file:"))
}

fn entry_for(transport: &Transport) -> CstInputValue {
    let spelled = |settings: &BTreeMap<String, Setting>| {
        let fields =
            settings.iter().map(|(key, setting)| (key.clone(), setting.spelled(VARIABLE).into()));
        CstInputValue::Object(fields.collect())
    };
    let fields = match transport {
        Transport::Stdio { command, args, env } => {
            let words = [command].into_iter().chain(args).map(|word| word.clone().into());
            let command = CstInputValue::Array(words.collect());
            [("type", "local".into()), ("command", command), ("environment", spelled(env))]
        }
        Transport::Http { url, headers } => {
            [("type", "remote".into()), ("url", url.clone().into()), ("headers", spelled(headers))]
        }
    };
    CstInputValue::Object(fields.map(|(name, value)| (name.to_owned(), value)).into())
}
