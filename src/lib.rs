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

mod access;
mod checkpoint;
mod cli;
mod config;
mod conversation;
mod convert;
mod diagnostics;
mod doctor;
mod harness;
mod installation;
mod mcp;
mod participant;
mod platform;
mod problem;
mod programs;
mod query;
mod run;
mod sandbox;
mod session;
mod setup;
mod store;
mod sync;
mod team;
mod terminal;

pub use conversation::{Event, Hunk, Image, Message, Outcome, PlanStep, StepStatus, Tool, ToolUse};
pub use convert::{Converter, DefaultConverter, Route};

/// Runs the `tandem` command line on this process's arguments.
///
/// Call it first thing in `main`: tandem starts its own executable again to supervise a harness.
pub fn run(converter: impl Converter + 'static) -> std::process::ExitCode {
    cli::main(std::sync::Arc::new(converter))
}
