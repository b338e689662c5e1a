//! Codex's skills and custom prompts.

use std::path::Path;

use anyhow::Result;
use toml_edit::{Item, Value};

use super::config::{self, Layer};
use super::{Codex, lending, storage};
use crate::harness::setup::keys;
use crate::harness::skills::{markdown_in, skills_in};
use crate::harness::{Inventory, Loan, Program, Setup, Skill, project_folders};
use crate::platform::environment::Environment;
use crate::platform::user_file::{self, UserFile};

fn table_keys(layer: &Layer, name: &str) -> Vec<String> {
    let table = layer.get(name).and_then(Item::as_table_like);
    table.into_iter().flat_map(|table| table.iter().map(|(key, _)| key.to_owned())).collect()
}

fn is_off(layers: &[Layer], skill: &Skill) -> bool {
    let rules = layers
        .iter()
        .filter_map(|layer| layer.get("skills")?.get("config")?.clone().into_value().ok());
    let mut rules = rules.flat_map(|rules| rules.as_array().cloned().unwrap_or_default());
    rules.any(|rule| {
        let field = |name| rule.as_inline_table()?.get(name);
        let text = |name| field(name).and_then(Value::as_str);
        let is_it = text("name") == Some(&skill.name)
            || text("path").is_some_and(|path| user_file::is_same(Path::new(path), &skill.path));
        is_it && field("enabled").and_then(Value::as_bool) == Some(false)
    })
}

impl Setup for Codex {
    fn inventory(&self, program: &Program) -> Inventory {
        let (env, home) = (&program.env, storage::home(&program.env));
        // Codex itself reports a file that it cannot read.
        let layers = config::layers(program).unwrap_or_default();
        let of_project = config::project_layers(program).unwrap_or_default();
        let mut found = Inventory {
            hooks: layers.iter().flat_map(|layer| table_keys(layer, "hooks")).collect(),
            project_servers: of_project
                .iter()
                .flat_map(|it| table_keys(it, "mcp_servers"))
                .collect(),
            ..Inventory::default()
        };
        found.hooks.retain(|event| event != "state");
        let project = project_folders(&env.cwd).into_iter().rev();
        let project = project.flat_map(|folder| [folder.join(".agents"), folder.join(".codex")]);
        for folder in project.chain([env.home.join(".agents"), home.clone()]) {
            found.skills.extend(skills_in(&folder.join("skills")));
            let hooks = UserFile::read(&folder.join("hooks.json")).ok();
            let hooks = hooks.and_then(|file| serde_json::from_str(file.text()).ok());
            found.hooks.extend(hooks.iter().flat_map(|it: &serde_json::Value| keys(&it["hooks"])));
            let agents = crate::platform::entries(folder.join("agents"));
            found
                .subagents
                .extend(agents.filter_map(|it| Some(it.file_stem()?.to_str()?.to_owned())));
        }
        let prompts = markdown_in(&home.join("prompts")).into_iter();
        found.skills.extend(prompts.map(|prompt| Skill { is_manual: true, ..prompt }));
        for skill in &mut found.skills {
            skill.is_off = is_off(&layers, skill);
            let policy = UserFile::read(&skill.path.with_file_name("agents/openai.yaml"));
            skill.is_manual |=
                policy.is_ok_and(|it| it.text().contains("allow_implicit_invocation: false"));
        }
        found
    }

    fn makes_commands(&self) -> bool {
        false
    }

    fn borrow(&self, program: &mut Program, loan: &Loan) -> Result<Vec<String>> {
        lending::prepare(program, loan)
    }

    fn remind(&self, env: &Environment, file: &Path, input: &[u8]) -> Result<String> {
        lending::answer_hook(env, file, input)
    }
}
