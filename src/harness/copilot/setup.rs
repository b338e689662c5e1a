//! Copilot's skills, and how it borrows: skills as a plugin, and instructions from one more folder.

use anyhow::Result;
use serde_json::json;

use super::instructions::FOLDERS;
use super::{Copilot, storage};
use crate::harness::setup::{keys, read_json};
use crate::harness::skills::{copy_out, markdown_in, skills_in};
use crate::harness::{Inventory, Loan, Program, Setup, entries, options, project_folders};
use crate::platform::private;

impl Setup for Copilot {
    fn inventory(&self, program: &Program) -> Inventory {
        let (env, home) = (&program.env, storage::home(&program.env));
        let mut found = Inventory::default();
        let project = project_folders(&env.cwd);
        for folder in project.iter().map(|it| it.join(".github")).chain([home]) {
            found.skills.extend(skills_in(&folder.join("skills")));
            found
                .subagents
                .extend(markdown_in(&folder.join("agents")).into_iter().map(|it| it.name));
            found.hooks.extend(
                entries(folder.join("hooks")).flat_map(|it| keys(&read_json(&it)["hooks"])),
            );
        }
        for folder in &project {
            found.skills.extend(
                [".agents/skills", ".claude/skills"]
                    .iter()
                    .flat_map(|it| skills_in(&folder.join(it))),
            );
            found.project_servers.extend(keys(&read_json(&folder.join(".mcp.json"))["mcpServers"]));
        }
        found.skills.extend(skills_in(&env.home.join(".agents/skills")));
        found
    }

    fn borrow(&self, program: &mut Program, loan: &Loan) -> Result<Vec<String>> {
        if !loan.skills.is_empty() {
            let plugin = copy_out(&program.env, &loan.skills)?;
            private::replace(
                &plugin.join(".claude-plugin/plugin.json"),
                &json!({ "name": "lent" }).to_string(),
            )?;
            options::add(&mut program.args, "--plugin-dir", &plugin.to_string_lossy());
        }
        if loan.write_passages("lent.instructions.md")?.is_some() {
            let own = program.env.get(FOLDERS).map(|own| format!("{},", own.display()));
            program.env.save(FOLDERS);
            program
                .env
                .set(FOLDERS, format!("{}{}", own.unwrap_or_default(), loan.folder.display()));
        }
        Ok(Vec::new())
    }
}
