//! Which session a command means.

use anyhow::{Result, bail, ensure};

use super::removal::is_empty;
use crate::host::Host;
use crate::store::{ConversationId, Session, SessionKind};
use crate::sync::{Lease, SessionLock};

/// The session called `word`, or else the one last used in this folder or its nearest parent.
pub fn find(host: &Host, word: Option<&str>) -> Result<Option<Session>> {
    let found = look_up(host, word)?;
    found.iter().try_for_each(|session| host.ensure_may_read(session))?;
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
pub(super) fn earlier_id(session: &Session, at: usize) -> String {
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

pub(super) fn open_conversation(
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

/// One in which nothing was said gives way to any other, unless it is running or was made to be next.
fn latest_here(host: &Host) -> Result<Option<Session>> {
    let mut empty = None;
    for folder in host.env.cwd.ancestors() {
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

/// The sessions whose project is gone, the last used first.
pub fn without_folder(host: &Host) -> Result<Vec<Session>> {
    let mut all = host.store.sessions()?;
    all.retain(|it| {
        it.kind == SessionKind::User && !it.folder().is_dir() && host.ensure_may_read(it).is_ok()
    });
    Ok(all)
}
