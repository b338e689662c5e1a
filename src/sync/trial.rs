//! Puts a new replica on trial in place of one that its harness or its provider will not take.
//!
//! Whatever is wrong with the old native session, the journal does not have it: no provider's name,
//! no encrypted reasoning, no broken record. So no cause need be known. If the new replica does no
//! better, it is removed, and the old one comes back with the thinking that only it has.

use anyhow::{Context, Result};

use super::{Goal, Purpose, SessionLock, Targets, create_native};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::programs;
use crate::store::{CachedPrefix, Fault, Replica, ReplicaId, Seq, Session, State};
use crate::sync::Engine;

/// How a new replica is filled.
#[derive(Clone, Default)]
pub struct Filling {
    /// A context budget in tokens, which overrules the configured one.
    pub budget: Option<u64>,
    /// The events of a turn that its harness is about to take again. It is not given them, and when
    /// it records them they are known for the same.
    pub repeated: Vec<Seq>,
    /// For a scratch replica, the prefix that its provider is to cache.
    pub cached_prefix: Option<CachedPrefix>,
}

impl Filling {
    pub fn goal(&self, targets: Targets) -> Goal {
        let through = self.repeated.first().map(|first| first.before());
        Goal { budget: self.budget, through, ..Goal::entering(targets) }
    }
}

pub struct Trial {
    old: ReplicaId,
    pub new: ReplicaId,
    /// The journal's last event when the trial began.
    pub start: Seq,
    pub filling: Filling,
}

impl Trial {
    /// `window` is the model's, if the failure has told it.
    pub fn begin(
        engine: &Engine,
        session: &Session,
        participant: Participant,
        reason: &str,
        window: Option<u64>,
        filling: Filling,
    ) -> Result<Self> {
        let store = engine.store();
        let program = programs::for_session(&engine.installation, participant, session)?;
        let _lock = SessionLock::take(engine.store(), &session.id)?;
        let old = store.current_replica(session.conversation, participant)?;
        let mut old = old.with_context(Replica::gone)?;
        let native = create_native(engine, session, participant, Purpose::SecondTry, &program)?;
        tracing::info!("{} {participant} is tried in a new native session", session.id);
        store.write(|| {
            old.context.window = window.or(old.context.window);
            old.state.mark_faulty(Fault::Other(reason.to_owned()));
            store.save_replica(&old)?;
            let mut new =
                store.add_replica(session.conversation, participant, &native, State::Current)?;
            new.read.repeated.clone_from(&filling.repeated);
            store.save_replica(&new)?;
            Ok(Self { old: old.id, new: new.id, start: store.head(session.conversation)?, filling })
        })
    }

    /// Goes back to the old replica. Call once the harness has left the new one, and that has been read.
    pub fn fail(self, installation: &Installation) -> Result<()> {
        let store = &installation.store;
        let Replica { session, participant, .. } = store.replica(self.new)?;
        let _lock = SessionLock::take(&installation.store, &session)?;
        let new = store.replica(self.new)?;
        // The user has moved on from the new replica, so it is a part of their history and stays.
        if !new.state.is_current() {
            return Ok(());
        }
        store.write(|| {
            store.delete_replica(new.id)?;
            let mut old = store.replica(self.old)?;
            old.state = State::Current;
            old.may_have_diverged = true;
            store.save_replica(&old)
        })?;
        // A native session that cannot be removed is only one more line in its harness's picker.
        let program = programs::for_session(installation, participant, &store.session(&session)?)?;
        let _ = participant.harness.remove(&program, &new.native);
        Ok(())
    }
}
