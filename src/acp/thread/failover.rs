//! Has another participant take up a turn that has stopped at a limit, within the same prompt.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::turn::{Attempt, text_prompt};
use super::{Switch, Thread};
use crate::acp::rpc;
use crate::config::OnLimit;
use crate::harness::Failure;
use crate::participant::Participant;
use crate::run::{self, Failover, Notification, Policy, Step};

impl Thread<'_> {
    /// Returns the last attempt, which is `attempt` itself unless that has met a limit or an outage.
    pub(super) fn fail_over(&mut self, mut attempt: Attempt) -> Result<Attempt> {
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
                    self.wait_until(reset);
                    continue;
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
                    attempt = self.attempt_with_second_try(&text_prompt(&run::continuation(
                        stopped, &stop,
                    )))?;
                }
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

    fn wait_until(&mut self, reset: Timestamp) {
        while Timestamp::now() < reset && !self.is_cancelled() {
            self.pump();
        }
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
        let title = format!("{stopped} has stopped: {stop}");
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

    /// Returns the editor's answer, or null if the prompt is cancelled first.
    fn ask(&mut self, params: Value) -> Value {
        let request = rpc::request(0, "session/request_permission", params);
        let number = self.errand.editor.ask(request, &self.errand.mailbox);
        self.prompt.iter_mut().for_each(|prompt| prompt.question = Some((number, None)));
        self.publish_state();
        let is_answered = |thread: &Self| {
            matches!(thread.prompt.as_ref().and_then(|it| it.question.as_ref()), Some((_, Some(_))))
        };
        while !is_answered(self) && !self.is_cancelled() {
            self.pump();
        }
        self.errand.editor.withdraw(number);
        self.prompt.as_mut().and_then(|prompt| prompt.question.take()?.1).unwrap_or_default()
    }
}
