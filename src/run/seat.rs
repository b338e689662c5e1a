//! A participant's side while a front end runs its harness in a way of its own, as behind an editor.
//!
//! The front end starts and ends the process, and talks to it. The seat has all that is the same as in
//! the terminal: the lease, the launch, the watcher, the checkpoints, and the reading of how a turn went.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::attempt::{self, Attempt};
use super::claim;
use super::launch::{self, Prepared, Purpose};
use super::second_try::{self, Start, Trouble};
use super::stall::StallWatch;
use crate::checkpoint::Recorder;
use crate::harness::{Failure, Native, Program, Tracker, Turn};
use crate::participant::Participant;
use crate::programs;
use crate::session::{Client, lookup};
use crate::store::{Kind, Replica, Seq, Session};
use crate::sync::{self, Filling, Goal, Lease, News, Report, Targets, Trial, Watcher};

/// A harness may say that a turn is over a moment before its transcript does.
const TIME_TO_SAVE: Duration = Duration::from_secs(2);

pub struct Seat {
    pub participant: Participant,
    pub native: Native,
    /// Has to live until the harness has ended.
    pub program: Program,
    session: String,
    watcher: Watcher,
    recorder: Recorder,
}

/// What taking a seat needs besides the session and the participant.
pub struct Taker<'a> {
    /// The name of the socket on which the front end listens.
    pub socket: &'a str,
    pub filling: &'a Filling,
    pub recorder: &'a Recorder,
    /// Is called on another thread after each sync.
    pub on_news: Box<dyn Fn(News) + Send>,
}

/// A turn that has begun.
pub struct OpenTurn {
    /// The journal's last event before it.
    start: Seq,
    began_at: Timestamp,
    stall: StallWatch,
}

/// How a turn has ended, by its transcript.
pub struct Verdict {
    pub failure: Option<Failure>,
    /// The journal has got a prompt from the turn, which another participant can take up.
    pub has_prompt: bool,
    /// Set if the journal has got nothing of the turn.
    pub unsaved_warning: Option<String>,
    start: Seq,
}

/// A new side on trial, for a turn that the provider has refused on the old one.
pub struct SecondTry {
    trial: Trial,
    /// The prompt to send, unless that is the user's own once more.
    pub continuation: Option<String>,
    pub announcement: String,
}

impl Seat {
    /// Brings the side up to date and prepares its launch. Also returns what the sync did, and what the
    /// user should know.
    pub fn take(
        client: &Client,
        session: &Session,
        participant: Participant,
        taker: Taker,
    ) -> Result<(Self, Report, Vec<String>)> {
        let Taker { socket, filling, recorder, on_news } = taker;
        // If the harness cannot run, nothing is to be written for it.
        programs::for_session(client.installation(), participant, session)?;
        let (watched, report) = claim(client, session, participant, socket, filling)?;
        // The claim has read the last harness's last records, which may change the mode or the folder.
        let session = client.store().session(&session.id)?;
        let purpose = Purpose::Interface { args: &[], socket, builds: false, is_in_editor: true };
        let Prepared { program, notes } = launch::prepare(client, &session, participant, purpose)?;
        let native = watched.native.clone();
        let after_sync = Box::new(move |_: &_, news| on_news(news));
        let watcher = Watcher::start(&client.engine, watched, Targets::All, after_sync)?;
        tracing::info!("{} {participant} starts for an editor", session.id);
        let recorder = recorder.clone();
        let seat = Self { participant, native, program, session: session.id, watcher, recorder };
        Ok((seat, report, notes))
    }

    pub fn track(&self, tracker: Box<dyn Tracker>) {
        self.watcher.track(tracker);
    }

    fn replica(&self, client: &Client) -> Result<Replica> {
        client.store().replica_in(&self.session, self.participant)?.with_context(Replica::gone)
    }

    /// Whether the harness has to be started anew to have the conversation as it is now.
    pub fn is_outdated(&self, client: &Client) -> Result<bool> {
        sync::catch_up_journal(&client.engine, &self.session);
        let replica = self.replica(client)?;
        Ok(replica.state.fault().is_some()
            || client.store().pending_count(&replica)? > 0
            || !client.store().held_but_discarded(&replica)?.is_empty())
    }

    /// Whether the transcript ends in a running turn or an open call, so that the harness has more to write.
    pub fn is_unsettled(&self, client: &Client) -> Result<bool> {
        let mut transcript = self.replica(client)?.open()?;
        let mut open_calls = Vec::new();
        transcript.close_calls(&mut open_calls);
        Ok(!open_calls.is_empty() || *transcript.turn() == Turn::Running)
    }

    /// Call just before the prompt is sent. Returns once the files have their checkpoint.
    pub fn begin_turn(&mut self, client: &Client) -> Result<OpenTurn> {
        let replica = self.replica(client)?;
        self.recorder.expect(&self.session);
        self.recorder.wait();
        self.watcher.expect_move();
        Ok(OpenTurn {
            start: client.store().head(replica.conversation)?,
            began_at: Timestamp::now(),
            stall: StallWatch::new(&replica)?,
        })
    }

    /// Call whenever the journal has grown.
    pub fn see_progress(&self, is_at_work: bool) {
        self.recorder.look(&self.session, self.participant, is_at_work);
    }

    /// Reads the turn to its end. `may_still_write` is false if the harness is gone.
    pub fn end_turn(
        &mut self,
        client: &Client,
        turn: OpenTurn,
        may_still_write: bool,
    ) -> Result<Verdict> {
        self.watcher.expect_move();
        let deadline = Instant::now() + TIME_TO_SAVE;
        let (replica, state) = loop {
            sync::sync(&client.engine, &self.session, Goal::reading())?;
            let replica = self.replica(client)?;
            let state = replica.open()?.turn().clone();
            if state != Turn::Running || !may_still_write || Instant::now() > deadline {
                break (replica, state);
            }
            std::thread::sleep(Duration::from_millis(20));
        };
        self.see_progress(false);
        lookup::note_new_turn(client, &self.session)?;
        let events = Attempt::since(client.store(), &replica, turn.start)?.events;
        let is_saved = !events.is_empty();
        let has_prompt = events.iter().any(|event| event.kind == Kind::Prompt);
        // An older failure stays in a transcript to which the turn has added nothing.
        let is_new = |failure: &Failure| is_saved || failure.at > Some(turn.began_at);
        let failure = match state {
            Turn::Failed(failure) if is_new(&failure) => Some(failure),
            _ => None,
        };
        let unsaved_warning =
            (!is_saved).then(|| attempt::not_saved(self.participant, &replica.native));
        Ok(Verdict { failure, has_prompt, unsaved_warning, start: turn.start })
    }

    /// Call once the harness has ended. The side is free when the lease is dropped.
    pub fn leave(self) -> Result<Lease> {
        Ok(self.watcher.stop()?.lease)
    }
}

impl OpenTurn {
    /// Whether the harness keeps its turn open although a limit has ended it.
    pub fn is_stalled(&mut self) -> bool {
        self.stall.is_stalled()
    }
}

impl SecondTry {
    /// Why the turn deserves a second try, if it does: its provider has refused it before any step.
    pub fn reason(
        client: &Client,
        session: &str,
        participant: Participant,
        verdict: &Verdict,
    ) -> Result<Option<Trouble>> {
        let Some(trouble) = verdict.failure.as_ref().and_then(Trouble::of_failure) else {
            return Ok(None);
        };
        let stuck = client.store().replica_in(session, participant)?.with_context(Replica::gone)?;
        let has_step = Attempt::since(client.store(), &stuck, verdict.start)?.has_step;
        Ok((!has_step).then_some(trouble))
    }

    /// Call once the harness has left the old side.
    pub fn begin(
        client: &Client,
        session: &str,
        participant: Participant,
        verdict: &Verdict,
        trouble: &Trouble,
    ) -> Result<Self> {
        sync::catch_up_journal(&client.engine, session);
        let stuck = client.store().replica_in(session, participant)?.with_context(Replica::gone)?;
        let attempt = Attempt::since(client.store(), &stuck, verdict.start)?;
        let (trial, start) = second_try::begin(&client.engine, &stuck, trouble, &attempt, true)?;
        let continuation = match start {
            Start::SamePrompt => None,
            Start::Continuation(prompt) => Some(prompt),
        };
        Ok(Self { trial, continuation, announcement: trouble.announcement(participant) })
    }

    pub fn filling(&self) -> &Filling {
        &self.trial.filling
    }

    pub fn has_passed(&self, client: &Client) -> Result<bool> {
        second_try::has_passed(&client.engine, &self.trial)
    }

    /// Goes back to the old side. Call once the harness has left the new one.
    pub fn fail(self, client: &Client) -> Result<()> {
        self.trial.fail(client.installation())
    }
}
