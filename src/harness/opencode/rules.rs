//! Permission rules, as opencode has merged them from all of its sources.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::server::{Client, TIMEOUT};

pub const EDIT: &str = "edit";
/// Any use of a path outside the repository.
pub const OUTSIDE: &str = "external_directory";

/// The strictest is last.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Allow,
    Ask,
    Deny,
}

#[derive(Deserialize)]
pub struct Rule {
    pub permission: String,
    /// For an edit, a path from the repository's root.
    pub pattern: String,
    pub action: Action,
}

/// The last that matches decides.
#[derive(Deserialize)]
pub struct Rules(pub Vec<Rule>);

impl Rules {
    /// Those of a turn: its agent's, and then its session's.
    pub fn fetch(client: &Client, folder: &Path, agent: &str, session: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Holder {
            name: Option<String>,
            permission: Option<Rules>,
        }

        let folder = folder.to_string_lossy();
        let query = format!("?directory={}", utf8_percent_encode(&folder, NON_ALPHANUMERIC));
        let get = |path: &str| client.get(&format!("{path}{query}"), TIMEOUT);
        let unknown = "opencode lists its permissions in a form that tandem does not know";
        let mut holders = Vec::<Holder>::deserialize(get("/agent")?).context(unknown)?;
        holders.retain(|holder| holder.name.as_deref() == Some(agent));
        ensure!(holders.len() == 1, "opencode has {} agents called {agent:?}", holders.len());
        holders.push(Holder::deserialize(get(&format!("/session/{session}"))?).context(unknown)?);
        let rules = holders.into_iter().filter_map(|holder| holder.permission);
        Ok(Self(rules.flat_map(|rules| rules.0).collect()))
    }

    /// The last first.
    fn about(&self, permission: &str) -> impl Iterator<Item = &Rule> {
        self.0.iter().rev().filter(move |rule| matches(&rule.permission, permission))
    }

    pub fn deciding(&self, permission: &str, subject: &str) -> Option<&Rule> {
        self.about(permission).find(|rule| matches(&rule.pattern, subject))
    }

    /// The strictest action that any subject may meet.
    pub fn strictest(&self, permission: &str) -> Action {
        let mut strictest = Action::Allow;
        for rule in self.about(permission) {
            strictest = strictest.max(rule.action);
            if !rule.pattern.is_empty() && rule.pattern.chars().all(|c| c == '*') {
                return strictest;
            }
        }
        strictest.max(Action::Ask)
    }

    /// From lines of a permission, a pattern and an action, with commas between them.
    #[cfg(test)]
    pub fn of(lines: &[&str]) -> Self {
        let rule = |line: &&str| {
            let fields = line.split(',').collect::<Vec<_>>();
            serde_json::from_value(fields.into()).unwrap()
        };
        Self(lines.iter().map(rule).collect())
    }
}

/// `*` is any text, `?` any character, and a space before a final `*` may be missing.
pub fn matches(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.replace('\\', "/"), text.replace('\\', "/"));
    let matches_all = |pattern: &str| wildmatch::WildMatch::new(pattern).matches(&text);
    matches_all(&pattern) || pattern.strip_suffix(" *").is_some_and(matches_all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_as_in_opencode() {
        let fitting = [("*", ""), ("*.md", "a/b.md.md"), ("a?c", "aéc"), ("edit *", "edit")];
        for (pattern, text) in fitting.into_iter().chain([("a\\*", "a/b"), ("*_* *", "a_b")]) {
            assert!(matches(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("", "a"), ("*.md", "amd"), ("a?", "a"), ("edit *", "editor")] {
            assert!(!matches(pattern, text), "{pattern} {text}");
        }
    }

    #[test]
    fn only_a_rule_for_every_subject_hides_those_before_it() {
        for (lines, expected) in [
            (&[][..], Action::Ask),
            (&["edit,src/*,allow"], Action::Ask),
            (&["edit,*,deny", "*,*,allow", "bash,*,deny"], Action::Allow),
            (&["edit,*,deny", "edit,**,allow"], Action::Allow),
            (&["*,*,allow", "edit,*,ask"], Action::Ask),
            (&["*,*,allow", "ed*,*.env,deny"], Action::Deny),
            (&["edit,*,deny", "edit,plans/*,allow"], Action::Deny),
        ] {
            assert_eq!(Rules::of(lines).strictest(EDIT), expected, "{lines:?}");
        }
    }
}
