//! Answers what other commands ask of a session that an editor has open, as a terminal's tandem does.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, bail, ensure};

use super::{News, Switch, Thread};
use crate::acp::Mail;
use crate::checkpoint::Recorder;
use crate::harness::Activity;
use crate::problem::Problem;
use crate::session::control::{Blocker, Front, Listener, PendingSwitch, Request, State};
use crate::session::{Client, roster};
use crate::store::Session;

pub struct Control {
    listener: Listener,
    /// The listener answers for the state by itself, since the thread may be waiting for the very
    /// command that asks.
    state: Arc<Mutex<State>>,
    /// The prompt that is being answered is one of tandem's commands, and no turn.
    pub is_running_command: bool,
    /// The participant that a switch is on its way to.
    switching_to: Option<String>,
    refusal: Option<String>,
}

impl Control {
    pub fn start(
        client: &Client,
        session: &Session,
        mailbox: &Sender<Mail>,
        recorder: &Recorder,
    ) -> Result<Self> {
        let state = Arc::new(Mutex::new(State {
            participant: session.active.to_string(),
            session: session.id.clone(),
            activity: Activity::Idle,
            has_work: true,
            has_started: true,
            is_typing: false,
            unsent: Vec::new(),
            switch: None,
            refusal: None,
            messages: Vec::new(),
            is_recording: false,
        }));
        let published = Arc::clone(&state);
        let mailbox = mailbox.clone();
        let recorder = recorder.clone();
        let listener = Listener::start(client.env(), Front::Editor, move |request, asker| {
            if !matches!(request, Request::State) {
                return mailbox.send(Mail::FromSession(News::Request(request, asker))).is_ok();
            }
            let state = published.lock().unwrap_or_else(PoisonError::into_inner).clone();
            asker.answer(request, |_| Ok(State { is_recording: recorder.is_busy(), ..state }));
            true
        })?;
        Ok(Self { listener, state, is_running_command: false, switching_to: None, refusal: None })
    }

    pub fn socket(&self) -> &str {
        &self.listener.name
    }
}

impl Thread<'_> {
    fn is_in_turn(&self) -> bool {
        self.prompt.is_some() && !self.control.is_running_command
    }

    pub(super) fn publish_state(&self) -> State {
        let is_asking = self.open.as_ref().is_some_and(|open| open.link.is_asking())
            || self.prompt.as_ref().is_some_and(|prompt| prompt.question.is_some());
        let is_in_turn = self.is_in_turn();
        let mut state = self.control.state.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(open) = self.open.as_ref().filter(|open| open.is_ready) {
            state.participant = open.seat.participant.to_string();
        }
        state.activity = match (is_in_turn, is_asking) {
            (false, _) => Activity::Idle,
            (true, false) => Activity::Busy,
            (true, true) => Activity::Waiting,
        };
        state.has_work = is_in_turn;
        let waits_for = is_in_turn.then_some(Blocker::Turn);
        let to = self.control.switching_to.clone();
        state.switch = to.map(|to| PendingSwitch { to, waits_for, warning: None });
        state.refusal.clone_from(&self.control.refusal);
        state.messages = self.trouble.iter().cloned().collect();
        state.clone()
    }

    pub(super) fn answer_command(&mut self, request: Request) -> Result<State> {
        match request {
            Request::Switch { to, handover } => {
                let switch = self.switch_to(to.as_deref(), handover)?;
                let session = self.session()?;
                if switch.is_named {
                    roster::ensure_is_candidate(&self.client, Some(&session), switch.order[0])?;
                }
                self.control.switching_to = switch.order.first().map(ToString::to_string);
                self.control.refusal = None;
                self.armed = Some(switch);
            }
            Request::Reopen { .. } | Request::LetGo => {
                let is_opening = self.open.as_ref().is_some_and(|open| !open.is_ready);
                ensure!(
                    !self.is_in_turn() && !is_opening,
                    Problem::busy("an editor is at work in this session")
                        .advise("wait for its turn to end")
                );
                if matches!(request, Request::LetGo) {
                    self.choices.keep_only_models();
                }
                self.close();
                self.await_departures(|_| true);
            }
            Request::Build { .. } | Request::Prompt { .. } => {
                bail!(Problem::refused("an editor has this session open").advise("go on there"))
            }
            Request::State | Request::News | Request::MakeWay | Request::Report { .. } => {}
        }
        Ok(self.publish_state())
    }

    /// Carries out a switch that another command has asked for.
    pub(super) fn switch_as_asked(&mut self, switch: Switch) {
        self.publish_state();
        self.control.refusal = self.switch(switch).err().map(|error| format!("{error:#}"));
        self.control.switching_to = None;
        self.publish_state();
    }
}
