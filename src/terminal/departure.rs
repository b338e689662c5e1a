//! Waits for a harness to quit, on a thread of its own, after the user's terminal has moved on.
//!
//! The harness is asked first, then terminated, then killed. Its output is read and discarded
//! meanwhile, so that a full pty cannot hold it up.

use std::io;
use std::os::fd::AsFd;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use pty_process::blocking::Pty;
use rustix::process::Signal;

use super::link::Message;
use super::queue::{Queue, read_available};
use super::signals::{POLLIN, POLLOUT, wait_for};
use super::supervisor::Supervisor;

const KEY_INTERVAL: Duration = Duration::from_millis(300);
const KEY_PRESSES: u32 = 6;
/// How long each way of ending the harness gets before a harsher one.
const GRACE: Duration = Duration::from_secs(10);
/// The next harness is ready within this time, if it starts quickly.
const HEAD_START: Duration = Duration::from_millis(500);

/// How to ask a harness to quit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quit {
    /// SIGTERM to its job.
    Terminate,
    /// SIGTERM a little later, so that this harness's quitting does not slow the next one's start.
    TerminateSoon,
    /// These keys, typed a few times until the harness exits.
    Keys(&'static [u8]),
}

/// A harness that is quitting. Dropping this value waits until the harness has gone.
pub(crate) struct Departure(Option<JoinHandle<u8>>);

impl Departure {
    pub(super) fn begin(quitting: Quitting, how: Quit) -> io::Result<Self> {
        let thread = thread::Builder::new().name("departure".into());
        Ok(Self(Some(thread.spawn(move || quitting.run(how))?)))
    }

    /// Waits for the harness's exit code.
    pub(super) fn join(&mut self) -> u8 {
        self.0.take().and_then(|thread| thread.join().ok()).unwrap_or(1)
    }
}

impl Drop for Departure {
    fn drop(&mut self) {
        self.join();
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Step {
    Type(&'static [u8]),
    Terminate,
    Kill,
}

/// What to do, and how long after the start, for as long as the harness lives.
fn steps(how: Quit) -> Vec<(Duration, Step)> {
    match how {
        Quit::Terminate => vec![(Duration::ZERO, Step::Terminate), (GRACE, Step::Kill)],
        Quit::TerminateSoon => vec![(HEAD_START, Step::Terminate), (GRACE, Step::Kill)],
        Quit::Keys(keys) => (0..KEY_PRESSES)
            .map(|press| (KEY_INTERVAL * press, Step::Type(keys)))
            .chain([(GRACE, Step::Terminate), (GRACE * 2, Step::Kill)])
            .collect(),
    }
}

/// What is left of a relay once it has no terminal.
pub(super) struct Quitting {
    pub pty: Option<Pty>,
    pub supervisor: Supervisor,
    pub input: Queue,
}

impl Quitting {
    fn run(mut self, how: Quit) -> u8 {
        let start = Instant::now();
        let mut steps = steps(how).into_iter().peekable();
        let code = loop {
            if let Some((_, step)) = steps.next_if(|&(due, _)| due <= start.elapsed()) {
                self.perform(step);
            }
            let limit = steps.peek().map(|(due, _)| due.saturating_sub(start.elapsed()));
            match self.drain(limit) {
                Ok(false) => {}
                Ok(true) => match self.supervisor.link.receive() {
                    Some(Message::Exited(code)) => break Some(code),
                    Some(_) => self.supervisor.forward(Signal::CONT),
                    None => break None,
                },
                Err(_) => break None,
            }
        };
        if code.is_none() {
            // Without the supervisor the harness's end cannot be seen, and the harness must not go
            // on writing to its session unattended.
            self.supervisor.kill_job();
        }
        // On macOS the supervisor cannot exit while the pty has unread output.
        self.pty = None;
        code.unwrap_or(self.supervisor.dismiss())
    }

    fn perform(&mut self, step: Step) {
        match step {
            Step::Type(keys) => self.input.push(keys),
            Step::Terminate => self.supervisor.forward(Signal::TERM),
            Step::Kill => self.supervisor.kill_job(),
        }
    }

    /// Waits up to `limit`, writes queued keys and discards output. Returns whether the supervisor
    /// has a message.
    fn drain(&mut self, limit: Option<Duration>) -> io::Result<bool> {
        let pty = self.pty.as_ref().map(AsFd::as_fd);
        let pty_to_write = if self.input.is_empty() { None } else { pty };
        let wanted =
            [(Some(self.supervisor.link.as_fd()), POLLIN), (pty, POLLIN), (pty_to_write, POLLOUT)];
        let [has_message, ..] = wait_for(wanted, limit)?;
        if let Some(pty) = pty {
            let _ = self.input.write_to(pty);
            if read_available(pty, &mut [0; 4096]).is_none() {
                self.pty = None;
            }
        }
        Ok(has_message)
    }
}
