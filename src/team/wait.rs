//! Waits until workers have nothing left to do by themselves.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::harness::Activity;
use crate::installation::Installation;
use crate::run::CallContext;
use crate::session::control::Running;
use crate::store::Session;

pub const DEFAULT_TIMEOUT: u64 = 600;

#[derive(Default, Serialize)]
pub struct Waited {
    pub idle: Vec<String>,
    pub working: Vec<String>,
    pub needs_person: Vec<Stalled>,
    pub waited_seconds: f64,
    pub timed_out: bool,
}

#[derive(Serialize)]
pub struct Stalled {
    pub id: String,
    pub reason: Need,
}

#[derive(Clone, Copy, Serialize, derive_more::Display)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    #[display("it asks for a permission or an answer")]
    Permission,
    #[display("it is at a usage limit, or in an outage")]
    Limit,
    #[display("it takes no prompt; look for a dialog or a draft in its pane")]
    Input,
    #[display("its harness has exited")]
    Exit,
}

pub enum Progress {
    Idle,
    Working,
    Needs(Need),
}

/// What a worker is doing, and the starts of its unsent prompts.
pub fn progress(installation: &Installation, session: &Session) -> (Progress, Vec<String>) {
    let Some(running) = Running::of(installation, session) else {
        return (Progress::Needs(Need::Exit), Vec::new());
    };
    // A worker that does not answer is slow or suspended. If it has exited, the next poll shows so.
    let Some(state) = running.state_if_prompt() else { return (Progress::Working, Vec::new()) };
    let progress = match state.activity {
        Activity::Waiting => Progress::Needs(Need::Permission),
        _ if state.has_work => Progress::Working,
        Activity::Limited => Progress::Needs(Need::Limit),
        _ if !state.has_started || !state.unsent.is_empty() => Progress::Needs(Need::Input),
        _ => Progress::Idle,
    };
    (progress, state.unsent)
}

/// Waits until none of the workers is working, or with `any`, until one of them is not.
pub fn wait(
    installation: &Installation,
    sessions: &[Session],
    any: bool,
    timeout: Duration,
    context: CallContext,
) -> Result<Waited> {
    ensure!(!sessions.is_empty(), "name at least one worker");
    let start = Instant::now();
    let mut last_reported = 0;
    loop {
        let mut waited = Waited::default();
        for session in sessions {
            let id = session.id.clone();
            match progress(installation, session).0 {
                Progress::Idle => waited.idle.push(id),
                Progress::Working => waited.working.push(id),
                Progress::Needs(reason) => waited.needs_person.push(Stalled { id, reason }),
            }
        }
        let working = waited.working.len();
        let is_over = if any { working < sessions.len() } else { working == 0 };
        if is_over || start.elapsed() >= timeout {
            let waited_seconds = (start.elapsed().as_secs_f64() * 10.0).round() / 10.0;
            return Ok(Waited { waited_seconds, timed_out: !is_over, ..waited });
        }
        if working != last_reported {
            last_reported = working;
            (context.on_progress)(&format!("{working} of {} still working", sessions.len()));
        }
        context.pause()?;
    }
}
