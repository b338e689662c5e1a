//! The socket between tandem and its supervisor: one line of text for each message.
//!
//! Each side learns of the other's death, even by SIGKILL, when the socket closes.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Message {
    /// To tandem: the harness runs, with this process id.
    Started(u32),
    /// To tandem: why the harness could not start.
    Failed(String),
    /// To tandem: a signal stopped the harness.
    Stopped,
    /// To tandem: the harness ended with this code.
    Exited(u8),
    /// To the supervisor: the user's terminal is raw, and this text undoes its modes.
    Holding(String),
    /// To the supervisor: the user's terminal is as tandem found it.
    Released,
}

impl Message {
    fn to_line(&self) -> String {
        match self {
            Self::Started(pid) => format!("started {pid}\n"),
            Self::Failed(reason) => format!("failed {}\n", reason.replace('\n', " ")),
            Self::Stopped => "stopped\n".to_owned(),
            Self::Exited(code) => format!("exited {code}\n"),
            Self::Holding(undo) => format!("holding {undo}\n"),
            Self::Released => "released\n".to_owned(),
        }
    }

    fn from_line(line: &str) -> Option<Self> {
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        match word {
            "started" => rest.parse().ok().map(Self::Started),
            "failed" => Some(Self::Failed(rest.to_owned())),
            "stopped" => Some(Self::Stopped),
            "exited" => rest.parse().ok().map(Self::Exited),
            "holding" => Some(Self::Holding(rest.to_owned())),
            "released" => Some(Self::Released),
            _ => None,
        }
    }
}

pub(super) struct Link(UnixStream);

impl Link {
    pub(super) fn new(socket: UnixStream) -> Self {
        Self(socket)
    }

    /// A dead peer is no error here: [`receive`](Self::receive) reports it.
    pub(super) fn send(&self, message: &Message) {
        let _ = (&self.0).write_all(message.to_line().as_bytes());
    }

    /// Waits for the next message. `None` means that the other side is gone.
    pub(super) fn receive(&self) -> Option<Message> {
        let mut line = Vec::new();
        loop {
            // No read-ahead: a message waiting in a buffer would not wake `poll`.
            let mut byte = [0];
            match (&self.0).read(&mut byte) {
                Ok(1) if byte == *b"\n" => break,
                Ok(1) => line.extend(byte),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => return None,
            }
        }
        Message::from_line(&String::from_utf8_lossy(&line))
    }

    pub(super) fn close(&self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_arrive_in_order_and_then_the_end() {
        let (near, far) = UnixStream::pair().unwrap();
        let (near, far) = (Link::new(near), Link::new(far));
        let sent = [
            Message::Started(41),
            Message::Failed("no such file".into()),
            Message::Stopped,
            Message::Exited(143),
            Message::Holding(String::new()),
            Message::Holding("\x1b[0 q".into()),
            Message::Released,
        ];
        sent.iter().for_each(|message| near.send(message));
        near.close();
        let received: Vec<_> = std::iter::from_fn(|| far.receive()).collect();
        assert_eq!(received, sent);
    }
}
