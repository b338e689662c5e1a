//! The native session that a harness's own way of resuming would open.

use std::cmp::Reverse;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::copies::Stored;
use super::{import, removal};
use crate::harness::Native;
use crate::participant::Participant;
use crate::platform::clock::Recency;
use crate::problem::Problem;
use crate::session::Client;
use crate::store::Session;

/// The participant's latest native session in this folder, if tandem has not paired it and it was
/// used after `paired`. One that the harness would pass over counts only if there is nothing else.
pub fn later_unpaired(
    client: &Client,
    participant: Participant,
    paired: Option<&Session>,
) -> Result<Option<Native>> {
    let now = Timestamp::now();
    let mut used = None;
    if let Some(session) = paired
        && !removal::is_empty(&client.engine, session)?
    {
        used = Some(Recency::of(client.store().session(&session.id)?.used_at, now));
    } else if let Some(session) = paired
        && client.store().is_awaited(&session.id)?
    {
        used = Some(Recency::of(session.used_at, now));
    }
    let mut natives = Vec::new();
    for native in participant.list(Some(&client.env().cwd)) {
        let recency = participant.modified(&native).map(|at| Recency::of(at, now));
        if recency > used {
            natives.push((recency, native));
        }
    }
    natives.sort_by_key(|(recency, _)| Reverse(*recency));
    let mut passed_over = None;
    for (_, native) in natives {
        let Stored { native, replica, .. } = Stored::new(client.store(), participant, native)?;
        if replica.is_some() || import::first_prompt(participant, &native).is_none() {
            continue;
        }
        if !(participant.spec().flags.grammar.is_passed_over)(&native.path) {
            return Ok(Some(native));
        }
        if used.is_none() {
            passed_over.get_or_insert(native);
        }
    }
    Ok(passed_over)
}

/// The participant's native session that has this file, or whose id starts with the word, or that
/// is in this folder and has the word as its title.
pub fn native_called(
    client: &Client,
    participant: Participant,
    word: &str,
) -> Result<Option<Native>> {
    let here = &client.env().cwd;
    let file = here.join(word).canonicalize().ok();
    let mut found = participant.list(None);
    found.retain(|native| {
        let is_file = file.is_some() && native.path.canonicalize().ok() == file;
        is_file || native.id.starts_with(word)
    });
    if found.is_empty()
        && let Some(titles) = participant.spec().titles
    {
        found = participant.list(Some(here));
        found.retain(|native| {
            let title = titles.read(&participant.env, native, None);
            title.is_some_and(|shown| shown.title.text.eq_ignore_ascii_case(word))
        });
    }
    if found.len() > 1 {
        bail!(
            Problem::invalid(format!("{participant} has several sessions that {word:?} could be"))
                .advise("`tandem resume --pick` lets you choose")
        );
    }
    Ok(found.pop())
}
