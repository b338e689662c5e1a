//! Gives every harness what the user has set up for one: instructions, skills and MCP servers.

mod block;
mod commands;
mod instructions;
mod loans;
mod masking;
mod mcp;
mod memory;
mod passages;
pub mod prohibitions;

use crate::access::Roster;
use crate::harness::{Program, Skill};
use crate::participant::Participant;
use crate::store::Session;
use crate::sync::Engine;
pub use loans::{Share, compare, erase_loans};
pub use mcp::{McpPlan, Skipped, apply_mcp, plan_mcp};
pub use memory::{keep_in_step, share_memory};

/// Lends one launch the instructions, memory and skills that the user has set up for the other
/// participants. Call it once the program has all of the user's arguments. Returns warnings.
pub fn supply(
    engine: &Engine,
    session: &Session,
    participant: Participant,
    program: &mut Program,
) -> Vec<String> {
    supply_with(engine, session, participant, program, &[])
}

/// Like [`supply`], for an interactive launch, which also gets tandem's own slash commands.
pub fn supply_interface(
    engine: &Engine,
    session: &Session,
    participant: Participant,
    program: &mut Program,
) -> Vec<String> {
    let takes_commands = engine.config().mcp.is_registered
        && engine.config().shares_setup
        && participant.spec().setup.is_some_and(|it| it.makes_commands());
    let commands = if takes_commands { commands::all() } else { Vec::new() };
    supply_with(engine, session, participant, program, &commands)
}

fn supply_with(
    engine: &Engine,
    session: &Session,
    participant: Participant,
    program: &mut Program,
    commands: &[Skill],
) -> Vec<String> {
    let mut all = Roster::of(&engine.installation, session).unwrap_or_default().participants();
    if !all.contains(&participant) {
        all.push(participant);
    }
    loans::lend(engine, &all, participant, program, commands)
}
