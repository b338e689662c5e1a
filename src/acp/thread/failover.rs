//! Has another participant take up a turn that has stopped at a limit, within the same prompt.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::choices::choice_in;
use super::commands::command_line;
use super::turn::{EndedAttempt, text_prompt};
use super::{Question, Switch, Thread};
use crate::acp::{options, rpc};
use crate::config::OnLimit;
use crate::harness::{Cause, Failure};
use crate::participant::Participant;
use crate::run::{self, Failover, Notification, Policy, Step};

impl Thread<'_> {
    /// Returns the last attempt at the prompt in `params`, which is `attempt` itself unless that has met a
    /// limit or an outage.
    pub(super) fn fail_over(
        &mut self,
        mut attempt: EndedAttempt,
        params: &Value,
    ) -> Result<EndedAttempt> {
        let mut is_saved = attempt.has_saved_prompt();
        // One harness's own command, such as `/compact`, is no task for another.
        if !is_saved && command_line(params).is_some() {
            return Ok(attempt);
        }
        let config = self.client.config();
        let on_limit = config.on_limit;
        let policy =
            Policy { may_switch: on_limit == OnLimit::Switch, may_wait: config.waits_for_reset };
        let mut failover = Failover::new(policy);
        let mut holders = Vec::new();
        while let Some(stop) = attempt.failure().filter(|it| it.is_lasting()).cloned()
            && !self.is_cancelled()
        {
            let stopped = attempt.participant;
            let outlook =
                run::outlook(self.client.installation(), &self.session()?, stopped, &holders)?;
            let step = failover.next_step(stopped, &outlook);
            self.notify_all(&mut failover);
            let taker = match step {
                Step::HandTo(takers) => takers.first().copied(),
                Step::Wait(reset) => {
                    if self.wait_until(reset) {
                        continue;
                    }
                    failover.abandon_wait();
                    self.notify_all(&mut failover);
                    break;
                }
                Step::Stay if on_limit == OnLimit::Offer => {
                    self.offer(stopped, &stop, &failover.takers(stopped, &outlook))
                }
                Step::Stay | Step::GiveUp => None,
            };
            let Some(taker) = taker else {
                outlook.reasons.iter().for_each(|reason| self.remark(reason));
                break;
            };
            match self.switch(Switch { order: vec![taker], is_named: false, handover: None }) {
                Ok(_) => {
                    failover.hand_over(stopped, taker);
                    self.notify_all(&mut failover);
                    holders.push(stopped);
                    self.speaker = Some(taker);
                    let continuation = text_prompt(&run::continuation(stopped, &stop));
                    attempt = self.attempt_with_second_try(if is_saved {
                        &continuation
                    } else {
                        params
                    })?;
                    is_saved |= attempt.has_saved_prompt();
                }
                Err(_) if self.is_cancelled() => break,
                Err(error) => {
                    failover.skip(taker);
                    self.remark(&format!("{taker} was skipped: {error:#}"));
                }
            }
        }
        Ok(attempt)
    }

    fn notify_all(&mut self, failover: &mut Failover) {
        std::mem::take(&mut failover.notifications).into_iter().for_each(|it| self.notify(it));
    }

    pub(super) fn notify(&mut self, notification: Notification) {
        self.remark(&notification.to_string());
        if let Err(error) = notification.run_command(self.client.installation()) {
            self.remark(&format!("{error:#}"));
        }
    }

    /// Returns false if the user has ended the wait.
    fn wait_until(&mut self, reset: Timestamp) -> bool {
        while Timestamp::now() < reset && !self.has_user_moved_on() {
            self.pump();
        }
        !self.has_user_moved_on()
    }

    /// Whether the user has cancelled the prompt, or asked for a switch that waits for its end.
    fn has_user_moved_on(&self) -> bool {
        let is_switch = |request: &Value| {
            choice_in(request).is_some_and(|choice| choice.option == options::HARNESS)
                || command_line(&request["params"])
                    .is_some_and(|line| line.split_whitespace().next() == Some("switch"))
        };
        self.is_cancelled() || self.armed.is_some() || self.put_off.iter().any(is_switch)
    }

    /// Asks the user who is to go on. A request for permission is the one question that every editor
    /// can show.
    fn offer(
        &mut self,
        stopped: Participant,
        stop: &Failure,
        takers: &[Participant],
    ) -> Option<Participant> {
        if takers.is_empty() {
            return None;
        }
        let option =
            |id: &str, name: String, kind| json!({ "optionId": id, "name": name, "kind": kind });
        let go_on = |it: &Participant| option(it.name(), format!("Continue in {it}"), "allow_once");
        let mut options = Vec::from_iter(takers.iter().map(go_on));
        options.push(option("(stay)", format!("Stay with {stopped}"), "reject_once"));
        let id = format!("tandem-{}", self.errand.editor.next_number());
        let title = match stop.cause {
            Cause::UsageLimit => format!("{stopped} has reached its usage limit"),
            _ => format!("{stopped} has stopped"),
        };
        let call =
            json!({ "toolCallId": id, "title": title, "kind": "switch_mode", "status": "pending" });
        let mut announcement = call.clone();
        announcement["sessionUpdate"] = json!("tool_call");
        self.show(announcement);
        let answer =
            self.ask(json!({ "sessionId": self.id, "toolCall": call, "options": options }));
        let chosen = &answer["result"]["outcome"]["optionId"];
        let taker = takers.iter().copied().find(|taker| *chosen == taker.name());
        let status = if taker.is_some() { "completed" } else { "failed" };
        self.show(
            json!({ "sessionUpdate": "tool_call_update", "toolCallId": id, "status": status }),
        );
        taker
    }

    /// Returns the editor's answer, or null if the user moves on first.
    fn ask(&mut self, params: Value) -> Value {
        let request = rpc::request(0, "session/request_permission", params);
        let number = self.errand.editor.ask(request, &self.errand.mailbox);
        if let Some(prompt) = &mut self.prompt {
            prompt.question = Some(Question { number, answer: None });
        }
        self.publish_state();
        let answer = loop {
            let question = self.prompt.as_mut().and_then(|prompt| prompt.question.as_mut());
            match question.and_then(|question| question.answer.take()) {
                Some(answer) => break answer,
                None if self.has_user_moved_on() => break Value::Null,
                None => self.pump(),
            }
        };
        self.errand.editor.withdraw(number);
        if let Some(prompt) = &mut self.prompt {
            prompt.question = None;
        }
        answer
    }
}
