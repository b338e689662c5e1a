//! What `continue` takes up, and who is told to.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::takeover;
use crate::conversation::headline;
use crate::conversation::{Event, Origin, TANDEM_TAG};
use crate::harness::Turn;
use crate::participant::Participant;
use crate::platform::clock::Recency;
use crate::platform::git::is_repository;
use crate::problem::Problem;
use crate::session::Client;
use crate::session::roster;
use crate::session::{candidates, ensure_takes_part, find};
use crate::store::Content;
use crate::store::Store;
use crate::store::{Header, Kind, Seq, Session, SessionKind};
use crate::sync;

pub enum Latest {
    Paired(Session),
    /// A native session that tandem has not paired, by its native id.
    Unpaired(String),
}

/// The last prompt that is not a review's.
fn last_task(store: &Store, session: &Session) -> Result<Option<(Header, Content<Event>)>> {
    for header in store.backwards(session.conversation, Seq::MAX) {
        let header = header?;
        if header.kind == Kind::Prompt && header.origin != Some(Origin::Review) {
            let prompt = store.event(&header)?;
            return Ok(Some((header, prompt)));
        }
    }
    Ok(None)
}

/// The conversation that the user has last asked something in, here or further up in the project.
pub fn latest_task(client: &Client) -> Result<Option<Latest>> {
    let here = &client.env().cwd;
    let own = find(client, None)?;
    let is_top = |folder: &std::path::Path| {
        own.as_ref().is_some_and(|it| it.cwd == folder)
            || (is_repository(folder) && folder != client.env().home)
    };
    let depth = here.ancestors().position(is_top).unwrap_or(0);
    let mut sessions = Vec::from_iter(own.clone());
    let mut all = Vec::new();
    for folder in here.ancestors().take(depth + 1) {
        for found in candidates(client, folder)? {
            match found.stored.replica {
                Some(known) => sessions.push(client.store().session(&known.session)?),
                None => all.push((
                    Timestamp::try_from(found.modified)?,
                    Latest::Unpaired(found.stored.native.id),
                )),
            }
        }
    }
    // Deliveries change a paired session's files too, so the time of its last prompt counts instead.
    for session in sessions
        .into_iter()
        .filter(|it| it.kind == SessionKind::User && client.ensure_may_read(it).is_ok())
    {
        sync::catch_up_journal(&client.engine, &session.id);
        if let Some((task, _)) = last_task(client.store(), &session)? {
            all.push((task.at, Latest::Paired(session)));
        }
    }
    let now = Timestamp::now();
    Ok(all.into_iter().max_by_key(|(at, _)| Recency::of(*at, now)).map(|(_, latest)| latest))
}

/// Who takes up the conversation's task, the prompt for that, and the task's first line. `to` is the
/// user's choice.
pub fn handover(
    client: &Client,
    session: &Session,
    to: Option<Participant>,
) -> Result<(Participant, String, String)> {
    let (task, text) = last_task(client.store(), session)?
        .context("nothing has been asked in this session yet")?;
    let stopped = task.author;
    let able = roster::free_ones_first(client.installation(), session, stopped)?;
    let to = to.or(able.first().copied()).with_context(|| {
        Problem::missing("no other harness takes part").advise("name the one to go on in")
    })?;
    ensure_takes_part(client, session, to)?;
    let is_last = client
        .store()
        .last_of(session.conversation, Kind::Prompt, Seq::MAX)?
        .is_some_and(|it| it.seq == task.seq);
    let transcript =
        client.store().replica_in(&session.id, stopped)?.map(|it| it.open()).transpose()?;
    let prompt = match transcript.as_ref().map(|it| it.turn()) {
        Some(Turn::Failed(failure)) if failure.is_lasting() && is_last => {
            takeover::continuation(stopped, failure)
        }
        _ => format!(
            "{TANDEM_TAG} The user asks you to go on where {stopped} stopped. If their last request {} is \
             unfinished, take it up, and do not repeat steps that are done. If it is finished, say so.",
            if is_last { "above" } else { "before the review" }
        ),
    };
    Ok((to, prompt, headline(&client.show(text)?, 60)))
}
