//! opencode's skills and commands. It reads some of the others' by itself.

use anyhow::Result;
use serde_json::json;

use super::instructions::reads_claudes;
use super::{Opencode, config};
use crate::harness::setup::keys;
use crate::harness::skills::{copy_out, markdown_in, skills_in};
use crate::harness::{Inventory, Loan, Program, Setup, Skill, project_folders};
use crate::platform::entries;

impl Setup for Opencode {
    fn inventory(&self, program: &Program) -> Inventory {
        let (env, settings) = (&program.env, config::merged(&program.env));
        let local = config::local_files(env).into_iter().flat_map(|path| config::load(&path));
        let mut found = Inventory {
            project_servers: local.flat_map(|it| keys(&it["mcp"])).collect(),
            ..Inventory::default()
        };
        let mut commands = Vec::new();
        for folder in config::folders(env) {
            for plural in ["", "s"] {
                let inner = |name| folder.join(format!("{name}{plural}"));
                found.skills.extend(skills_in(&inner("skill")));
                commands.extend(markdown_in(&inner("command")));
                found.subagents.extend(markdown_in(&inner("agent")).into_iter().map(|it| it.name));
                let plugins = entries(inner("plugin"));
                found
                    .hooks
                    .extend(plugins.filter_map(|it| Some(it.file_name()?.to_str()?.to_owned())));
            }
        }
        found.skills.extend(commands.into_iter().map(|it| Skill { is_manual: true, ..it }));
        let named = settings["skills"]["paths"].as_array().into_iter().flatten();
        let named =
            named.filter_map(|path| path.as_str()).map(|path| match path.strip_prefix("~/") {
                Some(rest) => env.home.join(rest),
                None => env.cwd.join(path),
            });
        let holders = project_folders(&env.cwd).into_iter().chain([&*env.home]);
        let others = [".agents/skills"]
            .into_iter()
            .chain(reads_claudes(env, "SKILLS").then_some(".claude/skills"));
        let others = holders.flat_map(|holder| others.clone().map(|name| holder.join(name)));
        found.skills.extend(named.chain(others).flat_map(|folder| skills_in(&folder)));
        found
    }

    fn borrow(&self, program: &mut Program, loan: &Loan) -> Result<Vec<String>> {
        let own = config::merged(&program.env);
        let mut settings = json!({});
        // Version 2 appends a change by itself.
        if !super::is_second(program) {
            program.lent_file = Some(loan.store_passages(&[])?);
        } else if let Some(file) = loan.write_passages("lent.md")? {
            settings["instructions"] = json!([file.to_string_lossy()]);
        }
        let mut skills = loan.skills.clone();
        skills.retain(|skill| own["command"].get(&skill.name).is_none());
        // Its model is offered every skill, and each is a command too.
        for skill in skills.iter_mut().filter(|skill| skill.is_manual) {
            skill.description.insert_str(0, "Only when the user names it. ");
        }
        if !skills.is_empty() {
            let mut paths = own["skills"]["paths"].as_array().cloned().unwrap_or_default();
            paths.push(json!(copy_out(&program.env, &skills)?.join("skills").to_string_lossy()));
            settings["skills"] = json!({ "paths": paths });
        }
        config::add(&mut program.env, settings).map(|()| Vec::new())
    }
}
