//! pi's skills and prompt templates.

use anyhow::Result;

use super::{Pi, storage};
use crate::harness::setup::{keys, read_json};
use crate::harness::skills::{copy_out, markdown_in, skills_in};
use crate::harness::{Inventory, Loan, Program, Setup, Skill, entries, options, project_folders};

impl Setup for Pi {
    fn inventory(&self, program: &Program) -> Inventory {
        let (env, home) = (&program.env, storage::home(&program.env));
        let mut found = Inventory {
            project_servers: keys(&read_json(&env.cwd.join(".pi/mcp.json"))["mcpServers"]),
            ..Inventory::default()
        };
        for folder in [env.cwd.join(".pi"), home] {
            found.skills.extend(skills_in(&folder.join("skills")));
            let templates = markdown_in(&folder.join("prompts")).into_iter();
            found.skills.extend(templates.map(|it| Skill { is_manual: true, ..it }));
            let extensions = entries(folder.join("extensions"));
            found
                .hooks
                .extend(extensions.filter_map(|it| Some(it.file_name()?.to_str()?.to_owned())));
        }
        let holders = project_folders(&env.cwd).into_iter().chain([&*env.home]);
        found.skills.extend(holders.flat_map(|holder| skills_in(&holder.join(".agents/skills"))));
        found
    }

    fn borrow(&self, program: &mut Program, loan: &Loan) -> Result<Vec<String>> {
        if !loan.skills.is_empty()
            && options::find(&program.args, &["-ns", "--no-skills"]).is_none()
        {
            let folder = copy_out(&program.env, &loan.skills)?.join("skills");
            options::add(&mut program.args, "--skill", &folder.to_string_lossy());
        }
        program.lent_file = Some(loan.store_passages(&[])?);
        Ok(Vec::new())
    }
}
