//! `run`: one turn, and the others that take it up when it stops at a limit.

use std::io::{IsTerminal, Write};

use anyhow::Result;
use jiff::Timestamp;

use super::failover::{Failover, Policy, Step};
use super::failure_kind::Stated;
use super::headless::{Crashed, Unanswered};
use super::takeover::{self, Outlook};
use super::turn::{TurnOutcome, TurnRequest, take_turn};
use super::working_state;
use crate::access::Audience;
use crate::harness::Cause;
use crate::participant::Participant;
use crate::session::{Client, caller};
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
    let audience = Audience::of(request.participant);
    let prompt = client.gate().prompt(request.prompt, client.reader, audience)?;
    let outcome = take_turn(client, session, &TurnRequest { prompt: &prompt, ..*request })?;
    if !request.may_fail_over {
        return Ok(outcome);
    }
    let is_read_only = request.is_read_only || session.restriction.is_some();
    let task = Task {
        client,
        request: TurnRequest { is_read_only, ..*request },
        failover: Failover::new(Policy { may_switch: true, may_wait: request.may_wait }),
        earlier_holders: Vec::new(),
        reasons: Vec::new(),
    };
    task.see_through(&session.id, outcome)
}

/// The limit or the outage that has ended the turn, unless tandem was told to end meanwhile.
fn lasting_stop(outcome: &TurnOutcome) -> Option<&Unanswered> {
    let stop = outcome.answer.as_ref().err()?.downcast_ref::<Unanswered>()?;
    if stop.failure.is_lasting() && !outcome.is_terminated { Some(stop) } else { None }
}

/// Whether a taker has failed for a reason of its own, which the next taker need not share.
fn cannot_take_up(error: &anyhow::Error) -> bool {
    let cause = error.downcast_ref::<Unanswered>().map(|it| it.failure.cause);
    error.is::<Crashed>() || matches!(cause, Some(Cause::Request | Cause::TooLong))
}

/// The user's request, on its way from one participant to the next.
struct Task<'a> {
    client: &'a Client,
    request: TurnRequest<'a>,
    failover: Failover,
    /// The participants that have had the task. The journal lacks one whose turn was not recorded.
    earlier_holders: Vec<Participant>,
    /// Why each participant has stopped or was skipped, for the error if none finishes.
    reasons: Vec<String>,
}

/// How a wait for a limit's reset has ended.
enum Wait {
    Over,
    /// The user has gone on with the conversation meanwhile.
    Overtaken,
    /// By Ctrl-C, or because tandem was told to end.
    Interrupted {
        is_terminated: bool,
    },
}

impl Task<'_> {
    /// Has the task taken up until a turn ends in something other than a limit, or nobody is left.
    fn see_through(mut self, id: &str, mut outcome: TurnOutcome) -> Result<TurnOutcome> {
        let client = self.client;
        while let Some(stop) = lasting_stop(&outcome) {
            let session = client.store().session(id)?;
            let holders = &self.earlier_holders;
            let outlook =
                takeover::outlook(client.installation(), &session, stop.participant, holders)?;
            for reason in &outlook.reasons {
                self.tell(reason.clone());
            }
            match self.next_step(stop.participant, &outlook) {
                Step::HandTo(takers) => {
                    let Some(&taker) = takers.first() else { break };
                    if let Some(taken) = self.hand_to(&session, stop, taker) {
                        outcome = taken;
                    }
                }
                Step::Wait(reset) => match self.wait_for(reset, &session)? {
                    Wait::Over => {}
                    Wait::Overtaken => {
                        self.failover.abandon_wait();
                        self.notify();
                        break;
                    }
                    Wait::Interrupted { is_terminated } => {
                        outcome.is_terminated = is_terminated;
                        break;
                    }
                },
                Step::GiveUp | Step::Stay => break,
            }
        }
        outcome.answer = outcome.answer.map_err(|error| self.with_reasons(&error));
        Ok(outcome)
    }

    fn next_step(&mut self, stopped: Participant, outlook: &Outlook) -> Step {
        let step = self.failover.next_step(stopped, outlook);
        self.notify();
        step
    }

    /// Returns the taker's turn, or `None` if the taker was skipped.
    fn hand_to(
        &mut self,
        session: &Session,
        stop: &Unanswered,
        taker: Participant,
    ) -> Option<TurnOutcome> {
        self.tell(stop.to_string());
        self.failover.hand_over(stop.participant, taker);
        self.notify();
        let prompt = takeover::continuation(stop.participant, &stop.failure);
        // Another participant would not know the model's name.
        let model = if taker == self.request.participant { self.request.model } else { None };
        let request = TurnRequest { participant: taker, prompt: &prompt, model, ..self.request };
        let error = match take_turn(self.client, session, &request) {
            Ok(TurnOutcome { answer: Err(error), is_terminated: false, .. })
                if cannot_take_up(&error) =>
            {
                error
            }
            Ok(taken) => {
                self.earlier_holders.push(stop.participant);
                return Some(taken);
            }
            Err(error) => error,
        };
        self.failover.skip(taker);
        self.tell(format!("{taker} was skipped: {error:#}"));
        None
    }

    fn wait_for(&self, reset: Timestamp, session: &Session) -> Result<Wait> {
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
        Ok(if last_prompt() == prompt_before { Wait::Over } else { Wait::Overtaken })
    }

    /// The last error, followed by what has gone wrong before it.
    fn with_reasons(&self, last: &anyhow::Error) -> anyhow::Error {
        let last = Stated::of(last);
        let mut lines = vec![last.message.as_str()];
        lines.extend(self.reasons.iter().map(String::as_str).filter(|it| *it != last.message));
        Stated { message: lines.join("\n"), ..last }.into()
    }

    /// Says why a participant has stopped or is passed over, once.
    fn tell(&mut self, reason: String) {
        if !self.reasons.contains(&reason) {
            (self.request.on_progress)(&reason);
            self.reasons.push(reason);
        }
    }

    /// Sends the failover's notifications.
    fn notify(&mut self) {
        for notification in std::mem::take(&mut self.failover.notifications) {
            (self.request.on_progress)(&notification.to_string());
            if std::io::stderr().is_terminal() {
                let alert = notification.for_terminal(self.client.env());
                let _ = std::io::stderr().write_all(alert.as_bytes());
            }
            if let Err(error) = notification.run_command(self.client.installation()) {
                self.tell(format!("{error:#}"));
            }
        }
    }
}
