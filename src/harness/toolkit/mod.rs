//! Code that the harnesses' implementations share.
//!
//! Code belongs here once two harnesses need it: reading JSON lines, judging a provider's error,
//! editing a command line. No harness has to use any of it, and the engine sees only the few items
//! that [`super`] exports.

pub mod alternation;
pub mod apply_patch;
pub mod calls;
pub mod dated_notes;
pub mod editable;
pub mod editor_servers;
pub mod jsonl;
pub mod lent_state;
pub mod markdown;
pub mod options;
pub mod provider_error;
pub mod users_words;
pub mod wording;

use jiff::Timestamp;

/// Why a harness that ties a native session to its folder needs a new one.
pub const MOVED: &str = "the conversation has moved to another folder";

/// The form of time that Claude and Codex write.
pub fn native_time(at: Timestamp) -> String {
    format!("{at:.3}")
}
