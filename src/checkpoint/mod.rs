//! A folder's files as they were, in a git repository of tandem's own.

mod capture;
mod expiry;
mod manifest;
mod repository;
mod restore;
mod scan;

pub use capture::Capture;
pub use expiry::{erase, expire};
pub use repository::{Changes, Repository};
pub use restore::Plan;
pub use scan::TooLarge;
