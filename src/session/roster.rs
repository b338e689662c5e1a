//! Which harnesses take part, when some are missing or have yet to join.

use anyhow::{Context, Result, anyhow, ensure};

use crate::access::Audience;
use crate::host::Host;
use crate::participant::Participant;
use crate::session::caller;
use crate::store::{LimitStatus, Replica, Session};
use crate::sync::{self, Goal, Targets};

/// Where a switch leads, and where else if that fails.
#[derive(Clone)]
pub struct Route {
    pub to: Participant,
    rest: Vec<Participant>,
    /// Why it does not lead to those before.
    pub skipped: Vec<String>,
}

impl Route {
    pub fn to(order: Vec<Participant>) -> Result<Self> {
        let (&to, rest) = order
            .split_first()
            .context("no other harness takes part; name one, as by the chooser, or see `harnesses` in config.toml")?;
        Ok(Self { to, rest: rest.to_vec(), skipped: Vec::new() })
    }

    /// Goes on to the next harness. After the last, it fails with the reasons of all.
    pub fn skip(mut self, error: anyhow::Error) -> Result<Self> {
        if self.rest.is_empty() {
            return Err(anyhow!([vec![format!("{error:#}")], self.skipped].concat().join("; ")));
        }
        self.skipped.push(format!("{} was skipped: {error:#}", self.to));
        self.to = self.rest.remove(0);
        Ok(self)
    }
}

/// Fails if a harness is missing, and warns of each that does not run or is an unproven version.
pub fn check_programs(host: &Host, participants: &[Participant]) -> Result<Vec<String>> {
    ensure_installed(participants)?;
    let warning = |&participant| match host.program(participant) {
        Ok(program) => {
            let warning = host.version_warning(participant, &program).transpose()?;
            Some(warning.map(|problem| problem.to_string()))
        }
        Err(error) => Some(Ok(format!("{error:#}"))),
    };
    participants.iter().filter_map(warning).collect()
}

/// In the session, or else in the current folder.
pub fn ensure_is_candidate(
    host: &Host,
    session: Option<&Session>,
    participant: Participant,
) -> Result<()> {
    host.ensure_may_know(participant.name(), session)?;
    let roster = host.roster(session)?;
    // An agent cannot bring in a new vendor, but may use one that the user has brought to it.
    let is_callers = || {
        let callers = caller::callers_session(host).ok().flatten();
        callers
            .and_then(|it| host.candidates_in(&it).ok())
            .is_some_and(|it| it.contains(&participant))
    };
    ensure!(
        roster.admits(participant),
        "{participant} is not among `harnesses` in config.toml; add it there"
    );
    ensure!(
        roster.candidates.contains(&participant) || host.reader == Audience::User || is_callers(),
        "{participant} takes no part in this session, and only the user can bring it in"
    );
    Ok(())
}

pub fn ensure_takes_part(host: &Host, session: &Session, participant: Participant) -> Result<()> {
    ensure_is_candidate(host, Some(session), participant)?;
    participant.program_path().map(drop)
}

/// Fails with how to install the first of `harnesses` that is missing.
fn ensure_installed(participants: &[Participant]) -> Result<()> {
    participants.iter().try_for_each(|&participant| participant.program_path().map(drop))
}

/// A new session takes two harnesses, unless config.toml asks for only one.
pub fn ensure_enough(host: &Host) -> Result<()> {
    let count = host.participants().len() + host.uninvited(None)?.len();
    if count < 2 { ensure_installed(&host.candidates()) } else { Ok(()) }
}

pub fn first_participant(host: &Host) -> Result<Participant> {
    let first = host.participants().first().copied();
    if first.is_none() {
        ensure_enough(host)?;
    }
    first.with_context(|| {
        let other = host
            .uninvited(None)
            .unwrap_or_default()
            .first()
            .map(|it| format!(", or start with `tandem {it}`"));
        format!(
            "no harness takes part; name those that should in `harnesses` in config.toml{}",
            other.unwrap_or_default()
        )
    })
}

/// The participants that a switch from `participant` tries, in order. If no other is installed, the list
/// has a missing one, so that the switch fails with how to install it.
pub fn next(host: &Host, session: &Session, participant: Participant) -> Result<Vec<Participant>> {
    let mut order = others(host, session, participant)?;
    if order.is_empty() && host.uninvited(Some(session))?.is_empty() {
        order.extend(host.candidates_in(session)?.into_iter().find(|&other| other != participant));
    }
    Ok(order)
}

/// A warning for each harness that the session or the configuration has, and that is missing.
pub fn absences(host: &Host, session: Option<&Session>) -> Result<Vec<String>> {
    let absence = |participant: Participant| {
        let error = participant.program_path().err()?;
        Some(format!("going on without {participant}: {error:#}"))
    };
    let mut warnings = Vec::from_iter(host.members(session)?.into_iter().filter_map(absence));
    if let Some(session) = session {
        warnings.extend(exclusions(host, session)?);
    }
    Ok(warnings)
}

/// A warning for each participant that has a side, and gets no more since the session is confined.
pub fn exclusions(host: &Host, session: &Session) -> Result<Vec<String>> {
    let roster = host.roster(Some(session))?;
    let mut warnings = Vec::new();
    for Replica { participant, .. } in host.store.current_replicas(session.conversation)? {
        if !roster.may_know(participant.name()) {
            warnings.push(format!(
                "going on without {participant}: the session has worked in a folder that [projects] in \
                 config.toml keeps from it"
            ));
        }
    }
    Ok(warnings)
}

/// The session with the next harness active, if its active one may not take part, or does not run.
pub fn stand_in(host: &Host, session: &Session) -> Result<Session> {
    let mut order = others(host, session, session.active)?;
    if host.ensure_may_know(session.active.name(), Some(session)).is_ok() {
        order.insert(0, session.active);
    }
    let runs = |participant: &Participant| host.program(*participant).is_ok();
    let active = order.into_iter().find(runs).unwrap_or(session.active);
    Ok(Session { active, ..session.clone() })
}

/// Has every harness join now. One that cannot is tried again when it is needed, so this only warns.
pub fn join_all(host: &Host, session: &Session) -> Vec<String> {
    let join = |participant| {
        let goal = Goal::to(Targets::One(participant));
        let synced = sync::sync(host, &session.id, goal);
        let error = synced.and_then(|report| report.complete_for(participant)).err()?;
        Some(format!("{participant} has not joined: {error:#}"))
    };
    host.participants_in(session).into_iter().flatten().filter_map(join).collect()
}

/// The other harnesses that are installed now, in the order in which a switch reaches them.
pub fn others(
    host: &Host,
    session: &Session,
    participant: Participant,
) -> Result<Vec<Participant>> {
    let mut order = host.candidates_in(session)?;
    if let Some(at) = order.iter().position(|&other| other == participant) {
        order.rotate_left(at);
        order.remove(0);
    }
    order.retain(|&other| other.program_path().is_ok());
    Ok(order)
}

/// Those of them that are not known to be at a limit or in an outage.
pub fn fallbacks(
    host: &Host,
    session: &Session,
    participant: Participant,
) -> Result<Vec<Participant>> {
    let mut others = others(host, session, participant)?;
    others
        .retain(|&other| limit_status(host, &session.id, other).is_ok_and(|it| it.stop.is_none()));
    Ok(others)
}

/// That of the harness's account, for the model that it would use in this session.
pub fn limit_status(host: &Host, session: &str, participant: Participant) -> Result<LimitStatus> {
    let model = host.next_model(participant, &host.store.session(session)?)?;
    host.limits(participant).limit_status(model.name.as_deref())
}
