//! Hands the conversation to another participant, while no harness is open.

use anyhow::{Context, Result};

use super::roster::{self, Route, ensure_takes_part};
use crate::host::Host;
use crate::participant::Participant;
use crate::store::{self, Session};
use crate::sync::{self, Goal, Report, Targets};

pub struct Handover {
    pub report: Report,
    /// The turns taken elsewhere since the harness last spoke.
    pub new_turns: u64,
    /// If it was cut to its budget meanwhile, the turns that its model has only in the digest.
    pub summarised_turns: Option<u64>,
}

/// Hands the conversation to the named harness, or to the next that works, and makes it active.
pub fn switch(host: &Host, session: &Session, to: Option<Participant>) -> Result<Handover> {
    let mut route = Route::to(
        to.map_or_else(|| roster::next(host, session, session.active), |to| Ok(vec![to]))?,
    )?;
    loop {
        match switch_to(host, session, route.to) {
            Ok(mut handover) => {
                handover.report.warnings.append(&mut route.skipped);
                return Ok(handover);
            }
            Err(error) => route = route.skip(error)?,
        }
    }
}

fn switch_to(host: &Host, session: &Session, to: Participant) -> Result<Handover> {
    ensure_takes_part(host, session, to)?;
    host.program(to)?;
    let goal = Goal::entering(Targets::One(to));
    let report = sync::sync(host, &session.id, goal)?.complete_for(to)?;
    host.store.note_use(&session.id, to)?;
    let replica =
        host.store.current_replica(session.conversation, to)?.context("the replica has gone")?;
    let store::Context { new_turns, summarised_turns, .. } = replica.context;
    Ok(Handover { report, new_turns, summarised_turns })
}
