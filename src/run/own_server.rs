//! Which of tandem's MCP tools a launch gets. `mcp.register = false` leaves it none.

use std::time::Duration;

use anyhow::Result;

use super::consult::{LONGEST_WAIT, tool_name};
use crate::harness::{Access, OwnServer, Program};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::environment::own_program;
use crate::programs;
use crate::store::Session;

/// A harness is told to wait this much longer for an MCP call than tandem does, so that the model gets
/// tandem's own explanation of a timeout.
const MARGIN: Duration = Duration::from_secs(120);

/// Gives the launch all the tools. If they would crowd the conversation out of a small window, it gets
/// only the one that fetches a stubbed result.
pub fn register(
    installation: &Installation,
    session: &Session,
    participant: Participant,
    program: &mut Program,
) {
    let model = programs::next_model(&installation.store, participant, session);
    let is_crowded = model.is_ok_and(|model| !model.has_room_for_own_tools());
    let server = if is_crowded {
        fetching_only(installation, session, participant)
    } else {
        with_all_tools(installation)
    };
    if let Some(server) = server
        && let Ok(consulting) = participant.consulting()
    {
        consulting.register(program, &server);
    }
}

/// Limits the launch to `access`, with only the tool that fetches a stubbed result. So a colleague
/// cannot ask anyone in turn.
pub fn confine(
    installation: &Installation,
    session: &Session,
    participant: Participant,
    program: &mut Program,
    access: Access,
) -> Result<()> {
    let server = fetching_only(installation, session, participant);
    participant.consulting()?.confine(program, access, server.as_ref())
}

/// Whether a headless launch of the participant gets the tool that fetches a stubbed result.
pub fn can_fetch(
    installation: &Installation,
    session: &Session,
    participant: Participant,
) -> Result<bool> {
    let Ok(consulting) = participant.consulting() else { return Ok(false) };
    let program = programs::for_session(installation, participant, session)?;
    Ok(fetching_only(installation, session, participant).is_some()
        && !consulting.withholds_fetch_tool(&program))
}

fn with_all_tools(installation: &Installation) -> Option<OwnServer> {
    let settings = &installation.config.mcp;
    if !settings.is_registered {
        return None;
    }
    Some(OwnServer {
        program: own_program()?,
        args: vec!["mcp".to_owned()],
        only_fetches: false,
        timeout: settings.timeout.max(LONGEST_WAIT) + MARGIN,
        is_approved: settings.is_approved,
        confined_tools: installation.store.participants.iter().copied().map(tool_name).collect(),
    })
}

fn fetching_only(
    installation: &Installation,
    session: &Session,
    participant: Participant,
) -> Option<OwnServer> {
    let model = programs::next_model(&installation.store, participant, session);
    if model.is_ok_and(|model| !model.has_room_for_fetch_tool()) {
        return None;
    }
    let mut server = with_all_tools(installation)?;
    server.args.push("--only-fetch".to_owned());
    server.only_fetches = true;
    server.is_approved = false;
    server.confined_tools.clear();
    Some(server)
}
