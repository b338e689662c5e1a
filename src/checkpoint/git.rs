//! Runs git, and reads what it prints.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};

use crate::platform::environment::Environment;
use crate::platform::git::Git;

/// git in a folder of the user's. It runs none of their hooks, and fetches nothing.
#[derive(Clone, Copy)]
pub struct ProjectGit<'a> {
    pub env: &'a Environment,
    pub folder: &'a Path,
}

impl ProjectGit<'_> {
    pub fn command(&self, args: &[impl AsRef<OsStr>]) -> Result<Command> {
        let mut command = Git { env: self.env, folder: self.folder }.command()?;
        command.args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"]);
        command.args(args);
        command.env("GIT_NO_LAZY_FETCH", "1");
        // A Ctrl-C is meant for the harness.
        command.process_group(0);
        Ok(command)
    }

    pub fn bytes(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        printed_by(&mut self.command(args)?, input)
    }

    /// What it printed, less the last line's end.
    pub fn text(&self, args: &[impl AsRef<OsStr>]) -> Result<String> {
        Ok(text_of(&self.bytes(args, b"")?))
    }

    /// For a command whose exit code is 1 when it has found nothing.
    pub fn search(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        found_by(&mut self.command(args)?, input)
    }
}

fn output_of(command: &mut Command, input: &[u8]) -> Result<Output> {
    if !input.is_empty() {
        // With a pipe, git and tandem could each wait for the other to read.
        let mut file = tempfile::tempfile().context("cannot create a temporary file")?;
        file.write_all(input)?;
        file.rewind()?;
        command.stdin(file);
    }
    command.output().context("cannot run git")
}

/// Fails with git's own words if the command does.
pub fn printed_by(command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    successful(output_of(command, input)?)
}

/// Like [`printed_by`], for a command whose exit code is 1 when it has found nothing.
pub fn found_by(command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    let output = output_of(command, input)?;
    if output.status.code() == Some(1) { Ok(Vec::new()) } else { successful(output) }
}

pub fn successful(output: Output) -> Result<Vec<u8>> {
    let said = String::from_utf8_lossy(&output.stderr);
    let first_line = said.lines().next().unwrap_or("it gave no reason");
    let cause = said.lines().find(|line| line.starts_with("fatal: ")).unwrap_or(first_line);
    ensure!(output.status.success(), "git has failed: {cause}");
    Ok(output.stdout)
}

pub fn text_of(printed: &[u8]) -> String {
    String::from_utf8_lossy(printed).trim_end_matches('\n').to_owned()
}

/// The records of a list that ends each in a NUL.
pub fn records(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// A record's text up to `separator`, and the path after it.
pub fn split_record(record: &[u8], separator: u8) -> Option<(&str, &Path)> {
    let at = memchr::memchr(separator, record)?;
    let text = str::from_utf8(&record[..at]).ok()?;
    Some((text, path_of(&record[at + 1..])))
}
