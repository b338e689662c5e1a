//! Carries bytes between the user's terminal and the harness's pty, on one thread.
//!
//! Neither direction waits for the other, so a large paste cannot deadlock with a flood of output.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use pty_process::blocking::Pty;
use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, Signal, kill_current_process_group, kill_process_group};

use super::console::Console;
use super::link::Message;
use super::queue::{Queue, read_available};
use super::signals::{Caught, Signals, wait_for_any};
use super::supervisor::Supervisor;
use super::{Ended, Observer};

const READ_SIZE: usize = 16 * 1024;
/// Input beyond this much waits in the user's terminal until the harness reads.
const INPUT_LIMIT: usize = 1024 * 1024;
/// More than a pty holds, so output beyond this comes from something that the harness left behind.
const DRAIN_LIMIT: usize = 256 * 1024;
/// How long a stop signal may take to reach this thread.
const STOP_DELAY: Duration = Duration::from_millis(100);
/// How long a harness gets to save its session after its supervisor was killed.
const ORPHAN_GRACE: Duration = Duration::from_secs(3);

pub(super) fn run(command: &Command, observer: &mut dyn Observer) -> Result<Ended> {
    let mut console = Console::open().context("cannot use the terminal")?;
    let (pty, harness_end) = pty_process::blocking::open().context("cannot open a pty")?;
    let signals = Signals::catch()?;
    console.copy_settings_to(&harness_end)?;
    console.copy_size_to(&harness_end);
    rustix::io::ioctl_fionbio(&pty, true)?;
    let path = rustix::pty::ptsname(&pty, Vec::new())?;
    let (supervisor, pid) = Supervisor::start(command, OsStr::from_bytes(path.as_bytes()))?;
    drop(harness_end);
    observer.started(pid);

    let mut relay = Relay {
        console,
        pty: Some(pty),
        supervisor,
        signals,
        input: Queue::default(),
        shared_undo: None,
    };
    relay.hold_console();
    let code = relay.until_exit(observer)?;
    if code.is_none() {
        relay.end_orphan(pid)?;
    }
    relay.release_console();
    // On macOS the supervisor cannot exit while the pty has unread output.
    relay.pty = None;
    let supervisor_code = relay.supervisor.dismiss();
    Ok(Ended {
        interrupted: false,
        code: code.unwrap_or(supervisor_code),
        terminated: relay.signals.release() || relay.console.is_gone(),
    })
}

/// Fields drop in order: after an error the terminal is restored before the harness is hung up.
struct Relay {
    console: Console,
    /// `None` once either end has hung up.
    pty: Option<Pty>,
    supervisor: Supervisor,
    signals: Signals,
    input: Queue,
    /// What the supervisor was last told about the console.
    shared_undo: Option<String>,
}

struct Ready {
    signal: bool,
    message: bool,
    input: bool,
    output: bool,
}

impl Relay {
    /// Returns the harness's exit code, or `None` if the supervisor died first.
    fn until_exit(&mut self, observer: &mut dyn Observer) -> io::Result<Option<u8>> {
        let mut buffer = [0; READ_SIZE];
        loop {
            let ready = self.wait()?;
            if ready.signal {
                self.handle_signals();
            }
            if ready.message {
                match self.supervisor.link.receive() {
                    Some(Message::Exited(code)) => return Ok(Some(code)),
                    Some(_) => self.suspend()?,
                    None => return Ok(None),
                }
                continue;
            }
            if ready.input {
                self.take_input(&mut buffer, observer);
            }
            if ready.output {
                self.take_output(&mut buffer);
            }
            self.write_queued();
        }
    }

    /// Sleeps until something can be read, or something queued can be written.
    fn wait(&self) -> io::Result<Ready> {
        let pty = self.pty.as_ref().map(AsFd::as_fd);
        let screen = self.console.busy_screen();
        let keyboard = self.console.keyboard();
        let [signal, message, input, output, ..] = wait_for_some([
            (Some(self.signals.as_fd()), PollFlags::IN),
            (Some(self.supervisor.link.as_fd()), PollFlags::IN),
            (keyboard.filter(|_| self.input.len() < INPUT_LIMIT), PollFlags::IN),
            (pty.filter(|_| screen.is_none()), PollFlags::IN),
            (pty.filter(|_| !self.input.is_empty()), PollFlags::OUT),
            (screen, PollFlags::OUT),
        ])?;
        Ok(Ready { signal, message, input, output })
    }

    fn take_input(&mut self, buffer: &mut [u8], observer: &mut dyn Observer) {
        let input = self.console.read(buffer);
        if !input.is_empty() {
            self.input.push(input);
            observer.typed();
        }
    }

    /// Returns how many bytes the harness had for the screen.
    fn take_output(&mut self, buffer: &mut [u8]) -> usize {
        let Some(output) = (self.pty.as_ref()).and_then(|pty| read_available(pty, buffer)) else {
            self.pty = None;
            return 0;
        };
        self.console.queue(output);
        self.share_undo();
        output.len()
    }

    fn write_queued(&mut self) {
        if let Some(pty) = &self.pty {
            // Reading notices a pty that has closed, after its last output.
            let _ = self.input.write_to(pty);
        }
        self.console.write_queued();
        if self.console.is_gone() {
            // Closing the pty hangs up the harness's terminal, as the user's has been.
            self.pty = None;
        }
    }

    /// Returns whether tandem has been continued.
    fn handle_signals(&mut self) -> bool {
        let caught = self.signals.take();
        for &one in &caught {
            match one {
                Caught::End { signal, .. } => self.supervisor.forward(signal),
                Caught::Resized => self.resize(),
                // After a stop from outside, the shell has put its own settings back.
                Caught::Continued if self.console.keyboard().is_some() => self.hold_console(),
                Caught::Continued => {}
            }
        }
        caught.contains(&Caught::Continued)
    }

    /// Stops tandem's own job because the harness has stopped, and resumes both on `fg`.
    fn suspend(&mut self) -> io::Result<()> {
        if !self.signals.told_to_end() {
            self.release_console();
            let mut stop = Signal::TSTP;
            loop {
                kill_current_process_group(stop)?;
                self.signals.wait(Some(STOP_DELAY))?;
                // With no shell to continue the job, the kernel does not stop it.
                let was_stopped = self.handle_signals();
                if !was_stopped || self.signals.told_to_end() || self.console.in_foreground() {
                    break;
                }
                // Continued by `bg`, but the harness needs the terminal.
                stop = Signal::TTOU;
            }
            self.hold_console();
        }
        self.supervisor.forward(Signal::CONT);
        Ok(())
    }

    fn hold_console(&mut self) {
        // `kill %1` continues a stopped job in the background, where going raw would stop it again.
        if self.console.in_foreground() || !self.signals.told_to_end() {
            self.console.hold();
            self.share_undo();
            self.resize();
        }
    }

    /// Shows the harness's last output, then gives the terminal back.
    fn release_console(&mut self) {
        let mut buffer = [0; READ_SIZE];
        let mut drained = 0;
        while drained < DRAIN_LIMIT {
            match self.take_output(&mut buffer) {
                0 => break,
                length => drained += length,
            }
        }
        while !self.console.flush() && !self.signals.told_to_end() {
            self.handle_signals();
        }
        self.console.release();
        self.share_undo();
    }

    fn resize(&mut self) {
        if let Some(pty) = &self.pty {
            self.console.copy_size_to(pty);
        }
    }

    /// Keeps the supervisor able to put the terminal right, should tandem be killed.
    fn share_undo(&mut self) {
        let undo = self.console.undo();
        if undo != self.shared_undo {
            let message = undo.clone().map_or(Message::Released, Message::Holding);
            self.supervisor.link.send(&message);
            self.shared_undo = undo;
        }
    }

    /// Waits out a harness that its supervisor's death hung up, lest it write on unattended.
    fn end_orphan(&mut self, harness: u32) -> io::Result<()> {
        let deadline = Instant::now() + ORPHAN_GRACE;
        let mut buffer = [0; READ_SIZE];
        while let Some(pty) = &self.pty {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                if let Some(group) = harness.try_into().ok().and_then(Pid::from_raw) {
                    let _ = kill_process_group(group, Signal::KILL);
                }
                break;
            };
            wait_for_any(&mut [PollFd::new(pty, PollFlags::IN)], Some(left))?;
            self.take_output(&mut buffer);
            self.console.flush();
        }
        Ok(())
    }
}

/// Polls the descriptors that are present, and says which of them are ready.
fn wait_for_some<const N: usize>(
    wanted: [(Option<BorrowedFd<'_>>, PollFlags); N],
) -> io::Result<[bool; N]> {
    let mut fds: Vec<_> = wanted
        .iter()
        .filter_map(|&(fd, events)| Some(PollFd::from_borrowed_fd(fd?, events)))
        .collect();
    wait_for_any(&mut fds, None)?;
    let mut ready = fds.iter().map(|fd| !fd.revents().is_empty());
    Ok(wanted.map(|(fd, _)| fd.is_some() && ready.next() == Some(true)))
}
