//! How much of a side's last request its provider is likely to find in its cache.

use anyhow::Result;
use jiff::Timestamp;

use crate::conversation::Event;
use crate::harness::CacheLifetime;
use crate::programs;
use crate::store::{Kind, Replica, Seq, Session, Store};

/// A provider with breakpoints looks back 20 positions for the last one. The side's own last answer
/// and the next prompt take three of them.
const REACH_POSITIONS: u64 = 17;

#[derive(Clone, Copy, PartialEq)]
pub enum Warmth {
    Cold,
    /// The harness's instructions and tools are cached, but too much has followed its last request for
    /// the provider to find that.
    Preamble,
    Whole,
}

impl Warmth {
    /// For a request that holds the conversation up to `through`.
    pub fn of(store: &Store, session: &Session, replica: &Replica, through: Seq) -> Result<Self> {
        let Some(answered_at) = replica.context.answered_at else { return Ok(Self::Cold) };
        let breakpoints = programs::cache_lifetime(store, replica.participant, session);
        // A cache that may be warm is taken for warm, so that nothing is rewritten at a loss.
        let lifetime = breakpoints.unwrap_or(CacheLifetime::OneHour);
        if Timestamp::now().duration_since(answered_at) >= lifetime.duration() {
            return Ok(Self::Cold);
        }
        if breakpoints.is_some() && !is_in_reach(store, replica, through)? {
            return Ok(Self::Preamble);
        }
        Ok(Self::Whole)
    }
}

fn is_in_reach(store: &Store, replica: &Replica, through: Seq) -> Result<bool> {
    let last_own = store.node(replica.context.last_own_node)?.map_or(Seq::START, |node| node.seq);
    let mut positions = 0;
    for header in store.backwards_to(replica.conversation, last_own, through) {
        let header = header?;
        positions += match header.kind {
            // A reply's calls take one position together, and so do their results.
            Kind::Tool | Kind::Plan if store.event(&header)?.satisfies(Event::is_parallel_call) => {
                0
            }
            Kind::Tool | Kind::Plan => 2,
            _ => 1,
        };
        if positions > REACH_POSITIONS {
            return Ok(false);
        }
    }
    Ok(true)
}
