//! How much a replica's harness would send to its model.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Header, Place, Seq};
use crate::config::Handover;
use crate::harness::{CacheLifetime, Load};

/// What a replica's harness would send to its model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    #[serde(rename = "context_tokens")]
    pub tokens: u64,
    /// The part of `tokens` that tandem has delivered since the harness last reported a count.
    pub delivered_tokens: u64,
    pub load: Load,
    pub model: Option<String>,
    /// The context window of `model` in tokens, as the harness has reported it.
    pub window: Option<u64>,
    /// `tokens` builds on a count of the harness's, and so includes its instructions and tools.
    pub is_counted: bool,
    pub calibration: Calibration,
    /// The turns delivered since the harness last took one itself.
    pub new_turns: u64,
    /// If the history was cut to its budget since the harness's last turn: how many turns the
    /// replica has only in the digest.
    pub summarised_turns: Option<u64>,
    /// The stubs among what was delivered since the harness last took a turn.
    pub new_stubs: u64,
    /// The handover that the user has chosen for the harness's next turn.
    pub chosen_handover: Option<Handover>,
    /// The last node that the harness wrote itself; all later ones are copies. `None` if there is
    /// none, or if it was read by a release that did not note this.
    pub last_own_node: Place,
    /// When the harness's model last spoke in this native session.
    pub answered_at: Option<Timestamp>,
    /// In a scratch replica, the prefix that its provider is to cache. In a current one, that of
    /// the participant's last scratch replica.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scratch_prefix: Option<CachedPrefix>,
}

/// The start of a conversation, which a provider was asked to cache.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CachedPrefix {
    pub through: Seq,
    pub lifetime: CacheLifetime,
    pub at: Timestamp,
}

impl CachedPrefix {
    pub fn is_warm(&self, now: Timestamp) -> bool {
        now.duration_since(self.at) < self.lifetime.duration()
    }
}

/// Corrections to tandem's token estimates, learnt from the counts that the harness has reported.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Calibration {
    /// The tokens that each request takes besides the conversation, for instructions and tools.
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
        self.subtract_load(rewound);
    }

    /// Takes a copy off the counts that no request has held yet. It may have been a stub, so no more
    /// is taken off than was delivered.
    pub fn subtract_unsent(&mut self, original: &Header) {
        let tokens = original.tokens.min(self.delivered_tokens);
        self.tokens = self.tokens.saturating_sub(tokens);
        self.delivered_tokens -= tokens;
        self.new_turns = self.new_turns.saturating_sub(u64::from(original.opens_turn));
        self.new_stubs = 0;
        self.subtract_load(original);
    }

    fn subtract_load(&mut self, event: &Header) {
        self.load.bytes = self.load.bytes.saturating_sub(event.bytes);
        self.load.items = self.load.items.saturating_sub(1);
    }

    /// The harness has begun a turn of its own, so nothing before it is new to its model.
    pub fn begin_own_turn(&mut self) {
        self.new_turns = 0;
        self.new_stubs = 0;
        self.summarised_turns = None;
    }

    /// An empty context that keeps the model's name, window and calibration, since a rebuilt
    /// transcript may never report them again. The choice of a handover stays too.
    pub fn for_same_model(&self) -> Self {
        Self {
            model: self.model.clone(),
            window: self.window,
            calibration: self.calibration,
            chosen_handover: self.chosen_handover,
            ..Self::default()
        }
    }
}
