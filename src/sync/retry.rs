//! Gives quarantined records another chance.

use anyhow::Result;

use super::{Goal, Report, SessionLock, rescan, sync};
use crate::store::{Fault, Session};
use crate::sync::Engine;

/// What still cannot be translated returns to the quarantine.
pub fn retry_quarantine(engine: &Engine, session: &Session) -> Result<Report> {
    let lock = SessionLock::take(engine.store(), &session.id)?;
    for mut replica in engine.store().current_replicas(session.conversation)? {
        engine.store().write(|| {
            let taken = engine.store().take_quarantine(&replica)?;
            if taken.has_refused {
                replica.state.mark_faulty(Fault::Retranslating);
            }
            if taken.has_unreadable {
                rescan::start(engine.store(), &mut replica)?;
                replica.read.phase.mark_as_retry();
            }
            engine.store().save_replica(&replica)
        })?;
    }
    drop(lock);
    sync(engine, &session.id, Goal::default())
}
