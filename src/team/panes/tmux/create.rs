//! Makes a pane, marks it and moves it into place in one call, so no listing sees it unmarked.
//!
//! A command cannot use the id that an earlier one printed, and `split-window` gives no other
//! handle on its pane but the focus. So every pane starts as a window with a unique name.

use anyhow::{Context, Result, bail, ensure};

use super::script::Script;
use super::server::{SERVER_IS_GONE, Server};
use super::snapshot::{Listing, Row, Snapshot};
use crate::problem::Problem;
use crate::team::panes::call::failed_with;
use crate::team::panes::pane::{self, EncodedMarker, NO_CALLER_TO_SPLIT, PANE_IS_GONE};
use crate::team::panes::{Created, NewPane, Pane, Placement};

/// The tmux session for the windows of a caller who has no pane on the server.
const SESSION: &str = "tandem";
/// That session's size until someone attaches. tmux's own 80 by 24 has no room for splits.
const DETACHED_SIZE: [&str; 4] = ["-x", "200", "-y", "50"];
const ATTEMPTS: usize = 3;
const NO_ROOM: &str =
    "the pane is too small to split; enlarge the terminal, close a pane, or use a window";

pub fn create(
    server: &Server,
    may_start: bool,
    new: &NewPane,
    placement: Placement,
) -> Result<Created> {
    new.check()?;
    // Another tandem may make or end the tmux session between an attempt's snapshot and its script.
    let is_overtaken = |error: &anyhow::Error| {
        failed_with(error, &["duplicate session", "can't find session"])
            || failed_with(error, SERVER_IS_GONE)
    };
    for _ in 1..ATTEMPTS {
        match attempt(server, may_start, new, placement) {
            Err(error) if is_overtaken(&error) => {}
            outcome => return outcome,
        }
    }
    attempt(server, may_start, new, placement)
}

fn attempt(
    server: &Server,
    may_start: bool,
    new: &NewPane,
    placement: Placement,
) -> Result<Created> {
    let snapshot = server.snapshot()?;
    let neighbour = neighbour(snapshot.as_ref(), placement)?;
    let started_server = snapshot.is_none();
    ensure!(
        may_start || !started_server,
        Problem::missing(format!("no tmux server is running at {}", server.socket.display()))
            .advise(
                "start one, or let tandem do it with --start-server, or with `start_server = \
             true` under [team] in config.toml"
            )
    );
    let session_row = neighbour.or_else(|| {
        let snapshot = snapshot.as_ref()?;
        snapshot.caller().or_else(|| snapshot.rows.iter().find(|row| row.session.name == SESSION))
    });
    let window = NewWindow::new(session_row.map(|row| row.session.id.as_str()));
    let script = window.mark(window.open(new), new);
    let listing = Listing::new();
    let script = listing.after(window.place(script, new, neighbour.map(|row| &row.pane)));
    let printed = if started_server { server.start_and_run(&script) } else { server.run(&script) };
    let printed = printed.map_err(|error| window.abandon(server, error))?;
    let (heading, rows) = listing.read(&printed)?;
    // The new pane's id is one line of the heading, to which the user's tmux hooks may add others.
    let row = rows.into_iter().find(|row| heading.lines().any(|line| line == row.pane.id));
    let row = row.with_context(|| {
        Problem::failed("the new pane closed at once").advise("see whether its program can run")
    })?;
    Ok(Created { pane: row.pane, started_server })
}

/// The pane to split, if any.
fn neighbour<'a>(snapshot: Option<&'a Snapshot>, placement: Placement) -> Result<Option<&'a Row>> {
    let row = match placement {
        Placement::Window => return Ok(None),
        Placement::BesideCaller => {
            snapshot.and_then(Snapshot::caller).context(NO_CALLER_TO_SPLIT)?
        }
        Placement::Beside(pane) => {
            snapshot.and_then(|now| now.row_of(pane)).context(PANE_IS_GONE)?
        }
    };
    // A split needs room for two halves and a border. tmux would refuse only after it had started
    // the program.
    let room = if row.pane.is_wide() { row.pane.columns } else { row.pane.rows };
    if room < 3 {
        bail!(NO_ROOM);
    }
    Ok(Some(row))
}

struct NewWindow<'a> {
    /// `None` if [`SESSION`] has yet to be made.
    session_id: Option<&'a str>,
    name: String,
    target: String,
}

impl<'a> NewWindow<'a> {
    fn new(session_id: Option<&'a str>) -> Self {
        let name = format!("tandem-{}", uuid::Uuid::new_v4().simple());
        let session = session_id.map_or_else(|| format!("={SESSION}"), str::to_owned);
        Self { session_id, target: format!("{session}:={name}"), name }
    }

    fn open(&self, new: &NewPane) -> Script {
        let script = match self.session_id {
            Some(id) => Script::of(&["new-window", "-t", &format!("{id}:")]),
            None => Script::of(&["new-session", "-s", SESSION]).with(DETACHED_SIZE),
        };
        // tmux hands a command of one word to a shell, so such a command is run through `nice`.
        // `env` would take a path that holds `=` for a variable.
        let runner: &[&str] = if new.argv.len() == 1 { &["nice", "-n", "0", "--"] } else { &[] };
        script
            .with(["-d", "-P", "-F", "#{pane_id}", "-n", &self.name, "-c"])
            .with_unexpanded(&new.folder)
            .with(["--"])
            .with(runner)
            .with(&new.argv)
    }

    fn mark(&self, script: Script, new: &NewPane) -> Script {
        let EncodedMarker { session, project } = new.marker.encoded();
        let options = [
            ("@tandem_session", session.as_str()),
            ("@tandem_project", &project),
            ("@tandem_title", &pane::encode(new.title.as_bytes())),
            // Whatever the user's settings, the pane ends with its program and keeps its keys.
            ("remain-on-exit", "off"),
            ("synchronize-panes", "off"),
        ];
        let set = |script: Script, (name, value)| {
            script.then(&["set-option", "-p", "-t", &self.target, name, value])
        };
        options
            .into_iter()
            .fold(script, set)
            .then(&["select-pane", "-t", &self.target, "-T"])
            .with_unexpanded(new.title_on_one_line())
    }

    fn place(&self, script: Script, new: &NewPane, neighbour: Option<&Pane>) -> Script {
        match neighbour {
            Some(pane) => {
                let direction = if pane.is_wide() { "-h" } else { "-v" };
                script.then(&["join-pane", "-d", direction, "-s", &self.target, "-t", &pane.id])
            }
            None => script
                .then(&["rename-window", "-t", &self.target, "--"])
                .with_unexpanded(new.title_on_one_line()),
        }
    }

    /// Removes what a failed call left, and explains the failure.
    fn abandon(&self, server: &Server, error: anyhow::Error) -> anyhow::Error {
        // The window usually does not exist, so a failure to remove it is ignored.
        let _ = server.run(&Script::of(&["kill-window", "-t", &self.target]));
        if failed_with(&error, &["too small", "no space"]) {
            error.context(NO_ROOM)
        } else if failed_with(&error, &["command too long", "failed to send command"]) {
            let too_long = Problem::invalid("tmux takes about 14 kB of arguments");
            error.context(too_long.advise("send long text to the pane instead"))
        } else {
            error
        }
    }
}
