//! A server's sessions, windows and panes at one moment.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::script::Script;
use crate::team::panes::pane::{self, Marker, Pane};
use crate::team::panes::table::Separator;

/// What `$TMUX` and `$TMUX_PANE` say. It was true when the pane was made, and may no longer be.
pub struct Claim {
    pub socket: PathBuf,
    pub server_pid: u32,
    pub session_id: String,
    pub pane_id: Option<String>,
}

pub struct Snapshot {
    pub pid: u32,
    /// In tmux's order. A window that several sessions share is there for each.
    pub rows: Vec<Row>,
}

/// A pane, and where it is.
#[derive(Clone)]
pub struct Row {
    pub session: Session,
    pub window: Window,
    pub pane: Pane,
    pub process: Process,
}

#[derive(Clone, Serialize)]
pub struct Session {
    pub id: String,
    pub name: String,
    pub windows: u32,
    pub is_attached: bool,
    pub created_at: Option<Timestamp>,
}

#[derive(Clone, Serialize)]
pub struct Window {
    pub id: String,
    pub session_id: String,
    pub name: String,
    pub index: u32,
    pub panes: u32,
    pub is_active: bool,
    pub columns: u32,
    pub rows: u32,
}

/// What runs in a pane.
#[derive(Clone)]
pub struct Process {
    pub pid: u32,
    pub command: String,
    pub cwd: String,
    pub has_exited: bool,
}

impl Snapshot {
    pub(super) fn new(pid: u32, mut rows: Vec<Row>, claim: Option<Claim>) -> Self {
        // Another pid means a new server, where the same id is someone else's pane.
        if let Some(claim) = claim.filter(|claim| claim.server_pid == pid) {
            let places = rows.iter_mut().filter(|row| Some(&row.pane.id) == claim.pane_id.as_ref());
            // The pane may have moved to another session, or be in several.
            if let Some(row) = places.min_by_key(|row| row.session.id != claim.session_id) {
                row.pane.is_caller = true;
            }
        }
        Self { pid, rows }
    }

    pub fn caller(&self) -> Option<&Row> {
        self.rows.iter().find(|row| row.pane.is_caller)
    }

    /// A pane from an earlier listing, unless it has gone or its id is now another's.
    pub(super) fn row_of(&self, pane: &Pane) -> Option<&Row> {
        self.rows.iter().find(|row| row.pane.id == pane.id && row.pane.marker == pane.marker)
    }
}

/// Asks for every pane, and reads the answer.
pub(super) struct Listing(Separator);

const FIELDS: &str = "session_id session_name session_windows session_attached session_created \
    window_id window_name window_index window_panes window_active window_width window_height \
    pane_id pane_title pane_width pane_height pane_pid pane_current_command pane_current_path \
    pane_dead @tandem_title @tandem_session @tandem_project";

impl Listing {
    pub fn new() -> Self {
        Self(Separator::new())
    }

    pub fn after(&self, script: Script) -> Script {
        let formats: Vec<_> = FIELDS.split(' ').map(|name| format!("#{{{name}}}")).collect();
        script.then(&["list-panes", "-a", "-F", &self.0.row(&formats)])
    }

    /// What the commands before the listing printed, and the rows.
    pub fn read<'a>(&self, printed: &'a str) -> Result<(&'a str, Vec<Row>)> {
        let (heading, rows) = self.0.split(printed)?;
        Ok((heading, rows.into_iter().map(row).collect()))
    }
}

fn row(values: [&str; 23]) -> Row {
    let values: HashMap<&str, &str> = FIELDS.split(' ').zip(values).collect();
    let text = |name| values[name].to_owned();
    let number = |name| values[name].parse().unwrap_or(0);
    let created = values["session_created"].parse().ok();
    Row {
        session: Session {
            id: text("session_id"),
            name: text("session_name"),
            windows: number("session_windows"),
            is_attached: number("session_attached") > 0,
            created_at: created.and_then(|second| Timestamp::from_second(second).ok()),
        },
        window: Window {
            id: text("window_id"),
            session_id: text("session_id"),
            name: text("window_name"),
            index: number("window_index"),
            panes: number("window_panes"),
            is_active: number("window_active") > 0,
            columns: number("window_width"),
            rows: number("window_height"),
        },
        pane: Pane {
            id: text("pane_id"),
            title: pane::title(values["@tandem_title"], values["pane_title"]),
            window_id: text("window_id"),
            columns: number("pane_width"),
            rows: number("pane_height"),
            marker: Marker::decode(values["@tandem_session"], values["@tandem_project"]),
            is_caller: false,
        },
        process: Process {
            pid: number("pane_pid"),
            command: text("pane_current_command"),
            cwd: text("pane_current_path"),
            has_exited: number("pane_dead") > 0,
        },
    }
}
