//! The session of the agent that has started this process.

use anyhow::Result;

use super::{control, find};
use crate::access::Audience;
use crate::host::Host;
use crate::store::Session;
use crate::sync;

/// The session that this process was started in, or that its harness has moved to since.
pub fn callers_session(host: &Host) -> Result<Option<Session>> {
    let Some(inherited) = host.env.get("TANDEM_SESSION") else { return Ok(None) };
    let running =
        control::Running::inherited(&host.env).and_then(|running| running.state_if_prompt());
    let id =
        running.map_or_else(|| inherited.to_string_lossy().into_owned(), |state| state.session);
    find(host, Some(&id))
}

/// Whether the session's own harness has started this process, and so records what it prints.
pub fn is_called_from(host: &Host, session: &Session) -> bool {
    host.reader != Audience::User
        && callers_session(host).is_ok_and(|it| it.is_some_and(|it| it.id == session.id))
}

/// Fails if words that an agent gives to the session would reach someone outside its own project.
pub fn ensure_may_tell(host: &Host, session: &Session) -> Result<()> {
    if host.reader == Audience::User {
        return Ok(());
    }
    let callers = callers_session(host)?;
    host.participants_in(session)?
        .iter()
        .try_for_each(|it| host.ensure_may_know(it.name(), callers.as_ref()))
}

/// Whether the caller's session is in plan mode or read-only. The permissions that a harness tells its
/// MCP servers of need not show that.
pub fn is_caller_restricted(host: &Host) -> bool {
    let restricted = || callers_session(host).ok()?.filter(|session| session.restriction.is_some());
    let Some(session) = restricted() else { return false };
    // The caller's present turn may have lifted the restriction a moment ago.
    sync::catch_up_journal(host, &session.id);
    restricted().is_some()
}
