//! Snapshots of a project's files around each turn, and taking a turn's changes back.
//!
//! **The guarantee.** Undo removes only what a turn surely made, and whatever it removes or overwrites
//! is saved first, so that `redo` can bring it back.
//!
//! **The hard idea.** The difference between the snapshots before and after a turn is not what the turn
//! did. It holds too much, since the user and other sessions work in the same folder. It also shows too
//! little: a file that is new to the second snapshot may be an ignored one under another name, or all
//! that is left of a dump that neither snapshot holds. So a difference passes three sieves, and whatever
//! one of them holds back stays on the disk and is named to the user:
//!
//! ```text
//!   snapshot before --+
//!                     +-- the difference
//!   snapshot after  --+        |
//!                              |  Whose is it?       The turn's calls, and other sessions' turns
//!                              |                     (turn/changes.rs, turn/rivals.rs)
//!                              |  Is it the only     The file's age, and what vanished beside it
//!                              |  copy of anything?  (turn/origins/)
//!                              |  What came since?   A three-way merge with the file as it is now
//!                              v                     (plan/files.rs)
//!                          the plan --> saved for redo (plan/record.rs) --> written (plan/write.rs)
//! ```
//!
//! `recorder` decides when snapshots are taken, `snapshot` takes them, and `store` keeps them.
//! `repository` knows the user's branches and index, which go back in the same way as files.

mod area;
mod git;
mod names;
mod patch;
mod plan;
mod recorder;
mod relocation;
mod repository;
mod snapshot;
mod store;
#[cfg(test)]
mod stored_form_tests;
mod turn;

pub use area::why_off;
pub use names::Names;
pub use plan::{
    BranchMove, Direction, InTheWay, Plan, PlannedFile, commit_at, copy_snapshot, tidy_records,
};
pub use recorder::Recorder;
pub use relocation::note_move;
pub use snapshot::take_widest;
pub use store::{Change, MOST_BYTES, bytes_on_disk, check_stores, erase, mend_stores};
pub use turn::{Inspector, is_unasked};
