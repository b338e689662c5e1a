//! Codex's deny rules. Its sandbox enforces the others' rules on files, through a permission profile
//! that extends the permissions which the launch would have had. No option adds a rule on commands.

mod base;
mod editor;
mod own;
mod saved;
mod search;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use toml_edit::InlineTable;

use super::modes::{READ_ONLY, SANDBOX};
use super::{Codex, config, storage};
use crate::harness::{
    Denied, Enforcement, Instructions, Paths, Program, Prohibition, Prohibitions, RuleFile, Start,
    options,
};
use crate::platform::resolved;
use base::Base;
pub use editor::{Pinned, is_read_only_mode, pin};
pub use saved::finish_cleanups;

const PROFILE: &str = "others-deny-rules";
/// Ends the name of each profile by which tandem gives an editor's thread the user's own settings.
const AS_CONFIGURED: &str = "-as-configured";
/// Each entry is a mount for every command, and all have to fit into one argument.
const MOST_ENTRIES: usize = 400;

impl Prohibitions for Codex {
    fn read(&self, program: &Program) -> Vec<Prohibition> {
        own::rules(program)
    }

    fn enforce<'a>(
        &self,
        program: &mut Program,
        rules: &[&'a Prohibition],
        start: Start,
    ) -> Result<Enforcement<'a>> {
        let mut enforcement = Enforcement::default();
        let base = match Base::of(program, start)? {
            Ok(base) => base,
            Err(obstacle) => {
                enforcement.unenforced = rules.to_vec();
                if rules.iter().any(|rule| paths_of(rule).is_some()) {
                    enforcement.caveat = Some(obstacle);
                }
                return Ok(enforcement);
            }
        };
        let mut entries = Entries::default();
        let searched = Vec::from_iter(rules.iter().filter_map(|rule| paths_of(rule)));
        let found = search::existing(&searched, &program.env.cwd);
        for &rule in rules {
            let matches = found.iter().find(|it| Some(it.paths) == paths_of(rule));
            let is_enforced = match (&rule.denied, matches) {
                (Denied::Reading(_), Some(matches)) => entries.add(program, matches, Limit::Deny),
                (Denied::Editing(_), Some(matches)) => match base {
                    Base::ReadOnly => true,
                    Base::Workspace(_) => entries.add(program, matches, Limit::Read),
                    // The user's profile may hide the path, and an entry would let it be read.
                    Base::Users(_) => false,
                },
                _ => false,
            };
            if !is_enforced {
                enforcement.unenforced.push(rule);
            }
        }
        if entries.0.is_empty() {
            return Ok(enforcement);
        }
        let denies_reading = entries.0.iter().any(|entry| entry.limit == Limit::Deny);
        if denies_reading && !lets_approved_commands_out(program) {
            enforcement.caveat = Some(
                "hides the files that your deny rules name, and this version then keeps even an \
                 approved command in its sandbox",
            );
        }
        select(program, base.extended(entries.table()))?;
        Ok(enforcement)
    }

    fn match_first_account(&self, program: &mut Program, first: &Program) {
        let first_base = Base::chosen(first, None).ok().flatten();
        if matches!(first_base, Some(Ok(Base::ReadOnly)))
            && matches!(Base::chosen(program, None), Ok(None))
        {
            options::add(&mut program.args, "-c", &format!("sandbox_mode=\"{READ_ONLY}\""));
        }
        if approval_policy(first).as_deref() == Some("untrusted")
            && approval_policy(program).is_none()
        {
            options::add(&mut program.args, "-c", "approval_policy=\"untrusted\"");
        }
    }
}

fn approval_policy(program: &Program) -> Option<String> {
    let given = options::values(&program.args, &["-a", "--ask-for-approval"]).pop();
    let configured = config::effective(program, "approval_policy").ok().flatten();
    given.or(configured.map(|it| it.as_str().unwrap_or("granular").to_owned()))
}

fn lets_approved_commands_out(program: &Program) -> bool {
    program.version.as_ref().is_some_and(|version| (version.major, version.minor) >= (0, 177))
}

fn paths_of(rule: &Prohibition) -> Option<&Paths> {
    match &rule.denied {
        Denied::Reading(paths) | Denied::Editing(paths) => Some(paths),
        Denied::Command(_) | Denied::Other { .. } => None,
    }
}

/// Has the launch use `profile`. A sandbox that the arguments name would outrank it.
fn select(program: &mut Program, profile: InlineTable) -> Result<()> {
    program.cleanup = Some(Arc::new(saved::Cleanup::from_now(&program.env)?));
    let args = &mut program.args;
    options::remove_switches(args, &["--full-auto"]);
    options::substitute(args, &SANDBOX, "-c", &format!("permissions.{PROFILE}={profile}"));
    options::add(args, "-c", &format!("default_permissions=\"{PROFILE}\""));
    Ok(())
}

/// The most that a command may do with a path. The strictest is last.
#[derive(Clone, Copy, PartialEq, PartialOrd, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
enum Limit {
    Read,
    Deny,
}

struct Entry {
    path: PathBuf,
    limit: Limit,
}

#[derive(Default)]
struct Entries(Vec<Entry>);

impl Entries {
    /// Adds what it can, and says whether that was all.
    fn add(&mut self, program: &Program, matches: &search::Matches, limit: Limit) -> bool {
        let mut is_complete = matches.is_complete;
        let instructions = Codex.loaded(program);
        for path in &matches.existing {
            if self.0.len() < MOST_ENTRIES && can_limit(program, &instructions, path, limit) {
                self.0.push(Entry { path: path.clone(), limit });
            } else {
                is_complete = false;
            }
        }
        is_complete
    }

    /// The entry with the longest path wins, so none may be inside one that is as strict.
    fn table(&self) -> InlineTable {
        let mut table = InlineTable::new();
        for entry in &self.0 {
            let covers = |other: &Entry| match other.path == entry.path {
                true => other.limit > entry.limit,
                false => other.limit >= entry.limit && entry.path.starts_with(&other.path),
            };
            if !self.0.iter().any(covers) {
                table.insert(entry.path.to_string_lossy(), <&str>::from(entry.limit).into());
            }
        }
        table
    }
}

fn can_limit(program: &Program, instructions: &[RuleFile], path: &Path, limit: Limit) -> bool {
    // Codex would take a path with these characters for a glob.
    let is_literal = path.to_str().is_some_and(|text| !text.contains(['*', '?', '[', ']']));
    let holds = |inner: &Path| resolved(inner).starts_with(path);
    // The sandbox starts every command through Codex's own program, and a link to it in its home.
    let holds_codex = holds(&program.path) || holds(&storage::home(&program.env));
    // Codex reads its instructions through the sandbox too, and does not start without them.
    let holds_instructions = instructions.iter().any(|file| holds(&file.path));
    let hides_codex = limit == Limit::Deny && (holds_codex || holds_instructions);
    // The workspace's own entry would win over that of a folder around it.
    is_literal && !holds(&program.env.cwd) && !hides_codex
}

#[cfg(test)]
mod tests;
