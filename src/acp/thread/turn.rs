//! Answers one `session/prompt`.
//!
//! Several adapters report a turn that has failed as one that has ended well. So the transcript says how
//! a turn went, and the adapter's answer counts only if that shows no failure.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};

use super::commands::command_line;
use super::{Prompt, Switch, Thread};
use crate::acp::rpc;
use crate::harness::Failure;
use crate::participant::Participant;
use crate::programs;
use crate::run::{self, Notification, Return, SecondTry, Unanswered, Verdict};

/// An adapter that has not stopped this long after a cancel is ended.
const TIME_TO_CANCEL: Duration = Duration::from_secs(10);

/// One participant's attempt at a prompt.
pub struct EndedAttempt {
    pub participant: Participant,
    /// What the adapter has answered, or why it has not.
    answer: Result<Value>,
    verdict: Verdict,
}

impl EndedAttempt {
    pub fn has_saved_prompt(&self) -> bool {
        self.verdict.has_prompt
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.verdict.failure.as_ref()
    }

    /// The answer for the editor.
    pub fn into_answer(self) -> Result<Value> {
        match (self.answer, self.verdict.failure) {
            (Err(error), _) if rpc::Fault::asks_for_login(&error) => Err(error),
            (Ok(answer), _) if answer["stopReason"] == "refusal" => Ok(answer),
            (_, Some(failure)) => {
                Err(anyhow!(Unanswered { participant: self.participant, failure }))
            }
            (answer, None) => answer,
        }
    }
}

pub fn cancelled() -> Value {
    json!({ "stopReason": "cancelled" })
}

pub fn text_prompt(text: &str) -> Value {
    json!({ "prompt": [{ "type": "text", "text": text }] })
}

impl Thread<'_> {
    pub(super) fn answer_prompt(&mut self, request: &Value) -> Result<Value> {
        self.choices.expect_no_echoes();
        let request_id = request["id"].clone();
        self.prompt = Some(Prompt { request_id, is_cancelled: false, question: None });
        let outcome = match self.run_command(&request["params"]) {
            Some(outcome) => outcome.map(|()| json!({ "stopReason": "end_turn" })),
            None => self.take_turn(&request["params"]),
        };
        self.show_remarks();
        let is_cancelled = self.is_cancelled();
        self.prompt = None;
        self.publish_state();
        match outcome {
            Ok(answer) if answer["stopReason"] == "cancelled" => Ok(answer),
            _ if is_cancelled => Ok(cancelled()),
            outcome => outcome,
        }
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.prompt.as_ref().is_some_and(|prompt| prompt.is_cancelled)
    }

    fn take_turn(&mut self, params: &Value) -> Result<Value> {
        self.make_ready()?;
        self.show_remarks();
        let first = self.attempt_with_second_try(params)?;
        let last = self.fail_over(first, params)?;
        self.warn_of_limit(last.participant)?;
        let answer = last.into_answer();
        // The user is about to log in, and a harness that is running would not notice that.
        if answer.as_ref().is_err_and(rpc::Fault::asks_for_login) {
            self.close();
        }
        answer
    }

    /// Has the participant that is to take the turn open, with the conversation as it is now.
    fn make_ready(&mut self) -> Result<()> {
        if self.open.as_ref().map(|open| open.seat.is_outdated(&self.client)).transpose()?
            == Some(true)
        {
            self.close();
        }
        if self.open.is_none() {
            self.await_departures(|_| true);
        }
        if let Return::Due(to) = run::look_for_return(self.client.installation(), &self.session()?)?
        {
            self.client.store().note_return(&self.id)?;
            match self.switch(Switch { order: vec![to], is_named: true, handover: None }) {
                Ok(_) => self.notify(Notification::Returns(to)),
                Err(error) => self.remark(&format!("{to} cannot take over: {error:#}")),
            }
        }
        if self.open.is_none() {
            self.ensure_open()?;
            self.show_options()?;
            self.show_commands();
        }
        Ok(())
    }

    fn warn_of_limit(&mut self, participant: Participant) -> Result<()> {
        let store = self.client.store();
        let status = programs::limit_status(store, participant, &self.session()?)?;
        if let Some(window) = programs::limits(store, participant).take_warning(&status)? {
            self.remark(&format!("{participant} is near its limit: {window} used"));
        }
        Ok(())
    }

    /// A turn that the provider refuses before any step is tried once more, on a new side.
    pub(super) fn attempt_with_second_try(&mut self, params: &Value) -> Result<EndedAttempt> {
        let first = self.attempt(params)?;
        let participant = first.participant;
        let trouble = SecondTry::reason(&self.client, &self.id, participant, &first.verdict)?;
        let Some(trouble) = trouble else { return Ok(first) };
        if self.is_cancelled() {
            return Ok(first);
        }
        self.close();
        self.await_departures(|_| true);
        let second_try =
            SecondTry::begin(&self.client, &self.id, participant, &first.verdict, &trouble)?;
        self.remark(&second_try.announcement);
        let params = second_try.continuation.as_deref().map_or(params.clone(), text_prompt);
        let second =
            self.open_in(participant, second_try.filling()).and_then(|_| self.attempt(&params));
        if second_try.has_passed(&self.client)? {
            return second;
        }
        self.close();
        self.await_departures(|_| true);
        second_try.fail(&self.client)?;
        Ok(second.unwrap_or(first))
    }

    /// Sends the prompt to the open adapter, and relays until the turn is over.
    fn attempt(&mut self, params: &Value) -> Result<EndedAttempt> {
        ensure!(!self.is_cancelled(), "the prompt has been cancelled");
        let speaker = self.opened()?.seat.participant;
        self.introduce_speaker(speaker);
        let Self { client, open, .. } = self;
        let open = open.as_mut().ok_or_else(|| anyhow!("the adapter has been closed"))?;
        let participant = open.seat.participant;
        let mut turn = open.seat.begin_turn(client)?;
        let mut params = params.clone();
        rpc::set(&mut params, "sessionId", open.native_id.clone());
        if participant.spec().adapter.is_some_and(|it| !it.records_embedded_text()) {
            params["prompt"].as_array_mut().into_iter().flatten().for_each(inline_text);
        }
        let is_command = command_line(&params).is_some();
        open.stall = None;
        let id = open.link.request("session/prompt", params);
        self.publish_state();
        let waited = self.await_answer(id, &mut || turn.is_stalled());
        let is_sound = waited.is_ok();
        let Self { client, open, .. } = self;
        let open = open.as_mut().ok_or_else(|| anyhow!("the adapter has been closed"))?;
        let mut verdict = open.seat.end_turn(client, turn, is_sound)?;
        if let Some(stall) = open.stall.take() {
            programs::limits(client.store(), participant).note_failure(&stall)?;
            verdict.failure = Some(stall);
        }
        let answer = waited.flatten();
        // An adapter's own command need not be a turn.
        if answer.as_ref().is_ok_and(|it| it["stopReason"] == "end_turn") && !is_command {
            self.remarks.extend(verdict.unsaved_warning.take());
        }
        self.show_news()?;
        if !is_sound {
            self.close();
        }
        Ok(EndedAttempt { participant, answer, verdict })
    }

    /// The outer error says that the adapter has failed. A turn that the user has cancelled, or that only
    /// waits out a limit, is stopped.
    fn await_answer(
        &mut self,
        id: u64,
        is_stalled: &mut dyn FnMut() -> bool,
    ) -> Result<Result<Value>> {
        let mut stopped_at: Option<Instant> = None;
        let mut looked_at = Instant::now();
        loop {
            self.pump();
            let is_cancelled = self.is_cancelled();
            let open = self.opened()?;
            if let Some(answer) = open.link.take_answer(id) {
                return Ok(answer);
            }
            // Looking costs system calls, which must not be made for each message of a stream.
            if !is_cancelled && looked_at.elapsed() < Duration::from_millis(100) {
                continue;
            }
            looked_at = Instant::now();
            open.link.check()?;
            if open.stall.is_none() {
                open.stall = open.look_for_stall.as_mut().and_then(|look| look());
            }
            match stopped_at {
                Some(at) if at.elapsed() > TIME_TO_CANCEL => {
                    return Err(open.link.fault("does not stop"));
                }
                None if is_cancelled || open.stall.is_some() || is_stalled() => {
                    open.link.notify("session/cancel", json!({ "sessionId": open.native_id }));
                    stopped_at = Some(Instant::now());
                }
                _ => {}
            }
        }
    }
}

/// Makes an embedded file's text a part of the prompt, which every harness records.
fn inline_text(block: &mut Value) {
    if block["type"] == "resource"
        && let Some(text) = block["resource"]["text"].as_str()
    {
        let source = block["resource"]["uri"].as_str().unwrap_or_default();
        let text = format!("\n<context ref={source:?}>\n{text}\n</context>\n");
        *block = json!({ "type": "text", "text": text });
    }
}
