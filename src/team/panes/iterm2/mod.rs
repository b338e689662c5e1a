//! iTerm2, through its AppleScript interface. The script is fixed, and values are its arguments.

mod launcher;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::call::call;
use super::input::check_pasteable;
use super::pane::{self, EncodedMarker, NO_CALLER_TO_SPLIT, PANE_IS_GONE};
use super::table::Separator;
use super::{Address, Backend, Created, Key, Layout, Marker, NewPane, Pane, Placement};
use crate::platform::environment::Environment;
use crate::problem::Problem;
pub use launcher::launch_if_asked;

const SCRIPT: &str = include_str!("script.applescript");
/// The first call waits while macOS asks the user for permission.
const TIME_LIMIT: Duration = Duration::from_secs(60);
const PERMISSION: &str = "see System Settings > Privacy & Security > Automation";

/// The pane that `$ITERM_SESSION_ID` names, as in `w0t1p0:ID`.
pub fn caller_id(env: &Environment) -> Option<&str> {
    Some(env.get("ITERM_SESSION_ID")?.to_str()?.split_once(':')?.1)
}

pub struct Iterm2 {
    env: Environment,
}

enum Answer {
    NotRunning,
    NoSuchPane,
    Done(String),
}

impl Answer {
    fn result(self) -> Result<String> {
        match self {
            Self::NotRunning => bail!(Problem::missing("iTerm2 is not running").advise("open it")),
            Self::NoSuchPane => bail!(PANE_IS_GONE),
            Self::Done(result) => Ok(result),
        }
    }
}

impl Iterm2 {
    pub fn new(env: &Environment) -> Self {
        Self { env: env.clone() }
    }

    /// Every pane, or `None` if iTerm2 is not running.
    pub fn panes(&self) -> Result<Option<Vec<Pane>>> {
        let separator = Separator::new();
        let Answer::Done(listing) = self.ask(&["list", separator.as_str()])? else {
            return Ok(None);
        };
        let pane = |values: [&str; 8]| {
            let [id, window_id, shown_title, columns, rows, given_title, session, project] = values;
            Pane {
                id: id.to_owned(),
                title: pane::title(given_title, shown_title),
                window_id: window_id.to_owned(),
                columns: columns.parse().unwrap_or(0),
                rows: rows.parse().unwrap_or(0),
                marker: Marker::decode(session, project),
                is_caller: caller_id(&self.env) == Some(id),
            }
        };
        Ok(Some(separator.split(&listing)?.1.into_iter().map(pane).collect()))
    }

    fn ask(&self, args: &[&str]) -> Result<Answer> {
        let osascript = self.env.find_program("osascript").with_context(|| {
            Problem::missing("osascript is not on PATH, and iTerm2 needs macOS")
                .advise("set `backend = \"tmux\"` under [team] in config.toml")
        })?;
        let mut command = self.env.command(osascript);
        // osascript's options end at the `-`, so a value may start with a dash.
        command.arg("-").args(args);
        let printed =
            call(command, SCRIPT, TIME_LIMIT, PERMISSION).context("cannot control iTerm2")?;
        match printed.strip_suffix('\n').unwrap_or(&printed) {
            "stopped" => Ok(Answer::NotRunning),
            "missing" => Ok(Answer::NoSuchPane),
            other => match other.strip_prefix("ok") {
                Some(result) => Ok(Answer::Done(result.to_owned())),
                None => bail!(
                    Problem::failed(format!("iTerm2 answered {other:?}"))
                        .advise("update it, or use tmux")
                ),
            },
        }
    }

    fn write(&self, pane: &Pane, bytes: &str) -> Result<()> {
        self.ask(&["write", &pane.id, bytes])?.result().map(drop)
    }
}

impl Backend for Iterm2 {
    fn address(&self) -> Address {
        Address::Iterm2
    }

    fn create(&self, new: &NewPane, placement: Placement) -> Result<Created> {
        new.check()?;
        let split = |pane: &Pane| {
            (if pane.is_wide() { "split-right" } else { "split-below" }, pane.id.clone())
        };
        let (action, neighbour) = match placement {
            Placement::Window => ("window", caller_id(&self.env).unwrap_or_default().to_owned()),
            Placement::Beside(pane) => split(pane),
            Placement::BesideCaller => {
                split(self.list()?.iter().find(|pane| pane.is_caller).context(NO_CALLER_TO_SPLIT)?)
            }
        };
        let tandem = std::env::current_exe().context("cannot find tandem's own executable")?;
        let command = launcher::command_line(&tandem, new)?;
        // iTerm2 evaluates `\(…)` in a name.
        let shown_title = new.title_on_one_line().replace("\\(", "\\ (");
        let title = pane::encode(new.title.as_bytes());
        let EncodedMarker { session, project } = new.marker.encoded();
        let args = [action, &neighbour, &command, &shown_title, &title, &project, &session];
        let id = self.ask(&args)?.result()?;
        let pane = self.list()?.into_iter().find(|pane| pane.id == id);
        let pane = pane.with_context(|| {
            Problem::failed("the new pane closed at once").advise("see whether its program can run")
        })?;
        Ok(Created { pane, started_server: false })
    }

    fn apply_layout(&self, _: &Pane, _: Layout) -> Result<()> {
        bail!(
            Problem::invalid("iTerm2 spaces its panes itself, and has no layouts")
                .advise("use tmux for those")
        )
    }

    fn send_text(&self, pane: &Pane, text: &str) -> Result<()> {
        check_pasteable(text)?;
        // iTerm2 only types, so these are the marks that a terminal puts around a paste.
        self.write(pane, &format!("\x1b[200~{text}\x1b[201~"))
    }

    fn send_keys(&self, pane: &Pane, keys: &[Key]) -> Result<()> {
        self.write(pane, &keys.iter().copied().map(key_bytes).collect::<String>())
    }

    fn read_screen(&self, pane: &Pane, scrollback: u32) -> Result<String> {
        let text = self.ask(&["read", &pane.id])?.result()?;
        let lines: Vec<&str> = text.lines().map(str::trim_end).collect();
        let wanted = usize::try_from(pane.rows.saturating_add(scrollback)).unwrap_or(usize::MAX);
        Ok(lines[lines.len().saturating_sub(wanted)..].join("\n").trim_end().to_owned())
    }

    fn list(&self) -> Result<Vec<Pane>> {
        Ok(self.panes()?.unwrap_or_default())
    }

    fn close(&self, pane: &Pane) -> Result<()> {
        self.ask(&["close", &pane.id]).map(drop)
    }
}

fn key_bytes(key: Key) -> &'static str {
    match key {
        Key::Enter => "\r",
        Key::Escape => "\x1b",
        Key::Tab => "\t",
        Key::Backspace => "\x7f",
        Key::Up => "\x1b[A",
        Key::Down => "\x1b[B",
        Key::Right => "\x1b[C",
        Key::Left => "\x1b[D",
        Key::CtrlC => "\x03",
        Key::CtrlD => "\x04",
        Key::CtrlU => "\x15",
    }
}
