//! What going to each other participant would cost, kept up to date for the bar and the menu.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::installation::Installation;
use crate::participant::Participant;
use crate::store::{ReplicaId, Seq, Session};
use crate::sync::Warmth;
use crate::sync::handover::{self, Price};

/// Working out a price reads up to a window's worth of the journal, which is too much for every event
/// of a running turn.
const INTERVAL_WHILE_AT_WORK: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Prices {
    known: Vec<Known>,
    renewed_at: Option<Instant>,
}

struct Known {
    participant: Participant,
    basis: Basis,
    /// `None` if the conversation cannot be given to the participant.
    price: Option<Price>,
}

/// A price holds for as long as all of this stays the same.
#[derive(PartialEq)]
struct Basis {
    last_event: Option<Seq>,
    replica: Option<ReplicaId>,
    held_tokens: u64,
    warmth: Warmth,
}

impl Prices {
    pub fn of(&self, participant: Participant) -> Option<Price> {
        self.known.iter().find(|known| known.participant == participant)?.price
    }

    pub fn differ_by_handover(&self) -> bool {
        self.known.iter().filter_map(|known| known.price).any(|price| price.light != price.full)
    }

    /// Works out the prices of `others` whose bases have changed. If `can_wait`, it may leave that to a
    /// later call.
    pub fn renew(
        &mut self,
        installation: &Installation,
        session: &Session,
        others: &[Participant],
        can_wait: bool,
    ) -> Result<()> {
        if can_wait && self.renewed_at.is_some_and(|at| at.elapsed() < INTERVAL_WHILE_AT_WORK) {
            return Ok(());
        }
        let store = &installation.store;
        let last = store.backwards(session.conversation, Seq::MAX).next().transpose()?;
        let last_event = last.map(|header| header.seq);
        let mut known = Vec::new();

        for &participant in others {
            let replica = store.current_replica(session.conversation, participant)?;
            let warmth = match &replica {
                Some(replica) => Warmth::of(store, session, replica, Seq::MAX)?,
                None => Warmth::Cold,
            };
            let basis = Basis {
                last_event,
                replica: replica.as_ref().map(|it| it.id),
                held_tokens: replica.as_ref().map_or(0, |it| it.context.tokens),
                warmth,
            };
            let same =
                self.known.iter().find(|it| it.participant == participant && it.basis == basis);
            let price = match same {
                Some(same) => same.price,
                None if last_event.is_none() => None,
                None => store
                    .read_sparingly(|| handover::price(installation, session, participant))
                    .ok(),
            };
            known.push(Known { participant, basis, price });
        }
        self.known = known;
        self.renewed_at = Some(Instant::now());
        Ok(())
    }
}
