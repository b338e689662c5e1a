//! What other commands ask of the driver, and the prompts that they leave with it.

use std::time::Instant;

use anyhow::Result;
use jiff::Timestamp;

use super::{Driver, Wish};
use crate::conversation::headline;
use crate::harness::{self, Cause, Failure, StatusReport};
use crate::session::control::{Blocker, PendingSwitch, Request, State};
use crate::sync;

impl Driver {
    pub(super) fn answer(&mut self, request: Request) -> Result<State> {
        self.listen();
        match request {
            Request::State => {}
            Request::Switch { to } => {
                self.refusal = None;
                self.wish_for(to.as_deref().map(harness::by_name).transpose()?)?;
            }
            Request::Report { harness, status_report } if harness == self.harness().name() => {
                self.note(&status_report)?;
                self.status_report = status_report;
                self.refresh();
            }
            Request::Report { .. } => {}
            Request::Prompt { text } => self.prompts.waiting.push_back(text),
            Request::MakeWay if self.is_typing() => {}
            Request::MakeWay => self.prompts.make_way(Instant::now()),
        }
        self.heed_limit();
        self.feed();
        let pending = |wish: &Wish| PendingSwitch {
            to: wish.route.to.to_string(),
            waits_for: self.blocker(),
        };
        Ok(State {
            harness: self.harness().to_string(),
            session: self.session.clone(),
            activity: self.turn.activity(),
            has_work: self.has_work(),
            has_started: self.has_started,
            is_typing: self.is_typing(),
            unsent: self.prompts.unsent().map(|text| headline(text, 80)).collect(),
            switch: self.wish.as_ref().map(pending),
            refusal: self.refusal.clone(),
        })
    }

    /// The same figures again are no news.
    fn note(&self, status_report: &StatusReport) -> Result<()> {
        let (host, known) = (&self.host, &self.status_report);
        if !status_report.windows.is_empty() && status_report.windows != known.windows {
            host.limits(self.harness()).note_windows(&status_report.windows, Timestamp::now())?;
        }
        let is_news = (&status_report.model, status_report.context_window)
            != (&known.model, known.context_window);
        match status_report.context_window.filter(|_| is_news) {
            Some(window) => sync::note_model(
                host,
                &self.session,
                self.harness(),
                status_report.model.clone(),
                window,
            ),
            None => Ok(()),
        }
    }

    /// Whether a prompt that is typed now would reach the composer alone, and get an answer.
    fn takes_prompt(&self) -> bool {
        let is_limit = |stop: &Failure| stop.cause == Cause::UsageLimit;
        let own = self.bar_state.sides.iter().find(|side| side.harness == self.harness());
        let is_limited = self.turn.stop().is_some()
            && own.and_then(|side| side.limit_status.stop.as_ref()).is_some_and(is_limit);
        self.has_started
            && self.takes_pastes
            && !(self.turn.is_in_dialog() || self.draft.is_likely() || is_limited)
    }

    fn is_typing(&self) -> bool {
        self.takes_prompt() && self.prompts.is_typing(Instant::now())
    }

    /// Whether anything is going on, or about to, with no help from a person.
    pub(super) fn has_work(&self) -> bool {
        let now = Instant::now();
        let is_starting = !self.has_started && now < self.launched_at + self.time_to_start();
        let is_switching = self.wish.is_some() && self.blocker() != Some(Blocker::Draft);
        let has_next =
            !self.prompts.waiting.is_empty() && !self.prompts.is_stuck(now) && self.takes_prompt();
        self.turn.is_live(now)
            || self.prompts.is_sending(now)
            || is_starting
            || is_switching
            || has_next
    }

    pub(super) fn feed(&mut self) {
        let (now, turn) = (Instant::now(), self.turn.turn_number());
        let is_free = self.takes_prompt() && !self.turn.is_live(now) && self.switch.is_none();
        if let Some((remote, monitor)) = &mut self.running {
            self.prompts.follow(remote, monitor.as_mut(), turn, is_free, now);
            if is_free && self.wish.is_none() {
                let clearing = monitor.keys_after_withdrawal().filter(|_| self.turn.is_withdrawn());
                self.prompts.type_next(remote, clearing, monitor.as_mut(), turn, now);
            }
        }
    }
}
