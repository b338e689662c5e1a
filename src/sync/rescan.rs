//! Reads a replica again from its start, and finds out whether it has lost anything.

use anyhow::Result;

use super::proof::{self, Retreat};
use crate::harness::Sign;
use crate::store::{Kind, Replica, Store};

const SHORTENED: &str = "part of it has gone";

/// Has the replica read again from its start. The ledger makes that harmless.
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

/// A file that has lost events is damaged, unless it says that the user has rewound it.
pub fn finish(store: &Store, replica: &mut Replica) -> Result<()> {
    if std::mem::take(&mut replica.read.is_rescanning) {
        compare(store, replica)?;
    }
    if std::mem::take(&mut replica.read.is_shortened) && !replica.read.missing.is_empty() {
        replica.state.clear_fault(SHORTENED);
        let left = std::mem::take(&mut replica.read.missing);
        let retreat = Retreat { left, sign: Sign::Record, at: None };
        proof::judge(store, &replica.clone(), replica, retreat)?;
    }
    Ok(())
}

fn compare(store: &Store, replica: &mut Replica) -> Result<()> {
    let was_whole = replica.state.fault().is_none();
    replica.read.is_retrying = false;
    for seq in store.take_unconfirmed(replica)? {
        let header = store.header(seq)?;
        if header.kind == Kind::StandIn
            && header.author == replica.participant
            && !header.is_discarded
        {
            replica.read.tip = store.hold(replica, seq, None)?;
        } else if !header.is_discarded {
            replica.read.missing.extend(was_whole.then_some(seq));
            if seq >= replica.compacted_through {
                replica.state.mark_faulty(SHORTENED);
            }
        }
    }
    replica.may_have_diverged = true;
    Ok(())
}
