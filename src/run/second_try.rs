//! Decides whether a turn that has failed gets a second try on a new side, and with what prompt.
//!
//! It does if its harness could not run it or its provider refused the request, as long as it took
//! no step. There is never a third try.

use anyhow::{Context, Result};

use super::attempt::Attempt;
use super::headless::{Answer, Crashed, Unanswered, with_scratch};
use super::{claim, takeover};
use crate::harness::{Cause, Failure, Program};
use crate::participant::Participant;
use crate::session::Client;
use crate::store::{Kind, Replica, Session};
use crate::sync::Engine;
use crate::sync::{self, Filling, Goal, Report, Trial, Watched};

/// A smaller history is cut to no less than this many tokens.
const LEAST_BUDGET: u64 = 1000;

/// A failure that may lie in the participant's native session, so that a new one is worth a try.
#[derive(Clone, derive_more::Display)]
pub enum Trouble {
    #[display("its harness has ended with an error")]
    CannotRun,
    Refused(Failure),
}

impl Trouble {
    pub fn of_failure(failure: &Failure) -> Option<Self> {
        let may_be_the_history = matches!(failure.cause, Cause::Request | Cause::TooLong);
        may_be_the_history.then(|| Self::Refused(failure.clone()))
    }

    fn of_error(error: &anyhow::Error) -> Option<Self> {
        if let Some(unanswered) = error.downcast_ref::<Unanswered>() {
            return Self::of_failure(&unanswered.failure);
        }
        let crashed = error.downcast_ref::<Crashed>()?;
        (!crashed.was_stopped()).then_some(Self::CannotRun)
    }

    fn too_long(&self) -> Option<&Failure> {
        match self {
            Self::Refused(failure) if failure.cause == Cause::TooLong => Some(failure),
            _ => None,
        }
    }

    /// Why the replica is replaced. The reason is stored and logged, so it quotes neither the
    /// provider nor the conversation.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::CannotRun => "it could not go on with the old one",
            _ if self.too_long().is_some() => "the old one was too long for its model",
            Self::Refused(_) => "its provider refused the old one",
        }
    }

    pub fn announcement(&self, participant: Participant) -> String {
        format!("{participant} tries again in a new native session, because {}", self.reason())
    }

    /// The budget for a history that was too long: half its size, and well within the model's window if
    /// the provider has named that.
    fn budget(&self, refused: &Replica) -> Option<u64> {
        let window = self.too_long()?.window;
        let within_window = window.map_or(u64::MAX, |window| window / 5 * 3);
        Some((refused.context.tokens / 2).min(within_window).max(LEAST_BUDGET))
    }
}

/// What the second try starts from.
pub enum Start {
    /// The user's prompt, once more.
    SamePrompt,
    /// The history has the user's prompt, and this one asks to take it up.
    Continuation(String),
}

/// Puts a new side on trial. `can_repeat` says whether the failed turn's prompt can be given again
/// exactly as it was.
pub fn begin(
    engine: &Engine,
    stuck: &Replica,
    trouble: &Trouble,
    attempt: &Attempt,
    can_repeat: bool,
) -> Result<(Trial, Start)> {
    let session = engine.store().session(&stuck.session)?;
    let (filling, start) = plan(stuck, trouble, attempt, can_repeat);
    let window = trouble.too_long().and_then(|failure| failure.window);
    let trial =
        Trial::begin(engine, &session, stuck.participant, trouble.reason(), window, filling)?;
    Ok((trial, start))
}

fn plan(
    stuck: &Replica,
    trouble: &Trouble,
    attempt: &Attempt,
    can_repeat: bool,
) -> (Filling, Start) {
    let filling = Filling { budget: trouble.budget(stuck), ..Filling::default() };
    let has = |kind| attempt.events.iter().any(|event| event.kind == kind);
    if !has(Kind::Prompt) {
        return (filling, Start::SamePrompt);
    }
    // A compaction would not happen again, and a turn with no recorded end gets a note from tandem.
    if !can_repeat || !attempt.has_failure || has(Kind::Compaction) {
        return (filling, Start::Continuation(takeover::second_try(stuck.participant)));
    }
    let repeated = attempt.events.iter().map(|event| event.seq).collect();
    (Filling { repeated, ..filling }, Start::SamePrompt)
}

/// One turn with no interface.
pub struct Headless<'a> {
    pub client: &'a Client,
    pub session: &'a Session,
    pub participant: Participant,
    pub prompt: &'a str,
    pub on_progress: &'a dyn Fn(&str),
}

/// Runs the harness once, on this replica and with this prompt, and returns its answer. The lease
/// is given up by then.
pub type Run<'a> = &'a mut dyn FnMut(&Replica, Watched, &str) -> Result<Answer>;

impl Headless<'_> {
    fn current(&self) -> Result<Replica> {
        let replica = self.client.store().replica_in(&self.session.id, self.participant)?;
        replica.with_context(Replica::gone)
    }

    fn claim(&self, filling: &Filling) -> Result<(Watched, Report)> {
        claim(self.client, self.session, self.participant, "", filling)
    }

    /// Takes the turn in the participant's own side. The outer error says that it never began; the
    /// report is that of bringing the side up to date.
    pub fn on_own_side(&self, run: Run) -> Result<(Result<Answer>, Report)> {
        let Self { client, session, participant, .. } = *self;
        let (watched, mut report) = self.claim(&Filling::default())?;
        let before = self.current()?;
        let had_history = before.native.path.exists();
        let start = client.store().head(before.conversation)?;
        let error = match run(&before, watched, self.prompt) {
            Ok(answer) => return Ok((Ok(answer), report)),
            Err(error) => error,
        };
        let trouble = match Trouble::of_error(&error) {
            Some(trouble) if had_history => trouble,
            _ => return Ok((Err(error), report)),
        };
        let is_read = |report: Report| !report.has_failed(participant);
        if !sync::sync(&client.engine, &session.id, Goal::reading()).is_ok_and(is_read) {
            return Ok((Err(error), report));
        }
        let stuck = self.current()?;
        let attempt = Attempt::since(client.store(), &stuck, start)?;
        if attempt.has_step {
            return Ok((Err(error), report));
        }
        (self.on_progress)(&trouble.announcement(participant));
        let (trial, from) = match begin(&client.engine, &stuck, &trouble, &attempt, true) {
            Ok(begun) => begun,
            Err(why) => {
                (self.on_progress)(&format!("no new one could be made: {why:#}"));
                return Ok((Err(error), report));
            }
        };
        let answer = self.claim(&trial.filling).and_then(|(watched, _)| {
            let new = self.current()?;
            run(&new, watched, &self.prompt_for(&new, &trial.filling, from))
        });
        if answer.is_ok() || has_passed(&client.engine, &trial)? {
            report.of(participant).rebuilt_because = Some(trouble.reason().to_owned());
        } else {
            trial.fail(client.installation())?;
            (self.on_progress)(&gave_up(participant));
        }
        Ok((answer, report))
    }

    /// Takes the turn in a scratch replica. That is new already, so another can help only if it is
    /// smaller, or lacks a cache breakpoint that the provider may have refused.
    pub fn on_scratch(&self, program: &Program, run: Run) -> Result<Answer> {
        let Self { client, session, participant, .. } = *self;
        let cached_prefix =
            sync::breakpoints::place(&client.engine, session, participant, program)?;
        let could_differ = |trouble: &Trouble| match trouble {
            Trouble::Refused(_) => trouble.too_long().is_some() || cached_prefix.is_some(),
            Trouble::CannotRun => false,
        };
        let mut second = None;
        let first = with_scratch(
            &client.engine,
            session,
            program,
            participant,
            &Filling { cached_prefix, ..Filling::default() },
            |scratch, watched| {
                let start = client.store().head(scratch.conversation)?;
                let answer = run(scratch, watched, self.prompt);
                let trouble = answer.as_ref().err().and_then(Trouble::of_error);
                if let Some(trouble) = trouble.filter(could_differ) {
                    let scratch = client.store().replica(scratch.id)?;
                    let attempt = Attempt::since(client.store(), &scratch, start)?;
                    if !attempt.has_step && !has_unread_step(&scratch)? {
                        (self.on_progress)(&trouble.announcement(participant));
                        second = Some(plan(&scratch, &trouble, &attempt, true));
                    }
                }
                answer
            },
        );
        let Some((filling, from)) = second else { return first };
        with_scratch(&client.engine, session, program, participant, &filling, |scratch, watched| {
            run(scratch, watched, &self.prompt_for(scratch, &filling, from))
        })
    }

    fn prompt_for(&self, new: &Replica, filling: &Filling, from: Start) -> String {
        match from {
            Start::SamePrompt if has_prompt_already(new, filling) => {
                takeover::second_try(new.participant)
            }
            Start::SamePrompt => self.prompt.to_owned(),
            Start::Continuation(prompt) => prompt,
        }
    }
}

/// Whether the new replica holds the prompt that was to be repeated. Another tandem may have delivered
/// the prompt before this one could claim the replica.
pub fn has_prompt_already(new: &Replica, filling: &Filling) -> bool {
    filling.repeated.first().is_some_and(|&prompt| new.cursor >= prompt)
}

/// Whether the model has taken a step in the new side, which then stays.
pub fn has_passed(engine: &Engine, trial: &Trial) -> Result<bool> {
    let Replica { session, participant, .. } = engine.store().replica(trial.new)?;
    // A replica that cannot be read may hold a step, and so must be kept.
    if sync::sync(engine, &session, Goal::reading())?.has_failed(participant) {
        return Ok(true);
    }
    Ok(Attempt::since(engine.store(), &engine.store().replica(trial.new)?, trial.start)?.has_step)
}

pub fn gave_up(participant: Participant) -> String {
    format!("a new native session did no better, so {participant} keeps its old one")
}

/// Whether the model has called a tool in the scratch replica. A colleague's turn never enters the
/// journal, so the native session itself is read.
fn has_unread_step(scratch: &Replica) -> Result<bool> {
    for decoded in scratch.open()?.findings() {
        if decoded?.is_call() {
            return Ok(true);
        }
    }
    Ok(false)
}
