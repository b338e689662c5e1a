//! The state of one session, and the list of all.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use semver::Version;
use serde::{Serialize, Serializer};

use crate::access::Roster;
use crate::programs;
use crate::session::control::Running;
use crate::session::roster;
use crate::session::unfinished_undo;
use crate::store::Provenance;

use crate::harness::{Activity, Change, Holder, Restriction};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::session::Client;
use crate::store::{LimitStatus, Session, SessionKind};
use crate::sync::{self, Goal, handover};

/// `status` reads this many batches of news; a longer backlog is for `sync`.
const BATCHES: usize = 2;

#[derive(Serialize)]
pub struct Listed {
    pub id: String,
    pub name: Option<String>,
    pub kind: SessionKind,
    /// The title that the harnesses' own pickers show.
    pub title: Option<String>,
    pub cwd: PathBuf,
    /// Where the conversation is now.
    pub folder: PathBuf,
    pub restriction: Option<Restriction>,
    pub active: &'static str,
    pub created_at: Timestamp,
    pub last_used_at: Timestamp,
    pub last_synced_at: Option<Timestamp>,
    /// A tandem is running a harness on this session.
    pub running: bool,
}

#[derive(Serialize)]
pub struct Status {
    #[serde(flatten)]
    pub session: Listed,
    pub state: Activity,
    pub quarantined: u64,
    /// The credentials that were held back from all sides together.
    pub withheld: u64,
    /// What the bar has to say, in full.
    pub messages: Vec<String>,
    #[serde(rename = "harnesses", serialize_with = "by_name")]
    pub participants: Vec<Side>,
}

#[derive(Serialize)]
pub struct Side {
    #[serde(skip)]
    pub participant: Participant,
    pub harness: &'static str,
    pub role: &'static str,
    pub version: Option<Version>,
    pub session_id: Option<String>,
    pub path: Option<PathBuf>,
    pub pending_events: u64,
    /// Who has the native session open. Deliveries wait until they have left.
    pub held_by: Option<String>,
    /// The native session has records that the journal lacks as yet.
    pub has_unread: bool,
    pub skipped_records: u64,
    pub withheld: u64,
    pub problem: Option<String>,
    pub limits: LimitStatus,
    /// About how many tokens of its next request its provider has not cached, with the handover that
    /// it would get. `None` if the conversation cannot be given to it.
    pub uncached_tokens: Option<u64>,
    pub uncached_tokens_full: Option<u64>,
    pub uncached_tokens_light: Option<u64>,
    #[serde(skip)]
    state: Activity,
}

fn by_name<S: Serializer>(sides: &[Side], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(sides.iter().map(|side| (side.participant.name(), side)))
}

/// The most recently used first.
pub fn list(client: &Client, limit: usize) -> Result<Vec<Listed>> {
    client
        .store()
        .sessions()?
        .into_iter()
        .filter(|it| client.ensure_may_read(it).is_ok())
        .take(limit)
        .map(|session| listed(client, session))
        .collect()
}

fn listed(client: &Client, session: Session) -> Result<Listed> {
    let mut conversations = client.store().conversations(&session.id)?;
    conversations.push(session.conversation);
    // An unreadable journal only costs the title here, so that one damaged session cannot keep
    // the others from being listed.
    let title = conversations.into_iter().rev().find_map(|at| client.store().title(at).ok()?);
    Ok(Listed {
        title: title.and_then(|it| client.gate().title(it, client.reader).ok()).map(|it| it.text),
        folder: session.folder().to_owned(),
        running: sync::Lease::is_any_taken(client.store(), &session.id),
        restriction: session.restriction,
        id: session.id,
        name: session.name,
        kind: session.kind,
        cwd: session.cwd,
        active: session.active.name(),
        created_at: session.created_at,
        last_used_at: session.used_at,
        last_synced_at: session.synced_at,
    })
}

/// Reads the native sessions, so as to know what waits, but writes to none.
pub fn status(client: &Client, session: &Session) -> Result<Status> {
    let goal = Goal { batches: Some(BATCHES), ..Goal::reading() };
    let mut read = sync::sync(&client.engine, &session.id, goal);
    let session = client.store().session(&session.id)?;
    let mut participants = Vec::new();
    for participant in Roster::of(client.installation(), &session)?.expected(client.store())? {
        let own = read.as_mut().ok().and_then(|report| report.take_failure(participant));
        let failure = own.as_ref().or(read.as_ref().err());
        let mut side = side(client.installation(), &session, participant)?;
        side.problem = failure.map(|error| format!("{error:#}")).or(side.problem);
        participants.push(side);
    }
    let running = participants.iter().filter(|side| side.state != Activity::Stopped);
    let state = running
        .min_by_key(|side| side.participant != session.active)
        .map_or(Activity::Stopped, |side| side.state);
    // The files do not always show that a harness waits for the user or is limited. The tandem
    // that runs the harness knows, so it is asked.
    let running = if state == Activity::Stopped {
        None
    } else {
        Running::of(client.installation(), &session)
    };
    let said = running.and_then(|running| running.state_if_prompt());
    let state = match said.as_ref().map(|said| said.activity) {
        Some(said @ (Activity::Waiting | Activity::Limited)) if state != Activity::Limited => said,
        _ => state,
    };
    let provenance = Provenance::by(session.active, session.conversation);
    let mut messages = Vec::new();
    for message in said.iter().flat_map(|said| &said.messages) {
        messages.push(client.show(provenance.note(message))?);
    }
    messages.extend(unfinished_undo(client.store(), &session)?);
    messages.extend(roster::exclusions(client, &session)?);
    Ok(Status {
        state,
        messages,
        withheld: participants.iter().map(|side| side.withheld).sum(),
        quarantined: client.store().quarantine_count(&session.id)?,
        participants,
        session: listed(client, session)?,
    })
}

fn side(installation: &Installation, session: &Session, participant: Participant) -> Result<Side> {
    let store = &installation.store;
    let price = handover::price(installation, session, participant).ok();
    let program = programs::find(store, participant);
    let mut side = Side {
        participant,
        role: if participant == session.active { "active" } else { "shadow" },
        version: program.as_ref().ok().and_then(|program| program.version.clone()),
        session_id: None,
        path: None,
        pending_events: 0,
        held_by: None,
        has_unread: false,
        skipped_records: 0,
        withheld: 0,
        harness: participant.harness.name(),
        problem: program.err().map(|error| format!("{error:#}")),
        limits: programs::limit_status(store, participant, session)?,
        uncached_tokens: price.map(|price| price.of(price.in_force)),
        uncached_tokens_full: price.map(|price| price.full),
        uncached_tokens_light: price.map(|price| price.light),
        state: Activity::Stopped,
    };
    let Some(replica) = store.current_replica(session.conversation, participant)? else {
        side.pending_events = store.event_count(session.conversation)?;
        return Ok(side);
    };
    let transcript = replica.open()?;
    // The harness's own record of who has the session open comes first: unlike tandem's lease, it
    // may also say what the harness is doing.
    let holder = participant.holder(&replica.native).or_else(|| sync::holder(store, &replica));
    let activity = |holder: &Holder| Activity::of(holder.said, transcript.turn());
    side.state = holder.as_ref().map_or(Activity::Stopped, activity);
    side.held_by = holder.map(|holder| holder.who);
    side.has_unread = matches!(transcript.change(), Ok(Change::Grown(_)));
    side.pending_events = store.pending_count(&replica)?;
    side.skipped_records = replica.read.skipped_records;
    side.withheld = replica.read.masks.withheld;
    let fault = replica.state.fault().map(|why| format!("the next sync rebuilds it: {why}"));
    side.problem = fault.or(side.problem);
    side.session_id = Some(replica.native.id);
    side.path = Some(replica.native.path);
    Ok(side)
}
