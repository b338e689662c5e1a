//! The user's terminal: raw while tandem holds it, and as it was found once released or dropped.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::process::getpgrp;
use rustix::termios::{self, OptionalActions, Termios, Winsize};

use super::input::height_without_bar;
use super::modes::ModeTracker;
use super::output::{Output, Size};
use super::queue::{Queue, read_available};
use super::signals::{POLLOUT, wait_for};

/// How long [`Console::flush`] waits for a terminal that takes nothing.
const STALL_LIMIT: Duration = Duration::from_secs(2);

pub(super) struct Console {
    keyboard: OwnedFd,
    screen: OwnedFd,
    original: Termios,
    unwritten: Queue,
    output: Output,
    /// Follows what reaches the terminal, the bar's own sequences included.
    modes: ModeTracker,
    /// Turns back on what [`release`](Self::release) turned off.
    redo: String,
    held: bool,
    gone: bool,
}

impl Console {
    pub(super) fn open(output: Output) -> io::Result<Self> {
        let _ = io::stdout().flush();
        // A background job stops here until `fg`, and so never saves the line editor's settings.
        let _ = termios::tcdrain(io::stdin());
        Ok(Self {
            keyboard: reopen_nonblocking(io::stdin().as_fd())?,
            screen: reopen_nonblocking(io::stdout().as_fd())?,
            original: termios::tcgetattr(io::stdin())?,
            unwritten: Queue::default(),
            output,
            modes: ModeTracker::default(),
            redo: String::new(),
            held: false,
            gone: false,
        })
    }

    pub(super) fn copy_settings_to(&self, pty: impl AsFd) -> io::Result<()> {
        Ok(termios::tcsetattr(pty, OptionalActions::Now, &self.original)?)
    }

    /// Gives `pty` all of the terminal but the bar, and returns the bar's row, counted from 1.
    pub(super) fn copy_size_to(&mut self, pty: impl AsFd) -> Option<u16> {
        let mut window = termios::tcgetwinsize(&self.screen).ok()?;
        let size = size_of(window);
        self.modes.set_rows(size.rows);
        if self.held {
            self.draw(|output| output.fit(size));
        }
        let bar_row = self.output.has_bar_at(size).then_some(size.rows);
        if bar_row.is_some() {
            window.ws_ypixel = height_without_bar(window.ws_ypixel, size.rows);
            window.ws_row -= 1;
        }
        let _ = termios::tcsetwinsize(pty, window);
        bar_row
    }

    /// Makes the terminal raw, with the modes that it had when it was released.
    pub(super) fn hold(&mut self) {
        let raw = raw(&self.original);
        self.gone |= termios::tcsetattr(&self.keyboard, OptionalActions::Now, &raw).is_err();
        self.held = true;
        let redo = std::mem::take(&mut self.redo);
        self.queue(redo.as_bytes());
        // After a stop from outside the bar is still up, but the shell has used the screen.
        self.draw(Output::withdraw);
    }

    pub(super) fn release(&mut self) {
        self.draw(Output::withdraw);
        self.redo = self.modes.redo();
        self.queue(self.modes.undo().as_bytes());
        self.flush();
        // From the background the settings are the shell's, and touching them would stop us.
        if std::mem::take(&mut self.held) && self.in_foreground() {
            let _ = termios::tcsetattr(&self.keyboard, OptionalActions::Now, &self.original);
        }
    }

    /// Releases the terminal from under a harness that has not tidied up.
    pub(super) fn release_on_fresh_line(&mut self) {
        self.draw(Output::withdraw);
        let text = self.modes.undo() + &self.output.fresh_line();
        self.queue(text.as_bytes());
        self.release();
    }

    /// While the terminal is held, the text that would remove the bar and undo the modes.
    pub(super) fn undo(&self) -> Option<String> {
        self.held.then(|| self.output.undo() + &self.modes.undo())
    }

    pub(super) fn is_gone(&self) -> bool {
        self.gone
    }

    /// Whether tandem is the terminal's foreground job. Also true if the terminal is not the
    /// controlling one, since job control does not apply then.
    pub(super) fn in_foreground(&self) -> bool {
        termios::tcgetpgrp(&self.keyboard).map_or(true, |group| group == getpgrp())
    }

    /// The keyboard, while it is ours to read.
    pub(super) fn keyboard(&self) -> Option<BorrowedFd<'_>> {
        (self.held && !self.gone).then(|| self.keyboard.as_fd())
    }

    /// The screen, while output is waiting for it.
    pub(super) fn busy_screen(&self) -> Option<BorrowedFd<'_>> {
        (!self.unwritten.is_empty()).then(|| self.screen.as_fd())
    }

    pub(super) fn read<'a>(&mut self, buffer: &'a mut [u8]) -> &'a [u8] {
        let input = read_available(&self.keyboard, buffer);
        self.gone |= input.is_none();
        input.unwrap_or_default()
    }

    /// Calls `act` on the [`Output`], and queues the bytes that this yields for the terminal.
    pub(super) fn draw<T>(&mut self, act: impl FnOnce(&mut Output) -> T) -> T {
        let result = act(&mut self.output);
        let bytes = self.output.take();
        self.queue(&bytes);
        result
    }

    fn queue(&mut self, output: &[u8]) {
        self.modes.observe(output);
        self.unwritten.push(output);
    }

    pub(super) fn write_queued(&mut self) {
        self.gone |= self.unwritten.write_to(&self.screen).is_err();
    }

    /// Waits for the queued output to be written. False if the terminal has stalled.
    pub(super) fn flush(&mut self) -> bool {
        while let Some(screen) = self.busy_screen() {
            if !matches!(wait_for([(Some(screen), POLLOUT)], Some(STALL_LIMIT)), Ok([true])) {
                return false;
            }
            self.write_queued();
        }
        true
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.release();
    }
}

/// Puts `terminal` right after the tandem that held it was killed.
pub(super) fn rescue(terminal: impl AsFd, original: &Termios, undo: &str) {
    // The user's shell may have been quicker, and then its settings must stay.
    let raw = raw(original);
    let still_raw = termios::tcgetattr(&terminal).is_ok_and(|now| {
        now.input_modes == raw.input_modes && now.output_modes == raw.output_modes
    });
    if still_raw {
        let _ = termios::tcsetattr(&terminal, OptionalActions::Now, original);
    }
    let _ = rustix::io::write(terminal, undo.as_bytes());
}

fn size_of(window: Winsize) -> Size {
    Size { rows: window.ws_row, columns: window.ws_col }
}

fn raw(original: &Termios) -> Termios {
    let mut raw = original.clone();
    raw.make_raw();
    raw
}

/// Opens the terminal afresh, because `O_NONBLOCK` on `stream` itself would reach the user's shell.
///
/// After `su` the device may be closed to us; then a blocking copy has to do.
fn reopen_nonblocking(stream: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    termios::ttyname(stream, Vec::new())
        .and_then(|path| rustix::fs::open(path, flags, Mode::empty()))
        .or_else(|_| stream.try_clone_to_owned())
}
