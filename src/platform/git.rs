//! Runs git in a folder.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

use crate::platform::environment::Environment;

pub struct Git<'a> {
    pub env: &'a Environment,
    pub folder: &'a Path,
}

impl Git<'_> {
    /// What it printed, less the last line's end. Failing is an error.
    pub fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<String> {
        let output = self.output(args)?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "git, in {}: {}", self.folder.display(), said.trim());
        Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
    }

    pub fn output(&self, args: &[impl AsRef<OsStr>]) -> Result<Output> {
        let output = self.command()?.args(args).output();
        output.with_context(|| format!("cannot run git in {}", self.folder.display()))
    }

    pub fn command(&self) -> Result<Command> {
        let git = self.env.find_program("git").context("git is not on PATH; install it")?;
        let mut command = self.env.command(git);
        // Inherited from a hook, these would name another repository than the folder's.
        for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            command.env_remove(variable);
        }
        command.arg("--no-optional-locks").current_dir(self.folder).stdin(Stdio::null());
        Ok(command)
    }
}

/// The same place in its repository's main checkout, if `folder` is in a worktree.
pub fn in_main_checkout(folder: &Path) -> Option<PathBuf> {
    let root = folder.ancestors().find(|folder| folder.join(".git").exists())?;
    let link = std::fs::read_to_string(root.join(".git")).ok()?;
    let own = root.join(link.strip_prefix("gitdir:")?.trim());
    let common = own
        .join(std::fs::read_to_string(own.join("commondir")).ok()?.trim())
        .canonicalize()
        .ok()?;
    let main = if common.ends_with(".git") { common.parent()? } else { &common };
    Some(main.join(folder.strip_prefix(root).ok()?))
}
