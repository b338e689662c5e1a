//! Going back to the session's first choice once its limit is over, for every front end.

use anyhow::Result;
use jiff::Timestamp;

use super::failover::{Return, ReturnOutlook};
use super::notify::Notification;
use crate::access::Roster;
use crate::installation::Installation;
use crate::programs;
use crate::session::{self, Client};
use crate::store::Session;
use crate::sync::Lease;

/// How the session's first choice stands now.
pub fn look(installation: &Installation, session: &Session) -> Result<Return> {
    let store = &installation.store;
    let Some(choice) = store.first_choice(&session.id)? else { return Ok(Return::None) };
    if !Roster::of(installation, session)?.takes_part(choice.participant) {
        return Ok(Return::None);
    }
    let outlook = ReturnOutlook {
        choice,
        limits: programs::limit_status(store, choice.participant, session)?,
        last_return: store.last_return(&session.id)?,
        is_wanted: installation.config.returns_at_reset,
    };
    Ok(outlook.decide(Timestamp::now()))
}

/// Makes the first choice active if a return is due and no harness is open. Returns a sentence for the
/// user if it was due.
pub fn return_if_due(client: &Client, session: &Session) -> Result<Option<String>> {
    let Return::Due(to) = look(client.installation(), session)? else { return Ok(None) };
    if Lease::is_any_taken(client.store(), &session.id) {
        return Ok(None);
    }
    client.store().note_return(&session.id)?;
    Ok(Some(match session::switch(client, session, Some(to), None) {
        Ok(_) => Notification::Returns(to).to_string(),
        Err(error) => format!("{to}'s limit is over, but it cannot take over: {error:#}"),
    }))
}
