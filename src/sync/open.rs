//! Opens a replica for a batch: finds its file, finishes an interrupted delivery, and starts a
//! rescan if the file is no longer the one that was read.

use anyhow::Result;

use super::{Open, Run, follow, outbox, rescan, sightings};
use crate::harness::{Change, Location, Native};
use crate::store::{Fault, Replica, Session};

impl Run<'_> {
    pub(super) fn open(&self, session: &Session, mut replica: Replica) -> Result<Open> {
        let engine = self.engine;
        // A retired replica's file may be gone for good, and a search would slow down every sync.
        if !replica.state.is_retired() && (self.batches == 0 || !replica.native.path.exists()) {
            replica = self.relocate(session, replica)?;
        }
        // Only a position that does not parse fails here.
        let mut transcript = replica.open().or_else(|_| {
            rescan::start(engine.store(), &mut replica)?;
            replica.open()
        })?;
        outbox::recover(engine, session, &mut replica, transcript.as_mut())?;
        sightings::forget_ended(engine.store(), &mut replica, transcript.as_ref())?;
        let mut change = transcript.change()?;
        if change == Change::Rewritten {
            rescan::start(engine.store(), &mut replica)?;
            transcript = replica.open()?;
            change = transcript.change()?;
        }
        let is_gone = change == Change::Deleted
            || (change == Change::NotYetCreated && replica.read.phase.is_rescan());
        if is_gone && replica.state.fault().is_none() {
            replica.state.mark_faulty(Fault::Deleted);
            engine.store().save_replica(&replica)?;
        }
        Ok(Open { replica, transcript, change })
    }

    fn relocate(&self, session: &Session, mut replica: Replica) -> Result<Replica> {
        let Native { id, path } = &replica.native;
        match replica.participant.locate(id, Some(path)) {
            Some(Location::Same(now)) if now != *path => {
                replica.native.path = now;
                self.engine.store().save_replica(&replica)?;
            }
            Some(Location::Earlier(_)) if replica.state.is_current() => {
                replica.state.mark_faulty(Fault::FallenBack);
                self.engine.store().save_replica(&replica)?;
            }
            Some(Location::Successor(path))
                if replica.state.is_current() && replica.state.fault().is_none() =>
            {
                let native = Native { id: id.clone(), path };
                // The successor inherits the cursor, which an interrupted delivery may still move.
                let mut transcript = replica.open()?;
                outbox::recover(self.engine, session, &mut replica, transcript.as_mut())?;
                let store = self.engine.store();
                return follow::succeed(store, replica.conversation, replica.participant, &native);
            }
            _ => {}
        }
        Ok(replica)
    }
}
