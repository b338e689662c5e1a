//! Who takes part, of those that this machine has.

use anyhow::{Context, Result, ensure};

use super::Host;
use crate::access::{Audience, Roster, rules};
use crate::convert::Party;
use crate::harness;
use crate::participant::Participant;
use crate::store::Session;

impl Host {
    /// That of the session, or else of the current folder. A rule holds for good once the
    /// conversation has been under it.
    pub fn roster(&self, session: Option<&Session>) -> Result<Roster> {
        let folders = match session {
            Some(session) if !self.config.projects.is_empty() => self.store.folders_of(session)?,
            _ => vec![self.env.cwd.clone()],
        };
        let joined = session.map(|it| self.store.joined(&it.id)).transpose()?.unwrap_or_default();
        Roster::of(&self.env, &self.config, &self.store.participants, &folders, |it| {
            joined.contains(&it.name)
        })
    }

    /// Those of the roster that are installed.
    pub fn uninvited(&self, session: Option<&Session>) -> Result<Vec<Participant>> {
        Ok(self.installed_among(self.roster(session)?.uninvited))
    }

    /// Those of the current folder's roster.
    pub fn candidates(&self) -> Vec<Participant> {
        // A host does not open in a folder whose rule has a mistake.
        self.roster(None).unwrap_or_default().candidates
    }

    pub fn candidates_in(&self, session: &Session) -> Result<Vec<Participant>> {
        Ok(self.roster(Some(session))?.candidates)
    }

    /// The candidates that are installed.
    pub fn participants(&self) -> Vec<Participant> {
        self.installed_among(self.candidates())
    }

    pub fn participants_in(&self, session: &Session) -> Result<Vec<Participant>> {
        Ok(self.installed_among(self.candidates_in(session)?))
    }

    /// One of the participants for each harness.
    pub fn harnesses(&self) -> Vec<Participant> {
        let mut first = Vec::<Participant>::new();
        for participant in self.participants() {
            if first.iter().all(|other| other.harness != participant.harness) {
                first.push(participant);
            }
        }
        first
    }

    pub fn installed(&self) -> &Vec<Participant> {
        let all = self.store.participants.iter().copied();
        self.installed.get_or_init(|| all.filter(|it| it.program_path().is_ok()).collect())
    }

    fn installed_among(&self, mut candidates: Vec<Participant>) -> Vec<Participant> {
        candidates.retain(|candidate| self.installed().contains(candidate));
        candidates
    }

    /// The candidates that the configuration or the session has, whether installed or not.
    pub fn members(&self, session: Option<&Session>) -> Result<Vec<Participant>> {
        let replicas = session.map(|session| self.store.current_replicas(session.conversation));
        let replicas = replicas.transpose()?.unwrap_or_default();
        let Roster { is_named, candidates: mut members, .. } = self.roster(session)?;
        members.retain(|participant| {
            self.installed().contains(participant)
                || is_named
                || participant.config.binary.is_some()
                || participant.config.is_profile()
                || replicas.iter().any(|replica| replica.participant == *participant)
        });
        Ok(members)
    }

    /// Fails if `[projects]` keeps the words of a session, or else of the current folder, from `name`.
    pub fn ensure_may_know(&self, name: &str, session: Option<&Session>) -> Result<()> {
        ensure!(self.roster(session)?.may_know(name), rules::exclusion(name));
        Ok(())
    }

    /// Fails if `[projects]` keeps the session from the reader. The gate would refuse its words, but
    /// the reader is not to learn of the session or to change it either.
    pub fn ensure_may_read(&self, session: &Session) -> Result<()> {
        let Audience::Agent(agent) = self.reader else { return Ok(()) };
        self.ensure_may_know(agent.map_or(Party::UNKNOWN.name, Participant::name), Some(session))
    }

    pub fn participant(&self, name: &str) -> Result<Participant> {
        let name = harness::by_name(name).map_or(name, |harness| harness.name());
        let choices =
            || self.store.participants.iter().map(|it| it.name()).collect::<Vec<_>>().join(", ");
        let found = self.store.participant(name);
        found.with_context(|| format!("{name:?} is not a harness; choose from {}", choices()))
    }

    pub fn named(&self, name: Option<&str>) -> Result<Option<Participant>> {
        name.map(|name| self.participant(name)).transpose()
    }
}
