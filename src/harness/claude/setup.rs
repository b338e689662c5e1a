//! Claude Code's skills and commands. It takes others' as a plugin.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::{Claude, instructions, lending, settings, storage};
use crate::harness::setup::keys;
use crate::harness::skills::{copy_out, markdown_in, skills_in};
use crate::harness::{Inventory, Loan, Program, Setup, options, project_folders};
use crate::platform::environment::Environment;
use crate::platform::private;

impl Setup for Claude {
    fn inventory(&self, program: &Program) -> Inventory {
        let (home, project) = (storage::home(&program.env), project_folders(&program.env.cwd));
        let layers = settings::Layers::of(&program.env, &program.args);
        let mut found = Inventory {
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
        if instructions::is_bare(program) {
            return Ok(Vec::new());
        }
        if !loan.skills.is_empty() {
            let plugin = copy_out(&program.env, &loan.skills)?;
            let manifest = json!({ "name": "lent" }).to_string();
            private::replace(&plugin.join(".claude-plugin/plugin.json"), &manifest)?;
            options::add(&mut program.args, "--plugin-dir", &plugin.to_string_lossy());
        }
        lending::prepare(program, loan)
    }

    fn remind(&self, _env: &Environment, file: &Path, input: &[u8]) -> Result<String> {
        lending::answer_hook(file, input)
    }
}
