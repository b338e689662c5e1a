//! CLAUDE.md, and how Claude Code gets an AGENTS.md that it would not read.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use semver::Version;

use super::{Claude, storage};
use crate::harness::markdown;
use crate::harness::{ForeignFile, Instructions, Program, options};
use crate::platform::environment::Environment;
use crate::platform::private;
use crate::platform::user_file;

const APPEND: &str = "--append-system-prompt";
const APPEND_FILE: &str = "--append-system-prompt-file";
const SNAPSHOT: &str = "--system-prompt-snapshot";

const LAST_KNOWN_WITHOUT_SNAPSHOT: Version = Version::new(2, 1, 220);
const FIRST_TO_READ_AGENTS_MD: Version = Version::new(2, 1, 277);
const FIRST_KNOWN_WITH_SNAPSHOT: Version = Version::new(2, 1, 358);

impl Instructions for Claude {
    fn names(&self) -> &'static [&'static str] {
        &["CLAUDE.md", ".claude/CLAUDE.md"]
    }

    fn imports(&self, file: &Path) -> Vec<PathBuf> {
        let text = fs::read_to_string(file).unwrap_or_default();
        let text = text.trim_start_matches('\u{feff}');
        markdown::find_in_prose(text, "@")
            .into_iter()
            .filter(|&at| text[..at].chars().next_back().is_none_or(char::is_whitespace))
            .filter_map(|at| text[at + 1..].split(char::is_whitespace).next())
            .filter_map(|name| Some(file.parent()?.join(name)))
            .filter(|path| path.is_file())
            .collect()
    }

    fn supply(&self, program: &mut Program, files: &[ForeignFile]) -> Result<Vec<String>> {
        let version = program.version.clone().unwrap_or(LAST_KNOWN_WITHOUT_SNAPSHOT);
        let reads_agents_md = version >= FIRST_TO_READ_AGENTS_MD && !has_own_file(&program.env);
        let unread: Vec<PathBuf> = files
            .iter()
            .filter(|file| !(reads_agents_md && file.name == "AGENTS.md"))
            .map(ForeignFile::path)
            .collect();
        append(program, "The project's instructions", &unread)
    }
}

pub fn wants_none(program: &Program) -> bool {
    options::find(&program.args, &["--bare", "--safe-mode"]).is_some()
}

/// Adds the files to the system prompt, and warns if a resumed session may not get them.
pub fn append(program: &mut Program, heading: &str, files: &[PathBuf]) -> Result<Vec<String>> {
    let version = program.version.clone().unwrap_or(LAST_KNOWN_WITHOUT_SNAPSHOT);
    let Some(first) = files.first().filter(|_| !wants_none(program)) else { return Ok(Vec::new()) };
    program.args = with_appended(program, heading, files)?;

    // A snapshot would keep the system prompt of the session's first request.
    let chosen = options::values(&program.args, &[SNAPSHOT]).pop();
    let is_current = match chosen {
        Some(choice) => choice == "off",
        None if version >= FIRST_KNOWN_WITH_SNAPSHOT => {
            options::add(&mut program.args, SNAPSHOT, "off");
            true
        }
        None => version <= LAST_KNOWN_WITHOUT_SNAPSHOT,
    };
    let warning = format!(
        "claude {version} may not get {} in a resumed session; a CLAUDE.md that imports it with \
         `@` makes sure",
        first.display()
    );
    Ok(if is_current { Vec::new() } else { vec![warning] })
}

/// Any of these, even above the repository, makes Claude ignore every AGENTS.md.
fn has_own_file(env: &Environment) -> bool {
    let global = storage::home(env).join("CLAUDE.md");
    let names = || Claude.names().iter().chain(&["CLAUDE.local.md"]);
    let mut paths = env.cwd.ancestors().flat_map(|at| names().map(|name| at.join(name)));
    paths.any(|path| path.is_file() && !user_file::is_same(&path, &global))
}

/// Claude takes only one addition to its system prompt, so the user's own joins the files.
fn with_appended(program: &Program, heading: &str, files: &[PathBuf]) -> Result<Vec<String>> {
    let read = |path: &Path| {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        anyhow::Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    };
    let mut args = program.args.clone();
    let own_file = options::values(&args, &[APPEND_FILE]).pop();
    let own_text = options::values(&args, &[APPEND]).pop();
    // Launches that differ get a file each, and repeated ones leave no pile behind.
    let key = blake3::hash(format!("{files:?} {own_file:?} {own_text:?}").as_bytes()).to_hex();
    let mut parts = Vec::new();
    parts.extend(own_file.map(|path| read(&program.env.cwd.join(path))).transpose()?);
    parts.extend(own_text);
    for path in files {
        parts.push(format!("{heading}, from {}:", path.display()));
        parts.push(read(path)?);
    }
    let path = program.env.tandem_home().join(format!("instructions/{key:.16}.md"));
    private::replace(&path, &parts.join("\n\n"))?;
    options::substitute(&mut args, &[APPEND, APPEND_FILE], APPEND_FILE, &path.to_string_lossy());
    Ok(args)
}
