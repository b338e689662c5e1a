//! Which session a command means.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use super::control::Running;
use super::removal::is_empty;
use crate::platform::{resolved, worktree};
use crate::problem::Problem;
use crate::session::Client;
use crate::store::{ConversationId, Kind, Replica, Seq, Session, SessionKind};
use crate::sync::Engine;
use crate::sync::{self, Lease, SessionLock};

/// In how many of a folder's sessions a command looks for turns that were taken in a plain CLI.
const SESSIONS_LOOKED_AT: usize = 10;

/// The session called `word`, or else the one last used in this folder or its nearest parent.
pub fn find(client: &Client, word: Option<&str>) -> Result<Option<Session>> {
    let found = look_up(&client.engine, word)?;
    if let Some(session) = &found {
        client.ensure_may_read(session)?;
    }
    Ok(found)
}

fn look_up(engine: &Engine, word: Option<&str>) -> Result<Option<Session>> {
    let Some(word) = word else {
        return latest_here(engine);
    };
    ensure!(
        !word.is_empty(),
        Problem::invalid("the session's id is empty").advise("`tandem sessions` lists them")
    );
    let mut found = engine.store().sessions_called(word)?;
    match found.len() {
        0 => bail!(
            Problem::missing(format!("no session has the id or name {word:?}"))
                .advise("`tandem sessions` lists them")
        ),
        1 => Ok(found.pop()),
        _ => {
            let ids: Vec<&str> = found.iter().map(|session| session.id.as_str()).collect();
            bail!(
                Problem::invalid(format!("{word:?} could be {}", ids.join(" or ")))
                    .advise("give more of the id")
            )
        }
    }
}

/// Names a conversation from before a `/clear`, by its place among the session's.
pub fn earlier_id(session: &Session, at: usize) -> String {
    format!("{}.{}", session.id, at + 1)
}

/// Has the session go on with the conversation that `word` names, if it is such an id.
pub fn return_to_earlier(client: &Client, word: &str) -> Result<Option<Session>> {
    let Some(session) = word.split_once('.').and_then(|(id, _)| client.store().session(id).ok())
    else {
        return Ok(None);
    };
    let mut all = client.store().conversations(&session.id)?.into_iter().enumerate();
    let Some((_, conversation)) = all.find(|(at, _)| earlier_id(&session, *at) == word) else {
        return Ok(None);
    };
    open_conversation(client, &session, conversation)?;
    client.store().session(&session.id).map(Some)
}

pub fn open_conversation(
    client: &Client,
    session: &Session,
    conversation: ConversationId,
) -> Result<()> {
    client.ensure_may_read(session)?;
    if session.conversation == conversation {
        return Ok(());
    }
    ensure!(
        !Lease::is_any_taken(client.store(), &session.id),
        Problem::busy(format!("that is an earlier conversation of session {}", session.id))
            .advise("leave its harness first")
    );
    let _lock = SessionLock::take(client.store(), &session.id)?;
    client.store().set_conversation(&session.id, conversation)
}

/// The session that was used last in this folder, or else in its nearest parent. An empty session
/// is passed over for one with turns, unless it runs in a terminal or `new` has just made it.
fn latest_here(engine: &Engine) -> Result<Option<Session>> {
    let mut empty = None;
    for folder in engine.env().cwd.ancestors() {
        read_later_turns(engine, folder)?;
        for (session, seems_empty) in engine.store().sessions_in(folder)? {
            if !seems_empty || is_in_terminal(engine, &session) || !is_empty(engine, &session)? {
                return Ok(Some(session));
            }
            empty.get_or_insert(session);
        }
        if empty.is_some() {
            break;
        }
    }
    Ok(empty)
}

/// An editor opens an empty thread unasked, so that shows no intent to use it.
fn is_in_terminal(engine: &Engine, session: &Session) -> bool {
    Lease::is_any_taken(engine.store(), &session.id)
        && Running::editor_of(&engine.installation, session).is_none()
}

/// Reads turns that were taken in a plain CLI, since a turn makes its session the last used only once it
/// is in the journal.
fn read_later_turns(engine: &Engine, folder: &Path) -> Result<()> {
    let sessions = engine.store().sessions_in(folder)?;
    let Some(((last, _), others)) = sessions.split_first() else { return Ok(()) };
    let may_be_later = |replica: &Replica| {
        let is_later = |file: &std::path::PathBuf| {
            let modified = file.metadata().and_then(|file| file.modified());
            modified.is_ok_and(|at| Timestamp::try_from(at).is_ok_and(|at| at > last.used_at))
        };
        replica.participant.files(&replica.native).iter().any(is_later) && replica.has_unread()
    };
    for (session, _) in others.iter().take(SESSIONS_LOOKED_AT) {
        if engine.store().replicas_to_read(session.conversation)?.iter().any(may_be_later) {
            // What goes wrong there is told when that session is used.
            sync::catch_up_journal(engine, &session.id);
        }
    }
    Ok(())
}

/// The other sessions of the session's folder that a command may be meant for, since they are open.
pub fn open_beside(client: &Client, session: &Session) -> Result<Vec<Session>> {
    let mut open = Vec::new();
    for (other, _) in client.store().sessions_in(session.folder())? {
        if other.id != session.id
            && Lease::is_any_taken(client.store(), &other.id)
            && client.ensure_may_read(&other).is_ok()
        {
            open.push(other);
        }
    }
    Ok(open)
}

/// The session with the last turn, of the one that was used last and those open beside it. Opening a
/// second session takes no turn away from the first, unless the second was made to be next.
pub fn with_last_turn(client: &Client, last_used: Session) -> Result<Session> {
    if client.store().is_awaited(&last_used.id)? {
        return Ok(last_used);
    }
    Ok(with_later_turn_beside(client, &last_used)?.unwrap_or(last_used))
}

/// Makes a session that has had a new turn the last used, unless one that is open beside it has a later
/// turn. The look and the write are one transaction: if the other session's turn came between them, this
/// write would be the last, and commands would go on meaning the wrong session.
pub fn note_new_turn(client: &Client, id: &str) -> Result<()> {
    let store = client.store();
    store.write(|| {
        let session = store.session(id)?;
        if with_later_turn_beside(client, &session)?.is_none() {
            store.note_use(id, session.active)?;
        }
        Ok(())
    })
}

/// The session with the latest turn among those open in the same folder, if that turn began after this
/// session's last. Two tandems may notice their turns in either order, so the journal's order decides.
fn with_later_turn_beside(client: &Client, session: &Session) -> Result<Option<Session>> {
    let last_prompt = |session: &Session| -> Result<Option<Seq>> {
        let prompt = client.store().last_of(session.conversation, Kind::Prompt, Seq::MAX)?;
        Ok(prompt.map(|prompt| prompt.seq))
    };
    let mut latest_prompt = last_prompt(session)?;
    let mut latest = None;
    for other in open_beside(client, session)? {
        let prompt = last_prompt(&other)?;
        if prompt > latest_prompt {
            latest_prompt = prompt;
            latest = Some(other);
        }
    }
    Ok(latest)
}

/// The sessions whose project is gone, the last used first.
pub fn without_folder(client: &Client) -> Result<Vec<Session>> {
    let mut all = client.store().sessions()?;
    // A worktree of tandem's that has gone was closed, and has not moved.
    let worktrees = resolved(&worktree::parent_folder(client.env()));
    all.retain(|it| !it.cwd.starts_with(&worktrees));
    all.retain(|it| {
        it.kind == SessionKind::User && !it.folder().is_dir() && client.ensure_may_read(it).is_ok()
    });
    Ok(all)
}
