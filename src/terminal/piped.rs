//! Runs a command on tandem's own standard streams, for when they are not a terminal.

use std::process::Command;

use anyhow::Result;
use rustix::process::{Pid, kill_process};

use super::signals::{Caught, Signals};
use super::{Ended, exit_code};

pub(super) fn run(
    mut command: Command,
    started: impl FnOnce(u32),
    keyboard_ends_us: bool,
) -> Result<Ended> {
    let mut signals = Signals::catch()?;
    let mut child = command.spawn()?;
    started(child.id());
    let mut terminated = false;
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
        signals.wait(None)?;
        for caught in signals.take() {
            // The child shares our process group, so it has had the keyboard's signals already.
            if let Caught::End { signal, from_keyboard: false } = caught {
                terminated = true;
                let _ = kill_process(Pid::from_child(&child), signal);
            }
        }
    }
}
