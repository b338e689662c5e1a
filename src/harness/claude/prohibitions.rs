//! Claude Code's deny rules: `permissions.deny` in its settings, and `--disallowedTools`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::{Claude, SPEC, modes, settings, storage};
use crate::harness::{
    Denied, Enforcement, Paths, Program, Prohibition, Prohibitions, Start, entries, options,
};
use crate::platform::environment::Environment;
use crate::platform::git::{in_main_checkout, top_of_repository};

const OPTION: [&str; 2] = ["--disallowedTools", "--disallowed-tools"];
const LOCAL_FILE: &str = ".claude/settings.local.json";

impl Prohibitions for Claude {
    fn read(&self, program: &Program) -> Vec<Prohibition> {
        let env = &program.env;
        let mut found = Vec::new();
        for Layer { settings, root } in layers(program) {
            let rules = settings["permissions"]["deny"].as_array().into_iter().flatten();
            found.extend(rules.filter_map(|rule| parse(rule.as_str()?, &root, env)));
        }
        for list in options::lists(&program.args, &OPTION) {
            let rules = options::rules_in(&list, &[',', ' ']);
            found.extend(rules.iter().filter_map(|rule| parse(rule, &env.cwd, env)));
        }
        found
    }

    /// The uses of this option add up, whereas a second `--settings` would replace the user's.
    fn enforce<'a>(
        &self,
        program: &mut Program,
        rules: &[&'a Prohibition],
        _start: Start,
    ) -> Result<Enforcement<'a>> {
        let mut enforcement = Enforcement::default();
        for &rule in rules {
            match spelled(rule) {
                Some(spelled) => options::add(&mut program.args, OPTION[0], &spelled),
                None => enforcement.unenforced.push(rule),
            }
        }
        Ok(enforcement)
    }

    /// With no mode in its settings, Claude may open in auto mode.
    fn match_first_account(&self, program: &mut Program, first: &Program) {
        if chosen_mode(program).is_some() {
            return;
        }
        let mode = match chosen_mode(first).as_deref() {
            None | Some("auto" | "bypassPermissions") => return,
            Some("dontAsk") => "dontAsk",
            // To accept edits is a permission, which does not follow. Plan mode follows by itself.
            Some(_) => "default",
        };
        options::add(&mut program.args, modes::OPTION, mode);
    }
}

/// The mode that the program's arguments or settings have it open in.
fn chosen_mode(program: &Program) -> Option<String> {
    if options::find(&program.args, &[modes::BYPASS]).is_some() {
        return Some("bypassPermissions".to_owned());
    }
    let layers = settings::Layers::of(&program.env, &program.args);
    let configured = layers.iter().find_map(|layer| layer["permissions"]["defaultMode"].as_str());
    let forbids_auto = |layer: &Value| {
        [layer, &layer["permissions"]].iter().any(|it| it["disableAutoMode"] == "disable")
    };
    match options::values(&program.args, &[modes::OPTION]).pop() {
        Some(given) => Some(given),
        None if configured.is_none() && layers.iter().any(forbids_auto) => Some("default".into()),
        None => configured.map(str::to_owned),
    }
}

struct Layer {
    settings: Value,
    /// Where a path with one leading slash starts, in a rule of these settings.
    root: PathBuf,
}

fn layers(program: &Program) -> Vec<Layer> {
    let env = &program.env;
    let mut layers = Vec::new();
    let mut add = |settings: Option<Value>, root: &Path| {
        layers.extend(settings.map(|settings| Layer { settings, root: root.to_owned() }));
    };
    for managed in settings::MANAGED.map(Path::new) {
        for file in entries(managed.with_extension("d")).chain([managed.to_owned()]) {
            add(settings::read(&file), &env.cwd);
        }
    }
    for given in options::values(&program.args, &[settings::OPTION]) {
        match settings::named_file(env, &given) {
            Some(file) => add(settings::read(&file), file.parent().unwrap_or(&env.cwd)),
            None => add(serde_json::from_str(&given).ok(), &env.cwd),
        }
    }
    let home = storage::home(env);
    for file in settings::files(env, &program.args) {
        add(settings::read(&file), if file.parent() == Some(&home) { &home } else { &env.cwd });
        // Git ignores the local settings, so a worktree has none but those of the main checkout.
        if file.ends_with(LOCAL_FILE)
            && let Some(top) = top_of_repository(&env.cwd)
        {
            let main = in_main_checkout(top).unwrap_or_else(|| top.to_owned());
            add(settings::read(&main.join(LOCAL_FILE)), &env.cwd);
        }
    }
    layers
}

/// `None` for what denies nothing: an empty rule, or an exception to an earlier one.
fn parse(rule: &str, root: &Path, env: &Environment) -> Option<Prohibition> {
    let rule = rule.trim();
    let (tool, subject) = match rule.strip_suffix(')').and_then(|it| it.split_once('(')) {
        Some((tool, subject)) => (tool, subject.replace("\\(", "(").replace("\\)", ")")),
        None => (rule, String::new()),
    };
    let denied = match (tool, subject.as_str()) {
        ("", _) => return None,
        ("Bash", "") => Denied::Command("*".to_owned()),
        ("Bash", command) => match command.strip_suffix(":*") {
            Some(prefix) => Denied::Command(format!("{prefix} *")),
            None => Denied::Command(subject),
        },
        ("Edit", "" | "*") => Denied::Editing(Paths::at("/")),
        // To take one tool away, such as Read, keeps no file from the others, such as Grep.
        (_, "" | "*") => Denied::Other { harness: SPEC.name },
        ("Read" | "Edit" | "Write", path) if path.starts_with('!') => return None,
        ("Read", path) => Denied::Reading(paths(path, root, env)),
        ("Edit" | "Write", path) => Denied::Editing(paths(path, root, env)),
        _ => Denied::Other { harness: SPEC.name },
    };
    Some(Prohibition { wording: rule.to_owned(), denied })
}

fn paths(pattern: &str, root: &Path, env: &Environment) -> Paths {
    let pattern = without_backslashes(pattern);
    for (start, folder) in [("//", Path::new("/")), ("~/", &env.home), ("/", root)] {
        if let Some(glob) = pattern.strip_prefix(start) {
            return Paths::matching(folder, glob);
        }
    }
    let glob = pattern.trim_start_matches("./").trim_end_matches("/**").trim_end_matches('/');
    // As in a .gitignore, a lone name matches at any depth. Here it does so even after `./`.
    if glob.contains('/') {
        Paths::matching(&env.cwd, glob)
    } else {
        Paths::matching(&env.cwd, &format!("**/{glob}"))
    }
}

/// A .gitignore escapes a character with a backslash, and a glob with brackets.
fn without_backslashes(pattern: &str) -> String {
    let mut glob = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => glob += &glob::Pattern::escape(&String::from_iter(characters.next())),
            _ => glob.push(character),
        }
    }
    glob
}

fn spelled(rule: &Prohibition) -> Option<String> {
    // Some versions split the option's value wrongly at a parenthesis inside a rule.
    let escape = |base: &str| base.replace(['*', '[', ']', '\\'], "?");
    let for_paths = |tool: &str, paths: &Paths| match paths.spelled(escape).as_str() {
        "/" => format!("{tool}(//**)"),
        glob => format!("{tool}(/{})", glob.replace(['(', ')'], "?")),
    };
    match &rule.denied {
        Denied::Reading(paths) => Some(for_paths("Read", paths)),
        Denied::Editing(paths) => Some(for_paths("Edit", paths)),
        Denied::Command(command) => Some(format!("Bash({})", command.replace(['(', ')'], "*"))),
        Denied::Other { harness } if *harness == SPEC.name && !rule.wording.starts_with('-') => {
            Some(rule.wording.clone())
        }
        Denied::Other { .. } => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::platform::private;

    fn respelled(rule: &str) -> Option<String> {
        let env = Environment::cleared(Path::new("/home"), Path::new("/project"));
        spelled(&parse(rule, Path::new("/root"), &env)?)
    }

    #[test]
    fn a_rule_keeps_its_meaning_outside_its_own_file() {
        for (rule, expected) in [
            ("Read(./.env)", "Read(//project/**/.env)"),
            ("Read(secrets/**)", "Read(//project/**/secrets)"),
            ("Read(a/*.pem)", "Read(//project/a/*.pem)"),
            ("Read(/top)", "Read(//root/top)"),
            ("Read(~/.ssh/**)", "Read(//home/.ssh)"),
            ("Write(//etc/a (1))", "Edit(//etc/a ?1?)"),
            ("Edit", "Edit(//**)"),
            ("Bash(git push:*)", "Bash(git push *)"),
            ("WebFetch(domain:example.com)", "WebFetch(domain:example.com)"),
        ] {
            assert_eq!(respelled(rule).as_deref(), Some(expected));
        }
    }

    #[test]
    fn an_exception_is_no_rule() {
        assert_eq!(respelled("Read(!.env.example)"), None);
    }

    #[test]
    fn every_layer_and_argument_is_read() {
        let home = tempfile::TempDir::new().unwrap();
        let env = Environment::cleared(home.path(), &home.path().join("project"));
        let denying = |rule| json!({ "permissions": { "deny": [rule] } }).to_string();
        private::replace(&storage::home(&env).join("settings.json"), &denying("User")).unwrap();
        private::replace(&env.cwd.join(".claude/settings.json"), &denying("Project")).unwrap();
        private::replace(&env.cwd.join(LOCAL_FILE), &denying("Local")).unwrap();
        let args = ["--settings", &denying("Given"), OPTION[1], "A,Bash(b, c) D", "E", "-p", "no"];
        let program = Program::new("claude".into(), args.map(String::from).into(), env);
        let read = Vec::from_iter(Claude.read(&program).into_iter().map(|rule| rule.wording));
        assert_eq!(read, ["Given", "Local", "Project", "User", "A", "Bash(b, c)", "D", "E"]);
    }
}
