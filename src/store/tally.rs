//! The JSON in a replica's `tally` column, and the one conversion between it and the live types.
//!
//! The form is flat, with a flag for each phase, as every release has stored it. It is also written
//! that way, since an older tandem may still be running on the same database.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::phase::{CopyProgress, Fork, Phase, Rescan};
use super::read_state::{
    Doubts, Explanation, Masks, OpeningNote, PickerTitle, ReadState, Shortening, Working,
};
use super::{Context, Place, Seq};
use crate::conversation::Key;
use crate::harness::{Restriction, WorkingState};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Tally {
    tip: Place,
    turn: Option<(u64, Key)>,
    adopting: Option<Key>,
    has_opening_note: bool,
    explanation: Explanation,
    skipped_records: u64,
    withheld: u64,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    files_with_masks: BTreeSet<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    missing: Vec<Seq>,
    is_shortened: bool,
    is_foreign: bool,
    was_rewound: bool,
    is_left_unread: bool,
    restriction: Option<Restriction>,
    is_restriction_carried: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_mode_key: Option<Key>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_folder_key: Option<Key>,
    are_states_in_ledger: bool,
    is_headless: bool,
    title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    title_record: Option<Key>,
    refused_title: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    repeated: Vec<Seq>,
    #[serde(skip_serializing_if = "Doubts::is_empty")]
    doubts: Doubts,
    #[serde(flatten)]
    phase: PhaseFlags,
    #[serde(flatten)]
    context: Context,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct PhaseFlags {
    is_rescanning: bool,
    is_retrying: bool,
    is_fork_unfinished: bool,
    regained: Vec<Seq>,
    unconfirmed: Unconfirmed,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Unconfirmed {
    states: Vec<WorkingState>,
    has_new_id: bool,
}

impl Tally {
    pub(super) fn new(read: ReadState, context: Context) -> Self {
        // Every field is named, so that one which is added cannot be left unstored.
        let ReadState {
            phase,
            tip,
            turn,
            adopting,
            repeated,
            skipped_records,
            complete_at: _,
            opening_note: OpeningNote { is_written: has_opening_note, explanation },
            working:
                Working {
                    restriction,
                    is_restriction_carried,
                    last_mode,
                    last_folder,
                    is_ledger_incomplete,
                },
            title: PickerTitle { shown: title, record: title_record, refused: refused_title },
            masks: Masks { withheld, files: files_with_masks },
            shortening: Shortening { missing, is_rewind: is_shortened },
            doubts,
            is_foreign,
            is_headless,
            is_left_unread,
            was_rewound,
        } = read;
        Self {
            tip,
            turn,
            adopting,
            has_opening_note,
            explanation,
            skipped_records,
            withheld,
            files_with_masks,
            missing,
            is_shortened,
            is_foreign,
            was_rewound,
            is_left_unread,
            restriction,
            is_restriction_carried,
            last_mode_key: last_mode,
            last_folder_key: last_folder,
            are_states_in_ledger: !is_ledger_incomplete,
            is_headless,
            title,
            title_record,
            refused_title,
            repeated,
            doubts,
            phase: PhaseFlags::new(phase),
            context,
        }
    }

    /// `has_predecessor` says whether the row's `succeeds` is set, which marks a fork's first read.
    pub(super) fn into_parts(self, has_predecessor: bool) -> (ReadState, Context) {
        let read = ReadState {
            phase: self.phase.into_phase(has_predecessor),
            tip: self.tip,
            turn: self.turn,
            adopting: self.adopting,
            repeated: self.repeated,
            skipped_records: self.skipped_records,
            complete_at: None,
            opening_note: OpeningNote {
                is_written: self.has_opening_note,
                explanation: self.explanation,
            },
            working: Working {
                restriction: self.restriction,
                is_restriction_carried: self.is_restriction_carried,
                last_mode: self.last_mode_key,
                last_folder: self.last_folder_key,
                is_ledger_incomplete: !self.are_states_in_ledger,
            },
            title: PickerTitle {
                shown: self.title,
                record: self.title_record,
                refused: self.refused_title,
            },
            masks: Masks { withheld: self.withheld, files: self.files_with_masks },
            shortening: Shortening { missing: self.missing, is_rewind: self.is_shortened },
            doubts: self.doubts,
            is_foreign: self.is_foreign,
            is_headless: self.is_headless,
            is_left_unread: self.is_left_unread,
            was_rewound: self.was_rewound,
        };
        (read, self.context)
    }
}

impl PhaseFlags {
    fn new(phase: Phase) -> Self {
        let mut flags = Self::default();
        match phase {
            Phase::Live => {}
            Phase::Rescan(Rescan { is_retry, has_new_id, held }) => {
                flags.unconfirmed.has_new_id = has_new_id;
                flags.is_rescanning = true;
                flags.is_retrying = is_retry;
                flags.unconfirmed.states = held;
            }
            Phase::Fork(Fork { progress, regained, held }) => {
                flags.is_fork_unfinished = progress != CopyProgress::Complete;
                flags.regained = regained;
                flags.unconfirmed.states = held;
            }
        }
        flags
    }

    fn into_phase(self, has_predecessor: bool) -> Phase {
        let Unconfirmed { states: held, has_new_id } = self.unconfirmed;
        if self.is_rescanning {
            return Phase::Rescan(Rescan { is_retry: self.is_retrying, has_new_id, held });
        }
        let progress = if !self.is_fork_unfinished {
            if held.is_empty() && self.regained.is_empty() {
                return Phase::Live;
            }
            CopyProgress::Complete
        } else if has_predecessor {
            CopyProgress::FirstRead
        } else {
            CopyProgress::Paused
        };
        Phase::Fork(Fork { progress, regained: self.regained, held })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn load(stored: &Value, has_predecessor: bool) -> (ReadState, Context) {
        serde_json::from_value::<Tally>(stored.clone()).unwrap().into_parts(has_predecessor)
    }

    #[test]
    fn the_flags_that_releases_stored_give_the_phase() {
        let fork = |progress| Phase::Fork(Fork { progress, ..Fork::default() });
        let copying = json!({ "is_fork_unfinished": true });
        let copied =
            json!({ "is_fork_unfinished": true, "unconfirmed": { "has_old_event": true } });
        let complete = Fork {
            progress: CopyProgress::Complete,
            regained: vec![Seq::FIRST],
            ..Fork::default()
        };
        let table = [
            (json!({}), false, Phase::Live),
            (json!({ "unconfirmed": { "has_new_event": true } }), true, Phase::Live),
            (json!({ "is_rescanning": true }), true, Phase::Rescan(Rescan::default())),
            (
                json!({ "is_rescanning": true, "is_retrying": true }),
                false,
                Phase::Rescan(Rescan { is_retry: true, ..Rescan::default() }),
            ),
            (copying.clone(), true, fork(CopyProgress::FirstRead)),
            (copied.clone(), true, fork(CopyProgress::FirstRead)),
            (copying, false, fork(CopyProgress::Paused)),
            (copied, false, fork(CopyProgress::Paused)),
            (json!({ "regained": [1] }), false, Phase::Fork(complete)),
        ];
        for (stored, has_predecessor, expected) in table {
            assert_eq!(load(&stored, has_predecessor).0.phase, expected, "{stored}");
        }
    }

    #[test]
    fn the_ledger_lacks_the_states_that_a_release_has_read() {
        let stored = json!({ "last_folder": "/a", "unconfirmed": { "mode_before": "plan",
            "folder_before": "/b", "displaced": [{ "mode": null }] } });
        assert!(load(&stored, false).0.working.is_ledger_incomplete);
    }

    /// Asserts that `saved` has every value of `stored`, under the same name.
    fn assert_keeps(saved: &Value, stored: &Value, name: &str) {
        match stored.as_object() {
            Some(fields) => {
                fields.iter().for_each(|(name, it)| assert_keeps(&saved[name], it, name))
            }
            None => assert_eq!(saved, stored, "{name}"),
        }
    }

    #[test]
    fn every_stored_value_is_saved_again_as_it_was() {
        let states = json!([{ "mode": "plan" }, { "folder": "/a" }]);
        let table = [
            json!({ "tip": 1, "turn": [2, 3], "adopting": 4, "repeated": [5], "skipped_records": 6 }),
            json!({ "has_opening_note": true, "explanation": { "beside": 1 } }),
            json!({ "withheld": 1, "files_with_masks": ["f"] }),
            json!({ "missing": [1], "is_shortened": true }),
            json!({ "restriction": "plan", "is_restriction_carried": true }),
            json!({ "last_mode_key": 1, "last_folder_key": 2, "are_states_in_ledger": true }),
            json!({ "title": "shown", "title_record": 1, "refused_title": "refused" }),
            json!({ "doubts": { "skipped": [1], "unconfirmed": [2], "is_old_copy": true } }),
            json!({ "is_foreign": true }),
            json!({ "is_headless": true }),
            json!({ "is_left_unread": true }),
            json!({ "was_rewound": true }),
            json!({ "context_tokens": 1, "delivered_tokens": 2, "model": "m", "window": 3 }),
            json!({ "is_rescanning": true, "is_retrying": true,
                "unconfirmed": { "states": states, "has_new_id": true } }),
            json!({ "is_fork_unfinished": true, "regained": [1], "unconfirmed": { "states": states } }),
            json!({ "is_fork_unfinished": false, "unconfirmed": { "states": states } }),
        ];
        for stored in table {
            let (read, context) = load(&stored, false);
            assert_keeps(&json!(Tally::new(read, context)), &stored, "");
        }
    }
}
