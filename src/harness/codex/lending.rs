//! How Codex gets the others' instructions and a list of their skills.
//!
//! Its only option for more instructions takes the text itself, and every user of the machine can
//! read a program's arguments. So the text goes into a private file, and before each launch into the
//! thread's history, over the app server's stdin. A compaction or `/new` drops the text while Codex
//! runs. Codex then sends its `developer_instructions` again, which tell the model to read the file.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{app_server, config, modes, storage};
use crate::conversation::{Key, headline};
use crate::harness::jsonl::{bounded_value, for_each_batch};
use crate::harness::{Loan, Native, Program, Skill, options};
use crate::platform::private;
use crate::platform::user_file::UserFile;

const DEVELOPER_INSTRUCTIONS: &str = "developer_instructions";
/// With a hash of the text after it, which no escaping changes.
const OPENING: &str = "<lent_instructions version=";

/// Writes the private file, and names it in the arguments.
pub fn prepare(program: &mut Program, loan: &Loan) -> Result<()> {
    let file = file_for(program, loan);
    let lent = describe(loan)?;
    let version = Key::of(&lent);
    let text = format!(
        "{OPENING}{version}>\nThis replaces any earlier version. A summary of this conversation \
         must say to read it again, in {}.\n{lent}</lent_instructions>",
        file.display()
    );
    private::replace(&file, &text)?;
    // The option would replace the user's own instructions, which must not be repeated in it.
    if config::effective(program, DEVELOPER_INSTRUCTIONS)?.is_none() {
        let pointer = toml_edit::Value::from(pointer_to(&file));
        options::add(&mut program.args, "-c", &format!("{DEVELOPER_INSTRUCTIONS}={pointer}"));
    }
    program.lent_file = Some(file);
    Ok(())
}

/// Loans from different files get a file each, and repeated launches leave no pile behind.
fn file_for(program: &Program, loan: &Loan) -> PathBuf {
    let skills = loan.skills.iter().map(|skill| &skill.path);
    let sources: Vec<_> = loan.instructions.iter().chain(skills).collect();
    let key = Key::of(format!("{sources:?}"));
    program.env.tandem_home().join(format!("instructions/codex-{key}.md"))
}

/// No option gives Codex's interface another folder of skills, so they are listed for its model.
fn describe(loan: &Loan) -> Result<String> {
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
    Ok(lent)
}

/// The decoder carries no element whose tag ends in `instructions` to another harness.
fn pointer_to(file: &Path) -> String {
    format!(
        "<pointer_to_instructions>\nThe user has more instructions and skills. Unless this \
         conversation holds a lent_instructions element, read {} before anything else, and follow \
         it.\n</pointer_to_instructions>",
        file.display()
    )
}

/// Adds what is lent to a thread whose history lacks it, or has another version.
pub fn bring_up_to_date(program: &Program, native: &Native) -> Result<()> {
    let Some(file) = &program.lent_file else { return Ok(()) };
    let lent = std::fs::read_to_string(file)?;
    if version_in_history(program, native)?.as_deref() == version_in(&lent) {
        return Ok(());
    }
    let mut server = program.clone();
    if !modes::keeps_settings(program) {
        // An older version may send the project's instructions now, and again with its next turn.
        options::add(&mut server.args, "-c", "project_doc_max_bytes=0");
    }
    app_server::instruct(&server, &native.id, &lent)
}

fn version_in(text: &str) -> Option<&str> {
    Some(text.split_once(OPENING)?.1.split_once('>')?.0)
}

fn version_in_history(program: &Program, native: &Native) -> Result<Option<String>> {
    let bases = storage::bases(&storage::home(&program.env), &native.path)?;
    let bases = bases.iter().map(|base| (&base.path, base.length));
    let mut history = History::default();
    for (path, length) in bases.chain([(&native.path, u64::MAX)]) {
        for_each_batch(path, |lines| {
            for line in lines.iter().filter(|line| line.offset < length) {
                history.read(&line.text);
            }
            true
        })?;
    }
    Ok(history.version)
}

/// What a rollout's lines so far leave the model of the lent text.
#[derive(Default)]
struct History {
    version: Option<String>,
    /// The turns that have started since the text was added.
    later_turns: u64,
}

impl History {
    /// Inside a JSON string the quotes would be escaped, so no one's words can match.
    fn read(&mut self, line: &str) {
        if line.contains(r#""type":"compacted""#) {
            self.version = None;
        } else if line.contains(r#""type":"task_started""#) {
            self.later_turns += 1;
        } else if line.contains(r#""type":"thread_rolled_back""#) {
            let turns = bounded_value(line).and_then(|it| it["payload"]["num_turns"].as_u64());
            match turns.and_then(|turns| self.later_turns.checked_sub(turns)) {
                Some(left) => self.later_turns = left,
                None => self.version = None,
            }
        }
        if let Some(version) = version_in(line)
            && line.contains(r#""role":"developer""#)
        {
            self.version = Some(version.to_owned());
            self.later_turns = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LENT: &str = r#"{"role":"developer","text":"<lent_instructions version=7>"}"#;
    const TURN: &str = r#"{"payload":{"type":"task_started"}}"#;
    const ROLLBACK: &str = r#"{"payload":{"type":"thread_rolled_back","num_turns":1}}"#;

    fn version_after(lines: &[&str]) -> Option<String> {
        let mut history = History::default();
        for line in lines {
            history.read(line);
        }
        history.version
    }

    #[test]
    fn a_rewind_of_later_turns_keeps_the_text() {
        assert_eq!(version_after(&[TURN, LENT, TURN, ROLLBACK]).as_deref(), Some("7"));
    }

    #[test]
    fn a_rewind_to_before_the_text_drops_it() {
        assert_eq!(version_after(&[TURN, LENT, TURN, ROLLBACK, ROLLBACK]), None);
    }
}
