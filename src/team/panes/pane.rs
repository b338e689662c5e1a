//! What describes a pane, whatever the backend.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};

use crate::problem::Problem;

pub(super) const PANE_IS_GONE: &str =
    "the pane has closed; `tandem sessions` lists the sessions to resume";
pub(super) const NO_CALLER_TO_SPLIT: &str = "there is no pane to split, as this is not running in \
    one that tandem can reach; `tandem where` says why, and a window needs none";

/// A pane as a listing showed it. It is not for storing: keep the [`Marker`].
#[derive(Clone, Debug, Serialize)]
pub struct Pane {
    pub id: String,
    pub title: String,
    pub window_id: String,
    pub columns: u32,
    pub rows: u32,
    pub marker: Option<Marker>,
    pub is_caller: bool,
}

impl Pane {
    /// Whether a split should put the halves side by side. A cell is twice as high as wide, and
    /// text needs width more than height.
    pub(super) fn is_wide(&self) -> bool {
        self.columns >= self.rows.saturating_mul(3)
    }
}

/// Ties a pane to the tandem session that runs in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Marker {
    pub session: String,
    pub project: PathBuf,
}

/// A [`Marker`] as a pane keeps it.
pub(super) struct EncodedMarker {
    pub session: String,
    pub project: String,
}

impl Marker {
    pub(super) fn encoded(&self) -> EncodedMarker {
        EncodedMarker {
            session: encode(self.session.as_bytes()),
            project: encode(self.project.as_os_str().as_bytes()),
        }
    }

    pub(super) fn decode(session: &str, project: &str) -> Option<Self> {
        (!session.is_empty() && !project.is_empty()).then(|| Self {
            session: decode_text(session),
            project: OsString::from_vec(percent_decode_str(project).collect()).into(),
        })
    }
}

/// Percent-encodes a value, leaving only characters that no terminal program expands, escapes or
/// drops.
pub(super) fn encode(bytes: &[u8]) -> String {
    const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_');
    percent_encode(bytes, ENCODED).to_string()
}

fn decode_text(encoded: &str) -> String {
    percent_decode_str(encoded).decode_utf8_lossy().into_owned()
}

/// A pane's title: the encoded one that tandem has `given` it, or else the one that is `shown`.
/// tandem keeps its own apart, because programs retitle their panes.
pub(super) fn title(given: &str, shown: &str) -> String {
    if given.is_empty() { shown.to_owned() } else { decode_text(given) }
}

pub struct NewPane {
    /// The program and its arguments, which no shell reads. The program runs in the environment of
    /// tmux or iTerm2, not in the caller's.
    pub argv: Vec<OsString>,
    pub folder: PathBuf,
    pub title: String,
    pub marker: Marker,
}

impl NewPane {
    /// Refuses what tmux would quietly replace: no program with a shell, and a missing folder with
    /// the home folder.
    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            !self.argv.is_empty(),
            Problem::invalid("a pane needs a program to run").advise("name one")
        );
        ensure!(
            self.folder.is_absolute() && self.folder.is_dir(),
            Problem::invalid(format!("cannot open a pane in {}", self.folder.display()))
                .advise("give the full path of a folder that exists")
        );
        Ok(())
    }

    pub(super) fn title_on_one_line(&self) -> String {
        self.title.replace(char::is_control, " ")
    }
}

#[derive(Clone, Copy)]
pub enum Placement<'a> {
    /// A window of its own, among the caller's if there are any.
    Window,
    BesideCaller,
    Beside(&'a Pane),
}

#[derive(Debug, Serialize)]
pub struct Created {
    pub pane: Pane,
    pub started_server: bool,
}

#[derive(Clone, Copy, Deserialize, clap::ValueEnum, schemars::JsonSchema, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    /// A grid
    Tiled,
    /// The first pane on the left, and the others stacked on the right
    MainVertical,
    /// The first pane on top, and the others in a row below
    MainHorizontal,
    /// One row
    EvenHorizontal,
    /// One column
    EvenVertical,
}
