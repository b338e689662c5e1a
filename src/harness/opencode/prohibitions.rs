//! opencode's deny rules: those in its configuration that hold for every agent. The last rule that
//! matches decides, and an agent's own rules come after the general ones.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::rules::{Action, EDIT, matches};
use super::{Opencode, SPEC, config, is_second};
use crate::harness::setup::keys;
use crate::harness::{
    Denied, Enforcement, Paths, Program, Prohibition, Prohibitions, Start, entries,
};
use crate::platform::git::top_of_repository;

const READ: &str = "read";
const BASH: &str = "bash";
/// Version 2's name for [`BASH`].
const SHELL: &str = "shell";

/// One rule, in the form of either version.
pub struct Rule {
    pub tool: String,
    pub pattern: String,
    pub action: Action,
}

impl Prohibitions for Opencode {
    fn read(&self, program: &Program) -> Vec<Prohibition> {
        let rules = general_rules(&config::with_all_rules(program));
        let denials = rules.iter().enumerate().filter(|(_, rule)| rule.action == Action::Deny);
        denials.filter_map(|(at, rule)| prohibition(program, rule, &rules[at + 1..])).collect()
    }

    fn enforce<'a>(
        &self,
        program: &mut Program,
        rules: &[&'a Prohibition],
        _start: Start,
    ) -> Result<Enforcement<'a>> {
        let mut enforcement = Enforcement::of_file_tools(rules);
        let mut denials = Vec::new();
        for &rule in rules {
            match spelled(program, rule) {
                Some(spelled) => denials.extend(spelled),
                None => enforcement.unenforced.push(rule),
            }
        }
        if !denials.is_empty() {
            let settings = settings_with(program, &denials);
            // A tandem that this opencode starts must not take these rules for the user's own.
            program.env.save(config::OVERLAY);
            config::add(&mut program.env, settings)?;
        }
        Ok(enforcement)
    }
}

pub fn general_rules(settings: &Value) -> Vec<Rule> {
    let mut rules = Vec::new();
    let mut add = |tool: &str, pattern: &str, action: &Value| {
        let action = match action {
            _ if action == "deny" || action == false => Action::Deny,
            _ if action == "ask" => Action::Ask,
            _ => Action::Allow,
        };
        rules.push(Rule { tool: tool.to_owned(), pattern: pattern.to_owned(), action });
    };
    for (tool, is_on) in settings["tools"].as_object().into_iter().flatten() {
        add(tool, "*", is_on);
    }
    if settings["permission"].is_string() {
        add("*", "*", &settings["permission"]);
    }
    for (tool, actions) in settings["permission"].as_object().into_iter().flatten() {
        match actions.as_object() {
            Some(actions) => actions.iter().for_each(|(pattern, it)| add(tool, pattern, it)),
            None => add(tool, "*", actions),
        }
    }
    for rule in settings["permissions"].as_array().into_iter().flatten() {
        let text = |field: &str| rule[field].as_str().unwrap_or("*");
        add(text("action"), text("resource"), &rule["effect"]);
    }
    rules
}

/// `None` if one of the `later` rules allows all that `rule` denies.
fn prohibition(program: &Program, rule: &Rule, later: &[Rule]) -> Option<Prohibition> {
    let Rule { tool, pattern, .. } = rule;
    let mut exceptions =
        later.iter().filter(|it| it.action != Action::Deny && matches(&it.tool, tool));
    if exceptions.clone().any(|it| matches(&it.pattern, pattern)) {
        return None;
    }
    let is_for_all = pattern.chars().all(|it| it == '*');
    let denied = match tool.as_str() {
        // Such a rule begins a list of what is allowed. Without the list it would deny everything.
        _ if is_for_all && exceptions.next().is_some() => Denied::Other { harness: SPEC.name },
        BASH | SHELL => Denied::Command(pattern.clone()),
        EDIT if is_for_all => Denied::Editing(Paths::at("/")),
        EDIT => Denied::Editing(paths(program, pattern)),
        READ if !is_for_all => Denied::Reading(paths(program, pattern)),
        _ => Denied::Other { harness: SPEC.name },
    };
    Some(Prohibition { wording: format!("{tool}({pattern})"), denied })
}

/// The folder that the paths in the rules start from.
fn anchor(program: &Program) -> &Path {
    let cwd = &program.env.cwd;
    if is_second(program) { cwd } else { top_of_repository(cwd).unwrap_or(Path::new("/")) }
}

fn paths(program: &Program, pattern: &str) -> Paths {
    // opencode's `*` matches slashes too, and it has no classes of characters.
    let part = |part: &str| match part {
        "*" | "**" => "**".to_owned(),
        _ if part.starts_with('*') => format!("**/{}", part.replace('[', "[[]")),
        _ => part.replace('[', "[[]"),
    };
    let glob = |pattern: &str| Vec::from_iter(pattern.split('/').map(part)).join("/");
    let env = &program.env;
    match pattern.strip_prefix("~/").or(pattern.strip_prefix("$HOME/")) {
        Some(rest) => Paths::matching(&env.home, &glob(rest)),
        None if pattern.starts_with('/') => Paths::matching(Path::new("/"), &glob(pattern)),
        None if is_second(program) => Paths::matching(&env.cwd, &glob(pattern)),
        None => Paths::matching(top_of_repository(&env.cwd).unwrap_or(&env.cwd), &glob(pattern)),
    }
}

fn spelled(program: &Program, rule: &Prohibition) -> Option<Vec<Rule>> {
    let (tool, patterns) = match &rule.denied {
        Denied::Reading(paths) => (READ, patterns(paths, anchor(program))?),
        Denied::Editing(paths) => (EDIT, patterns(paths, anchor(program))?),
        Denied::Command(command) if is_second(program) => (SHELL, vec![command.clone()]),
        Denied::Command(command) => (BASH, vec![command.clone()]),
        Denied::Other { .. } => return None,
    };
    // opencode would put a variable's value or a file's text in place of these, or fail to start.
    if patterns.iter().any(|it| it.contains("{env:") || it.contains("{file:")) {
        return None;
    }
    let denial = |pattern| Rule { tool: tool.to_owned(), pattern, action: Action::Deny };
    Some(patterns.into_iter().map(denial).collect())
}

/// A path is matched as it leads from `anchor`, and in version 2 absolutely if it is outside the
/// repository. `None` if the glob's wildcards would have to match the way to `anchor`.
fn patterns(paths: &Paths, anchor: &Path) -> Option<Vec<String>> {
    if paths.contains(anchor) {
        return Some(vec!["*".to_owned()]);
    }
    let glob = paths.simple_glob().unwrap_or_default();
    let mut bases = vec![relative(&paths.base, anchor), paths.base.clone()];
    if anchor != paths.base && anchor.starts_with(&paths.base) {
        if glob.starts_with("**/") {
            bases.push(PathBuf::new());
        } else if glob.contains('/') {
            return None;
        }
    }
    let mut patterns = Vec::new();
    for base in bases {
        for glob in [glob.replace("**/", ""), glob.replace("**/", "*/")] {
            let pattern = base.join(glob).to_string_lossy().trim_end_matches('/').to_owned();
            patterns.push(format!("{pattern}/*"));
            patterns.push(pattern);
        }
    }
    patterns.sort();
    patterns.dedup();
    Some(patterns)
}

/// The way from `folder` to `path`.
fn relative(path: &Path, folder: &Path) -> PathBuf {
    let mut way = PathBuf::new();
    for ancestor in folder.ancestors() {
        match path.strip_prefix(ancestor) {
            Ok(rest) => return way.join(rest),
            Err(_) => way.push(".."),
        }
    }
    path.to_owned()
}

/// Settings that put `denials` after the general rules, and after those of each agent of the user's.
fn settings_with(program: &Program, denials: &[Rule]) -> Value {
    let mut scope = json!({});
    if is_second(program) {
        let rule =
            |it: &Rule| json!({ "action": it.tool, "resource": it.pattern, "effect": "deny" });
        scope["permissions"] = denials.iter().map(rule).collect();
    } else {
        for Rule { tool, pattern, .. } in denials {
            // The `*` makes a new key, which comes last. One of the user's would keep its place.
            scope["permission"][format!("{tool}*")][pattern] = "deny".into();
        }
    }
    let mut settings = scope.clone();
    let section = if is_second(program) { "agents" } else { "agent" };
    for agent in users_agents(program) {
        settings[section][agent] = scope.clone();
    }
    settings
}

fn users_agents(program: &Program) -> Vec<String> {
    let settings = config::merged(&program.env);
    let mut names = Vec::from_iter(["agent", "agents"].iter().flat_map(|it| keys(&settings[it])));
    for folder in config::folders(&program.env) {
        let files = entries(folder.join("agent")).chain(entries(folder.join("agents")));
        let name =
            |file: PathBuf| Some(file.file_name()?.to_str()?.strip_suffix(".md")?.to_owned());
        names.extend(files.filter_map(name));
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::environment::Environment;

    fn denied_by(permission: Value) -> Vec<Denied> {
        let mut env = Environment::cleared(Path::new("/no/home"), Path::new("/no/project"));
        env.set(config::OVERLAY, json!({ "permission": permission }).to_string());
        let program = Program::new("opencode".into(), Vec::new(), env);
        Opencode.read(&program).into_iter().map(|rule| rule.denied).collect()
    }

    #[test]
    fn denied_paths_and_commands_are_read() {
        let permission = json!({ "read": { "*": "allow", "*.env": "deny", "*.env.example": "allow" },
            "bash": { "git push *": "deny", "rm *": "ask" } });
        let reading = Denied::Reading(Paths::matching(Path::new("/no/project"), "**/*.env"));
        assert_eq!(denied_by(permission), [reading, Denied::Command("git push *".to_owned())]);
    }

    #[test]
    fn a_list_of_allowed_commands_does_not_deny_them_all() {
        let permission = json!({ "bash": { "*": "deny", "git *": "allow" } });
        assert_eq!(denied_by(permission), [Denied::Other { harness: SPEC.name }]);
    }

    #[test]
    fn the_patterns_match_a_path_as_opencode_names_it() {
        for (base, glob, named) in [
            ("/no/project", "**/.env", ".env"),
            ("/no/project", "**/.env", "a/b/.env"),
            ("/no/project", "keys", "keys/a"),
            ("/no/home", ".ssh", "../home/.ssh/id"),
            ("/no/home", ".ssh", "/no/home/.ssh/id"),
            ("/", "**/.env", ".env"),
        ] {
            let paths = Paths::matching(Path::new(base), glob);
            let patterns = patterns(&paths, Path::new("/no/project")).unwrap();
            assert!(patterns.iter().any(|it| matches(it, named)), "{patterns:?} {named}");
            assert!(!patterns.iter().any(|it| matches(it, "a/open.env")), "{patterns:?}");
        }
    }
}
