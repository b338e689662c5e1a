//! Which folder a session's snapshots cover, and what in it they must stay away from.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::git::ProjectGit;
use crate::access::rules;
use crate::installation::Installation;
use crate::platform::environment::Environment;
use crate::platform::git::top_of_repository;
use crate::platform::{git, resolved};

/// Why a folder gets no snapshots, such as its size. The user is told, but it is not a failure.
#[derive(Debug, derive_more::Display)]
pub struct BeyondLimits(pub String);

/// The folder that a snapshot covers, and the folders in it that the snapshot must skip.
pub struct Area {
    pub root: PathBuf,
    /// Where tandem and the harnesses keep their own records, which every turn changes.
    pub records: Vec<PathBuf>,
    /// Folders under the root that `[projects]` opens to a different set of participants. A
    /// snapshot skips them, or a patch would show their files to the wrong participant.
    pub confined: Vec<PathBuf>,
}

/// Why checkpoints are off everywhere: by the configuration, or for lack of a usable git.
pub fn why_off(installation: &Installation) -> Option<String> {
    if !installation.config.has_checkpoints {
        return Some("config.toml has `checkpoints = false`".to_owned());
    }
    git::find(&installation.env).err().map(|why| why.to_string())
}

fn record_folders(installation: &Installation) -> Vec<PathBuf> {
    let of_harnesses = installation.store.participants.iter().flat_map(|it| it.record_folders());
    let all = of_harnesses.chain([installation.env.tandem_home()]);
    all.map(|folder| resolved(&installation.env.cwd.join(folder))).collect()
}

impl Area {
    pub fn at(installation: &Installation, root: &Path) -> Self {
        let mut records = record_folders(installation);
        // A project may lie inside such a folder, as a fork's worktree does.
        records.retain(|folder| folder.starts_with(root));
        let mut confined = rules::ruled_folders_in(&installation.env, &installation.config, root);
        confined.retain(|folder| {
            !rules::is_confined_alike(&installation.env, &installation.config, folder, root)
        });
        Self { root: root.to_owned(), records, confined }
    }

    /// The widest area for a session in `folder`: normally its whole repository, but no further up
    /// than `[projects]` confines in the same way. A folder that git ignores is an area of its own.
    pub fn around(installation: &Installation, folder: &Path) -> Self {
        let folder = resolved(folder);
        let Some(top) = top_of_repository(&folder).filter(|top| *top != folder) else {
            return Self::at(installation, &folder);
        };
        let above = folder.ancestors().take_while(|it| it.starts_with(top));
        let root = above
            .take_while(|it| {
                rules::is_confined_alike(&installation.env, &installation.config, it, &folder)
            })
            .last();
        // A repository of dotfiles holds the home, and every project with it.
        let is_project = Self::at(installation, top).ensure_is_project(&installation.env).is_ok();
        match root {
            Some(root) if is_project && !is_ignored(&installation.env, &folder) => {
                Self::at(installation, root)
            }
            _ => Self::at(installation, &folder),
        }
    }

    pub fn ensure_is_project(&self, env: &Environment) -> Result<()> {
        if resolved(&env.home).starts_with(&self.root) {
            bail!(BeyondLimits("the folder holds your whole home".to_owned()));
        }
        if self.records.contains(&self.root) {
            bail!(BeyondLimits("a harness or tandem keeps its records in the folder".to_owned()));
        }
        Ok(())
    }

    pub fn holds_records_at(&self, path: &Path) -> bool {
        self.records.iter().any(|folder| path.starts_with(folder))
    }

    pub fn is_off_limits(&self, path: &Path) -> bool {
        self.holds_records_at(path) || self.confined.iter().any(|folder| path.starts_with(folder))
    }
}

/// Whether git ignores the folder. A failure of git counts as no, and is reported by the snapshot.
fn is_ignored(env: &Environment, folder: &Path) -> bool {
    let git = ProjectGit { env, folder };
    git.search(&["check-ignore", "."], b"").is_ok_and(|found| !found.is_empty())
}
