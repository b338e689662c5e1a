//! What the user has set up in a harness, and how a harness borrows another's setup for one launch.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::harness::{Program, Skill};
use crate::platform::environment::{Environment, own_program};
use crate::platform::private;
use crate::platform::user_file::UserFile;

pub trait Setup {
    fn inventory(&self, program: &Program) -> Inventory;

    /// Gives one launch the skills and passages in `loan`, and changes no file of the user's.
    /// Returns a warning for whatever the model will not get.
    fn borrow(&self, program: &mut Program, loan: &Loan) -> Result<Vec<String>>;

    /// Answers a hook that runs the command from [`reminder_command`] with `input`: the text that
    /// the model lacks of the loan in `file`.
    fn remind(&self, _env: &Environment, _file: &Path, _input: &[u8]) -> Result<String> {
        bail!("this harness needs no reminder")
    }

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
    pub hooks: Vec<String>,
    pub subagents: Vec<String>,
    pub project_servers: Vec<String>,
}

/// What a harness borrows from the others for one launch.
pub struct Loan {
    pub skills: Vec<Skill>,
    pub passages: Vec<Passage>,
    /// A private folder for the harness's files. It is the same at the next launch.
    pub folder: PathBuf,
}

impl Loan {
    /// Where the files are that a model reads only when a passage leads there.
    pub fn copies(&self) -> PathBuf {
        self.folder.join("copies")
    }

    /// Writes the passages, and `more` after them, into a file for [`Passage::read_all`].
    pub(in crate::harness) fn store_passages(&self, more: &[Passage]) -> Result<PathBuf> {
        let file = self.folder.join("passages.json");
        private::replace(&file, &serde_json::to_string(&[&self.passages, more].concat())?)?;
        Ok(file)
    }

    /// Writes all the passages into one file in the folder. `None` if there are none.
    pub(in crate::harness) fn write_passages(&self, name: &str) -> Result<Option<PathBuf>> {
        if self.passages.is_empty() {
            return Ok(None);
        }
        let file = self.folder.join(name);
        private::replace(&file, &Passage::joined(&self.passages))?;
        Ok(Some(file))
    }
}

/// One file's worth of instructions or memory, ready for a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Passage {
    /// Letters and digits, which stay the same when the text changes.
    pub source: String,
    pub text: String,
}

impl Passage {
    pub(in crate::harness) fn read_all(file: &Path) -> Result<Vec<Self>> {
        let bytes =
            std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        Ok(serde_json::from_slice(&bytes)?)
    }

    pub(in crate::harness) fn joined(passages: &[Self]) -> String {
        Vec::from_iter(passages.iter().map(|passage| passage.text.as_str())).join("\n")
    }
}

/// A command that reads a hook's input on stdin, and prints what [`Setup::remind`] returns.
pub(in crate::harness) fn reminder_command(harness: &str, file: &Path) -> Result<Vec<String>> {
    let tandem = own_program().context("cannot find tandem's own program")?;
    let file = file.to_string_lossy().into_owned();
    Ok(vec![tandem, "__remind".to_owned(), harness.to_owned(), file])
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
