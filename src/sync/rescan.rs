//! Reads a replica again from its start, and finds out whether it has lost anything.

use anyhow::Result;

use crate::store::{Kind, ReadState, Replica, Store};

/// Has the replica read again from its start. The ledger makes that harmless.
pub fn start(store: &Store, replica: &mut Replica) -> Result<()> {
    store.write(|| {
        store.doubt_tree(replica)?;
        replica.position = None;
        let ReadState { is_foreign, is_retrying, is_left_unread, .. } = replica.read;
        replica.context = replica.context.for_same_model();
        replica.read = ReadState {
            is_rescanning: true,
            is_foreign,
            is_retrying,
            is_left_unread,
            ..ReadState::default()
        };
        store.save_replica(replica)
    })
}

/// A file that has lost events is damaged. That is never taken for the user's wish.
pub fn finish(store: &Store, replica: &mut Replica) -> Result<()> {
    if !std::mem::take(&mut replica.read.is_rescanning) {
        return Ok(());
    }
    replica.read.is_retrying = false;
    for seq in store.take_unconfirmed(replica)? {
        let header = store.header(seq)?;
        if header.kind == Kind::StandIn
            && header.author == replica.participant
            && !header.is_discarded
        {
            replica.read.tip = store.hold(replica, seq, None)?;
        } else if !header.is_discarded && seq >= replica.compacted_through {
            replica.state.mark_faulty("part of it has gone");
        }
    }
    replica.may_have_diverged = true;
    Ok(())
}
