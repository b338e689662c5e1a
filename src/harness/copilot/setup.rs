//! Copilot's instructions and skills. It takes others' skills as a plugin.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{Copilot, storage};
use crate::conversation::Key;
use crate::harness::setup::{first_with_text, keys, read_json};
use crate::harness::skills::{copy_out, markdown_in, skills_in};
use crate::harness::{
    ForeignFile, Instructions, Inventory, Loan, Program, Setup, entries, options, project_folders,
};
use crate::platform::private;

const FOLDERS: &str = "COPILOT_CUSTOM_INSTRUCTIONS_DIRS";

impl Instructions for Copilot {
    fn names(&self) -> &'static [&'static str] {
        &["AGENTS.md", "CLAUDE.md", ".github/copilot-instructions.md"]
    }

    fn supply(&self, program: &mut Program, files: &[ForeignFile]) -> Result<Vec<String>> {
        lend(program, &Vec::from_iter(files.iter().map(ForeignFile::path))).map(|()| Vec::new())
    }
}

/// It reads more instructions only from a folder, and under names of one form.
fn lend(program: &mut Program, files: &[PathBuf]) -> Result<()> {
    for file in files {
        let folder = program
            .env
            .tandem_home()
            .join(format!("instructions/copilot-{}", Key::of(file.as_os_str().as_encoded_bytes())));
        let text = std::fs::read(file)?;
        let copy =
            format!("This is a copy of {}.\n\n{}", file.display(), String::from_utf8_lossy(&text));
        private::replace(&folder.join("lent.instructions.md"), &copy)?;
        let own = program.env.get(FOLDERS).map(|own| format!("{},", own.display()));
        program.env.save(FOLDERS);
        program.env.set(FOLDERS, format!("{}{}", own.unwrap_or_default(), folder.display()));
    }
    Ok(())
}

impl Setup for Copilot {
    fn inventory(&self, program: &Program) -> Inventory {
        let (env, home) = (&program.env, storage::home(&program.env));
        let instructions = first_with_text([home.join("copilot-instructions.md")]);
        let mut found = Inventory { instructions, ..Inventory::default() };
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
        lend(program, &loan.instructions).map(|()| Vec::new())
    }
}
