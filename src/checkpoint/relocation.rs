//! Where the paths in a checkpoint lead after `tandem move`.
//!
//! Snapshots, calls and undos' records all name the folder that the project was in at the time. Their
//! paths are translated as they are read, so that undo works in the folder that the session is in now.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::platform::git::top_of_repository;
use crate::platform::resolved;
use crate::store::Store;
use crate::store::{ProjectMove, Session};

/// Translates stored paths to where the project is now. The default leaves every path as it is.
#[derive(Clone, Default)]
pub struct Relocation {
    /// Oldest first.
    moves: Vec<ProjectMove>,
}

/// Lets the session's checkpoints follow it from one folder to another.
pub fn note_move(store: &Store, session: &Session, from: &Path, to: &Path) -> Result<()> {
    // A session that moves to a parent folder or a subfolder leaves the project where it was.
    if from.starts_with(to) || to.starts_with(from) {
        return Ok(());
    }
    let mut whole = ProjectMove { from: from.to_owned(), to: to.to_owned() };
    // A session in a subfolder has snapshots of the repository, which has moved with it.
    if let Some(top) = top_of_repository(to)
        && let inner = to.strip_prefix(top)?
        && from.ends_with(inner)
        && let Some(old_top) = from.ancestors().nth(inner.components().count())
    {
        whole = ProjectMove { from: old_top.to_owned(), to: top.to_owned() };
    }
    store.add_project_move(&session.id, &whole)
}

impl Relocation {
    /// Collects the session's moves that apply to `root`, the folder of one of its snapshots.
    pub fn of(store: &Store, session: &Session, root: &Path) -> Result<Self> {
        let mut relocation = Self::default();
        if resolved(session.folder()).starts_with(root) {
            return Ok(relocation);
        }
        for project_move in store.project_moves(&session.id)? {
            if relocation.apply(root).starts_with(&project_move.from) {
                relocation.moves.push(project_move);
            }
        }
        Ok(relocation)
    }

    pub fn apply(&self, path: &Path) -> PathBuf {
        let mut place = path.to_owned();
        for ProjectMove { from, to } in &self.moves {
            if let Ok(inner) = place.strip_prefix(from) {
                place = to.components().chain(inner.components()).collect();
            }
        }
        place
    }

    pub fn apply_to_keys<T>(&self, map: BTreeMap<PathBuf, T>) -> BTreeMap<PathBuf, T> {
        map.into_iter().map(|(path, value)| (self.apply(&path), value)).collect()
    }

    /// A sentence that tells the user where `root` has moved to. `None` if it has not moved.
    pub fn remark_on(&self, root: &Path) -> Option<String> {
        let place = self.apply(root);
        if place == root {
            return None;
        }
        Some(format!(
            "the project has moved to {}, so nothing changes in {}",
            place.display(),
            root.display()
        ))
    }
}
