//! Where an append may end, since a message that has been written cannot be added to.
//!
//! For a strict provider, a remark must share a message with its call, and a prompt with its notes. So
//! an append ends only after a call's result or before a turn. Parallel calls should share a message
//! too, though it does no harm if an append ends among them.

use anyhow::Result;

use crate::harness::Model;
use crate::store::{Header, Kind, Replica, Seq, Store};

fn is_call(header: &Header) -> bool {
    matches!(header.kind, Kind::Tool | Kind::Plan)
}

/// How far the replica can be given the events up to `head`, whose last turn is still running.
pub fn last_end(store: &Store, replica: &Replica, head: Seq, model: &Model) -> Result<Seq> {
    let mut end = head;
    if model.takes_parallel_calls() {
        end = before_last_run(store, replica, end)?;
    }
    if model.is_strict {
        end = last_strict_end(store, replica, end)?;
    }
    Ok(end)
}

/// Leaves out the calls at the very end that were made in one reply, since more of them may come.
fn before_last_run(store: &Store, replica: &Replica, head: Seq) -> Result<Seq> {
    let mut end = head;
    for header in store.backwards(replica.conversation, head) {
        let header = header?;
        if header.seq <= replica.cursor || !is_call(&header) {
            break;
        }
        end = header.seq.before();
        if !store.event(&header)?.satisfies(|event| event.is_parallel_call()) {
            break;
        }
    }
    Ok(end)
}

fn last_strict_end(store: &Store, replica: &Replica, head: Seq) -> Result<Seq> {
    for header in store.backwards(replica.conversation, head) {
        let header = header?;
        if header.seq <= replica.cursor {
            break;
        }
        if is_call(&header) {
            return Ok(header.seq);
        }
        if header.opens_turn {
            return Ok(header.seq.before().max(replica.cursor));
        }
    }
    Ok(replica.cursor)
}

/// Moves each end that falls among `pending` back to the start of its message, unless that would
/// leave its append empty.
pub fn align(ends: &mut [Seq], pending: &[Header]) {
    let mut start = 0;
    for end in ends {
        let next = pending.partition_point(|header| header.seq <= *end);
        if next == pending.len() {
            return;
        }
        let starts_message = |&at: &usize| pending[at].opens_turn || is_call(&pending[at - 1]);
        start = (start + 1..=next).rfind(starts_message).unwrap_or(next);
        *end = pending[start].seq.before();
    }
}
