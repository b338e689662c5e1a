//! Carries out what the switch controller decides, and notifies a user who is away.

use std::time::Instant;

use anyhow::{Result, bail};

use super::{Driver, Running};
use crate::harness::Activity;
use crate::participant::Participant;
use crate::programs;
use crate::run::interactive::switch_controller::{Effect, Event};
use crate::run::notify::Notification;
use crate::sync::{self, Goal, Lease, Targets};

impl Driver {
    /// Gives the controller an event, and carries out the effect. [`Effect::Prepare`] is slow, so
    /// its participant is returned for the main loop to prepare.
    pub fn tell(&mut self, event: Event) -> Option<Participant> {
        let now = Instant::now();
        if matches!(event, Event::Request(Some(to)) if to == self.bar.active) {
            self.stay();
        }
        self.controller.handle(Event::Sending(self.prompts.is_sending(now)), now);
        let effect = self.controller.handle(event, now);
        for notification in std::mem::take(&mut self.controller.failover.notifications) {
            self.notify(notification);
        }
        match (effect?, &self.running) {
            (Effect::Prepare(to), _) => return Some(to),
            (Effect::Ring, Some(Running { remote, .. })) => remote.ring(),
            (Effect::Leave(quit, switch), Some(Running { remote, .. })) => {
                let to = switch.route.to;
                let continues = switch.prompt.is_some();
                tracing::info!(continues, "{} {} is left for {to}", self.session, self.bar.active);
                self.switch = Some(switch);
                remote.leave(quit);
            }
            (_, None) => {}
        }
        None
    }

    /// The user has named the running harness, so no return is to take the session out of it.
    fn stay(&mut self) {
        if let Err(error) = self.client.store().keep_stand_in(&self.session) {
            self.bar.trouble = Some(format!("{error:#}"));
        }
        self.tell(Event::ReturnDue(None));
    }

    /// Brings the replica of `to` up to date, and fails if `to` could not start on it. Returns
    /// whether the running harness may still write something that `to` needs.
    pub(super) fn prepare(&mut self, to: Participant) -> Result<bool> {
        let Self { client, session, .. } = &*self;
        programs::for_session(client.installation(), to, &client.store().session(session)?)?;
        sync::sync(&client.engine, session, Goal::to(Targets::One(to)))?.complete_for(to)?;
        let replica = client.store().replica_in(session, to)?;
        // A lease with this terminal's label belongs to a harness that the next launch waits for.
        let own_label = Lease::label_of(client.store(), session, self.bar.active);
        let is_on_its_way_out = own_label.is_some()
            && Lease::is_taken(client.store(), session, to)
            && Lease::label_of(client.store(), session, to) == own_label;
        if let Some(holder) = replica.and_then(|replica| sync::holder(client.store(), &replica))
            && !is_on_its_way_out
        {
            bail!("this session is open in {}", holder.who);
        }
        Ok(self.read_store()?
            || self.running.as_mut().is_some_and(|running| running.monitor.has_unsaved_mode()))
    }

    /// Notifies the user once each time that a harness which took over unasked needs a person.
    pub(super) fn watch_unattended(&mut self) {
        let is_held_up = !self.startup.is_over && Instant::now() > self.startup.deadline;
        let needed_person = self.needs_person;
        self.needs_person = self.is_unattended
            && (is_held_up || self.controller.turn.activity() == Activity::Waiting);
        if self.needs_person && !needed_person {
            self.notify(Notification::NeedsPerson(self.bar.active));
        }
    }

    fn notify(&mut self, notification: Notification) {
        if let Some(running) = &self.running {
            running.remote.alert(notification.for_terminal(self.client.env()));
        }
        if let Err(error) = notification.run_command(self.client.installation()) {
            self.bar.remark = Some(format!("{error:#}"));
        }
    }
}
