//! Claude Code's skills, commands and user-wide instructions. It takes others' as a plugin.

use anyhow::Result;
use serde_json::json;

use super::{Claude, instructions, settings, storage};
use crate::harness::setup::{first_with_text, keys};
use crate::harness::skills::{copy_out, markdown_in, skills_in};
use crate::harness::{Inventory, Loan, Program, Setup, options, project_folders};
use crate::platform::private;

impl Setup for Claude {
    fn inventory(&self, program: &Program) -> Inventory {
        let (home, project) = (storage::home(&program.env), project_folders(&program.env.cwd));
        let layers = settings::Layers::of(&program.env, &program.args);
        let mut found = Inventory {
            instructions: first_with_text([home.join("CLAUDE.md")]),
            hooks: layers.iter().flat_map(|layer| keys(&layer["hooks"])).collect(),
            ..Inventory::default()
        };
        for folder in [home].into_iter().chain(project.iter().rev().map(|it| it.join(".claude"))) {
            found.skills.extend(skills_in(&folder.join("skills")));
            found.skills.extend(markdown_in(&folder.join("commands")));
            found
                .subagents
                .extend(markdown_in(&folder.join("agents")).into_iter().map(|it| it.name));
        }
        for skill in &mut found.skills {
            let set = layers.iter().find_map(|layer| layer["skillOverrides"][&skill.name].as_str());
            skill.is_off = set == Some("off");
            skill.is_manual |= set == Some("user-invocable-only");
        }
        let shared = project.iter().filter_map(|folder| settings::read(&folder.join(".mcp.json")));
        let global = settings::read(&settings::global_file(&program.env)).unwrap_or_default();
        let own = project.iter().map(|it| global["projects"][&*it.to_string_lossy()].clone());
        found.project_servers = shared.chain(own).flat_map(|it| keys(&it["mcpServers"])).collect();
        found
    }

    fn borrow(&self, program: &mut Program, loan: &Loan) -> Result<Vec<String>> {
        if instructions::wants_none(program) {
            return Ok(Vec::new());
        }
        if !loan.skills.is_empty() {
            let plugin = copy_out(&program.env, &loan.skills)?;
            let manifest = json!({ "name": "lent" }).to_string();
            private::replace(&plugin.join(".claude-plugin/plugin.json"), &manifest)?;
            options::add(&mut program.args, "--plugin-dir", &plugin.to_string_lossy());
        }
        instructions::append(program, "The user's instructions", &loan.instructions)
    }
}
