//! Takes hold of a participant's side, just before its harness is started.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::participant::Participant;
use crate::problem::Problem;
use crate::session::Client;
use crate::session::{ask_to_let_go, ensure_takes_part};
use crate::store::{Replica, Session};
use crate::sync::{self, Filling, Lease, Report, SessionLock, Targets, Watched};

/// A harness that has just been left may take this long to let go of its session.
const TIME_TO_LET_GO: Duration = Duration::from_secs(2);

/// Brings the harness's replica up to date, and takes its lease before anything else can.
pub fn claim(
    client: &Client,
    session: &Session,
    participant: Participant,
    label: &str,
    filling: &Filling,
) -> Result<(Watched, Report)> {
    ensure_takes_part(client, session, participant)?;
    if Lease::is_taken(client.store(), &session.id, participant) {
        ask_to_let_go(client.installation(), session, label);
    }
    let _launches = SessionLock::against_launches(client.store(), &session.id)?;
    for Replica { participant, native, .. } in
        client.store().replicas_to_read(session.conversation)?
    {
        if let Some(settle) = participant.spec().settle
            && !Lease::is_taken(client.store(), &session.id, participant)
        {
            settle(&native)?;
        }
    }
    let deadline = Instant::now() + TIME_TO_LET_GO;
    loop {
        let goal = filling.goal(Targets::One(participant));
        let (report, claimed) = sync::sync_then(&client.engine, &session.id, goal, |report| {
            // What has just been read may have moved the conversation.
            ensure_takes_part(client, &client.store().session(&session.id)?, participant)?;
            report.take_failure(participant).map_or(Ok(()), Err)?;
            let mut replica =
                client.store().replica_in(&session.id, participant)?.with_context(Replica::gone)?;
            let holder = sync::holder(client.store(), &replica).map(|holder| holder.who);
            if let Some(who) = holder.or_else(|| report.of(participant).waits_for.take()) {
                return Ok(Err(who));
            }
            sync::sightings::before_launch(client.store(), &mut replica)?;
            let lease = Lease::take(client.store(), &session.id, participant, label)?
                .ok_or_else(|| participant.to_string());
            if replica.read.is_headless {
                // A `run` was killed before it could clear this.
                replica.read.is_headless = false;
                client.store().save_replica(&replica)?;
            }
            Ok(lease.map(|lease| Watched {
                session: session.id.clone(),
                participant,
                native: replica.native,
                lease,
            }))
        })?;
        match claimed {
            Ok(watched) => return Ok((watched, report)),
            Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(200)),
            Err(who) => bail!(open_elsewhere(client, session, participant, &who)),
        }
    }
}

fn open_elsewhere(
    client: &Client,
    session: &Session,
    participant: Participant,
    who: &str,
) -> Problem {
    let name = session.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let place = Lease::place_of(client.store(), &session.id, participant);
    let place = place.map(|place| format!(" ({place})")).unwrap_or_default();
    Problem::busy(format!("session {}{name} is open in {who}{place}", session.id))
        .advise("go on there, quit it and try again, or go on in a copy with `tandem fork`")
}
