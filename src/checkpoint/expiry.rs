//! Removes checkpoints. Each is kept by a ref that names its session and its day.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::capture::INDEX;
use super::repository::{Repository, root};
use crate::platform::environment::Environment;
use crate::platform::{entries, private};

const DAY: i64 = 86_400;
const DAYS_KEPT: i64 = 30;
const BETWEEN_SWEEPS: Duration = Duration::from_secs(7 * DAY as u64);

pub fn owner(session: &str) -> String {
    format!("checkpoints/{session}/{}", Timestamp::now().as_second() / DAY)
}

pub fn erase(env: &Environment, session: &str) -> Result<()> {
    remove(env, |owner, _| owner == session)
}

/// Does nothing for a week after it has run. `forget` is told up to when checkpoints go.
pub fn expire(env: &Environment, forget: impl FnOnce(Timestamp) -> Result<()>) -> Result<()> {
    let stamp = root(env).join("swept");
    let age = stamp.metadata().and_then(|it| it.modified()).map(|it| it.elapsed());
    if matches!(age, Ok(Ok(age)) if age < BETWEEN_SWEEPS) {
        return Ok(());
    }
    let first_day = Timestamp::now().as_second() / DAY - DAYS_KEPT;
    forget(Timestamp::from_second(first_day * DAY)?)?;
    // A turn may have begun on the day before.
    remove(env, |_, day| day < first_day - 1)?;
    private::replace(&stamp, "")
}

fn remove(env: &Environment, is_unwanted: impl Fn(&str, i64) -> bool) -> Result<()> {
    for path in entries(root(env)).filter(|path| path.extension().is_some_and(|it| it == "git")) {
        let repository = Repository { env, path, folder: PathBuf::new() };
        let is_unwanted = |name: &&str| {
            let mut parts = name.split('/').skip(2);
            let owner = parts.next().zip(parts.next().and_then(|day| day.parse().ok()));
            owner.is_some_and(|(session, day)| is_unwanted(session, day))
        };
        let lock = repository.lock()?;
        // A kill may have left it half made.
        if !repository.path.join("objects").exists() {
            continue;
        }
        let refs = repository.run(&["for-each-ref", "--format=%(refname)"], b"")?;
        let refs = String::from_utf8_lossy(&refs);
        let (gone, kept): (Vec<_>, Vec<_>) = refs.lines().partition(is_unwanted);
        if gone.is_empty() {
            continue;
        }
        let _ = fs::remove_file(repository.path.join(INDEX));
        if kept.is_empty() {
            fs::remove_dir_all(&repository.path)?;
            continue;
        }
        let orders = String::from_iter(gone.iter().map(|name| format!("delete {name}\n")));
        repository.run(&["update-ref", "--stdin"], orders.as_bytes())?;
        // git holds the lock too, since it may outlive tandem.
        repository
            .finish(repository.git(&["gc", "--quiet", "--prune=now"])?.stdin(lock.try_clone()?))?;
    }
    Ok(())
}
