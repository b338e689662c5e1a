//! What the end of the running harness's transcript means for a switch.

use anyhow::Result;

use super::switch_controller::LastTurn;
use crate::host::Host;
use crate::participant::Participant;

#[derive(Default)]
pub struct TranscriptEnd {
    pub last: LastTurn,
    /// A call has no result yet, or a command no end.
    pub has_open_calls: bool,
    pub commands: Vec<String>,
}

impl TranscriptEnd {
    pub fn read(host: &Host, session: &str, active: Participant) -> Result<Self> {
        let Some(replica) = host.store.replica_in(session, active)? else {
            return Ok(Self::default());
        };
        let (mut transcript, mut open) = (replica.open()?, Vec::new());
        let number = replica.read.turn.map(|(number, _)| number);
        let last = LastTurn { number, state: transcript.turn().clone() };
        let commands = transcript.end().commands;
        transcript.close_calls(&mut open);
        Ok(Self { last, has_open_calls: !open.is_empty(), commands })
    }
}
