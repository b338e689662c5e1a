//! What a sync did.

use anyhow::Result;
use serde::Serialize;

use crate::participant::Participant;

#[derive(Default)]
pub struct Report {
    pub deliveries: Vec<Delivered>,
    /// Each failure has stopped the work for one harness; the others went on.
    pub failures: Vec<(Participant, anyhow::Error)>,
    /// What else went wrong, and held up nothing.
    pub warnings: Vec<String>,
    /// Whether anything was read or written.
    pub did_work: bool,
    /// The sync has stopped after the number of batches that its goal allowed.
    pub is_cut_short: bool,
}

#[derive(Clone, Default, Serialize)]
pub struct Delivered {
    #[serde(rename = "harness")]
    pub participant: &'static str,
    pub events: u64,
    pub turns: u64,
    /// After a cut, the turns that its model has only in the digest.
    pub summarised_turns: Option<u64>,
    /// The bulky results that its model has got as stubs.
    pub stubs: u64,
    pub was_rewound: bool,
    pub rebuilt_because: Option<String>,
    /// Who has the native session open, if that held up a delivery.
    pub waits_for: Option<String>,
    pub pending_events: u64,
    pub pending_turns: u64,
}

impl Report {
    pub fn of(&mut self, participant: Participant) -> &mut Delivered {
        let participant = participant.name();
        let all = &mut self.deliveries;
        let index = all.iter().position(|it| it.participant == participant).unwrap_or(all.len());
        if index == all.len() {
            all.push(Delivered { participant, ..Delivered::default() });
        }
        &mut all[index]
    }

    pub fn has_failed(&self, participant: Participant) -> bool {
        self.failures.iter().any(|(failed, _)| *failed == participant)
    }

    /// Makes that harness's failure an error. Those of the others are left to be told.
    pub fn complete_for(mut self, participant: Participant) -> Result<Self> {
        self.take_failure(participant).map_or(Ok(self), Err)
    }

    pub fn take_failure(&mut self, participant: Participant) -> Option<anyhow::Error> {
        let at = self.failures.iter().position(|(failed, _)| *failed == participant)?;
        Some(self.failures.remove(at).1)
    }

    /// All that went wrong, a sentence each.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        let failure = |(participant, error): &(Participant, anyhow::Error)| {
            format!("{participant} is not in sync: {error:#}")
        };
        self.failures.iter().map(failure).chain(self.warnings.iter().cloned())
    }

    /// Makes the first failure an error.
    pub fn complete(mut self) -> Result<Self> {
        if self.failures.is_empty() { Ok(self) } else { Err(self.failures.remove(0).1) }
    }
}
