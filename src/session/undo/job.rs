//! Turns a request into what is to be done with the conversation and the files, or refuses it.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{Summary, UndoOptions, UndoRequest, UndoneTurn, tells_of_commits};
use crate::checkpoint::{Direction, InTheWay, Inspector, Plan, PlannedFile, is_unasked};
use crate::conversation::counted;
use crate::installation::Installation;
use crate::problem::Problem;
use crate::session::Client;
use crate::session::changes::{self, ChangedFile};
use crate::store::Store;
use crate::store::{Header, Seq, Session, Undo};
use crate::sync::amend;

pub struct Job<'a> {
    pub action: Action,
    pub turns: Vec<u64>,
    /// The events that leave the conversation, or return to it.
    pub events: Vec<Seq>,
    pub plan: Plan<'a>,
    pub summary: Summary,
}

#[derive(Default)]
pub enum Action {
    #[default]
    TakeBack,
    /// An undo that was cut short. Its events have left the conversation already.
    Finish(Undo),
    BringBack(Undo),
}

impl<'a> Job<'a> {
    pub fn prepare(
        client: &'a Client,
        session: &Session,
        request: &UndoRequest,
        options: UndoOptions,
    ) -> Result<Self> {
        keep_chance_to_redo(client.store(), session)?;
        let last_undo = client.store().last_undo(&session.id)?;
        let mut job = match (request, last_undo) {
            (UndoRequest::Redo { keeps_conversation: true }, _) => {
                let undo = client.store().last_undo_of_files(&session.id)?;
                let undo = undo.context("no undo has files left to bring back")?;
                Self::for_record(
                    client.installation(),
                    session,
                    Direction::Reverse,
                    Vec::new(),
                    undo,
                )?
            }
            (UndoRequest::Redo { .. }, Some(undo)) => Self::for_record(
                client.installation(),
                session,
                Direction::Reverse,
                undo.events.clone(),
                undo,
            )?,
            (UndoRequest::Redo { .. }, None) => {
                let has_files = client.store().last_undo_of_files(&session.id)?.is_some();
                let hint = if has_files {
                    ", but `redo --keep-conversation` still brings back the files"
                } else {
                    ""
                };
                let why = format!("a new turn ends that chance{hint}");
                bail!(Problem::missing("there is no undo to take back").advise(why));
            }
            (_, Some(undo)) if !undo.is_finished => Self::for_record(
                client.installation(),
                session,
                Direction::Finish,
                undo.events.clone(),
                undo,
            )?,
            (UndoRequest::FilesOf(turns), _) => {
                let turns = Vec::from_iter(BTreeSet::from_iter(turns.iter().copied()));
                let plan = plan_for(client.installation(), session, &turns, options)?;
                Self::new(Action::TakeBack, turns, Vec::new(), plan)
            }
            (&UndoRequest::LastTurns { count, keeps_files, keeps_conversation }, _) => {
                let headers = last_asked_turns(client.store(), session, count)?;
                let turns =
                    Vec::from_iter(headers.iter().filter(|it| it.opens_turn).map(|it| it.turn));
                let events = if keeps_conversation {
                    Vec::new()
                } else {
                    events_to_discard(client.store(), session, &headers)?
                };
                let plan = plan_for(
                    client.installation(),
                    session,
                    if keeps_files { &[] } else { &turns },
                    options,
                );
                Self::new(Action::TakeBack, turns, events, plan.map_err(suggest_keeping_files)?)
            }
        };
        job.summarise(client, session, options)?;
        Ok(job)
    }

    fn new(action: Action, turns: Vec<u64>, events: Vec<Seq>, plan: Plan<'a>) -> Self {
        Self { action, turns, events, plan, summary: Summary::default() }
    }

    fn for_record(
        installation: &'a Installation,
        session: &Session,
        direction: Direction,
        events: Vec<Seq>,
        undo: Undo,
    ) -> Result<Self> {
        let mut plan = Plan::empty(&installation.env, session);
        if undo.span.has_files() {
            plan = Plan::for_record(installation, session, &undo.span, direction)?;
        }
        // The conversation would speak of commits that are not there.
        let stranded = std::mem::take(&mut plan.staying_commits);
        if events.is_empty() { &mut plan.remarks } else { &mut plan.objections }.extend(stranded);
        let turns = undo.turns.clone();
        let action = match direction {
            Direction::Finish => Action::Finish(undo),
            Direction::Reverse => Action::BringBack(undo),
        };
        Ok(Self::new(action, turns, events, plan))
    }

    fn summarise(
        &mut self,
        client: &Client,
        session: &Session,
        options: UndoOptions,
    ) -> Result<()> {
        let plan = &self.plan;
        let ways_on = match plan.could_return_commits {
            true => "`--commits` takes that back too, and with `--force` it stays",
            false => "`--force` goes ahead",
        };
        ensure!(
            options.is_forced || plan.objections.is_empty(),
            Problem::refused(format!("nothing was changed: {}", plan.objections.join("; ")))
                .advise(ways_on)
        );
        let mut warnings = [&plan.objections[..], &plan.remarks].concat();
        match self.action {
            Action::TakeBack if self.events.is_empty() && plan.is_empty() => {
                let reasons = String::from_iter(warnings.iter().map(|it| format!("; {it}")));
                bail!("no file has a change of those turns that can be taken back{reasons}");
            }
            Action::Finish(_) => {
                warnings.push("this only finishes the undo that was cut short".to_owned())
            }
            _ => {}
        }
        let name = |path: &Path| plan.names.one(path);
        let changed_file =
            |it: PlannedFile| ChangedFile::new(name(it.path), it.exists_now, it.exists_afterwards);
        self.summary = Summary {
            turns: self
                .turns
                .iter()
                .map(|&turn| describe(client, session, turn))
                .collect::<Result<_>>()?,
            folders: plan.roots().iter().map(|root| root.display().to_string()).collect(),
            files: plan.files().map(changed_file).collect(),
            unnamed: plan
                .files()
                .filter(|it| !it.is_named_by_calls)
                .map(|it| name(it.path))
                .collect(),
            branches: plan.branch_moves(),
            commits: plan.returned_commits.clone(),
            restaged: plan.restaged().iter().map(|path| name(path)).collect(),
            changes_conversation: !self.events.is_empty(),
            warnings,
        };
        Ok(())
    }
}

fn plan_for<'a>(
    installation: &'a Installation,
    session: &Session,
    turns: &[u64],
    options: UndoOptions,
) -> Result<Plan<'a>> {
    let mut inspector = Inspector::new(installation, session);
    let changes: Vec<_> =
        turns.iter().map(|&turn| inspector.changes_to_undo(turn)).collect::<Result<_>>()?;
    Plan::for_turns(inspector, &changes, options.returns_commits)
}

fn suggest_keeping_files(error: anyhow::Error) -> anyhow::Error {
    if error.is::<InTheWay>() {
        return error;
    }
    let step = "`undo --keep-files` takes back only the conversation";
    anyhow!(Problem::refused(format!("{error:#}")).advise(step))
}

/// The events of the turns, less tandem's own notes, which still hold. If no turn is left, the
/// models know nothing of the files, so only a note on commits stays.
fn events_to_discard(store: &Store, session: &Session, headers: &[Header]) -> Result<Vec<Seq>> {
    let is_all = store.backwards(session.conversation, Seq::MAX).nth(headers.len()).is_none();
    let mut events = Vec::new();
    for header in headers {
        let stays = if is_all { tells_of_commits(header) } else { amend::is_note(store, header)? };
        if !stays {
            events.push(header.seq);
        }
    }
    Ok(events)
}

/// The events from the user's `count`th-last turn on. A turn that only answers a background task's report
/// is included, but not counted.
fn last_asked_turns(store: &Store, session: &Session, count: usize) -> Result<Vec<Header>> {
    let mut reach = count;
    loop {
        let events = store.last_turns(session.conversation, reach)?;
        let turns = events.chunk_by(|_, next| !next.opens_turn).filter(|it| it[0].opens_turn);
        let mut found = 0;
        let mut asked = 0;
        for turn in turns {
            found += 1;
            asked += usize::from(!is_unasked(store, turn)?);
        }
        if asked == count {
            return Ok(events);
        }
        ensure!(
            found == reach,
            "the conversation has {}, so nothing was undone",
            counted(asked as u64, "turn")
        );
        reach += count - asked;
    }
}

/// A turn that nobody has asked for does not end the chance to redo.
fn keep_chance_to_redo(store: &Store, session: &Session) -> Result<()> {
    let Some(then) = store.turn_count_at_undo(&session.id)? else { return Ok(()) };
    for number in then + 1..=store.turn_count(&session.id)? {
        let events = store.turn(&session.id, number)?.map(|it| it.1).unwrap_or_default();
        if !is_unasked(store, &events)? {
            return Ok(());
        }
    }
    store.keep_undos(&session.id, then)
}

fn describe(client: &Client, session: &Session, turn: u64) -> Result<UndoneTurn> {
    let opening = &changes::turn(client.store(), session, turn)?.1[0];
    let prompt = client.show(client.store().event(opening)?)?;
    Ok(UndoneTurn { turn, harness: opening.author.to_string(), prompt })
}
