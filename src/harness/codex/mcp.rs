//! The `mcp_servers` tables of Codex's `config.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde::de::IntoDeserializer;
use toml_edit::{Array, Document, InlineTable, Item, Key, TableLike};

use super::{Codex, config, storage};
use crate::harness::mcp_servers::{
    DISABLED, MALFORMED, Named, ONLY_IN_PROJECT, name_objection, unknown_setting,
};
use crate::harness::{McpConfig, McpServer, Setting, Transport, entries, project_folders};
use crate::platform::environment::Environment;
use crate::platform::user_file::{self, UserFile};
use crate::problem::Problem;

const SERVERS: &str = "mcp_servers";
const AUTHORIZATION: &str = "Authorization";
const CARRIED: [&str; 9] = [
    "command",
    "args",
    "env",
    "env_vars",
    "url",
    "http_headers",
    "env_http_headers",
    "bearer_token_env_var",
    "enabled",
];
const TOOL_FILTERS: [&str; 2] = ["enabled_tools", "disabled_tools"];
/// Without these a server can do no more than with them.
const DISPENSABLE: [&str; 7] = [
    "startup_timeout_sec",
    "startup_timeout_ms",
    "tool_timeout_sec",
    "required",
    "supports_parallel_tool_calls",
    "type",
    "name",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    env_vars: Vec<String>,
    url: Option<String>,
    http_headers: BTreeMap<String, String>,
    env_http_headers: BTreeMap<String, String>,
    bearer_token_env_var: Option<String>,
}

impl McpConfig for Codex {
    fn path(&self, env: &Environment) -> PathBuf {
        config::user_path(env)
    }

    fn servers(&self, env: &Environment, file: &UserFile) -> Result<Vec<McpServer>> {
        let user = config::parse(&file.path, file.text())?;
        let mut servers: Vec<_> = listed(&user).map(|(name, item)| server(name, item)).collect();
        let here: Vec<PathBuf> =
            project_folders(&env.cwd).into_iter().map(config::project_path).collect();
        let projects = user.get("projects").and_then(Item::as_table_like);
        let elsewhere = projects.into_iter().flat_map(TableLike::iter);
        let elsewhere = elsewhere.map(|(folder, _)| config::project_path(Path::new(folder)));
        let profiles = entries(storage::home(env))
            .filter(|path| path.to_string_lossy().ends_with(config::PROFILE_SUFFIX));
        let layers = here.iter().cloned().chain(elsewhere).chain(profiles);
        for path in layers.filter(|path| !user_file::is_same(path, &file.path)) {
            // Codex takes nothing from a layer that it cannot read either.
            let Ok(layer) = config::load(&path) else { continue };
            for (name, item) in listed(&layer) {
                if let Some(known) = servers.iter_mut().find(|known| known.name == name) {
                    let reason = format!("{} overrides it, but not a copy", path.display());
                    known.restriction.get_or_insert(reason);
                } else if here.contains(&path) {
                    let restriction = Some(ONLY_IN_PROJECT.to_owned());
                    servers.push(McpServer { restriction, ..server(name, item) });
                }
            }
        }
        Ok(servers)
    }

    fn objection(&self, name: &str, transport: &Transport) -> Option<String> {
        name_objection(name).or_else(|| table_for(transport).err())
    }

    fn with_server(&self, file: &UserFile, text: &str, (name, transport): Named) -> Result<String> {
        let table = table_for(transport).map_err(anyhow::Error::msg)?;
        let key = Key::new(name);
        let document = config::parse(&file.path, text)?;
        let inline = document.get(SERVERS).and_then(Item::as_inline_table);
        // Printing the whole document again would change its line ends.
        let mut edited = text.to_owned();
        if let Some((servers, span)) = inline.and_then(|table| Some((table, table.span()?))) {
            let last = servers.get_values().into_iter().filter_map(|(_, value)| value.span());
            match last.map(|span| span.end).max() {
                Some(end) => edited.insert_str(end, &format!(", {key} = {table}")),
                None => edited.insert_str(span.start + 1, &format!(" {key} = {table} ")),
            }
        } else {
            let gap = match text.chars().next_back() {
                None => "",
                Some('\n') => "\n",
                Some(_) => "\n\n",
            };
            let lines = format!("{gap}[{SERVERS}.{key}]\n{}", table.into_table());
            edited += &file.with_own_line_ends(&lines);
        }
        let has_server = |edited: Document<String>| listed(&edited).any(|(found, _)| found == name);
        ensure!(
            config::parse(&file.path, &edited).is_ok_and(has_server),
            Problem::damaged(format!("`{SERVERS}` in {} is not a table", file.path.display()))
                .advise("correct it and try again")
        );
        Ok(edited)
    }
}

fn listed(document: &Document<String>) -> impl Iterator<Item = (&str, &Item)> {
    document.get(SERVERS).and_then(Item::as_table_like).into_iter().flat_map(TableLike::iter)
}

fn server(name: &str, item: &Item) -> McpServer {
    let settings = || item.as_table_like().into_iter().flat_map(TableLike::iter);
    let (left_out, needed): (Vec<_>, Vec<_>) = settings()
        .filter(|(key, _)| !CARRIED.contains(key))
        .partition(|(key, value)| is_dispensable(key, value));
    let restriction = if item.get("enabled").and_then(Item::as_bool) == Some(false) {
        Some(DISABLED.to_owned())
    } else if let Some((key, _)) = needed.iter().find(|(key, _)| TOOL_FILTERS.contains(key)) {
        Some(format!("`{key}` limits its tools, and a copy would have them all"))
    } else {
        needed.first().map(|(key, _)| unknown_setting(key))
    };
    McpServer {
        name: name.to_owned(),
        transport: transport(item).ok_or_else(|| MALFORMED.to_owned()),
        restriction,
        left_out: left_out.into_iter().map(|(key, _)| key.to_owned()).collect(),
    }
}

/// An approval given in advance may stay behind too: the copy then asks.
fn is_dispensable(key: &str, value: &Item) -> bool {
    let approves = |key: &str, mode: &Item| {
        key.ends_with("approval_mode") && matches!(mode.as_str(), Some("approve" | "auto"))
    };
    let only_approves = |tool: &Item| {
        tool.as_table_like().is_some_and(|tool| tool.iter().all(|(key, mode)| approves(key, mode)))
    };
    match key {
        "disabled_tools" => value.as_array().is_some_and(Array::is_empty),
        "tools" => {
            value.as_table_like().is_some_and(|all| all.iter().all(|(_, tool)| only_approves(tool)))
        }
        _ => DISPENSABLE.contains(&key) || approves(key, value),
    }
}

fn transport(item: &Item) -> Option<Transport> {
    let entry = Entry::deserialize(item.clone().into_value().ok()?.into_deserializer()).ok()?;
    let literal = |(key, text)| (key, Setting::Literal(text));
    let variable = |(key, name)| (key, Setting::Variable(name));
    match (entry.command, entry.url) {
        (Some(command), None) => {
            let passed = entry.env_vars.into_iter().map(|name| variable((name.clone(), name)));
            let env = passed.chain(entry.env.into_iter().map(literal)).collect();
            Some(Transport::Stdio { command, args: entry.args, env })
        }
        (None, Some(url)) => {
            let bearer = entry.bearer_token_env_var.map(Setting::BearerVariable);
            let headers = (entry.http_headers.into_iter().map(literal))
                .chain(entry.env_http_headers.into_iter().map(variable))
                .chain(bearer.map(|bearer| (AUTHORIZATION.to_owned(), bearer)));
            Some(Transport::Http { url, headers: headers.collect() })
        }
        _ => None,
    }
}

fn table_for(transport: &Transport) -> Result<InlineTable, String> {
    let (mut table, mut literals) = (InlineTable::new(), InlineTable::new());
    let inexpressible = |key| format!("codex cannot build `{key}` from that variable");
    match transport {
        Transport::Stdio { command, args, env } => {
            let mut passed = Array::new();
            for (key, setting) in env {
                match setting {
                    Setting::Literal(text) => drop(literals.insert(key, text.into())),
                    Setting::Variable(name) if name == key => passed.push(name),
                    _ => return Err(inexpressible(key)),
                }
            }
            table.insert("command", command.into());
            table.insert("args", Array::from_iter(args).into());
            table.extend((!literals.is_empty()).then_some(("env", literals)));
            table.extend((!passed.is_empty()).then_some(("env_vars", passed)));
        }
        Transport::Http { url, headers } => {
            let mut variables = InlineTable::new();
            table.insert("url", url.into());
            for (key, setting) in headers {
                match setting {
                    Setting::Literal(text) => literals.insert(key, text.into()),
                    Setting::Variable(name) => variables.insert(key, name.into()),
                    Setting::BearerVariable(name) if key == AUTHORIZATION => {
                        table.insert("bearer_token_env_var", name.into())
                    }
                    Setting::BearerVariable(_) => return Err(inexpressible(key)),
                };
            }
            table.extend((!literals.is_empty()).then_some(("http_headers", literals)));
            table.extend((!variables.is_empty()).then_some(("env_http_headers", variables)));
        }
    }
    Ok(table)
}
