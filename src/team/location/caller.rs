//! Checks what the environment says about the caller against what the terminal program knows.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use crate::config::{BackendKind, TeamConfig};
use crate::platform::environment::Environment;
use crate::team::panes::Pane;
use crate::team::panes::iterm2::{self, Iterm2};
use crate::team::panes::tmux::{Claim, Row, Server};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Inside,
    /// In no pane of tmux or iTerm2.
    Outside,
    /// The caller's server has gone.
    Dead,
    /// The caller's pane has gone, or its id is now another's.
    Stale,
    /// In a live pane, but not on the selected server.
    OtherServer,
}

#[derive(Serialize)]
pub struct Location {
    pub status: Status,
    /// The status in words.
    pub explanation: &'static str,
    pub backend: Option<BackendKind>,
    /// The socket of the caller's own tmux server.
    pub server: Option<PathBuf>,
    /// The socket that lists and new panes use.
    pub selected_server: PathBuf,
    pub tmux_session: Option<Named>,
    pub window: Option<Named>,
    pub pane: Option<Pane>,
    pub tandem_session: Option<String>,
}

#[derive(Serialize)]
pub struct Named {
    pub id: String,
    pub name: Option<String>,
}

/// `server` is the explicit tmux server, if there is one.
pub fn locate(env: &Environment, config: &TeamConfig, server: Option<&str>) -> Result<Location> {
    let mut found = Location {
        status: Status::Outside,
        explanation: "this is not running in a pane of tmux or iTerm2",
        backend: None,
        server: None,
        selected_server: Server::select(env, config, server)?.socket,
        tmux_session: None,
        window: None,
        pane: None,
        tandem_session: None,
    };
    // tmux inside iTerm2 inherits iTerm2's variables.
    if env.get("TMUX").is_some() {
        (found.status, found.explanation) = found.look_in_tmux(env)?;
    } else if iterm2::caller_id(env).is_some() {
        (found.status, found.explanation) = found.look_in_iterm2(env)?;
    }
    let marked = || Some(found.pane.as_ref()?.marker.as_ref()?.session.clone());
    found.tandem_session =
        env.get("TANDEM_SESSION").map(|id| id.to_string_lossy().into_owned()).or_else(marked);
    Ok(found)
}

impl Location {
    fn look_in_tmux(&mut self, env: &Environment) -> Result<(Status, &'static str)> {
        let Some(claim) = Claim::of(env).filter(|claim| claim.pane_id.is_some()) else {
            return Ok((Status::Outside, "$TMUX and $TMUX_PANE do not name a pane"));
        };
        self.backend = Some(BackendKind::Tmux);
        self.server = Some(claim.socket.clone());
        let Some(snapshot) = Server::at(env, &claim.socket).snapshot()? else {
            return Ok((Status::Dead, "the tmux server that this started in has ended"));
        };
        if snapshot.pid != claim.server_pid {
            return Ok((Status::Stale, "the tmux server was restarted after this started in it"));
        }
        let Some(Row { session, window, pane, .. }) = snapshot.caller().cloned() else {
            return Ok((Status::Stale, "the tmux pane that this started in has closed"));
        };
        self.tmux_session = Some(Named { id: session.id, name: Some(session.name) });
        self.window = Some(Named { id: window.id, name: Some(window.name) });
        self.pane = Some(pane);
        Ok(if claim.socket == self.selected_server {
            (Status::Inside, "this is running in a tmux pane")
        } else {
            (Status::OtherServer, "this is running on another tmux server than the selected one")
        })
    }

    fn look_in_iterm2(&mut self, env: &Environment) -> Result<(Status, &'static str)> {
        // The variable can travel to a machine that has no iTerm2.
        if env.find_program("osascript").is_none() {
            return Ok((Status::Outside, "$ITERM_SESSION_ID is set, but osascript is not on PATH"));
        }
        self.backend = Some(BackendKind::Iterm2);
        let Some(panes) = Iterm2::new(env).panes()? else {
            return Ok((Status::Dead, "the iTerm2 that this started in has quit"));
        };
        let Some(pane) = panes.into_iter().find(|pane| pane.is_caller) else {
            return Ok((Status::Stale, "the iTerm2 pane that this started in has closed"));
        };
        self.window = Some(Named { id: pane.window_id.clone(), name: None });
        self.pane = Some(pane);
        Ok((Status::Inside, "this is running in an iTerm2 pane"))
    }
}
