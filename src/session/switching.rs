//! Hands the conversation to another participant, while no harness is open.

use anyhow::{Context, Result};

use super::first_choice::Leaving;
use super::roster::{Route, ensure_takes_part, fallbacks};
use crate::access::Roster;
use crate::config::{Handover, OnLimit};
use crate::participant::Participant;
use crate::programs;
use crate::session::Client;
use crate::store::Replica;
use crate::store::{self, Session};
use crate::sync::{self, Goal, Report, Targets};

pub struct Switched {
    pub report: Report,
    /// The turns taken elsewhere since the harness last spoke.
    pub new_turns: u64,
    /// If the history was cut to the harness's budget meanwhile, the turns that its model has only
    /// in the digest.
    pub summarised_turns: Option<u64>,
    /// The bulky results in those turns that its model has as stubs.
    pub stubs: u64,
}

/// Hands the conversation to the named harness, or to the next that works, and makes it active.
/// `handover` overrules the configured one.
pub fn switch(
    client: &Client,
    session: &Session,
    to: Option<Participant>,
    handover: Option<Handover>,
) -> Result<Switched> {
    let order = match to {
        Some(to) => vec![to],
        None => unnamed_order(client, session)?,
    };
    switch_along(client, session, Route::to(order)?, to.is_some(), handover)
}

/// Where the switch key would lead: at a limit to those who can take over, and else to the next.
pub fn unnamed_order(client: &Client, session: &Session) -> Result<Vec<Participant>> {
    // The limit may not have been read yet. The switch's own sync reports any problem.
    sync::catch_up_journal(&client.engine, &session.id);
    let has_stopped =
        programs::limit_status(client.store(), session.active, session)?.stop.is_some();
    if has_stopped && client.config().on_limit != OnLimit::Ignore {
        let able = fallbacks(client.installation(), session, session.active)?;
        if !able.is_empty() {
            return Ok(able);
        }
    }
    Ok(Roster::of(client.installation(), session)?.switch_order(session.active))
}

/// Like [`switch`], to the first on the route that works. `is_named` says that the user has named it.
pub fn switch_along(
    client: &Client,
    session: &Session,
    mut route: Route,
    is_named: bool,
    handover: Option<Handover>,
) -> Result<Switched> {
    loop {
        match switch_to(client, session, route.to, is_named, handover) {
            Ok(mut switched) => {
                switched.report.warnings.append(&mut route.skipped);
                return Ok(switched);
            }
            Err(error) => route = route.skip(error)?,
        }
    }
}

fn switch_to(
    client: &Client,
    session: &Session,
    to: Participant,
    is_named: bool,
    handover: Option<Handover>,
) -> Result<Switched> {
    ensure_takes_part(client, session, to)?;
    programs::find(client.store(), to)?;
    if let Some(handover) = handover {
        sync::handover::choose(&client.engine, &session.id, to, handover)?;
    }
    let goal = Goal::entering(Targets::One(to));
    let report = sync::sync(&client.engine, &session.id, goal)?.complete_for(to)?;
    // The sync has read any limit that the last turn has met.
    Leaving::of(client.store(), session, is_named)?.arrive(client.store(), &session.id, to)?;
    let replica =
        client.store().current_replica(session.conversation, to)?.with_context(Replica::gone)?;
    let store::Context { new_turns, summarised_turns, new_stubs, .. } = replica.context;
    Ok(Switched { report, new_turns, summarised_turns, stubs: new_stubs })
}
