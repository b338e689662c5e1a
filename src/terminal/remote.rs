//! Lets any thread act on a running harness and on the bar.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use super::input::{PASTE_END, PASTE_START};
use super::{Bar, Quit, Readiness};

/// What is pasted to find out whether a composer takes input. A figure space is invisible, and no
/// harness draws one for any other reason.
pub(super) const PROBE: char = '\u{2007}';

/// What a [`Remote`] asks the relay to do.
pub(super) enum Action {
    Show(Bar),
    Alert(String),
    Type(String),
    /// Watch the output for the next [`PROBE`].
    AwaitEcho,
    Readiness(Readiness),
    TurnBegan,
    Leave(Quit),
}

/// A handle on the relay. It never blocks, and does nothing after the run or in a run without a
/// terminal.
#[derive(Clone)]
pub(crate) struct Remote(Option<Connection>);

#[derive(Clone)]
struct Connection {
    actions: Sender<Action>,
    waker: Arc<Waker>,
}

/// Wakes the relay from `poll`, which a channel cannot. Both ends live as long as any remote, so
/// that waking never meets a closed socket.
struct Waker {
    writer: UnixStream,
    reader: UnixStream,
}

impl Remote {
    pub(crate) fn detached() -> Self {
        Self(None)
    }

    /// Changes what the bar says, if the run has one.
    pub(crate) fn show(&self, bar: Bar) {
        self.send(Action::Show(bar));
    }

    /// Rings the terminal's bell.
    pub(crate) fn ring(&self) {
        self.alert("\x07".to_owned());
    }

    /// Sends the terminal a [`notification`](super::notification).
    pub(crate) fn alert(&self, sequence: String) {
        self.send(Action::Alert(sequence));
    }

    /// Gives the harness `text` as one bracketed paste. Control characters are left out, so that
    /// the text cannot end the paste.
    pub(crate) fn paste(&self, text: &str) {
        let text = text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "");
        self.send(Action::Type(format!("{PASTE_START}{text}{PASTE_END}")));
    }

    /// Pastes one blank character. The observer gets an echo when the harness draws that character.
    pub(crate) fn probe(&self) {
        self.send(Action::AwaitEcho);
        self.paste(&PROBE.to_string());
    }

    pub(crate) fn press(&self, keys: &'static str) {
        self.send(Action::Type(keys.to_owned()));
    }

    /// Says what becomes of the keys that are held for the harness's start.
    pub(crate) fn tell_readiness(&self, readiness: Readiness) {
        self.send(Action::Readiness(readiness));
    }

    /// Says that the harness has begun its first turn, which may have overtaken the held keys.
    pub(crate) fn tell_of_turn(&self) {
        self.send(Action::TurnBegan);
    }

    /// Makes the run return at once, while the harness quits out of sight.
    pub(crate) fn leave(&self, how: Quit) {
        self.send(Action::Leave(how));
    }

    fn send(&self, action: Action) {
        if let Some(Connection { actions, waker }) = &self.0
            && actions.send(action).is_ok()
        {
            // The write fails only if the socket is full, and then the relay wakes anyway.
            let _ = (&waker.writer).write(&[0]);
        }
    }
}

/// The relay's end: readable when there may be actions.
pub(super) struct Actions {
    actions: Receiver<Action>,
    waker: Arc<Waker>,
}

impl Actions {
    pub(super) fn open() -> io::Result<(Self, Remote)> {
        let (writer, reader) = UnixStream::pair()?;
        writer.set_nonblocking(true)?;
        reader.set_nonblocking(true)?;
        let waker = Arc::new(Waker { writer, reader });
        let (sender, actions) = mpsc::channel();
        Ok((
            Self { actions, waker: waker.clone() },
            Remote(Some(Connection { actions: sender, waker })),
        ))
    }

    pub(super) fn take(&self) -> Vec<Action> {
        let _ = (&self.waker.reader).read(&mut [0; 256]);
        self.actions.try_iter().collect()
    }
}

impl AsFd for Actions {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.waker.reader.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pasted_text_cannot_end_its_paste() {
        let (actions, remote) = Actions::open().unwrap();
        remote.paste("a\x1b[201~\r\n\tb\u{9b}201~\x03");
        let pasted = "\x1b[200~a[201~\n\tb201~\x1b[201~";
        assert!(matches!(&actions.take()[..], [Action::Type(text)] if text == pasted));
    }

    #[test]
    fn a_remote_never_blocks() {
        let (actions, remote) = Actions::open().unwrap();
        (0..10_000).for_each(|_| remote.ring());
        assert_eq!(actions.take().len(), 10_000);
    }

    #[test]
    fn a_remote_outlives_its_run() {
        let (actions, remote) = Actions::open().unwrap();
        drop(actions);
        remote.leave(Quit::Terminate);
    }
}
