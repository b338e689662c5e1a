//! A second tandem process that stands in for the shell on the harness's pty.
//!
//! A harness that led the pty's session itself would be in an orphaned process group, where the
//! SIGTSTP that it sends itself for Ctrl-Z is ignored. The supervisor also outlives a tandem that is
//! killed outright, and puts the user's terminal right.
//!
//! It runs as `tandem __supervise PTY PROGRAM [ARG...]`, with the link as its stdin and the user's
//! terminal as its stdout.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, bail};
use rustix::fs::{Mode, OFlags};
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::termios::{self, Termios};

use super::link::{Link, Message};
use super::signals::{Caught, POLLIN, Signals, ignore_background_stops, wait_for};
use super::{console, exit_code};

const ARGUMENT: &str = "__supervise";

/// tandem's handle on the supervisor. Dropping it hangs up a harness that still runs.
pub(super) struct Supervisor {
    process: Child,
    job: Option<Pid>,
    pub(super) link: Link,
}

impl Supervisor {
    /// Starts `harness` on the pty at the path `pty`, and returns its process id too.
    pub(super) fn start(harness: &Command, pty: &OsStr) -> Result<(Self, u32)> {
        let (near, far) = UnixStream::pair()?;
        let process = supervising(harness, pty)?.stdin(OwnedFd::from(far)).spawn()?;
        let link = Link::new(near);
        let mut supervisor = Self { process, job: None, link };
        match supervisor.link.receive() {
            Some(Message::Started(pid)) => {
                supervisor.job = pid.try_into().ok().and_then(Pid::from_raw);
                Ok((supervisor, pid))
            }
            Some(Message::Failed(reason)) => bail!(reason),
            _ => bail!("its supervisor ended before starting it"),
        }
    }

    /// Has `signal` passed on to the harness's job.
    pub(super) fn forward(&self, signal: Signal) {
        let _ = process::kill_process(Pid::from_child(&self.process), signal);
    }

    /// Kills the harness's job outright, which no signal to the supervisor could.
    pub(super) fn kill_job(&self) {
        if let Some(job) = self.job {
            let _ = process::kill_process_group(job, Signal::KILL);
        }
    }

    /// Ends the supervisor, and returns its exit code.
    pub(super) fn dismiss(&mut self) -> u8 {
        self.link.close();
        self.process.wait().map_or(1, exit_code)
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.dismiss();
    }
}

fn supervising(harness: &Command, pty: &OsStr) -> io::Result<Command> {
    // This symlink still leads to the running program after an upgrade has replaced the file.
    let running = PathBuf::from("/proc/self/exe");
    let executable = if running.exists() { running } else { std::env::current_exe()? };
    let mut command = Command::new(executable);
    command.arg0("tandem").arg(ARGUMENT).arg(pty);
    command.arg(harness.get_program()).args(harness.get_args());
    let variables = harness.get_envs().filter_map(|(name, value)| Some((name, value?)));
    command.env_clear().envs(variables);
    if let Some(directory) = harness.get_current_dir() {
        command.current_dir(directory);
    }
    Ok(command)
}

/// Acts as the supervisor if this process was started as one. `main` must call this first.
pub(crate) fn supervise_if_asked() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    if args.next()? != ARGUMENT {
        return None;
    }
    // If stdin is no socket, a person typed the argument, and the usual parser will reject it.
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned().ok()?);
    socket.local_addr().ok()?;
    let link = Link::new(socket);
    Some(match Job::start(args) {
        Ok(job) => ExitCode::from(job.supervise(&link)),
        Err(error) => {
            link.send(&Message::Failed(format!("{error:#}")));
            ExitCode::FAILURE
        }
    })
}

/// The harness's process group, as the supervisor sees it.
struct Job {
    leader: Pid,
    pty: OwnedFd,
    signals: Signals,
    /// The settings of the user's terminal before tandem made it raw.
    original: Termios,
    code: Option<u8>,
}

impl Job {
    fn start(mut args: impl Iterator<Item = OsString>) -> Result<Self> {
        let (path, program) = args.next().zip(args.next()).context("no program given")?;
        let signals = Signals::catch()?;
        let pty = lead_session_on(&path).context("cannot take over the pty")?;
        // The pty has a copy of the settings. The terminal itself is in an interlude.
        let original = termios::tcgetattr(&pty)?;

        let mut command = Command::new(program);
        command.args(args).process_group(0);
        command.stdin(pty.try_clone()?).stdout(pty.try_clone()?);
        if io::stderr().is_terminal() {
            command.stderr(pty.try_clone()?);
        }
        let leader = Pid::from_child(&command.spawn()?);
        let _ = termios::tcsetpgrp(&pty, leader);
        // After the spawn, since the harness would inherit an ignored signal.
        ignore_background_stops();
        Ok(Self { leader, pty, signals, original, code: None })
    }

    /// Runs until tandem closes the link, so that the pty stays open while tandem drains it.
    fn supervise(mut self, link: &Link) -> u8 {
        link.send(&Message::Started(self.leader.as_raw_pid().unsigned_abs()));
        let mut undo = None;
        loop {
            let wanted = [link.as_fd(), self.signals.as_fd()].map(|fd| (Some(fd), POLLIN));
            let Ok([has_message, has_signal]) = wait_for(wanted, None) else { break };
            if has_signal {
                self.forward_signals();
                self.report_changes(link);
            }
            if has_message {
                match link.receive() {
                    Some(Message::Holding(text)) => undo = Some(text),
                    Some(_) => undo = None,
                    None => break,
                }
            }
        }
        self.signal(Signal::HUP);
        self.signal(Signal::CONT);
        if let Some(undo) = undo {
            console::rescue(io::stdout(), &self.original, &undo);
        }
        self.code.unwrap_or(1)
    }

    fn forward_signals(&mut self) {
        for caught in self.signals.take() {
            match caught {
                Caught::End { signal, .. } => self.signal(signal),
                Caught::Continued => self.signal(Signal::CONT),
                Caught::Resized => {}
            }
        }
    }

    fn report_changes(&mut self, link: &Link) {
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
        while let Ok(Some((_, status))) = process::waitpid(Some(self.leader), options) {
            match status.stopping_signal() {
                // The harness used the pty before it was made the foreground job.
                Some(signal) if is_background_stop(signal) => {
                    let _ = termios::tcsetpgrp(&self.pty, self.leader);
                    self.signal(Signal::CONT);
                }
                Some(_) => link.send(&Message::Stopped),
                None => {
                    let code = self.finish(ExitStatus::from_raw(status.as_raw()));
                    link.send(&Message::Exited(code));
                }
            }
        }
    }

    fn finish(&mut self, status: ExitStatus) -> u8 {
        if status.signal().is_some() {
            // A killed wrapper, such as Codex's npm launcher, leaves the real harness running.
            self.signal(Signal::HUP);
        }
        // A session leader's exit hangs up the foreground job. So the supervisor takes the
        // foreground, to spare what the harness meant to leave running, such as a browser.
        let _ = termios::tcsetpgrp(&self.pty, process::getpgrp());
        *self.code.insert(exit_code(status))
    }

    fn signal(&self, signal: Signal) {
        if self.code.is_none() {
            let _ = process::kill_process_group(self.leader, signal);
        }
    }
}

fn is_background_stop(signal: i32) -> bool {
    matches!(Signal::from_named_raw(signal), Some(Signal::TTIN | Signal::TTOU))
}

fn lead_session_on(path: &OsStr) -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let pty = rustix::fs::open(path, flags, Mode::empty())?;
    process::setsid()?;
    process::ioctl_tiocsctty(&pty)?;
    Ok(pty)
}
