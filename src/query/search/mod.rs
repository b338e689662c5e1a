//! Finds conversations: tandem's, and the harnesses' own that were never paired.

#[cfg(test)]
mod copies_tests;
mod words;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::conversation::headline;
use crate::harness::{Decoded, Skimmer};
use crate::participant::Participant;
use crate::platform::clock::Recency;
use crate::session::Client;
use crate::session::copies::{Standing, Stored};
use crate::session::{import, lookup};
use crate::store::{ConversationId, Kind, Replica, Session, SessionKind};
use crate::sync;
use words::{Progress, Words};

#[derive(Serialize)]
pub struct Hit {
    /// What `resume` takes.
    pub id: String,
    pub paired: bool,
    pub name: Option<String>,
    pub title: String,
    pub project: PathBuf,
    pub harness: &'static str,
    pub last_used_at: Timestamp,
    pub line: String,
}

enum Source {
    Paired(Session, ConversationId),
    Unpaired(Box<Stored>),
}

/// Calls `show` with each conversation that has all the typed words, those nearest to the current
/// folder first. A conversation that cannot be read is reported to `warn`.
pub fn search(
    client: &Client,
    typed: &str,
    warn: fn(&str),
    mut show: impl FnMut(Hit) -> Result<()>,
) -> Result<()> {
    let words = Words::new(typed);
    for (source, mut hit) in conversations(client)? {
        let mut progress = words.start();
        let title = match &source {
            Source::Paired(session, conversation) => {
                read_journal(client, session, *conversation, &mut progress)
            }
            Source::Unpaired(stored) => {
                read_native(client, stored, &hit.project, &words, &mut progress)
            }
        };
        match (title, progress.line()) {
            (Ok(Some(title)), Some(line)) => {
                if let Source::Unpaired(stored) = &source {
                    match stored.standing(&client.engine) {
                        Ok(Standing::Within(_)) => continue,
                        Ok(Standing::Diverged) => hit.id = format!("{}:{}", hit.harness, hit.id),
                        Ok(Standing::Newest) | Err(_) => {}
                    }
                }
                hit.title = title;
                hit.line = line;
                show(hit)?;
            }
            (Err(error), _) => warn(&format!("{} was left out: {error:#}", hit.id)),
            _ => {}
        }
    }
    Ok(())
}

fn conversations(client: &Client) -> Result<Vec<(Source, Hit)>> {
    let hit = |id: &str, project, participant: Participant, last_used_at| Hit {
        id: id.to_owned(),
        paired: false,
        name: None,
        title: String::new(),
        project,
        harness: participant.name(),
        last_used_at,
        line: String::new(),
    };
    let mut all = Vec::new();
    let mut seen = HashSet::new();
    for session in client.store().sessions()? {
        if session.kind != SessionKind::Colleague && client.ensure_may_read(&session).is_ok() {
            for (at, conversation) in
                client.store().conversations(&session.id)?.into_iter().enumerate().rev()
            {
                let id = if conversation == session.conversation {
                    session.id.clone()
                } else {
                    lookup::earlier_id(&session, at)
                };
                let own = hit(&id, session.cwd.clone(), session.active, session.used_at);
                all.push((
                    Source::Paired(session.clone(), conversation),
                    Hit { paired: true, name: session.name.clone(), ..own },
                ));
            }
        }
    }
    for &participant in &client.store().participants {
        for native in participant.list(None) {
            // Participants that share a home list the same ones.
            if !seen.insert((native.id.clone(), native.path.canonicalize().ok())) {
                continue;
            }
            let stored = Stored::new(client.store(), participant, native)?;
            let native = &stored.native;
            if stored.replica.is_none()
                && let Some(at) = participant.modified(native).and_then(|it| it.try_into().ok())
                && let Some(folder) = participant.folder(native)
                && client.gate().may_know_folder(&folder, client.reader)
            {
                let own = hit(&native.id, folder, participant, at);
                all.push((Source::Unpaired(Box::new(stored)), own));
            }
        }
    }
    let now = Timestamp::now();
    let here = &client.env().cwd;
    let shared = |hit: &Hit| here.iter().zip(&hit.project).take_while(|(a, b)| a == b).count();
    all.sort_by_key(|(_, hit)| {
        Reverse((shared(hit), here.starts_with(&hit.project), Recency::of(hit.last_used_at, now)))
    });
    Ok(all)
}

/// Returns its title; `None` if nothing was said.
fn read_journal(
    client: &Client,
    session: &Session,
    conversation: ConversationId,
    progress: &mut Progress,
) -> Result<Option<String>> {
    let replicas = client.store().replicas_to_read(conversation)?;
    // The user may have gone on in the plain CLI.
    if replicas.iter().any(Replica::has_unread) {
        sync::catch_up_journal(&client.engine, &session.id);
    }
    let gate = client.gate();
    let title =
        client.store().title(conversation)?.map(|it| gate.title(it, client.reader)).transpose()?;
    let title = title.map(|it| it.text);
    client.store().skim(conversation, |header, stored| {
        let is_said = matches!(header.kind, Kind::Prompt | Kind::Answer | Kind::Compaction);
        if !progress.is_done() && progress.needs(&stored, is_said) {
            gate.events(client.store().event(&header)?, client.reader)?
                .iter()
                .for_each(|it| progress.see(it));
        }
        Ok(!progress.is_done())
    })?;
    title.iter().chain(&session.name).for_each(|text| progress.see_text(text, 1));
    Ok(title)
}

fn read_native(
    client: &Client,
    found: &Stored,
    folder: &Path,
    words: &Words,
    progress: &mut Progress,
) -> Result<Option<String>> {
    let Stored { participant, native, .. } = found;
    let participant = *participant;
    let gate = client.gate();
    let provenance = import::provenance_in(participant, folder);
    let titles = participant.spec().titles;
    let given =
        titles.and_then(|it| it.read(&participant.env, native, None)).map(|it| it.title.text);
    let skim = |visit: Skimmer| participant.harness.skim(&participant.env, native, visit);
    let pass = |event| gate.events(provenance.seal(event), client.reader).unwrap_or_default();
    let mut stored = words.start();
    given.iter().for_each(|title| stored.see_stored(title.as_bytes()));
    if let Some(glance) = participant.harness.glance() {
        let read = |record: &str, wants_all| {
            glance(record, wants_all).into_iter().flat_map(pass).collect()
        };
        skim(&mut |bytes| {
            progress.see_records(bytes, read);
            !progress.is_done()
        })?;
    } else {
        skim(&mut |bytes| {
            stored.see_stored(bytes);
            !stored.has_all()
        })?;
        if stored.has_all() {
            for decoded in participant.open(native, None)?.findings() {
                if progress.is_done() {
                    break;
                }
                if let Decoded::Event(found) = decoded? {
                    pass(found.event).iter().for_each(|it| progress.see(it));
                }
            }
        }
    }
    let given = given.map(|text| client.show(provenance.note(&text))).transpose()?;
    given.iter().for_each(|text| progress.see_text(text, 1));
    if !progress.has_all() || !gate.may_know_native(participant, native, folder, client.reader) {
        return Ok(None);
    }
    let Some(first) = import::first_prompt(participant, native) else { return Ok(None) };
    let title = given.map_or_else(|| client.show(provenance.seal(first)), Ok)?;
    Ok(Some(headline(&title, 80)))
}
