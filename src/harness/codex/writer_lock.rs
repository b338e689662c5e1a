//! The lock that a Codex process holds on each thread that it has loaded.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::storage;
use crate::harness::Lock;
use crate::platform::environment::Environment;
use crate::platform::private;

pub const FOLDER: &str = "thread-writer-locks";

struct WriterLock {
    path: PathBuf,
    _held: File,
}

fn path_of(env: &Environment, id: &str) -> PathBuf {
    storage::home(env).join(FOLDER).join(format!("{id}.lock"))
}

/// Codex takes, creates and deletes thread locks under this one.
fn coordinate(thread_lock: &Path) -> Result<File> {
    let path = thread_lock.with_file_name(".coordination.lock");
    let file = private::open_to_append(&path)?;
    file.lock().with_context(|| format!("cannot lock {}", path.display()))?;
    Ok(file)
}

pub fn is_held(env: &Environment, id: &str) -> bool {
    let path = path_of(env, id);
    path.exists() && {
        let _turn = coordinate(&path);
        File::open(&path)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

pub fn take(env: &Environment, id: &str) -> Result<Lock> {
    let path = path_of(env, id);
    // A Codex that uses these locks has made the folder by the time that it has a thread.
    if !storage::home(env).join(FOLDER).is_dir() {
        return Ok(Lock::Taken(Box::new(())));
    }
    let _turn = coordinate(&path)?;
    let file = private::open_to_append(&path)?;
    match file.try_lock() {
        Ok(()) => Ok(Lock::Taken(Box::new(WriterLock { path, _held: file }))),
        Err(TryLockError::WouldBlock) => Ok(Lock::Busy),
        Err(TryLockError::Error(error)) => {
            Err(error).with_context(|| format!("cannot lock {}", path.display()))
        }
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        if let Ok(_turn) = coordinate(&self.path) {
            // A file left behind is harmless: it is no longer locked.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}
