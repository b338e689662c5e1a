//! Notices a damaged store, and makes it anew.
//!
//! A snapshot reuses what earlier ones stored without reading it, so one lost object would spoil every
//! later snapshot unseen. To check all objects each time would take too long. So each write leaves a
//! seal, which lists the packs' files, and a broken seal calls for the full check. A damaged store's
//! objects are set aside and can still be read, so its snapshots work wherever they are whole.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{SnapshotStore, StatCache, WriteLock};
use crate::installation::Installation;
use crate::platform::{entries, private};

/// What [`SnapshotStore::prepare`] has found.
#[derive(PartialEq)]
pub enum Condition {
    Sound,
    MadeAnew,
}

impl SnapshotStore<'_> {
    pub(super) fn is_laid_out(&self) -> bool {
        ["HEAD", "refs", "objects/pack"].iter().all(|part| self.path.join(part).exists())
    }

    /// Makes sure that the store can take a snapshot.
    pub fn prepare(&self, lock: &WriteLock) -> Result<Condition> {
        if !self.is_laid_out() {
            let was_in_use = entries(self.pack_folder()).next().is_some();
            self.make_anew(lock)?;
            return Ok(if was_in_use { Condition::MadeAnew } else { Condition::Sound });
        }
        if self.is_seal_intact() { Ok(Condition::Sound) } else { self.mend(lock) }
    }

    /// Checks every object, and makes the store anew if one is damaged or missing.
    pub fn mend(&self, lock: &WriteLock) -> Result<Condition> {
        if self.check().is_ok() {
            self.seal(lock)?;
            return Ok(Condition::Sound);
        }
        // If git cannot run at all, the store is not to blame.
        self.run(&["version"], b"")?;
        self.make_anew(lock)?;
        Ok(Condition::MadeAnew)
    }

    /// Verifies every object. `git fsck` would not do: it also objects to some names and contents
    /// of users' files.
    fn check(&self) -> Result<()> {
        self.run(&["rev-list", "--objects", "--all", "--quiet"], b"")?;
        for file in entries(self.pack_folder()) {
            if file.extension().is_some_and(|it| it == "pack") {
                self.run(&["verify-pack".as_ref(), file.as_os_str()], b"")?;
            }
        }
        // The next snapshot builds on the stat cache's tree, even if that tree's ref is lost.
        if let Some(tree) = StatCache::last_tree(self) {
            self.run(&["rev-list", "--objects", "--quiet", &tree], b"")?;
        }
        Ok(())
    }

    fn make_anew(&self, lock: &WriteLock) -> Result<()> {
        let objects = self.path.join("objects");
        let has_objects = entries(&objects).any(|folder| entries(folder).next().is_some());
        if has_objects {
            private::create_folder(&self.salvage_folder())?;
            let name = Timestamp::now().as_millisecond().to_string();
            fs::rename(objects, self.salvage_folder().join(name))?;
        }
        if self.path.exists() {
            fs::remove_dir_all(&self.path)?;
        }
        self.run(&["init", "--quiet", "--bare", "--template="], b"")?;
        self.seal(lock)
    }

    pub(super) fn salvage_folder(&self) -> PathBuf {
        self.path.with_extension("damaged")
    }

    /// The objects that were set aside, as a list of folders for git. They are relative to the folder
    /// that git runs in, since a full path may hold the list's separator.
    pub(super) fn salvaged_objects(&self) -> OsString {
        let parent = self.path.parent().unwrap_or(Path::new(""));
        let all = Vec::from_iter(entries(self.salvage_folder()));
        let relative = all.iter().filter_map(|folder| folder.strip_prefix(parent).ok());
        std::env::join_paths(relative).unwrap_or_default()
    }

    fn seal_path(&self) -> PathBuf {
        self.path.join("tandem-seal")
    }

    /// The content of a seal: the name, size and modification time of each file in the pack folder.
    fn pack_lines(&self) -> BTreeSet<String> {
        let line = |path: PathBuf| {
            let about = path.metadata().ok()?;
            let name = path.file_name()?.to_str()?;
            Some(format!("{name} {} {}.{}", about.len(), about.mtime(), about.mtime_nsec()))
        };
        entries(self.pack_folder()).filter_map(line).collect()
    }

    pub(super) fn seal(&self, _lock: &WriteLock) -> Result<()> {
        let lines = Vec::from_iter(self.pack_lines());
        Ok(fs::write(self.seal_path(), lines.join("\n"))?)
    }

    /// Has the next snapshot check the whole store.
    pub(super) fn break_seal(&self) {
        let _ = fs::remove_file(self.seal_path());
    }

    /// Whether every sealed pack is unchanged. A pack that was added since is no damage.
    fn is_seal_intact(&self) -> bool {
        let Ok(sealed) = fs::read_to_string(self.seal_path()) else { return false };
        let present = self.pack_lines();
        sealed.lines().all(|line| present.contains(line))
    }
}

fn stores_of<'a>(installation: &'a Installation, session: &str) -> Result<Vec<SnapshotStore<'a>>> {
    let folders = installation.store.checkpoint_folders(session)?;
    let stores = folders.iter().map(|folder| SnapshotStore::of(&installation.env, folder));
    Ok(stores.filter(|store| store.path.exists()).collect())
}

/// Fails if a store of the session's checkpoints is damaged.
pub fn check_stores(installation: &Installation, session: &str) -> Result<()> {
    for store in stores_of(installation, session)? {
        let _upkeep = store.lock_for_upkeep()?;
        store.check().with_context(|| format!("{} is damaged", store.path.display()))?;
    }
    Ok(())
}

/// Checks the stores of the session's checkpoints, and makes the damaged ones anew. Returns whether
/// any was damaged.
pub fn mend_stores(installation: &Installation, session: &str) -> Result<bool> {
    let mut was_damaged = false;
    for store in stores_of(installation, session)? {
        let _upkeep = store.lock_for_upkeep()?;
        was_damaged |= store.mend(&store.lock()?)? == Condition::MadeAnew;
    }
    Ok(was_damaged)
}
