//! What other commands ask of the pilot, and the prompts that they leave with it.

use std::time::Instant;

use anyhow::Result;
use jiff::Timestamp;

use super::{Pilot, Wish};
use crate::conversation::headline;
use crate::harness::{self, Cause, Failure, Gauges};
use crate::session::control::{Hindrance, PendingSwitch, Request, State};
use crate::sync;

impl Pilot {
    pub(super) fn answer(&mut self, request: Request) -> Result<State> {
        self.listen();
        match request {
            Request::State => {}
            Request::Switch { to } => {
                self.refusal = None;
                self.wish_for(to.as_deref().map(harness::by_name).transpose()?)?;
            }
            Request::Report { harness, gauges } if harness == self.harness().name() => {
                self.note(&gauges)?;
                self.gauges = gauges;
                self.refresh();
            }
            Request::Report { .. } => {}
            Request::Prompt { text } => self.inbox.waiting.push_back(text),
            Request::MakeWay if self.is_typing() => {}
            Request::MakeWay => self.inbox.make_way(Instant::now()),
        }
        self.heed_limit();
        self.feed();
        let pending = |wish: &Wish| PendingSwitch {
            to: wish.route.to.to_string(),
            waits_for: self.hindrance(),
        };
        Ok(State {
            harness: self.harness().to_string(),
            session: self.session.clone(),
            activity: self.pulse.activity(),
            has_work: self.has_work(),
            has_started: self.has_started,
            is_typing: self.is_typing(),
            unsent: self.inbox.unsent().map(|text| headline(text, 80)).collect(),
            switch: self.wish.as_ref().map(pending),
            refusal: self.refusal.clone(),
        })
    }

    /// The same figures again are no news.
    fn note(&self, gauges: &Gauges) -> Result<()> {
        let (host, known) = (&self.host, &self.gauges);
        if !gauges.windows.is_empty() && gauges.windows != known.windows {
            host.limits(self.harness()).note_windows(&gauges.windows, Timestamp::now())?;
        }
        let is_news =
            (&gauges.model, gauges.context_window) != (&known.model, known.context_window);
        match gauges.context_window.filter(|_| is_news) {
            Some(window) => {
                sync::note_model(host, &self.session, self.harness(), gauges.model.clone(), window)
            }
            None => Ok(()),
        }
    }

    /// Whether a prompt that is typed now would reach the composer alone, and get an answer.
    fn takes_prompt(&self) -> bool {
        let is_limit = |stop: &Failure| stop.cause == Cause::UsageLimit;
        let own = self.situation.sides.iter().find(|side| side.harness == self.harness());
        let is_limited = self.pulse.stop().is_some()
            && own.and_then(|side| side.allowance.stop.as_ref()).is_some_and(is_limit);
        self.has_started
            && self.takes_pastes
            && !(self.pulse.is_in_dialog() || self.draft.is_likely() || is_limited)
    }

    fn is_typing(&self) -> bool {
        self.takes_prompt() && self.inbox.is_typing(Instant::now())
    }

    /// Whether anything is going on, or about to, with no help from a person.
    pub(super) fn has_work(&self) -> bool {
        let now = Instant::now();
        let is_starting = !self.has_started && now < self.launched_at + self.time_to_start();
        let is_switching = self.wish.is_some() && self.hindrance() != Some(Hindrance::Draft);
        let has_next =
            !self.inbox.waiting.is_empty() && !self.inbox.is_stuck(now) && self.takes_prompt();
        self.pulse.is_live(now)
            || self.inbox.is_sending(now)
            || is_starting
            || is_switching
            || has_next
    }

    pub(super) fn feed(&mut self) {
        let (now, turn) = (Instant::now(), self.pulse.turn_number());
        let is_free = self.takes_prompt() && !self.pulse.is_live(now) && self.flip.is_none();
        if let Some((remote, monitor)) = &mut self.running {
            self.inbox.follow(remote, monitor.as_mut(), turn, is_free, now);
            if is_free && self.wish.is_none() {
                let clearing =
                    monitor.keys_after_withdrawal().filter(|_| self.pulse.is_withdrawn());
                self.inbox.type_next(remote, clearing, monitor.as_mut(), turn, now);
            }
        }
    }
}
