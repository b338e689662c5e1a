//! Copilot's deny rules: `--deny-tool`, and the URLs that it may not reach.

use std::path::Path;

use anyhow::Result;

use super::{Copilot, SPEC, storage};
use crate::harness::setup::read_json;
use crate::harness::{
    Denied, Enforcement, Paths, Program, Prohibition, Prohibitions, Start, options,
};

const OPTION: &str = "--deny-tool";

impl Prohibitions for Copilot {
    fn read(&self, program: &Program) -> Vec<Prohibition> {
        let given = |option| {
            let lists = options::lists(&program.args, &[option]);
            Vec::from_iter(lists.iter().flat_map(|it| options::rules_in(it, &[','])))
        };
        let mut urls = given("--deny-url");
        for file in ["config.json", "settings.json"] {
            let settings = read_json(&storage::home(&program.env).join(file));
            let listed = settings["deniedUrls"].as_array().into_iter().flatten();
            urls.extend(listed.filter_map(|url| url.as_str()).map(str::to_owned));
        }
        let rules = given(OPTION).into_iter().chain(urls.iter().map(|url| format!("url({url})")));
        rules
            .map(|wording| Prohibition { denied: parse(&wording, &program.env.cwd), wording })
            .collect()
    }

    /// A denial wins over whatever the user has allowed.
    fn enforce<'a>(
        &self,
        program: &mut Program,
        rules: &[&'a Prohibition],
        _start: Start,
    ) -> Result<Enforcement<'a>> {
        let mut enforcement = Enforcement::of_file_tools(rules);
        for &rule in rules {
            match spelled(rule) {
                Some(all) => all.iter().for_each(|it| options::add(&mut program.args, OPTION, it)),
                None => enforcement.unenforced.push(rule),
            }
        }
        Ok(enforcement)
    }
}

fn kind_and_subject(rule: &str) -> (&str, &str) {
    rule.strip_suffix(')').and_then(|it| it.split_once('(')).unwrap_or((rule, ""))
}

fn parse(rule: &str, cwd: &Path) -> Denied {
    // A relative path matches at any depth.
    let paths = |path: &str| match path.starts_with('/') {
        true => Paths::matching(Path::new("/"), path),
        false => Paths::matching(cwd, &format!("**/{path}")),
    };
    match kind_and_subject(rule) {
        ("shell", "") => Denied::Command("*".to_owned()),
        ("shell", command) => Denied::Command(format!("{} *", command.trim_end_matches(":*"))),
        ("write", "") => Denied::Editing(Paths::at("/")),
        ("write", path) => Denied::Editing(paths(path)),
        ("read", path) if !path.is_empty() => Denied::Reading(paths(path)),
        _ => Denied::Other { harness: SPEC.name },
    }
}

fn spelled(rule: &Prohibition) -> Option<Vec<String>> {
    let for_paths = |kind: &str, paths: &Paths| match paths.spelled(str::to_owned).as_str() {
        "/" => vec![kind.to_owned()],
        glob => vec![format!("{kind}({glob})"), format!("{kind}({glob}/**)")],
    };
    let spelled = match &rule.denied {
        Denied::Reading(paths) => for_paths("read", paths),
        Denied::Editing(paths) => for_paths("write", paths),
        Denied::Command(command) => match command.trim_end_matches(['*', ' ']) {
            "" => vec!["shell".to_owned()],
            // Copilot knows a command only by its first words.
            prefix if prefix.contains('*') => return None,
            prefix => vec![format!("shell({prefix}:*)")],
        },
        Denied::Other { harness } if *harness == SPEC.name => vec![rule.wording.clone()],
        Denied::Other { .. } => return None,
    };
    // Copilot does not start with a parenthesis inside a rule.
    let is_valid = |rule: &String| !kind_and_subject(rule).1.contains(['(', ')']);
    spelled.iter().all(is_valid).then_some(spelled)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelling_of(denied: Denied) -> Option<Vec<String>> {
        spelled(&Prohibition { wording: String::new(), denied })
    }

    #[test]
    fn a_rule_on_a_path_covers_what_is_below_it() {
        let spelled = spelling_of(parse("read(keys)", Path::new("/project")));
        assert_eq!(spelled.unwrap(), ["read(/project/**/keys)", "read(/project/**/keys/**)"]);
    }

    #[test]
    fn a_command_that_copilot_would_refuse_or_ignore_is_not_given() {
        for command in ["echo (a)", "git * main"] {
            assert_eq!(spelling_of(Denied::Command(command.to_owned())), None, "{command}");
        }
    }
}
