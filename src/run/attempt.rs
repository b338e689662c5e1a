//! What one attempt at a turn has left in the journal.

use anyhow::Result;

use crate::access::for_tandem;
use crate::conversation::{Event, Message};
use crate::harness::{Native, Turn};
use crate::participant::Participant;
use crate::store::Store;
use crate::store::{Header, Kind, Replica, Seq};

pub struct Attempt {
    /// The events that the participant has added in this attempt, oldest first.
    pub events: Vec<Header>,
    /// The model has said something or called a tool, so a second try could do that twice.
    pub has_step: bool,
    /// The harness has recorded why the turn failed.
    pub has_failure: bool,
}

impl Attempt {
    /// The replica's own events after `start`. The journal must have all that it has written.
    pub fn since(store: &Store, replica: &Replica, start: Seq) -> Result<Self> {
        Self::of(store, replica, |event| event.seq > start)
    }

    /// The replica's last turn. It has no events if the conversation has gone on elsewhere since.
    pub fn last(store: &Store, replica: &Replica) -> Result<Self> {
        let turn = replica.read.turn.map(|(number, _)| number);
        Self::of(store, replica, |event| Some(event.turn) == turn)
    }

    fn of(store: &Store, replica: &Replica, belongs: impl Fn(&Header) -> bool) -> Result<Self> {
        let mut events = Vec::new();
        for event in store.backwards(replica.conversation, Seq::MAX) {
            let event = event?;
            if !belongs(&event) {
                break;
            }
            if event.author == replica.participant {
                events.push(event);
            }
        }
        events.reverse();
        let mut transcript = replica.open()?;
        let has_failure = matches!(transcript.turn(), Turn::Failed(_));
        let mut unfinished = Vec::new();
        transcript.close_calls(&mut unfinished);
        let has_open_call = unfinished.iter().any(|it| it.is_call());
        let is_step = |event: &Header| matches!(event.kind, Kind::Answer | Kind::Tool | Kind::Plan);
        let mut has_step = has_open_call || events.iter().any(is_step);
        // A call that tandem has closed, or a record that it could not read, may have been one too.
        has_step |= events.iter().any(|event| event.kind == Kind::StandIn);
        Ok(Self { events, has_step, has_failure })
    }

    /// The attempt's prompt, for a second try. It needs no gate, since it goes back to its own author.
    pub fn prompt(&self, store: &Store) -> Result<Option<Message>> {
        let Some(first) = self.events.iter().find(|it| it.kind == Kind::Prompt) else {
            return Ok(None);
        };
        let Event::Prompt(prompt) = for_tandem(store.event(first)?) else { return Ok(None) };
        Ok(Some(prompt))
    }
}

/// What the user is told of a turn that the journal has not got.
pub fn not_saved(participant: Participant, native: &Native) -> String {
    format!(
        "{participant} has not saved this turn in {}, so no other agent gets it, perhaps because a \
         wrapper chose another home; use a profile with that `home`",
        native.path.display()
    )
}
