//! Gives quarantined records another chance.

use anyhow::Result;

use super::{Goal, Report, SessionLock, rescan, sync};
use crate::host::Host;
use crate::store::{Fault, Session};

/// What still cannot be translated returns to the quarantine.
pub fn retry_quarantine(host: &Host, session: &Session) -> Result<Report> {
    let lock = SessionLock::take(host, &session.id)?;
    for mut replica in host.store.current_replicas(session.conversation)? {
        host.store.write(|| {
            let taken = host.store.take_quarantine(&replica)?;
            if taken.has_refused {
                replica.state.mark_faulty(Fault::Retranslating);
            }
            if taken.has_unreadable {
                rescan::start(&host.store, &mut replica)?;
                replica.read.phase.mark_as_retry();
            }
            host.store.save_replica(&replica)
        })?;
    }
    drop(lock);
    sync(host, &session.id, Goal::default())
}
