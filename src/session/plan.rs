//! The user approves a plan, so that an agent can build it.

use anyhow::{Result, bail, ensure};

use super::Client;
use crate::access::Audience;
use crate::conversation::TANDEM_TAG;
use crate::harness::{Restriction, WorkingState};
use crate::problem::Problem;
use crate::store::{Kind, Seq, Session, Store};

/// The first prompt of the agent that builds. The history may end in a request for approval that has
/// no answer, or in one that the user dismissed in order to switch.
pub fn build_prompt() -> String {
    format!(
        "{TANDEM_TAG} The user has approved the latest plan above, and plan mode is over. A request \
         to approve it that was left open or dismissed counts as approved. Build the plan now."
    )
}

pub fn only_the_user_approves() -> Problem {
    Problem::refused("only the user can approve a plan")
        .advise("they can do so in tandem's menu, or with `tandem switch --build` in a terminal")
}

/// Fails unless the reader is the user, and the session has a plan to approve.
pub fn ensure_may_approve(client: &Client, session: &Session) -> Result<()> {
    ensure!(client.reader == Audience::User, only_the_user_approves());
    ensure_has_plan(client.store(), session)
}

/// Fails unless the conversation is in plan mode, and somebody has asked for a plan.
pub fn ensure_has_plan(store: &Store, session: &Session) -> Result<()> {
    let has_prompt = store.last_of(session.conversation, Kind::Prompt, Seq::MAX)?.is_some();
    match session.restriction {
        Some(Restriction::Plan) if has_prompt => Ok(()),
        Some(Restriction::Plan) => {
            bail!(Problem::missing("there is no plan to build yet").advise("ask for one first"))
        }
        Some(Restriction::ReadOnly) => bail!(
            Problem::refused("the conversation is read-only, which approving a plan does not lift")
                .advise("lift that in the harness first")
        ),
        None => bail!(
            Problem::missing("the conversation is not in plan mode, so no plan awaits approval")
                .advise("switch, and ask for the work")
        ),
    }
}

/// Lifts plan mode, and says whether the session was still in it. The builder must be the active participant already, and the journal must have the
/// planner's last records: those still say "plan mode", and count only while the planner is active.
pub fn approve(store: &Store, session: &str) -> Result<bool> {
    let session = store.session(session)?;
    // The user may have left plan mode in the planner just before, which was recorded only as it quit.
    if session.restriction.is_none() {
        return Ok(false);
    }
    ensure_has_plan(store, &session)?;
    store.set_working_state(&session.id, &WorkingState::Mode(None))?;
    Ok(true)
}

/// Returns to plan mode, if the builder could not be started.
pub fn withdraw_approval(store: &Store, session: &str) -> Result<()> {
    store.set_working_state(session, &WorkingState::Mode(Some(Restriction::Plan)))
}
