//! All that differs between two snapshots of a folder, whoever did it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::checkpoint::area::Area;
use crate::checkpoint::relocation::Relocation;
use crate::checkpoint::repository::{Activity, RepositoryView, State};
use crate::checkpoint::snapshot::{LeftOut, Manifest};
use crate::checkpoint::store::{Change, Reader};

/// The difference between two snapshots. Paths are absolute, except in the manifests.
pub struct Difference {
    pub root: PathBuf,
    pub before_tree: String,
    pub before: Manifest,
    pub after: Manifest,
    /// The changed files that neither snapshot has left out.
    pub files: BTreeMap<PathBuf, Change>,
    /// Files that one snapshot holds and the other has left out. They may not have changed at all.
    pub half_seen: BTreeSet<PathBuf>,
    /// Files and folders whose content cannot be compared, but which show signs of a change.
    pub changed_unseen: BTreeSet<PathBuf>,
}

impl Difference {
    /// Compares the trees `before` and `after`. The reader must have their stores open.
    pub fn between(
        reader: &mut Reader,
        area: &Area,
        before: &str,
        after: &str,
        relocation: &Relocation,
    ) -> Result<Self> {
        let root = &area.root;
        let mut manifest_of = |tree: &str| -> Result<Manifest> {
            let mut manifest = Manifest::read(reader, root, tree)?;
            manifest.repositories = relocation.apply_to_keys(manifest.repositories);
            Ok(manifest)
        };
        let mut difference = Self {
            root: root.clone(),
            before_tree: before.to_owned(),
            before: manifest_of(before)?,
            after: manifest_of(after)?,
            files: BTreeMap::new(),
            half_seen: BTreeSet::new(),
            changed_unseen: BTreeSet::new(),
        };
        for (path, change) in reader.changes(root, before, after)? {
            let inner = path.strip_prefix(root)?;
            // The snapshots may be older than the settings that put a folder off limits.
            if area.is_off_limits(&path) {
                let confined = area.confined.iter().find(|folder| path.starts_with(folder));
                difference.changed_unseen.extend(confined.cloned());
            } else if difference.before.leaves_out(inner) || difference.after.leaves_out(inner) {
                difference.half_seen.insert(path);
            } else {
                difference.files.insert(path, change);
            }
        }
        difference.note_changes_among_the_left_out(area);
        Ok(difference)
    }

    fn note_changes_among_the_left_out(&mut self, area: &Area) {
        let paths = self.before.left_out.keys().chain(self.after.left_out.keys());
        for inner in BTreeSet::from_iter(paths) {
            let path = self.root.join(inner);
            let has_changed =
                match (self.before.left_out.get(inner), self.after.left_out.get(inner)) {
                    (Some(old), Some(new)) => {
                        old.stamp.is_some() && new.stamp.is_some() && old != new
                    }
                    (Some(_), None) => !self.is_there(&self.after, inner),
                    (None, Some(new)) => new.stamp.is_some() && !self.is_there(&self.before, inner),
                    (None, None) => false,
                };
            if has_changed && !area.holds_records_at(&path) {
                self.changed_unseen.insert(path);
            }
        }
    }

    /// Whether both snapshots cover this path, so that a file's absence from either means that it
    /// did not exist.
    pub fn covers(&self, path: &Path) -> bool {
        let inner = path.strip_prefix(&self.root);
        inner.is_ok_and(|it| !self.before.leaves_out(it) && !self.after.leaves_out(it))
    }

    /// Whether the first snapshot has left out something at this very place.
    pub fn has_left_out(&self, path: &Path) -> bool {
        path.strip_prefix(&self.root).is_ok_and(|inner| self.before.left_out.contains_key(inner))
    }

    /// Whether one of the two snapshots may have something at a place that the other has left out.
    fn is_there(&self, manifest: &Manifest, inner: &Path) -> bool {
        manifest.leaves_out(inner)
            || manifest.folders.contains_key(inner)
            || self.half_seen.contains(&self.root.join(inner))
    }

    /// What the first snapshot left out, each with what became of it.
    pub fn left_out_at_first(&self) -> impl Iterator<Item = (PathBuf, &LeftOut, Fate<'_>)> {
        self.before.left_out.iter().map(|(inner, old)| {
            let fate = match self.after.left_out.get(inner) {
                Some(new) => Fate::LeftOutAgain(new),
                None if self.is_there(&self.after, inner) => Fate::StillThere,
                None => Fate::Gone,
            };
            (self.root.join(inner), old, fate)
        })
    }

    /// What happened in the repository with this top folder, if both snapshots can tell.
    pub fn activity_in(&self, top: &Path) -> Option<Activity> {
        let RepositoryView::Whole(after) = self.after.repositories.get(top)? else { return None };
        let before = match self.before.repositories.get(top) {
            Some(RepositoryView::Whole(before)) => before.clone(),
            None if !self.is_inside(top) => State::empty(after.head.clone()),
            _ => return None,
        };
        Some(Activity { before, after: after.clone() })
    }

    /// The repositories inside the folder that only the second snapshot has, and that have commits.
    pub fn new_repositories(&self) -> impl Iterator<Item = &PathBuf> {
        let is_new =
            |top: &Path| self.is_inside(top) && !self.before.repositories.contains_key(top);
        let all = self.after.repositories.iter();
        all.filter(move |(top, view)| is_new(top) && view.commit().is_some()).map(|(top, _)| top)
    }

    /// The repositories whose `.git` has gone, and their history with it.
    pub fn deleted_repositories(&self) -> impl Iterator<Item = &PathBuf> {
        let is_gone = |top: &Path| {
            let is_left_out =
                top.strip_prefix(&self.root).is_ok_and(|it| self.after.leaves_out(it));
            !self.after.repositories.contains_key(top) && !is_left_out
        };
        let all = self.before.repositories.iter();
        all.filter(move |(top, view)| is_gone(top) && view.commit().is_some()).map(|(top, _)| top)
    }

    fn is_inside(&self, top: &Path) -> bool {
        top.starts_with(&self.root) && top != self.root
    }
}

/// What became of something that the first snapshot left out.
pub enum Fate<'a> {
    Gone,
    LeftOutAgain(&'a LeftOut),
    /// The second snapshot has taken it, or has left out a folder above it.
    StillThere,
}
