//! Starts a harness again on a rebuilt replica, when the harness cannot open its replica or the
//! provider refuses the history in it.

use anyhow::{Context, Result, bail};

use super::{Entry, Exit, Launcher};
use crate::harness::composer;
use crate::participant::Participant;
use crate::run::attempt::Attempt;
use crate::run::second_try::{self, Start, Trouble};
use crate::store::{Replica, Seq};
use crate::sync::{self, Filling, Goal, Trial};

/// What one launch of a harness is given.
#[derive(Default)]
pub struct Opening {
    pub filling: Filling,
    /// A prompt of tandem's own, which goes into the harness's arguments.
    pub prompt: Option<String>,
    /// The user's refused prompt. It is typed, since other users can read a process's arguments.
    pub repeated_prompt: Option<String>,
    /// Why the harness is started again.
    pub remark: Option<String>,
}

impl Opening {
    fn with_remark(remark: String) -> Self {
        Self { remark: Some(remark), ..Self::default() }
    }
}

impl Launcher<'_> {
    /// Runs the entry's harness until the user quits or leaves it, or it proves unable to start.
    pub(super) fn enter(&mut self, entry: &Entry) -> Result<Exit> {
        let mut exit = self.start(entry)?;
        while let Exit::Refused(trouble) = exit {
            exit = self.try_refused_turn_again(entry, &trouble)?;
        }
        Ok(exit)
    }

    fn start(&mut self, entry: &Entry) -> Result<Exit> {
        let participant = entry.route.to;
        let opening = Opening { prompt: entry.prompt.clone(), ..Opening::default() };
        let exit = self.launch(entry, &opening)?;
        let Exit::DidNotStart { untouched_since: Some(start), .. } = exit else { return Ok(exit) };
        let Ok(Some(trial)) = self.begin_after_failed_start(participant, start) else {
            return Ok(exit);
        };
        let remark = Trouble::CannotRun.announcement(participant);
        (self.front.say)(&remark);
        match self.launch(entry, &Opening { remark: Some(remark), ..opening }) {
            Ok(Exit::DidNotStart { .. }) | Err(_) => {
                trial.fail(self.client.installation())?;
                (self.front.say)(&second_try::gave_up(participant));
                Ok(exit)
            }
            started => started,
        }
    }

    /// `None` if the harness has run after all, or has no native session that could be at fault.
    fn begin_after_failed_start(
        &self,
        participant: Participant,
        start: Seq,
    ) -> Result<Option<Trial>> {
        let stuck = self.read_replica(participant)?;
        let attempt = Attempt::since(self.client.store(), &stuck, start)?;
        if !attempt.events.is_empty() || !stuck.native.path.exists() {
            return Ok(None);
        }
        let (trial, _) =
            second_try::begin(&self.client.engine, &stuck, &Trouble::CannotRun, &attempt, true)?;
        Ok(Some(trial))
    }

    fn try_refused_turn_again(&mut self, entry: &Entry, trouble: &Trouble) -> Result<Exit> {
        let participant = entry.route.to;
        let (trial, opening) = match self.begin_after_refusal(participant, trouble) {
            Ok(begun) => begun,
            Err(why) => {
                let remark = format!("{trouble}; it was not tried again: {why:#}");
                return self.launch(entry, &Opening::with_remark(remark));
            }
        };
        let exit = self.launch(entry, &opening);
        // The journal has the refused prompt, so it is not unsent even if it was never typed again.
        let repeated = opening.repeated_prompt.as_ref();
        self.unsent.retain(|prompt| prompt.satisfies(|it| Some(&it.message().text) != repeated));
        self.await_departures(|departing| departing == participant);
        if second_try::has_passed(&self.client.engine, &trial)? {
            return exit;
        }
        trial.fail(self.client.installation())?;
        let last_trouble = match &exit {
            Ok(Exit::Quit(_) | Exit::Switched(_)) => return exit,
            Ok(Exit::Refused(again) | Exit::CannotTakeUp(again)) => again,
            Ok(Exit::DidNotStart { .. }) | Err(_) => trouble,
        };
        // Nobody is there to read a remark. Another participant, or a wait, may get the task through.
        if self.is_unattended && entry.from.is_some() && matches!(exit, Ok(Exit::Refused(_))) {
            return Ok(Exit::CannotTakeUp(last_trouble.clone()));
        }
        let remark = format!("{last_trouble}; {}", second_try::gave_up(participant));
        self.launch(entry, &Opening::with_remark(remark))
    }

    fn begin_after_refusal(
        &mut self,
        participant: Participant,
        trouble: &Trouble,
    ) -> Result<(Trial, Opening)> {
        self.await_departures(|departing| departing == participant);
        let stuck = self.read_replica(participant)?;
        let attempt = Attempt::last(self.client.store(), &stuck)?;
        let prompt = match attempt.prompt(self.client.store())? {
            Some(prompt) if !attempt.has_step => prompt,
            _ => bail!("the conversation has gone on"),
        };
        // Typing cannot attach an image, and must not run a command.
        let can_repeat = prompt.images.is_empty()
            && composer::pieces(&prompt.text).concat().trim() == prompt.text.trim();
        let (trial, start) =
            second_try::begin(&self.client.engine, &stuck, trouble, &attempt, can_repeat)?;
        let mut opening = Opening {
            filling: trial.filling.clone(),
            ..Opening::with_remark(trouble.announcement(participant))
        };
        match start {
            Start::SamePrompt => opening.repeated_prompt = Some(prompt.text),
            Start::Continuation(prompt) => opening.prompt = Some(prompt),
        }
        Ok((trial, opening))
    }

    fn read_replica(&self, participant: Participant) -> Result<Replica> {
        sync::sync(&self.client.engine, &self.session, Goal::reading())?
            .complete_for(participant)?;
        self.client.store().replica_in(&self.session, participant)?.with_context(Replica::gone)
    }
}
