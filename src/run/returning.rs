//! Going back to the session's first choice once its limit is over, for every front end.

use anyhow::Result;
use jiff::Timestamp;

use super::failover::{Return, ReturnOutlook};
use super::notify::Notification;
use crate::access::Roster;
use crate::harness::Turn;
use crate::installation::Installation;
use crate::programs;
use crate::session::{self, Client};
use crate::store::{Kind, Seq, Session, Store};
use crate::sync::Lease;

/// Whether the session goes back now. A task that has stopped is the failover's to hand on, or the
/// user's, so no return is due while one waits.
pub fn look(installation: &Installation, session: &Session) -> Result<Return> {
    Ok(match standing(installation, session)? {
        Return::Due(to) if has_stopped_task(&installation.store, session)? => Return::Possible(to),
        standing => standing,
    })
}

/// Whether the journal's last turn has ended at a limit or in an outage, on whichever side.
fn has_stopped_task(store: &Store, session: &Session) -> Result<bool> {
    let Some(prompt) = store.last_of(session.conversation, Kind::Prompt, Seq::MAX)? else {
        return Ok(false);
    };
    let Some(side) = store.replica_in(&session.id, prompt.author)? else { return Ok(false) };
    // A transcript that cannot be opened shows no stopped task. The next sync reports the error.
    let Ok(transcript) = side.open() else { return Ok(false) };
    Ok(matches!(transcript.turn(), Turn::Failed(failure) if failure.is_lasting()))
}

/// How the session's first choice stands now, whatever has become of the last task.
pub fn standing(installation: &Installation, session: &Session) -> Result<Return> {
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
