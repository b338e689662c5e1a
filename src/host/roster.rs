//! Who may take part where, by `harnesses` and `[projects]` in `config.toml`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::Host;
use crate::config::{Config, Project};
use crate::harness;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::platform::{self, git};
use crate::store::Session;

/// The rules for a folder: the nearest, and for a worktree also that of its place in its repository.
pub fn rules<'a>(env: &Environment, config: &'a Config, folder: &Path) -> Vec<&'a Project> {
    let comparable = |path: &Path| {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if platform::IS_MACOS { platform::folded(&real) } else { real }
    };
    let nearest = |folder: PathBuf| {
        let placed =
            config.projects.iter().map(|rule| (comparable(&env.expanded(&rule.folder)), rule));
        let over = placed.filter(|(root, _)| comparable(&folder).starts_with(root));
        over.max_by_key(|(root, _)| root.components().count()).map(|(_, rule)| rule)
    };
    if config.projects.is_empty() {
        return Vec::new();
    }
    git::in_main_checkout(folder)
        .into_iter()
        .chain([folder.to_owned()])
        .filter_map(nearest)
        .collect()
}

/// Those whom every rule for these folders names, in the first one's order. `None` with no rule.
fn chosen(env: &Environment, config: &Config, folders: &[PathBuf]) -> Result<Option<Vec<String>>> {
    let mut chosen: Option<Vec<String>> = None;
    for rule in folders.iter().flat_map(|folder| rules(env, config, folder)) {
        let names = rule.participants.as_ref().map_err(|mistake| {
            anyhow!("{mistake}\ntandem does nothing under {} until that is corrected", rule.folder)
        })?;
        chosen.get_or_insert_with(|| names.clone()).retain(|name| names.contains(name));
    }
    Ok(chosen)
}

/// The names that the configuration gives for these folders. With none, all who are installed do.
pub fn named(
    env: &Environment,
    config: &Config,
    folders: &[PathBuf],
) -> Result<Option<Vec<String>>> {
    let general = || Some(config.harnesses.clone()).filter(|names| !names.is_empty());
    Ok(chosen(env, config, folders)?.or_else(general))
}

impl Host {
    fn candidates_for(&self, folders: &[PathBuf]) -> Result<Vec<Participant>> {
        Ok(match named(&self.env, &self.config, folders)? {
            None => self.store.participants.clone(),
            Some(names) => names.iter().filter_map(|name| self.store.participant(name)).collect(),
        })
    }

    /// Those who may take part in the current folder, installed or not, in switching order.
    pub fn candidates(&self) -> Vec<Participant> {
        // A host does not open in a folder whose rule has a mistake.
        self.candidates_for(std::slice::from_ref(&self.env.cwd)).unwrap_or_default()
    }

    /// The same for a session. A rule holds for good once the conversation has been under it.
    pub fn candidates_in(&self, session: &Session) -> Result<Vec<Participant>> {
        self.candidates_for(&self.ruled_folders(session)?)
    }

    fn ruled_folders(&self, session: &Session) -> Result<Vec<PathBuf>> {
        if self.config.projects.is_empty() {
            Ok(Vec::new())
        } else {
            self.store.folders_of(session)
        }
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

    pub(super) fn installed(&self) -> &Vec<Participant> {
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
        let folders =
            session.map_or(Ok(vec![self.env.cwd.clone()]), |it| self.ruled_folders(it))?;
        let are_named = named(&self.env, &self.config, &folders)?.is_some();
        let mut members = self.candidates_for(&folders)?;
        members.retain(|participant| {
            self.installed().contains(participant)
                || are_named
                || participant.config.binary.is_some()
                || participant.config.is_profile()
                || replicas.iter().any(|replica| replica.participant == *participant)
        });
        Ok(members)
    }

    /// Those to whom `[projects]` confines the words of a session, or else of the current folder.
    pub fn confidants(&self, session: Option<&Session>) -> Result<Option<Vec<String>>> {
        let folders =
            session.map_or(Ok(vec![self.env.cwd.clone()]), |it| self.ruled_folders(it))?;
        chosen(&self.env, &self.config, &folders)
    }

    /// Fails if `[projects]` keeps those words from `name`.
    pub fn ensure_may_know(&self, name: &str, session: Option<&Session>) -> Result<()> {
        ensure!(
            self.confidants(session)?.is_none_or(|names| names.iter().any(|it| it == name)),
            "{name} takes no part in that project; see [projects] in config.toml"
        );
        Ok(())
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
