//! Gives every harness what the user has set up for one: instructions, skills and MCP servers.

mod block;
mod instructions;
mod loans;
mod masking;
mod mcp;
mod memory;

use crate::harness::Program;
use crate::host::Host;
use crate::participant::Participant;
pub use loans::{Share, compare};
pub use mcp::{McpPlan, Skipped, apply_mcp, plan_mcp};
pub use memory::{keep_in_step, share_memory};

/// Gives one launch what was written for the other harnesses. Call it once the program has all of
/// the user's arguments. Returns warnings.
pub fn supply(host: &Host, participant: Participant, program: &mut Program) -> Vec<String> {
    let (warnings, masked) = instructions::lend(host, participant, program);
    [warnings, loans::lend(host, participant, program, masked)].concat()
}
