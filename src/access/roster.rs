//! Who takes part where, by `harnesses` and `[projects]` in `config.toml`.

use std::path::PathBuf;

use anyhow::Result;

use super::rules::{self, Allowed};
use crate::config::Config;
use crate::harness::Invitation;
use crate::participant::Participant;
use crate::platform::environment::Environment;

/// Who takes part in a session, or in a folder.
#[derive(Default)]
pub struct Roster {
    /// Those to whom `[projects]` confines the words.
    allowed: Allowed,
    /// The configuration says who takes part. Otherwise all who are installed do.
    pub is_named: bool,
    /// Installed or not, in switching order.
    pub candidates: Vec<Participant>,
    /// Those that take part once the user has switched to them.
    pub uninvited: Vec<Participant>,
}

impl Roster {
    pub fn of(
        env: &Environment,
        config: &Config,
        all: &[Participant],
        folders: &[PathBuf],
        has_joined: impl Fn(Participant) -> bool,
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
                || has_joined(*it)
                || (it.spec().invitation == Invitation::NeededBesideAPair && !has_pair(all))
        };
        let (candidates, uninvited) = match named {
            Some(names) => (names.iter().filter_map(called).collect(), Vec::new()),
            None => all.iter().copied().partition(is_invited),
        };
        Ok(Self { is_named: named.is_some(), candidates, uninvited, allowed })
    }

    /// Whether it takes part, or would if the user asked for it.
    pub fn admits(&self, participant: Participant) -> bool {
        self.candidates.contains(&participant) || self.uninvited.contains(&participant)
    }

    pub fn may_know(&self, name: &str) -> bool {
        self.allowed.admits(name)
    }
}

fn needs_no_invitation(participant: &Participant) -> bool {
    participant.spec().invitation == Invitation::NotNeeded || participant.config.is_profile()
}

/// Whether two are installed that take part unasked.
fn has_pair(all: &[Participant]) -> bool {
    all.iter().filter(|it| needs_no_invitation(it) && it.program_path().is_ok()).nth(1).is_some()
}
