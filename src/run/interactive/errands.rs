//! Lends the terminal to one of tandem's own commands, between two launches of a harness.

use super::driver::Message;
use super::{Errand, Launcher};
use crate::session::control::Listener;
use crate::terminal;

impl Launcher<'_> {
    /// Has the front end run the errand, and returns what the bar should say of it afterwards.
    pub(super) fn run_errand(&mut self, errand: Errand) -> Option<String> {
        self.await_departures(|_| true);
        self.recorder.wait();
        // The errand asks any tandem that runs the session for its state, and this one could not answer.
        self.listener = None;
        let remark = (self.front.run_errand)(errand, &self.session);
        self.listen();
        remark
    }

    /// Opens the socket through which other commands reach this terminal.
    pub(super) fn listen(&mut self) {
        if !terminal::is_present() {
            return;
        }
        let requests = self.sender.clone();
        let forward = move |request, asker| requests.send(Message::Request(request, asker)).is_ok();
        match Listener::start(self.client.env(), forward) {
            Ok(listener) => self.listener = Some(listener),
            Err(error) => {
                (self.front.warn)(&format!("other commands cannot reach this terminal: {error:#}"));
            }
        }
    }
}
