//! Remembers whom a session has left at a usage limit. `run/failover.rs` decides when it goes back.

use anyhow::Result;

use crate::harness::{Cause, Failure};
use crate::participant::Participant;
use crate::programs;
use crate::store::{FirstChoice, Session, Store};

/// How things stand just before the session leaves its active participant.
pub struct Leaving {
    pub from: Participant,
    /// What a turn of `from` would meet now.
    pub stop: Option<Failure>,
    pub first_choice: Option<FirstChoice>,
    /// The user has named the participant to go to.
    pub is_named: bool,
}

impl Leaving {
    pub fn of(store: &Store, session: &Session, is_named: bool) -> Result<Self> {
        Ok(Self {
            from: session.active,
            stop: programs::limit_status(store, session.active, session)?.stop,
            first_choice: store.first_choice(&session.id)?,
            is_named,
        })
    }

    /// Makes `to` the session's active participant.
    pub fn arrive(&self, store: &Store, id: &str, to: Participant) -> Result<()> {
        store.write(|| {
            store.note_use(id, to)?;
            match self.first_choice_in(to) {
                Some(choice) => store.set_first_choice(id, choice),
                None => Ok(()),
            }
        })
    }

    /// The first choice once the session is in `to`.
    pub fn first_choice_in(&self, to: Participant) -> Option<FirstChoice> {
        if to == self.from {
            let earlier = self.first_choice?;
            let is_stand_in_named = earlier.is_stand_in_named || self.is_named;
            return Some(FirstChoice { is_stand_in_named, ..earlier });
        }
        // Only the user leaves a participant that could go on.
        let stop = self.stop.as_ref()?;
        let is_stand_in_named = self.is_named;
        match self.first_choice {
            // A stand-in that the user has not named does not become the first choice.
            Some(earlier) if !earlier.is_stand_in_named => {
                (earlier.participant != to).then_some(FirstChoice { is_stand_in_named, ..earlier })
            }
            // The end of any other stop is a guess, and a wrong one would cost a turn and a switch.
            _ if stop.cause == Cause::UsageLimit => Some(FirstChoice {
                participant: self.from,
                resets_at: stop.resets_at?,
                is_stand_in_named,
            }),
            _ => None,
        }
    }
}
