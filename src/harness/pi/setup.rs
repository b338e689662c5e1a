//! pi's instructions, skills and prompt templates.

use std::path::PathBuf;

use anyhow::Result;

use super::{Pi, storage};
use crate::harness::setup::{first_with_text, keys, read_json};
use crate::harness::skills::{copy_out, markdown_in, skills_in};
use crate::harness::{ForeignFile, Instructions, Inventory, Loan, Program, Setup, Skill};
use crate::harness::{entries, options, project_folders};

const NAMES: [&str; 3] = ["AGENTS.md", "AGENTS.override.md", "CLAUDE.md"];
const APPEND: &str = "--append-system-prompt";

impl Instructions for Pi {
    fn names(&self) -> &'static [&'static str] {
        &NAMES
    }

    fn supply(&self, program: &mut Program, files: &[ForeignFile]) -> Result<Vec<String>> {
        append(program, files.iter().map(ForeignFile::path).collect());
        Ok(Vec::new())
    }
}

fn append(program: &mut Program, mut files: Vec<PathBuf>) {
    if files.is_empty() || options::find(&program.args, &["-nc", "--no-context-files"]).is_some() {
        return;
    }
    // The option takes the place of this file.
    if options::find(&program.args, &[APPEND]).is_none() {
        files.splice(..0, first_with_text([storage::home(&program.env).join("APPEND_SYSTEM.md")]));
    }
    files.iter().for_each(|file| options::add(&mut program.args, APPEND, &file.to_string_lossy()));
}

impl Setup for Pi {
    fn inventory(&self, program: &Program) -> Inventory {
        let (env, home) = (&program.env, storage::home(&program.env));
        let mut found = Inventory {
            instructions: first_with_text(NAMES.map(|name| home.join(name))),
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
        append(program, loan.instructions.clone());
        Ok(Vec::new())
    }
}
