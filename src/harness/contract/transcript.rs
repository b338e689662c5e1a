//! What the sync engine needs from a native session's storage, whatever its format.
//!
//! Reading turns native records into [`Decoded`] findings: events, and facts such as a rewind or a
//! change of model. Writing has two steps. [`Transcript::encode`] turns a [`Delivery`] into bytes, and
//! [`Transcript::append`] writes them. The same delivery always gives the same bytes, so after a crash
//! the engine can encode it again and ask how much was [`Written`].

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{CacheLifetime, Failure, LimitWindow, RequestTokens};
use crate::conversation::{Event, Key};
use crate::harness::{StateRecord, WorkingState};

pub(in crate::harness) const DAMAGED_POSITION: &str =
    "the saved read position is damaged; `tandem sync` reads the session again from its start";

/// A larger record of an unknown kind is reported without its JSON.
const MAX_SKIPPED_BYTES: usize = 16 << 10;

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

    /// The state of the latest turn that has been read.
    fn turn(&self) -> &Turn;

    fn end(&self) -> End;

    /// Whether a delivery can take the conversation back to `anchor`.
    fn can_rewind_to(&self, anchor: &str) -> bool;

    /// The bytes of a delivery at the present position. The same delivery always gives the same
    /// bytes.
    fn encode(&self, delivery: &Delivery) -> Result<Vec<u8>>;

    /// Writes what is missing of `bytes` at the present position, and moves past them.
    ///
    /// `take` gets the decoded bytes while the write is still under way, so the caller must discard
    /// what `take` did if the append fails. Only the last of several appends has to wait for the
    /// disk.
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
    /// The transcript needs a closing record before it is resumed, even with nothing else to
    /// deliver.
    pub awaits_turn_end: bool,
    /// No answer follows the last prompt, note or result that the model would get.
    pub is_unanswered: bool,
    /// The harness's own program can take the conversation back to the start of a turn.
    pub can_be_reverted: bool,
    /// The transcript ends in half a record.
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
            if !has_more {
                return None;
            }
            let mut chunk = Vec::new();
            let read = self.read(&mut chunk);
            has_more = matches!(read, Ok(true));
            Some(chunk.into_iter().map(Ok).chain(read.err().map(Err)))
        });
        chunks.flatten()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    None,
    /// There is more to read, last written at this time.
    Grown(std::time::SystemTime),
    /// What has been read is no longer there as it was.
    Rewritten,
    /// The harness has not written the session yet.
    NotYetCreated,
    Deleted,
}

/// How much of a delivery's bytes is in the storage already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    Nothing,
    Start,
    All,
    /// Someone else's bytes stand where the delivery's should.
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
    /// A note that tandem infers and no record holds, so reading the transcript again will not find
    /// it.
    StandIn(Found),
    /// Gives a name to a point in the conversation, so that a later [`Branch`] or detour can refer
    /// to it. The point is the one that `same_as` names, if that is known, and otherwise the
    /// present end.
    Mark {
        name: Key,
        same_as: Option<Key>,
    },
    Branch(Branch),
    /// A record, with this key, says that a rewind has shortened the transcript, just now or a
    /// moment ago.
    Shortened(Key),
    /// Confirms that the last branch with [`Sign::PromptBeforeRecord`] was a rewind.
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
    WorkingState(WorkingState, StateRecord),
    /// The harness's own count of its context.
    Usage {
        tokens: u64,
        window: Option<u64>,
        /// The figures of the request that it was counted for.
        request: Option<RequestTokens>,
    },

    /// The provider's limits, as they stood at a time.
    Windows(Vec<LimitWindow>, Timestamp),
    /// The turn ended without its answer.
    Failed(Failure),
    /// The text of tandem's opening note.
    OpeningNote(String),
    Unreadable(Unreadable),
    /// Bookkeeping of an unknown kind, with its JSON if that is small.
    Skipped(Option<String>),
}

impl Decoded {
    pub fn is_call(&self) -> bool {
        matches!(self, Self::Event(Found { event: Event::Tool(_), .. }))
    }

    pub(in crate::harness) fn skipped(json: &str) -> Self {
        Self::Skipped((json.len() <= MAX_SKIPPED_BYTES).then(|| json.to_owned()))
    }
}

/// The harness goes on from an earlier point in the conversation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Branch {
    /// The name of a [`Decoded::Mark`], or `None` for the start of the conversation.
    pub from: Option<Key>,
    pub key: Key,
    pub at: Option<Timestamp>,
    /// tandem wrote the record, to deliver a rewind.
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

    /// A [`Rewind`] that tandem has written. `label` is the key that it gave the record.
    pub fn delivered(from: Option<Key>, key: Key, label: Option<Key>) -> Self {
        let sign = if label == Some(Rewind::RESEND) { Sign::KeepsTurns } else { Sign::Record };
        Self { by_tandem: true, sign, ..Self::recorded(from, key) }
    }
}

/// The evidence that a [`Branch`] is a rewind by the user.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sign {
    /// There is no evidence.
    None,
    /// A typed prompt hangs under an earlier record. A stale window writes the same.
    Prompt,
    /// Like [`Sign::Prompt`], in a version that follows each rewind with a
    /// [`Decoded::RewindRecord`].
    PromptBeforeRecord,
    /// A record that the harness writes only for a rewind.
    Record,
    /// Like [`Sign::Record`], and the record also names the marked point that the user went back
    /// from.
    RecordOfLeaving(Key),
    /// The turns that the branch leaves are known to be still part of the conversation.
    KeepsTurns,
}

/// An event, with the identity of the record that it was decoded from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Found {
    pub key: Key,
    /// For a record that tandem wrote, the key of its original.
    pub copy_of: Option<Key>,
    /// If the harness has migrated the file, the key that the record had before.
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
    /// A value of `copy_of`, for a copy that has lost the key of its original. The original is then
    /// taken to be the next event that the native session lacks.
    pub const OF_NEXT: Key = Key::reserved(3);

    pub fn new(key: Key, event: Event, at: Option<Timestamp>) -> Self {
        Self { key, copy_of: None, former_key: None, event, at, anchor: None, kept: Vec::new() }
    }
}

/// A record that may be conversation and cannot be read.
#[derive(Clone, Debug, PartialEq)]
pub struct Unreadable {
    pub reason: String,
    /// The record is malformed, and not merely of an unfamiliar kind.
    pub is_corrupt: bool,
    pub offset: u64,
    pub length: u64,
    /// The record's bytes. `None` when it is too big to copy.
    pub raw: Option<Vec<u8>>,
}

/// Everything that one append adds to a native session.
pub struct Delivery {
    pub stamp: Stamp,
    pub cwd: PathBuf,
    /// Comes before all else.
    pub rewind: Option<Rewind>,
    pub opening_note: Option<String>,
    pub steps: Vec<Step>,
    /// False while the last turn is still running in the other harness.
    pub ends_turn: bool,
    /// The value of [`super::Model::is_strict`]. An encoder that always writes the strict shape can
    /// ignore it.
    pub is_strict: bool,
    /// Calls that the model made in one reply are written as a *run*: all the calls, and then all
    /// their results. Otherwise each call is followed by its result.
    pub groups_calls: bool,
    /// What the model gets must depend on the events alone, so that the next native session with
    /// the same events finds it in the provider's cache. Such a session never gets an event twice,
    /// unless a compaction stands between.
    pub is_repeatable: bool,
    pub breakpoint: Option<Breakpoint>,
}

impl Delivery {
    /// Whether `outgoing` belongs to one run with the event before it, provided that is a call.
    pub fn continues_run(&self, outgoing: &Outgoing) -> bool {
        self.groups_calls && outgoing.event.is_parallel_call() && !outgoing.opens_turn
    }
}

/// Asks the provider to cache the history up to an event, or as near before it as can be.
#[derive(Clone, Copy)]
pub struct Breakpoint {
    pub event: Key,
    pub lifetime: CacheLifetime,
}

/// Takes a native session back to the start of a turn.
pub struct Rewind {
    pub anchor: String,
    /// The turns that it leaves are not discarded, but are about to be delivered again. Its record
    /// has the key [`Rewind::RESEND`], so that even a reader without the journal knows that.
    pub is_resend: bool,
}

impl Rewind {
    pub const RESEND: Key = Key::reserved(16);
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

#[derive(Clone)]
pub struct Outgoing {
    pub key: Key,
    pub event: Event,
    pub opens_turn: bool,
}

/// The time and randomness of a delivery, saved so that the delivery's bytes can be made again.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stamp {
    pub at: Timestamp,
    pub seed: u32,
}

impl Stamp {
    pub fn now() -> Self {
        Self { at: Timestamp::now(), seed: uuid::Uuid::new_v4().as_fields().0 }
    }

    /// Mints ids that differ from each other, and from the ids of any other delivery.
    pub fn minter(self) -> impl FnMut(Key) -> String {
        let mut nonce = u64::from(self.seed) << 12;
        move |key| {
            nonce += 1;
            key.mint(nonce)
        }
    }
}
