//! From the wish for another harness, the user's or a limit's, to leaving this one.

use std::time::Instant;

use anyhow::{Result, bail};

use super::{Driver, Switch, Wish};
use crate::config::OnLimit;
use crate::harness::{Failure, HarnessRef};
use crate::session::control::Blocker;
use crate::session::{Route, limits, roster};
use crate::sync::{self, Goal, Lease, Targets};
use crate::terminal::Quit;

impl Driver {
    pub(super) fn press_key(&mut self) {
        self.listen();
        self.refusal = None;
        match (self.blocker(), &mut self.wish) {
            (Some(Blocker::Draft), Some(wish)) => wish.may_drop_draft = true,
            (Some(Blocker::Turn), Some(_)) => self.wish = None,
            (None, Some(_)) => {}
            (_, None) => {
                if let Err(error) = self.wish_for(None) {
                    self.refuse(format!("{error:#}"));
                }
            }
        }
    }

    pub(super) fn wish_for(&mut self, to: Option<HarnessRef>) -> Result<()> {
        let route = match to {
            Some(to) => Route::to(vec![to]),
            None => self
                .fallbacks()
                .map_or_else(|| Route::to(roster::next(&self.host, self.harness())), Ok),
        }?;
        roster::ensure_is_candidate(&self.host, route.to)?;
        self.wish = (route.to != self.harness()).then_some(Wish { route, may_drop_draft: false });
        if self.wish.is_some() && self.blocker().is_some() && !self.host.config.has_bar {
            self.ring();
        }
        Ok(())
    }

    /// The failure that another harness could take over from.
    pub(super) fn stop(&self) -> Option<&Failure> {
        self.turn.stop().filter(|_| self.host.config.on_limit != OnLimit::Ignore)
    }

    pub(super) fn fallbacks(&self) -> Option<Route> {
        self.stop().and_then(|_| {
            Route::to(limits::fallbacks(&self.host, &self.session, self.harness())).ok()
        })
    }

    pub(super) fn heed_limit(&mut self) {
        let Some(stop) = self.turn.own_stop().filter(|&stop| Some(stop) != self.handled.as_ref())
        else {
            return;
        };
        if self.host.config.on_limit == OnLimit::Switch && !self.turn.is_live(Instant::now()) {
            self.handled = Some(stop.clone());
            let unasked = self.fallbacks().map(|route| Wish { route, may_drop_draft: false });
            self.wish = self.wish.take().or(unasked);
        }
    }

    pub(super) fn blocker(&self) -> Option<Blocker> {
        let may_drop_draft = self.wish.as_ref().is_some_and(|wish| wish.may_drop_draft);
        let now = Instant::now();
        if self.turn.is_live(now) || self.prompts.is_sending(now) {
            return Some(Blocker::Turn);
        }
        (self.draft.is_likely() && !may_drop_draft).then_some(Blocker::Draft)
    }

    pub(super) fn ripe_wish(&self) -> Option<HarnessRef> {
        let is_ripe = self.switch.is_none() && self.running.is_some() && self.blocker().is_none();
        self.wish.as_ref().filter(|_| is_ripe).map(|wish| wish.route.to)
    }

    /// Finds out what can be known to go wrong while this harness is still there to stay in.
    pub(super) fn prepare(&mut self, to: HarnessRef) -> Result<bool> {
        let host = &self.host;
        host.program_in(to, &host.store.session(&self.session)?)?;
        let goal = Goal { targets: Targets::Harness(to), ..Goal::default() };
        sync::sync(host, &self.session, goal)?.complete_for(to)?;
        let conversation = host.store.session(&self.session)?.conversation;
        let replica = host.store.current_replica(conversation, to)?;
        let own = Lease::label_of(host, &self.session, self.harness());
        let is_on_its_way_out = own.is_some()
            && Lease::is_taken(host, &self.session, to)
            && Lease::label_of(host, &self.session, to) == own;
        if let Some(holder) = replica.and_then(|replica| sync::holder(host, &replica))
            && !is_on_its_way_out
        {
            bail!("this session is open in {}", holder.who);
        }
        self.read_store()
    }

    /// Wishes for the harness after `to`, or says why there is none.
    pub(super) fn pass_over(&mut self, to: HarnessRef, error: anyhow::Error) {
        let Some(wish) = self.wish.take_if(|wish| wish.route.to == to) else { return };
        match wish.route.skip(error) {
            Ok(route) => self.wish = Some(Wish { route, ..wish }),
            Err(error) => self.refuse(format!("cannot switch to {to}: {error:#}")),
        }
    }

    pub(super) fn leave(&mut self, is_unsettled: bool) {
        let Some(route) = self.wish.as_ref().map(|wish| wish.route.clone()) else { return };
        let to = route.to;
        let can_answer = limits::can_answer(&self.host, &self.session, to);
        let stop = self.stop().filter(|_| can_answer);
        let prompt = stop.map(|stop| limits::continuation(self.harness(), stop));
        self.switch = Some(Switch { route, prompt, is_unsettled });
        let quit = match self.harness().quit_keys() {
            Some(keys) => Quit::Keys(keys),
            None if self.harness().starts_slowly() && !is_unsettled => Quit::TerminateSoon,
            None => Quit::Terminate,
        };
        self.running.iter().for_each(|(remote, _)| remote.leave(quit));
    }
}
