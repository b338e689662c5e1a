//! What a harness may offer beyond syncing and switching.
//!
//! Each capability is an optional field of the harness's [`Spec`](super::Spec), and a harness works
//! without it. A file here has one capability's trait, the types that the trait passes, and the code
//! that only its implementations need.

pub(super) mod adapter;
pub mod consulting;
pub(super) mod instructions;
pub(super) mod mcp_servers;
pub(super) mod opening;
mod prohibitions;
pub(super) mod setup;
pub(super) mod skills;
mod working_state;

pub use adapter::{
    Adapter, AdapterKind, AdapterLaunch, AdapterProgram, Choice, LookForStall,
    become_harness_if_wrapping,
};
pub use consulting::{Access, Caller, Consulting, OwnServer, ResultLimit};
pub use instructions::{Instructions, RuleFile, RuleKind, project_folders};
pub use mcp_servers::{McpConfig, McpServer, Setting, Transport};
pub use opening::Opening;
pub use prohibitions::{Denied, Enforcement, Paths, Prohibition, Prohibitions, Start};
pub use setup::{Inventory, Loan, Passage, Setup};
pub use skills::Skill;
pub use working_state::{
    Modes, Restriction, ShownTitle, StateRecord, Title, TitleSource, Titles, WorkingState,
};
