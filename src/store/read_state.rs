//! What reading a replica has shown so far. `tally.rs` has the form in which this is stored.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Phase, Place, Seq};
use crate::conversation::Key;
use crate::harness::{Instance, Restriction};

#[derive(Clone, Debug, Default)]
pub struct ReadState {
    pub phase: Phase,
    /// The replica's last node.
    pub tip: Place,
    /// The number and the key of the turn that the replica is in.
    pub turn: Option<(u64, Key)>,
    /// The original whose copies are being taken for new, because the journal lacks it.
    pub adopting: Option<Key>,
    /// The events of a turn that failed in another replica, and that this one is to take again.
    pub repeated: Vec<Seq>,
    pub skipped_records: u64,
    /// The last compaction that this read has entered, if the replica lacked nothing then. It is not
    /// stored, since others may change the journal between two reads.
    pub complete_at: Option<Seq>,

    pub opening_note: OpeningNote,
    pub working: Working,
    pub title: PickerTitle,
    pub masks: Masks,
    pub shortening: Shortening,
    pub doubts: Doubts,

    /// The native session is a file from elsewhere, which may only be read.
    pub is_foreign: bool,
    /// `tandem run` is taking a turn in the replica, in a mode that is not the conversation's.
    pub is_headless: bool,
    /// The user has left the conversation, and the replica has not been read to its end since.
    pub is_left_unread: bool,
    /// tandem has written a rewind, and has yet to check its effect.
    pub was_rewound: bool,
}

impl ReadState {
    /// The state in which a rescan starts. It keeps what no transcript tells.
    pub fn for_rescan(&self) -> Self {
        Self {
            phase: self.phase.for_rescan(),
            title: self.title.clone(),
            masks: self.masks.clone(),
            doubts: self.doubts.clone(),
            is_foreign: self.is_foreign,
            is_headless: self.is_headless,
            is_left_unread: self.is_left_unread,
            ..self.before_first_record()
        }
    }

    /// The state in which a fork of this replica starts.
    pub fn for_fork(&self) -> Self {
        Self { phase: Phase::for_fork(), ..self.before_first_record() }
    }

    /// What holds for any reading of the same records, although none of them says so.
    fn before_first_record(&self) -> Self {
        let mut read = Self::default();
        read.opening_note.explanation = self.opening_note.explanation;
        read.working.is_ledger_incomplete = self.working.is_ledger_incomplete;
        if self.working.is_restriction_carried {
            read.working.is_restriction_carried = true;
            read.working.restriction = self.working.restriction;
        }
        read
    }
}

#[derive(Clone, Debug, Default)]
pub struct OpeningNote {
    /// The native session has the note.
    pub is_written: bool,
    pub explanation: Explanation,
}

/// The mode that the replica was left in, and how far its modes and folders have been read.
#[derive(Clone, Debug, Default)]
pub struct Working {
    pub restriction: Option<Restriction>,
    /// tandem imposed the restriction, because the conversation had one from another harness.
    pub is_restriction_carried: bool,
    /// The key of the last record of a mode. A record with no id derives its own key from that.
    pub last_mode: Option<Key>,
    /// The same for folders.
    pub last_folder: Option<Key>,
    /// A release that entered no modes or folders in the ledger has read some of these records.
    pub is_ledger_incomplete: bool,
}

/// The native session's title in its harness's picker.
#[derive(Clone, Debug, Default)]
pub struct PickerTitle {
    /// As last seen.
    pub shown: Option<String>,
    /// The id of the record that gave it, if the harness has such ids.
    pub record: Option<Key>,
    /// A title that the harness would not take, and is not given again.
    pub refused: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Masks {
    /// How many credentials were masked on their way to the replica.
    pub withheld: u64,
    /// The files that its model has written a mask into, until the user has been warned.
    pub files: BTreeSet<String>,
}

/// Some harnesses rewind by deleting records. The record that says so may come in a later read.
#[derive(Clone, Debug, Default)]
pub struct Shortening {
    /// The events that the last rescan did not find again.
    pub missing: Vec<Seq>,
    /// The present read has met the record of a rewind that deleted records.
    pub is_rewind: bool,
}

/// What speaks against taking the turns that a replica lacks for rewound.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Doubts {
    pub sightings: Vec<Sighting>,
    /// The events that the replica has gone on without, though nobody rewound them.
    pub skipped: Vec<Seq>,
    /// The same, unless the harness's record of a rewind comes next.
    pub unconfirmed: Vec<Seq>,
    /// The user has moved to the replica, but it is older than the turns that it lacks.
    pub is_old_copy: bool,
}

impl Doubts {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A program of the replica's harness that was seen to have it open, or perhaps to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub instance: Instance,
    /// As of the last look.
    pub is_open: bool,
    /// When it was last found open.
    pub seen_at: Timestamp,
    /// The program was open already when tandem launched the harness that is running now.
    pub is_beside_launch: bool,
    /// The numbers of the turns that another process added after it had opened.
    pub missed_turns: BTreeSet<u64>,
}

/// Whether the model gets the opening note that its native session has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Explanation {
    /// In a message of its own.
    #[default]
    Sent,
    /// In one message with this event, so a rewind takes both away.
    Beside(Seq),
    /// No message was there to put it in, so it only marks the session.
    Unsent,
}
