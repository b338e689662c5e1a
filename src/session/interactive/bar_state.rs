//! What the bar has to tell, as plain data.

use anyhow::Result;

use crate::config::SwitchKey;
use crate::harness::{Activity, HarnessRef};
use crate::host::Host;
use crate::session::control::Blocker;
use crate::store::{LimitStatus, Session};

pub struct BarState {
    pub switch_key: SwitchKey,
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
    pub limit_status: LimitStatus,
}

#[derive(Clone)]
pub enum Notice {
    Switching {
        to: HarnessRef,
        waits_for: Option<Blocker>,
    },
    /// The active harness stopped in mid-task, and this one can take over.
    Offer(HarnessRef),
    /// It stopped, and so has every other.
    NoFallback,
    Refusal(String),
    Remark(String),
}

impl BarState {
    pub fn new(host: &Host, active: HarnessRef) -> Self {
        Self {
            switch_key: host.config.switch_key,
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
            let read = replica.map(|replica| replica.read).unwrap_or_default();
            let model = host.model(harness, session, &read);
            let limit_status = host.limits(harness).limit_status(model.name.as_deref())?;
            sides.push(Side { harness, pending_turns, limit_status });
            if harness == self.active {
                let share = read.context_tokens as f64 / model.window.max(1) as f64;
                self.context_percent = Some(100.0 * share.min(1.0));
            }
        }
        (self.sides, self.quarantined) = (sides, store.quarantine_count(&session.id)?);
        Ok(())
    }
}
