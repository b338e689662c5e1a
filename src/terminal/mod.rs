//! Runs a harness so that it behaves as it does without tandem, and puts the terminal right after.
//!
//! ```text
//! user's terminal ◀──▶ tandem (relay) ◀──pty──▶ harness, the pty's foreground job
//!                         └──link──▶ supervisor, the pty's session leader and the harness's parent
//! ```

mod bar;
mod console;
mod csi;
mod departure;
mod input;
mod link;
mod modes;
mod output;
mod piped;
mod queue;
mod relay;
mod remote;
mod signals;
mod supervisor;
mod text;

use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};

use crate::config::SwitchKey;
pub(crate) use bar::{Bar, Item, Tone};
pub(crate) use departure::{Departure, Quit};
pub(crate) use input::Input;
pub(crate) use output::{Noise, Remark};
pub(crate) use remote::Remote;
pub(crate) use supervisor::supervise_if_asked;
pub(crate) use text::printable;

/// What tandem adds to a harness's terminal.
pub(crate) struct Frame {
    pub switch_key: SwitchKey,
    /// What the bar says at first.
    pub bar: Option<Bar>,
    pub noise: Option<Noise>,
}

/// Told what happens during [`run`]. Keystrokes wait for these calls, so they must be cheap.
pub(crate) trait Observer {
    /// The command started as process `pid`, which is the harness or a wrapper around it.
    fn started(&mut self, pid: u32, remote: Remote);

    /// Input came, in this order. All but the switch key is forwarded too.
    fn input(&mut self, input: Input);

    fn remark(&mut self, remark: Remark);
}

/// Why a [`run`] returned.
pub(crate) enum Outcome {
    Ended {
        ended: Ended,
        /// The last few lines of text that it printed on a terminal.
        last_words: String,
    },
    /// [`Remote::leave`] was called, and the harness may still be quitting.
    Left(Departure),
}

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ended {
    /// The child's exit code, or 128 plus the signal that killed it.
    pub code: u8,
    /// tandem itself was told to end, or lost its terminal: exit rather than show a prompt.
    pub terminated: bool,
    /// The user pressed Ctrl-C during a headless run.
    pub interrupted: bool,
}

/// Runs `command` until it ends or is left: on a pty if stdin and stdout are terminals, otherwise directly.
///
/// The command must set its whole environment: on a pty it inherits none.
/// Signals and the terminal belong to the whole process, so calls must not overlap.
pub(crate) fn run(command: Command, frame: Frame, observer: &mut dyn Observer) -> Result<Outcome> {
    let program = command.get_program().to_owned();
    let outcome = if is_present() {
        relay::run(&command, frame, observer)
    } else {
        piped::run(command, |pid| observer.started(pid, Remote::detached()), true)
            .map(|ended| Outcome::Ended { ended, last_words: String::new() })
    };
    outcome.with_context(|| format!("cannot run {}", program.display()))
}

/// Whether there is a terminal to run a harness on.
pub(crate) fn is_present() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// Runs `command` to its end with the streams that it names. Ctrl-C ends only the command.
pub(crate) fn run_headless(command: Command) -> Result<Ended> {
    let program = command.get_program().to_owned();
    piped::run(command, |_| {}, false).with_context(|| format!("cannot run {}", program.display()))
}

/// The status as a shell reports it.
pub(crate) fn exit_code(status: ExitStatus) -> u8 {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
}
