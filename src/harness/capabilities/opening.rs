//! Asks a harness's own program whether it can open a native session, with no model call.

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use process_control::{ChildExt, Control, Output};

use crate::conversation::headline;
use crate::harness::Program;

pub(in crate::harness) const TIME_TO_OPEN: Duration = Duration::from_secs(60);

/// Whether a harness's program can open a native session.
#[derive(Debug, PartialEq)]
pub enum Opening {
    Succeeds,
    /// The program could not open the session, and said this.
    Fails(String),
}

/// Fails unless the program's help names each of `options`. A version that does not know an option
/// might take it for a prompt.
pub(in crate::harness) fn ensure_offers(program: &Program, options: &[&str]) -> Result<()> {
    let help = output_of(program.command().arg("--help"))?.stdout;
    let help = String::from_utf8_lossy(&help);
    ensure!(options.iter().all(|it| help.contains(it)), "this version has no way to try that");
    Ok(())
}

/// Runs a command that loads the session, finds its input empty and ends, and judges by how it
/// ends.
pub(in crate::harness) fn by_exit_status(command: &mut Command) -> Result<Opening> {
    let output = output_of(command)?;
    if output.status.success() {
        return Ok(Opening::Succeeds);
    }
    let said = [output.stderr, output.stdout, output.status.to_string().into()].join(&b'\n');
    Ok(Opening::Fails(headline(&String::from_utf8_lossy(&said), 300)))
}

fn output_of(command: &mut Command) -> Result<Output> {
    let child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let output = child.controlled_with_output().time_limit(TIME_TO_OPEN).terminate_for_timeout();
    output.wait()?.context("its program did not answer")
}
