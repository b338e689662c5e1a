//! Runs tmux or osascript under a time limit.

use crate::problem::Problem;
use std::io::{Seek, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use process_control::{ChildExt, Control};

/// The program ran and failed, with these words.
#[derive(Debug, derive_more::Display)]
struct Refusal(String);

/// Whether the program failed with one of these phrases.
pub fn failed_with(error: &anyhow::Error, phrases: &[&str]) -> bool {
    let refusal = error.downcast_ref::<Refusal>();
    refusal.is_some_and(|Refusal(words)| phrases.iter().any(|phrase| words.contains(phrase)))
}

/// Runs the command and returns its stdout. `advice` tells the user what to do if it times out.
pub fn call(mut command: Command, input: &str, limit: Duration, advice: &str) -> Result<String> {
    let program = command.get_program().display().to_string();
    // The caller's folder may be gone, and a new server would keep it busy.
    command.current_dir("/").stdout(Stdio::piped()).stderr(Stdio::piped());
    command.stdin(stdin_of(input).with_context(|| {
        Problem::failed("cannot write a temporary file").advise("check TMPDIR")
    })?);
    let output = command
        .spawn()
        .and_then(|child| {
            child.controlled_with_output().time_limit(limit).terminate_for_timeout().wait()
        })
        .with_context(|| format!("cannot run {program}"))?
        .with_context(|| {
            Problem::failed(format!("{program} did not answer in {limit:?}")).advise(advice)
        })?;
    let complaint = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    // tmux exits with 0 when it cannot make its socket.
    if !output.status.success() || (output.stdout.is_empty() && complaint.starts_with("error ")) {
        let words = if complaint.is_empty() { output.status.to_string() } else { complaint };
        return Err(anyhow::Error::msg(Refusal(words)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Input goes through a file: a write to a pipe that nobody reads would block past the time limit.
fn stdin_of(input: &str) -> std::io::Result<Stdio> {
    if input.is_empty() {
        return Ok(Stdio::null());
    }
    let mut file = tempfile::tempfile()?;
    file.write_all(input.as_bytes())?;
    file.rewind()?;
    Ok(file.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_neither_reads_nor_answers_is_given_up() {
        let mut command = Command::new("sleep");
        command.arg("600");
        let error = call(command, &"x".repeat(1 << 20), Duration::from_millis(50), "try again");
        assert_eq!(error.unwrap_err().to_string(), "sleep did not answer in 50ms; try again");
    }
}
