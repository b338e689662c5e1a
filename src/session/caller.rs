//! The session of the agent that has started this process.

use anyhow::Result;

use super::{control, find};
use crate::access::Audience;
use crate::access::Roster;
use crate::platform::environment::Environment;
use crate::session::Client;
use crate::store::{ConversationId, Session};
use crate::sync;

/// Names the conversation of a headless turn.
const CONVERSATION: &str = "TANDEM_CONVERSATION";

/// Tells a harness's children the conversation that it stays on, or that it may move.
pub fn name_conversation(env: &mut Environment, lasting: Option<ConversationId>) {
    match lasting {
        Some(conversation) => env.set(CONVERSATION, serde_json::json!(conversation).to_string()),
        None => env.unset(CONVERSATION),
    }
}

/// The conversation that the harness which has started this process is running on. A headless turn,
/// such as a colleague's, stays on its own even if the user starts a fresh one in that session.
pub fn callers_conversation(client: &Client) -> Result<Option<ConversationId>> {
    let named = client.env().get(CONVERSATION);
    match named.and_then(|id| serde_json::from_str(id.to_str()?).ok()) {
        Some(conversation) => Ok(Some(conversation)),
        None => Ok(callers_session(client)?.map(|session| session.conversation)),
    }
}

/// The session that this process was started in, or that its harness has moved to since.
pub fn callers_session(client: &Client) -> Result<Option<Session>> {
    let Some(inherited) = client.env().get("TANDEM_SESSION") else { return Ok(None) };
    let running =
        control::Running::inherited(client.env()).and_then(|running| running.state_if_prompt());
    let id =
        running.map_or_else(|| inherited.to_string_lossy().into_owned(), |state| state.session);
    find(client, Some(&id))
}

/// Whether the session's own harness has started this process, and so records what it prints.
pub fn is_called_from(client: &Client, session: &Session) -> bool {
    client.reader != Audience::User
        && callers_session(client).is_ok_and(|it| it.is_some_and(|it| it.id == session.id))
}

/// Fails if words that an agent gives to the session would reach someone outside its own project.
pub fn ensure_may_tell(client: &Client, session: &Session) -> Result<()> {
    if client.reader == Audience::User {
        return Ok(());
    }
    let callers = callers_session(client)?;
    let callers_roster = Roster::of_or_here(client.installation(), callers.as_ref())?;
    for listener in Roster::of(client.installation(), session)?.participants() {
        callers_roster.ensure_may_know(listener.name())?;
    }
    Ok(())
}

/// Whether the caller's session is in plan mode or read-only. The permissions that a harness tells its
/// MCP servers of need not show that.
pub fn is_caller_restricted(client: &Client) -> bool {
    let restricted =
        || callers_session(client).ok()?.filter(|session| session.restriction.is_some());
    let Some(session) = restricted() else { return false };
    // The caller's present turn may have lifted the restriction a moment ago.
    sync::catch_up_journal(&client.engine, &session.id);
    restricted().is_some()
}
