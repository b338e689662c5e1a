//! Who may take part where, by `harnesses` and `[projects]` in `config.toml`.

use std::collections::BTreeSet;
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
        let folder = comparable(&folder);
        let placed =
            config.projects.iter().map(|rule| (comparable(&env.expanded(&rule.folder)), rule));
        let over = placed.filter(|(root, _)| folder.starts_with(root));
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

/// Who takes part in a session, or in a folder.
#[derive(Default)]
pub struct Roster {
    /// Those to whom `[projects]` confines the words.
    allowed: Option<Vec<String>>,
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
        let allowed = chosen(env, config, folders)?;
        let general = Some(&config.harnesses).filter(|names| !names.is_empty());
        let named = allowed.as_ref().or(general);
        let called = |name: &String| all.iter().copied().find(|it| it.name == *name);
        let is_invited = |it: &Participant| {
            !it.spec().needs_invitation || it.config.is_profile() || has_joined(*it)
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
        self.allowed.as_ref().is_none_or(|names| names.iter().any(|it| it == name))
    }
}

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

    /// The folders under `root` that `[projects]` has a rule for, also by way of the main checkout.
    pub fn ruled_folders_in(&self, root: &Path) -> Vec<PathBuf> {
        let in_main_checkout = git::in_main_checkout(root);
        let mut folders = Vec::new();
        for rule in &self.config.projects {
            let folder = platform::resolved(&self.env.expanded(&rule.folder));
            for top in in_main_checkout.as_deref().into_iter().chain([root]) {
                folders.extend(folder.strip_prefix(top).map(|inner| root.join(inner)));
            }
        }
        folders
    }

    /// Whether `[projects]` opens the two folders to the same participants.
    pub fn is_confined_alike(&self, one: &Path, other: &Path) -> bool {
        let names = |folder: &Path| {
            let chosen = chosen(&self.env, &self.config, &[folder.to_owned()]).ok()?;
            Some(chosen.map(BTreeSet::from_iter))
        };
        one == other || names(one).is_some_and(|it| Some(it) == names(other))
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
        ensure!(
            self.roster(session)?.may_know(name),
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
