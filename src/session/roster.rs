//! Which harnesses take part, when some are missing or have yet to join.

use anyhow::{Context, Result, anyhow, ensure};

use super::limits;
use crate::harness::HarnessRef;
use crate::host::Host;
use crate::store::Session;
use crate::sync::{self, Goal, Targets};

/// Where a switch leads, and where else if that fails.
#[derive(Clone)]
pub struct Route {
    pub to: HarnessRef,
    rest: Vec<HarnessRef>,
    /// Why it does not lead to those before.
    pub skipped: Vec<String>,
}

impl Route {
    pub fn to(order: Vec<HarnessRef>) -> Result<Self> {
        let (&to, rest) = order
            .split_first()
            .context("no other harness takes part; see `harnesses` in config.toml")?;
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
pub fn check_harnesses(host: &Host, harnesses: &[HarnessRef]) -> Result<Vec<String>> {
    ensure_installed(host, harnesses)?;
    let warning = |&harness| match host.program(harness) {
        Ok(program) => host.version_warning(harness, &program).transpose(),
        Err(error) => Some(Ok(format!("{error:#}"))),
    };
    harnesses.iter().filter_map(warning).collect()
}

pub(super) fn ensure_is_candidate(host: &Host, harness: HarnessRef) -> Result<()> {
    ensure!(
        host.candidates().contains(&harness),
        "{harness} is not among `harnesses` in config.toml; add it there"
    );
    Ok(())
}

pub(super) fn ensure_takes_part(host: &Host, harness: HarnessRef) -> Result<()> {
    ensure_is_candidate(host, harness)?;
    host.program_path(harness).map(drop)
}

/// Fails with how to install the first of `harnesses` that is missing.
fn ensure_installed(host: &Host, harnesses: &[HarnessRef]) -> Result<()> {
    harnesses.iter().try_for_each(|&harness| host.program_path(harness).map(drop))
}

/// A new session takes two harnesses, unless config.toml asks for only one.
pub fn ensure_enough(host: &Host) -> Result<()> {
    if host.harnesses().len() < 2 { ensure_installed(host, &host.candidates()) } else { Ok(()) }
}

pub fn first_harness(host: &Host) -> Result<HarnessRef> {
    let first = host.harnesses().first().copied();
    first.map_or_else(|| ensure_enough(host), |_| Ok(()))?;
    first.context("no harness takes part")
}

/// Where a switch from `harness` leads: to a missing one, which will say so, only if all are.
pub(super) fn next(host: &Host, harness: HarnessRef) -> Vec<HarnessRef> {
    let mut order = limits::others(host, harness);
    if order.is_empty() {
        order.extend(host.candidates().into_iter().find(|&other| other != harness));
    }
    order
}

/// A warning for each harness that the session or the configuration has, and that is missing.
pub fn absences(host: &Host, session: Option<&Session>) -> Result<Vec<String>> {
    let absence = |harness| {
        let error = host.program_path(harness).err()?;
        Some(format!("going on without {harness}: {error:#}"))
    };
    Ok(host.members(session)?.into_iter().filter_map(absence).collect())
}

/// The session with the next harness active, if its active one is missing or does not run.
pub fn stand_in(host: &Host, session: &Session) -> Result<Session> {
    let mut order = std::iter::once(session.active).chain(limits::others(host, session.active));
    let active = order.find(|&harness| host.program(harness).is_ok()).unwrap_or(session.active);
    Ok(Session { active, ..session.clone() })
}

/// Has every harness join now. One that cannot is tried again when it is needed, so this only warns.
pub fn join_all(host: &Host, session: &Session) -> Vec<String> {
    let join = |harness| {
        let goal = Goal { targets: Targets::Harness(harness), ..Goal::default() };
        let synced = sync::sync(host, &session.id, goal);
        let error = synced.and_then(|report| report.complete_for(harness)).err()?;
        Some(format!("{harness} has not joined: {error:#}"))
    };
    host.harnesses().into_iter().filter_map(join).collect()
}
