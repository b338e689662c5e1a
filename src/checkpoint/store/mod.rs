//! Where one folder's snapshots are kept: a bare git repository of tandem's own, in which none of the
//! user's settings applies.
//!
//! A snapshot is a tree, kept alive by a ref that names its session and its day. Each file stands under
//! its full mode, as in `600/keys/id`, since git itself keeps only the executable bit. New objects are
//! made in a [`Quarantine`] and enter the store as whole packs, so a failure leaves nothing behind.

mod compaction;
mod draft;
mod expiry;
mod health;
mod reader;
mod stat_cache;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::git::printed_by;
use crate::conversation::Key;
use crate::platform::environment::Environment;
use crate::platform::git::Git;
use crate::platform::{entries, private};
pub use draft::Draft;
pub use expiry::{MOST_BYTES, bytes_on_disk, erase, owner, sweep_weekly, tidy};
pub use health::{Condition, check_stores, mend_stores};
pub use reader::{Change, Reader};
pub use stat_cache::{CachedFile, LastSnapshot, StatCache};

/// The mode of a symbolic link.
pub const LINK: u32 = 0o120_000;

const SETTINGS: [&str; 8] = [
    "core.ignoreCase=false",
    "core.precomposeUnicode=false",
    // `protectNTFS` and `protectHFS` refuse names such as `git~1`, to protect a checkout. A store
    // has no checkout.
    "core.protectNTFS=false",
    "core.protectHFS=false",
    "core.fsync=objects",
    "core.compression=1",
    "core.quotePath=false",
    "fastimport.unpackLimit=0",
];

/// A file's content and mode at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    /// The content's id in git.
    pub object: String,
    pub mode: u32,
}

impl Version {
    pub fn of(content: &[u8], mode: u32) -> Self {
        let mut hash = sha1_smol::Sha1::new();
        hash.update(format!("blob {}\0", content.len()).as_bytes());
        hash.update(content);
        Self { object: hash.digest().to_string(), mode }
    }
}

pub struct SnapshotStore<'a> {
    env: &'a Environment,
    path: PathBuf,
}

/// The exclusive lock on a store. Functions that write take it as a parameter, so that they cannot
/// be called without it.
pub struct WriteLock(File);

fn home(env: &Environment) -> PathBuf {
    env.tandem_home().join("checkpoints")
}

fn lock_file(path: &Path) -> Result<File> {
    let file = private::open_to_append(path)?;
    file.lock().with_context(|| format!("cannot lock {}", path.display()))?;
    Ok(file)
}

impl<'a> SnapshotStore<'a> {
    pub fn of(env: &'a Environment, folder: &Path) -> Self {
        let name = format!("{}.git", Key::of(folder.as_os_str().as_bytes()));
        Self { env, path: home(env).join(name) }
    }

    /// A throwaway store inside `parent`, which the caller removes.
    pub fn temporary(env: &'a Environment, parent: &Path) -> Self {
        Self { env, path: parent.join("store.git") }
    }

    fn all(env: &'a Environment) -> impl Iterator<Item = Self> {
        let paths =
            entries(home(env)).filter(|path| path.extension().is_some_and(|it| it == "git"));
        paths.map(move |path| Self { env, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The stat cache describes the last snapshot, so it must be removed whenever that snapshot is.
    fn stat_cache_path(&self) -> PathBuf {
        self.path.join("tandem-index")
    }

    pub fn lock(&self) -> Result<WriteLock> {
        lock_file(&self.path.with_extension("lock")).map(WriteLock)
    }

    /// The lock for rewriting old packs. It is separate from the write lock, since a rewrite can
    /// take long and must not delay a snapshot.
    fn lock_for_upkeep(&self) -> Result<File> {
        lock_file(&self.path.with_extension("upkeep"))
    }

    pub fn git(&self, args: &[impl AsRef<OsStr>]) -> Result<Command> {
        let folder = self.path.parent().context("a store has no folder")?;
        let mut command = Git { env: self.env, folder }.command()?;
        for (name, _) in self.env.variables() {
            if name.as_bytes().starts_with(b"GIT_") {
                command.env_remove(name);
            }
        }
        command.env("GIT_CONFIG_GLOBAL", "/dev/null");
        command.env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("GIT_DEFAULT_HASH", "sha1");
        command.env("GIT_DEFAULT_REF_FORMAT", "files");
        command.env("GIT_DIR", &self.path);
        for setting in SETTINGS {
            command.args(["-c", setting]);
        }
        command.args(args);
        // A process group of its own keeps git from getting a Ctrl-C that is meant for the harness.
        command.process_group(0);
        Ok(command)
    }

    pub fn run(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        printed_by(&mut self.git(args)?, input)
    }

    fn pack_folder(&self) -> PathBuf {
        self.path.join("objects/pack")
    }
}

/// A temporary object folder, in which git writes new packs while it can still read the store's.
/// Dropping it removes whatever was not released.
struct Quarantine {
    path: PathBuf,
}

impl Quarantine {
    /// Makes an empty quarantine. Each `name` is used under one lock, so an existing folder was
    /// left by a killed process and can go.
    fn new(store: &SnapshotStore, name: &str) -> Result<Self> {
        let quarantine = Self { path: store.path.join(name) };
        let _ = fs::remove_dir_all(&quarantine.path);
        private::create_folder(&quarantine.path.join("info"))?;
        private::create_folder(&quarantine.path.join("pack"))?;
        fs::write(quarantine.path.join("info/alternates"), "../objects\n")?;
        Ok(quarantine)
    }

    fn take_objects_of(&self, command: &mut Command) {
        command.env("GIT_OBJECT_DIRECTORY", &self.path);
    }

    /// Moves the new packs into the store, and returns their files' new paths.
    fn release(self, store: &SnapshotStore, _lock: &WriteLock) -> Result<Vec<PathBuf>> {
        let mut released = Vec::new();
        // The index moves last, since git uses a pack as soon as its index is there.
        for extension in ["pack", "idx"] {
            for file in entries(self.path.join("pack")) {
                if file.extension().is_some_and(|it| it == extension) {
                    let place = store.pack_folder().join(file.file_name().unwrap_or_default());
                    fs::rename(&file, &place)?;
                    released.push(place);
                }
            }
        }
        Ok(released)
    }
}

impl Drop for Quarantine {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}
