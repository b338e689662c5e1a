//! Empties a thread's mailbox: relays what can be relayed, and puts the rest off.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::choices::choice_in;
use super::{News, Thread, turn};
use crate::acp::link::Arrival;
use crate::acp::{Mail, options, rpc};

/// How often a thread that waits for something looks at its adapter's health.
const TICK: Duration = Duration::from_millis(100);

impl Thread<'_> {
    /// Deals with the next mail, or returns after a moment without one.
    pub(super) fn pump(&mut self) {
        if let Ok(mail) = self.errand.inbox.recv_timeout(TICK) {
            self.read(mail);
        }
    }

    /// Waits for the next mail between two turns, and closes an adapter that has failed meanwhile.
    pub(super) fn idle(&mut self) {
        if self.commands_due.take_if(|due| Instant::now() > *due).is_some() {
            self.show_commands();
        }
        let is_awaited = self.open.as_ref().is_some_and(|open| open.link.is_awaited());
        if is_awaited || self.commands_due.is_some() {
            self.pump();
        } else if let Ok(mail) = self.errand.inbox.recv() {
            self.read(mail);
        }
        if let Some(Err(fault)) = self.open.as_mut().map(|open| open.link.check()) {
            self.remarks.push(format!("{fault:#}"));
            self.close();
        }
    }

    fn read(&mut self, mail: Mail) {
        match mail {
            Mail::FromEditor(message) => self.hear_editor(message),
            Mail::Answer(answer) => self.hear_answer(answer),
            Mail::FromAdapter(number, heard) => {
                let open = self.open.as_mut().filter(|open| open.link.number == number);
                match open.and_then(|open| open.link.hear(heard)) {
                    Some(Arrival::Call(message)) => self.hear_adapter(message),
                    Some(Arrival::Answer { request, answer }) => {
                        self.relay_answer(&request, answer)
                    }
                    None => {}
                }
            }
            Mail::FromSession(News::Synced(news)) => self.see_sync(news.trouble),
            Mail::FromSession(News::Remark(text)) => self.remark(&text),
            Mail::FromSession(News::Request(request, asker)) => {
                asker.answer(request, |it| {
                    self.answer_command(it).map_err(|error| format!("{error:#}"))
                });
            }
            Mail::Hangup => self.begin_closing(),
        }
    }

    fn begin_closing(&mut self) {
        self.is_closing = true;
        self.cancel();
    }

    /// Cancels the prompt that is being answered, and those that wait.
    fn cancel(&mut self) {
        if let Some(prompt) = &mut self.prompt {
            prompt.is_cancelled = true;
        }
        for prompt in self.take_put_off(|request| request["method"] == "session/prompt") {
            self.errand.answer(&prompt, Ok(turn::cancelled()));
        }
    }

    /// Removes those of the waiting requests that are meant, and returns them.
    pub(super) fn take_put_off(&mut self, is_meant: impl Fn(&Value) -> bool) -> VecDeque<Value> {
        let (meant, others) = std::mem::take(&mut self.put_off).into_iter().partition(is_meant);
        self.put_off = others;
        meant
    }

    /// Answers `$/cancel_request`, which may mean a request that the adapter has never seen.
    fn cancel_request(&mut self, message: Value) {
        let id = &message["params"]["requestId"];
        if let Some(prompt) = self.prompt.as_mut().filter(|prompt| prompt.request_id == *id) {
            prompt.is_cancelled = true;
        }
        for request in self.take_put_off(|request| request["id"] == *id) {
            let fault = rpc::Fault::new(rpc::REQUEST_CANCELLED, "the request has been cancelled");
            self.errand.answer(&request, Err(fault.into()));
        }
        self.forward(message);
    }

    fn hear_editor(&mut self, message: Value) {
        if self.answer_stale_echo(&message) {
            return;
        }
        let params = &message["params"];
        // Any other session that is routed here is a subagent's, and the adapter's own business.
        let is_own = params["sessionId"] == *self.id;
        let is_ready = self.open.as_ref().is_some_and(|open| open.is_ready);
        match message["method"].as_str().unwrap_or_default() {
            "session/close" if is_own => {
                self.begin_closing();
                self.put_off.push_back(message);
            }
            "session/cancel" if is_own && self.prompt.is_some() => self.cancel(),
            "session/cancel" if is_own => {
                self.cancel();
                self.forward(message);
            }
            "$/cancel_request" => self.cancel_request(message),
            "session/prompt" | "session/load" | "session/resume" if is_own => {
                self.put_off.push_back(message);
            }
            "session/set_config_option" if params["configId"] == options::HARNESS => {
                self.put_off.push_back(message);
            }
            _ if !is_ready && message.get("id").is_some() => self.put_off.push_back(message),
            _ => self.forward(message),
        }
    }

    pub(super) fn forward(&mut self, mut message: Value) {
        if let Some(open) = &mut self.open {
            rpc::readdress(&mut message, &self.id, &open.native_id);
            open.link.forward(message);
        }
    }

    fn hear_answer(&mut self, answer: Value) {
        let question = self.prompt.as_mut().and_then(|prompt| prompt.question.as_mut());
        match (question, &mut self.open) {
            (Some(question), _) if answer["id"] == question.number => {
                question.answer = Some(answer)
            }
            (_, Some(open)) => open.link.relay_answer(answer),
            (_, None) => {}
        }
        self.publish_state();
    }

    fn hear_adapter(&mut self, mut message: Value) {
        let Some(open) = &mut self.open else { return };
        rpc::readdress(&mut message, &open.native_id, &self.id);
        let session = message["params"]["sessionId"].as_str();
        if message["method"] == "session/update" && session == Some(&self.id) {
            return self.hear_update(message);
        }
        if let Some(subagent) = session.filter(|session| *session != self.id) {
            self.errand.editor.route(subagent, &self.errand.mailbox);
        }
        if open.is_ready || message["method"] != "session/update" {
            open.link.pass_on(message);
            self.publish_state();
        }
    }

    fn hear_update(&mut self, mut message: Value) {
        let Some(open) = &mut self.open else { return };
        let update = &mut message["params"]["update"];
        let is_ready = open.is_ready;
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "available_commands_update" => {
                open.commands = update["availableCommands"].as_array().cloned().unwrap_or_default();
                let adapter = open.seat.participant.spec().adapter;
                open.commands.extend(adapter.into_iter().flat_map(|it| it.unlisted_commands()));
                update["availableCommands"] = options::with_commands(&open.commands);
            }
            "config_option_update" => {
                open.take_options(update);
                update["configOptions"] = self.options().unwrap_or_default();
                self.follow_options();
            }
            "current_mode_update" => self.see_mode(&update["currentModeId"]),
            _ => {
                let adapter = open.seat.participant.spec().adapter;
                open.stall = adapter.and_then(|it| it.stall(update)).or(open.stall.take());
            }
        }
        if is_ready {
            self.errand.editor.send(&message);
        }
    }

    /// The protocol's older way to tell of a mode, which need not come with an update of the options.
    fn see_mode(&mut self, mode: &Value) {
        let options = self.open.iter_mut().flat_map(|open| &mut open.options);
        for option in options.filter(|option| option["id"] == options::MODE) {
            option["currentValue"] = mode.clone();
        }
        self.follow_options();
    }

    /// Relays the adapter's answer to a request of the editor's.
    fn relay_answer(&mut self, request: &Value, mut answer: Value) {
        let accepted = if answer["error"].is_null() { choice_in(request) } else { None };
        if let Some(choice) = &accepted
            && request["method"] == "session/set_mode"
        {
            self.see_mode(&choice.value);
        }
        if let Some(open) = &mut self.open
            && answer["result"]["configOptions"].is_array()
        {
            open.take_options(&answer["result"]);
            answer["result"]["configOptions"] = self.options().unwrap_or_default();
            self.follow_options();
        }
        if let Some(choice) = accepted {
            self.remember_choice(choice);
        }
        answer["id"] = json!(request["id"]);
        self.errand.editor.send(&answer);
    }

    fn see_sync(&mut self, trouble: Option<String>) {
        if trouble != self.trouble {
            self.remarks.extend(trouble.iter().map(|why| format!("not in sync: {why}")));
            self.trouble = trouble;
        }
        if let Some(open) = &self.open {
            open.seat.see_progress(self.prompt.is_some());
        }
    }
}
