//! Starts a replica afresh: when its participant joins, or in place of one that cannot go on.

use anyhow::{Result, bail};

use super::{Run, ingest, opening_note, titles};
use crate::conversation::Key;
use crate::harness::{Native, NewSession, Program, Transcript};
use crate::participant::Participant;
use crate::programs;
use crate::store::{Fault, Replica, Session, State};
use crate::sync::Engine;

/// What a new native session is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Current,
    /// A current replica, in place of one in which a turn has just failed.
    SecondTry,
    Scratch,
    /// A scratch replica while the participant has another, whose id it must not take.
    FurtherScratch,
}

/// Has the harness make an empty native session for the session's current conversation.
pub fn create_native(
    engine: &Engine,
    session: &Session,
    participant: Participant,
    purpose: Purpose,
    program: &Program,
) -> Result<Native> {
    let state = match purpose {
        Purpose::Current | Purpose::SecondTry => &State::Current,
        Purpose::Scratch | Purpose::FurtherScratch => &State::SCRATCH,
    };
    let cache_key = Key::of(&session.id).part(participant);
    let title = if state.is_scratch() {
        Some(titles::placeholder(session))
    } else {
        titles::wanted(engine, session).map(|title| title.text)
    };
    let opening_note = opening_note::text(engine.store(), session, participant, state)?;
    let replicas = engine.store().replicas_of(&session.id)?.into_iter();
    let own = replicas
        .filter(|replica| replica.participant == participant && !replica.state.is_scratch());
    let earlier: Vec<Native> = own.map(|replica| replica.native).collect();
    participant.harness.create(
        program,
        &NewSession {
            title: title.as_deref(),
            opening_note: &opening_note,
            earlier: &earlier,
            is_second_try: purpose == Purpose::SecondTry,
            cache_key: state.is_scratch().then_some(cache_key),
            reusable_id: (purpose == Purpose::Scratch).then(|| reusable_id(cache_key)),
        },
    )
}

fn reusable_id(key: Key) -> uuid::Uuid {
    let hash = blake3::hash(key.to_string().as_bytes());
    let bytes = std::array::from_fn(|at| hash.as_bytes()[at]);
    uuid::Builder::from_random_bytes(bytes).into_uuid()
}

/// Gives the participant an empty current replica, in place of any that it has.
pub fn add_current(
    engine: &Engine,
    session: &Session,
    to: Participant,
    program: &Program,
) -> Result<()> {
    let native = create_native(engine, session, to, Purpose::Current, program)?;
    engine.store().add_replica(session.conversation, to, &native, State::Current).map(drop)
}

impl Run<'_> {
    /// Starts an empty replica in place of `replica`, whose files stay as they are.
    pub(super) fn rebuild(
        &mut self,
        session: &Session,
        replica: &mut Replica,
        transcript: &mut dyn Transcript,
        reason: Fault,
    ) -> Result<bool> {
        replica.state.mark_faulty(reason.clone());
        // No harness will run on the old replica again, so its open calls get no results.
        ingest::close_calls(&self.engine.installation, replica, transcript)?;
        let report = self.report.of(replica.participant);
        if report.rebuilt_because.is_some() || replica.state.is_scratch() {
            bail!(
                "cannot use the new {} session {}: {reason}",
                replica.participant,
                replica.native.path.display()
            );
        }
        let program =
            programs::for_session(&self.engine.installation, replica.participant, session)?;
        add_current(self.engine, session, replica.participant, &program)?;
        tracing::info!("{} {} was rebuilt, because {reason}", session.id, replica.participant);
        report.rebuilt_because = Some(reason.to_string());
        report.was_rewound |= reason == Fault::Rewound;
        Ok(true)
    }
}
