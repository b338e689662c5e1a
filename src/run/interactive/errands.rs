//! Lends the terminal to one of tandem's own commands, between two launches of a harness.

use super::driver::Message;
use super::{Errand, Launcher};
use crate::session::control::{Front, Listener};
use crate::terminal;

pub enum AfterErrand {
    /// The harness opens again, with this remark on the bar.
    Reopen { remark: Option<String> },
    /// tandem was told to end meanwhile.
    Terminate,
}

impl Launcher<'_> {
    /// Has the front end run the errand, once the harness has gone and its last checkpoint is taken.
    pub(super) fn run_errand(&mut self, errand: Errand) -> AfterErrand {
        self.await_departures(|_| true);
        self.recorder.wait();
        // The errand asks any tandem that runs the session for its state, and this one could not answer.
        self.listener = None;
        let after = (self.front.run_errand)(errand, &self.session);
        self.listen();
        after
    }

    /// Opens the socket through which other commands reach this terminal.
    pub(super) fn listen(&mut self) {
        if !terminal::is_present() {
            return;
        }
        let requests = self.sender.clone();
        let forward = move |request, asker| requests.send(Message::Request(request, asker)).is_ok();
        match Listener::start(self.client.env(), Front::Terminal, forward) {
            Ok(listener) => self.listener = Some(listener),
            Err(error) => {
                (self.front.warn)(&format!("other commands cannot reach this terminal: {error:#}"));
            }
        }
    }
}
