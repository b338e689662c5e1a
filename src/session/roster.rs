//! Acts on the roster: checks that participants can run, warns of those that cannot, and goes round them.

use anyhow::{Context, Result, bail, ensure};

use crate::access::Audience;
use crate::access::{Roster, rules, scope};
use crate::config::Prefer;
use crate::harness::compat;
use crate::installation::Installation;
use crate::participant::Participant;
use crate::problem::Problem;
use crate::programs;
use crate::session::Client;
use crate::session::{caller, room};
use crate::store::Store;
use crate::store::{Replica, Session};
use crate::sync::Engine;
use crate::sync::{self, Goal, Targets};

/// Where a switch leads, and where else if that fails.
#[derive(Clone)]
pub struct Route {
    pub to: Participant,
    rest: Vec<Participant>,
    /// A sentence for each participant that the route has passed over, which says why.
    pub skipped: Vec<String>,
}

impl Route {
    pub fn to(order: Vec<Participant>) -> Result<Self> {
        let (&to, rest) = order.split_first().with_context(|| {
            Problem::missing("no other harness takes part")
                .advise("name one, as in the menu, or see `harnesses` in config.toml")
        })?;
        Ok(Self { to, rest: rest.to_vec(), skipped: Vec::new() })
    }

    pub fn is_at_last(&self) -> bool {
        self.rest.is_empty()
    }

    /// Goes on to the next harness. After the last, it fails with the reasons of all.
    pub fn skip(mut self, error: anyhow::Error) -> Result<Self> {
        if self.is_at_last() {
            let reasons = [vec![format!("{error:#}")], self.skipped].concat();
            bail!(Problem::new(Problem::kind_of(&error), reasons.join("; ")));
        }
        self.skipped.push(format!("{} was skipped: {error:#}", self.to));
        self.to = self.rest.remove(0);
        Ok(self)
    }
}

/// Fails if a harness is missing, and warns of each that does not run or is an unproven version.
pub fn check_programs(store: &Store, participants: &[Participant]) -> Result<Vec<String>> {
    ensure_installed(participants)?;
    let warning = |&participant| match programs::find(store, participant) {
        Ok(program) => {
            let warning = programs::version_warning(store, participant, &program).transpose()?;
            Some(warning.map(|problem| problem.to_string()))
        }
        Err(error) => Some(Ok(format!("{error:#}"))),
    };
    participants.iter().filter_map(warning).collect()
}

/// Fails unless the reader may bring the participant into the session, or with none into the current
/// folder.
pub fn ensure_is_candidate(
    client: &Client,
    session: Option<&Session>,
    participant: Participant,
) -> Result<()> {
    let roster = Roster::of_or_here(client.installation(), session)?;
    roster.ensure_may_know(participant.name())?;
    // An agent cannot invite a harness, but may use one that the user has invited to its own session.
    let is_callers = || {
        let callers = caller::callers_session(client).ok().flatten();
        callers
            .and_then(|session| Roster::of(client.installation(), &session).ok())
            .is_some_and(|theirs| theirs.candidates.contains(&participant))
    };
    ensure!(
        roster.admits(participant),
        Problem::refused(format!("{participant} is not among `harnesses` in config.toml"))
            .advise("add it there")
    );
    ensure!(
        roster.candidates.contains(&participant) || client.reader == Audience::User || is_callers(),
        Problem::refused(format!(
            "{participant} takes no part in this session, and only the user can bring it in"
        ))
    );
    Ok(())
}

pub fn ensure_takes_part(
    client: &Client,
    session: &Session,
    participant: Participant,
) -> Result<()> {
    ensure_is_candidate(client, Some(session), participant)?;
    let Err(missing) = participant.program_path() else { return Ok(()) };
    match Roster::of(client.installation(), session)?.choices()[..] {
        [only] if participant.config.binary.is_none() => {
            bail!(Problem::missing(format!("{missing:#}")).advise(or_a_profile(only)))
        }
        _ => Err(missing),
    }
}

/// Fails with how to install the first of `harnesses` that is missing.
fn ensure_installed(participants: &[Participant]) -> Result<()> {
    participants.iter().try_for_each(|&participant| participant.program_path().map(drop))
}

/// Fails with how to install a harness, if there is none.
pub fn ensure_any(installation: &Installation) -> Result<()> {
    let roster = Roster::here(installation);
    if roster.choices().is_empty() { ensure_installed(&roster.candidates) } else { Ok(()) }
}

/// How to get a second participant, if there is only one and config.toml has not asked for that.
pub fn lack_of_second(installation: &Installation) -> Option<Problem> {
    let roster = Roster::here(installation);
    let [only] = roster.choices()[..] else { return None };
    if roster.is_named {
        return None;
    }
    let missing = roster.candidates.iter().find(|other| !other.is_installed())?;
    let install = compat::of(missing.harness).install_command();
    let lack =
        Problem::missing(format!("only {only} is installed, so there is nobody to switch to"));
    Some(lack.advise(format!("add {missing} with `{install}`")).advise(or_a_profile(only)))
}

fn or_a_profile(only: Participant) -> String {
    format!(
        "or add a second account as a profile: [profiles.second] in config.toml, with harness = \"{}\" \
         and home = \"~/.second\"",
        only.harness
    )
}

pub fn first_participant(installation: &Installation) -> Result<Participant> {
    let roster = Roster::here(installation);
    if let Some(&first) = roster.participants().first() {
        return Ok(first);
    }
    // Whoever has one harness means that one, also if it would otherwise need an invitation.
    if let [only] = roster.uninvited()[..] {
        return Ok(only);
    }
    ensure_any(installation)?;
    let or_start = match roster.uninvited().first() {
        Some(uninvited) => format!(", or start with `tandem {uninvited}`"),
        None => String::new(),
    };
    let step = format!("name those that should in `harnesses` in config.toml{or_start}");
    bail!(Problem::missing("no harness takes part").advise(step))
}

/// Where a new session starts if the user names nobody.
pub fn starting_participant(installation: &Installation) -> Result<Participant> {
    let all = Roster::here(installation).participants();
    let mut eligible = all.clone();
    eligible.retain(|&it| may_be_preferred(&installation.store, it, &all));
    match room::by_preference(installation, None, eligible)?.first() {
        Some(&preferred) => Ok(preferred),
        None => first_participant(installation),
    }
}

/// Whether room may put the participant before others. Its account must be that of its harness's first
/// in `all`, or one that a task may pass to from there.
fn may_be_preferred(store: &Store, participant: Participant, all: &[Participant]) -> bool {
    let first = all.iter().find(|other| other.harness == participant.harness);
    first.is_none_or(|&first| programs::may_pass(store, first, participant))
}

/// A warning for each harness that the session or the configuration has, and that is missing.
pub fn absences(client: &Client, session: Option<&Session>) -> Result<Vec<String>> {
    let installation = client.installation();
    let absence = |participant: Participant| {
        let error = participant.program_path().err()?;
        Some(format!("going on without {participant}: {error:#}"))
    };
    let expected = Roster::of_or_here(installation, session)?.expected(&installation.store)?;
    let mut warnings = Vec::from_iter(expected.into_iter().filter_map(absence));
    if let Some(session) = session {
        warnings.extend(exclusions(client, session)?);
    }
    Ok(warnings)
}

/// A warning for each participant that has a side, and gets no more since the session is confined.
pub fn exclusions(client: &Client, session: &Session) -> Result<Vec<String>> {
    let installation = client.installation();
    let Installation { env, config, store } = installation;
    let roster = Roster::of(installation, session)?;
    let mut warnings = Vec::new();
    for Replica { participant, .. } in store.current_replicas(session.conversation)? {
        if roster.may_know(participant.name()) {
            continue;
        }
        // The folder's name may be a client's, and the reader the very agent that is kept from it.
        let place = if client.reader == Audience::User {
            let folders = scope::of_session(installation, session)?;
            let kept = rules::kept_from(env, config, &folders, participant.name());
            format!("{}, which", Vec::from_iter(kept).join(" and "))
        } else {
            "a folder that".to_owned()
        };
        warnings.push(format!(
            "going on without {participant}: the session has worked in {place} [projects] in \
             config.toml keeps from it"
        ));
    }
    Ok(warnings)
}

/// The session with the next harness active, if its active one may not take part, or does not run.
pub fn stand_in(installation: &Installation, session: &Session) -> Result<Session> {
    let roster = Roster::of(installation, session)?;
    let mut order = roster.after(session.active);
    if roster.may_know(session.active.name()) {
        order.insert(0, session.active);
    }
    let runs =
        |participant: &Participant| programs::find(&installation.store, *participant).is_ok();
    let active = order.into_iter().find(runs).unwrap_or(session.active);
    Ok(Session { active, ..session.clone() })
}

/// Has every harness join now. One that cannot is tried again when it is needed, so this only warns.
pub fn join_all(engine: &Engine, session: &Session) -> Vec<String> {
    let join = |participant| {
        let goal = Goal::to(Targets::One(participant));
        let synced = sync::sync(engine, &session.id, goal);
        let error = synced.and_then(|report| report.complete_for(participant)).err()?;
        Some(format!("{participant} has not joined: {error:#}"))
    };
    let roster = Roster::of(&engine.installation, session).unwrap_or_default();
    roster.participants().into_iter().filter_map(join).collect()
}

/// The other participants that are not known to be at a limit or in an outage, the preferred first.
pub fn fallbacks(
    installation: &Installation,
    session: &Session,
    active: Participant,
) -> Result<Vec<Participant>> {
    let is_free = |other: &Participant| {
        programs::limit_status(&installation.store, *other, session)
            .is_ok_and(|it| it.stop.is_none())
    };
    let roster = Roster::of(installation, session)?;
    let free = roster.after(active).into_iter().filter(is_free);
    if installation.config.prefer == Prefer::Order {
        return Ok(free.collect());
    }
    let all = [vec![active], roster.participants()].concat();
    let (eligible, second_accounts) =
        free.partition(|&other| may_be_preferred(&installation.store, other, &all));
    Ok([room::by_preference(installation, Some(session), eligible)?, second_accounts].concat())
}

/// All the other participants, with the [`fallbacks`] first.
pub fn free_ones_first(
    installation: &Installation,
    session: &Session,
    active: Participant,
) -> Result<Vec<Participant>> {
    let free = fallbacks(installation, session, active)?;
    let mut limited = Roster::of(installation, session)?.after(active);
    limited.retain(|other| !free.contains(other));
    Ok([free, limited].concat())
}
