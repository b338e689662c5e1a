//! Finds sessions again, by the markers in their native sessions, when the database has lost them.
//!
//! Each native session that tandem makes opens with a note, whose marker names the session, its
//! project and its conversation. The native sessions with the same session in their markers are
//! registered as its replicas again, and the journal is merged from them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::{Check, Verdict};
use crate::conversation::counted;
use crate::harness::{Decoded, Native};
use crate::installation::Installation;
use crate::installation::database_path;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::session;
use crate::store::{self, Kind, Seq, State, Store};
use crate::sync::{self, Losses, Marker, SessionLock};

/// A native session with a marker.
struct Marked {
    marker: Marker,
    participant: Participant,
    native: Native,
    modified: SystemTime,
}

/// Renames the database if it is corrupt, so that a new one can be made.
pub fn set_aside_if_corrupt(env: &Environment) -> Result<Option<Check>> {
    let path = database_path(env);
    match Store::open(&path, Vec::new()).and_then(|store| store.faults()) {
        Ok(faults) if faults.is_empty() => return Ok(None),
        Err(error) if !store::is_corruption(&error) => return Err(error),
        _ => {}
    }
    let aside = path.with_file_name(format!(
        "{}{}.db",
        store::SET_ASIDE,
        jiff::Timestamp::now().as_millisecond()
    ));
    for suffix in ["-shm", "-wal", ""] {
        let with_suffix = |path: &Path| PathBuf::from(format!("{}{suffix}", path.display()));
        if with_suffix(&path).exists() {
            std::fs::rename(with_suffix(&path), with_suffix(&aside))
                .with_context(|| format!("cannot move {} aside", with_suffix(&path).display()))?;
        }
    }
    Ok(Some(Check::ok(
        "database repair",
        format!("the damaged one is kept as {}", aside.display()),
    )))
}

/// The ids of this folder's sessions that the database lacks.
pub fn lost_here(installation: &Installation) -> Result<Vec<String>> {
    Ok(lost_sessions(installation, Some(&installation.env.cwd))?.into_keys().collect())
}

pub fn recover_lost_sessions(installation: &Installation) -> Result<Vec<Check>> {
    let _one_at_a_time = SessionLock::take(&installation.store, "import")?;
    let lost = lost_sessions(installation, None)?;
    let recovered = lost.into_iter().map(|(id, natives)| {
        let name = format!("session {id}");
        match installation.store.write(|| recover(installation, natives)) {
            Ok(losses) => outcome(name, &losses),
            Err(error) => Check::of(name, Err(error)),
        }
    });
    let checks: Vec<Check> = recovered.collect();
    if !checks.is_empty() {
        installation.store.order_sessions_by_time()?;
    }
    Ok(checks)
}

/// Says that a session is recovered, and what of it is not.
fn outcome(name: String, losses: &Losses) -> Check {
    let mut sentences = vec!["recovered from its native sessions".to_owned()];
    if losses.stubs > 0 {
        sentences.push(format!("of {} only a stub was left", counted(losses.stubs, "result")));
    }
    if losses.gaps > 0 {
        let places = counted(losses.gaps, "place");
        sentences.push(format!("in {places}, only a summary of the earlier turns was left"));
    }
    for why in &losses.unreadable {
        sentences.push(format!("a replaced native session could not be read: {why}"));
    }
    let verdict = if sentences.len() > 1 { Verdict::Warning } else { Verdict::Ok };
    if losses.rewound_turns > 0 {
        sentences.push(format!(
            "{} found only in replaced ones, and taken for rewound: see `tandem log --discarded`",
            counted(losses.rewound_turns, "turn")
        ));
    }
    Check::new(name, verdict, sentences.join("; "))
}

fn lost_sessions(
    installation: &Installation,
    project: Option<&Path>,
) -> Result<BTreeMap<String, Vec<Marked>>> {
    let mut accounted_for = session::forgotten(&installation.env)?;
    accounted_for.extend(installation.store.sessions()?.into_iter().map(|session| session.id));
    let mut lost: BTreeMap<String, Vec<Marked>> = BTreeMap::new();
    for &participant in &installation.store.participants {
        for native in participant.list(project) {
            if installation.store.replica_with_native_id(&native.id)?.is_none()
                && let Some(marker) = last_marker(participant, &native)
                && marker.replica == participant.name()
                && !accounted_for.contains(&marker.session)
                && let Some(modified) = participant.modified(&native)
            {
                let natives = lost.entry(marker.session.clone()).or_default();
                natives.push(Marked { marker, participant, native, modified });
            }
        }
    }
    Ok(lost)
}

/// A native session that was imported has the markers of its earlier pairs too.
fn last_marker(participant: Participant, native: &Native) -> Option<Marker> {
    let mut transcript = participant.open(native, None).ok()?;
    let markers = transcript.findings().filter_map(|decoded| match decoded {
        Ok(Decoded::OpeningNote(note)) => Marker::in_note(&note),
        _ => None,
    });
    markers.last()
}

fn recover(installation: &Installation, mut natives: Vec<Marked>) -> Result<Losses> {
    let store = &installation.store;
    // Adding a replica retires the participant's previous one, so the newest must come last. A
    // native fork has the same generation as its original, and the time decides between those.
    natives.sort_by_key(|marked| (marked.marker.generation, marked.modified));
    let latest =
        natives.iter().max_by_key(|marked| marked.modified).context("no native session")?;
    let Marker { session: id, project, name, kind, .. } = &latest.marker;
    // Another session may have been given the name since.
    let name = match name.as_deref() {
        Some(name) if store.sessions_called(name)?.is_empty() => Some(name),
        _ => None,
    };
    store.add_session(id, name, *kind, project, latest.participant)?;
    store.recover_scope(id)?;
    // A session that has moved has native sessions in its earlier projects too.
    natives.iter().try_for_each(|it| store.note_visit(id, &it.marker.project))?;
    for _ in 1..natives.iter().map(|marked| marked.marker.conversation).max().unwrap_or(1) {
        store.start_conversation(id)?;
    }
    let conversations = store.conversations(id)?;
    for Marked { marker, participant, native, .. } in &natives {
        let conversation = conversations[marker.conversation - 1];
        store.add_replica(conversation, *participant, native, State::Current)?;
    }
    let mut losses = Losses::default();
    for &conversation in &conversations {
        sync::merge_replicas(installation, conversation, &mut losses)?;
    }
    let current = conversations[latest.marker.conversation - 1];
    store.set_conversation(id, current)?;
    let last_prompt = store.last_of(current, Kind::Prompt, Seq::MAX)?;
    let modified = jiff::Timestamp::try_from(latest.modified)?;
    // Deliveries change a native file too, so the file's time is only an upper bound for the
    // user's last prompt.
    let (active, at) = last_prompt
        .map_or((latest.participant, modified), |prompt| (prompt.author, prompt.at.min(modified)));
    store.next_generation(id, natives.iter().map(|it| it.marker.generation).max().unwrap_or(0))?;
    store.note_use_at(id, active, at)?;
    Ok(losses)
}
