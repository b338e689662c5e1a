//! What a user does with a session. The front ends only parse, call these, and print.

mod attempt;
mod call_context;
mod changes;
pub mod consult;
mod continuing;
pub mod control;
mod copies;
#[cfg(test)]
mod copies_tests;
mod diff;
mod export;
mod failover;
mod fork;
mod headless;
pub mod history;
mod import;
mod interactive;
mod limits;
mod log;
mod lookup;
mod moving;
mod notify;
mod page;
mod remote;
mod removal;
mod review;
mod roster;
mod search;
mod second_try;
mod silence;
mod stall;
mod status;
mod tool_news;
pub mod traces;
mod turn;
mod undo;
mod unpacking;
mod working_state;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::host::Host;
use crate::participant::Participant;

use crate::store::{self, Replica, Session, SessionKind};
use crate::sync::{self, Filling, Goal, Lease, Report, SessionLock, Targets, Watched};
use crate::terminal;
pub use call_context::CallContext;
pub use changes::ChangedFile;
pub use continuing::{Latest, handover, latest_task};
pub use control::Blocker;
pub use diff::{Diff, FilesByTurn, Turns, diff};
pub use export::export;
pub use failover::run_turn;
pub use fork::{fork, hand_to_worker};
pub use import::{Candidate, Source, candidates, folder_of_native, import};
pub use interactive::{BarState, FrontEnd, Loss, Notice, Side, enter};
pub use log::{LogEntry, Query, read_log};
pub use lookup::{find, open_beside, return_to_earlier, with_last_turn, without_folder};
pub use moving::{move_to, rename};
pub use page::Page;
pub use remote::{RemoteSwitch, forward_status_report, switch_running};
pub use removal::{clear_if_empty, forget, forgotten, natives};
pub use review::{Review, base_branch, review, review_for_agent};
use roster::{Route, ensure_takes_part};
pub use roster::{absences, check_programs, ensure_enough, first_participant, join_all, stand_in};
pub use search::{Hit, search};
pub use status::{Listed, Status, list, status};
pub use turn::{TurnOutcome, TurnRequest, check_live};
pub use undo::{Summary, UndoOptions, UndoRequest, Undone, undo, unfinished_undo};

/// A harness that has just been left may take this long to let go of its session.
const TIME_TO_LET_GO: Duration = Duration::from_secs(2);

fn check_name(host: &Host, name: &str) -> Result<()> {
    let is_plain =
        !name.trim().is_empty() && terminal::printable(name) == name && !name.contains('\n');
    ensure!(is_plain, "a session's name must be one line of plain text");
    let same = host.store.sessions_called(name)?;
    let is_taken = same.iter().any(|other| other.name.as_deref() == Some(name) || other.id == name);
    ensure!(!is_taken, "a session is already named {name:?}; choose another name");
    Ok(())
}

/// Adds a session and runs `furnish` on it; if that fails, the session is not kept.
pub fn start(
    host: &Host,
    active: Participant,
    name: Option<&str>,
    kind: SessionKind,
    cwd: &Path,
    furnish: impl FnOnce(&Session) -> Result<()>,
) -> Result<Session> {
    name.map(|name| check_name(host, name)).transpose()?;
    active.program_path()?;
    let id: String = uuid::Uuid::new_v4().simple().to_string().chars().take(12).collect();
    let session = host.store.add_session(&id, name, kind, cwd, active)?;
    ensure_takes_part(host, &session, active).and_then(|()| furnish(&session)).inspect_err(
        |_| {
            // The failure that matters is the one being returned.
            let _ = removal::erase(host, &id);
        },
    )?;
    host.store.session(&id)
}

/// Pairs a fresh session in the current folder. The shadows follow at once only if `is_eager`,
/// and then one of them must.
pub fn pair(
    host: &Host,
    active: Option<Participant>,
    name: Option<&str>,
    is_eager: bool,
) -> Result<Session> {
    let active = active.map_or_else(|| first_participant(host), Ok)?;
    let targets = Targets::One(active);
    start(host, active, name, SessionKind::User, &host.env.cwd, |session| {
        sync::sync(host, &session.id, Goal::to(targets))?.complete()?;
        host.store.set_awaited(&session.id, is_eager)?;
        let failures = if is_eager { join_all(host, session) } else { Vec::new() };
        ensure!(
            failures.is_empty() || failures.len() + 1 < host.participants().len(),
            failures.join("\n")
        );
        Ok(())
    })
}

/// Runs `work` on a session that has no replica, and is gone afterwards.
pub fn with_empty_session<T>(host: &Host, work: impl FnOnce(&Session) -> T) -> Result<T> {
    let session =
        start(host, first_participant(host)?, None, SessionKind::User, &host.env.cwd, |_| Ok(()))?;
    let result = work(&session);
    forget(host, &session).map(|()| result)
}

/// Brings every replica up to date.
pub fn catch_up(host: &Host, session: &Session) -> Result<Report> {
    let report = sync::sync(host, &session.id, Goal::default())?;
    if !report.did_work && report.failures.is_empty() {
        host.store.note_sync(&session.id)?;
    }
    Ok(report)
}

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

/// Brings the harness's replica up to date, and takes its lease before anything else can.
fn claim(
    host: &Host,
    session: &Session,
    participant: Participant,
    label: &str,
    filling: &Filling,
) -> Result<(Watched, Report)> {
    ensure_takes_part(host, session, participant)?;
    let _launches = SessionLock::against_launches(host, &session.id)?;
    for Replica { participant, native, .. } in host.store.replicas_to_read(session.conversation)? {
        if let Some(settle) =
            participant.spec().settle.filter(|_| !Lease::is_taken(host, &session.id, participant))
        {
            settle(&native)?;
        }
    }
    let deadline = Instant::now() + TIME_TO_LET_GO;
    loop {
        let goal = filling.goal(Targets::One(participant));
        let (report, claimed) = sync::sync_then(host, &session.id, goal, |report| {
            // What has just been read may have moved the conversation.
            ensure_takes_part(host, &host.store.session(&session.id)?, participant)?;
            report.take_failure(participant).map_or(Ok(()), Err)?;
            let mut replica =
                host.store.replica_in(&session.id, participant)?.context("the replica has gone")?;
            let holder = sync::holder(host, &replica).map(|holder| holder.who);
            if let Some(who) = holder.or_else(|| report.of(participant).waits_for.take()) {
                return Ok(Err(who));
            }
            sync::sightings::before_launch(host, &mut replica)?;
            let lease = Lease::take(host, &session.id, participant, label)?
                .ok_or_else(|| participant.to_string());
            if replica.read.is_headless {
                // A `run` was killed before it could clear this.
                replica.read.is_headless = false;
                host.store.save_replica(&replica)?;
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
            Err(who) => {
                bail!("this session is open in {who}; go on there, or quit it and try again")
            }
        }
    }
}
