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
mod interlude;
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
mod type_ahead;

use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};

use crate::config::SwitchKey;
use crate::platform::environment::Environment;
pub(crate) use bar::{Bar, Item, Tone};
pub(crate) use departure::{Departure, Quit};
pub(crate) use input::Input;
pub(crate) use interlude::Interlude;
pub(crate) use output::{Noise, Remark};
pub(crate) use remote::Remote;
pub(crate) use signals::ignoring_ctrl_c;
pub(crate) use supervisor::supervise_if_asked;
pub(crate) use text::printable;
pub(crate) use type_ahead::{Readiness, TypeAhead};

/// What tandem adds to a harness's terminal.
pub(crate) struct Frame<'a> {
    pub switch_key: SwitchKey,
    pub chooser_key: Option<SwitchKey>,
    /// The choices in the menu after which the menu takes a second key.
    pub submenu_keys: &'static [char],
    /// What the bar says at first.
    pub bar: Option<Bar>,
    pub noise: Option<Noise>,
    /// If given, keys are held in it until [`Remote::tell_readiness`] lets them go. If the harness ends
    /// first, they stay in it for the next one.
    pub type_ahead: Option<&'a mut TypeAhead>,
    /// What has been typed so far was meant for a participant that did not start, and is not to be sent.
    pub were_keys_for_another: bool,
    /// The time since the last harness, which this run ends.
    pub interlude: Option<Interlude>,
}

/// Told what happens during [`run`]. Keystrokes wait for these calls, so they must be cheap.
pub(crate) trait Observer {
    /// The command started as process `pid`, which is the harness or a wrapper around it.
    fn started(&mut self, pid: u32, remote: Remote);

    /// Input came, in this order. All but the switch key is forwarded too, and a key that was held
    /// counts from then.
    fn input(&mut self, input: Input);

    fn remark(&mut self, remark: Remark);
}

/// Why a [`run`] returned.
pub(crate) enum Outcome {
    Ended {
        ended: Ended,
        /// The last few lines of text that the harness printed on a terminal.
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

/// Runs `command` until it ends or is left: on a pty if stdin and stdout are terminals, otherwise
/// directly.
///
/// The command must set its whole environment: on a pty it inherits none.
/// Signals and the terminal belong to the whole process, so calls must not overlap.
pub(crate) fn run(command: Command, frame: Frame, observer: &mut dyn Observer) -> Result<Outcome> {
    let program = command.get_program().to_owned();
    let outcome = if is_present() {
        relay::run(&command, frame, observer)
    } else {
        piped::run(command, |pid| observer.started(pid, Remote::detached()), true, None)
            .map(|ended| Outcome::Ended { ended, last_words: String::new() })
    };
    outcome.with_context(|| format!("cannot run {}", program.display()))
}

/// Whether there is a terminal to run a harness on.
pub(crate) fn is_present() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// Runs `command` to its end with the streams that it names. Ctrl-C ends only the command, and
/// so does `should_end`, which is asked a few times a second.
pub(crate) fn run_headless(
    command: Command,
    should_end: &mut dyn FnMut() -> bool,
) -> Result<Ended> {
    let program = command.get_program().to_owned();
    piped::run(command, |_| {}, false, Some(should_end))
        .with_context(|| format!("cannot run {}", program.display()))
}

/// The status as a shell reports it.
pub(crate) fn exit_code(status: ExitStatus) -> u8 {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
}

/// The sequence for a desktop notification, where the terminal is known to have one, or the bell.
pub(crate) fn notification(env: &Environment, title: &str, message: &str) -> String {
    let variable = |name| env.get(name).and_then(|value| value.to_str()).unwrap_or_default();
    let message = printable(message).replace(char::is_control, " ");
    match (variable("TERM_PROGRAM"), variable("TERM")) {
        // A multiplexer would swallow the sequence, but passes the bell on.
        _ if env.get("TMUX").is_some() || env.get("STY").is_some() => "\x07".to_owned(),
        ("iTerm.app" | "WezTerm" | "ghostty", _) | (_, "xterm-kitty") => {
            format!("\x1b]9;{title}: {message}\x07")
        }
        (_, "foot" | "foot-extra") => format!("\x1b]777;notify;{title};{message}\x07"),
        _ => "\x07".to_owned(),
    }
}

/// Waits until `end` by the wall clock, which goes on while the machine sleeps, or until `is_over`.
/// Returns `Some` if a signal has cut the wait short.
pub(crate) fn wait_until(
    end: jiff::Timestamp,
    is_over: impl Fn() -> bool,
) -> Result<Option<Ended>> {
    let mut signals = signals::Signals::catch()?;
    while jiff::Timestamp::now() < end && !is_over() {
        signals.wait(Some(std::time::Duration::from_secs(1)))?;
        for caught in signals.take() {
            if let signals::Caught::End { from_keyboard, .. } = caught {
                return Ok(Some(Ended {
                    code: 1,
                    terminated: !from_keyboard,
                    interrupted: from_keyboard,
                }));
            }
        }
    }
    Ok(None)
}
