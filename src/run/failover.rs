//! `run`: one turn, and the others that take it up when it stops at a limit.

use std::io::{IsTerminal, Write};

use anyhow::{Result, anyhow};
use jiff::Timestamp;

use super::headless::{Crashed, Unanswered};
use super::notify::Notification;
use super::turn::{TurnOutcome, TurnRequest, take_turn};
use super::{takeover, working_state};
use crate::access::Audience;
use crate::harness::Cause;
use crate::participant::Participant;
use crate::session::Client;
use crate::session::caller;
use crate::store::{Kind, Seq, Session};
use crate::{sync, terminal};

pub fn run_turn(client: &Client, session: &Session, request: &TurnRequest) -> Result<TurnOutcome> {
    // A turn that nobody has synced may have changed the mode or the folder.
    sync::catch_up_journal(&client.engine, &session.id);
    let session = &client.store().session(&session.id)?;
    caller::ensure_may_tell(client, session)?;
    if !request.is_read_only
        && let Some(restriction) = session.restriction
    {
        let why = working_state::restriction_note(restriction);
        (request.on_progress)(&format!(
            "{why}, but this turn has {}'s own settings; --read-only confines it",
            request.participant
        ));
    }
    if let Some(note) = working_state::lost_folder_note(session) {
        (request.on_progress)(&note);
    }
    let prompt =
        client.gate().prompt(request.prompt, client.reader, Audience::of(request.participant))?;
    let mut outcome = take_turn(client, session, &TurnRequest { prompt: &prompt, ..*request })?;
    if request.may_fail_over {
        let is_read_only = request.is_read_only || session.restriction.is_some();
        let request = TurnRequest { is_read_only, ..*request };
        let failover = Failover {
            client,
            request,
            reasons: Vec::new(),
            broken: Vec::new(),
            tried: Vec::new(),
        };
        outcome = failover.run(&session.id, outcome)?;
    }
    Ok(outcome)
}

/// Whether the failure of one that was to take a task up is its own, and says nothing of the next.
fn cannot_take_up(error: &anyhow::Error) -> bool {
    let cause = error.downcast_ref::<Unanswered>().map(|it| it.failure.cause);
    error.is::<Crashed>() || matches!(cause, Some(Cause::Request | Cause::TooLong))
}

struct Failover<'a> {
    client: &'a Client,
    request: TurnRequest<'a>,
    /// Why each participant has stopped or was skipped, for the error if none finishes.
    reasons: Vec<String>,
    /// Those that could not be run.
    broken: Vec<Participant>,
    /// Those that have stopped since the last wait.
    tried: Vec<Participant>,
}

/// How a wait for a limit's end has ended.
enum Wait {
    Over,
    /// The user has gone on with the conversation meanwhile.
    Overtaken,
    /// By Ctrl-C, or because tandem was told to end.
    Interrupted {
        is_terminated: bool,
    },
}

impl Failover<'_> {
    fn run(mut self, id: &str, mut outcome: TurnOutcome) -> Result<TurnOutcome> {
        let mut has_waited = false;
        let mut earlier_holders = Vec::new();
        while let Some(stop) =
            outcome.answer.as_ref().err().and_then(|it| it.downcast_ref::<Unanswered>())
            && stop.failure.is_lasting()
            && !outcome.is_terminated
        {
            let session = self.client.store().session(id)?;
            let outlook = takeover::outlook(
                self.client.installation(),
                &session,
                stop.participant,
                &earlier_holders,
            )?;
            if !has_waited {
                self.tried.push(stop.participant);
            }
            let is_new = |it: &&Participant| !self.tried.contains(it) && !self.broken.contains(it);
            let next = outlook.takers.iter().find(is_new).copied();
            outlook.reasons.into_iter().for_each(|reason| self.tell(reason));
            let reset = if self.request.may_wait { outlook.first_reset } else { None };
            match (next, reset) {
                _ if outlook.is_spent => {
                    self.notify(Notification::GivesUp);
                    break;
                }
                (Some(next), _) => {
                    self.tell(stop.to_string());
                    if has_waited {
                        self.notify(Notification::Resumes(next));
                    } else {
                        self.notify(Notification::Switches(stop.participant, next));
                    }
                    has_waited = false;
                    let prompt = takeover::continuation(stop.participant, &stop.failure);
                    if let Some(taken) = self.continue_in(&session, next, &prompt) {
                        earlier_holders.push(stop.participant);
                        outcome = taken;
                    }
                }
                (None, Some(reset)) => match self.wait_for(reset, &session)? {
                    Wait::Over => {
                        has_waited = true;
                        self.tried.clear();
                    }
                    Wait::Overtaken => break,
                    Wait::Interrupted { is_terminated } => {
                        outcome.is_terminated = is_terminated;
                        break;
                    }
                },
                (None, None) => {
                    self.notify(Notification::Stuck(stop.participant));
                    break;
                }
            }
        }
        if let Err(error) = &outcome.answer {
            let last = format!("{error:#}");
            self.reasons.retain(|reason| *reason != last);
            outcome.answer = Err(anyhow!([vec![last], self.reasons].concat().join("\n")));
        }
        Ok(outcome)
    }

    fn wait_for(&mut self, reset: Timestamp, session: &Session) -> Result<Wait> {
        self.notify(Notification::Waits(reset));
        let store = self.client.store();
        let last_prompt = || {
            let last = store.last_of(session.conversation, Kind::Prompt, Seq::MAX);
            last.ok().flatten().map(|prompt| prompt.seq)
        };
        let prompt_before = last_prompt();
        if let Some(ended) = terminal::wait_until(reset, || last_prompt() != prompt_before)? {
            return Ok(Wait::Interrupted { is_terminated: ended.terminated });
        }
        sync::catch_up_journal(&self.client.engine, &session.id);
        if last_prompt() != prompt_before {
            self.notify(Notification::StopsWaiting);
            return Ok(Wait::Overtaken);
        }
        Ok(Wait::Over)
    }

    /// `None` if `next` cannot take the task up, so that another has to.
    fn continue_in(
        &mut self,
        session: &Session,
        next: Participant,
        prompt: &str,
    ) -> Option<TurnOutcome> {
        let request = TurnRequest { participant: next, prompt, ..self.request };
        let error = match take_turn(self.client, session, &request) {
            Ok(TurnOutcome { answer: Err(error), is_terminated: false, .. })
                if cannot_take_up(&error) =>
            {
                error
            }
            Ok(taken) => return Some(taken),
            Err(error) => error,
        };
        self.broken.push(next);
        self.tell(format!("{next} was skipped: {error:#}"));
        None
    }

    fn tell(&mut self, reason: String) {
        if !self.reasons.contains(&reason) {
            (self.request.on_progress)(&reason);
            self.reasons.push(reason);
        }
    }

    fn notify(&mut self, what: Notification) {
        (self.request.on_progress)(&what.to_string());
        if std::io::stderr().is_terminal() {
            let _ = std::io::stderr().write_all(what.for_terminal(self.client.env()).as_bytes());
        }
        if let Err(error) = what.run_command(self.client.installation()) {
            self.tell(format!("{error:#}"));
        }
    }
}
