//! Notices a headless harness that goes on running after a limit has ended its turn.
//!
//! Copilot then waits for an answer to a question that nobody sees. The rule is for any harness:
//! once a lasting failure has been the last word in its transcript for a while, nothing will follow.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::harness::{Change, Opened, Turn};
use crate::store::Replica;

/// How long a failure must stand. A harness that retries, or that quits by itself, has done so by then.
const PATIENCE: Duration = Duration::from_secs(4);

pub struct StallWatch {
    transcript: Opened,
    /// How the transcript ended before the harness started. A failure there is an earlier turn's.
    inherited: Turn,
    grown_at: Instant,
    is_exempt: bool,
}

impl StallWatch {
    /// To be made before the harness starts.
    pub fn new(replica: &Replica) -> Result<Self> {
        let mut watch = Self {
            transcript: replica.open()?,
            inherited: Turn::Ended,
            grown_at: Instant::now(),
            is_exempt: replica.participant.spec().works_after_failure,
        };
        watch.catch_up();
        watch.inherited = watch.transcript.turn().clone();
        Ok(watch)
    }

    pub fn is_stalled(&mut self) -> bool {
        if self.is_exempt {
            return false;
        }
        self.catch_up();
        let turn = self.transcript.turn();
        matches!(turn, Turn::Failed(failure) if failure.is_lasting())
            && *turn != self.inherited
            && self.grown_at.elapsed() >= PATIENCE
    }

    /// Reads the transcript's new records. Errors are left to the sync after the turn, which
    /// reports them.
    fn catch_up(&mut self) {
        if matches!(self.transcript.change(), Ok(Change::Grown(_))) {
            let before = self.transcript.extent();
            self.transcript.findings().for_each(drop);
            if self.transcript.extent() != before {
                self.grown_at = Instant::now();
            }
        }
    }
}
