//! Runs Claude Code, Codex CLI and other coding agents as one session.
//!
//! The library exists so that a program can run tandem with its own [`Converter`], which sees
//! every [`Event`] on its way into a native session:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     tandem::run(tandem::DefaultConverter)
//! }
//! ```
//!
//! `examples/redact.rs` is a complete one.

// The layers, from the top down. Each uses only those below it.

// Front ends: parse, call, print.
mod acp;
mod cli;
mod mcp;

// Use cases.
mod doctor;
mod query;
mod run;
mod sandbox;
mod session;
mod setup;
mod team;

// The engine.
mod checkpoint;
mod sync;

// What is stored, who takes part, and who may see what.
mod access;
mod adapters;
mod convert;
mod installation;
mod participant;
mod programs;
mod store;

// The edges: native formats, and the terminal.
mod harness;
mod terminal;

// The base.
mod config;
mod conversation;
mod diagnostics;
mod platform;
mod problem;

pub use conversation::{Event, Hunk, Image, Message, Outcome, PlanStep, StepStatus, Tool, ToolUse};
pub use convert::{Converter, DefaultConverter, Route};

/// Runs the `tandem` command line on this process's arguments.
///
/// Call it first thing in `main`: tandem starts its own executable again to supervise a harness.
pub fn run(converter: impl Converter + 'static) -> std::process::ExitCode {
    cli::main(std::sync::Arc::new(converter))
}
