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
use crate::conversation::{Event, counted, headline};
use crate::harness::WorkingState;
use crate::harness::{Decoded, Found, Identity, Native, Storage};
use crate::host::Host;
use crate::participant::Participant;
use crate::platform::clock::Recency;
use crate::store::{Kind, Provenance, Replica, Scope, Session, SessionKind, State};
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
pub fn candidates(host: &Host, folder: &Path) -> Result<Vec<Candidate>> {
    let mut natives = Vec::new();
    for participant in [host.participants(), host.uninvited(None)?].concat() {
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
    for (listed_at, participant, native) in natives {
        if found.len() == CANDIDATES {
            break;
        }
        let stored = Stored::new(host, participant, native)?.newest(host)?;
        let pair = stored.replica.as_ref().map(|replica| replica.conversation);
        if pair.is_none_or(|pair| !pairs.contains(&pair))
            && let Some(prompt) = first_prompt(stored.participant, &stored.native)
            && let Ok(prompt) = host.show(provenance_in(stored.participant, folder).seal(prompt))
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

/// That of a native session which tandem has not paired.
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

pub fn import(host: &Host, source: Source, name: Option<&str>) -> Result<(Session, Report)> {
    // It has to last until the sync below has given its conversation to a native session.
    let input = match source {
        Source::Named(word) => Input::open(&host.env, word, |path| is_known(host, path))?,
        Source::Chosen(_) => None,
    };
    // Two imports of one session must not both find it unpaired.
    let lock = SessionLock::take(host, "import")?;
    let session = match (source, &input) {
        (_, Some(input)) => import_file(host, input, name)?,
        (Source::Chosen(chosen), _) => adopt(host, chosen.stored, &host.env.cwd, name)?,
        (Source::Named(word), _) => import_id(host, word, name)?,
    };
    drop(lock);
    host.ensure_may_read(&session)?;
    host.store.set_awaited(&session.id, true)?;
    let mut report = sync::sync(host, &session.id, Goal::default())?;
    let session = host.store.session(&session.id)?;
    report.warnings.extend(left_out(host, &session)?);
    Ok((session, report))
}

/// A sentence for each kind of thing that was in the source, and is not in the conversation.
fn left_out(host: &Host, session: &Session) -> Result<Vec<String>> {
    let mut sentences = Vec::new();
    let unreadable = host.store.quarantined(&session.id)?;
    if let Some(first) = unreadable.first() {
        sentences.push(format!(
            "the import has left out {} that it could not translate (the first: {}); see `tandem quarantine`",
            counted(unreadable.len() as u64, "record"),
            headline(&first.reason, 100)
        ));
    }
    let rewound = host.store.discarded_turn_count(session.conversation)?;
    if rewound > 0 {
        sentences.push(format!(
            "the import has left out {} that had been rewound; `tandem log --discarded` shows that",
            counted(rewound, "turn")
        ));
    }
    if host.store.first_of(session.conversation, Kind::Prompt)?.is_none() {
        sentences.push("the import has found no prompt in it".to_owned());
    }
    Ok(sentences)
}

/// The folder of the native session with this id, if any harness has one.
pub fn folder_of_native(host: &Host, id: &str) -> Option<PathBuf> {
    let Stored { participant, native, replica } = Stored::called(host, id).ok()??;
    match replica {
        Some(known) => Some(host.store.session(&known.session).ok()?.folder().to_owned()),
        None => Some(participant.folder(&native).unwrap_or(host.env.cwd.clone())),
    }
}

fn import_id(host: &Host, id: &str, name: Option<&str>) -> Result<Session> {
    let stored = Stored::called(host, id)?.with_context(|| {
        format!(
            "{id:?} is neither a file nor the id of a native session; `tandem search WORDS` finds one"
        )
    })?;
    let Stored { participant, native, replica } = stored.clone();
    if let Some(known) = replica {
        return return_to(host, &known);
    }
    // A harness resumes a session best in the folder that it belongs to.
    match participant.folder(&native).unwrap_or(host.env.cwd.clone()) {
        cwd if cwd.is_dir() => adopt(host, stored, &cwd, name),
        _ if participant.spec().identify(&native.path).is_some() => {
            import_file(host, &Input::of_file(&native.path)?, name)
        }
        _ => start(host, participant, name, SessionKind::User, &host.env.cwd, |session| {
            take_in(host, session, &native, true)
        }),
    }
}

fn return_to(host: &Host, known: &Replica) -> Result<Session> {
    let session = host.store.session(&known.session)?;
    lookup::open_conversation(host, &session, known.conversation)?;
    // The project was renamed, and this is where the user works on it now.
    if !session.folder().is_dir() {
        host.store.set_project(&session.id, &host.env.cwd)?;
    }
    host.store.note_use(&session.id, session.active)?;
    host.store.session(&session.id)
}

/// A copy that has gone on by itself becomes a session of its own, beside that of its original.
fn adopt(host: &Host, stored: Stored, cwd: &Path, name: Option<&str>) -> Result<Session> {
    // It may have been paired since it was found.
    let stored = Stored::new(host, stored.participant, stored.native)?;
    if let Some(known) = &stored.replica {
        return return_to(host, known);
    }
    if let Standing::Within(other) = stored.standing(host)?
        && let Some(known) = &other.replica
    {
        return return_to(host, known);
    }
    start(host, stored.participant, name, SessionKind::User, cwd, |session| {
        take_in(host, session, &stored.native, false)
    })
}

fn take_in(host: &Host, session: &Session, native: &Native, is_foreign: bool) -> Result<()> {
    if let Some(folder) = session.active.folder(native) {
        take_over_scope(host, session, &folder)?;
    }
    host.store.write(|| {
        let mut replica =
            host.store.add_replica(session.conversation, session.active, native, State::Current)?;
        replica.read.is_foreign = is_foreign;
        host.store.save_replica(&replica)
    })?;
    sync::sync(host, &session.id, Goal::reading())?.complete()?;
    // What it wrote before it was imported is no news.
    sync::written_masks::clear(host, &session.id)?;
    // Wherever it has been before, it goes on here.
    host.store.set_working_state(&session.id, &WorkingState::Folder(session.cwd.clone()))
}

/// The conversation was held in `folder`, whose rules go with it.
fn take_over_scope(host: &Host, session: &Session, folder: &Path) -> Result<()> {
    let advice =
        "[projects] in config.toml may keep that conversation from you; the user can import it";
    ensure!(host.gate().may_know_folder(folder, host.reader), advice);
    host.store.note_visit(&session.id, folder)
}

fn is_known(host: &Host, path: &Path) -> bool {
    export::is_export(path)
        || host.store.participants.iter().any(|it| it.spec().identify(path).is_some())
}

fn import_file(host: &Host, input: &Input, name: Option<&str>) -> Result<Session> {
    let path = input.path.clone();
    let content = content_hash(&path).with_context(|| format!("cannot read {}", input.name))?;
    let identity = format!("{content} in {}", host.env.cwd.display());
    if let Some(session) = host.store.imported_as(&identity)? {
        host.store.note_use(&session.id, session.active)?;
        return Ok(session);
    }
    if export::is_export(&path) {
        let session = export::import(host, &path, name)
            .with_context(|| format!("cannot import {}", input.name))?;
        return host.store.note_import(&identity, &session.id).map(|()| session);
    }
    let mut all = [host.candidates(), host.store.participants.clone()].concat();
    // A transcript in a participant's home must not be copied to another account.
    all.sort_by_key(|&it| !host.account(it).has(&path));
    let (participant, Identity { id, cwd, .. }) = all
        .iter()
        .find_map(|&participant| Some((participant, participant.spec().identify(&path)?)))
        .with_context(|| input.why_unknown())?;
    let is_this_file =
        |native: &Native| native.path.canonicalize().is_ok_and(|other| other == path);
    if let Some(own) = participant.list(Some(&host.env.cwd)).into_iter().find(is_this_file) {
        return adopt(host, Stored::new(host, participant, own)?, &host.env.cwd, name);
    }
    start(host, participant, name, SessionKind::User, &host.env.cwd, |session| {
        if let Some(folder) = &cwd {
            take_over_scope(host, session, folder)?;
        }
        let copy = match participant.spec().storage {
            Storage::Files { copy_in: Some(copy_in), .. } => {
                Some(copy_in(&participant.env, &Native { id, path: path.clone() }, &session.cwd)?)
            }
            _ => None,
        };
        // With an id of its own, the file cannot be mistaken for a session that the harness has.
        let original = || Native { id: uuid::Uuid::new_v4().to_string(), path: path.clone() };
        take_in(host, session, &copy.clone().unwrap_or_else(original), copy.is_none())?;
        host.store.note_import(&identity, &session.id)
    })
}

fn content_hash(path: &Path) -> std::io::Result<blake3::Hash> {
    Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize())
}
