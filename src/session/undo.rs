//! Takes turns back, files and conversation together, and brings them back again.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::changes::{self, ChangedFile, named};
use super::control::{Request, Running};
use crate::checkpoint::{Plan, Repository};
use crate::conversation::counted;
use crate::host::Host;
use crate::store::{Checkpoint, Header, Seq, Session, Span, Undo};
use crate::sync::{self, Goal, Lease, Report, SessionLock, amend};

const TIME_TO_QUIT: Duration = Duration::from_secs(30);

pub enum Wish {
    Last {
        count: usize,
        keeps_files: bool,
        keeps_conversation: bool,
    },
    /// Only the files, also of turns that are not the last, or were rewound.
    FilesOf(Vec<u64>),
    Redo,
}

#[derive(Default, PartialEq, Serialize)]
pub struct Summary {
    pub turns: Vec<UndoneTurn>,
    /// What the command does to each.
    pub files: Vec<ChangedFile>,
    pub changes_conversation: bool,
    /// What it has left alone, and what `--force` has overruled.
    pub warnings: Vec<String>,
}

#[derive(PartialEq, Serialize)]
pub struct UndoneTurn {
    pub turn: u64,
    pub harness: String,
    pub prompt: String,
}

#[derive(Default)]
struct Work {
    summary: Summary,
    turns: Vec<u64>,
    events: Vec<Seq>,
    folder: PathBuf,
    plan: Plan,
}

/// Changes nothing unless `confirm` agrees.
pub fn undo(
    host: &Host,
    session: &Session,
    wish: &Wish,
    is_forced: bool,
    confirm: impl FnOnce(&Summary) -> Result<bool>,
) -> Result<(Summary, Report)> {
    ensure!(
        !super::consult::is_called_from(host, session),
        "the harness has to reopen for that; use a second terminal, or tandem's prompt"
    );
    let session = &changes::catch_up(host, session)?;
    changes::ensure_last_turn_is_known(host, session)?;
    ensure_idle(host, session)?;
    let shown = prepare(host, session, wish, is_forced)?.summary;
    ensure!(confirm(&shown)?, "nothing was changed");
    ensure_idle(host, session)?;
    let launches = SessionLock::against_launches(host, &session.id)?;
    close_harness(host, session, is_forced)?;
    let act = |_: &mut Report| {
        let session = &host.store.session(&session.id)?;
        let work = prepare(host, session, wish, is_forced)?;
        ensure!(
            work.summary == shown,
            "the files or the conversation have changed meanwhile, so nothing was done; try again"
        );
        if matches!(wish, Wish::Redo) {
            bring_back(host, session, &work)
        } else {
            take_back(host, session, &work)
        }
    };
    // Calls that are still open belong to the turns that go.
    sync::sync_then(host, &session.id, Goal::entering(sync::Targets::None), act)?;
    drop(launches);
    Ok((shown, sync::sync(host, &session.id, Goal::default())?))
}

fn ensure_idle(host: &Host, session: &Session) -> Result<()> {
    let overlaps = |it: &Session| {
        it.folder().starts_with(session.folder()) || session.folder().starts_with(it.folder())
    };
    for other in
        host.store.sessions()?.iter().filter(|it| overlaps(it) && Lease::is_any_taken(host, &it.id))
    {
        let state = Running::of(host, other).map(|it| it.ask(&Request::State)).transpose()?;
        if other.id == session.id {
            let is_in_turn = changes::is_in_turn(host, session)?;
            ensure!(
                state.is_some_and(|it| !(it.activity.is_at_work() && is_in_turn)),
                "a turn is under way; wait for its end, or interrupt it"
            );
        } else if state.is_none_or(|it| it.activity.is_at_work() || it.has_work) {
            let name = other.name.as_ref().unwrap_or(&other.id);
            bail!("the session {name} is at work in the same folder; wait for it, or stop it");
        }
    }
    for replica in host.store.current_replicas(session.conversation)? {
        let is_own = Lease::is_taken(host, &session.id, replica.participant);
        if let Some(holder) = sync::holder(host, &replica).filter(|_| !is_own) {
            bail!("this session is open in {}; quit that first", holder.who);
        }
    }
    Ok(())
}

/// The tandem that runs it opens it again as soon as it may.
fn close_harness(host: &Host, session: &Session, is_forced: bool) -> Result<()> {
    let running = Running::of(host, session).filter(|_| Lease::is_any_taken(host, &session.id));
    let state = running.as_ref().map(|it| it.ask(&Request::Reopen { is_forced })).transpose()?;
    let deadline = Instant::now() + TIME_TO_QUIT;
    while Lease::is_any_taken(host, &session.id) {
        if Instant::now() > deadline {
            if let Some((running, state)) = running.zip(state) {
                let _ = running.tell(&Request::Switch { to: Some(state.participant) });
            }
            bail!("a harness is still in use on this session, so nothing was changed; try again");
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

fn prepare(host: &Host, session: &Session, wish: &Wish, is_forced: bool) -> Result<Work> {
    keep_chance_to_redo(host, session)?;
    let (mut work, last) = (Work::default(), host.store.last_undo(&session.id)?);
    ensure!(
        matches!(wish, Wish::Redo) || last.as_ref().is_none_or(|it| it.is_finished),
        "the last undo or redo was cut short; `tandem redo` returns to the state before it"
    );
    let mut objections = Vec::new();
    let spans = match wish {
        Wish::Redo => {
            let undo =
                last.context("there is no undo to take back; a new turn ends that chance")?;
            (work.turns, work.events) = (undo.turns, undo.events);
            Vec::from_iter(Some(undo.span).filter(|it| !it.before.is_empty()))
        }
        Wish::FilesOf(turns) => {
            work.turns =
                Vec::from_iter(std::collections::BTreeSet::from_iter(turns.iter().copied()));
            spans_of(host, session, &work.turns, &mut objections)?
        }
        &Wish::Last { count, keeps_files, keeps_conversation } => {
            let events = last_asked_turns(host, session, count)?;
            work.turns = events.iter().filter(|it| it.opens_turn).map(|it| it.turn).collect();
            let is_all =
                host.store.backwards(session.conversation, Seq::MAX).nth(events.len()).is_none();
            for header in events.iter().filter(|_| !keeps_conversation) {
                // What tandem has told the models still holds.
                work.events.extend(
                    (is_all || !amend::is_note(&host.store, header)?).then_some(header.seq),
                );
            }
            let spans = spans_of(
                host,
                session,
                if keeps_files { &[] } else { &work.turns },
                &mut objections,
            );
            spans.map_err(|why| {
                anyhow::anyhow!("{why:#}; `undo --keep-files` takes back only the conversation")
            })?
        }
    };
    if let Some(Span { folder, .. }) = spans.first() {
        ensure!(
            spans.iter().all(|it| it.folder == *folder),
            "those turns worked in different folders; undo them one at a time"
        );
        ensure!(
            folder.is_dir(),
            "{} has gone; `undo --keep-files` takes back only the conversation",
            folder.display()
        );
        let trees = Vec::from_iter(spans.iter().map(|it| (&*it.before, it.after.as_deref())));
        work.plan = Repository::of(&host.env, folder).plan(&session.id, &trees)?;
        work.folder.clone_from(folder);
    }
    let Plan { overlapping, blocked, unknown, has_head_moved, .. } = &work.plan;
    ensure!(
        blocked.is_empty(),
        "nothing was changed, since this is in the way: {}; move it, and try again",
        named(blocked)
    );
    let paths = Vec::from_iter(work.plan.files().map(|(path, _)| path.to_owned()));
    objections.extend(
        (!overlapping.is_empty()).then(|| format!("later edits overlap in {}", named(overlapping))),
    );
    objections.extend(
        (*has_head_moved && !paths.is_empty())
            .then(|| format!("HEAD has moved since, and will not go back with {}", named(&paths))),
    );
    ensure!(
        is_forced || objections.is_empty(),
        "nothing was changed: {}; `--force` goes ahead",
        objections.join("; ")
    );
    objections.extend((!unknown.is_empty()).then(|| {
        format!(
            "left alone, since they were ignored or too large at some point: {}",
            named(unknown)
        )
    }));
    work.summary = Summary {
        turns: work
            .turns
            .iter()
            .map(|&turn| describe(host, session, turn))
            .collect::<Result<_>>()?,
        files: work.plan.files().map(|(path, exists)| ChangedFile::new(path, exists)).collect(),
        changes_conversation: !work.events.is_empty(),
        warnings: objections,
    };
    ensure!(
        matches!(wish, Wish::Redo) || !(work.events.is_empty() && paths.is_empty()),
        "no file has a change of those turns that can be taken back"
    );
    Ok(work)
}

/// The events of the last `count` turns, and of those among them that nobody has asked for.
fn last_asked_turns(host: &Host, session: &Session, count: usize) -> Result<Vec<Header>> {
    let mut reach = count;
    loop {
        let events = changes::last_turns(host, session, reach)?;
        let turns = Vec::from_iter(
            events.chunk_by(|_, next| !next.opens_turn).filter(|it| it[0].opens_turn),
        );
        let mut asked = 0;
        for turn in &turns {
            asked += usize::from(!changes::is_unasked(host, turn)?);
        }
        if asked == count {
            return Ok(events);
        }
        ensure!(
            turns.len() == reach,
            "the conversation has {}, so nothing was undone",
            counted(asked as u64, "turn")
        );
        reach += count - asked;
    }
}

fn keep_chance_to_redo(host: &Host, session: &Session) -> Result<()> {
    let Some(then) = host.store.turn_count_at_undo(&session.id)? else { return Ok(()) };
    for number in then + 1..=host.store.turn_count(&session.id)? {
        let events = host.store.turn(&session.id, number)?.map(|it| it.1).unwrap_or_default();
        if !changes::is_unasked(host, &events)? {
            return Ok(());
        }
    }
    host.store.keep_undos(&session.id, then)
}

/// The latest first.
fn spans_of(
    host: &Host,
    session: &Session,
    turns: &[u64],
    doubts: &mut Vec<String>,
) -> Result<Vec<Span>> {
    let mut spans: Vec<Span> = Vec::new();
    for &turn in turns {
        let Some(mut checkpoint) = changes::checkpoint(host, session, turn)? else { continue };
        let Checkpoint { span, is_late } = &mut checkpoint;
        // What it lacks is then part of the turn before it.
        *is_late &= spans.first().is_none_or(|last| last.after.as_ref() != Some(&span.before));
        doubts.extend(changes::doubt(turn, &checkpoint));
        doubts.extend(
            changes::overlap(host, session, turn, &checkpoint)?
                .filter(|_| !turns.contains(&(turn + 1))),
        );
        spans.insert(0, checkpoint.span);
    }
    Ok(spans)
}

fn describe(host: &Host, session: &Session, turn: u64) -> Result<UndoneTurn> {
    let opening = &changes::turn(host, session, turn)?.1[0];
    let events = host.event_to_reader(host.store.entry(opening.seq)?.event, opening.author);
    let prompt = events.first().map(|it| it.message().text.clone()).unwrap_or_default();
    Ok(UndoneTurn { turn, harness: opening.author.to_string(), prompt })
}

/// Tells the models of files that change under a conversation that stays.
fn note_files(host: &Host, session: &Session, work: &Work, what: &str) -> Result<()> {
    if !work.events.is_empty() || work.summary.files.is_empty() {
        return Ok(());
    }
    let files = named(&Vec::from_iter(work.plan.files().map(|(path, _)| path.to_owned())));
    amend::add_note(
        &host.store,
        session,
        &format!(
            "The user has {what} these files: {files}. Read them again before you rely on them."
        ),
    )
}

/// All that `redo` needs is stored before the first file changes.
fn take_back(host: &Host, session: &Session, work: &Work) -> Result<()> {
    let (store, repository) = (&host.store, Repository::of(&host.env, &work.folder));
    let mut span = Span { after: Some(String::new()), ..Span::default() };
    if !work.summary.files.is_empty() {
        let after = Some(repository.outcome(&session.id, &work.plan)?);
        span = Span { folder: work.folder.clone(), before: work.plan.present.clone(), after };
    }
    store.write(|| {
        store.add_undo(
            &session.id,
            &Undo {
                turns: work.turns.clone(),
                events: work.events.clone(),
                span,
                is_finished: false,
            },
        )?;
        store.set_told(&session.id, &work.turns, true)?;
        note_files(host, session, work, "taken back what earlier turns did to")?;
        amend::set_discarded(store, session, &work.events, true)
    })?;
    repository
        .carry_out(&work.plan)
        .context("the undo is half done; `tandem redo` takes that back")?;
    store.set_undo_finished(&session.id, true)
}

fn bring_back(host: &Host, session: &Session, work: &Work) -> Result<()> {
    let store = &host.store;
    store.set_undo_finished(&session.id, false)?;
    Repository::of(&host.env, &work.folder)
        .carry_out(&work.plan)
        .context("the redo is half done; try it again")?;
    store.write(|| {
        store.set_told(&session.id, &work.turns, work.events.is_empty())?;
        note_files(host, session, work, "brought back what earlier turns did to")?;
        amend::set_discarded(store, session, &work.events, false)?;
        store.remove_last_undo(&session.id)
    })
}
