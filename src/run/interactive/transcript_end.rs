//! What the end of the running harness's transcript means for a switch.

use anyhow::Result;

use super::switch_controller::LastTurn;
use crate::conversation::{Event, Tool};
use crate::harness::{Decoded, End, Turn};
use crate::participant::Participant;
use crate::run::attempt::Attempt;
use crate::run::second_try::Trouble;
use crate::store::Store;

#[derive(Default)]
pub struct TranscriptEnd {
    pub native_id: String,
    pub last: LastTurn,
    /// A call has no result yet, or a command no end.
    pub has_open_calls: bool,
    /// The only open call asks the user to approve a plan.
    pub proposes_plan: bool,
    pub commands: Vec<String>,
    /// The provider has refused the last turn before any step, perhaps for its history.
    pub refused: Option<Trouble>,
    /// An opaque value that changes whenever more of the transcript has been read.
    pub position: Option<String>,
    /// How often the harness has gone on by itself where it could have stopped.
    pub restarts: u64,
}

impl TranscriptEnd {
    pub fn read(store: &Store, session: &str, active: Participant) -> Result<Self> {
        let Some(replica) = store.replica_in(session, active)? else {
            return Ok(Self::default());
        };
        let mut transcript = replica.open()?;
        let number = replica.read.turn.map(|(number, _)| number);
        let last = LastTurn { number, state: transcript.turn().clone() };
        let End { commands, restarts, .. } = transcript.end();
        let mut open = Vec::new();
        transcript.close_calls(&mut open);
        let proposes_plan = is_plan_approval(active, &open);
        let refused = match &last.state {
            Turn::Failed(failure) if let Some(trouble) = Trouble::of_failure(failure) => {
                let attempt = Attempt::last(store, &replica)?;
                (!attempt.has_step && attempt.prompt(store)?.is_some()).then_some(trouble)
            }
            _ => None,
        };
        let position = Some(format!("{:?} {:?}", replica.id, transcript.extent()));
        Ok(Self {
            native_id: replica.native.id,
            last,
            has_open_calls: !open.is_empty(),
            proposes_plan,
            commands,
            refused,
            position,
            restarts,
        })
    }
}

fn is_plan_approval(participant: Participant, open: &[Decoded]) -> bool {
    let approval_tool = participant.spec().modes.and_then(|modes| modes.plan_approval_tool());
    let mut calls = Vec::new();
    for decoded in open {
        if let Decoded::Event(found) | Decoded::StandIn(found) = decoded
            && let Event::Tool(used) = &found.event
        {
            calls.push(&used.tool);
        }
    }
    matches!(calls[..], [Tool::Other { name, .. }] if Some(name.as_str()) == approval_tool)
}
