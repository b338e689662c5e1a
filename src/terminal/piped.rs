//! Runs a command on tandem's own standard streams, for when they are not a terminal.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};

use super::signals::{Caught, Signals};
use super::{Ended, exit_code};

const POLL: Duration = Duration::from_millis(250);
/// The time that a command gets to save its work, once it has been told to end.
const GRACE: Duration = Duration::from_secs(10);

/// If `keyboard_ends_us`, Ctrl-C ends tandem as well as the command. `should_end` is asked a few
/// times a second whether to end the command.
pub(super) fn run(
    mut command: Command,
    started: impl FnOnce(u32),
    keyboard_ends_us: bool,
    mut should_end: Option<&mut dyn FnMut() -> bool>,
) -> Result<Ended> {
    let mut signals = Signals::catch()?;
    let mut child = command.spawn()?;
    started(child.id());
    let mut terminated = false;
    let mut told_to_end: Option<Instant> = None;
    loop {
        if let Some(status) = child.try_wait()? {
            let is_signalled = signals.release();
            terminated |= is_signalled && keyboard_ends_us;
            return Ok(Ended {
                code: exit_code(status),
                terminated,
                interrupted: is_signalled && !terminated,
            });
        }
        match told_to_end {
            Some(at) if at.elapsed() > GRACE => child.kill()?,
            None if should_end.as_mut().is_some_and(|ask| ask()) => {
                told_to_end = Some(Instant::now());
                let _ = kill_process(Pid::from_child(&child), Signal::TERM);
            }
            _ => {}
        }
        signals.wait(should_end.as_ref().map(|_| POLL))?;
        for caught in signals.take() {
            // The child shares our process group, so it has had the keyboard's signals already.
            if let Caught::End { signal, from_keyboard: false } = caught {
                terminated = true;
                let _ = kill_process(Pid::from_child(&child), signal);
            }
        }
    }
}
