//! Reads a replica again from its start, and finds out whether it has lost anything.

use std::mem::take;

use anyhow::Result;

use super::proof::{self, Retreat};
use crate::harness::Sign;
use crate::store::{Fault, Kind, Replica, Store};

/// Has the replica read again from its start. The ledger keeps any event from entering twice.
pub fn start(store: &Store, replica: &mut Replica) -> Result<()> {
    store.write(|| {
        proof::give_up_waiting(replica);
        store.doubt_tree(replica)?;
        replica.position = None;
        replica.context = replica.context.for_same_model();
        replica.read = replica.read.for_rescan();
        store.save_replica(replica)
    })
}

/// Compares what the rescan has found with what the replica held before. A replica that has lost
/// events is faulty, until [`accept_rewind`] clears it.
pub fn finish(store: &Store, replica: &mut Replica) -> Result<()> {
    let had_fault = replica.state.fault().is_some();
    for seq in store.take_unconfirmed(replica)? {
        let header = store.header(seq)?;
        if header.is_discarded {
            continue;
        }
        if header.kind == Kind::StandIn && header.author == replica.participant {
            // tandem made this event, so no record has it.
            replica.read.tip = store.hold(replica, seq, None)?;
        } else {
            if !had_fault {
                replica.read.shortening.missing.push(seq);
            }
            if seq >= replica.compacted_through {
                replica.state.mark_faulty(Fault::Shortened);
            }
        }
    }
    replica.may_have_diverged = true;
    Ok(())
}

/// Takes the events that a rescan has missed for rewound, if the harness has recorded a rewind.
pub fn accept_rewind(store: &Store, replica: &mut Replica) -> Result<()> {
    let shortening = &mut replica.read.shortening;
    if !take(&mut shortening.is_rewind) || shortening.missing.is_empty() {
        return Ok(());
    }
    let retreat = Retreat { left: take(&mut shortening.missing), sign: Sign::Record, at: None };
    replica.state.clear_fault(&Fault::Shortened);
    proof::judge(store, &replica.clone(), replica, retreat).map(drop)
}
