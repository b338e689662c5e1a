//! Who takes over from a harness, and what they are told when it stopped in mid-task.

use anyhow::Result;
use jiff::Timestamp;

use super::failover::Return;
use super::returning;
use crate::access::Roster;
use crate::conversation::{Origin, TANDEM_TAG};
use crate::harness::{Cause, Failure};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::programs;
use crate::session::room;
use crate::store::Store;

use crate::store::{Kind, Seq, Session};

const UNFINISHED: &str = "before it had finished the user's last request above.";

/// What tandem may do unasked about a task that has stopped.
#[derive(Clone, Default, PartialEq)]
pub struct Outlook {
    /// The participants who may take the task up and are not known to be limited, the preferred
    /// first. The one that has stopped comes last.
    pub takers: Vec<Participant>,
    /// The earliest time at which a limit ends that keeps a participant out of `takers`.
    pub first_reset: Option<Timestamp>,
    /// The task has been continued as often as `max_continuations` allows.
    pub is_spent: bool,
    /// A sentence for each participant that is not among `takers`, which says why.
    pub reasons: Vec<String>,
}

/// `before` are the participants who have had the task earlier, as far as the caller knows. The
/// journal may lack one of them, since a turn can fail before it is recorded.
pub fn outlook(
    installation: &Installation,
    session: &Session,
    stopped: Participant,
    before: &[Participant],
) -> Result<Outlook> {
    let (mut holders, continuations) = task(&installation.store, session)?;
    let continuations = continuations.max(before.len());
    holders.extend(before);
    holders.push(stopped);
    let mut outlook = Outlook {
        is_spent: continuations >= installation.config.max_continuations,
        ..Outlook::default()
    };
    let roster = Roster::of(installation, session)?;
    let mut order = room::by_preference(installation, Some(session), roster.after(stopped))?;
    // Any other taker would be left for the first choice after one turn.
    if let Return::Due(first_choice) = returning::standing(installation, session)? {
        order.sort_by_key(|other| *other != first_choice);
    }
    if roster.may_know(stopped.name()) {
        order.push(stopped);
    }
    for next in order {
        let is_other_account =
            |it: &&Participant| !programs::may_pass(&installation.store, **it, next);
        if next != stopped
            && let Some(from) = holders.iter().find(is_other_account)
        {
            outlook.reasons.push(format!(
                "{next} was skipped, since the task was {from}'s, on another account; `failover = true` in its table allows that"
            ));
        } else if let Some(stop) = programs::limit_status(&installation.store, next, session)?.stop
        {
            // Waiting does nothing for a login that is refused.
            if stop.cause != Cause::Blocked {
                outlook.first_reset = outlook.first_reset.into_iter().chain(stop.end()).min();
            }
            if next != stopped {
                outlook.reasons.push(format!("{next} was skipped, since it last said: {stop}"));
            }
        } else {
            outlook.takers.push(next);
        }
    }
    Ok(outlook)
}

/// Who has worked on the user's last request, and how often it has been continued.
fn task(store: &Store, session: &Session) -> Result<(Vec<Participant>, usize)> {
    let mut authors = Vec::new();
    let mut through = Seq::MAX;
    while let Some(prompt) = store.last_of(session.conversation, Kind::Prompt, through)? {
        authors.push(prompt.author);
        if prompt.origin != Some(Origin::Continuation) {
            break;
        }
        through = prompt.seq.before();
    }
    let continuations = authors.len().saturating_sub(1);
    Ok((authors, continuations))
}

/// The prompt that has the next model take up a stopped turn. The user's own prompt is in the history
/// already, so this one does not repeat it.
pub fn continuation(stopped: Participant, failure: &Failure) -> String {
    let why = match failure.cause {
        Cause::UsageLimit => "reached its usage limit",
        Cause::Outage => "could not reach its model",
        Cause::Blocked | Cause::TooLong | Cause::Policy | Cause::Request => {
            "was refused by its provider"
        }
    };
    Origin::Continuation.label(&format!( "{TANDEM_TAG} {stopped} {why} {UNFINISHED} Take that request up where it stopped, and do not \
         repeat steps that are done." ))
}

/// Like [`continuation`], for a harness that takes its own turn up in a new native session.
pub fn second_try(participant: Participant) -> String {
    Origin::Continuation.label(&format!(
        "{TANDEM_TAG} {participant} had to start anew {UNFINISHED} Take that request up now."
    ))
}
