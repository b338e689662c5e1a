//! How much a replica's harness would send to its model.

use serde::{Deserialize, Serialize};

use super::Header;
use crate::harness::Load;

/// What a replica's harness would send to its model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    #[serde(rename = "context_tokens")]
    pub tokens: u64,
    /// The part of that which tandem has added since the harness last counted.
    pub delivered_tokens: u64,
    pub load: Load,
    pub model: Option<String>,
    /// As the harness has told it for `model`.
    pub window: Option<u64>,
    /// `tokens` builds on a count of the harness's, and so includes its instructions and tools.
    pub is_counted: bool,
    pub calibration: Calibration,
    /// The turns delivered since the harness last took one itself.
    pub new_turns: u64,
    /// If it was cut to its budget in that time, the turns that it has only in the digest.
    pub summarised_turns: Option<u64>,
}

/// What the harness's counts have shown of its model.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Calibration {
    /// What each request holds besides the conversation.
    pub preamble: Option<u64>,
    /// The model's tokens for each hundred that tandem estimates.
    pub percent: Option<u64>,
}

impl Calibration {
    pub fn corrected(self, estimate: u64) -> u64 {
        estimate.saturating_mul(self.percent.unwrap_or(100)) / 100
    }

    pub fn as_estimate(self, tokens: u64) -> u64 {
        tokens.saturating_mul(100) / self.percent.unwrap_or(100).max(1)
    }
}

impl Context {
    /// Takes a rewound event off the counts, roughly: its header does not say whether it was
    /// delivered, nor how many images it has.
    pub fn subtract(&mut self, rewound: &Header) {
        self.tokens = self.tokens.saturating_sub(rewound.tokens);
        self.delivered_tokens = self.delivered_tokens.min(self.tokens);
        self.load.bytes = self.load.bytes.saturating_sub(rewound.bytes);
        self.load.items = self.load.items.saturating_sub(1);
    }

    /// An empty context that keeps what was learnt of the model, which no transcript may tell again.
    pub fn for_same_model(&self) -> Self {
        Self {
            model: self.model.clone(),
            window: self.window,
            calibration: self.calibration,
            ..Self::default()
        }
    }
}
