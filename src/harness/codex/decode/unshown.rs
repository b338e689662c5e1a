//! What the model gets in Codex's own turns and the screen does not.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Decoder, Place, Reading};
use crate::conversation::{Event, Message};
use crate::harness::codex::injected::{self, Injected};
use crate::harness::codex::{messages, tools};
use crate::harness::{Decoded, Found};

/// A message that the next record may yet explain: as a prompt, an answer, a summary or filler.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Unclaimed {
    pub message: Message,
    pub role: Role,
    is_users: bool,
    at: Option<Timestamp>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Role {
    #[default]
    User,
    Assistant,
    Developer,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Goal {
    objective: String,
    /// The next objective is one that the model has set for itself.
    pub is_models: bool,
}

impl Decoder {
    /// Takes the waiting message, if it has this role.
    pub(super) fn claim(&mut self, role: Role) -> Option<Message> {
        self.unclaimed.take_if(|waiting| waiting.role == role).map(|waiting| waiting.message)
    }

    /// Delivers whatever waited for a record that has not come.
    pub(super) fn settle(&mut self, out: &mut Vec<Decoded>) {
        self.release_plan("", out);
        self.adopt_unclaimed(out);
    }

    fn adopt_unclaimed(&mut self, out: &mut Vec<Decoded>) {
        let Some(Unclaimed { message, role, is_users, at }) = self.unclaimed.take() else { return };
        let note = |message: Message| {
            let mut note = injected::told(&message.text);
            note.message_mut().images = message.images;
            note
        };
        match role {
            Role::Assistant => self.unshown(Event::Answer(message), at, out),
            // A history that Codex copies for a subagent has the prompts without their events.
            Role::User if is_users => {
                let found = Found::new(self.next_key(Place::Prompt), Event::Prompt(message), at);
                self.user_message(found, out);
            }
            // A rollback counts it among the user's messages, unless it is wrapped as context.
            Role::User if injected::element(&message.text).is_none() => {
                let found = self.unshown_found(note(message), at);
                self.user_message(found, out);
            }
            Role::User | Role::Developer => self.unshown(note(message), at, out),
        }
    }

    fn unshown_found(&mut self, event: Event, at: Option<Timestamp>) -> Found {
        // Between turns, two branches may have different things in the same place.
        Found::new(self.next_key(Place::Unshown).part(&event.message().text), event, at)
    }

    pub(super) fn unshown(&mut self, event: Event, at: Option<Timestamp>, out: &mut Vec<Decoded>) {
        let opens_turn = self.current.is_open && self.current.counts.is_empty();
        self.current.was_opened_unshown |= opens_turn;
        let anchor = self.anchor().filter(|_| opens_turn);
        out.push(Decoded::Event(Found { anchor, ..self.unshown_found(event, at) }));
    }

    /// A message in any role but the assistant's.
    pub(super) fn input(&mut self, reading: &mut Reading, item: &Value, blocks: Vec<Message>) {
        let role = if item["role"] == "user" { Role::User } else { Role::Developer };
        let (at, kinds) = (reading.record.at(), messages::kinds(item));
        let is_users = role == Role::User && kinds.contains(&"user.text");
        // Only another message of the user's parts a prompt from its event.
        if self.unclaimed.as_ref().is_some_and(|waiting| waiting.role != Role::User) {
            self.settle(reading.out);
        }
        // An older Codex also sets a thread up outside a turn, when an item is added to its history.
        if role == Role::Developer
            && !self.current.is_open
            && blocks.iter().any(|block| injected::opens_set_up(&block.text))
        {
            self.current.has_begun = false;
        }
        let mut rest = Vec::new();
        for (index, block) in blocks.into_iter().enumerate() {
            let kind = kinds.get(index).copied();
            // What Codex says to itself as it sets a turn up, it says again in every thread.
            let is_set_up =
                role == Role::Developer && !self.current.has_begun && kind != Some("unknown");
            match if is_users { Injected::Unknown } else { injected::classify(&block.text, kind) } {
                Injected::Note(note) => self.unshown(note, at, reading.out),
                Injected::Restart(note) => {
                    self.restarts += 1;
                    self.unshown(note, at, reading.out);
                }
                Injected::Goal(objective) => self.pursue(objective, reading),
                Injected::Unknown if !is_set_up => rest.push(block),
                Injected::Unknown | Injected::Filler => {}
            }
        }
        let message = tools::joined(rest);
        if message.is_blank() {
            return;
        }
        if role == Role::User || self.unclaimed.is_none() {
            self.settle(reading.out);
            self.unclaimed = Some(Unclaimed { message, role, is_users, at });
        } else {
            self.unshown(injected::told(&message.text), at, reading.out);
        }
    }

    /// An assistant message, which as a rule the screen has had already.
    pub(super) fn reply(&mut self, reading: &mut Reading, message: Message) {
        self.adopt_unclaimed(reading.out);
        let turn = &mut self.current;
        if !turn.plan.is_empty() {
            turn.answers_ahead = 0;
            self.release_plan(&message.text, reading.out);
        } else if turn.answers_ahead > 0 {
            turn.answers_ahead -= 1;
        } else if !message.is_blank() {
            let (role, at) = (Role::Assistant, reading.record.at());
            self.unclaimed = Some(Unclaimed { message, role, is_users: false, at });
        }
    }

    /// An output that answers no call, which is how Codex passes on text that it does not trust.
    pub(super) fn lone_output(&mut self, reading: &mut Reading, name: &str, mut output: Message) {
        if name == "goal_objective" {
            self.pursue(Some(output.text), reading);
        } else if !output.is_blank() {
            output.text.insert_str(0, &format!("Codex gave its model this from {name}:\n"));
            self.unshown(Event::Note(output), reading.record.at(), reading.out);
        }
    }

    /// A new objective is the user's request. Each later turn toward it gets one note.
    fn pursue(&mut self, objective: Option<String>, reading: &mut Reading) {
        let goal = &mut self.goal;
        let new = objective.filter(|objective| objective.trim() != goal.objective);
        let is_users = new.is_some() && !std::mem::take(&mut goal.is_models);
        if let Some(new) = new {
            new.trim().clone_into(&mut goal.objective);
        }
        let was_told = std::mem::replace(&mut self.current.has_goal, true);
        let event = match &goal.objective {
            objective if is_users => Event::Prompt(Message::new(format!("/goal {objective}"))),
            _ if was_told => return,
            objective => {
                self.restarts += 1;
                Event::note(format!("Codex went on toward the goal. {objective}"))
            }
        };
        self.unshown(event, reading.record.at(), reading.out);
    }
}
