//! Turns signals into something to poll, for as long as a child runs.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Once};
use std::time::Duration;
use std::{io, mem, ptr};

use filedescriptor::{Error, poll, pollfd};
pub(super) use filedescriptor::{POLLIN, POLLOUT};
use rustix::process::Signal;
use signal_hook::flag::register_conditional_default;
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use crate::platform;

const ENDING: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];
const INFORMING: [Signal; 3] = [Signal::CHILD, Signal::CONT, Signal::WINCH];

/// signal-hook never removes a handler. Between runs, this flag makes the handlers act as the
/// system's default would.
static ACT_AS_DEFAULT: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Caught {
    End { signal: Signal, from_keyboard: bool },
    Continued,
    Resized,
}

/// Readable when a signal has come or a child has changed state.
pub(super) struct Signals {
    delivery: SignalDelivery<UnixStream, WithRawSiginfo>,
    told_to_end: bool,
}

impl Signals {
    pub(super) fn catch() -> io::Result<Self> {
        static INSTALL_DEFAULTS: Once = Once::new();

        // What `nohup` made us ignore must stay ignored, for the child to inherit that too.
        let ending = || ENDING.into_iter().filter(|&signal| !is_ignored(signal));
        let wanted = ending().chain(INFORMING).map(Signal::as_raw);
        let (read, write) = UnixStream::pair()?;
        let delivery = SignalDelivery::with_pipe(read, write, WithRawSiginfo, wanted)?;
        ACT_AS_DEFAULT.store(false, Ordering::SeqCst);

        let mut installed = Ok(());
        INSTALL_DEFAULTS.call_once(|| {
            installed = ending().try_for_each(|signal| {
                register_conditional_default(signal.as_raw(), ACT_AS_DEFAULT.clone()).map(drop)
            });
        });
        installed.map(|()| Self { delivery, told_to_end: false })
    }

    /// Blocks until there may be something to [`take`](Self::take).
    pub(super) fn wait(&self, limit: Option<Duration>) -> io::Result<()> {
        wait_for([(Some(self.as_fd()), POLLIN)], limit).map(drop)
    }

    pub(super) fn take(&mut self) -> Vec<Caught> {
        let caught: Vec<_> = self.delivery.pending().filter_map(classify).collect();
        self.told_to_end |= caught.iter().any(|one| matches!(one, Caught::End { .. }));
        caught
    }

    pub(super) fn told_to_end(&self) -> bool {
        self.told_to_end
    }

    /// Gives signals their default effect again, and says whether any so far asked us to end.
    pub(super) fn release(&mut self) -> bool {
        ACT_AS_DEFAULT.store(true, Ordering::SeqCst);
        self.take();
        self.told_to_end
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.delivery.get_read().as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.release();
    }
}

fn classify(info: libc::siginfo_t) -> Option<Caught> {
    match Signal::from_named_raw(info.si_signo)? {
        Signal::CHILD => None,
        Signal::CONT => Some(Caught::Continued),
        Signal::WINCH => Some(Caught::Resized),
        signal => Some(Caught::End {
            signal,
            from_keyboard: is_from_keyboard(
                signal,
                platform::is_from_terminal(&info),
                is_in_foreground,
            ),
        }),
    }
}

/// Whether the user's Ctrl-C or Ctrl-\ sent the signal. Where the system does not tell a signal's
/// source, that is assumed whenever tandem is the foreground job.
fn is_from_keyboard(
    signal: Signal,
    is_from_terminal: Option<bool>,
    is_in_foreground: fn() -> bool,
) -> bool {
    matches!(signal, Signal::INT | Signal::QUIT)
        && is_from_terminal.unwrap_or_else(is_in_foreground)
}

fn is_in_foreground() -> bool {
    let terminal = std::fs::File::open("/dev/tty");
    terminal.is_ok_and(|it| rustix::termios::tcgetpgrp(it) == Ok(rustix::process::getpgrp()))
}

/// Polls the descriptors that are present, through any signal handlers that run meanwhile, and says
/// which of them are ready. None is if `limit` passed first.
pub(super) fn wait_for<const N: usize>(
    wanted: [(Option<BorrowedFd<'_>>, i16); N],
    limit: Option<Duration>,
) -> io::Result<[bool; N]> {
    let polled = |&(fd, events): &(Option<BorrowedFd>, _)| {
        Some(pollfd { fd: fd?.as_raw_fd(), events, revents: 0 })
    };
    let mut fds: Vec<_> = wanted.iter().filter_map(polled).collect();
    // Rounded up: `poll` counts whole milliseconds, and the caller would spin through a fraction of
    // one.
    let limit = limit.map(|limit| limit + Duration::from_micros(999));
    while let Err(error) = poll(&mut fds, limit) {
        match error {
            Error::Poll(error) | Error::Io(error) if error.kind() == io::ErrorKind::Interrupted => {
            }
            other => return Err(io::Error::other(other)),
        }
    }
    // On macOS, a descriptor that is listed twice gets the events of both entries in each. So an
    // entry counts only the events that it asked for, and errors.
    let mut ready = fds.iter().map(|fd| fd.revents & (fd.events | !(POLLIN | POLLOUT)) != 0);
    Ok(wanted.map(|(fd, _)| fd.is_some() && ready.next() == Some(true)))
}

// Neither rustix nor signal-hook has a safe way to read a disposition or to ignore a signal.

/// Runs `work` with Ctrl-C ignored, for when that key is a pager's, or must not end the whole session.
#[allow(unsafe_code)]
pub(crate) fn ignoring_ctrl_c<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: all zeros are a valid `sigaction`, and both pointers are to live values.
    let before = unsafe {
        let mut ignore: libc::sigaction = mem::zeroed();
        let mut before: libc::sigaction = mem::zeroed();
        ignore.sa_sigaction = libc::SIG_IGN;
        libc::sigaction(libc::SIGINT, &ignore, &mut before);
        before
    };
    let result = work();
    // SAFETY: this puts back the very action that the system gave out above.
    unsafe { libc::sigaction(libc::SIGINT, &before, ptr::null_mut()) };
    result
}

#[allow(unsafe_code)]
fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(signal.as_raw(), ptr::null(), &mut current);
        current.sa_sigaction == libc::SIG_IGN
    }
}

/// Lets this process choose its terminal's foreground job from the background, as a shell does.
#[allow(unsafe_code)]
pub(super) fn ignore_background_stops() {
    // SAFETY: this installs no handler, and replaces none: nothing here catches SIGTTOU.
    unsafe { libc::signal(libc::SIGTTOU, libc::SIG_IGN) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_word_from_the_system_ctrl_c_is_an_interrupt_in_the_foreground() {
        assert!(is_from_keyboard(Signal::INT, None, || true));
        assert!(!is_from_keyboard(Signal::INT, None, || false));
        assert!(!is_from_keyboard(Signal::INT, Some(false), || true));
        assert!(!is_from_keyboard(Signal::TERM, None, || true));
    }
}
