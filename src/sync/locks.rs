//! The locks between tandems. The system frees each when a process dies.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::harness::Holder;
use crate::participant::Participant;
use crate::platform::private;
use crate::store::Replica;
use crate::store::Store;

/// Held for one batch of syncing.
pub struct SessionLock {
    _held: File,
}

/// Held while a harness that tandem started is running.
pub struct Lease {
    file: File,
    /// How others can reach the tandem that holds it; empty if they cannot.
    pub label: String,
}

/// The lock files lie beside the database.
fn path(store: &Store, name: &str) -> PathBuf {
    store.path().with_file_name("locks").join(name)
}

impl SessionLock {
    pub fn take(store: &Store, session: &str) -> Result<Self> {
        Self::take_named(store, &format!("{session}.sync"))
    }

    /// Another lock, which keeps any harness from starting on the session. Take it first.
    pub fn against_launches(store: &Store, session: &str) -> Result<Self> {
        Self::take_named(store, &format!("{session}.-launch"))
    }

    fn take_named(store: &Store, name: &str) -> Result<Self> {
        let path = path(store, name);
        let file = private::open_to_append(&path)?;
        file.lock().with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(Self { _held: file })
    }
}

/// A lease follows its harness from one native session to the next, so it is named by harness.
fn lease_name(session: &str, participant: Participant) -> String {
    format!("{session}.{participant}")
}

fn place_file(store: &Store, session: &str, participant: Participant) -> PathBuf {
    path(store, &format!("{}.place", lease_name(session, participant)))
}

fn own_place() -> String {
    let process = std::process::id();
    match rustix::termios::ttyname(std::io::stdin(), Vec::new()) {
        Ok(terminal) => {
            format!("on the terminal {}, process {process}", terminal.to_string_lossy())
        }
        Err(_) => format!("process {process}"),
    }
}

impl Lease {
    pub fn take(
        store: &Store,
        session: &str,
        participant: Participant,
        label: &str,
    ) -> Result<Option<Self>> {
        let name = lease_name(session, participant);
        let Some(mut lease) = Self::take_named(store, &name)? else { return Ok(None) };
        // A lease with no label still does its work, as on a full disk.
        let _ = lease.file.set_len(0).and_then(|()| lease.file.write_all(label.as_bytes()));
        label.clone_into(&mut lease.label);
        let _ = std::fs::write(place_file(store, session, participant), own_place());
        Ok(Some(lease))
    }

    /// The label of the lease's last holder.
    pub fn label_of(store: &Store, session: &str, participant: Participant) -> Option<String> {
        let label = std::fs::read_to_string(path(store, &lease_name(session, participant))).ok()?;
        (!label.is_empty()).then_some(label)
    }

    /// Where the holder of the lease runs, as "on /dev/pts/3, process 12".
    pub fn place_of(store: &Store, session: &str, participant: Participant) -> Option<String> {
        let place = std::fs::read_to_string(place_file(store, session, participant)).ok()?;
        (!place.is_empty() && Self::is_taken(store, session, participant)).then_some(place)
    }

    /// Takes a lease on something other than a participant's side, such as a scratch replica by its
    /// native id.
    pub fn take_named(store: &Store, name: &str) -> Result<Option<Self>> {
        let path = path(store, name);
        let file = private::open_to_append(&path)?;
        // Someone who only looks holds the lock for an instant.
        for _ in 0..20 {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Self { file, label: String::new() })),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
                Err(TryLockError::Error(error)) => {
                    return Err(error).with_context(|| format!("cannot lock {}", path.display()));
                }
            }
        }
        Ok(None)
    }

    pub fn is_taken(store: &Store, session: &str, participant: Participant) -> bool {
        Self::is_named_taken(store, &lease_name(session, participant))
    }

    pub fn is_any_taken(store: &Store, session: &str) -> bool {
        store.participants.iter().any(|&participant| Self::is_taken(store, session, participant))
    }

    pub fn is_named_taken(store: &Store, name: &str) -> bool {
        File::open(path(store, name))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

impl Drop for Lease {
    /// A child being started at this moment has a copy of the file, so closing it is not enough.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

/// Removes the lock files whose names start with `name`, once nothing can want them again.
pub fn remove_locks(store: &Store, name: &str) {
    let files = std::fs::read_dir(path(store, "")).into_iter().flatten().flatten();
    for file in files.filter(|file| file.file_name().to_string_lossy().starts_with(name)) {
        let _ = std::fs::remove_file(file.path());
    }
}

/// Who is running the replica's harness on it, under tandem or not. The lease is asked first,
/// since finding the harness's process may take a look at every process.
pub fn holder(store: &Store, replica: &Replica) -> Option<Holder> {
    let is_leased =
        replica.state.is_current() && Lease::is_taken(store, &replica.session, replica.participant);
    let who = || format!("{} under tandem", replica.participant);
    let leased = is_leased.then(|| Holder { who: who(), said: None });
    leased.or_else(|| replica.participant.holder(&replica.native))
}
