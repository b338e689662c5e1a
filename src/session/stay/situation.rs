//! What the bar has to tell, as plain data.

use anyhow::Result;

use crate::harness::{Activity, HarnessRef};
use crate::host::Host;
use crate::session::control::Hindrance;
use crate::store::{Allowance, Session};
use crate::terminal::FlipKey;

pub struct Situation {
    pub flip_key: FlipKey,
    pub active: HarnessRef,
    pub activity: Activity,
    pub context_percent: Option<f64>,
    pub sides: Vec<Side>,
    pub quarantined: u64,
    /// Why the last sync failed.
    pub trouble: Option<String>,
    pub notice: Option<Notice>,
}

pub struct Side {
    pub harness: HarnessRef,
    pub pending_turns: u64,
    pub allowance: Allowance,
}

#[derive(Clone)]
pub enum Notice {
    Switching {
        to: HarnessRef,
        waits_for: Option<Hindrance>,
    },
    /// The active harness stopped in mid-task, and this one can take over.
    Offer(HarnessRef),
    /// It stopped, and so has every other.
    NoRelief,
    Refusal(String),
    Remark(String),
}

impl Situation {
    pub fn new(host: &Host, active: HarnessRef) -> Self {
        Self {
            flip_key: host.config.flip_key,
            active,
            activity: Activity::Idle,
            context_percent: None,
            sides: Vec::new(),
            quarantined: 0,
            trouble: None,
            notice: None,
        }
    }

    /// Renews what comes from the database.
    pub fn read(&mut self, host: &Host, session: &Session) -> Result<()> {
        let (store, mut sides) = (&host.store, Vec::new());
        for harness in host.harnesses() {
            let replica = store.current_replica(session.conversation, harness)?;
            let pending = replica.as_ref().map(|replica| store.pending_turns(replica));
            let pending_turns = pending.transpose()?.unwrap_or(0);
            let tally = replica.map(|replica| replica.tally).unwrap_or_default();
            let model = host.model(harness, session, &tally);
            let allowance = host.limits(harness).allowance(model.name.as_deref())?;
            sides.push(Side { harness, pending_turns, allowance });
            if harness == self.active {
                let share = tally.context_tokens as f64 / model.window.max(1) as f64;
                self.context_percent = Some(100.0 * share.min(1.0));
            }
        }
        (self.sides, self.quarantined) = (sides, store.quarantine_count(&session.id)?);
        Ok(())
    }
}
