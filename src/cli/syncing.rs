//! `sync` and `switch`.

use anyhow::{Result, bail};
use serde_json::json;

use super::commands::Next;
use super::context::Commands;
use super::options::Format;
use super::output::{self, counted};
use super::views;
use crate::access::Roster;
use crate::config::Handover;
use crate::participant::Participant;
use crate::session::plan;
use crate::session::{self, Blocker, RemoteSwitch};
use crate::store::Session;
use crate::sync::written_masks;

impl Commands {
    /// A mask that a model wrote into a file is no failure of the command, so the sync's report
    /// does not hold these warnings.
    fn warn_of_written_masks(&self, session: &Session) -> Result<()> {
        for warning in
            written_masks::take_warnings(self.client.store(), self.client.reader, &session.id)?
        {
            output::warn(&warning);
        }
        Ok(())
    }

    pub fn sync(&self, session: &Session, format: Format) -> Result<()> {
        self.warn_of_absences(Some(session))?;
        let report = session::catch_up(&self.client.engine, session)?;
        self.warn_of_written_masks(session)?;
        if !report.failures.is_empty() || !report.warnings.is_empty() {
            views::deliveries(&report);
            bail!(report.problems().collect::<Vec<_>>().join("\n"));
        }
        let quarantined = self.client.store().quarantine_count(&session.id)?;
        if format.json {
            return output::json(
                &json!({ "id": session.id, "deliveries": report.deliveries, "quarantined": quarantined }),
            );
        }
        let sentences: Vec<String> = report.deliveries.iter().flat_map(views::delivery).collect();
        for participant in Roster::of(self.client.installation(), session)?.participants() {
            if self.client.store().current_replica(session.conversation, participant)?.is_none() {
                output::say(&format!("{participant} gets the conversation when it is first used"));
            }
        }
        if quarantined > 0 {
            let records = counted(quarantined, "record");
            output::warn(&format!("{records} in quarantine; see `tandem quarantine`"));
        }
        output::line(if sentences.is_empty() { "up to date".into() } else { sentences.join("\n") })
    }

    pub fn switch(
        &self,
        session: &Session,
        to: Option<Participant>,
        handover: Option<Handover>,
        format: Format,
    ) -> Result<Next> {
        if let Some(switch) = session::switch_running(&self.client, session, to, handover, false)? {
            self.show_remote_switch(session, switch, format)?;
            return Ok(Next::Done(0));
        }
        let switched = session::switch(&self.client, session, to, handover)?;
        self.warn_of_absences(Some(session))?;
        views::problems(&switched.report);
        self.warn_of_written_masks(session)?;
        let session = self.client.store().session(&session.id)?;
        let is_held_up = switched.report.deliveries.iter().any(|to| to.pending_events > 0);
        for mut to in switched.report.deliveries {
            // The digest, the stubs and the count of new turns are told once, below.
            to.stubs = 0;
            to.summarised_turns = None;
            to.events = 0;
            views::delivery(&to).iter().for_each(|sentence| output::say(sentence));
        }
        let active = session.active;
        let new = counted(switched.new_turns, "turn");
        if let Some(turns) = switched.summarised_turns {
            output::say(&views::summarised(active.name(), turns));
        }
        let stubbed = views::stubbed(active.name(), switched.stubs);
        match (handover, switched.stubs) {
            (Some(Handover::Light), 0) => {
                output::say("light: no result became a stub, since that would save too little");
            }
            (Some(Handover::Light), _) => output::say(&format!("light: {stubbed}")),
            (_, 0) => {}
            _ => output::say(&stubbed),
        }
        if format.json {
            self.status(&session, format)?;
        } else if is_held_up {
            output::line(format!("{active} is active, and gets the rest once it has been left"))?;
        } else {
            output::line(format!("{active} is active, with {new} new to it"))?;
        }
        Ok(Next::Switched(session))
    }

    /// `switch --build`. With no harness open, the builder opens here, or takes one turn in a script.
    pub fn build(
        &self,
        session: &Session,
        to: Option<Participant>,
        handover: Option<Handover>,
        format: Format,
    ) -> Result<Next> {
        let client = &self.client;
        self.warn_of_unread(session);
        let session = &client.store().session(&session.id)?;
        plan::ensure_may_approve(client, session)?;
        if let Some(switch) = session::switch_running(client, session, to, handover, true)? {
            self.show_remote_switch(session, switch, format)?;
            return Ok(Next::Done(0));
        }
        views::trouble(&session::switch(client, session, to, handover)?.report);
        plan::approve(client.store(), &session.id)?;
        let session = client.store().session(&session.id)?;
        output::say(&format!("the plan is approved, and {} builds it", session.active));
        if output::is_interactive() && !format.json {
            return Ok(Next::Continue(session, plan::build_prompt()));
        }
        self.take_turn(&session, session.active, &plan::build_prompt(), format)
    }

    /// Tells of a switch that the tandem in another terminal has made or armed.
    fn show_remote_switch(
        &self,
        session: &Session,
        switch: RemoteSwitch,
        format: Format,
    ) -> Result<()> {
        let RemoteSwitch { to, waits_for, warning, skipped } = switch;
        skipped.iter().for_each(|why| output::warn(why));
        let sentence = match waits_for {
            None => format!("{to} is active in the terminal that runs this session"),
            Some(Blocker::Turn) => format!("armed: {to} takes over when the turn ends"),
            Some(Blocker::Draft) if let Some(warning) = warning => {
                format!("armed: {warning}; the same command again goes to {to} anyway")
            }
            Some(Blocker::Draft) => {
                format!("armed: {to} takes over once the unsent draft is sent or cleared")
            }
        };
        if format.json {
            output::say(&sentence);
            self.status(session, format)?;
        } else {
            output::line(sentence)?;
        }
        Ok(())
    }
}
