//! How pi gets the others' instructions: in its system prompt, and changes from tandem's extension.

use std::process::Command;

use anyhow::Result;

use super::extension::NOTES;
use super::instructions::{APPEND, appended_file};
use crate::harness::{Native, Program, dated_notes, options};

/// Names the session's notes in the command's variables. Returns the program's arguments, with
/// those that give the session its passages.
pub fn arrange(command: &mut Command, program: &Program, native: &Native) -> Result<Vec<String>> {
    // Another pi, which has started this one through tandem, may have notes of its own.
    command.env_remove(NOTES);
    let mut args = program.args.clone();
    let Some(file) = &program.lent_file else { return Ok(args) };
    let Some(lent) = dated_notes::lend(file, &native.id, true)? else { return Ok(args) };
    let passages = match lent.unchanged {
        Some(unchanged) => {
            command.env(NOTES, unchanged.notes);
            unchanged.first
        }
        None => Some(lent.current),
    };
    if let Some(passages) = passages {
        for file in appended_file(program).into_iter().chain([passages]) {
            options::add(&mut args, APPEND, &file.to_string_lossy());
        }
    }
    Ok(args)
}
