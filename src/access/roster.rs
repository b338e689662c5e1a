//! The one answer to who takes part, and who is next.
//!
//! `harnesses` and `[projects]` in `config.toml` name the *candidates*. Without them, every harness is
//! a candidate unless it needs an invitation and has not had one. A candidate that is installed takes
//! part.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::rules::{self, Allowed};
use super::scope;
use crate::config::Config;
use crate::harness::Invitation;
use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::store::{ConversationId, Session, Store};

/// Who takes part in a session, or in a folder.
#[derive(Default)]
pub struct Roster {
    /// The participants to whom `[projects]` confines the words.
    allowed: Allowed,
    /// The configuration names the candidates.
    pub is_named: bool,
    /// The candidates in switching order, whether installed or not.
    pub candidates: Vec<Participant>,
    /// The harnesses that become candidates once the user has switched to them.
    uninvited: Vec<Participant>,
    /// The session's current conversation. The roster of a folder has none.
    conversation: Option<ConversationId>,
}

impl Roster {
    /// The session's roster. A rule holds for good once the session has been under it.
    pub fn of(installation: &Installation, session: &Session) -> Result<Self> {
        let Installation { env, config, store } = installation;
        let folders = if config.projects.is_empty() {
            Vec::new()
        } else {
            scope::of_session(installation, session)?
        };
        let joined = store.joined(&session.id)?;
        let roster = Self::for_folders(env, config, &store.participants, &folders, &joined)?;
        Ok(Self { conversation: Some(session.conversation), ..roster })
    }

    /// The current folder's roster.
    pub fn here(installation: &Installation) -> Self {
        let Installation { env, config, store } = installation;
        let here = std::slice::from_ref(&env.cwd);
        // Only a mistake in the folder's rule can fail this, and tandem does not start under one.
        Self::for_folders(env, config, &store.participants, here, &[]).unwrap_or_default()
    }

    /// The session's roster, or with no session the current folder's.
    pub fn of_or_here(installation: &Installation, session: Option<&Session>) -> Result<Self> {
        match session {
            Some(session) => Self::of(installation, session),
            None => Ok(Self::here(installation)),
        }
    }

    /// `joined` names the participants that have had their invitation.
    pub fn for_folders(
        env: &Environment,
        config: &Config,
        all: &[Participant],
        folders: &[PathBuf],
        joined: &[String],
    ) -> Result<Self> {
        let allowed = rules::allowed_in(env, config, folders)?;
        let named = match &allowed {
            Allowed::Only(names) => Some(names),
            Allowed::Everyone if config.harnesses.is_empty() => None,
            Allowed::Everyone => Some(&config.harnesses),
        };
        let called = |name: &String| all.iter().copied().find(|it| it.name == *name);
        let is_invited = |it: &Participant| {
            needs_no_invitation(it)
                || joined.contains(&it.name)
                || (it.spec().invitation == Invitation::NeededBesideAPair && !has_pair(all))
        };
        let (candidates, uninvited) = match named {
            Some(names) => (names.iter().filter_map(called).collect(), Vec::new()),
            None => all.iter().copied().partition(is_invited),
        };
        Ok(Self { is_named: named.is_some(), candidates, uninvited, allowed, conversation: None })
    }

    /// The participants that take part, in switching order.
    pub fn participants(&self) -> Vec<Participant> {
        installed_among(&self.candidates)
    }

    /// The installed harnesses that take part once the user has switched to them.
    pub fn uninvited(&self) -> Vec<Participant> {
        installed_among(&self.uninvited)
    }

    /// Everyone whom the user can switch to: the participants, and then the uninvited.
    pub fn choices(&self) -> Vec<Participant> {
        [self.participants(), self.uninvited()].concat()
    }

    /// The first participant of each harness.
    pub fn one_per_harness(&self) -> Vec<Participant> {
        let mut first = Vec::<Participant>::new();
        for participant in self.participants() {
            if first.iter().all(|other| other.harness != participant.harness) {
                first.push(participant);
            }
        }
        first
    }

    /// The participants, and each missing candidate that the user expects: one that the configuration
    /// names, or that has a side in the conversation.
    pub fn expected(&self, store: &Store) -> Result<Vec<Participant>> {
        let replicas = match self.conversation {
            Some(conversation) => store.current_replicas(conversation)?,
            None => Vec::new(),
        };
        let is_expected = |candidate: &Participant| {
            candidate.is_installed()
                || self.is_named
                || candidate.config.binary.is_some()
                || candidate.config.is_profile()
                || replicas.iter().any(|replica| replica.participant == *candidate)
        };
        Ok(self.candidates.iter().copied().filter(is_expected).collect())
    }

    /// The other participants, in the order in which a switch from `active` reaches them.
    pub fn after(&self, active: Participant) -> Vec<Participant> {
        let mut order = self.candidates.clone();
        if let Some(place) = order.iter().position(|&other| other == active) {
            order.rotate_left(place);
            order.remove(0);
        }
        installed_among(&order)
    }

    /// Where a switch from `active` leads, and where else if that fails. If nobody else is installed
    /// it leads to a missing candidate, so that it fails with how to install that one.
    pub fn switch_order(&self, active: Participant) -> Vec<Participant> {
        let mut order = self.after(active);
        if order.is_empty() && self.uninvited().is_empty() {
            order.extend(self.candidates.iter().find(|&&other| other != active));
        }
        order
    }

    pub fn takes_part(&self, participant: Participant) -> bool {
        self.candidates.contains(&participant) && participant.is_installed()
    }

    /// Whether the participant is a candidate, or would be if the user asked for it.
    pub fn admits(&self, participant: Participant) -> bool {
        self.candidates.contains(&participant) || self.uninvited.contains(&participant)
    }

    /// Whether `[projects]` lets the agent of this name know what was said.
    pub fn may_know(&self, name: &str) -> bool {
        self.allowed.admits(name)
    }

    pub fn ensure_may_know(&self, name: &str) -> Result<()> {
        ensure!(self.may_know(name), rules::exclusion(name));
        Ok(())
    }
}

fn installed_among(participants: &[Participant]) -> Vec<Participant> {
    participants.iter().copied().filter(|participant| participant.is_installed()).collect()
}

fn needs_no_invitation(participant: &Participant) -> bool {
    participant.spec().invitation == Invitation::NotNeeded || participant.config.is_profile()
}

/// Whether two participants are installed that take part unasked.
fn has_pair(all: &[Participant]) -> bool {
    all.iter().filter(|it| needs_no_invitation(it) && it.is_installed()).nth(1).is_some()
}
