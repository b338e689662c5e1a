//! Compares a native session with the journal.

use std::collections::HashSet;

use anyhow::{Result, bail};

use super::{Check, Verdict};
use crate::access::Roster;
use crate::conversation::{Key, headline};
use crate::harness::{Change, Decoded, Location, Opening};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::problem::Problem;
use crate::programs;
use crate::session::Client;
use crate::store::Provenance;
use crate::store::Store;
use crate::store::{Fault, Kind, Replica, Seq, Session};
use crate::sync::Engine;
use crate::sync::{self, Filling, Goal, Report, SessionLock, Targets, Trial};

pub fn examine(store: &Store, session: &Session, participant: Participant) -> Check {
    let examine = || {
        let _lock = SessionLock::take(store, &session.id)?;
        let Some(replica) = store.current_replica(session.conversation, participant)? else {
            return Ok("not created yet".to_owned());
        };
        let faults = Vec::from_iter(faults(store, &replica)?.iter().map(Fault::to_string));
        let path = replica.native.path.display();
        if !faults.is_empty() {
            bail!(Problem::rebuildable(format!("{path}: {}", faults.join("; "))));
        }
        Ok(match store.pending_count(&replica)? {
            0 => "agrees with the journal".to_owned(),
            count => format!("agrees with the journal; {count} event(s) wait to be delivered"),
        })
    };
    Check::of(format!("{participant} session"), examine())
}

/// Asks the participant's own program. `None` if there is nothing to ask, or no way to.
fn try_open(
    installation: &Installation,
    session: &Session,
    participant: Participant,
) -> Option<Result<Opening>> {
    let try_open = participant.spec().try_open?;
    let replica = installation.store.current_replica(session.conversation, participant).ok()??;
    let is_there = participant.locate(&replica.native.id, Some(&replica.native.path))
        == Some(Location::Same(replica.native.path.clone()));
    // A session that a program holds open evidently opens, and a session that its harness is
    // known to refuse gets rebuilt anyway.
    if !is_there
        || sync::holder(&installation.store, &replica).is_some()
        || participant.harness.refusal(&replica.native, None).is_some()
    {
        return None;
    }
    Some(
        programs::for_session(installation, participant, session)
            .and_then(|program| try_open(&program, &replica.native)),
    )
}

/// Like [`examine`], and then has the participant's own program open the native session.
pub fn examine_with_program(client: &Client, session: &Session, participant: Participant) -> Check {
    let check = examine(client.store(), session, participant);
    if check.status != Verdict::Ok {
        return check;
    }
    match try_open(client.installation(), session, participant) {
        None => check,
        Some(Ok(Opening::Succeeds)) => {
            Check::ok(check.name, format!("{participant} opens it, and it {}", check.detail))
        }
        Some(Ok(Opening::Fails(words))) => {
            let words = Provenance::by(participant, session.conversation).note(&words);
            let words = client.show(words).unwrap_or_else(|why| why.to_string());
            let cause = format!("{participant} cannot open it: {words}");
            Check::of_problem(check.name, Problem::rebuildable(cause))
        }
        Some(Err(why)) => {
            let why = headline(&format!("{why:#}"), 200);
            Check::ok(
                check.name,
                format!("{}; {participant} was not asked to open it: {why}", check.detail),
            )
        }
    }
}

/// Gives a new side to a participant that cannot open its own, if it can open the new one.
fn replace_if_stuck(
    engine: &Engine,
    session: &Session,
    participant: Participant,
) -> Result<Option<String>> {
    let is_stuck = || {
        matches!(try_open(&engine.installation, session, participant), Some(Ok(Opening::Fails(_))))
    };
    if !is_stuck() {
        return Ok(None);
    }
    let reason = format!("{participant} could not open it");
    let trial = Trial::begin(engine, session, participant, &reason, None, Filling::default())?;
    let filled = sync::sync(engine, &session.id, Goal::to(Targets::One(participant)));
    let filled = filled.and_then(|report| report.complete_for(participant));
    if filled.is_ok() && !is_stuck() {
        return Ok(Some(reason));
    }
    trial.fail(&engine.installation)?;
    filled?;
    bail!("{participant} cannot open a new native session either, so it keeps the old one")
}

/// Reads every native session anew, and rebuilds each faulty one from the journal.
pub fn repair(engine: &Engine, session: &Session) -> Result<Vec<Check>> {
    sync::sync(engine, &session.id, Goal::reading())?;
    let lock = SessionLock::take(engine.store(), &session.id)?;
    for mut replica in engine.store().current_replicas(session.conversation)? {
        // A replica that cannot be read fails its own check, and the others are still mended.
        if let Some(fault) = faults(engine.store(), &replica).into_iter().flatten().next() {
            replica.state.mark_faulty(fault);
            engine.store().save_replica(&replica)?;
        }
    }
    drop(lock);
    let mut report = sync::sync(engine, &session.id, Goal::default())?;
    for participant in Roster::of(&engine.installation, session)?.participants() {
        if report.has_failed(participant) {
            continue;
        }
        match replace_if_stuck(engine, session, participant) {
            Ok(None) => {}
            Ok(reason) => report.of(participant).rebuilt_because = reason,
            Err(error) => report.failures.push((participant, error)),
        }
    }
    let Report { deliveries, failures, .. } = report;
    let rebuilt = deliveries.into_iter().filter_map(|to| {
        let detail = format!(
            "rebuilt from the journal, because {}; the old one is untouched",
            to.rebuilt_because?
        );
        Some(Check::ok(format!("{} repair", to.participant), detail))
    });
    let failed = failures
        .into_iter()
        .map(|(participant, error)| Check::of(format!("{participant} repair"), Err(error)));
    Ok(rebuilt.chain(failed).collect())
}

fn faults(store: &Store, replica: &Replica) -> Result<Vec<Fault>> {
    if let Some(fault) = replica.state.fault() {
        return Ok(vec![fault.clone()]);
    }
    let participant = replica.participant;
    let mut replica = replica.clone();
    match participant.locate(&replica.native.id, Some(&replica.native.path)) {
        Some(Location::Same(path)) => replica.native.path = path,
        Some(Location::Earlier(_)) => return Ok(vec![Fault::FallenBack]),
        // The user has rewound since the last sync; the file known so far is checked.
        Some(Location::Successor(_)) | None => {}
    }
    match replica.open()?.change()? {
        Change::NotYetCreated => return Ok(Vec::new()),
        Change::Deleted => return Ok(vec![Fault::Deleted]),
        _ => {}
    }
    let is_elsewhere = !programs::account(store, participant).has(&replica.native.path);
    if is_elsewhere && participant.harness.refusal(&replica.native, None).is_none() {
        return Ok(vec![Fault::InOtherHome]);
    }
    let mut findings = participant.harness.audit(&replica.native)?;
    findings.extend(disagreements(store, &replica)?);
    let mut faults = Vec::from_iter(findings.into_iter().map(Fault::Other));
    if store.intent(&replica)?.is_some() {
        faults.push(Fault::InterruptedDelivery);
    }
    Ok(faults)
}

fn disagreements(store: &Store, replica: &Replica) -> Result<Vec<String>> {
    let mut transcript = replica.participant.open(&replica.native, None)?;
    let mut found = HashSet::<Seq>::new();
    let mut copies = HashSet::<Key>::new();
    let mut repeated = 0;
    let mut corrupt = None;
    for decoded in transcript.findings() {
        match decoded? {
            Decoded::Event(event) => {
                repeated += u64::from(event.copy_of.is_some() && !copies.insert(event.key));
                for key in [Some(event.key), event.copy_of].into_iter().flatten() {
                    found
                        .extend(store.look_up(replica.conversation, key)?.map(|header| header.seq));
                }
            }
            Decoded::Unreadable(record)
                if record.is_corrupt && !store.is_quarantined(replica, record.offset)? =>
            {
                corrupt = corrupt.or(Some(record.offset));
            }
            _ => {}
        }
    }
    // A handover may have put into the journal what the transcript still waits to complete.
    let mut unfinished = Vec::new();
    transcript.close_calls(&mut unfinished);
    for decoded in unfinished {
        if let Decoded::Event(event) = decoded {
            found.extend(store.look_up(replica.conversation, event.key)?.map(|header| header.seq));
        }
    }
    let mut missing = 0;
    for node in store.held_after(replica, None)?.iter().filter(|node| !found.contains(&node.seq)) {
        let header = store.header(node.seq)?;
        let is_own_stand_in = header.kind == Kind::StandIn && header.author == replica.participant;
        missing += u64::from(
            !is_own_stand_in && !header.is_discarded && header.seq >= replica.compacted_through,
        );
    }
    // A running harness may be in the middle of a line.
    let is_torn = transcript.end().is_torn && sync::holder(store, replica).is_none();
    let faults = [
        corrupt.map(|offset| format!("the line at byte {offset} is corrupt")),
        is_torn.then(|| "its last line is torn".to_owned()),
        (missing > 0).then(|| format!("{missing} event(s) of the journal have gone from it")),
        (repeated > 0).then(|| format!("{repeated} delivered record(s) stand in it twice")),
    ];
    Ok(faults.into_iter().flatten().collect())
}
