//! What `[projects]` in `config.toml` says of a folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use crate::config::{Config, Project};
use crate::harness;
use crate::installation::config_path;
use crate::platform::environment::Environment;
use crate::platform::{git, resolved, spelling};
use crate::problem::Problem;

/// The participants whom a set of rules lets know a conversation.
#[derive(Clone, Default)]
pub enum Allowed {
    /// No rule holds.
    #[default]
    Everyone,
    /// The names that all the rules have, in the first rule's order.
    Only(Vec<String>),
}

impl Allowed {
    pub fn admits(&self, name: &str) -> bool {
        match self {
            Self::Everyone => true,
            Self::Only(names) => names.iter().any(|it| it == name),
        }
    }

    /// Whether both admit the same participants, in any order.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Everyone, Self::Everyone) => true,
            (Self::Only(names), Self::Only(others)) => {
                names.len() == others.len() && names.iter().all(|name| others.contains(name))
            }
            _ => false,
        }
    }

    /// Fails if one of the rules has a mistake.
    fn by_all<'a>(rules: impl IntoIterator<Item = &'a Project>) -> Result<Self> {
        let mut allowed = Self::Everyone;
        for rule in rules {
            let names = rule.participants.as_ref().map_err(|mistake| {
                anyhow!(
                    "{mistake}\ntandem does nothing under {} until that is corrected",
                    rule.folder
                )
            })?;
            match &mut allowed {
                Self::Everyone => allowed = Self::Only(names.clone()),
                Self::Only(so_far) => so_far.retain(|name| names.contains(name)),
            }
        }
        Ok(allowed)
    }
}

/// What an agent is told that a rule keeps out.
pub fn exclusion(name: &str) -> Problem {
    Problem::refused(format!("{name} takes no part in that project"))
        .advise("see [projects] in config.toml")
}

/// A path as the file system compares it.
pub(super) fn comparable(path: &Path) -> PathBuf {
    spelling(&resolved(path)).into_owned()
}

/// A rule with its folder resolved.
pub(super) struct Placed<'a> {
    /// In the form that [`comparable`] gives.
    pub root: PathBuf,
    pub rule: &'a Project,
}

pub(super) fn placed<'a>(env: &Environment, config: &'a Config) -> Vec<Placed<'a>> {
    let place = |rule: &'a Project| Placed { root: comparable(&env.expanded(&rule.folder)), rule };
    config.projects.iter().map(place).collect()
}

/// The rules for a folder: the nearest, and for a worktree also that of its place in its repository.
pub(super) fn holding_in<'a, 'b>(rules: &'b [Placed<'a>], folder: &Path) -> Vec<&'b Placed<'a>> {
    if rules.is_empty() {
        return Vec::new();
    }
    let nearest = |folder: PathBuf| {
        let folder = comparable(&folder);
        let above = rules.iter().filter(|it| folder.starts_with(&it.root));
        above.max_by_key(|it| it.root.components().count())
    };
    let places = git::in_main_checkout(folder).into_iter().chain([folder.to_owned()]);
    places.filter_map(nearest).collect()
}

pub fn rules_for<'a>(env: &Environment, config: &'a Config, folder: &Path) -> Vec<&'a Project> {
    holding_in(&placed(env, config), folder).iter().map(|it| it.rule).collect()
}

/// The participants whom every rule for these folders names.
pub fn allowed_in(env: &Environment, config: &Config, folders: &[PathBuf]) -> Result<Allowed> {
    let rules = placed(env, config);
    let holding = folders.iter().flat_map(|folder| holding_in(&rules, folder));
    Allowed::by_all(holding.map(|it| it.rule))
}

/// The folders, as `config.toml` has them, of the rules for `folders` that leave the participant out.
pub fn kept_from<'a>(
    env: &Environment,
    config: &'a Config,
    folders: &[PathBuf],
    name: &str,
) -> BTreeSet<&'a str> {
    let holding = folders.iter().flat_map(|folder| rules_for(env, config, folder));
    let leaves_out = |rule: &&Project| !Allowed::by_all([*rule]).is_ok_and(|it| it.admits(name));
    holding.filter(leaves_out).map(|rule| rule.folder.as_str()).collect()
}

pub fn allowed_everywhere(config: &Config) -> Result<Allowed> {
    Allowed::by_all(&config.projects)
}

/// The folders under `root` that have a rule, also by way of the main checkout.
pub fn ruled_folders_in(env: &Environment, config: &Config, root: &Path) -> Vec<PathBuf> {
    let in_main_checkout = git::in_main_checkout(root);
    let mut folders = Vec::new();
    for rule in &config.projects {
        let folder = resolved(&env.expanded(&rule.folder));
        for top in in_main_checkout.as_deref().into_iter().chain([root]) {
            if let Ok(inner) = folder.strip_prefix(top) {
                folders.push(root.join(inner));
            }
        }
    }
    folders
}

/// Whether the rules open the two folders to the same participants.
pub fn is_confined_alike(env: &Environment, config: &Config, one: &Path, other: &Path) -> bool {
    let allowed = |folder: &Path| allowed_in(env, config, &[folder.to_owned()]);
    one == other || matches!((allowed(one), allowed(other)), (Ok(a), Ok(b)) if a.is_same(&b))
}

/// Reads `config.toml`, and checks its rules against the folders that exist.
pub fn load_config(env: &Environment) -> Result<Config> {
    let mut config = Config::load(&config_path(env), &harness::names())?;
    check_folders(env, &mut config);
    Ok(config)
}

/// Finds the rules that can match nothing. One with a pattern was surely meant for what is under the
/// folder before the pattern, so it becomes a mistake there. Any other gets a warning.
fn check_folders(env: &Environment, config: &mut Config) {
    for rule in &mut config.projects {
        if rule.participants.is_err() || env.expanded(&rule.folder).is_dir() {
            continue;
        }
        let Some(pattern_start) = rule.folder.find(['*', '?', '[', '{']) else {
            let advice =
                "is no folder, so it confines nothing new; correct it, or keep it for old sessions";
            config.warnings.push(format!("{} {advice}", rule.place));
            continue;
        };
        let folder_end = rule.folder[..pattern_start].rfind('/').map_or(0, |slash| slash.max(1));
        rule.folder.truncate(folder_end);
        let mistake = format!(
            "{}: a pattern matches nothing; name {}, which covers all that is under it, or each folder",
            rule.place, rule.folder
        );
        config.warnings.push(mistake.clone());
        rule.participants = Err(mistake);
    }
}
