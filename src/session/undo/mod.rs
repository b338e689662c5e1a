//! Takes turns back, files and conversation together, and brings them back again.
//!
//! All that `redo` needs is stored before the first file changes, in a row that is marked as finished
//! after the last. So after a kill at any moment, `undo` can finish the job and `redo` can reverse it.

mod idle;
mod job;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::changes::{self, ChangedFile};
use crate::checkpoint::{BranchMove, tidy_records};
use crate::conversation::Origin;
use crate::problem::Problem;
use crate::session::Client;
use crate::store::Store;
use crate::store::{Header, Seq, Session, Span, Undo};
use crate::sync::{self, Goal, Lease, Report, SessionLock, amend};
use job::{Action, Job};

/// The files that somebody has saved between the plan and the write, which were left alone.
type SavedMeanwhile = BTreeSet<PathBuf>;

pub enum UndoRequest {
    LastTurns {
        count: usize,
        keeps_files: bool,
        keeps_conversation: bool,
    },
    /// Only the files, also of turns that are not the last, or were rewound.
    FilesOf(Vec<u64>),
    Redo {
        keeps_conversation: bool,
    },
}

#[derive(Clone, Copy, Default)]
pub struct UndoOptions {
    pub is_forced: bool,
    pub returns_commits: bool,
}

#[derive(Default, PartialEq, Serialize)]
pub struct Summary {
    pub turns: Vec<UndoneTurn>,
    /// The project folders in which files change.
    pub folders: Vec<String>,
    /// What the command does to each file.
    pub files: Vec<ChangedFile>,
    /// The paths among `files` that the turns' calls never named.
    pub unnamed: Vec<String>,
    pub branches: Vec<BranchMove>,
    /// What the turns did to the branches that go back.
    pub commits: Vec<String>,
    /// The files whose staged version changes, in repositories whose branches stay.
    pub restaged: Vec<String>,
    pub changes_conversation: bool,
    /// What the command has left alone, and what `--force` has overruled.
    pub warnings: Vec<String>,
}

#[derive(PartialEq, Serialize)]
pub struct UndoneTurn {
    pub turn: u64,
    pub harness: String,
    pub prompt: String,
}

pub struct Undone {
    pub summary: Summary,
    /// What has come up since the summary was confirmed.
    pub late_warnings: Vec<String>,
    /// A forced redo has overwritten edits, and saved them.
    pub has_saved_edits: bool,
    pub report: Report,
}

impl Summary {
    pub fn changes_the_project(&self) -> bool {
        !(self.files.is_empty() && self.branches.is_empty() && self.restaged.is_empty())
    }
}

fn lease_name(session: &Session) -> String {
    format!("{}.-undo", session.id)
}

/// What to tell the user, if the last undo or redo was cut short.
pub fn unfinished_undo(store: &Store, session: &Session) -> Result<Option<String>> {
    let is_unfinished = store.last_undo(&session.id)?.is_some_and(|it| !it.is_finished);
    if !is_unfinished || Lease::is_named_taken(store, &lease_name(session)) {
        return Ok(None);
    }
    let advice = "the last undo or redo was cut short, with only some files changed; `tandem undo` \
                  finishes the undo, and `tandem redo --keep-conversation` brings the files back";
    Ok(Some(advice.to_owned()))
}

/// Carries out an undo or a redo, if `confirm` agrees to its summary. [`Job::prepare`] decides what
/// it does.
pub fn undo(
    client: &Client,
    session: &Session,
    request: &UndoRequest,
    options: UndoOptions,
    confirm: impl FnOnce(&Summary) -> Result<bool>,
) -> Result<Undone> {
    ensure!(
        !crate::session::caller::is_called_from(client, session),
        Problem::refused("the harness has to reopen for that")
            .advise("use a second terminal, or tandem's prompt")
    );
    let session = &changes::catch_up(client, session)?;
    changes::ensure_last_turn_is_known(&client.engine, session)?;
    idle::ensure_idle(client.installation(), session)?;
    let shown = Job::prepare(client, session, request, options)?.summary;
    ensure!(confirm(&shown)?, "nothing was changed");

    idle::ensure_idle(client.installation(), session)?;
    let launches = SessionLock::against_launches(client.store(), &session.id)?;
    let lease = Lease::take_named(client.store(), &lease_name(session))?;
    idle::close_harness(client.installation(), session, options.is_forced)?;
    let act = |_: &mut Report| {
        let session = &client.store().session(&session.id)?;
        let job = Job::prepare(client, session, request, options)?;
        ensure!(
            job.summary == shown,
            Problem::busy(
                "the files or the conversation have changed meanwhile, so nothing was done"
            )
            .advise("try again")
        );
        carry_out(client.store(), session, job)
    };
    // Calls that are still open belong to the turns that go.
    let (_, mut undone) =
        sync::sync_then(&client.engine, &session.id, Goal::entering(sync::Targets::None), act)?;
    drop(lease);
    drop(launches);
    undone.report = sync::sync(&client.engine, &session.id, Goal::default())?;
    if undone.summary.changes_the_project()
        && let Err(why) = tidy_records(client.installation())
    {
        undone.late_warnings.push(format!("the checkpoints could not be packed: {why:#}"));
    }
    Ok(undone)
}

fn carry_out(store: &Store, session: &Session, mut job: Job) -> Result<Undone> {
    let mut has_saved_edits = false;
    let saved_meanwhile = match std::mem::take(&mut job.action) {
        Action::TakeBack => take_back(store, session, &mut job)?,
        Action::Finish(undo) => write_and_finish(store, session, undo.id, &undo.span, &mut job)?,
        Action::BringBack(undo) => {
            if let Some(span) = job.plan.save_overwritten(&session.id)? {
                store.add_overwritten_files(&session.id, &span)?;
                has_saved_edits = true;
            }
            bring_back(store, session, &undo, &mut job)?
        }
    };
    let mut summary = job.summary;
    let mut late_warnings = Vec::new();
    if !saved_meanwhile.is_empty() {
        let names =
            BTreeSet::from_iter(saved_meanwhile.iter().map(|path| job.plan.names.one(path)));
        summary.files.retain(|file| !names.contains(&file.path));
        let files = job.plan.names.several(&saved_meanwhile);
        late_warnings.push(format!("left alone, since they were saved just now: {files}"));
    }
    Ok(Undone { summary, late_warnings, has_saved_edits, report: Report::default() })
}

fn take_back(store: &Store, session: &Session, job: &mut Job) -> Result<SavedMeanwhile> {
    let span =
        if job.plan.is_empty() { Span::without_files() } else { job.plan.save(&session.id)? };
    let id = store.write(|| {
        let id = store.add_undo(&session.id, &job.turns, &job.events, &span)?;
        store.set_rewind_told(&session.id, &job.turns, true)?;
        tell_of_files(store, session, job, "taken back what earlier turns did to")?;
        amend::set_discarded(store, session, &job.events, true)?;
        tell_of_commits(store, session, job)?;
        Ok(id)
    })?;
    write_and_finish(store, session, id, &span, job)
}

fn write_and_finish(
    store: &Store,
    session: &Session,
    id: i64,
    span: &Span,
    job: &mut Job,
) -> Result<SavedMeanwhile> {
    let advice =
        "the undo is half done; `tandem undo` finishes it, and `tandem redo` takes it back";
    let saved_meanwhile = job.plan.carry_out().context(advice)?;
    if !saved_meanwhile.is_empty() {
        store.set_undo_files(id, &job.plan.save_without(&session.id, span, &saved_meanwhile)?)?;
    }
    store.set_undo_finished(id, true)?;
    Ok(saved_meanwhile)
}

fn bring_back(
    store: &Store,
    session: &Session,
    undo: &Undo,
    job: &mut Job,
) -> Result<SavedMeanwhile> {
    store.set_undo_finished(undo.id, false)?;
    let saved_meanwhile = job
        .plan
        .carry_out()
        .with_context(|| Problem::failed("the redo is half done").advise("try it again"))?;
    store.write(|| {
        tell_of_files(store, session, job, "brought back what earlier turns did to")?;
        if !job.events.is_empty() {
            store.set_rewind_told(&session.id, &job.turns, false)?;
            withdraw_word_of_commits(store, session, &job.events)?;
            amend::set_discarded(store, session, &job.events, false)?;
        }
        if !saved_meanwhile.is_empty() {
            // Those have not come back, so `redo --keep-conversation` can try again.
            store.add_overwritten_files(&session.id, &undo.span)?;
        }
        if job.events == undo.events {
            return store.remove_undo(undo.id);
        }
        // The conversation can still follow.
        store.set_undo_files(undo.id, &Span::without_files())?;
        store.set_undo_finished(undo.id, true)
    })?;
    Ok(saved_meanwhile)
}

/// Tells the models of files and branches that change under a conversation that stays.
fn tell_of_files(store: &Store, session: &Session, job: &Job, what: &str) -> Result<()> {
    if !job.events.is_empty() {
        return Ok(());
    }
    let mut sentences = Vec::new();
    if !job.summary.files.is_empty() {
        let files = job.plan.names.several(job.plan.files().map(|file| file.path));
        sentences.push(format!(
            "The user has {what} these files: {files}. Read them again before you rely on them."
        ));
    }
    for BranchMove { repository, name, to, .. } in &job.summary.branches {
        sentences.push(match to {
            Some(to) => format!("The user has set {name} to {to} in {repository}."),
            None => format!("The user has deleted the branch {name} in {repository}."),
        });
    }
    if sentences.is_empty() {
        return Ok(());
    }
    amend::add_note(store, session, &sentences.join("\n"))
}

fn tell_of_commits(store: &Store, session: &Session, job: &Job) -> Result<()> {
    if job.plan.staying_commits.is_empty() {
        return Ok(());
    }
    let commits = job.plan.staying_commits.join("; ");
    let note = format!(
        "The user has taken back turns, but not what those did in git: {commits}. The files no \
         longer have those changes; see `git status`."
    );
    let first_undone = job.events.first().copied();
    amend::add_note_with_origin(store, session, Origin::StayingCommits, first_undone, &note)
}

fn tells_of_commits(header: &Header) -> bool {
    header.origin == Some(Origin::StayingCommits)
}

/// Discards the note on commits that an undo has left. After a redo, the turns tell of those themselves.
fn withdraw_word_of_commits(store: &Store, session: &Session, events: &[Seq]) -> Result<()> {
    let last_undone = events.iter().max().copied();
    let last = store.backwards(session.conversation, Seq::MAX).next().transpose()?;
    let Some(note) = last.filter(|it| Some(it.seq) > last_undone) else { return Ok(()) };
    if tells_of_commits(&note) {
        amend::set_discarded(store, session, &[note.seq], true)?;
    }
    Ok(())
}
