//! The phase that reading a replica is in, and what it means for the mode and the folder.
//!
//! A replica is usually read live: each record is news. In two phases its harness's old records come
//! by again. A rescan reads the native session from its start, and a fork begins with a copy of its
//! parent. The ledger recognises old events there, but a record of a mode or a folder has no
//! identity. Following an old one could lift plan mode, or send the next harness to a folder that
//! the user has left. So such states are held back, and judged by the events around them:
//!
//! - A state before an event that the journal has is old, and is dropped.
//! - A state after the first new event is new.
//! - In between, a restriction counts, since a mistake there changes no file. A lift needs a new
//!   prompt after it.
//!
//! ```text
//! any phase ──rescan──▶ Rescan ──end──▶ Live
//!
//! a new fork: FirstRead ──end──▶ Paused ◀──end / old event──▶ Resumed
//!             any of the three ──new event or delivery──▶ Complete ──end──▶ Live
//! ```
//!
//! Nothing here does I/O. `sync::working_state` applies the outcome to the session.

use std::mem::{discriminant, take};
use std::path::PathBuf;

use super::Seq;
use crate::harness::{Restriction, WorkingState};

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
    /// A new event has come since the last one that the journal had.
    pub(super) has_new_event: bool,
    /// The last folder that the replica had told of when the rescan began.
    pub(super) folder_before: Option<PathBuf>,
    pub(super) held: HeldStates,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fork {
    pub(super) progress: CopyProgress,
    /// Discarded events that the copy has turned out to hold.
    pub(super) regained: Vec<Seq>,
    /// The session's mode and folder before it followed states at what seemed the copy's end.
    pub(super) displaced: Vec<WorkingState>,
    pub(super) held: HeldStates,
}

/// No harness marks the end of a fork's copy, and tandem may read it while it is being written.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum CopyProgress {
    /// The fork has yet to be compared with the replica that it succeeds.
    #[default]
    FirstRead,
    /// It has been read to its end, and has copied no event since.
    Paused,
    /// More of the copy has come after such an end.
    Resumed,
    /// The fork has an event that its parent lacks, so the copy is over.
    Complete,
}

/// The last mode and the last folder that were told of since the last event that the journal had.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct HeldStates {
    pub(super) states: Vec<WorkingState>,
    /// The replica's mode when the phase began. Finding that mode again is no news.
    pub(super) mode_before: Option<Restriction>,
}

/// What is left to do once a replica has been read to its end.
#[derive(Debug, Default, PartialEq)]
pub struct EndOfRead {
    /// The held states that the session is to follow.
    pub states: Vec<WorkingState>,
    /// A rescan has ended in this folder, and the replica was in another before. That is a move,
    /// unless the rescan finds that the end of the native session has been lost.
    pub changed_folder: Option<PathBuf>,
    pub ends_rescan: bool,
    /// As in [`Fork`].
    pub regained: Vec<Seq>,
}

impl HeldStates {
    fn after(mode_before: Option<Restriction>) -> Self {
        Self { states: Vec::new(), mode_before }
    }

    fn put(&mut self, state: WorkingState) {
        self.states.retain(|earlier| discriminant(earlier) != discriminant(&state));
        self.states.push(state);
    }

    fn restriction(&self) -> Option<Restriction> {
        self.states.iter().rev().find_map(|state| match state {
            WorkingState::Mode(mode) => Some(*mode),
            WorkingState::Folder(_) => None,
        })?
    }

    fn folder(&self) -> Option<PathBuf> {
        self.states.iter().rev().find_map(|state| match state {
            WorkingState::Mode(_) => None,
            WorkingState::Folder(folder) => Some(folder.clone()),
        })
    }

    fn added_restriction(&self) -> Option<WorkingState> {
        let restriction = self.restriction()?;
        (Some(restriction) != self.mode_before).then_some(WorkingState::Mode(Some(restriction)))
    }

    fn drop_lift(&mut self) {
        if self.restriction().is_none() {
            self.states.retain(|state| matches!(state, WorkingState::Folder(_)));
        }
    }
}

impl Phase {
    /// The first phase of a fork whose parent is in this phase, and in the mode `restriction`.
    pub(super) fn for_fork(&self, restriction: Option<Restriction>) -> Self {
        let mode_before = match self {
            Self::Rescan(rescan) => rescan.held.mode_before,
            Self::Live | Self::Fork(_) => restriction,
        };
        Self::Fork(Fork { held: HeldStates::after(mode_before), ..Fork::default() })
    }

    /// Begins a rescan of a replica that was last in this mode and folder. Halfway through another
    /// rescan those are old ones, so what the other rescan began with is kept.
    pub(super) fn for_rescan(&self, mode: Option<Restriction>, folder: Option<PathBuf>) -> Self {
        Self::Rescan(match self {
            Self::Rescan(unfinished) => Rescan {
                has_new_event: false,
                held: HeldStates::after(unfinished.held.mode_before),
                ..unfinished.clone()
            },
            Self::Live | Self::Fork(_) => {
                Rescan { folder_before: folder, held: HeldStates::after(mode), ..Rescan::default() }
            }
        })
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

    /// Whether the replica is a fork whose harness may still be copying.
    pub fn is_copying(&self) -> bool {
        matches!(self, Self::Fork(fork) if fork.progress != CopyProgress::Complete)
    }

    /// The same, and the journal has already followed the part that was copied first.
    pub fn is_copying_late(&self) -> bool {
        use CopyProgress::{Paused, Resumed};
        matches!(self, Self::Fork(Fork { progress: Paused | Resumed, .. }))
    }

    /// Whether the next record may be one that was read before.
    pub fn repeats_records(&self) -> bool {
        self.is_rescan() || self.is_copying()
    }

    fn copying_fork(&mut self) -> Option<&mut Fork> {
        match self {
            Self::Fork(fork) if fork.progress != CopyProgress::Complete => Some(fork),
            _ => None,
        }
    }

    /// Holds the state back until the end of the read, and says so, unless it is news at once.
    pub fn hold(&mut self, state: &WorkingState) -> bool {
        let is_copying = self.is_copying();
        let held = match self {
            Self::Rescan(rescan) => &mut rescan.held,
            // After the copy, a new state must not be overwritten by an older one that still waits.
            Self::Fork(fork) if is_copying || !fork.held.states.is_empty() => &mut fork.held,
            Self::Fork(_) | Self::Live => return false,
        };
        held.put(state.clone());
        true
    }

    /// An event has been read that the journal has already.
    pub fn see_old_event(&mut self) {
        if let Self::Rescan(rescan) = self {
            rescan.held.states.clear();
            rescan.has_new_event = false;
        } else if let Some(fork) = self.copying_fork() {
            fork.held.states.clear();
            if fork.progress == CopyProgress::Paused {
                fork.progress = CopyProgress::Resumed;
            }
        }
    }

    /// An event has been read that the journal lacks, and no old one is known to follow.
    pub fn see_new_event(&mut self, is_prompt: bool) {
        if let Self::Rescan(rescan) = self {
            if !rescan.has_new_event && !is_prompt {
                rescan.held.drop_lift();
            }
            rescan.has_new_event = true;
        } else if let Some(fork) = self.copying_fork() {
            // A lift that was written after the copy had paused is the user's.
            if !is_prompt && fork.progress != CopyProgress::Paused {
                fork.held.drop_lift();
            }
            fork.progress = CopyProgress::Complete;
            fork.displaced.clear();
        }
    }

    /// tandem has appended events, which it does only when the harness is out of the replica.
    pub fn see_delivery(&mut self) {
        if self.is_copying() {
            self.see_new_event(false);
        }
    }

    /// A fork's copy holds an event that was discarded, perhaps because it was copied late.
    pub fn see_discarded_event(&mut self, event: Seq) {
        if let Some(fork) = self.copying_fork() {
            fork.regained.push(event);
        }
    }

    /// Remembers a state of the session that a fork is replacing, in case the copy goes on.
    pub fn note_displaced(&mut self, state: WorkingState) {
        if let Some(fork) = self.copying_fork()
            && fork.displaced.iter().all(|first| discriminant(first) != discriminant(&state))
        {
            fork.displaced.push(state);
        }
    }

    pub fn take_displaced(&mut self) -> Vec<WorkingState> {
        self.copying_fork().map(|fork| take(&mut fork.displaced)).unwrap_or_default()
    }

    /// The user has come back to a retired replica, which is compared with its predecessor without
    /// being read first. Returns the events that it has regained.
    pub fn come_back(&mut self) -> Vec<Seq> {
        let Self::Fork(fork) = self else { return Vec::new() };
        if fork.progress == CopyProgress::FirstRead {
            fork.progress = CopyProgress::Resumed;
        }
        take(&mut fork.regained)
    }

    /// The replica has been read as far as it is written.
    pub fn reach_end(&mut self) -> EndOfRead {
        match take(self) {
            Self::Live => EndOfRead::default(),
            Self::Rescan(rescan) => rescan.end(),
            Self::Fork(mut fork) => {
                let end = fork.end();
                if fork.progress != CopyProgress::Complete {
                    *self = Self::Fork(Fork { progress: CopyProgress::Paused, ..fork });
                }
                end
            }
        }
    }
}

impl Rescan {
    fn end(self) -> EndOfRead {
        let mut end = EndOfRead { ends_rescan: true, ..EndOfRead::default() };
        if self.has_new_event {
            end.states = self.held.states;
            return end;
        }
        end.states.extend(self.held.added_restriction());
        if let Some(before) = self.folder_before {
            end.changed_folder = self.held.folder().filter(|folder| *folder != before);
        }
        end
    }
}

impl Fork {
    fn end(&mut self) -> EndOfRead {
        let held = take(&mut self.held);
        let states = match self.progress {
            CopyProgress::Paused | CopyProgress::Complete => held.states,
            CopyProgress::FirstRead | CopyProgress::Resumed => {
                // The folder counts, because Codex changes its folder by making a fork.
                let folder = held.folder().map(WorkingState::Folder);
                folder.into_iter().chain(held.added_restriction()).collect()
            }
        };
        EndOfRead { states, regained: take(&mut self.regained), ..EndOfRead::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Step::*;

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Step {
        Plan,
        Lift,
        Folder(&'static str),
        OldEvent,
        NewPrompt,
        NewAnswer,
        Delivery,
        ComeBack,
        StartRescan,
        End,
    }

    impl Step {
        fn state(self) -> Option<WorkingState> {
            match self {
                Plan => Some(WorkingState::Mode(Some(Restriction::Plan))),
                Lift => Some(WorkingState::Mode(None)),
                Folder(path) => Some(WorkingState::Folder(path.into())),
                _ => None,
            }
        }
    }

    fn rescan() -> Phase {
        Phase::Live.for_rescan(None, Some("before".into()))
    }

    fn fork() -> Phase {
        Phase::Live.for_fork(None)
    }

    /// Returns the states that the session would follow.
    fn run(phase: &mut Phase, steps: &[Step]) -> Vec<WorkingState> {
        let mut followed = Vec::new();
        for step in steps {
            match step {
                Plan | Lift | Folder(_) => {
                    followed.extend(step.state().filter(|it| !phase.hold(it)))
                }
                OldEvent => phase.see_old_event(),
                NewPrompt => phase.see_new_event(true),
                NewAnswer => phase.see_new_event(false),
                Delivery => phase.see_delivery(),
                ComeBack => assert_eq!(phase.come_back(), []),
                StartRescan => *phase = phase.for_rescan(None, None),
                End => {
                    let end = phase.reach_end();
                    followed.extend(end.states);
                    followed.extend(end.changed_folder.map(WorkingState::Folder));
                }
            }
        }
        followed
    }

    #[track_caller]
    fn assert_follows(start: &Phase, table: &[(&[Step], &[Step])]) {
        for (steps, expected) in table {
            let expected = Vec::from_iter(expected.iter().filter_map(|step| step.state()));
            assert_eq!(run(&mut start.clone(), steps), expected, "after {steps:?}");
        }
    }

    #[test]
    fn each_step_leads_to_its_phase() {
        let table: [(Phase, &[Step], &str); 14] = [
            (Phase::Live, &[OldEvent, NewPrompt, Delivery, ComeBack, End], "Live"),
            (Phase::Live, &[StartRescan], "Rescan"),
            (rescan(), &[OldEvent, NewPrompt, Delivery, ComeBack], "Rescan"),
            (rescan(), &[End], "Live"),
            (fork(), &[OldEvent], "FirstRead"),
            (fork(), &[OldEvent, End], "Paused"),
            (fork(), &[End, OldEvent], "Resumed"),
            (fork(), &[End, OldEvent, End], "Paused"),
            (fork(), &[ComeBack], "Resumed"),
            (fork(), &[NewAnswer, OldEvent], "Complete"),
            (fork(), &[End, Delivery], "Complete"),
            (fork(), &[NewPrompt, End], "Live"),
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
        let steps = [Plan, OldEvent, Lift, Folder("a")];
        assert_follows(&Phase::Live, &[(&steps, &[Plan, Lift, Folder("a")])]);
    }

    #[test]
    fn a_rescan_and_a_copy_judge_a_state_by_the_events_around_it() {
        for start in [rescan(), fork()] {
            assert_follows(
                &start,
                &[
                    (&[Plan, Folder("a"), OldEvent, End], &[]),
                    (&[OldEvent, Plan], &[]),
                    (&[OldEvent, Plan, End], &[Plan]),
                    (&[OldEvent, Lift, End], &[]),
                    (&[OldEvent, Plan, Lift, End], &[]),
                    (&[OldEvent, Lift, NewPrompt, End], &[Lift]),
                    (&[OldEvent, Lift, Folder("a"), NewAnswer, End], &[Folder("a")]),
                    (&[OldEvent, Plan, NewAnswer, End], &[Plan]),
                    (&[OldEvent, NewAnswer, Lift, NewAnswer, End], &[Lift]),
                    (&[OldEvent, Plan, NewPrompt, Lift, End], &[Lift]),
                    (&[OldEvent, Folder("a"), End], &[Folder("a")]),
                ],
            );
        }
    }

    #[test]
    fn the_mode_that_the_replica_had_is_no_news() {
        let planning = Some(Restriction::Plan);
        for start in [Phase::Live.for_rescan(planning, None), Phase::Live.for_fork(planning)] {
            assert_follows(&start, &[(&[OldEvent, Plan, End], &[])]);
        }
    }

    #[test]
    fn a_rescan_that_starts_over_keeps_what_the_first_began_with() {
        let start = Phase::Live.for_rescan(Some(Restriction::Plan), Some("before".into()));
        assert_follows(
            &start,
            &[(&[NewPrompt, StartRescan, Plan, Folder("a"), End], &[Folder("a")])],
        );
    }

    #[test]
    fn a_rescan_follows_its_last_folder_only_if_that_is_known_to_differ() {
        assert_follows(&rescan(), &[(&[OldEvent, Folder("before"), End], &[])]);
        assert_follows(
            &Phase::Live.for_rescan(None, None),
            &[(&[OldEvent, Folder("a"), End], &[])],
        );
    }

    #[test]
    fn a_lift_after_a_pause_counts_unless_more_was_copied() {
        assert_follows(
            &fork(),
            &[
                (&[OldEvent, End, Lift, End], &[Lift]),
                (&[OldEvent, End, Lift, NewAnswer, End], &[Lift]),
                (&[OldEvent, End, OldEvent, Lift, End], &[]),
                (&[OldEvent, End, OldEvent, Lift, NewAnswer, End], &[]),
            ],
        );
    }
}
