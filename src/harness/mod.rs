//! The agent CLIs. Nothing outside this module knows a native format or matches on a name.
//!
//! Each harness has a folder. Three more hold what the harnesses have in common:
//!
//! - [`contract`]: what every harness must implement, and what the engine sees of one.
//! - [`capabilities`]: what a harness may offer beyond syncing and switching.
//! - [`toolkit`]: code that the harnesses' implementations share.
//!
//! The contents of those three are imported from here, as in `harness::Native` and `harness::calls`.

mod capabilities;
mod contract;
mod toolkit;

mod claude;
mod codex;
mod copilot;
mod opencode;
mod pi;

// For the rest of tandem.
pub use capabilities::*;
pub use contract::*;
pub use toolkit::jsonl::Line;
pub use toolkit::markdown;
pub use toolkit::users_words::may_hold_users_words;
pub use toolkit::wording::{command_of_user, is_background_report};

// Only for the harnesses.
use crate::platform::{entries, processes};
use toolkit::{MOVED, native_time};
use toolkit::{
    alternation, apply_patch, calls, dated_notes, editable, editor_servers, jsonl, lent_state,
    options, provider_error, wording,
};

pub type HarnessRef = &'static dyn Harness;

/// Every harness, in the default switching order.
pub static ALL: [HarnessRef; 5] =
    [&claude::Claude, &codex::Codex, &opencode::Opencode, &copilot::Copilot, &pi::Pi];

/// tandem's hidden command that runs [`Spec::drive`].
pub const DRIVE: &str = "__drive";
/// The exit code of [`DRIVE`] when its stdout holds a [`Failure`], as JSON.
pub const DRIVE_FAILED: u8 = 75;

/// Finds a harness by its name, or by its [`Spec::tag`].
pub fn by_name(name: &str) -> Option<HarnessRef> {
    ALL.into_iter().find(|harness| harness.name() == name || harness.spec().tag == name)
}

pub fn names() -> Vec<&'static str> {
    ALL.iter().map(|harness| harness.name()).collect()
}
