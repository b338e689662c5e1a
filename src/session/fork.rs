//! Starts a second session from a turn of the first.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::{changes, start};
use crate::checkpoint::Repository;
use crate::harness::WorkingState;
use crate::host::Host;
use crate::platform::worktree::Worktree;
use crate::store::{Kind, Seq, Session, SessionKind};
use crate::sync::{self, Goal, SessionLock, Targets, amend};

/// Without `turn` it takes the present state, and with 0 the one before the first turn.
pub fn fork(
    host: &Host,
    session: &Session,
    turn: Option<u64>,
    name: Option<&str>,
    has_worktree: bool,
) -> Result<Session> {
    let (store, session) = (&host.store, &changes::catch_up(host, session)?);
    let (conversation, through) = match turn {
        None => (session.conversation, Seq::MAX),
        Some(0) => (session.conversation, Seq::START),
        Some(number) => {
            let (conversation, events) = changes::turn(host, session, number)?;
            let last = events.iter().rfind(|it| !it.is_discarded);
            let last = last.with_context(|| {
                format!(
                    "turn {number} was rewound or undone; fork from one that `tandem log` shows"
                )
            })?;
            (conversation, last.seq)
        }
    };
    let files = has_worktree.then(|| files_at(host, session, turn)).transpose()?;
    start(host, session.active, name, SessionKind::User, session.folder(), |new| {
        store.set_awaited(&new.id, true)?;
        store.set_working_state(&new.id, &WorkingState::Mode(session.restriction))?;
        let lock = SessionLock::take(host, &new.id)?;
        amend::copy(store, session, conversation, through, new)?;
        if let Some((folder, tree)) = &files {
            let (repository, mut env) = (Repository::of(&host.env, folder), host.env.clone());
            env.cwd.clone_from(folder);
            let (_, copy) =
                Worktree::add(&env, name.or(Some("fork")), repository.head(tree)?.as_deref())?;
            repository.copy_to(tree, &copy)?;
            store.set_project(&new.id, &copy)?;
            let (old, new_place) = (folder.display(), copy.display());
            amend::add_note(
                store,
                new,
                &format!(
                    "The work goes on in {new_place}, a copy of {old} without its ignored files. Change nothing in {old}."
                ),
            )?;
        }
        drop(lock);
        sync::sync(host, &new.id, Goal::to(Targets::One(new.active)))?.complete().map(drop)
    })
}

/// Gives a new worker the conversation so far.
pub fn hand_to_worker(host: &Host, source: &Session, worker: &Session) -> Result<()> {
    let source = changes::catch_up(host, source)?;
    changes::ensure_last_turn_is_known(host, &source)?;
    amend::copy(&host.store, &source, source.conversation, Seq::MAX, worker)?;
    let note = format!(
        "You are now a worker with a copy of this conversation, in {}. Another agent goes on with the original, so do only what the next prompts ask.",
        worker.cwd.display()
    );
    amend::add_note(&host.store, worker, &note)
}

/// A folder, and its checkpoint.
fn files_at(host: &Host, session: &Session, turn: Option<u64>) -> Result<(PathBuf, String)> {
    let Some(number) = turn else {
        if let Some(why) = changes::why_off(host, &session.id)? {
            bail!("a worktree needs a checkpoint, and {why}");
        }
        let present = Repository::of(&host.env, session.folder()).capture(&session.id, &[])?;
        return Ok((session.folder().to_owned(), present.tree));
    };
    let first = host.store.first_of(session.conversation, Kind::Prompt)?.map_or(1, |it| it.turn);
    let wanted = if number == 0 { first } else { number };
    let found = changes::checkpoint(host, session, wanted)?;
    let found = found.with_context(|| {
        format!("turn {wanted} has no checkpoint; fork from another, or without --worktree")
    })?;
    ensure!(
        number > 0 || !found.is_late,
        "the checkpoint before turn {wanted} came late; fork from a later turn"
    );
    if let Some(doubt) = changes::overlap(host, session, wanted, &found)?.filter(|_| number > 0) {
        bail!("{doubt}; fork from another");
    }
    let tree = if number == 0 { Some(found.span.before) } else { found.span.after };
    Ok((
        found.span.folder,
        tree.with_context(|| format!("tandem has not seen turn {number} end; fork from another"))?,
    ))
}
