//! Tells a turn's changes from those of other sessions' turns in the same folder at the same time.
//!
//! A change that came while both ran is in the snapshots of both. It goes to the turn whose calls have
//! the better claim to the file, and with equal claims it is left alone. A turn gets it only in doubt if
//! its command may just have read the file, or if it ran wholly within the other turn and so would
//! otherwise have no change of its own.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::calls::Calls;
use super::difference::Difference;

/// Another session's turn.
pub struct Rival {
    /// The session's name, or its id.
    pub session: String,
    pub calls: Calls,
    /// The files that changed while the rival's turn ran.
    pub changed: BTreeSet<PathBuf>,
    /// The repositories in which a branch or HEAD moved while the rival's turn ran.
    pub repositories: BTreeSet<PathBuf>,
    /// The rival's turn began before the inspected turn, and ended after it.
    pub encloses: bool,
}

pub enum Owner<'a> {
    Turn,
    /// Probably the turn, but the rival could have done it too.
    TurnOr(&'a Rival),
    Rival(&'a Rival),
}

impl Rival {
    pub fn new(session: String, calls: Calls, differences: &[Difference], encloses: bool) -> Self {
        let mut changed = BTreeSet::new();
        let mut repositories = BTreeSet::new();
        for difference in differences {
            changed.extend(difference.files.keys().cloned());
            for top in difference.after.repositories.keys() {
                if difference.activity_in(top).is_some_and(|it| it.changes_history()) {
                    repositories.insert(top.clone());
                }
            }
        }
        Self { session, calls, changed, repositories, encloses }
    }

    fn may_have_changed(&self, path: &Path) -> bool {
        self.calls.edit(path) || (self.calls.can_change_any_file() && self.changed.contains(path))
    }

    pub fn may_have_committed(&self, top: &Path, turn: &Calls) -> bool {
        let is_plainly_the_turns = turn.run("git") && turn.run("commit") && !self.calls.run("git");
        self.calls.can_change_any_file() && self.repositories.contains(top) && !is_plainly_the_turns
    }
}

/// Decides whose change it is, for a file that changed while the turn ran.
pub fn owner_of<'a>(path: &Path, turn: &Calls, rivals: &'a [Rival]) -> Owner<'a> {
    let mut owner = Owner::Turn;
    for rival in rivals.iter().filter(|it| it.may_have_changed(path)) {
        owner = match (Claim::of(turn, path), Claim::of(&rival.calls, path)) {
            (Claim::Wrote, Claim::Named | Claim::None) => continue,
            (Claim::Named, Claim::None) => Owner::TurnOr(rival),
            (Claim::None, Claim::None) if rival.encloses => Owner::TurnOr(rival),
            _ => return Owner::Rival(rival),
        };
    }
    owner
}

/// How strongly a turn's calls tie it to a file, from the strongest claim to the weakest.
enum Claim {
    /// An edit tool changed the file, or a command sent its output there.
    Wrote,
    /// A command mentions the file, and may only have read it.
    Named,
    None,
}

impl Claim {
    fn of(calls: &Calls, path: &Path) -> Self {
        if calls.write(path) {
            Self::Wrote
        } else if calls.name(path) {
            Self::Named
        } else {
            Self::None
        }
    }
}
