//! What a sync did.

use anyhow::Result;
use serde::Serialize;

use crate::harness::HarnessRef;

#[derive(Default)]
pub struct Report {
    pub deliveries: Vec<Delivered>,
    /// Each stopped the work for one harness; the others went on.
    pub failures: Vec<(HarnessRef, anyhow::Error)>,
    /// Whether anything was read or written.
    pub did_work: bool,
}

#[derive(Clone, Default, Serialize)]
pub struct Delivered {
    pub harness: &'static str,
    pub events: u64,
    pub turns: u64,
    /// After a cut, the turns that its model has only in the digest.
    pub summarised_turns: Option<u64>,
    pub was_rewound: bool,
    pub rebuilt_because: Option<String>,
    /// Who has the native session open, if that held up a delivery.
    pub waits_for: Option<String>,
    pub pending_events: u64,
}

impl Report {
    pub fn of(&mut self, harness: HarnessRef) -> &mut Delivered {
        let known =
            self.deliveries.iter().position(|delivered| delivered.harness == harness.name());
        let index = known.unwrap_or_else(|| {
            self.deliveries.push(Delivered { harness: harness.name(), ..Delivered::default() });
            self.deliveries.len() - 1
        });
        &mut self.deliveries[index]
    }

    pub fn has_failed(&self, harness: HarnessRef) -> bool {
        self.failures.iter().any(|(failed, _)| *failed == harness)
    }

    /// Makes the first failure an error.
    pub fn complete(mut self) -> Result<Self> {
        if self.failures.is_empty() { Ok(self) } else { Err(self.failures.remove(0).1) }
    }
}
