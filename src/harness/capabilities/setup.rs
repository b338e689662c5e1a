//! What the user has set up in a harness, and how a harness borrows another's setup for one launch.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::harness::{Program, Skill};
use crate::platform::user_file::UserFile;

pub trait Setup {
    fn inventory(&self, program: &Program) -> Inventory;

    /// Gives one launch the skills and instructions in `loan`, and changes no file of the user's.
    /// Returns a warning for whatever the model will not get.
    fn borrow(&self, program: &mut Program, loan: &Loan) -> Result<Vec<String>>;

    /// Whether a borrowed skill can be typed as a command.
    fn makes_commands(&self) -> bool {
        true
    }
}

/// What a harness finds by itself, in its home and in the project.
#[derive(Default)]
pub struct Inventory {
    /// Skills and custom commands. Of two with one name, the first wins.
    pub skills: Vec<Skill>,
    /// The file of instructions that the harness reads in every project.
    pub instructions: Option<PathBuf>,
    pub hooks: Vec<String>,
    pub subagents: Vec<String>,
    pub project_servers: Vec<String>,
}

/// What a harness borrows from the others for one launch.
#[derive(Default)]
pub struct Loan {
    pub skills: Vec<Skill>,
    pub instructions: Vec<PathBuf>,
}

pub(in crate::harness) fn first_with_text(
    files: impl IntoIterator<Item = PathBuf>,
) -> Option<PathBuf> {
    let has_text = |bytes: Vec<u8>| {
        !String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim().is_empty()
    };
    files.into_iter().find(|path| path.is_file() && std::fs::read(path).is_ok_and(has_text))
}

pub(in crate::harness) fn keys(object: &serde_json::Value) -> Vec<String> {
    object.as_object().into_iter().flat_map(|object| object.keys().cloned()).collect()
}

/// Reads a file of settings, which may have comments. A faulty file reads as `null`, since its
/// harness reports the fault itself.
pub(in crate::harness) fn read_json(path: &Path) -> serde_json::Value {
    let parse =
        |file: UserFile| jsonc_parser::parse_to_serde_value(file.text(), &Default::default()).ok();
    UserFile::read(path).ok().and_then(parse).unwrap_or_default()
}
