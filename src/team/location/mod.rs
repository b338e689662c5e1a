//! Where the caller is, and what is around it. Nothing here starts a server.

mod caller;
mod lists;

pub use caller::{Location, locate};
pub use lists::{Detail, Item, Kind, Query, Scope, list};
