//! A server's sessions, windows and panes at one moment.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;

use super::script::Script;
use crate::panes::pane::{self, Marker, Pane};
use crate::panes::table::Separator;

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

#[derive(Clone)]
pub struct Session {
    pub id: String,
    pub name: String,
    pub windows: u32,
    pub is_attached: bool,
    pub created_at: Option<Timestamp>,
}

#[derive(Clone)]
pub struct Window {
    pub id: String,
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

const FIELDS: [&str; 23] = [
    "#{session_id}",
    "#{session_name}",
    "#{session_windows}",
    "#{session_attached}",
    "#{session_created}",
    "#{window_id}",
    "#{window_name}",
    "#{window_index}",
    "#{window_panes}",
    "#{window_active}",
    "#{window_width}",
    "#{window_height}",
    "#{pane_id}",
    "#{@tandem_title}",
    "#{pane_title}",
    "#{pane_width}",
    "#{pane_height}",
    "#{@tandem_session}",
    "#{@tandem_project}",
    "#{pane_pid}",
    "#{pane_current_command}",
    "#{pane_current_path}",
    "#{pane_dead}",
];

impl Listing {
    pub fn new() -> Self {
        Self(Separator::new())
    }

    pub fn after(&self, script: Script) -> Script {
        script.then(&["list-panes", "-a", "-F", &self.0.row(&FIELDS)])
    }

    /// What the commands before the listing printed, and the rows.
    pub fn read<'a>(&self, printed: &'a str) -> Result<(&'a str, Vec<Row>)> {
        let (heading, rows) = self.0.split(printed)?;
        Ok((heading, rows.into_iter().map(row).collect()))
    }
}

fn row(values: [&str; FIELDS.len()]) -> Row {
    let number = |value: &str| value.parse::<u32>().unwrap_or(0);
    let [id, name, windows, clients, created, values @ ..] = values;
    let session = Session {
        id: id.to_owned(),
        name: name.to_owned(),
        windows: number(windows),
        is_attached: number(clients) > 0,
        created_at: created.parse().ok().and_then(|second| Timestamp::from_second(second).ok()),
    };
    let [id, name, index, panes, active, columns, rows, values @ ..] = values;
    let window = Window {
        id: id.to_owned(),
        name: name.to_owned(),
        index: number(index),
        panes: number(panes),
        is_active: active == "1",
        columns: number(columns),
        rows: number(rows),
    };
    let [id, given_title, shown_title, columns, rows, tandem_session, project, values @ ..] =
        values;
    let pane = Pane {
        id: id.to_owned(),
        title: pane::title(given_title, shown_title),
        window_id: window.id.clone(),
        columns: number(columns),
        rows: number(rows),
        marker: Marker::decode(tandem_session, project),
        is_caller: false,
    };
    let [pid, command, cwd, dead] = values;
    let process = Process {
        pid: number(pid),
        command: command.to_owned(),
        cwd: cwd.to_owned(),
        has_exited: dead == "1",
    };
    Row { session, window, pane, process }
}
