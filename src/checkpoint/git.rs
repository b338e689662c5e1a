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

/// Runs git in one of the user's folders, without running their hooks or fetching anything.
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
        // A process group of its own keeps git from getting a Ctrl-C that is meant for the harness.
        command.process_group(0);
        Ok(command)
    }

    pub fn bytes(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        printed_by(&mut self.command(args)?, input)
    }

    /// The command's output, without the final newline.
    pub fn text(&self, args: &[impl AsRef<OsStr>]) -> Result<String> {
        Ok(text_of(&self.bytes(args, b"")?))
    }

    /// Runs a command such as `check-ignore`, whose exit code 1 means "no match" and is no failure.
    pub fn search(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        found_by(&mut self.command(args)?, input)
    }
}

fn output_of(command: &mut Command, input: &[u8]) -> Result<Output> {
    if !input.is_empty() {
        // The input goes through a file: with a pipe, git and tandem could deadlock on full
        // buffers.
        let mut file = tempfile::tempfile().context("cannot create a temporary file")?;
        file.write_all(input)?;
        file.rewind()?;
        command.stdin(file);
    }
    command.output().context("cannot run git")
}

/// Runs a git command and returns its output. A failure quotes git's own message.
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

/// Splits the NUL-terminated list that git prints with `-z`.
pub fn records(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Splits a record at the first `separator`, into a heading and a path that need not be UTF-8.
pub fn split_record(record: &[u8], separator: u8) -> Option<(&str, &Path)> {
    let at = memchr::memchr(separator, record)?;
    let text = str::from_utf8(&record[..at]).ok()?;
    Some((text, path_of(&record[at + 1..])))
}
