//! Gives every harness what the user has set up for one: instructions and MCP servers.

mod block;
mod instructions;
mod masking;
mod mcp;
mod memory;

pub use instructions::supply_instructions;
pub use mcp::{McpPlan, Skipped, apply_mcp, plan_mcp};
pub use memory::{keep_in_step, share_memory};
