//! The editor's choices of config options.
//!
//! An adapter may forget a choice when it ends, so the thread makes it again at each opening. Some
//! clients do likewise, and send their saved choices whenever they connect. By then the session may have
//! gone to another participant, or into plan mode, and such an *echo* must not undo that. Nothing marks
//! an echo. It is the value that the editor gave that option last, sent sooner after the thread has opened
//! than a person could.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};

use super::{Open, Switch, Thread};
use crate::access::Roster;
use crate::acp::options::{self, HARNESS, MODE};
use crate::acp::rpc;
use crate::harness::{Choice, Restriction, WorkingState};
use crate::participant::Participant;
use crate::programs;
use crate::store::EditorChoice;

const TIME_TO_ECHO: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Choices {
    /// Those that hold in their participant's adapter, or would if that were open.
    in_force: Vec<InForce>,
    /// Those from before the thread was opened that the editor has not sent again.
    earlier: Vec<EditorChoice>,
    /// Until then an echo may come.
    echoes_until: Option<Instant>,
}

#[derive(Clone)]
struct InForce {
    participant: Participant,
    choice: Choice,
    concerns_only_model: bool,
}

impl Choices {
    /// Call whenever an answer that opens the thread, or one to a choice, goes to the editor.
    pub fn allow_for_echoes(&mut self) {
        self.echoes_until = Some(Instant::now() + TIME_TO_ECHO);
    }

    /// Call at a prompt, which follows all echoes.
    pub fn expect_no_echoes(&mut self) {
        self.earlier.clear();
    }

    /// Call when a terminal takes the session, where the user may choose another mode.
    pub fn keep_only_models(&mut self) {
        self.in_force.retain(|it| it.concerns_only_model);
    }

    fn take_echoed(&mut self, choice: &Choice) -> Option<EditorChoice> {
        let at = self.earlier.iter().position(|it| it.choice.option == choice.option)?;
        let earlier = self.earlier.remove(at);
        let is_in_time = self.echoes_until.is_some_and(|until| Instant::now() < until);
        (is_in_time && earlier.choice == *choice).then_some(earlier)
    }
}

/// The choice that a request of the editor's makes, if it makes one.
pub fn choice_in(request: &Value) -> Option<Choice> {
    let params = &request["params"];
    let (option, value) = match request["method"].as_str()? {
        "session/set_config_option" => (params["configId"].as_str()?, &params["value"]),
        "session/set_mode" => (MODE, &params["modeId"]),
        _ => return None,
    };
    Some(Choice { option: option.to_owned(), value: value.clone() })
}

impl Thread<'_> {
    pub(super) fn options(&self) -> Result<Value> {
        let own = self.open.as_ref().map_or(&[][..], |open| &open.options);
        let active = self.active()?;
        let mut choices = Roster::of(self.client.installation(), &self.session()?)?.choices();
        if !choices.contains(&active) {
            choices.push(active);
        }
        Ok(options::with_harness(own, active, &choices))
    }

    /// The options for the answer that opens the thread. A client may refuse a session that does not
    /// offer its saved model, so a model that it has chosen for another participant is listed too.
    pub(super) fn first_options(&mut self) -> Result<Value> {
        self.choices.earlier = self.client.store().editor_choices(&self.id)?;
        let active = self.active()?;
        let mut all = self.options()?;
        for EditorChoice { choice, participant } in &self.choices.earlier {
            if *participant != active {
                options::offer_model(&mut all, choice, *participant);
            }
        }
        Ok(all)
    }

    /// Answers the request itself if its choice is an echo that no longer fits, and says whether it has.
    pub(super) fn answer_stale_echo(&mut self, request: &Value) -> bool {
        let Some(choice) = choice_in(request) else { return false };
        let Some(earlier) = self.choices.take_echoed(&choice) else { return false };
        if self.still_fits(&earlier).unwrap_or(false) {
            return false;
        }
        if let Ok(active) = self.active()
            && choice.option == HARNESS
            && choice.value != active.name()
        {
            self.remarks.push(format!(
                "{active} has taken over since the editor chose {0}; `/switch {0}` goes back",
                choice.value.as_str().unwrap_or_default()
            ));
        }
        self.errand.answer(request, self.options().map(|all| json!({ "configOptions": all })));
        self.choices.allow_for_echoes();
        true
    }

    fn still_fits(&self, earlier: &EditorChoice) -> Result<bool> {
        let EditorChoice { choice, participant } = earlier;
        if choice.option == HARNESS || *participant != self.active()? {
            return Ok(false);
        }
        let own = self.open.as_ref().map_or(&[][..], |open| &open.options);
        if options::concerns_only_model(own, &choice.option) {
            return Ok(true);
        }
        Ok(restriction_by(*participant, choice) == self.session()?.restriction)
    }

    /// Answers the editor's choice of the option `harness`. A client may have that as its default for
    /// every thread, which must not lead into a limit. So only `/switch` goes to one that has stopped.
    pub(super) fn choose_harness(&mut self, choice: Choice) -> Result<Value> {
        let Some(name) = choice.value.as_str() else {
            bail!(rpc::Fault::new(rpc::INVALID_PARAMS, "the value must be an agent's name"));
        };
        let to = self.client.store().participant_named(name)?;
        let stop = programs::limit_status(self.client.store(), to, &self.session()?)?.stop;
        let active = self.active()?;
        match stop {
            _ if to == active => {}
            Some(stop) => self.show_remark(&format!(
                "{active} stays, since {to} last said: {stop}; `/switch {to}` goes there anyway"
            )),
            None => {
                self.switch(Switch { order: vec![to], is_named: true, handover: None })?;
            }
        }
        self.client
            .store()
            .note_editor_choice(&self.id, &EditorChoice { choice, participant: to })?;
        Ok(json!({ "configOptions": self.options()? }))
    }

    /// Call after a switch. The choices that wait were made among the last participant's options.
    pub(super) fn refuse_waiting_choices(&mut self, now_active: Participant) {
        let is_adapters =
            |request: &Value| choice_in(request).is_some_and(|it| it.option != HARNESS);
        for request in self.take_put_off(is_adapters) {
            let refusal = anyhow!("{now_active} has taken over meanwhile; choose again");
            self.errand.answer(&request, Err(refusal));
        }
    }

    /// Call once the open adapter has accepted a choice.
    pub(super) fn remember_choice(&mut self, choice: Choice) {
        let Some(open) = &self.open else { return };
        let participant = open.seat.participant;
        let concerns_only_model = options::concerns_only_model(&open.options, &choice.option);
        let in_force = &mut self.choices.in_force;
        in_force.retain(|it| it.participant != participant || it.choice.option != choice.option);
        // The conversation itself carries a restriction, and another participant may lift it.
        if restriction_by(participant, &choice).is_none() {
            in_force.push(InForce { participant, choice: choice.clone(), concerns_only_model });
        }
        let made = EditorChoice { choice, participant };
        if let Err(error) = self.client.store().note_editor_choice(&self.id, &made) {
            self.remarks.push(format!("{error:#}"));
        }
        self.choices.allow_for_echoes();
    }

    /// The choices to make again in the participant's new adapter. None may lift a restriction.
    pub(super) fn choices_to_restore(&self, participant: Participant) -> Result<Vec<Choice>> {
        let is_restricted = self.session()?.restriction.is_some();
        let own = self.choices.in_force.iter().filter(|it| it.participant == participant);
        let fitting = own.filter(|it| it.concerns_only_model || !is_restricted);
        Ok(fitting.map(|it| it.choice.clone()).collect())
    }

    /// Call when the adapter's options have changed. A choice that the harness has left since, as by the
    /// approval of a plan, is not made again. A change of mode becomes the conversation's at once, since a
    /// transcript may record it only with the next prompt.
    pub(super) fn follow_options(&mut self) {
        let Some(open) = self.open.as_mut().filter(|open| open.is_ready) else { return };
        let values = options::values(&open.options);
        let participant = open.seat.participant;
        self.choices
            .in_force
            .retain(|it| it.participant != participant || values.contains(&it.choice));
        let restriction = open.restriction_in_options();
        if std::mem::replace(&mut open.restriction, restriction) == restriction {
            return;
        }
        let mode = WorkingState::Mode(restriction);
        if let Err(error) = self.client.store().set_working_state(&self.id, &mode) {
            self.remarks.push(format!("{error:#}"));
        }
    }
}

fn restriction_by(participant: Participant, choice: &Choice) -> Option<Restriction> {
    participant.spec().adapter?.restriction(std::slice::from_ref(choice))
}

impl Open {
    /// Keeps the options in an answer or an update, if it has any.
    pub(super) fn take_options(&mut self, fields: &Value) {
        if let Some(options) = fields["configOptions"].as_array() {
            self.options.clone_from(options);
        }
    }

    pub(super) fn restriction_in_options(&self) -> Option<Restriction> {
        self.seat.participant.spec().adapter?.restriction(&options::values(&self.options))
    }
}
