//! What differs in opencode 2: other tables in the same database, other tools, and another server.

mod decode;
pub mod drive;
mod encode;
pub mod events;
pub mod failure;
pub mod launch;
pub mod permissions;
mod reader;
pub mod rows;
pub mod sessions;
#[cfg(test)]
pub mod simulator;
mod tools;
mod transcript;

pub use transcript::SessionRows;

pub fn is_version(version: Option<&semver::Version>) -> bool {
    version.is_some_and(|version| version.major >= 2)
}
