//! pi has no deny rules of its own. tandem's extension keeps its file tools to the others' rules.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Pi, extension};
use crate::harness::{Denied, Enforcement, Paths, Program, Prohibition, Prohibitions, Start};
use crate::platform::resolved;

impl Prohibitions for Pi {
    fn read(&self, _program: &Program) -> Vec<Prohibition> {
        Vec::new()
    }

    /// A rule on commands would need a parser of the shell's language, which pi lacks.
    fn enforce<'a>(
        &self,
        program: &mut Program,
        rules: &[&'a Prohibition],
        _start: Start,
    ) -> Result<Enforcement<'a>> {
        let mut enforcement = Enforcement::of_file_tools(rules);
        let mut given = Vec::new();
        for &rule in rules {
            let (paths, tools) = match &rule.denied {
                Denied::Reading(paths) => (paths, &["read", "grep", "edit", "write"][..]),
                Denied::Editing(paths) => (paths, &["edit", "write"][..]),
                Denied::Command(_) | Denied::Other { .. } => {
                    enforcement.unenforced.push(rule);
                    continue;
                }
            };
            given.push(
                json!({ "tools": tools, "paths": expression(paths), "wording": rule.wording }),
            );
        }
        extension::set(&mut program.env, extension::DENIED, &Value::from(given).to_string());
        Ok(enforcement)
    }
}

/// A regular expression for the absolute paths. A class of characters stands for any character.
fn expression(paths: &Paths) -> String {
    let bases = [paths.base.clone(), resolved(&paths.base)];
    let bases = bases.map(|it| regex_lite::escape(it.to_string_lossy().trim_end_matches('/')));
    let mut expression = format!("^(?:{})", bases.join("|"));
    for part in paths.simple_glob().iter().flat_map(|glob| glob.split('/')) {
        if part == "**" {
            expression += "(?:/.*)?";
            continue;
        }
        expression.push('/');
        for character in part.chars() {
            match character {
                '*' => expression += "[^/]*",
                '?' => expression += "[^/]",
                _ => expression += &regex_lite::escape(&character.to_string()),
            }
        }
    }
    expression + "(?:/|$)"
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn the_expression_matches_what_the_rule_covers() {
        let paths = Paths::matching(Path::new("/no/a+b"), "**/*.pe[mn]");
        let expression = regex_lite::Regex::new(&expression(&paths)).unwrap();
        for path in ["/no/a+b/k.pem", "/no/a+b/c/k.pem/d", "/no/a+b/k.pems", "/no/aab/k.pem"] {
            assert_eq!(expression.is_match(path), paths.contains(Path::new(path)), "{path}");
        }
    }
}
