//! Starts a second session from a turn of the first.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{changes, start};
use crate::checkpoint;
use crate::harness::WorkingState;
use crate::installation::Installation;
use crate::platform::resolved;
use crate::platform::worktree::Worktree;
use crate::problem::Problem;
use crate::session::Client;
use crate::store::{Kind, Seq, Session, SessionKind, Span};
use crate::sync::{self, Goal, SessionLock, Targets, amend};

/// Copies the session up to `turn`. Without one it copies the present state, and with 0 the state before
/// the first turn.
pub fn fork(
    client: &Client,
    session: &Session,
    turn: Option<u64>,
    name: Option<&str>,
    has_worktree: bool,
) -> Result<Session> {
    let store = client.store();
    let session = &changes::catch_up(client, session)?;
    let (conversation, through) = match turn {
        None => (session.conversation, Seq::MAX),
        Some(0) => (session.conversation, Seq::START),
        Some(number) => {
            let (conversation, events) = changes::turn(client.store(), session, number)?;
            let last = events.iter().rfind(|it| !it.is_discarded);
            let last = last.with_context(|| {
                Problem::invalid(format!("turn {number} was rewound or undone"))
                    .advise("fork from one that `tandem log` shows")
            })?;
            (conversation, last.seq)
        }
    };
    let files =
        if has_worktree { Some(files_at(client.installation(), session, turn)?) } else { None };
    let mut checkout = Checkout::default();
    let started = start(client, session.active, name, SessionKind::User, session.folder(), |new| {
        store.set_awaited(&new.id, true)?;
        store.set_working_state(&new.id, &WorkingState::Mode(session.restriction))?;
        let lock = SessionLock::take(client.store(), &new.id)?;
        amend::copy(store, session, conversation, through, new)?;
        if let Some(files) = &files {
            let copy = files.copy_to_worktree(client.installation(), name.unwrap_or("fork"))?;
            checkout = Checkout {
                worktree: Some(copy.worktree.clone()),
                origin: Some(copy.origin.clone()),
            };
            store.set_workplace(&new.id, &checkout)?;
            store.set_project(&new.id, &copy.folder)?;
            amend::add_note(store, new, &copy.note())?;
        }
        drop(lock);
        sync::sync(&client.engine, &new.id, Goal::to(Targets::One(new.active)))?
            .complete()
            .map(drop)
    });
    if started.is_err()
        && let Some(worktree) = &checkout.worktree
    {
        worktree.remove_if_merged(client.env(), checkout.origin.as_deref());
    }
    started
}

/// The worktree of a fork or a worker, as the store has it.
#[derive(Default, Serialize, Deserialize)]
pub struct Checkout {
    pub worktree: Option<Worktree>,
    /// The folder that the session was started from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<PathBuf>,
}

/// A new worktree with a session's files.
pub struct FilesCopy {
    pub worktree: Worktree,
    /// The folder that the session was in.
    pub origin: PathBuf,
    /// What corresponds to `origin` in the worktree.
    pub folder: PathBuf,
    has_ignored_files: bool,
}

impl FilesCopy {
    /// For a model whose history names the files by their old paths.
    pub fn note(&self) -> String {
        let old = self.origin.display();
        let new = self.folder.display();
        let ignored = match self.has_ignored_files {
            true => "with only those of its ignored files that .worktreeinclude names",
            false => "without its ignored files",
        };
        format!("The work goes on in {new}, a copy of {old} {ignored}. Change nothing in {old}.")
    }
}

/// Makes a worktree with the session's files as they are now.
pub fn copy_files(client: &Client, session: &Session, name: &str) -> Result<FilesCopy> {
    let session = changes::catch_up(client, session)?;
    files_at(client.installation(), &session, None)?.copy_to_worktree(client.installation(), name)
}

/// Gives a new worker the conversation so far.
pub fn hand_to_worker(client: &Client, source: &Session, worker: &Session) -> Result<()> {
    let source = changes::catch_up(client, source)?;
    changes::ensure_last_turn_is_known(&client.engine, &source)?;
    amend::copy(client.store(), &source, source.conversation, Seq::MAX, worker)?;
    let note = format!(
        "You are now a worker with a copy of this conversation, in {}. Another agent goes on with the original, so do only what the next prompts ask.",
        worker.cwd.display()
    );
    amend::add_note(client.store(), worker, &note)
}

/// A snapshot, and the folder in it that the session was in.
struct Files {
    root: PathBuf,
    tree: String,
    folder: PathBuf,
}

impl Files {
    fn copy_to_worktree(&self, installation: &Installation, name: &str) -> Result<FilesCopy> {
        let Self { root, tree, folder: origin } = self;
        let mut env = installation.env.clone();
        env.move_to(root);
        let commit = checkpoint::commit_at(&env, root, tree)?;
        let (mut worktree, copy_of_root) = Worktree::add(&env, name, commit.as_deref())?;
        checkpoint::copy_snapshot(installation, root, tree, &copy_of_root)?;
        worktree.note_inherited(&env);
        // The snapshot comes first, since it may change which files are ignored.
        let has_ignored_files = worktree.include_ignored(&env, root)?;
        let folder = resolved(&copy_of_root.join(origin.strip_prefix(root)?));
        std::fs::create_dir_all(&folder)?;
        Ok(FilesCopy { worktree, origin: origin.clone(), folder, has_ignored_files })
    }
}

fn files_at(installation: &Installation, session: &Session, turn: Option<u64>) -> Result<Files> {
    let Some(number) = turn else {
        if let Some(why) = checkpoint::why_off(installation) {
            bail!("a worktree needs a checkpoint, and {why}");
        }
        let present = checkpoint::take_widest(installation, &session.id, session.folder());
        let present = present.context("a worktree needs a checkpoint")?;
        return Ok(Files {
            root: present.root,
            tree: present.tree,
            folder: resolved(session.folder()),
        });
    };
    let first =
        installation.store.first_of(session.conversation, Kind::Prompt)?.map_or(1, |it| it.turn);
    let wanted = if number == 0 { first } else { number };
    let found =
        installation.store.checkpoint(&session.id, wanted)?.filter(|it| it.span.has_files());
    let found = found.with_context(|| {
        Problem::missing(format!("turn {wanted} has no checkpoint"))
            .advise("fork from another, or without --worktree")
    })?;
    if number == 0 {
        ensure!(
            !found.is_late,
            Problem::refused(format!("the checkpoint before turn {wanted} came late"))
                .advise("fork from a later turn")
        );
        let Span { folder: root, before: tree, .. } = found.span;
        let folder = found.details.folders.first().unwrap_or(&root).clone();
        return Ok(Files { root, tree, folder });
    }
    let next = installation.store.checkpoint(&session.id, wanted + 1)?;
    ensure!(
        !next.is_some_and(|next| found.ends_late_with(&next)),
        Problem::refused(format!("turn {wanted} may hold the first changes of the next turn too"))
            .advise("fork from another")
    );
    // The turn may have ended in a worktree that it had entered.
    let folder = found.details.folders.last().unwrap_or(&found.span.folder);
    let span = found.spans().filter(|span| folder.starts_with(&span.folder)).last();
    let span = span.with_context(|| {
        Problem::missing(format!("{} has no checkpoint", folder.display()))
            .advise("fork from another turn")
    })?;
    let tree = span.after.clone();
    let tree = tree.with_context(|| {
        Problem::missing(format!("tandem has not seen turn {number} end"))
            .advise("fork from another")
    })?;
    Ok(Files { root: span.folder.clone(), tree, folder: folder.clone() })
}
