//! Takes the snapshots before and after each turn, on a thread that nothing has to wait for.

mod entering;
mod recording;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Sender, channel};

use anyhow::Result;
use jiff::Timestamp;

use super::store::sweep_weekly;
use crate::installation::Installation;
use crate::participant::Participant;
use recording::Recording;

#[derive(Clone)]
pub struct Recorder {
    messages: Sender<Message>,
    unhandled: Arc<AtomicUsize>,
}

enum Message {
    TurnMayBegin {
        session: String,
        at: Timestamp,
    },
    Progress {
        session: String,
        participant: Participant,
        is_at_work: bool,
    },
    /// Asks for a reply once all earlier messages are handled.
    Flush(Sender<()>),
}

impl Recorder {
    /// Starts the recorder's thread. `tell` is called with each remark for the user.
    pub fn start(
        installation: &Installation,
        tell: impl Fn(&str) + Send + 'static,
    ) -> Result<Self> {
        let sweeper = installation.reopen()?;
        // Nothing waits for the sweep. If tandem exits first, the next start sweeps again.
        std::thread::spawn(move || sweep_weekly(&sweeper));

        let mut recording = Recording::new(installation.reopen()?, Box::new(tell));
        let (messages, received) = channel();
        let recorder = Self { messages, unhandled: Arc::default() };
        let unhandled = recorder.unhandled.clone();
        std::thread::spawn(move || {
            for message in received {
                match message {
                    Message::TurnMayBegin { session, at } => recording.expect(&session, at),
                    Message::Progress { session, participant, is_at_work } => {
                        recording.look(&session, participant, is_at_work);
                    }
                    Message::Flush(done) => {
                        recording.wait_for_upkeep();
                        let _ = done.send(());
                    }
                }
                unhandled.fetch_sub(1, Ordering::SeqCst);
            }
        });
        Ok(recorder)
    }

    fn send(&self, message: Message) {
        self.unhandled.fetch_add(1, Ordering::SeqCst);
        let _ = self.messages.send(message);
    }

    /// Takes a snapshot now, because a turn may be about to begin.
    pub fn expect(&self, session: &str) {
        self.expect_since(session, Timestamp::now());
    }

    pub fn expect_since(&self, session: &str, at: Timestamp) {
        self.send(Message::TurnMayBegin { session: session.to_owned(), at });
    }

    /// Has the recorder check whether a turn has begun or ended. Call it when the journal has
    /// grown, or the participant has started or stopped working.
    pub fn look(&self, session: &str, participant: Participant, is_at_work: bool) {
        self.send(Message::Progress { session: session.to_owned(), participant, is_at_work });
    }

    pub fn is_busy(&self) -> bool {
        self.unhandled.load(Ordering::SeqCst) > 0
    }

    pub fn wait(&self) {
        let (done, flushed) = channel();
        self.send(Message::Flush(done));
        let _ = flushed.recv();
    }
}
