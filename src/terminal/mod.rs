//! Runs a harness so that it behaves as it does without tandem, and puts the terminal right after.
//!
//! ```text
//! user's terminal ◀──▶ tandem (relay) ◀──pty──▶ harness, the pty's foreground job
//!                         └──link──▶ supervisor, the pty's session leader and the harness's parent
//! ```

mod console;
mod link;
mod modes;
mod piped;
mod queue;
mod relay;
mod signals;
mod supervisor;
mod text;

use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};

pub(crate) use supervisor::supervise_if_asked;
pub(crate) use text::printable;

/// Told what happens during [`run`]. Keystrokes wait for these calls, so they must be cheap.
pub(crate) trait Observer {
    /// The command started as process `pid`, which is the harness or a wrapper around it.
    fn started(&mut self, pid: u32);

    /// Input was forwarded: keys, but also mouse reports and the terminal's answers to queries.
    fn typed(&mut self);
}

/// How a [`run`] ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ended {
    /// The child's exit code, or 128 plus the signal that killed it.
    pub code: u8,
    /// tandem itself was told to end, or lost its terminal: exit rather than show a prompt.
    pub terminated: bool,
    /// The user pressed Ctrl-C during a headless run.
    pub interrupted: bool,
}

/// Runs `command` to its end: on a pty if stdin and stdout are terminals, otherwise directly.
///
/// The command must set its whole environment: on a pty it inherits none.
/// Signals and the terminal belong to the whole process, so calls must not overlap.
pub(crate) fn run(command: Command, observer: &mut dyn Observer) -> Result<Ended> {
    let program = command.get_program().to_owned();
    let ended = if io::stdin().is_terminal() && io::stdout().is_terminal() {
        relay::run(&command, observer)
    } else {
        piped::run(command, |pid| observer.started(pid), true)
    };
    ended.with_context(|| format!("cannot run {}", program.display()))
}

/// Runs `command` to its end with the streams that it names. Ctrl-C ends only the command.
pub(crate) fn run_headless(command: Command) -> Result<Ended> {
    let program = command.get_program().to_owned();
    piped::run(command, |_| {}, false).with_context(|| format!("cannot run {}", program.display()))
}

/// The status as a shell reports it.
fn exit_code(status: ExitStatus) -> u8 {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
}
