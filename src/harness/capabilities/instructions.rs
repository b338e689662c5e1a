//! How a harness learns of a project's instructions.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::harness::Program;

pub trait Instructions {
    /// The files that the harness reads in a folder of the project. The first is the usual one.
    fn names(&self) -> &'static [&'static str];

    /// The other files that the harness reads because `file` names them.
    fn imports(&self, _file: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Changes the program's arguments so that the model gets `files`. Returns a warning for
    /// whatever the model will not get.
    fn supply(&self, program: &mut Program, files: &[ForeignFile]) -> Result<Vec<String>>;
}

/// Another harness's file of instructions, in a folder where the launched harness has none.
pub struct ForeignFile {
    pub folder: PathBuf,
    pub name: &'static str,
}

impl ForeignFile {
    pub fn path(&self) -> PathBuf {
        self.folder.join(self.name)
    }
}

/// The folders from the repository's root down to `cwd`; outside a repository, only `cwd`.
pub fn project_folders(cwd: &Path) -> Vec<&Path> {
    let depth = cwd.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let mut folders: Vec<&Path> = cwd.ancestors().take(depth + 1).collect();
    folders.reverse();
    folders
}
