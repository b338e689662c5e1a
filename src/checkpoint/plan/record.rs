//! Saves all that a plan will remove or overwrite, before it changes anything.
//!
//! A record is a pair of small snapshots, with only the files that the plan changes: as they are, and as
//! they will be. So `redo` is an undo like any other, of the change from the first to the second. The
//! records of all folders share one store, so nothing that befalls a project's store can cost them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::Plan;
use super::disk::{OnDisk, folders_above};
use super::files::Step;
use crate::checkpoint::git::ProjectGit;
use crate::checkpoint::relocation::Relocation;
use crate::checkpoint::repository::{Reset, State};
use crate::checkpoint::snapshot::{Manifest, mode_of};
use crate::checkpoint::store::{Change, Reader, SnapshotStore, tidy};
use crate::installation::Installation;
use crate::platform::path_keys;
use crate::problem::Problem;
use crate::store::Span;

/// The folder whose snapshot store holds all records. `/` contains the home, so it is never a
/// project with snapshots of its own.
const EVERYWHERE: &str = "/";
const INDEX: &str = "undo.json";

/// What a record knows beside its files. It is stored as an attachment of the first snapshot.
#[derive(Serialize, Deserialize)]
struct Index {
    /// The folder that the snapshots' paths start from.
    #[serde(with = "path_keys::one")]
    base: PathBuf,
    #[serde(with = "path_keys::several")]
    roots: BTreeSet<PathBuf>,
    /// The resets, by the repository's top folder. The attachment `pack-N` holds the objects that
    /// the Nth reset makes unreachable.
    #[serde(with = "path_keys")]
    resets: BTreeMap<PathBuf, Reset>,
}

/// What an undo did, or set out to do. All paths are absolute.
pub struct Record {
    pub roots: Vec<PathBuf>,
    pub files: BTreeMap<PathBuf, Change>,
    pub folders_before: BTreeMap<PathBuf, u32>,
    pub folders_after: BTreeMap<PathBuf, u32>,
    pub resets: BTreeMap<PathBuf, Reset>,
    pub packs: BTreeMap<PathBuf, Vec<u8>>,
}

impl Index {
    fn read(reader: &mut Reader, span: &Span) -> Result<Self> {
        reader.open(&span.folder)?;
        if let Some(json) = reader.attachment(&span.before, INDEX)? {
            return Ok(serde_json::from_slice(&json)?);
        }
        // A record of the first format is two whole snapshots, in the folder's own store.
        let base = span.folder.clone();
        Ok(Self { roots: [base.clone()].into(), base, resets: BTreeMap::new() })
    }
}

impl Record {
    pub fn read(reader: &mut Reader, span: &Span) -> Result<Self> {
        let before = &span.before;
        let after = span.after.as_ref().unwrap_or(before);
        let index = Index::read(reader, span)?;
        let mut folders_in = |tree: &str| -> Result<_> {
            let folders = Manifest::read(reader, &index.base, tree)?.folders.into_iter();
            Ok(folders.map(|(inner, mode)| (index.base.join(inner), mode)).collect())
        };
        let folders_before = folders_in(before)?;
        let folders_after = folders_in(after)?;
        let mut packs = BTreeMap::new();
        for (number, top) in index.resets.keys().enumerate() {
            let pack = reader.attachment(before, &format!("pack-{number}"))?;
            packs.extend(pack.map(|pack| (top.clone(), pack)));
        }
        Ok(Self {
            files: reader.changes(&index.base, before, after)?,
            roots: index.roots.into_iter().collect(),
            folders_before,
            folders_after,
            resets: index.resets,
            packs,
        })
    }

    pub fn relocated(self, relocation: &Relocation) -> Self {
        Self {
            roots: self.roots.iter().map(|root| relocation.apply(root)).collect(),
            files: relocation.apply_to_keys(self.files),
            folders_before: relocation.apply_to_keys(self.folders_before),
            folders_after: relocation.apply_to_keys(self.folders_after),
            resets: relocation.apply_to_keys(self.resets),
            packs: relocation.apply_to_keys(self.packs),
        }
    }
}

/// Compacts the store of records, and keeps all stores within their size limit. Call it after an
/// undo.
pub fn tidy_records(installation: &Installation) -> Result<()> {
    tidy(installation, Path::new(EVERYWHERE))
}

impl Plan<'_> {
    /// Saves the plan's record. Fails, with nothing changed, if a file is no longer as the plan
    /// found it or a content that the plan needs cannot be read.
    pub fn save(&mut self, session: &str) -> Result<Span> {
        let resets = self.resets.clone();
        self.save_part(session, |_| true, resets)
    }

    /// Saves the later edits that a forced plan overwrites. `None` if there are none.
    pub fn save_overwritten(&mut self, session: &str) -> Result<Option<Span>> {
        let overlapping = self.files.overlapping.clone();
        if overlapping.is_empty() {
            return Ok(None);
        }
        self.save_part(session, |path| overlapping.contains(path), BTreeMap::new()).map(Some)
    }

    /// Saves a copy of the record at `span` without `paths`, which were left alone after all.
    pub fn save_without(
        &mut self,
        session: &str,
        span: &Span,
        paths: &BTreeSet<PathBuf>,
    ) -> Result<Span> {
        let base = Index::read(&mut self.reader, span)?.base;
        let store = SnapshotStore::of(self.reader.env, &span.folder);
        let lock = store.lock()?;
        let mut without = |tree: &str| {
            let files = self.reader.files(&base, tree)?;
            store.write(&lock, session, Some(tree), |draft| {
                for (path, version) in files.iter().filter(|(path, _)| paths.contains(*path)) {
                    draft.remove_file(path.strip_prefix(&base)?, version.mode);
                }
                Ok(())
            })
        };
        let before = without(&span.before)?;
        let after = span.after.as_deref().map(without).transpose()?;
        Ok(Span { folder: span.folder.clone(), before, after })
    }

    fn save_part(
        &mut self,
        session: &str,
        is_included: impl Fn(&Path) -> bool,
        resets: BTreeMap<PathBuf, Reset>,
    ) -> Result<Span> {
        let env = self.reader.env;
        let steps = Vec::from_iter(self.files.changing().filter(|(path, _)| is_included(path)));
        let roots = self.roots.iter().cloned().collect();
        let index = Index { base: common_folder(&self.roots), roots, resets };
        let base = &index.base;
        let store = SnapshotStore::of(env, Path::new(EVERYWHERE));
        let lock = store.lock()?;
        store.prepare(&lock)?;

        let before = store.write(&lock, session, None, |draft| {
            for (path, Step { root, now, .. }) in &steps {
                match OnDisk::at(root, path) {
                    found if !found.is(now.as_ref()) => {
                        bail!(
                            Problem::busy(format!(
                                "{} has changed meanwhile, so nothing was done",
                                path.display()
                            ))
                            .advise("try again")
                        )
                    }
                    OnDisk::File { version, content } => {
                        draft.add_file(path.strip_prefix(base)?, version.mode, &content)?;
                    }
                    OnDisk::NoFile | OnDisk::Unsavable => {}
                }
            }
            for (number, (top, reset)) in index.resets.iter().enumerate() {
                let git = ProjectGit { env, folder: top };
                draft.attach(
                    &format!("pack-{number}"),
                    &reset.pack_unreachable(git, &State::read(git)?)?,
                )?;
            }
            draft.attach(INDEX, &serde_json::to_vec(&index)?)?;
            let present_mode = |folder: &Path| {
                folder.symlink_metadata().ok().filter(|it| it.is_dir()).map(|it| mode_of(&it))
            };
            manifest_for(base, &steps, present_mode).attach_to(draft)
        })?;
        let after = store.write(&lock, session, None, |draft| {
            for (path, step) in &steps {
                if let Some(wanted) = &step.wanted {
                    let content = self.reader.content(&wanted.object)?;
                    draft.add_file(path.strip_prefix(base)?, wanted.mode, &content)?;
                }
            }
            manifest_for(base, &steps, |folder| self.files.folders.get(folder).copied())
                .attach_to(draft)
        })?;
        Ok(Span { folder: EVERYWHERE.into(), before, after: Some(after) })
    }
}

fn common_folder(roots: &[PathBuf]) -> PathBuf {
    let mut candidates = roots.iter().take(1).flat_map(|root| root.ancestors());
    let common = candidates.find(|folder| roots.iter().all(|root| root.starts_with(folder)));
    common.unwrap_or(Path::new(EVERYWHERE)).to_owned()
}

/// A manifest of the folders above the steps' files. A folder for which `mode_of` gives `None` is
/// left out.
fn manifest_for(
    base: &Path,
    steps: &[(&PathBuf, &Step)],
    mode_of: impl Fn(&Path) -> Option<u32>,
) -> Manifest {
    let mut manifest = Manifest::default();
    for folder in steps.iter().flat_map(|(path, step)| folders_above(&step.root, path)) {
        if let (Ok(inner), Some(mode)) = (folder.strip_prefix(base), mode_of(folder)) {
            manifest.folders.insert(inner.to_owned(), mode);
        }
    }
    manifest
}
