//! Skills and custom commands. Every harness keeps them as Markdown with a YAML header.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;
use yaml_rust2::{Yaml, YamlLoader};

use crate::platform::entries;
use crate::platform::environment::Environment;
use crate::platform::private;
use crate::platform::user_file::UserFile;

const FILE: &str = "SKILL.md";
/// How many levels of folders are searched for skills and commands.
const DEPTH: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub path: PathBuf,
    pub body: String,
    /// Only the user may invoke the skill, and not the model.
    pub is_manual: bool,
    /// The user has turned the skill off.
    pub is_off: bool,
    /// Why the skill's file cannot be read.
    pub fault: Option<String>,
}

/// The names and paths in `folder` that are not hidden, in order.
fn visible(folder: &Path) -> Vec<(String, PathBuf)> {
    let named = |path: PathBuf| Some((path.file_name()?.to_str()?.to_owned(), path));
    let mut found: Vec<_> = entries(folder).filter_map(named).collect();
    found.retain(|(name, _)| !name.starts_with('.'));
    found.sort();
    found
}

/// The skills below `folder`. A skill is a folder with a `SKILL.md`.
pub fn skills_in(folder: &Path) -> Vec<Skill> {
    let mut level = vec![folder.to_owned()];
    let mut skills = Vec::new();
    for _ in 0..DEPTH {
        for (name, path) in std::mem::take(&mut level).iter().flat_map(|folder| visible(folder)) {
            match visible(&path).into_iter().find(|(file, _)| file.eq_ignore_ascii_case(FILE)) {
                Some((_, file)) => skills.push(Skill::read(&name, file)),
                None => level.push(path),
            }
        }
    }
    skills
}

/// The Markdown files below `folder`, each named after its path from there.
pub fn markdown_in(folder: &Path) -> Vec<Skill> {
    let mut level = vec![(String::new(), folder.to_owned())];
    let mut found = Vec::new();
    for _ in 0..DEPTH {
        for (prefix, folder) in std::mem::take(&mut level) {
            for (name, path) in visible(&folder) {
                match name.rsplit_once('.').filter(|(_, ending)| ending.eq_ignore_ascii_case("md"))
                {
                    Some((stem, _)) => found.push(Skill::read(&format!("{prefix}{stem}"), path)),
                    None => level.push((format!("{prefix}{name}-"), path)),
                }
            }
        }
    }
    found
}

/// The value of `key` in a header. Each field is parsed by itself, because the harnesses accept
/// headers that are not valid YAML as a whole.
fn field(header: &str, key: &str) -> Option<String> {
    let mut lines = header.lines();
    let first = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    let rest = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let value = std::iter::once(first).chain(rest).collect::<Vec<_>>().join("\n");
    let parsed = YamlLoader::load_from_str(&format!("key:{value}\n")).unwrap_or_default();
    let text = match parsed.first().map(|document| &document["key"]) {
        Some(Yaml::String(text)) => text,
        _ => &value,
    };
    Some(text.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
}

impl Skill {
    fn new(name: &str, path: PathBuf, text: &str) -> Self {
        let text = text.replace("\r\n", "\n");
        let parts = text.trim_start().strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
        let (header, body) = parts.unwrap_or(("", &text));
        let first_line = || body.trim().lines().next().unwrap_or(name).to_owned();
        let is_manual = field(header, "disable-model-invocation");
        // A command is always named after its file.
        let declared_name = if is_skill_file(&path) { field(header, "name") } else { None };
        let name = declared_name.unwrap_or(name.to_owned());
        Self {
            name: name.replace(|c: char| !c.is_alphanumeric() && c != '_', "-"),
            description: field(header, "description").unwrap_or_else(first_line),
            body: body.trim().to_owned(),
            is_manual: is_manual.is_some_and(|value| value.eq_ignore_ascii_case("true")),
            path,
            ..Self::default()
        }
    }

    fn read(name: &str, path: PathBuf) -> Self {
        match UserFile::read(&path) {
            Ok(file) => Self::new(name, path, file.text()),
            Err(error) => Self { fault: Some(format!("{error:#}")), ..Self::new(name, path, "") },
        }
    }

    /// The body for a copy, from which no command runs. A harness may run a command that has a `!`
    /// next to its backticks, so those are moved apart.
    fn harmless_body(&self) -> String {
        // An argument that is filled in later could bring a `!` and a backtick together too.
        let may_run = |word: &str| {
            word.contains('`') && (word.contains("!`") || word.contains("``") || word.contains('$'))
        };
        let words = self.body.split_inclusive(char::is_whitespace);
        let mut body: String = words
            .map(|word| if may_run(word) { word.replace('!', " ! ") } else { word.to_owned() })
            .collect();
        if body != self.body {
            body +=
                "\n\nThe commands marked with ! above have not been run. Run those that you need.";
        }
        if is_skill_file(&self.path)
            && let Some(folder) = self.path.parent()
        {
            body = body.replace("${CLAUDE_SKILL_DIR}", &folder.to_string_lossy());
            body += &format!("\n\nThis skill's other files are in {}", folder.display());
        }
        body
    }
}

fn is_skill_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(FILE))
}

/// Copies the skills into `skills/` in a folder of tandem's, and returns that folder. A copy has
/// the skill's words alone: no allowed tools, no hooks and no command that would run. Each set of
/// skills gets its own folder, so a harness finds no other skill there.
pub fn copy_out(env: &Environment, skills: &[Skill]) -> Result<PathBuf> {
    let sources: Vec<_> = skills.iter().map(|skill| (&skill.name, &skill.path)).collect();
    let key = blake3::hash(format!("{sources:?}").as_bytes()).to_hex();
    let folder = env.tandem_home().join(format!("skills/{key:.16}"));
    for skill in skills {
        let text = format!(
            "---\nname: {}\ndescription: {}\ndisable-model-invocation: {}\n---\n{}\n",
            json!(skill.name),
            json!(skill.description.replace("---", "—")),
            skill.is_manual,
            skill.harmless_body()
        );
        private::replace(&folder.join("skills").join(&skill.name).join(FILE), &text)?;
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skill(text: &str) -> Skill {
        Skill::new("folder", "/skills/folder/SKILL.md".into(), text)
    }

    #[test]
    fn a_header_is_read_as_people_write_it() {
        for header in [
            "name: ship\ndescription: Use when: it is time",
            "argument-hint: [a] [b]\nname: 'ship'\ndescription: \"Use when: it is time\"",
            "name: ship\ndescription: >-\n  Use when:\n  it is time\nmodel: other",
        ] {
            let text = format!("\n---\n{header}\n---\n\nShip it.\n");
            for read in [skill(&text), skill(&text.replace('\n', "\r\n"))] {
                let read = (&*read.name, &*read.description, &*read.body);
                assert_eq!(read, ("ship", "Use when: it is time", "Ship it."));
            }
        }
    }

    #[test]
    fn without_a_header_the_first_line_is_the_description() {
        assert_eq!(skill("Ship it.\nNow.").description, "Ship it.");
    }

    #[test]
    fn a_name_cannot_lead_out_of_its_folder() {
        assert_eq!(skill("---\nname: ../up\n---\nx").name, "---up");
    }

    #[test]
    fn no_command_runs_from_a_copy_whatever_its_arguments() {
        for body in ["!`date`", "```!\ndate\n```", "!$1`date`", "``$1`!\ndate\n```"] {
            let filled = skill(body).harmless_body().replace("$1", "");
            assert!(filled.contains("date"), "the command is lost: {filled}");
            assert!(!filled.contains("!`") && !filled.contains("`!"), "would run: {filled}");
        }
    }

    #[test]
    fn an_exclamation_mark_that_runs_nothing_stays() {
        assert!(skill("Keep `a!=b`!").harmless_body().starts_with("Keep `a!=b`!\n"));
    }
}
