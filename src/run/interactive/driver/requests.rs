//! Answers what other commands ask over the control socket.

use std::time::Instant;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use super::ATTENTION;
use super::Driver;
use crate::conversation::headline;
use crate::harness::StatusReport;
use crate::participant::Participant;
use crate::platform::processes;
use crate::problem::Problem;
use crate::programs;
use crate::run::interactive::bar_state::BarState;
use crate::run::interactive::switch_controller::{Event, Loss};
use crate::session::control::{PendingSwitch, Request, State};
use crate::session::plan;
use crate::session::roster;
use crate::store::Replica;
use crate::sync;

/// How many levels of the harness's descendants are searched for the process that asks to build.
const GENERATIONS: usize = 64;

impl Driver {
    pub(super) fn answer(&mut self, request: Request) -> Result<State> {
        self.poll_monitor();
        match request {
            Request::Switch { to, handover } => {
                let to = self.destination(to.as_deref())?;
                self.handover = handover;
                self.tell(Event::Request(to));
            }
            Request::Build { to, asker, handover } => {
                self.request_build(to.as_deref(), asker)?;
                self.handover = handover;
            }
            Request::News => {
                self.attentive_until = Instant::now() + ATTENTION;
                self.refresh();
            }
            Request::Report { participant, report } if participant == self.bar.active.name() => {
                self.note_report(report)?;
            }
            Request::Reopen { is_forced } => self.request_reopen(is_forced)?,
            Request::Prompt { text } => self.prompts.waiting.push_back(text),
            Request::MakeWay if !self.is_typing() => self.prompts.make_way(Instant::now()),
            Request::State | Request::Report { .. } | Request::MakeWay | Request::LetGo => {}
        }
        self.update_recorder();
        self.send_prompts();
        Ok(self.state())
    }

    /// Checks the participant that a request names, and brings the controller up to date for the request.
    fn destination(&mut self, name: Option<&str>) -> Result<Option<Participant>> {
        let to = name.map(|name| self.client.store().participant_named(name)).transpose()?;
        let session = self.client.store().session(&self.session)?;
        if let Some(to) = to {
            roster::ensure_is_candidate(&self.client, Some(&session), to)?;
        }
        self.refresh();
        self.poll_monitor();
        Ok(to)
    }

    fn request_build(&mut self, name: Option<&str>, asker: u32) -> Result<()> {
        // An agent can remove the variables by which its tandem knows it, but it stays the
        // harness's child.
        let is_agent = self
            .running
            .as_ref()
            .is_some_and(|running| processes::family(running.pid, GENERATIONS).contains(&asker));
        ensure!(!is_agent, plan::only_the_user_approves());
        let to = self.destination(name)?;
        let store = self.client.store();
        plan::ensure_has_plan(store, &store.session(&self.session)?)?;
        self.tell(Event::Build(to));
        match &self.controller.refusal {
            Some(why) => bail!("{why}"),
            None => Ok(()),
        }
    }

    fn request_reopen(&mut self, is_forced: bool) -> Result<()> {
        self.refresh();
        let active = self.bar.active;
        ensure!(
            self.prompts.unsent().next().is_none(),
            Problem::busy(format!("{active} has prompts in its queue")).advise("wait for them")
        );
        match self.controller.loss() {
            Some(Loss::Draft) => bail!(
                Problem::busy(format!("{active} holds an unsent draft"))
                    .advise("send it or clear it first")
            ),
            Some(loss) if !is_forced => {
                bail!(
                    Problem::refused(format!("{active} has to reopen, as for a switch: {loss}"))
                        .advise("`--force` goes ahead")
                )
            }
            _ => {}
        }
        self.tell(Event::Reopen);
        Ok(())
    }

    fn state(&self) -> State {
        let loss = self.controller.warning(Instant::now()).filter(|loss| *loss != Loss::Draft);
        let warning = loss.map(|loss| loss.to_string());
        let BarState { trouble, remark, .. } = &self.bar;
        let messages = [&warning, &self.controller.refusal, trouble, remark];
        let messages = messages.into_iter().flatten().cloned().collect();
        let pending = |(to, waits_for): (Participant, _)| PendingSwitch {
            to: to.to_string(),
            waits_for,
            warning,
        };
        State {
            participant: self.bar.active.to_string(),
            session: self.session.clone(),
            activity: self.controller.turn.activity(),
            has_work: self.has_work(),
            has_started: self.startup.is_over,
            is_typing: self.is_typing(),
            unsent: self.prompts.unsent().map(|text| self.start_of(text)).collect(),
            switch: self.controller.armed(Instant::now()).map(pending),
            refusal: self.controller.refusal.clone(),
            messages,
            is_recording: self.recorder.is_busy(),
        }
    }

    /// The start of a queued prompt, which any command may ask for. Credentials are masked before
    /// the last cut, since half a credential would not be recognised.
    fn start_of(&self, prompt: &str) -> String {
        let mut start = headline(prompt, 500);
        self.client.engine.masks.mask_text(&mut start);
        headline(&start, 80)
    }

    /// Stores those of the harness's figures that have changed since its last report.
    fn note_report(&mut self, report: StatusReport) -> Result<()> {
        let Self { client, report: known, .. } = &*self;
        let active = self.bar.active;
        if !report.windows.is_empty() && report.windows != known.windows {
            programs::limits(client.store(), active)
                .note_windows(&report.windows, Timestamp::now())?;
        }
        let is_news = report.model != known.model || report.context_window != known.context_window;
        if is_news && let Some(window) = report.context_window {
            sync::update_replica(
                client.store(),
                &self.session,
                active,
                |Replica { context, .. }| {
                    context.model = report.model.clone().or(context.model.take());
                    context.window = Some(window);
                },
            )?;
        }
        self.report = report;
        self.refresh();
        Ok(())
    }
}
