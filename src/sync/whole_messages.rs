//! Where an append for a strict provider may end.
//!
//! A remark must share a message with its call, and a prompt with its notes. A message that has been
//! written cannot be added to, so an append ends only after a call's result or before a turn.

use anyhow::Result;

use crate::store::{Header, Kind, Replica, Seq, Store};

fn is_call(header: &Header) -> bool {
    matches!(header.kind, Kind::Tool | Kind::Plan)
}

/// How far the replica can be given a conversation whose last turn is still running.
pub fn last_end(store: &Store, replica: &Replica) -> Result<Seq> {
    for header in store.backwards(replica.conversation, Seq::MAX) {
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
