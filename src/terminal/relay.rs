//! Carries bytes between the user's terminal and the harness's pty, on one thread.
//!
//! Neither direction waits for the other, so a large paste cannot deadlock with a flood of output.

use std::ffi::OsStr;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use pty_process::blocking::Pty;
use rustix::process::{Signal, kill_current_process_group};

use super::console::Console;
use super::departure::{Departure, Quitting};
use super::input::{Decoded, Decoder};
use super::link::Message;
use super::output::{Output, Remark};
use super::queue::{Queue, read_available};
use super::remote::{Action, Actions};
use super::signals::{Caught, POLLIN, POLLOUT, Signals, wait_for};
use super::supervisor::Supervisor;
use super::{Ended, Frame, Input, Interlude, Observer, Outcome, Quit, TypeAhead};

const READ_SIZE: usize = 16 * 1024;
/// Input beyond this much waits in the user's terminal until the harness reads.
const INPUT_LIMIT: usize = 1024 * 1024;
/// More than a pty holds, so output beyond this comes from something that the harness left behind.
const DRAIN_LIMIT: usize = 256 * 1024;
/// How long a stop signal may take to reach this thread.
const STOP_DELAY: Duration = Duration::from_millis(100);
/// How long a harness gets to save its session after its supervisor was killed.
const ORPHAN_GRACE: Duration = Duration::from_secs(3);
/// How long the harness must be silent before a postponed bar is painted anyway.
const PAINT_PATIENCE: Duration = Duration::from_millis(150);
/// How long the harness must be silent before its cursor counts as resting.
const CURSOR_PATIENCE: Duration = Duration::from_millis(150);

pub(super) fn run(command: &Command, frame: Frame, observer: &mut dyn Observer) -> Result<Outcome> {
    let output = Output::new(frame.bar, allows_colour(command)).without(frame.noise);
    // The console keeps the settings that it finds, so the interlude pauses while it looks.
    drop(frame.interlude);
    let mut console = Console::open(output).context("cannot use the terminal")?;
    let interlude = Interlude::begin();
    let (actions, remote) = Actions::open()?;
    let (pty, harness_end) = pty_process::blocking::open().context("cannot open a pty")?;
    let signals = Signals::catch()?;
    console.copy_settings_to(&harness_end)?;
    console.copy_size_to(&harness_end);
    rustix::io::ioctl_fionbio(&pty, true)?;
    let path = rustix::pty::ptsname(&pty, Vec::new())?;
    let (supervisor, pid) = Supervisor::start(command, OsStr::from_bytes(path.as_bytes()))?;
    drop(harness_end);
    observer.started(pid, remote);

    let mut type_ahead = frame.type_ahead;
    if let Some(type_ahead) = &mut type_ahead {
        type_ahead.restart();
    }
    let mut relay = Relay {
        console,
        pty: Some(pty),
        supervisor,
        signals,
        actions,
        decoder: Decoder::new(frame.switch_key).with_chooser(frame.chooser_key, frame.submenu_keys),
        input: Queue::default(),
        type_ahead,
        has_told_of_held_keys: false,
        remote_input: Vec::new(),
        give_up_at: None,
        paint_at: None,
        rest_at: None,
        has_key_since_rest: false,
        told_column: None,
        shared_undo: None,
    };
    relay.hold_console();
    drop(interlude);
    relay.take_earlier_keys(observer)?;
    if frame.were_keys_for_another
        && let Some(type_ahead) = &mut relay.type_ahead
    {
        type_ahead.keep_as_draft();
    }
    Ok(match relay.until_stop(observer)? {
        Stop::Exited(code) => relay.finish(Some(code)),
        Stop::Orphaned => {
            relay.end_orphan()?;
            relay.finish(None)
        }
        Stop::Leaving(how) => relay.leave(how)?,
    })
}

fn allows_colour(command: &Command) -> bool {
    let mut variables = command.get_envs();
    !variables.any(|(name, value)| name == "NO_COLOR" && value.is_some_and(|set| !set.is_empty()))
}

/// Which of the relay's sources can be read.
struct Ready {
    has_signal: bool,
    has_message: bool,
    has_action: bool,
    has_input: bool,
    has_output: bool,
}

/// Why the relay's loop has ended.
enum Stop {
    Exited(u8),
    /// The supervisor died before the harness.
    Orphaned,
    Leaving(Quit),
}

/// Fields drop in order: after an error the terminal is restored before the harness is hung up.
struct Relay<'a> {
    console: Console,
    /// `None` once either end has hung up.
    pty: Option<Pty>,
    supervisor: Supervisor,
    signals: Signals,
    actions: Actions,
    decoder: Decoder,
    input: Queue,
    /// `None` once keys go straight to the harness.
    type_ahead: Option<&'a mut TypeAhead>,
    has_told_of_held_keys: bool,
    /// What a remote has typed. It is held back while the user is in the middle of a paste.
    remote_input: Vec<u8>,
    /// When to stop waiting for the rest of a key.
    give_up_at: Option<Instant>,
    /// When to stop waiting for a good moment to paint.
    paint_at: Option<Instant>,
    /// When the cursor counts as resting, if nothing more is drawn.
    rest_at: Option<Instant>,
    has_key_since_rest: bool,
    /// The cursor's column as the observer knows it. `None` if the observer has to be told again.
    told_column: Option<u16>,
    /// What the supervisor was last told about the console.
    shared_undo: Option<String>,
}

impl Relay<'_> {
    fn until_stop(&mut self, observer: &mut dyn Observer) -> io::Result<Stop> {
        let mut buffer = [0; READ_SIZE];
        loop {
            let Ready { has_signal, has_message, has_action, has_input, has_output } =
                self.wait()?;
            if has_signal {
                self.handle_signals();
            }
            if has_message {
                match self.supervisor.link.receive() {
                    Some(Message::Exited(code)) => return Ok(Stop::Exited(code)),
                    Some(_) => self.suspend()?,
                    None => return Ok(Stop::Orphaned),
                }
                continue;
            }
            if has_action && let Some(how) = self.run_actions() {
                return Ok(Stop::Leaving(how));
            }
            if has_input {
                let bytes = self.console.read(&mut buffer);
                self.take_bytes(bytes, observer);
            } else if is_due(self.give_up_at) {
                let decoded = self.decoder.give_up();
                self.take_input(decoded, observer);
            }
            self.give_held_keys(observer);
            if has_output {
                self.take_output(&mut buffer);
                let remarks = self.console.draw(Output::take_remarks);
                if remarks.iter().any(|remark| matches!(remark, Remark::PasteMode(_))) {
                    self.told_column = None;
                }
                remarks.into_iter().for_each(|remark| observer.remark(remark));
                self.rest_at = Some(Instant::now() + CURSOR_PATIENCE);
            } else if is_due(self.rest_at) {
                self.rest_at = None;
                self.has_key_since_rest = false;
                self.tell_cursor(observer);
            } else if is_due(self.paint_at) {
                self.paint_at = None;
                self.console.draw(Output::force_paint);
            }
            self.write_queued();
        }
    }

    fn finish(mut self, code: Option<u8>) -> Outcome {
        self.release_console();
        // On macOS the supervisor cannot exit while the pty has unread output.
        self.pty = None;
        let supervisor_code = self.supervisor.dismiss();
        let ended = Ended {
            interrupted: false,
            code: code.unwrap_or(supervisor_code),
            terminated: self.signals.release() || self.console.is_gone(),
        };
        Outcome::Ended { ended, last_words: self.console.draw(Output::last_words) }
    }

    fn leave(mut self, how: Quit) -> io::Result<Outcome> {
        self.flush_console();
        self.console.release_on_fresh_line();
        self.share_undo();
        // Held keys count as a draft, so the user has agreed to lose them.
        if let Some(type_ahead) = self.type_ahead.take() {
            *type_ahead = TypeAhead::default();
        }
        let Self { pty, supervisor, input, .. } = self;
        let mut departure = Departure::begin(Quitting { pty, supervisor, input }, how)?;
        if !self.signals.release() && !self.console.is_gone() {
            return Ok(Outcome::Left(departure));
        }
        // tandem itself is to end, so no next harness follows, and this one is waited for.
        let ended = Ended { code: departure.join(), terminated: true, interrupted: false };
        Ok(Outcome::Ended { ended, last_words: String::new() })
    }

    /// Sleeps until something can be read, or something queued can be written.
    fn wait(&self) -> io::Result<Ready> {
        let pty = self.pty.as_ref().map(AsFd::as_fd);
        let screen = self.console.busy_screen();
        // The pty and the keyboard are left unread while the other end lags, which bounds both
        // queues.
        let keyboard = if self.input.len() < INPUT_LIMIT { self.console.keyboard() } else { None };
        let pty_to_read = if screen.is_none() { pty } else { None };
        let pty_to_write = if self.input.is_empty() { None } else { pty };
        let wanted = [
            (Some(self.signals.as_fd()), POLLIN),
            (Some(self.supervisor.link.as_fd()), POLLIN),
            (Some(self.actions.as_fd()), POLLIN),
            (keyboard, POLLIN),
            (pty_to_read, POLLIN),
            (pty_to_write, POLLOUT),
            (screen, POLLOUT),
        ];
        let key_at = self.type_ahead.as_ref().and_then(|type_ahead| type_ahead.due_at());
        let deadline =
            [self.give_up_at, self.paint_at, self.rest_at, key_at].into_iter().flatten().min();
        let limit = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let [has_signal, has_message, has_action, has_input, has_output, ..] =
            wait_for(wanted, limit)?;
        Ok(Ready { has_signal, has_message, has_action, has_input, has_output })
    }

    /// Carries out the remotes' actions. Stops at a request to leave, and returns that.
    fn run_actions(&mut self) -> Option<Quit> {
        for action in self.actions.take() {
            match action {
                Action::Show(bar) => self.console.draw(|output| output.show(bar)),
                Action::Alert(text) => self.console.draw(|output| output.alert(&text)),
                Action::Type(text) => self.remote_input.extend(text.as_bytes()),
                Action::AwaitEcho => self.console.draw(Output::await_echo),
                Action::Readiness(readiness) => {
                    if let Some(type_ahead) = &mut self.type_ahead {
                        type_ahead.see_readiness(readiness);
                    }
                }
                Action::TurnBegan => {
                    if let Some(type_ahead) = &mut self.type_ahead {
                        type_ahead.see_turn();
                    }
                }
                Action::Leave(how) => return Some(how),
            }
        }
        self.paint_at = self.paint_at.or(self.paint_deadline());
        None
    }

    /// Takes what was typed between two harnesses. The terminal was not raw then, and has made a new
    /// line of each Enter.
    fn take_earlier_keys(&mut self, observer: &mut dyn Observer) -> io::Result<()> {
        if self.type_ahead.is_none() {
            return Ok(());
        }
        let [has_input] = wait_for([(self.console.keyboard(), POLLIN)], Some(Duration::ZERO))?;
        if has_input {
            let mut bytes = self.console.read(&mut [0; READ_SIZE]).to_vec();
            if let Some(last @ b'\n') = bytes.last_mut() {
                *last = b'\r';
            }
            self.take_bytes(&bytes, observer);
        }
        self.give_held_keys(observer);
        Ok(())
    }

    fn take_bytes(&mut self, bytes: &[u8], observer: &mut dyn Observer) {
        if self.type_ahead.is_none() {
            let decoded = self.decoder.feed(bytes);
            return self.take_input(decoded, observer);
        }
        let mut keys = self.decoder.feed_apart(bytes).into_iter().peekable();
        while let Some(mut key) = keys.next() {
            // A paste has no brackets until the harness has asked for them. Given at a person's
            // pace, each of its lines would be sent as a prompt.
            let is_typed =
                |next: &Decoded| !next.for_child.is_empty() && next.inputs != [Input::Report];
            let is_followed = keys.peek().is_some_and(is_typed);
            if key.inputs == [Input::Enter] && is_followed {
                key = Decoded::new_line();
            }
            self.take_input(key, observer);
        }
        self.await_rest_of_key();
    }

    fn take_input(&mut self, decoded: Decoded, observer: &mut dyn Observer) {
        self.await_rest_of_key();
        let passed = match &mut self.type_ahead {
            Some(type_ahead) => type_ahead.take(decoded, Instant::now()),
            None => Some(decoded),
        };
        self.tell_of_held_keys(observer);
        if let Some(decoded) = passed {
            self.give(decoded, observer);
        }
    }

    fn await_rest_of_key(&mut self) {
        self.give_up_at = self.decoder.timeout().map(|timeout| Instant::now() + timeout);
    }

    fn give_held_keys(&mut self, observer: &mut dyn Observer) {
        let now = Instant::now();
        while let Some(key) = self.type_ahead.as_mut().and_then(|ahead| ahead.next_due(now)) {
            self.give(key, observer);
        }
        self.tell_of_held_keys(observer);
        self.type_ahead.take_if(|type_ahead| type_ahead.is_over());
    }

    fn tell_of_held_keys(&mut self, observer: &mut dyn Observer) {
        let has_keys = self.type_ahead.as_ref().is_some_and(|type_ahead| type_ahead.has_keys());
        if std::mem::replace(&mut self.has_told_of_held_keys, has_keys) != has_keys {
            observer.remark(Remark::HeldKeys(has_keys));
        }
    }

    /// Queues input for the harness, and tells the observer of it.
    fn give(&mut self, decoded: Decoded, observer: &mut dyn Observer) {
        self.input.push(&decoded.for_child);
        // The cursor's column shows the effect of the previous key only if it has rested since.
        if !self.has_key_since_rest && !decoded.inputs.is_empty() {
            self.tell_cursor(observer);
        }
        if decoded.inputs.iter().any(|input| !matches!(input, Input::Report | Input::SwitchKey)) {
            self.has_key_since_rest = true;
            self.told_column = None;
            self.rest_at = Some(Instant::now() + CURSOR_PATIENCE);
        }
        decoded.inputs.into_iter().for_each(|input| observer.input(input));
        if let [digit @ b'1'..=b'9'] = decoded.for_child[..]
            && self.type_ahead.as_ref().is_some_and(|type_ahead| type_ahead.is_at_dialog())
        {
            observer.remark(Remark::NumberedAnswer(digit - b'0'));
        }
    }

    fn tell_cursor(&mut self, observer: &mut dyn Observer) {
        let column = self.console.draw(|output| output.cursor_column());
        if self.told_column.replace(column) != Some(column) {
            observer.remark(Remark::Cursor(column));
        }
    }

    fn paint_deadline(&mut self) -> Option<Instant> {
        self.console.draw(|output| output.is_stale()).then(|| Instant::now() + PAINT_PATIENCE)
    }

    /// Returns how many bytes the harness had for the screen.
    fn take_output(&mut self, buffer: &mut [u8]) -> usize {
        let Some(output) = (self.pty.as_ref()).and_then(|pty| read_available(pty, buffer)) else {
            self.pty = None;
            return 0;
        };
        let has_drawn_words = self.console.draw(|screen| {
            let before = screen.letters();
            screen.feed(output);
            screen.letters() > before
        });
        if has_drawn_words && let Some(type_ahead) = &mut self.type_ahead {
            type_ahead.see_words(Instant::now());
        }
        self.paint_at = self.paint_deadline();
        self.share_undo();
        output.len()
    }

    fn write_queued(&mut self) {
        if self.decoder.is_between_inputs() {
            self.input.push(&std::mem::take(&mut self.remote_input));
        }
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
        self.flush_console();
        self.console.release();
        self.share_undo();
    }

    fn flush_console(&mut self) {
        while !self.console.flush() && !self.signals.told_to_end() {
            self.handle_signals();
        }
    }

    fn resize(&mut self) {
        if let Some(pty) = &self.pty {
            self.decoder.bar_row = self.console.copy_size_to(pty);
        }
        self.paint_at = self.paint_deadline();
        self.share_undo();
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

    /// Waits for a harness that was hung up by its supervisor's death, and kills it if it lingers.
    /// Otherwise it could go on writing to its session unattended.
    fn end_orphan(&mut self) -> io::Result<()> {
        let deadline = Instant::now() + ORPHAN_GRACE;
        let mut buffer = [0; READ_SIZE];
        while let Some(pty) = &self.pty {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                self.supervisor.kill_job();
                break;
            };
            wait_for([(Some(pty.as_fd()), POLLIN)], Some(left))?;
            self.take_output(&mut buffer);
            self.console.flush();
        }
        Ok(())
    }
}

fn is_due(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| deadline <= Instant::now())
}
