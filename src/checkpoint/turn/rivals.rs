//! Tells a turn's changes from those of other sessions' turns in the same folder at the same time.
//!
//! A change that came while both ran is in the snapshots of both. It goes to the turn whose calls name
//! the file. If that does not decide, it is left alone. But a turn that ran wholly within another would
//! then have no change of its own, so it gets those, in doubt.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::calls::Calls;
use super::difference::Difference;

/// Another session's turn.
pub struct Rival {
    /// The session's name, or its id.
    pub session: String,
    pub calls: Calls,
    /// What has changed while it ran.
    pub changed: BTreeSet<PathBuf>,
    /// The repositories in which a branch or HEAD has moved while it ran.
    pub repositories: BTreeSet<PathBuf>,
    /// It began before the turn, and ended after it.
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
        let is_plainly_the_turns = turn.run("git") && !self.calls.run("git");
        self.calls.can_change_any_file() && self.repositories.contains(top) && !is_plainly_the_turns
    }
}

/// For a file that has changed while the turn ran, and that its calls can have changed.
pub fn owner_of<'a>(path: &Path, turn: &Calls, rivals: &'a [Rival]) -> Owner<'a> {
    let mut owner = Owner::Turn;
    for rival in rivals.iter().filter(|it| it.may_have_changed(path)) {
        // An edit says more than a command, which may only have read the file.
        let claim = |calls: &Calls| (calls.edit(path), calls.name(path));
        match claim(turn).cmp(&claim(&rival.calls)) {
            std::cmp::Ordering::Greater => {}
            std::cmp::Ordering::Equal if rival.encloses && !turn.name(path) => {
                owner = Owner::TurnOr(rival)
            }
            _ => return Owner::Rival(rival),
        }
    }
    owner
}
