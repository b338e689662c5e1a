//! What other commands ask of a tandem that is running a harness.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::control::{Blocker, PendingSwitch, Request, Running};
use crate::access::PARTICIPANT;
use crate::config::Handover;
use crate::harness::HarnessRef;
use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::session::Client;
use crate::store::Session;

const POLL: Duration = Duration::from_millis(50);
/// A turn that has only just ended, or an Enter that began none, holds a switch up this long.
const SHORT_WAIT: Duration = Duration::from_millis(2500);

pub struct RemoteSwitch {
    pub to: String,
    /// What the switch still waits for; `None` if it has happened.
    pub waits_for: Option<Blocker>,
    pub warning: Option<String>,
    /// Why the switch has passed over the next harness.
    pub skipped: Option<String>,
}

/// Has the tandem that runs the session switch as if by its key; `None` if there is none.
///
/// This does not wait for a turn's end, since an agent may have run this very command in that turn.
pub fn switch_running(
    client: &Client,
    session: &Session,
    to: Option<Participant>,
    handover: Option<Handover>,
    builds: bool,
) -> Result<Option<RemoteSwitch>> {
    let Some(running) = Running::of(client.installation(), session) else { return Ok(None) };
    // The running tandem cannot tell an agent's request from the user's, and an agent may invite nobody.
    if let Some(to) = to {
        super::roster::ensure_is_candidate(client, Some(session), to)?;
    }
    let to = to.map(|to| to.to_string());
    let request = if builds {
        Request::Build { to, asker: std::process::id(), handover }
    } else {
        Request::Switch { to, handover }
    };
    let mut state = running.ask(&request)?;
    let wanted = state.switch.as_ref().map_or(&state.participant, |switch| &switch.to).clone();
    let from = state.participant.clone();
    let start = Instant::now();
    loop {
        match (state.switch, state.refusal) {
            (None, why) if state.participant == wanted || state.participant != from => {
                let skipped = if state.participant == wanted { None } else { why };
                return Ok(Some(RemoteSwitch {
                    to: state.participant,
                    waits_for: None,
                    warning: None,
                    skipped,
                }));
            }
            (None, why) => bail!(why.unwrap_or_else(|| "the switch was cancelled".to_owned())),
            (Some(PendingSwitch { to, waits_for: waits_for @ Some(_), warning }), _)
                if warning.is_some()
                    || state.activity.is_at_work()
                    || start.elapsed() > SHORT_WAIT =>
            {
                return Ok(Some(RemoteSwitch { to, waits_for, warning, skipped: None }));
            }
            _ => std::thread::sleep(POLL),
        }
        state = running.ask(&Request::State)?;
    }
}

/// Has an editor give up the session if it is idle there. `own_socket` is the caller's, if it has one.
pub fn ask_to_let_go(installation: &Installation, session: &Session, own_socket: &str) {
    if let Some(running) = Running::editor_of(installation, session)
        && running.socket() != own_socket
    {
        // If it stays, the caller finds the session held, and says so.
        let _ = running.ask(&Request::LetGo);
    }
}

/// Tells the tandem that has the session's harness open, if any, that a turn now waits for that harness.
pub fn announce_turn(installation: &Installation, session: &Session) {
    if let Some(running) = Running::of(installation, session) {
        // Without this word, that tandem finds the turn some seconds later.
        let _ = running.tell(&Request::News);
    }
}

/// Passes on what a harness gave to its reporter. The harness must not notice a failure.
pub fn forward_status_report(env: &Environment, harness: HarnessRef, input: &[u8]) {
    let report = harness.spec().status_report.and_then(|read| read(input));
    let participant =
        env.get(PARTICIPANT).map_or(harness.to_string(), |it| it.display().to_string());
    if let Some((running, report)) = Running::inherited(env).zip(report) {
        let _ = running.tell(&Request::Report { participant, report });
    }
}
