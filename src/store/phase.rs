//! The phase that reading a replica is in, and what it means for the mode and the folder.
//!
//! A replica is usually read live: each record is news. In two phases its harness's old records come
//! by again. A rescan reads the native session from its start, and a fork begins with a copy of its
//! parent. Following an old record could lift plan mode, or send the next harness to a folder that
//! the user has left. So there a state counts only if the ledger lacks its record, and no old record
//! comes after it. Until the end of the read shows that, the state is held back.
//!
//! ```text
//! any phase ──rescan──▶ Rescan ──end──▶ Live
//!
//! a new fork: FirstRead ──end──▶ Paused
//!             either ──new event or delivery──▶ Complete ──end──▶ Live
//! ```
//!
//! Nothing here does I/O. `sync::working_state` asks the ledger, and applies the outcome.

use std::mem::{discriminant, take};

use super::Seq;
use crate::harness::WorkingState;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Live,
    Rescan(Rescan),
    Fork(Fork),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rescan {
    /// The rescan is for the sake of the replica's quarantined records.
    pub(super) is_retry: bool,
    /// A state's record with a new id has come since the last event that the journal had.
    pub(super) has_new_id: bool,
    /// The last new mode and the last new folder.
    pub(super) held: Vec<WorkingState>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fork {
    pub(super) progress: CopyProgress,
    /// Discarded events that the copy has turned out to hold.
    pub(super) regained: Vec<Seq>,
    /// The last new mode and the last new folder.
    pub(super) held: Vec<WorkingState>,
}

/// No harness marks the end of a fork's copy, and tandem may read it while it is being written.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum CopyProgress {
    /// The fork has yet to be compared with the replica that it succeeds.
    #[default]
    FirstRead,
    /// It has been read to its end, though more of the copy may come.
    Paused,
    /// The fork has an event that its parent lacks, so the copy is over.
    Complete,
}

/// What the ledger says of the record of a state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Novelty {
    /// The record has an id, which the ledger lacks.
    New,
    /// The record has an id, which the ledger has.
    Old,
    /// The record has no id, and none that said the same has been read in the same place.
    Unlike,
    /// The record has no id, and one that said the same has been read in the same place.
    Alike,
}

/// What is left to do once a replica has been read to its end.
#[derive(Debug, Default, PartialEq)]
pub struct EndOfRead {
    pub kind: ReadKind,
    /// The states that were held back, and are new.
    pub states: Vec<WorkingState>,
    /// As in [`Rescan`]. Then the states are new even if earlier records are damaged.
    pub has_new_id: bool,
    /// As in [`Fork`].
    pub regained: Vec<Seq>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ReadKind {
    #[default]
    Live,
    Rescan,
    Fork,
}

impl EndOfRead {
    /// Call if the ledger may have taken old records for new. A restriction still counts, since a
    /// mistake there changes no file. So does a fork's folder: Codex moves by making a fork.
    pub fn doubt_states(&mut self) {
        let is_fork = self.kind == ReadKind::Fork;
        self.states.retain(|state| match state {
            WorkingState::Mode(restriction) => restriction.is_some(),
            WorkingState::Folder(_) => is_fork,
        });
    }
}

impl Phase {
    pub(super) fn for_fork() -> Self {
        Self::Fork(Fork::default())
    }

    /// Begins a rescan, or begins it anew.
    pub(super) fn for_rescan(&self) -> Self {
        Self::Rescan(Rescan { is_retry: self.is_retry(), ..Rescan::default() })
    }

    /// Notes that the rescan which has just begun is for quarantined records.
    pub fn mark_as_retry(&mut self) {
        if let Self::Rescan(rescan) = self {
            rescan.is_retry = true;
        }
    }

    pub fn is_rescan(&self) -> bool {
        matches!(self, Self::Rescan(_))
    }

    pub fn is_retry(&self) -> bool {
        matches!(self, Self::Rescan(rescan) if rescan.is_retry)
    }

    /// Whether the replica is a fork whose harness may still be copying, although the journal has
    /// already followed the part that was copied first.
    pub fn is_copying_late(&self) -> bool {
        matches!(self, Self::Fork(fork) if fork.progress == CopyProgress::Paused)
    }

    /// Whether the next record may be one that was read before.
    pub fn repeats_records(&self) -> bool {
        match self {
            Self::Live => false,
            Self::Rescan(_) => true,
            Self::Fork(fork) => fork.progress != CopyProgress::Complete,
        }
    }

    fn copying_fork(&mut self) -> Option<&mut Fork> {
        match self {
            Self::Fork(fork) if fork.progress != CopyProgress::Complete => Some(fork),
            _ => None,
        }
    }

    fn held(&mut self) -> Option<&mut Vec<WorkingState>> {
        match self {
            Self::Live => None,
            Self::Rescan(rescan) => Some(&mut rescan.held),
            Self::Fork(fork) => Some(&mut fork.held),
        }
    }

    /// Says whether to follow the state at once. If not, it is held back or dropped.
    pub fn see_state(&mut self, state: &WorkingState, novelty: Novelty) -> bool {
        let is_restriction = matches!(state, WorkingState::Mode(Some(_)));
        let counts = match novelty {
            Novelty::New | Novelty::Unlike => true,
            _ if !self.repeats_records() => true,
            Novelty::Old => false,
            // The user may have chosen in this fork what they once chose in another.
            Novelty::Alike => is_restriction && self.is_copying_late(),
        };
        if let Self::Rescan(rescan) = self {
            rescan.has_new_id |= novelty == Novelty::New;
        }
        let Some(held) = self.held() else { return true };
        held.retain(|earlier| discriminant(earlier) != discriminant(state));
        if counts {
            held.push(state.clone());
        }
        false
    }

    /// An event has been read that the journal has already, so no state before it is news.
    pub fn see_old_event(&mut self) {
        if let Self::Rescan(rescan) = self {
            rescan.held.clear();
            rescan.has_new_id = false;
        } else if let Some(fork) = self.copying_fork() {
            fork.held.clear();
        }
    }

    /// The replica has an event that no copy could hold: a new one, or one that tandem has appended.
    pub fn end_copy(&mut self) {
        if let Some(fork) = self.copying_fork() {
            fork.progress = CopyProgress::Complete;
        }
    }

    /// A fork's copy holds an event that was discarded, perhaps because it was copied late.
    pub fn see_discarded_event(&mut self, event: Seq) {
        if let Some(fork) = self.copying_fork() {
            fork.regained.push(event);
        }
    }

    /// The user has come back to a retired replica, which is compared with its predecessor without
    /// being read first. Returns the events that it has regained.
    pub fn come_back(&mut self) -> Vec<Seq> {
        let Self::Fork(fork) = self else { return Vec::new() };
        if fork.progress == CopyProgress::FirstRead {
            fork.progress = CopyProgress::Paused;
        }
        take(&mut fork.regained)
    }

    /// The replica has been read as far as it is written.
    pub fn reach_end(&mut self) -> EndOfRead {
        match take(self) {
            Self::Live => EndOfRead::default(),
            Self::Rescan(rescan) => EndOfRead {
                kind: ReadKind::Rescan,
                states: rescan.held,
                has_new_id: rescan.has_new_id,
                regained: Vec::new(),
            },
            Self::Fork(Fork { progress, regained, held }) => {
                if progress != CopyProgress::Complete {
                    *self = Self::Fork(Fork { progress: CopyProgress::Paused, ..Fork::default() });
                }
                EndOfRead { kind: ReadKind::Fork, states: held, has_new_id: false, regained }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::Restriction;
    use Novelty::*;
    use State::*;
    use Step::*;

    #[derive(Clone, Copy, Debug)]
    enum State {
        Plan,
        Lift,
        Folder,
    }

    #[derive(Clone, Copy, Debug)]
    enum Step {
        Read(Novelty, State),
        OldEvent,
        NewEvent,
        ComeBack,
        StartRescan,
        End,
        DoubtfulEnd,
    }

    fn working_state(state: State) -> WorkingState {
        match state {
            Plan => WorkingState::Mode(Some(Restriction::Plan)),
            Lift => WorkingState::Mode(None),
            Folder => WorkingState::Folder("folder".into()),
        }
    }

    fn rescan() -> Phase {
        Phase::Live.for_rescan()
    }

    fn fork() -> Phase {
        Phase::for_fork()
    }

    /// Returns the states that the session would follow.
    fn run(phase: &mut Phase, steps: &[Step]) -> Vec<WorkingState> {
        let mut followed = Vec::new();
        for &step in steps {
            match step {
                Read(novelty, state) => {
                    if phase.see_state(&working_state(state), novelty) {
                        followed.push(working_state(state));
                    }
                }
                OldEvent => phase.see_old_event(),
                NewEvent => phase.end_copy(),
                ComeBack => assert_eq!(phase.come_back(), []),
                StartRescan => *phase = phase.for_rescan(),
                End => followed.extend(phase.reach_end().states),
                DoubtfulEnd => {
                    let mut end = phase.reach_end();
                    end.doubt_states();
                    followed.extend(end.states);
                }
            }
        }
        followed
    }

    #[track_caller]
    fn assert_follows(start: &Phase, table: &[(&[Step], &[State])]) {
        for (steps, expected) in table {
            let expected = Vec::from_iter(expected.iter().copied().map(working_state));
            assert_eq!(run(&mut start.clone(), steps), expected, "after {steps:?} from {start:?}");
        }
    }

    #[test]
    fn each_step_leads_to_its_phase() {
        let table: [(Phase, &[Step], &str); 13] = [
            (Phase::Live, &[OldEvent, NewEvent, ComeBack, End], "Live"),
            (Phase::Live, &[StartRescan], "Rescan"),
            (rescan(), &[OldEvent, NewEvent, ComeBack], "Rescan"),
            (rescan(), &[End], "Live"),
            (fork(), &[OldEvent], "FirstRead"),
            (fork(), &[OldEvent, End], "Paused"),
            (fork(), &[End, OldEvent, End], "Paused"),
            (fork(), &[ComeBack], "Paused"),
            (fork(), &[NewEvent, OldEvent], "Complete"),
            (fork(), &[End, NewEvent], "Complete"),
            (fork(), &[NewEvent, End], "Live"),
            (fork(), &[End, StartRescan], "Rescan"),
            (fork(), &[StartRescan, End], "Live"),
        ];
        for (start, steps, expected) in table {
            let mut phase = start.clone();
            run(&mut phase, steps);
            let name = match phase {
                Phase::Live => "Live".to_owned(),
                Phase::Rescan(_) => "Rescan".to_owned(),
                Phase::Fork(fork) => format!("{:?}", fork.progress),
            };
            assert_eq!(name, expected, "after {steps:?} from {start:?}");
        }
    }

    #[test]
    fn a_live_read_follows_every_state_at_once() {
        let steps = [Read(Old, Plan), OldEvent, Read(Alike, Lift), Read(New, Folder)];
        assert_follows(&Phase::Live, &[(&steps, &[Plan, Lift, Folder])]);
    }

    #[test]
    fn a_rescan_and_a_copy_follow_the_last_new_states_at_their_end() {
        for start in [rescan(), fork()] {
            assert_follows(
                &start,
                &[
                    (&[OldEvent, Read(New, Plan)], &[]),
                    (&[OldEvent, Read(New, Plan), End], &[Plan]),
                    (&[OldEvent, Read(New, Lift), End], &[Lift]),
                    (&[OldEvent, Read(Unlike, Lift), End], &[Lift]),
                    (&[Read(New, Plan), NewEvent, Read(New, Lift), End], &[Lift]),
                    (&[Read(Old, Plan), Read(New, Lift), Read(Old, Folder), End], &[Lift]),
                    (&[Read(New, Folder), Read(New, Plan), End], &[Folder, Plan]),
                ],
            );
        }
    }

    #[test]
    fn a_state_that_was_read_before_is_not_followed_again() {
        for start in [rescan(), fork()] {
            assert_follows(
                &start,
                &[
                    (&[OldEvent, Read(Old, Lift), NewEvent, End], &[]),
                    (&[OldEvent, Read(Alike, Lift), NewEvent, End], &[]),
                    (&[OldEvent, Read(Alike, Plan), Read(Alike, Folder), End], &[]),
                ],
            );
        }
    }

    #[test]
    fn a_state_before_an_old_record_is_old_too() {
        for start in [rescan(), fork()] {
            assert_follows(
                &start,
                &[
                    (&[Read(New, Lift), Read(New, Folder), OldEvent, End], &[]),
                    (&[Read(New, Lift), Read(Old, Plan), End], &[]),
                ],
            );
        }
    }

    #[test]
    fn after_a_pause_in_a_copy_a_restriction_that_may_be_new_counts() {
        assert_follows(
            &fork(),
            &[
                (&[End, Read(Alike, Plan), End], &[Plan]),
                (&[End, Read(Alike, Plan), OldEvent, End], &[]),
                (&[End, Read(Old, Plan), End], &[]),
                (&[End, Read(Alike, Lift), Read(Alike, Folder), End], &[]),
            ],
        );
    }

    #[test]
    fn after_a_copy_every_state_is_new() {
        let steps = [Read(New, Plan), NewEvent, Read(Alike, Lift), OldEvent, End];
        assert_follows(&fork(), &[(&steps, &[Lift])]);
    }

    #[test]
    fn a_rescan_tells_of_a_new_id_after_its_last_old_event() {
        let table: [(&[Step], bool); 3] = [
            (&[OldEvent, Read(New, Plan), Read(Unlike, Lift)], true),
            (&[OldEvent, Read(Unlike, Lift)], false),
            (&[Read(New, Plan), OldEvent, Read(Unlike, Lift)], false),
        ];
        for (steps, expected) in table {
            let mut phase = rescan();
            run(&mut phase, steps);
            assert_eq!(phase.reach_end().has_new_id, expected, "after {steps:?}");
        }
    }

    #[test]
    fn in_doubt_only_a_restriction_and_a_forks_folder_count() {
        let restricted = [Read(New, Folder), Read(New, Plan), DoubtfulEnd];
        let lifted = [Read(New, Lift), NewEvent, DoubtfulEnd];
        assert_follows(&rescan(), &[(&restricted, &[Plan]), (&lifted, &[])]);
        assert_follows(&fork(), &[(&restricted, &[Folder, Plan]), (&lifted, &[])]);
    }
}
