//! A session in a harness's own store: where it is, how it is made, and who has it open.

use std::path::PathBuf;

use super::Reported;
use crate::conversation::Key;

/// A session in a harness's own store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Native {
    pub id: String,
    /// The file that holds the session, and maybe other sessions too. The file need not exist yet.
    pub path: PathBuf,
}

/// What a session's file says of itself.
pub struct Identity {
    pub id: String,
    /// The folder that the session was last worked in.
    pub cwd: Option<PathBuf>,
}

/// Where a native session's transcript is, compared with where tandem last found it.
#[derive(Debug, PartialEq, Eq)]
pub enum Location {
    /// The same transcript, wherever it has moved.
    Same(PathBuf),
    /// Another transcript has taken over the id, with a history of its own.
    Successor(PathBuf),
    /// The harness has fallen back on a transcript that already had a successor. No user can ask
    /// for that, so it is a fault and not a rewind.
    Earlier(PathBuf),
}

impl Location {
    pub fn into_path(self) -> PathBuf {
        let (Self::Same(path) | Self::Successor(path) | Self::Earlier(path)) = self;
        path
    }
}

pub struct NewSession<'a> {
    /// Without a title, the harness names the session as it would any other.
    pub title: Option<&'a str>,
    pub opening_note: &'a str,
    /// The harness's other native sessions in this tandem session, oldest first.
    pub earlier: &'a [Native],
    /// A turn has just failed in the last of `earlier`. A setting that the new session would
    /// inherit from there, such as the model, may be at fault.
    pub is_second_try: bool,
    /// Set for a session that repeats the history of the earlier ones with this key. A provider
    /// that keeps a cache for each session should take them all for one.
    pub cache_key: Option<Key>,
    /// An id that earlier sessions with that key could take, and that no other is using now. It is
    /// for a harness that tells its model the session's id.
    pub reusable_id: Option<uuid::Uuid>,
}

/// A process that certainly has a native session open.
pub struct Holder {
    /// For example "claude (process 12)".
    pub who: String,
    /// What the process reports that it is doing, if it reports.
    pub said: Option<Reported>,
}

/// The result of trying to take a harness's own lock on a native session.
pub enum Lock {
    /// Held until dropped.
    Taken(Box<dyn Send>),
    Busy,
}
