//! Makes an existing native session the active side of a new pair.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::copies::{Standing, Stored};
use super::unpacking::Input;
use super::{export, lookup, start};
use crate::access::Roster;
use crate::conversation::{Event, counted, headline};
use crate::harness::WorkingState;
use crate::harness::{Decoded, Found, Identity, Native, Storage};
use crate::participant::Participant;
use crate::platform::clock::Recency;
use crate::problem::Problem;
use crate::programs;
use crate::session::Client;
use crate::store::Store;
use crate::store::{Kind, Provenance, Replica, Scope, Session, SessionKind, State};
use crate::sync::Engine;
use crate::sync::{self, Goal, Report, SessionLock};

const CANDIDATES: usize = 15;

pub enum Source<'a> {
    /// A native id, a file or `-` for stdin, as the user typed it.
    Named(&'a str),
    Chosen(Box<Candidate>),
}

pub struct Candidate {
    pub stored: Stored,
    pub modified: SystemTime,
    pub title: String,
}

/// This project's native sessions that have a prompt, latest first. A pair is there once, and so is a
/// session that lies in several homes.
pub fn candidates(client: &Client, folder: &Path) -> Result<Vec<Candidate>> {
    let mut natives = Vec::new();
    for participant in Roster::here(client.installation()).choices() {
        for native in participant.list(Some(folder)) {
            natives.extend(participant.modified(&native).map(|at| (at, participant, native)));
        }
    }
    let now = Timestamp::now();
    natives.sort_by_key(|(modified, ..)| Reverse(Recency::of(*modified, now)));
    let mut seen = HashSet::new();
    natives.retain(|(.., native)| seen.insert(native.id.clone()));
    let mut found = Vec::new();
    let mut pairs = HashSet::new();
    let gate = client.engine.gate();
    for (listed_at, participant, native) in natives {
        if found.len() == CANDIDATES {
            break;
        }
        let stored = Stored::new(client.store(), participant, native)?.newest(&client.engine)?;
        if let Some(replica) = &stored.replica
            && client.store().session(&replica.session)?.kind == SessionKind::Script
        {
            continue;
        }
        let pair = stored.replica.as_ref().map(|replica| replica.conversation);
        if pair.is_none_or(|pair| !pairs.contains(&pair))
            && gate.may_know_native(stored.participant, &stored.native, folder, client.reader)
            && let Some(prompt) = first_prompt(stored.participant, &stored.native)
            && let Ok(prompt) = client.show(provenance_in(stored.participant, folder).seal(prompt))
        {
            let title = headline(&prompt, 60);
            pairs.extend(pair);
            let modified = stored.participant.modified(&stored.native).unwrap_or(listed_at);
            found.push(Candidate { stored, modified, title });
        }
    }
    found.sort_by_key(|candidate| Reverse(Recency::of(candidate.modified, now)));
    Ok(found)
}

/// The provenance of what was said in a native session that tandem has not paired.
pub fn provenance_in(participant: Participant, folder: &Path) -> Provenance {
    Provenance { author: Some(participant), scope: Scope::Folder(folder.to_owned()) }
}

pub fn first_prompt(participant: Participant, native: &Native) -> Option<Event> {
    let mut transcript = participant.open(native, None).ok()?;
    transcript.findings().find_map(|decoded| match decoded {
        Ok(Decoded::Event(Found { event: event @ Event::Prompt(_), .. })) => Some(event),
        _ => None,
    })
}

pub fn import(client: &Client, source: Source, name: Option<&str>) -> Result<(Session, Report)> {
    // An unpacked input is a temporary file, which must last until the sync below has read it.
    let input = match source {
        Source::Named(word) => {
            Input::open(client.env(), word, |path| is_known(client.store(), path))?
        }
        Source::Chosen(_) => None,
    };
    // Two imports of one session must not both find it unpaired.
    let lock = SessionLock::take(client.store(), "import")?;
    let session = match (source, &input) {
        (_, Some(input)) => import_file(client, input, name)?,
        (Source::Chosen(chosen), _) => adopt(client, chosen.stored, &client.env().cwd, name)?,
        (Source::Named(word), _) => import_id(client, word, name)?,
    };
    drop(lock);
    client.ensure_may_read(&session)?;
    client.store().set_awaited(&session.id, true)?;
    let mut report = sync::sync(&client.engine, &session.id, Goal::default())?;
    let session = client.store().session(&session.id)?;
    report.warnings.extend(left_out(client.store(), &session)?);
    Ok((session, report))
}

/// A sentence for each kind of thing that was in the source, and is not in the conversation.
fn left_out(store: &Store, session: &Session) -> Result<Vec<String>> {
    let mut sentences = Vec::new();
    let unreadable = store.quarantined(&session.id)?;
    if let Some(first) = unreadable.first() {
        sentences.push(format!(
            "the import has left out {} that it could not translate (the first: {}); see `tandem quarantine`",
            counted(unreadable.len() as u64, "record"),
            headline(&first.reason, 100)
        ));
    }
    let rewound = store.discarded_turn_count(session.conversation)?;
    if rewound > 0 {
        sentences.push(format!(
            "the import has left out {} that had been rewound; `tandem log --discarded` shows that",
            counted(rewound, "turn")
        ));
    }
    if store.first_of(session.conversation, Kind::Prompt)?.is_none() {
        sentences.push("the import has found no prompt in it".to_owned());
    }
    Ok(sentences)
}

/// The folder of the native session with this id, if any harness has one.
pub fn folder_of_native(engine: &Engine, id: &str) -> Option<PathBuf> {
    let Stored { participant, native, replica } = Stored::called(engine, id).ok()??;
    match replica {
        Some(known) => Some(engine.store().session(&known.session).ok()?.folder().to_owned()),
        None => Some(participant.folder(&native).unwrap_or(engine.env().cwd.clone())),
    }
}

fn import_id(client: &Client, id: &str, name: Option<&str>) -> Result<Session> {
    let stored = Stored::called(&client.engine, id)?.with_context(|| {
        Problem::missing(format!("{id:?} is neither a file nor the id of a native session"))
            .advise("`tandem search WORDS` finds one")
    })?;
    let Stored { participant, native, replica } = stored.clone();
    if let Some(known) = replica {
        return return_to(client, &known);
    }
    // A harness resumes a session best in the folder that it belongs to.
    match participant.folder(&native).unwrap_or(client.env().cwd.clone()) {
        cwd if cwd.is_dir() => adopt(client, stored, &cwd, name),
        _ if participant.spec().identify(&native.path).is_some() => {
            import_file(client, &Input::of_file(&native.path)?, name)
        }
        _ => start(client, participant, name, SessionKind::User, &client.env().cwd, |session| {
            take_in(client, session, &native, true)
        }),
    }
}

fn return_to(client: &Client, known: &Replica) -> Result<Session> {
    let session = client.store().session(&known.session)?;
    lookup::open_conversation(client, &session, known.conversation)?;
    // The project was renamed, and this is where the user works on it now.
    if !session.folder().is_dir() {
        client.store().set_project(&session.id, &client.env().cwd)?;
    }
    client.store().note_use(&session.id, session.active)?;
    client.store().session(&session.id)
}

/// A copy that has gone on by itself becomes a session of its own, beside that of its original.
fn adopt(client: &Client, stored: Stored, cwd: &Path, name: Option<&str>) -> Result<Session> {
    // It may have been paired since it was found.
    let stored = Stored::new(client.store(), stored.participant, stored.native)?;
    if let Some(known) = &stored.replica {
        return return_to(client, known);
    }
    if let Standing::Within(other) = stored.standing(&client.engine)?
        && let Some(known) = &other.replica
    {
        return return_to(client, known);
    }
    start(client, stored.participant, name, SessionKind::User, cwd, |session| {
        take_in(client, session, &stored.native, false)
    })
}

fn take_in(client: &Client, session: &Session, native: &Native, is_foreign: bool) -> Result<()> {
    if let Some(folder) = session.active.folder(native) {
        take_over_scope(client, session, &folder)?;
    }
    client.store().write(|| {
        let mut replica = client.store().add_replica(
            session.conversation,
            session.active,
            native,
            State::Current,
        )?;
        replica.read.is_foreign = is_foreign;
        client.store().save_replica(&replica)
    })?;
    sync::sync(&client.engine, &session.id, Goal::reading())?.complete()?;
    // What it wrote before it was imported is no news.
    sync::written_masks::clear(client.store(), &session.id)?;
    // Wherever it has been before, it goes on here.
    client.store().set_working_state(&session.id, &WorkingState::Folder(session.cwd.clone()))
}

/// The conversation was held in `folder`, whose rules go with it.
fn take_over_scope(client: &Client, session: &Session, folder: &Path) -> Result<()> {
    let advice =
        "[projects] in config.toml may keep that conversation from you; the user can import it";
    ensure!(client.gate().may_know_folder(folder, client.reader), advice);
    client.store().note_visit(&session.id, folder)
}

fn is_known(store: &Store, path: &Path) -> bool {
    export::is_export(path)
        || store.participants.iter().any(|it| it.spec().identify(path).is_some())
}

fn import_file(client: &Client, input: &Input, name: Option<&str>) -> Result<Session> {
    let path = input.path.clone();
    let content = content_hash(&path).with_context(|| format!("cannot read {}", input.name))?;
    let identity = format!("{content} in {}", client.env().cwd.display());
    if let Some(session) = client.store().imported_as(&identity)? {
        client.store().note_use(&session.id, session.active)?;
        return Ok(session);
    }
    if export::is_export(&path) {
        let session = export::import(client, &path, name)
            .with_context(|| format!("cannot import {}", input.name))?;
        return client.store().note_import(&identity, &session.id).map(|()| session);
    }
    let mut all =
        [Roster::here(client.installation()).candidates, client.store().participants.clone()]
            .concat();
    // A transcript in a participant's home must not be copied to another account.
    all.sort_by_key(|&it| !programs::account(client.store(), it).has(&path));
    let (participant, Identity { id, cwd, .. }) = all
        .iter()
        .find_map(|&participant| Some((participant, participant.spec().identify(&path)?)))
        .with_context(|| input.why_unknown())?;
    let is_this_file =
        |native: &Native| native.path.canonicalize().is_ok_and(|other| other == path);
    if let Some(own) = participant.list(Some(&client.env().cwd)).into_iter().find(is_this_file) {
        return adopt(
            client,
            Stored::new(client.store(), participant, own)?,
            &client.env().cwd,
            name,
        );
    }
    start(client, participant, name, SessionKind::User, &client.env().cwd, |session| {
        if let Some(folder) = &cwd {
            take_over_scope(client, session, folder)?;
        }
        let copy = match participant.spec().storage {
            Storage::Files { copy_in: Some(copy_in), .. } => {
                Some(copy_in(&participant.env, &Native { id, path: path.clone() }, &session.cwd)?)
            }
            _ => None,
        };
        // With an id of its own, the file cannot be mistaken for a session that the harness has.
        let original = || Native { id: uuid::Uuid::new_v4().to_string(), path: path.clone() };
        take_in(client, session, &copy.clone().unwrap_or_else(original), copy.is_none())?;
        client.store().note_import(&identity, &session.id)
    })
}

fn content_hash(path: &Path) -> std::io::Result<blake3::Hash> {
    Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize())
}
