//! Removes snapshots: a forgotten session's, old ones, and the oldest when the stores grow too large.
//!
//! The database says which snapshots are in use. Its rows go first, so that it never names a snapshot
//! that is gone.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::{Condition, SnapshotStore, StatCache, home};
use crate::checkpoint::git::{printed_by, text_of};
use crate::installation::Installation;
use crate::platform::environment::Environment;
use crate::platform::{entries, private};

const SECONDS_A_DAY: i64 = 86_400;
const LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);
const BETWEEN_SWEEPS: Duration = Duration::from_hours(7 * 24);
/// The limit on the size of all folders' stores together.
pub const MOST_BYTES: u64 = 5 << 30;

/// A git ref that keeps a snapshot from being pruned.
struct SnapshotRef {
    name: String,
    tree: String,
    session: String,
    day: i64,
}

fn today() -> i64 {
    Timestamp::now().as_second() / SECONDS_A_DAY
}

/// The session and the day, as a snapshot's ref names them. Snapshots with the same owner expire
/// together, so an unchanged snapshot can be reused without a new ref.
pub fn owner(session: &str) -> String {
    format!("{session}/{}", today())
}

pub(super) fn new_ref(session: &str) -> String {
    format!("refs/checkpoints/{}/{}", owner(session), uuid::Uuid::new_v4().simple())
}

/// Removes every snapshot of a session. Call it while the database still has the session.
pub fn erase(installation: &Installation, session: &str) -> Result<()> {
    for store in SnapshotStore::all(&installation.env) {
        store.remove_snapshots(|it| it.session == session)?;
    }
    // Objects salvaged from a damaged store have no refs that name a session, so all of them go.
    for folder in installation.store.checkpoint_folders(session)? {
        let salvaged = SnapshotStore::of(&installation.env, &folder).salvage_folder();
        if salvaged.exists() {
            fs::remove_dir_all(salvaged)?;
        }
    }
    Ok(())
}

/// Removes expired checkpoints and unused snapshots, at most once a week.
pub fn sweep_weekly(installation: &Installation) -> Result<()> {
    let stamp = home(&installation.env).join("swept");
    let age = stamp.metadata().and_then(|it| it.modified()).map(|it| it.elapsed());
    if matches!(age, Ok(Ok(age)) if age < BETWEEN_SWEEPS) {
        return Ok(());
    }
    let oldest_kept = Timestamp::now() - LIFETIME;
    installation.store.expire_checkpoints(oldest_kept)?;
    remove_unused(installation, &HashSet::new())?;
    remove_salvaged(&installation.env, oldest_kept)?;
    private::replace(&stamp, "")
}

/// Compacts the store of `folder` after a turn, and keeps all stores within their size limit.
pub fn tidy(installation: &Installation, folder: &Path) -> Result<()> {
    let store = SnapshotStore::of(&installation.env, folder);
    match store.compact() {
        Ok(true) => shrink_to(installation, MOST_BYTES),
        Ok(false) => Ok(()),
        Err(_) if store.mend(&store.lock()?)? == Condition::MadeAnew => Ok(()),
        Err(error) => Err(error),
    }
}

fn shrink_to(installation: &Installation, most_bytes: u64) -> Result<()> {
    let is_too_large = || bytes_on_disk(&installation.env) > most_bytes;
    if !is_too_large() {
        return Ok(());
    }
    remove_salvaged(&installation.env, Timestamp::MAX)?;
    remove_unused(installation, &HashSet::new())?;
    while is_too_large() {
        let used_so_far = installation.store.snapshots_in_use()?;
        if !installation.store.forget_oldest_checkpoints()? {
            break;
        }
        remove_unused(installation, &used_so_far)?;
    }
    Ok(())
}

/// Removes the snapshots that the database does not name. One from today or yesterday may be for a
/// turn that is just beginning, so it goes only if it is in `was_used`.
fn remove_unused(installation: &Installation, was_used: &HashSet<String>) -> Result<()> {
    let in_use = installation.store.snapshots_in_use()?;
    let yesterday = today() - 1;
    for store in SnapshotStore::all(&installation.env) {
        store.remove_snapshots(|it| {
            !in_use.contains(&it.tree) && (it.day < yesterday || was_used.contains(&it.tree))
        })?;
    }
    Ok(())
}

/// Removes what was set aside of damaged stores before that time.
fn remove_salvaged(env: &Environment, before: Timestamp) -> Result<()> {
    let all = entries(home(env)).filter(|path| path.extension().is_some_and(|it| it == "damaged"));
    for folder in all.flat_map(entries) {
        let time = folder.file_name().and_then(|it| it.to_str()?.parse::<i64>().ok());
        if time.is_some_and(|it| it < before.as_millisecond()) {
            fs::remove_dir_all(folder)?;
        }
    }
    Ok(())
}

/// The disk space that all folders' stores take.
pub fn bytes_on_disk(env: &Environment) -> u64 {
    let mut bytes = 0;
    let mut pending = Vec::from_iter(entries(home(env)));
    while let Some(path) = pending.pop() {
        let Ok(about) = path.symlink_metadata() else { continue };
        bytes += about.blocks() * 512;
        if about.is_dir() {
            pending.extend(entries(path));
        }
    }
    bytes
}

impl SnapshotStore<'_> {
    fn refs(&self) -> Result<Vec<SnapshotRef>> {
        let printed = text_of(&self.run(&["for-each-ref", "--format=%(refname) %(tree)"], b"")?);
        let parse = |line: &str| {
            let (name, tree) = line.split_once(' ')?;
            let mut parts = name.strip_prefix("refs/checkpoints/")?.split('/');
            let session = parts.next()?.to_owned();
            let day = parts.next()?.parse().ok()?;
            Some(SnapshotRef { name: name.to_owned(), tree: tree.to_owned(), session, day })
        };
        Ok(printed.lines().filter_map(parse).collect())
    }

    fn remove_snapshots(&self, is_unwanted: impl Fn(&SnapshotRef) -> bool) -> Result<()> {
        let _upkeep = self.lock_for_upkeep()?;
        let lock = self.lock()?;
        self.prepare(&lock)?;
        let remove = || {
            let (unwanted, kept): (Vec<_>, Vec<_>) =
                self.refs()?.into_iter().partition(&is_unwanted);
            if kept.is_empty() && !unwanted.is_empty() {
                return Ok(fs::remove_dir_all(&self.path)?);
            }
            if unwanted.is_empty() {
                return Ok(());
            }
            let last_tree = StatCache::last_tree(self);
            if unwanted.iter().any(|it| Some(&it.tree) == last_tree.as_ref()) {
                fs::remove_file(self.stat_cache_path())?;
            }
            let orders =
                String::from_iter(unwanted.iter().map(|it| format!("delete {}\n", it.name)));
            self.run(&["update-ref", "--stdin"], orders.as_bytes())?;
            let mut collect = self.git(&["gc", "--quiet", "--prune=now"])?;
            // git holds the lock too, since it may outlive tandem.
            collect.stdin(lock.0.try_clone()?);
            printed_by(&mut collect, b"")?;
            self.seal(&lock)
        };
        match remove() {
            Err(_) if self.mend(&lock)? == Condition::MadeAnew => Ok(()),
            outcome => outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkpoint::area::Area;
    use crate::checkpoint::snapshot;
    use crate::harness::ALL;
    use crate::store::{Checkpoint, Span};
    use crate::sync::test_session::TestSession;

    #[test]
    fn above_the_bound_the_oldest_checkpoints_go() {
        let test = TestSession::new(&ALL[..2]);
        let client = test.client();
        let folder = test.env.cwd.join("project");
        fs::create_dir(&folder).unwrap();
        for turn in 1..=8_u64 {
            let mut noise = vec![0; 1 << 20];
            blake3::Hasher::new().update(&turn.to_le_bytes()).finalize_xof().fill(&mut noise);
            fs::write(folder.join("data"), noise).unwrap();
            let tree = snapshot::take(
                client.env(),
                &test.session,
                &Area::at(client.installation(), &folder),
            )
            .unwrap()
            .tree;
            let span = Span { folder: folder.clone(), before: tree.clone(), after: Some(tree) };
            let checkpoint = Checkpoint { span, ..Checkpoint::default() };
            client.store().put_checkpoint(&test.session, turn, &checkpoint).unwrap();
        }
        shrink_to(client.installation(), 4 << 20).unwrap();
        assert!(bytes_on_disk(client.env()) <= 4 << 20);
        let is_kept =
            |turn: &u64| client.store().checkpoint(&test.session, *turn).unwrap().is_some();
        assert_eq!(Vec::from_iter((1..=8).filter(is_kept)), [6, 7, 8]);
        crate::checkpoint::check_stores(client.installation(), &test.session).unwrap();
    }
}
