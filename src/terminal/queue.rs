//! Bytes on their way to a terminal that may not be ready for them.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;

use rustix::io::Errno;

#[derive(Default, derive_more::Deref)]
pub(super) struct Queue(VecDeque<u8>);

impl Queue {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
    }

    /// Writes as much as `target` takes now. After an error the rest is discarded.
    pub(super) fn write_to(&mut self, target: impl AsFd) -> io::Result<()> {
        while !self.0.is_empty() {
            // The queue is written in one piece, since half an escape sequence would be read as
            // Esc.
            match rustix::io::write(&target, self.0.make_contiguous()) {
                Ok(0) | Err(Errno::AGAIN | Errno::INTR) => break,
                Ok(written) => {
                    self.0.drain(..written);
                }
                Err(error) => {
                    self.0.clear();
                    return Err(error.into());
                }
            }
        }
        Ok(())
    }
}

/// Reads what `source` has now, which may be nothing. `None` means that it has hung up.
pub(super) fn read_available(source: impl AsFd, buffer: &mut [u8]) -> Option<&[u8]> {
    match rustix::io::read(source, &mut *buffer) {
        Err(Errno::AGAIN | Errno::INTR) => Some(&[]),
        Ok(0) | Err(_) => None,
        Ok(length) => Some(&buffer[..length]),
    }
}
