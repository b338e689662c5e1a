//! What the sync engine needs from a native session's storage, whatever its format.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Failure, LimitWindow};
use crate::conversation::{Event, Key};
use crate::harness::WorkingState;

pub(in crate::harness) const DAMAGED_POSITION: &str =
    "the saved read position is damaged; `tandem sync` reads the session again from its start";

/// Starts the second line of the opening note, which says whose side a native session is.
pub const MARKER: &str = "tandem-marker: ";

/// A native session, opened at a saved position.
pub trait Transcript: Send {
    /// How the storage compares with what has been read.
    fn change(&self) -> Result<Change>;

    /// Decodes one bounded chunk, and says whether there is more.
    fn read(&mut self, out: &mut Vec<Decoded>) -> Result<bool>;

    /// How much has been read, and of how much, in any unit.
    fn extent(&self) -> (u64, u64);

    /// Gives up waiting for the rest of the last record, and reads it as it is.
    fn read_torn_tail(&mut self, out: &mut Vec<Decoded>) -> Result<()>;

    /// Gives up waiting for the results of open calls, and for the ends of commands.
    fn close_calls(&mut self, out: &mut Vec<Decoded>);

    fn turn(&self) -> &Turn;

    fn end(&self) -> End;

    /// Whether a delivery can take the conversation back to `anchor`.
    fn can_rewind_to(&self, anchor: &str) -> bool;

    /// The bytes of a delivery at the present position: the same ones every time.
    fn encode(&self, delivery: &Delivery) -> Result<Vec<u8>>;

    /// Writes what is missing of `bytes` at the present position, and moves past them. `take` gets
    /// them decoded while the disk works, so what it does must not count unless this succeeds.
    /// Only the last of several appends has to wait for the disk.
    fn append(
        &mut self,
        bytes: &[u8],
        is_last: bool,
        take: &mut dyn FnMut(Vec<Decoded>) -> Result<()>,
    ) -> Result<()>;

    /// How much of `bytes` stands at the present position.
    fn written(&self, bytes: &[u8]) -> Result<Written>;

    /// The position and the decoder's state, opaque to the engine.
    fn save(&self) -> Result<String>;
}

/// What matters of a transcript's end to whoever would add to it.
#[derive(Default)]
pub struct End {
    /// The id of a native session that the harness has moved the conversation to.
    pub continued_in: Option<String>,
    /// It needs a closing record before it is resumed, even with nothing else to deliver.
    pub awaits_turn_end: bool,
    /// Its model would get no answer after the last prompt, note or result.
    pub is_unanswered: bool,
    /// It is half a record.
    pub is_torn: bool,
    /// Why nothing can be appended, if that is so.
    pub obstacle: Option<&'static str>,
    /// The commands that have outlived their calls, and are not known to have ended.
    pub commands: Vec<String>,
    /// How often the harness has sent its model back to work after a last answer, with no prompt of
    /// the user's: toward a goal, or for a hook. That can go on without end.
    pub restarts: u64,
}

impl dyn Transcript {
    /// Everything from the present position on, read a chunk at a time. An error is the last item.
    pub fn findings(&mut self) -> impl Iterator<Item = Result<Decoded>> {
        let mut has_more = true;
        let chunks = std::iter::from_fn(move || {
            let mut chunk = Vec::new();
            let read = has_more.then(|| self.read(&mut chunk))?;
            has_more = matches!(read, Ok(true));
            Some(chunk.into_iter().map(Ok).chain(read.err().map(Err)))
        });
        chunks.flatten()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    None,
    /// There is more to read; it was written at this time.
    Grown(std::time::SystemTime),
    /// What has been read is no longer there as it was.
    Rewritten,
    /// The harness has not written it yet.
    NotYetCreated,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    Nothing,
    Start,
    All,
    /// Someone else's bytes are among them.
    Foreign,
}

/// The state of the latest turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    #[default]
    Ended,
    Running,
    Failed(Failure),
}

/// What a decoder found.
#[derive(Clone, Debug, PartialEq)]
pub enum Decoded {
    Event(Found),
    /// A note that no record says, so reading the transcript again will not find it.
    StandIn(Found),
    /// Names the point that the conversation has reached, or else the point named `same_as`.
    Mark {
        name: Key,
        same_as: Option<Key>,
    },
    Branch(Branch),
    /// Says that it was a rewind which has shortened the transcript, just now or a moment ago.
    Shortened(Key),
    /// Says that the last [`Sign::PromptBeforeRecord`] was a rewind.
    RewindRecord,
    /// The harness goes on from a marked point, or from its start, though nobody went back there.
    Detour {
        from: Option<Key>,
        is_mid_turn: bool,
    },
    /// A compaction that tandem made to fit the window.
    Cut {
        digest: String,
        tokens: u64,
    },
    /// The model that the native session uses from here on.
    Model(String),
    WorkingState(WorkingState),
    /// The harness's own count of its context.
    Usage {
        tokens: u64,
        window: Option<u64>,
    },
    /// The provider's limits, as they stood at a time.
    Windows(Vec<LimitWindow>, Timestamp),
    /// The turn ended in this way.
    Failed(Failure),
    /// The text of tandem's opening note.
    OpeningNote(String),
    Unreadable(Unreadable),
    /// Bookkeeping of an unknown kind, as JSON if it is small.
    Skipped(Option<String>),
}

impl Decoded {
    pub fn is_call(&self) -> bool {
        matches!(self, Self::Event(Found { event: Event::Tool(_), .. }))
    }

    pub(in crate::harness) fn skipped(json: &str) -> Self {
        Self::Skipped((json.len() <= 16 << 10).then(|| json.to_owned()))
    }
}

/// The harness goes on from a marked point, or from the start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Branch {
    pub from: Option<Key>,
    pub key: Key,
    pub at: Option<Timestamp>,
    pub by_tandem: bool,
    pub sign: Sign,
    /// The harness lets its user go back to the middle of a turn.
    pub may_split_turn: bool,
}

impl Branch {
    /// A rewind that the harness has a record of, which may lead anywhere.
    pub fn recorded(from: Option<Key>, key: Key) -> Self {
        Self { from, key, at: None, by_tandem: false, sign: Sign::Record, may_split_turn: true }
    }
}

/// What shows that it was the user who went back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sign {
    /// Nothing does.
    None,
    /// A typed prompt hangs under an earlier record. A stale window writes the same.
    Prompt,
    /// The same, in a version that follows each rewind with a [`Decoded::RewindRecord`].
    PromptBeforeRecord,
    /// A record that the harness writes only for a rewind.
    Record,
    /// Such a record, which also names the marked point that the user went back from.
    RecordOfLeaving(Key),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Found {
    pub key: Key,
    /// For a record that tandem wrote, the key of its original.
    pub copy_of: Option<Key>,
    /// The key that the record had before its harness migrated the file, if it has.
    #[serde(skip)]
    pub former_key: Option<Key>,
    pub event: Event,
    pub at: Option<Timestamp>,
    /// Set when the event opens a turn: how to name the point just before it in a rewind.
    pub anchor: Option<String>,
    /// For a compaction, the earlier events that the model still gets verbatim.
    pub kept: Vec<Key>,
}

impl Found {
    /// As `copy_of`: the copy no longer names its original, which is the event after the last.
    pub const OF_NEXT: Key = Key::reserved(3);

    pub fn new(key: Key, event: Event, at: Option<Timestamp>) -> Self {
        Self { key, copy_of: None, former_key: None, event, at, anchor: None, kept: Vec::new() }
    }
}

/// A record that may be conversation and cannot be read.
#[derive(Clone, Debug, PartialEq)]
pub struct Unreadable {
    pub reason: String,
    /// Not even well-formed, as opposed to unfamiliar.
    pub is_corrupt: bool,
    pub offset: u64,
    pub length: u64,
    /// Missing when the record is too big to copy.
    pub raw: Option<Vec<u8>>,
}

/// Everything that one append adds to a native session.
pub struct Delivery {
    pub stamp: Stamp,
    pub cwd: PathBuf,
    /// The anchor to go back to first.
    pub rewind: Option<String>,
    pub opening_note: Option<String>,
    pub steps: Vec<Step>,
    /// False while the last turn is still running in the other harness.
    pub ends_turn: bool,
    /// As in [`super::Model`]. Only harnesses that have a provider of their own need to ask.
    pub is_strict: bool,
}

pub enum Step {
    Event(Outgoing),
    /// Replaces the model's history with `summary` and `kept`. A budget cut has no key.
    Compaction {
        key: Option<Key>,
        summary: String,
        kept: Vec<Outgoing>,
    },
}

pub struct Outgoing {
    pub key: Key,
    pub event: Event,
    pub opens_turn: bool,
}

/// The time and randomness of a delivery, saved so that its bytes can be made again.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stamp {
    pub at: Timestamp,
    pub seed: u32,
}

impl Stamp {
    pub fn now() -> Self {
        Self { at: Timestamp::now(), seed: uuid::Uuid::new_v4().as_fields().0 }
    }

    /// Mints ids that differ within the delivery and from those of any other.
    pub fn minter(self) -> impl FnMut(Key) -> String {
        let mut nonce = u64::from(self.seed) << 12;
        move |key| {
            nonce += 1;
            key.mint(nonce)
        }
    }
}
