//! Codex's skills and user-wide instructions.
//!
//! No option gives its interface another folder of skills, so others' are listed for its model in
//! `developer_instructions`. Codex sends those only as a thread starts, and after a compaction.

use std::path::Path;

use anyhow::{Result, ensure};
use toml_edit::{Item, Value};

use super::config::{self, Layer};
use super::{Codex, app_server, modes, storage};
use crate::conversation::{Key, headline};
use crate::harness::jsonl::for_each_batch;
use crate::harness::setup::{first_with_text, keys};
use crate::harness::skills::{markdown_in, skills_in};
use crate::harness::{Inventory, Loan, Native, Program, Setup, Skill, options, project_folders};
use crate::platform::user_file::{self, UserFile};

const KEY: &str = "developer_instructions";
/// With a hash of the text after it, which no escaping changes.
const OPENING: &str = "<lent_instructions version=";
/// Linux takes no longer argument than 128 KiB.
const LONGEST: usize = 120_000;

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
            instructions: first_with_text(
                ["AGENTS.override.md", "AGENTS.md"].map(|it| home.join(it)),
            ),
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
        let mut lent = String::new();
        for path in &loan.instructions {
            let text = UserFile::read(path)?.text().trim().to_owned();
            lent += &format!("The user's instructions, from {}:\n{text}\n\n", path.display());
        }
        if !loan.skills.is_empty() {
            lent += "The user has these skills too. When a task fits one, or they name one as \
                     $NAME or /NAME, read its file and follow it. $ARGUMENTS there stands for their \
                     words after the name, and !`COMMAND` for a command that you may run.\n";
        }
        for Skill { name, description, path, is_manual, .. } in &loan.skills {
            let when =
                if *is_manual { "Only when named.".to_owned() } else { headline(description, 300) };
            lent += &format!("- {name}: {when} (file: {})\n", path.display());
        }
        let own = config::effective(program, KEY)?;
        let own = own.as_ref().and_then(Value::as_str).map(|own| format!("{own}\n\n"));
        let text = format!(
            "{}{OPENING}{}>\nThis replaces any earlier version.\n{lent}</lent_instructions>",
            own.unwrap_or_default(),
            Key::of(&lent)
        );
        let setting = format!("{KEY}={}", Value::from(text));
        ensure!(setting.len() < LONGEST, "they take more than {} KB; shorten them", LONGEST / 1000);
        options::add(&mut program.args, "-c", &setting);
        Ok(Vec::new())
    }
}

/// Gives what is lent to a thread that has started without it, or with another version.
pub fn bring_up_to_date(program: &Program, native: &Native) -> Result<()> {
    let given = config::overridden(program, KEY)?;
    let given = given.as_ref().and_then(Value::as_str).unwrap_or_default();
    let Some(lent) = given.find(OPENING).map(|start| &given[start..]) else { return Ok(()) };
    let version = |text: &str| Some(text.split_once(OPENING)?.1.split_once('>')?.0.to_owned());
    // None while Codex has yet to send its instructions.
    let mut is_current = None;
    let mut is_in_turn = false;
    let bases = storage::bases(&storage::home(&program.env), &native.path)?;
    for path in bases.iter().map(|base| &base.path).chain([&native.path]) {
        for_each_batch(path, |lines| {
            for text in lines.iter().map(|line| &*line.text) {
                // Inside a JSON string the quotes would be escaped, so no one's words can match.
                is_current.take_if(|_| text.contains(r#""type":"compacted""#));
                if let Some(sent) = version(text).filter(|_| text.contains(r#""role":"developer""#))
                {
                    is_current = Some(Some(sent) == version(lent));
                } else if text.contains(r#""type":"turn_context""#) {
                    // An older version sends them all again with its own first turn.
                    is_current = is_current
                        .or((is_in_turn || modes::keeps_settings(program)).then_some(false));
                }
                is_in_turn |= text.contains(r#""type":"task_started""#);
                is_in_turn &= !text.contains(r#""type":"task_complete""#);
            }
            true
        })?;
    }
    if is_current == Some(false) { app_server::instruct(program, &native.id, lent) } else { Ok(()) }
}
