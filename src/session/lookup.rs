//! Which session a command means.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use super::removal::is_empty;
use crate::host::Host;
use crate::store::{ConversationId, Kind, Replica, Seq, Session, SessionKind};
use crate::sync::{self, Lease, SessionLock};

/// In how many of a folder's sessions a command looks for turns that were taken in a plain CLI.
const SESSIONS_LOOKED_AT: usize = 10;

/// The session called `word`, or else the one last used in this folder or its nearest parent.
pub fn find(host: &Host, word: Option<&str>) -> Result<Option<Session>> {
    let found = look_up(host, word)?;
    if let Some(session) = &found {
        host.ensure_may_read(session)?;
    }
    Ok(found)
}

fn look_up(host: &Host, word: Option<&str>) -> Result<Option<Session>> {
    let Some(word) = word else {
        return latest_here(host);
    };
    ensure!(!word.is_empty(), "the session's id is empty; `tandem sessions` lists them");
    let mut found = host.store.sessions_called(word)?;
    match found.len() {
        0 => bail!("no session has the id or name {word:?}; `tandem sessions` lists them"),
        1 => Ok(found.pop()),
        _ => {
            let ids: Vec<&str> = found.iter().map(|session| session.id.as_str()).collect();
            bail!("{word:?} could be {}; give more of the id", ids.join(" or "))
        }
    }
}

/// Names a conversation from before a `/clear`, by its place among the session's.
pub fn earlier_id(session: &Session, at: usize) -> String {
    format!("{}.{}", session.id, at + 1)
}

/// Has the session go on with the conversation that `word` names, if it is such an id.
pub fn return_to_earlier(host: &Host, word: &str) -> Result<Option<Session>> {
    let Some(session) = word.split_once('.').and_then(|(id, _)| host.store.session(id).ok()) else {
        return Ok(None);
    };
    let mut all = host.store.conversations(&session.id)?.into_iter().enumerate();
    let Some((_, conversation)) = all.find(|(at, _)| earlier_id(&session, *at) == word) else {
        return Ok(None);
    };
    open_conversation(host, &session, conversation)?;
    host.store.session(&session.id).map(Some)
}

pub fn open_conversation(
    host: &Host,
    session: &Session,
    conversation: ConversationId,
) -> Result<()> {
    host.ensure_may_read(session)?;
    if session.conversation == conversation {
        return Ok(());
    }
    ensure!(
        !Lease::is_any_taken(host, &session.id),
        "that is an earlier conversation of session {}; leave its harness first",
        session.id
    );
    let _lock = SessionLock::take(host, &session.id)?;
    host.store.set_conversation(&session.id, conversation)
}

/// The session that was used last in this folder, or else in its nearest parent. An empty session is passed
/// over for one with turns, unless it is running or `new` has just made it.
fn latest_here(host: &Host) -> Result<Option<Session>> {
    let mut empty = None;
    for folder in host.env.cwd.ancestors() {
        read_later_turns(host, folder)?;
        for (session, seems_empty) in host.store.sessions_in(folder)? {
            if !seems_empty || Lease::is_any_taken(host, &session.id) || !is_empty(host, &session)?
            {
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

/// A turn counts as a use of its session once it has been read.
fn read_later_turns(host: &Host, folder: &Path) -> Result<()> {
    let sessions = host.store.sessions_in(folder)?;
    let Some(((last, _), others)) = sessions.split_first() else { return Ok(()) };
    let may_be_later = |replica: &Replica| {
        let is_later = |file: &std::path::PathBuf| {
            let modified = file.metadata().and_then(|file| file.modified());
            modified.is_ok_and(|at| Timestamp::try_from(at).is_ok_and(|at| at > last.used_at))
        };
        replica.participant.files(&replica.native).iter().any(is_later) && replica.has_unread()
    };
    for (session, _) in others.iter().take(SESSIONS_LOOKED_AT) {
        if host.store.replicas_to_read(session.conversation)?.iter().any(may_be_later) {
            // What goes wrong there is told when that session is used.
            sync::catch_up_journal(host, &session.id);
        }
    }
    Ok(())
}

/// The other sessions of the session's folder that a command may be meant for, since they are open.
pub fn open_beside(host: &Host, session: &Session) -> Result<Vec<Session>> {
    let mut open = Vec::new();
    for (other, _) in host.store.sessions_in(session.folder())? {
        if other.id != session.id
            && Lease::is_any_taken(host, &other.id)
            && host.ensure_may_read(&other).is_ok()
        {
            open.push(other);
        }
    }
    Ok(open)
}

/// The one with the last turn, of the session that was used last and those open beside it. Opening a
/// second session takes no turn away from the first, unless the second was made to be next.
pub fn with_last_turn(host: &Host, last_used: Session) -> Result<Session> {
    if host.store.is_awaited(&last_used.id)? {
        return Ok(last_used);
    }
    let mut latest = last_used.clone();
    for other in open_beside(host, &last_used)? {
        if host.store.head(other.conversation)? > host.store.head(latest.conversation)? {
            latest = other;
        }
    }
    Ok(latest)
}

/// Whether a session that is open in the same folder has begun a turn since this one's last. Two tandems
/// may notice their turns in either order, and only the journal has them in the order that they came.
pub fn has_later_turn_beside(host: &Host, session: &Session) -> Result<bool> {
    let last_prompt = |session: &Session| -> Result<Option<Seq>> {
        Ok(host.store.last_of(session.conversation, Kind::Prompt, Seq::MAX)?.map(|it| it.seq))
    };
    let own = last_prompt(session)?;
    for other in open_beside(host, session)? {
        if last_prompt(&other)? > own {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The sessions whose project is gone, the last used first.
pub fn without_folder(host: &Host) -> Result<Vec<Session>> {
    let mut all = host.store.sessions()?;
    all.retain(|it| {
        it.kind == SessionKind::User && !it.folder().is_dir() && host.ensure_may_read(it).is_ok()
    });
    Ok(all)
}
