//! A session in a harness's own store: where it is, how it is made, and who has it open.

use std::path::PathBuf;

use super::Reported;

/// A session in a harness's own store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Native {
    pub id: String,
    /// The file that holds it, and maybe others. It need not exist yet.
    pub path: PathBuf,
}

pub struct Identity {
    pub id: String,
    /// The folder that it was last worked in.
    pub cwd: Option<PathBuf>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Location {
    /// The same transcript, wherever it has moved.
    Same(PathBuf),
    /// Another transcript has taken over the id, with a history of its own.
    Successor(PathBuf),
    /// The harness has fallen back on a transcript that was succeeded, which no user can ask for.
    Earlier(PathBuf),
}

impl Location {
    pub fn into_path(self) -> PathBuf {
        let (Self::Same(path) | Self::Successor(path) | Self::Earlier(path)) = self;
        path
    }
}

pub struct NewSession<'a> {
    /// Without one, the harness names it as it would any other.
    pub title: Option<&'a str>,
    pub opening_note: &'a str,
    /// The harness's other native sessions in this tandem session, oldest first.
    pub earlier: &'a [Native],
    /// The last of them has just failed, so a setting that it would pass on may be at fault.
    pub is_second_try: bool,
}

pub struct Holder {
    /// For example "claude (process 12)".
    pub who: String,
    /// What it says that it is doing, if it says.
    pub said: Option<Reported>,
}

pub enum Lock {
    /// Held until dropped.
    Taken(Box<dyn Send>),
    Busy,
}
