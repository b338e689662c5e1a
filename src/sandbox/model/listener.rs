//! Accepts loopback connections, one thread each, and ends them all on drop.

use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// How often a waiting thread looks at its condition again.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Tells the threads that serve connections to give up.
pub(super) type Stop = AtomicBool;

pub(super) struct Listener {
    address: SocketAddr,
    stop: Arc<Stop>,
    accepting: Option<JoinHandle<()>>,
}

impl Listener {
    pub(super) fn start(
        serve: impl Fn(&TcpStream, &Stop) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = socket.local_addr()?;
        let stop = Arc::new(Stop::default());
        let watched = Arc::clone(&stop);
        let accepting = thread::Builder::new().spawn(move || accept(&socket, &watched, &serve))?;
        Ok(Self { address, stop, accepting: Some(accepting) })
    }

    pub(super) fn port(&self) -> u16 {
        self.address.port()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::SeqCst);
        // A connection to ourselves is the portable way to wake a blocked `accept`.
        if TcpStream::connect(self.address).is_ok()
            && let Some(accepting) = self.accepting.take()
        {
            let _ = accepting.join();
        }
    }
}

fn accept(
    socket: &TcpListener,
    stop: &Stop,
    serve: &(impl Fn(&TcpStream, &Stop) -> io::Result<()> + Sync),
) {
    thread::scope(|scope| {
        let mut open = Vec::new();
        for connection in socket.incoming().take_while(|_| !stop.load(Ordering::SeqCst)) {
            let Ok(stream) = connection.map(Arc::new) else {
                // `accept` usually fails for lack of file descriptors, which is temporary.
                thread::sleep(POLL_INTERVAL);
                continue;
            };
            open.push(Arc::downgrade(&stream));
            open.retain(|stream| stream.strong_count() > 0);
            // A failure concerns one client, which sees its connection close.
            let _ = thread::Builder::new().spawn_scoped(scope, move || serve(&stream, stop));
        }
        for stream in open.iter().filter_map(|stream| stream.upgrade()) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    });
}
