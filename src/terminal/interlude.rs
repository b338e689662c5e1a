//! Keeps the menu's key from killing tandem between two harnesses.
//!
//! The terminal has its usual settings then, under which Ctrl-\ sends SIGQUIT.

use std::io;

use rustix::process::getpgrp;
use rustix::termios::{self, OptionalActions, SpecialCodeIndex};

/// Until this is dropped, the terminal queues its quit key like any other. Ctrl-C still interrupts.
pub(crate) struct Interlude {
    quit_key: u8,
}

impl Interlude {
    /// `None` if there is no terminal to change.
    pub(crate) fn begin() -> Option<Self> {
        replace_quit_key(libc::_POSIX_VDISABLE).map(|quit_key| Self { quit_key })
    }
}

impl Drop for Interlude {
    fn drop(&mut self) {
        replace_quit_key(self.quit_key);
    }
}

fn replace_quit_key(key: u8) -> Option<u8> {
    let terminal = io::stdin();
    // From the background the settings are the shell's, and touching them would stop tandem.
    if termios::tcgetpgrp(&terminal).ok()? != getpgrp() {
        return None;
    }
    let mut settings = termios::tcgetattr(&terminal).ok()?;
    let before = std::mem::replace(&mut settings.special_codes[SpecialCodeIndex::VQUIT], key);
    termios::tcsetattr(&terminal, OptionalActions::Now, &settings).ok()?;
    Some(before)
}
