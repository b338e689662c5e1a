//! Who may see what.
//!
//! - [`Gate`] is the one way in which what a participant has said gets out.
//! - [`Audience`] says for whom.
//! - [`rules`] are the user's `[projects]`, and [`Roster`] is who takes part under them.
//! - [`scope`] says whose words a conversation holds, and `reach` finds those that it has read from outside.

mod audience;
mod gate;
mod reach;
mod roster;
pub mod rules;
pub mod scope;

pub use audience::{Audience, PARTICIPANT};
pub use gate::{Delivered, Gate, for_tandem};
pub use roster::Roster;
