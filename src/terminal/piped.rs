//! Runs a command on tandem's own standard streams, for when they are not a terminal.

use std::process::Command;

use anyhow::Result;
use rustix::process::{Pid, kill_process};

use super::signals::{Caught, Signals};
use super::{Ended, Observer, exit_code};

pub(super) fn run(mut command: Command, observer: &mut dyn Observer) -> Result<Ended> {
    let mut signals = Signals::catch()?;
    let mut child = command.spawn()?;
    observer.started(child.id());
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(Ended {
                code: exit_code(status),
                terminated: signals.release(),
            });
        }
        signals.wait(None)?;
        for caught in signals.take() {
            // The child shares our process group, so it has had the keyboard's signals already.
            if let Caught::End {
                signal,
                from_keyboard: false,
            } = caught
            {
                let _ = kill_process(Pid::from_child(&child), signal);
            }
        }
    }
}
