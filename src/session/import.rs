//! Makes an existing native session the active side of a new pair.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};

use super::{export, lookup, start};
use crate::conversation::{Event, counted, headline};
use crate::harness::WorkingState;
use crate::harness::{Decoded, Found, Identity, Native, Storage};
use crate::host::Host;
use crate::participant::Participant;
use crate::store::{Kind, Replica, Session, SessionKind, State};
use crate::sync::{self, Goal, Report, SessionLock};

const CANDIDATES: usize = 15;

pub enum Source<'a> {
    /// A native id or a file, as the user typed it.
    Named(&'a str),
    Chosen(Candidate),
}

pub struct Candidate {
    pub participant: Participant,
    pub native: Native,
    pub modified: SystemTime,
    pub title: String,
}

/// This project's native sessions that have a prompt, latest first and one for each pair.
pub fn candidates(host: &Host, folder: &Path) -> Result<Vec<Candidate>> {
    let mut natives = Vec::new();
    for participant in [host.participants(), host.uninvited(None)?].concat() {
        for native in participant.list(Some(folder)) {
            natives.extend(participant.modified(&native).map(|at| (at, participant, native)));
        }
    }
    // Participants that share a home list the same ones.
    let mut seen = std::collections::HashSet::new();
    natives.retain(|(.., native)| seen.insert(native.id.clone()));
    natives.sort_by_key(|(modified, ..)| std::cmp::Reverse(*modified));
    let (mut found, mut pairs) = (Vec::new(), Vec::new());
    for (modified, participant, native) in natives {
        let pair =
            host.store.replica_with_native_id(&native.id)?.map(|replica| replica.conversation);
        if found.len() < CANDIDATES
            && pair.is_none_or(|pair| !pairs.contains(&pair))
            && let Some(title) = first_prompt(participant, &native, 60)
        {
            pairs.extend(pair);
            found.push(Candidate { participant, native, modified, title });
        }
    }
    Ok(found)
}

pub(super) fn first_prompt(
    participant: Participant,
    native: &Native,
    length: usize,
) -> Option<String> {
    let mut transcript = participant.open(native, None).ok()?;
    transcript.findings().find_map(|decoded| match decoded {
        Ok(Decoded::Event(Found { event: Event::Prompt(prompt), .. })) => {
            Some(headline(&prompt.text, length))
        }
        _ => None,
    })
}

pub fn import(host: &Host, source: Source, name: Option<&str>) -> Result<(Session, Report)> {
    // Two imports of one session must not both find it unpaired.
    let lock = SessionLock::take(host, "import")?;
    let session = match source {
        Source::Chosen(Candidate { participant, native, .. }) => {
            adopt(host, participant, &native, &host.env.cwd, name)?
        }
        Source::Named(word) if host.env.cwd.join(word).is_file() => {
            import_file(host, &host.env.cwd.join(word), name)?
        }
        Source::Named(word) => import_id(host, word, name)?,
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
    if let Ok(Some(known)) = host.store.replica_with_native_id(id) {
        return Some(host.store.session(&known.session).ok()?.folder().to_owned());
    }
    host.store.participants.iter().filter(|_| is_plain(id)).find_map(|it| {
        let native = Native { id: id.to_owned(), path: it.locate(id, None)?.into_path() };
        Some(it.folder(&native).unwrap_or(host.env.cwd.clone()))
    })
}

fn is_plain(id: &str) -> bool {
    !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
}

fn import_id(host: &Host, id: &str, name: Option<&str>) -> Result<Session> {
    if let Some(known) = host.store.replica_with_native_id(id)? {
        return return_to(host, &known);
    }

    let all = [host.participants(), host.store.participants.clone()].concat();
    for participant in all.into_iter().filter(|_| is_plain(id)) {
        let Some(path) = participant.locate(id, None).map(|found| found.into_path()) else {
            continue;
        };
        let native = Native { id: id.to_owned(), path };
        // A harness resumes a session best in the folder that it belongs to.
        return match participant.folder(&native).unwrap_or(host.env.cwd.clone()) {
            cwd if cwd.is_dir() => adopt(host, participant, &native, &cwd, name),
            _ if participant.spec().identify(&native.path).is_some() => {
                import_file(host, &native.path, name)
            }
            _ => start(host, participant, name, SessionKind::User, &host.env.cwd, |session| {
                take_in(host, session, &native, true)
            }),
        };
    }
    bail!(
        "{id:?} is neither a file nor the id of a native session; `tandem search WORDS` finds one"
    )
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

fn adopt(
    host: &Host,
    participant: Participant,
    native: &Native,
    cwd: &Path,
    name: Option<&str>,
) -> Result<Session> {
    if let Some(known) = host.store.replica_with_native_id(&native.id)? {
        return return_to(host, &known);
    }
    start(host, participant, name, SessionKind::User, cwd, |session| {
        take_in(host, session, native, false)
    })
}

fn take_in(host: &Host, session: &Session, native: &Native, is_foreign: bool) -> Result<()> {
    host.store.write(|| {
        let mut replica =
            host.store.add_replica(session.conversation, session.active, native, State::Current)?;
        replica.read.is_foreign = is_foreign;
        host.store.save_replica(&replica)
    })?;
    sync::sync(host, &session.id, Goal::reading())?.complete()?;
    // Wherever it has been before, it goes on here.
    host.store.set_working_state(&session.id, &WorkingState::Folder(session.cwd.clone()))
}

fn import_file(host: &Host, file: &Path, name: Option<&str>) -> Result<Session> {
    let path = file.canonicalize().with_context(|| format!("cannot read {}", file.display()))?;
    let content = content_hash(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let identity = format!("{content} in {}", host.env.cwd.display());
    if let Some(session) = host.store.imported_as(&identity)? {
        host.store.note_use(&session.id, session.active)?;
        return Ok(session);
    }
    if export::is_export(&path) {
        let session = export::import(host, &path, name)?;
        return host.store.note_import(&identity, &session.id).map(|()| session);
    }
    let mut all = [host.candidates(), host.store.participants.clone()].concat();
    // A transcript in a participant's home must not be copied to another account.
    all.sort_by_key(|&it| !host.account(it).has(&path));
    let (participant, Identity { id, .. }) = all
        .iter()
        .find_map(|&participant| Some((participant, participant.spec().identify(&path)?)))
        .with_context(|| {
            format!(
                "{} is not a transcript that tandem knows; name a session by its id",
                path.display()
            )
        })?;
    let is_this_file =
        |native: &Native| native.path.canonicalize().is_ok_and(|other| other == path);
    if let Some(own) = participant.list(Some(&host.env.cwd)).into_iter().find(is_this_file) {
        return adopt(host, participant, &own, &host.env.cwd, name);
    }
    start(host, participant, name, SessionKind::User, &host.env.cwd, |session| {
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
