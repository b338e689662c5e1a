//! What each turn did to the files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::control::{Request, Running};
use crate::checkpoint::{Changes, Repository};
use crate::conversation::counted;
use crate::harness::Turn;
use crate::host::Host;
use crate::participant::Participant;
use crate::store::{Checkpoint, ConversationId, Header, Kind, Seq, Session, Span};
use crate::sync::{self, Goal};

/// A turn that has only just ended still counts as work for this long.
const TIME_TO_SETTLE: Duration = Duration::from_secs(3);

#[derive(Clone, PartialEq, Serialize)]
pub struct ChangedFile {
    pub path: String,
    pub change: Change,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Change {
    Added,
    Modified,
    Deleted,
}

impl ChangedFile {
    pub(super) fn new(path: &Path, exists: [bool; 2]) -> Self {
        let change = match exists {
            [false, _] => Change::Added,
            [_, false] => Change::Deleted,
            _ => Change::Modified,
        };
        Self { path: path.display().to_string(), change }
    }

    fn all(changes: &Changes) -> Vec<Self> {
        changes
            .files
            .iter()
            .map(|(path, it)| Self::new(path, it.each_ref().map(Option::is_some)))
            .collect()
    }
}

pub struct Diff {
    pub turn: u64,
    pub files: Vec<ChangedFile>,
    pub patch: Vec<u8>,
    /// Why it may not be all that the turn did, and nothing else.
    pub doubt: Option<String>,
    /// What the patch cannot show.
    pub notes: Vec<String>,
}

/// The first few, for a sentence.
pub(super) fn named<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let mut names = Vec::from_iter(paths.into_iter().map(|path| path.display().to_string()));
    let more = names.split_off(names.len().min(20)).len();
    names.extend((more > 0).then(|| format!("and {more} more")));
    names.join(", ")
}

pub(super) fn why_off(host: &Host, session: &str) -> Result<Option<String>> {
    if !host.config.has_checkpoints {
        return Ok(Some("config.toml has `checkpoints = false`".to_owned()));
    }
    if host.env.find_program("git").is_none() {
        return Ok(Some("git is not on PATH".to_owned()));
    }
    host.store.why_no_checkpoints(session)
}

/// The events of up to `count` turns at the end of the conversation, oldest first.
pub(super) fn last_turns(host: &Host, session: &Session, mut count: usize) -> Result<Vec<Header>> {
    let mut events = Vec::new();
    for header in host.store.backwards(session.conversation, Seq::MAX) {
        let header = header?;
        count -= usize::from(header.opens_turn);
        events.push(header);
        if count == 0 {
            break;
        }
    }
    events.reverse();
    Ok(events)
}

/// Whether the turn only hears of a background task, as a harness that is reopened does unasked.
pub(super) fn is_unasked(host: &Host, events: &[Header]) -> Result<bool> {
    let Some(opening) = events.first().filter(|it| it.kind == Kind::Note) else { return Ok(false) };
    let is_talk = events.iter().all(|it| matches!(it.kind, Kind::Note | Kind::Answer));
    Ok(is_talk && crate::harness::is_background_report(&host.store.entry(opening.seq)?.event))
}

pub(super) fn turn(
    host: &Host,
    session: &Session,
    number: u64,
) -> Result<(ConversationId, Vec<Header>)> {
    host.store
        .turn(&session.id, number)?
        .with_context(|| format!("there is no turn {number}; `tandem log` shows their numbers"))
}

/// `None` for a turn that cannot have changed a file, and an error that says why for one that has no
/// checkpoint.
pub(super) fn checkpoint(
    host: &Host,
    session: &Session,
    number: u64,
) -> Result<Option<Checkpoint>> {
    if let Some(found) = host.store.checkpoint(&session.id, number)? {
        return Ok(Some(found).filter(|it| !it.span.before.is_empty()));
    }
    let (_, events) = turn(host, session, number)?;
    let is_talk = |it: &Header| {
        !matches!(it.kind, Kind::Tool | Kind::StandIn)
            && (!it.opens_turn || it.kind == Kind::Prompt)
    };
    if events.iter().all(is_talk) || is_unasked(host, &events)? {
        return Ok(None);
    }
    let why = why_off(host, &session.id)?;
    let usual = "it was taken in the plain CLI, in another session or more than 30 days ago, or tandem was killed as it began";
    bail!("turn {number} has no checkpoint: {}", why.as_deref().unwrap_or(usual))
}

pub(super) fn doubt(number: u64, Checkpoint { span, is_late }: &Checkpoint) -> Option<String> {
    match span.after {
        None => Some(format!(
            "tandem has not seen turn {number} end, so all changes since count as its own"
        )),
        _ => is_late.then(|| {
            format!("the checkpoint before turn {number} came late, and may lack its first changes")
        }),
    }
}

/// Says so if the checkpoint after the turn was taken when the next had begun.
pub(super) fn overlap(
    host: &Host,
    session: &Session,
    number: u64,
    own: &Checkpoint,
) -> Result<Option<String>> {
    let is_shared =
        |next: &Checkpoint| next.is_late && own.span.after.as_ref() == Some(&next.span.before);
    let next = host.store.checkpoint(&session.id, number + 1)?.filter(is_shared);
    Ok(next.map(|_| format!("turn {number} may hold the first changes of the next turn too")))
}

/// By its transcript. A harness calls itself busy for other reasons too, as while it starts.
pub(super) fn is_in_turn(host: &Host, session: &Session) -> Result<bool> {
    let replica = host.store.replica_in(&session.id, session.active)?;
    Ok(replica.is_some_and(|it| it.open().is_ok_and(|it| *it.turn() == Turn::Running)))
}

/// Reads the latest turns, and waits until a running tandem has taken their checkpoints. A side that
/// cannot be read holds up nothing; the front end warns of it.
pub(super) fn catch_up(host: &Host, session: &Session) -> Result<Session> {
    host.ensure_may_read(session)?;
    let start = Instant::now();
    loop {
        let state = Running::of(host, session).and_then(|it| it.ask(&Request::State).ok());
        sync::sync(host, &session.id, Goal::reading())
            .context("the latest turns cannot be read")?;
        let is_at_work = state.as_ref().is_some_and(|it| it.activity.is_at_work());
        let is_settling = state
            .is_some_and(|it| it.is_recording || (it.has_work && start.elapsed() < TIME_TO_SETTLE));
        let session = host.store.session(&session.id)?;

        if !is_settling || (is_at_work && is_in_turn(host, &session)?) {
            return Ok(session);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Fails if a side cannot be read in which the conversation may have gone on.
pub(super) fn ensure_last_turn_is_known(host: &Host, session: &Session) -> Result<()> {
    let mut report = sync::sync(host, &session.id, Goal::reading())?;
    let last_author = last_turns(host, session, 1)?.first().map(|it| it.author);
    for participant in last_author.into_iter().chain([session.active]) {
        if let Some(error) = report.take_failure(participant) {
            return Err(error.context(format!("{participant}'s latest turns cannot be read")));
        }
    }
    Ok(())
}

/// Those of the last turn, if none is named.
pub fn diff(host: &Host, session: &Session, turn: Option<u64>, is_summary: bool) -> Result<Diff> {
    let session = &catch_up(host, session)?;
    let last = last_turns(host, session, 1)?.first().map(|it| it.turn);
    let turn = turn.or(last).context("the conversation has no turn yet")?;
    let mut diff =
        Diff { turn, files: Vec::new(), patch: Vec::new(), doubt: None, notes: Vec::new() };
    let Some(checkpoint) = checkpoint(host, session, turn)? else { return Ok(diff) };
    diff.doubt = doubt(turn, &checkpoint).or(overlap(host, session, turn, &checkpoint)?);
    let Span { folder, before, after } = checkpoint.span;
    let repository = Repository::of(&host.env, &folder);
    let after = after.map_or_else(|| repository.capture(&session.id, &[]).map(|it| it.tree), Ok)?;
    let changes = repository.changes(&before, &after)?;
    for (path, versions) in &changes.files {
        if let [Some(old), Some(new)] = versions
            && old.mode != new.mode
            && old.object == new.object
        {
            diff.notes.push(format!(
                "{} went from mode {:o} to {:o}",
                path.display(),
                old.mode,
                new.mode
            ));
        }
    }
    diff.notes.extend((!changes.unknown.is_empty()).then(|| {
        format!("ignored or too large before or after the turn: {}", named(&changes.unknown))
    }));
    diff.patch = repository.patch(&before, &after, &changes.unknown, is_summary)?;
    Ok(Diff { files: ChangedFile::all(&changes), ..diff })
}

/// `None` if that is not known.
pub fn files_of(host: &Host, session: &Session, turn: u64) -> Option<Vec<ChangedFile>> {
    let Span { folder, before, after } = host.store.checkpoint(&session.id, turn).ok()??.span;
    if before == *after.as_ref()? {
        return Some(Vec::new());
    }
    Some(ChangedFile::all(&Repository::of(&host.env, &folder).changes(&before, &after?).ok()?))
}

/// What to tell the user, once, if a rewind has left another's edits in the files.
pub(super) fn left_by_rewind(
    host: &Host,
    session: &Session,
    active: Participant,
) -> Result<Option<String>> {
    let (turns, mut authors, mut left) =
        (host.store.take_rewound(session)?, BTreeSet::new(), BTreeSet::new());
    let mut numbers = Vec::new();
    for number in turns {
        let Some(Checkpoint { span, .. }) = checkpoint(host, session, number)? else { continue };
        let plan = Repository::of(&host.env, &span.folder)
            .plan(&session.id, &[(&span.before, span.after.as_deref())])?;
        let author = turn(host, session, number)?.1[0].author;
        if plan.files().next().is_some() {
            numbers.push(number.to_string());
            left.extend(plan.files().map(|(path, _)| path.to_owned()));
            authors.extend((author != active).then(|| author.to_string()));
        }
    }
    Ok((!authors.is_empty()).then(|| {
        let (authors, files) = (Vec::from_iter(authors).join(" and "), counted(left.len() as u64, "file"));
        format!("the rewind left edits by {authors} in {files}; `tandem undo --turn {}` takes them back", numbers.join(","))
    }))
}
