//! Lets any thread act on a running harness and on the bar.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use super::input::{PASTE_END, PASTE_START};
use super::{Bar, Quit};

/// A figure space: unseen, and drawn for no other reason.
pub(super) const PROBE: char = '\u{2007}';

pub(super) enum Order {
    Show(Bar),
    Alert(String),
    Type(String),
    Probe,
    Leave(Quit),
}

/// Never blocks, and does nothing after the run or in a run without a terminal.
#[derive(Clone)]
pub(crate) struct Remote(Option<(Sender<Order>, Arc<Waker>)>);

/// Both ends live as long as any user, so that waking never meets a closed socket.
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
        self.send(Order::Show(bar));
    }

    /// Rings the terminal's bell.
    pub(crate) fn ring(&self) {
        self.alert("\x07".to_owned());
    }

    /// Sends the terminal a [`notification`](super::notification).
    pub(crate) fn alert(&self, sequence: String) {
        self.send(Order::Alert(sequence));
    }

    /// Gives the harness `text` as one bracketed paste, which nothing in it can end.
    pub(crate) fn paste(&self, text: &str) {
        let text = text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "");
        self.send(Order::Type(format!("{PASTE_START}{text}{PASTE_END}")));
    }

    /// Pastes one blank character, and has the observer told when the harness draws it.
    pub(crate) fn probe(&self) {
        self.send(Order::Probe);
        self.paste(&PROBE.to_string());
    }

    pub(crate) fn press(&self, keys: &'static str) {
        self.send(Order::Type(keys.to_owned()));
    }

    /// Makes the run return at once, while the harness quits out of sight.
    pub(crate) fn leave(&self, how: Quit) {
        self.send(Order::Leave(how));
    }

    fn send(&self, order: Order) {
        if let Some((orders, waker)) = &self.0
            && orders.send(order).is_ok()
        {
            // A full socket is readable already.
            let _ = (&waker.writer).write(&[0]);
        }
    }
}

/// The relay's end: readable when there may be orders.
pub(super) struct Orders {
    orders: Receiver<Order>,
    waker: Arc<Waker>,
}

impl Orders {
    pub(super) fn open() -> io::Result<(Self, Remote)> {
        let (writer, reader) = UnixStream::pair()?;
        writer.set_nonblocking(true)?;
        reader.set_nonblocking(true)?;
        let waker = Arc::new(Waker { writer, reader });
        let (sender, orders) = mpsc::channel();
        Ok((Self { orders, waker: waker.clone() }, Remote(Some((sender, waker)))))
    }

    pub(super) fn take(&self) -> Vec<Order> {
        let _ = (&self.waker.reader).read(&mut [0; 256]);
        self.orders.try_iter().collect()
    }
}

impl AsFd for Orders {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.waker.reader.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pasted_text_cannot_end_its_paste() {
        let (orders, remote) = Orders::open().unwrap();
        remote.paste("a\x1b[201~\r\n\tb\u{9b}201~\x03");
        let pasted = "\x1b[200~a[201~\n\tb201~\x1b[201~";
        assert!(matches!(&orders.take()[..], [Order::Type(text)] if text == pasted));
    }

    #[test]
    fn a_remote_never_blocks_and_outlives_its_run() {
        let (orders, remote) = Orders::open().unwrap();
        (0..10_000).for_each(|_| remote.ring());
        assert_eq!(orders.take().len(), 10_000);
        drop(orders);
        remote.leave(Quit::Terminate);
    }
}
