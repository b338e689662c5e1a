//! Gives a fork's worktree the files of a snapshot.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};

use super::disk::OnDisk;
use super::files::{FilePlan, Step};
use crate::checkpoint::area::Area;
use crate::checkpoint::names::Names;
use crate::checkpoint::snapshot::{self, Manifest};
use crate::checkpoint::store::Reader;
use crate::installation::Installation;
use crate::platform::environment::Environment;

/// Gives the folder `target` the files of a snapshot of `root`, in place of its own.
pub fn copy_snapshot(
    installation: &Installation,
    root: &Path,
    tree: &str,
    target: &Path,
) -> Result<()> {
    let mut reader = Reader::new(&installation.env);
    reader.open(root)?;
    let manifest = Manifest::read(&mut reader, root, tree)?;
    let mut wanted = reader.files(target, tree)?;
    let mut paths = BTreeSet::from_iter(wanted.keys().cloned());
    for path in snapshot::files_in(&installation.env, &Area::at(installation, target))? {
        if !manifest.leaves_out(path.strip_prefix(target)?) {
            paths.insert(path);
        }
    }
    let folders = manifest.folders.iter().map(|(inner, mode)| (target.join(inner), *mode));
    let mut plan = FilePlan { folders: folders.collect(), ..FilePlan::default() };
    for path in paths {
        let now = match OnDisk::at(target, &path) {
            OnDisk::File { version, .. } => Some(version),
            OnDisk::NoFile | OnDisk::Unsavable => None,
        };
        let step = Step { root: target.to_owned(), now, wanted: wanted.remove(&path) };
        plan.steps.insert(path, step);
    }
    let skipped = plan.write(&mut reader)?;
    let names = Names::from_folder(target);
    ensure!(
        skipped.is_empty(),
        "cannot replace {} in {}",
        names.several(&skipped),
        target.display()
    );
    Ok(())
}

/// The commit that was checked out at a snapshot of `root`.
pub fn commit_at(env: &Environment, root: &Path, tree: &str) -> Result<Option<String>> {
    let mut reader = Reader::new(env);
    reader.open(root)?;
    Ok(Manifest::read(&mut reader, root, tree)?.commit_at(root))
}
