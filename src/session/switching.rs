//! Hands the conversation to another participant, while no harness is open.

use anyhow::{Context, Result};

use super::roster::{Route, ensure_takes_part};
use crate::access::Roster;
use crate::participant::Participant;
use crate::programs;
use crate::session::Client;
use crate::store::Replica;
use crate::store::{self, Session};
use crate::sync::{self, Goal, Report, Targets};

pub struct Handover {
    pub report: Report,
    /// The turns taken elsewhere since the harness last spoke.
    pub new_turns: u64,
    /// If the history was cut to the harness's budget meanwhile, the turns that its model has only
    /// in the digest.
    pub summarised_turns: Option<u64>,
}

/// Hands the conversation to the named harness, or to the next that works, and makes it active.
pub fn switch(client: &Client, session: &Session, to: Option<Participant>) -> Result<Handover> {
    let order = match to {
        Some(to) => vec![to],
        None => Roster::of(client.installation(), session)?.switch_order(session.active),
    };
    let mut route = Route::to(order)?;
    loop {
        match switch_to(client, session, route.to) {
            Ok(mut handover) => {
                handover.report.warnings.append(&mut route.skipped);
                return Ok(handover);
            }
            Err(error) => route = route.skip(error)?,
        }
    }
}

fn switch_to(client: &Client, session: &Session, to: Participant) -> Result<Handover> {
    ensure_takes_part(client, session, to)?;
    programs::find(client.store(), to)?;
    let goal = Goal::entering(Targets::One(to));
    let report = sync::sync(&client.engine, &session.id, goal)?.complete_for(to)?;
    client.store().note_use(&session.id, to)?;
    let replica =
        client.store().current_replica(session.conversation, to)?.with_context(Replica::gone)?;
    let store::Context { new_turns, summarised_turns, .. } = replica.context;
    Ok(Handover { report, new_turns, summarised_turns })
}
