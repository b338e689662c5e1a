//! MCP servers in a form that belongs to no harness.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Map, Value};

use crate::platform::environment::Environment;
use crate::platform::user_file::UserFile;

/// Reads and extends a harness's list of MCP servers.
pub trait McpConfig {
    /// The file with the servers that the user has in every project.
    fn path(&self, env: &Environment) -> PathBuf;

    /// The servers in the user's `file`, and then the servers of the current project.
    fn servers(&self, env: &Environment, file: &UserFile) -> Result<Vec<McpServer>>;

    /// Why the harness could not run the server as it is meant.
    fn objection(&self, name: &str, transport: &Transport) -> Option<String>;

    /// The file's text with one more server, and every other byte as it was.
    fn with_server(&self, file: &UserFile, text: &str, server: Named) -> Result<String>;
}

/// A server's name and its transport.
pub type Named<'a> = (&'a str, &'a Transport);

pub struct McpServer {
    pub name: String,
    /// The error says why the transport has no neutral form. Errors are printed, so they never hold
    /// the value of a setting, which may be a secret.
    pub transport: Result<Transport, String>,
    /// A limit on the server's use, which a copy would not have.
    pub restriction: Option<String>,
    /// The names of settings that a copy does without.
    pub left_out: Vec<String>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Transport {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, Setting> },
    Http { url: String, headers: BTreeMap<String, Setting> },
}

/// The value of an environment variable or of a header.
#[derive(Clone, PartialEq, Eq)]
pub enum Setting {
    Literal(String),
    /// The value of the user's variable with this name.
    Variable(String),
    /// `Bearer `, and then the value of the user's variable with this name.
    BearerVariable(String),
}

impl McpServer {
    /// Reads a server's `entry` in a JSON file. A copy keeps the `carried` settings and does
    /// without the `dispensable` ones. Any other setting counts as a restriction.
    pub fn of_json(
        name: &str,
        entry: &Value,
        transport: Result<Transport, &str>,
        is_disabled: bool,
        [carried, dispensable]: [&[&str]; 2],
    ) -> Self {
        let keys = entry.as_object().into_iter().flat_map(Map::keys).cloned();
        let (left_out, unknown): (Vec<_>, Vec<_>) = keys
            .filter(|key| !carried.contains(&&**key))
            .partition(|key| dispensable.contains(&&**key));
        let restriction = if is_disabled {
            Some(DISABLED.to_owned())
        } else {
            unknown.first().map(|key| unknown_setting(key))
        };
        Self {
            name: name.to_owned(),
            transport: transport.map_err(str::to_owned),
            restriction,
            left_out,
        }
    }
}

impl Setting {
    /// Reads a server's environment variables, or with `are_headers` its headers. `variable` is
    /// what the harness writes before and after a variable's name, such as `${` and `}`.
    pub fn parse_all(
        texts: BTreeMap<String, String>,
        variable: (&str, &str),
        are_headers: bool,
    ) -> BTreeMap<String, Self> {
        let parse = |(key, text): (String, String)| {
            let is_authorization = are_headers && key.eq_ignore_ascii_case("authorization");
            let key = if is_authorization { "Authorization".to_owned() } else { key };
            (key, Self::parse(text, variable))
        };
        texts.into_iter().map(parse).collect()
    }

    /// Reads a text in which a variable's name stands between `open` and `close`.
    fn parse(text: String, (open, close): (&str, &str)) -> Self {
        let variable = |text: &str| {
            let name = text.strip_prefix(open)?.strip_suffix(close)?;
            let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            (is_name && !name.is_empty()).then(|| name.to_owned())
        };
        let bearer = text.strip_prefix("Bearer ").and_then(variable).map(Self::BearerVariable);
        bearer.or(variable(&text).map(Self::Variable)).unwrap_or(Self::Literal(text))
    }

    /// The setting as a harness writes it, with a variable's name between `open` and `close`.
    pub fn spelled(&self, (open, close): (&str, &str)) -> String {
        match self {
            Self::Literal(text) => text.clone(),
            Self::Variable(name) => format!("{open}{name}{close}"),
            Self::BearerVariable(name) => format!("Bearer {open}{name}{close}"),
        }
    }
}

impl Transport {
    /// Every text that is meant as it stands, and not as the name of a variable.
    pub fn literals(&self) -> Vec<&String> {
        let (mut texts, settings) = match self {
            Self::Stdio { command, args, env } => (args.iter().chain([command]).collect(), env),
            Self::Http { url, headers } => (vec![url], headers),
        };
        texts.extend(settings.values().filter_map(|setting| match setting {
            Setting::Literal(text) => Some(text),
            _ => None,
        }));
        texts
    }
}

pub const ONLY_IN_PROJECT: &str = "it belongs to this project, and a copy would run in every one";
pub const DISABLED: &str = "it is disabled, and a copy would not be";
pub const MALFORMED: &str = "its settings are incomplete or of the wrong type";

/// A setting that tandem does not know may be one that restricts the server.
pub fn unknown_setting(key: &str) -> String {
    format!("its setting `{key}` cannot be carried over")
}

/// Every harness takes names of letters, digits, `-` and `_`.
pub fn name_objection(name: &str) -> Option<String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    (name.is_empty() || !is_plain)
        .then(|| "its name may hold only letters, digits, `-` and `_`; rename it".to_owned())
}
