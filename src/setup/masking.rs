//! Describes an MCP server without its secrets. In doubt, a value is hidden.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::harness::{Setting, Transport};

const MASK: &str = "***";
const SECRET_WORDS: [&str; 12] = [
    "token",
    "key",
    "secret",
    "pass",
    "pwd",
    "auth",
    "credential",
    "header",
    "bearer",
    "cookie",
    "dsn",
    "private",
];
const SECRET_FLAGS: [&str; 7] = ["-H", "-k", "-p", "-t", "-u", "--user", "--pat"];
const SECRET_PREFIXES: [&str; 11] =
    ["sk-", "sk_", "pk_", "rk_", "ghp_", "gho_", "github_pat_", "glpat-", "xox", "AKIA", "eyJ"];

#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Masked {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String> },
    Http { url: String, headers: BTreeMap<String, String> },
}

impl Masked {
    pub fn of(transport: &Transport) -> Self {
        match transport {
            Transport::Stdio { command, args, env } => Self::Stdio {
                command: argument(command),
                args: arguments(args),
                env: settings(env),
            },
            Transport::Http { url: address, headers } => {
                Self::Http { url: url(address), headers: settings(headers) }
            }
        }
    }

    pub fn hides_anything(&self) -> bool {
        self.lines().iter().any(|line| line.contains(MASK))
    }

    /// What the server runs or calls, and then a line for each variable or header.
    pub fn lines(&self) -> Vec<String> {
        let (first, label, settings) = match self {
            Self::Stdio { command, args, env } => {
                ([std::slice::from_ref(command), args].concat().join(" "), "env", env)
            }
            Self::Http { url, headers } => (url.clone(), "header", headers),
        };
        let rest = settings.iter().map(|(key, value)| format!("{label} {key}={value}"));
        std::iter::once(first).chain(rest).collect()
    }
}

fn settings(settings: &BTreeMap<String, Setting>) -> BTreeMap<String, String> {
    let show = |setting: &Setting| match setting {
        Setting::Literal(_) => MASK.to_owned(),
        Setting::Variable(name) => format!("${name}"),
        Setting::BearerVariable(name) => format!("Bearer ${name}"),
    };
    settings.iter().map(|(key, setting)| (key.clone(), show(setting))).collect()
}

fn arguments(args: &[impl AsRef<str>]) -> Vec<String> {
    let mut hides_next = false;
    let show = |arg: &str| {
        let is_hidden = hides_next && !arg.starts_with("--");
        hides_next = arg.starts_with('-') && !arg.contains('=') && names_secret(arg);
        if is_hidden { MASK.to_owned() } else { argument(arg) }
    };
    args.iter().map(AsRef::as_ref).map(show).collect()
}

fn argument(arg: &str) -> String {
    // A script, a header or JSON.
    if arg.contains(char::is_whitespace) || arg.contains('{') {
        if names_secret(arg) || arg.contains('{') {
            return MASK.to_owned();
        }
        return arguments(&arg.split_whitespace().collect::<Vec<_>>()).join(" ");
    }
    match arg.split_once('=') {
        Some((name, value)) if !name.contains([':', '/']) && !looks_secret(name) => {
            let is_plain = name.starts_with('-') && !names_secret(name) && !value.contains('=');
            format!("{name}={}", if is_plain { argument(value) } else { MASK.to_owned() })
        }
        _ if arg.contains("://") => url(arg),
        Some(_) => MASK.to_owned(),
        None if looks_secret(arg) || has_labelled_secret(arg) => MASK.to_owned(),
        None => arg.to_owned(),
    }
}

/// As in `user:password@host` and `X-Api-Key:value`.
fn has_labelled_secret(arg: &str) -> bool {
    arg.split_once(':').is_some_and(|(label, rest)| names_secret(label) || rest.contains('@'))
}

/// Parses no URL: a password with a stray `/` or `#` must be hidden all the same.
fn url(address: &str) -> String {
    let (scheme, rest) = address.split_at(address.find("://").map_or(0, |at| at + 3));
    let (user, rest) = match rest.rsplit_once('@') {
        Some((before, _)) if before.contains(['?', ';']) => return format!("{scheme}{MASK}"),
        Some((_, rest)) => ("***@", rest),
        None => ("", rest),
    };
    let (place, query) = rest.split_at(rest.find(['?', '#', ';']).unwrap_or(rest.len()));
    let hide = |part| if looks_secret(part) { MASK } else { part };
    let place = place.split('/').map(hide).collect::<Vec<_>>().join("/");
    let query = query.get(..1).map(|mark| format!("{mark}{MASK}")).unwrap_or_default();
    format!("{scheme}{user}{place}{query}")
}

fn names_secret(text: &str) -> bool {
    let lower = text.to_lowercase();
    SECRET_FLAGS.contains(&text) || SECRET_WORDS.iter().any(|word| lower.contains(word))
}

fn looks_secret(text: &str) -> bool {
    let is_random = |run: &str| {
        let digits = run.chars().filter(char::is_ascii_digit).count();
        let capitals = run.chars().filter(char::is_ascii_uppercase).count();
        let is_unbroken = !run.contains(['-', '_']);
        run.len() >= 16 && (digits >= 3 || capitals >= 5 || (is_unbroken && digits > 0))
    };
    SECRET_PREFIXES.iter().any(|prefix| text.starts_with(prefix))
        || text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_').any(is_random)
}

#[cfg(test)]
mod tests {
    use super::arguments;

    #[test]
    fn secrets_are_hidden_and_the_rest_is_shown() {
        for (given, shown) in [
            ("-y|@scope/server-files@1.2|/srv/data", "-y @scope/server-files@1.2 /srv/data"),
            ("--api-key|abc|--port=80|--token=abc", "--api-key *** --port=80 --token=***"),
            ("-e|DB=abc|--env=DB=abc|-H|X: abc", "-e DB=*** --env=*** -H ***"),
            ("postgres://me:a/b#c@db/main?ssl=abc", "postgres://***@db/main?***"),
            ("--url=https://h/s/0a1b2c3d4e5f6a7b8c/mcp", "--url=https://h/s/***/mcp"),
            ("https://h/mcp?mail=a@b&k=abc", "https://***"),
            ("ghp_abc|me:abc@db|X-Api-Key:abc", "*** *** ***"),
            ("-c|run -p abc|{\"a\":\"abc\"}|run --password 'a b'", "-c run -p *** *** ***"),
        ] {
            assert_eq!(
                arguments(&given.split('|').collect::<Vec<_>>()).join(" "),
                shown,
                "{given}"
            );
        }
    }
}
