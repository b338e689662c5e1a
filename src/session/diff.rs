//! What turns did to the files.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::changes::{self, ChangedFile};
use crate::access::{Audience, Roster};
use crate::checkpoint::{Change, Inspector, Names};
use crate::installation::Installation;
use crate::problem::Problem;
use crate::session::Client;
use crate::setup::prohibitions::DeniedFiles;
use crate::store::Store;
use crate::store::{Content, Provenance, Seq, Session};

#[derive(Clone)]
pub enum Turns {
    Last,
    /// One turn, even if it was rewound or undone.
    One(u64),
    /// The turns in the range that are still in the conversation.
    Range(RangeInclusive<u64>),
    All,
}

pub struct Diff {
    /// The turns' numbers, oldest first. There is at least one.
    pub turns: Vec<u64>,
    pub files: Vec<ChangedFile>,
    pub patch: Content<Vec<u8>>,
    /// Why the patch may lack changes of the turns, or hold somebody else's.
    pub doubts: Vec<String>,
    /// What the patch cannot show.
    pub notes: Vec<String>,
    /// The turns may have changed a file that `files` lacks, and `doubts` or `notes` say so.
    pub is_partial: bool,
    /// The turns ran a command, and only the folders that checkpoints cover were watched.
    pub ran_commands: bool,
}

fn listed(names: &Names, files: &BTreeMap<PathBuf, Change>) -> Vec<ChangedFile> {
    let file = |(path, change): (&PathBuf, &Change)| {
        ChangedFile::new(names.one(path), change.before.is_some(), change.after.is_some())
    };
    files.iter().map(file).collect()
}

/// What the turns did to the files. With `is_summary` the patch only counts the changed lines.
/// An agent gets no patch of a file that a deny rule hides.
pub fn diff(client: &Client, session: &Session, turns: &Turns, is_summary: bool) -> Result<Diff> {
    let session = &changes::catch_up(client, session)?;
    let turns = numbers_of(client.store(), session, turns)?;
    let mut inspector = Inspector::new(client.installation(), session);
    let mut known = Vec::new();
    let mut unknown = Vec::new();
    for &turn in &turns {
        match inspector.changes_of(turn) {
            Ok(changes) => known.push(changes),
            Err(why) if turns.len() > 1 => unknown.push(format!("{why:#}")),
            Err(why) => return Err(why),
        }
    }
    let mut withheld = BTreeSet::new();
    if client.reader != Audience::User && !is_summary {
        let participants = Roster::of(client.installation(), session)?.participants();
        let denied = DeniedFiles::of(client.store(), &participants, session.folder());
        for turn in &mut known {
            let taken = turn.files.extract_if(.., |path, _| denied.contains(path));
            withheld.extend(taken.map(|(path, _)| path));
        }
    }
    let mut patch = inspector.patch(&known, is_summary)?;
    if !withheld.is_empty() {
        let files = inspector.names.several(&withheld);
        patch.notes.push(format!("the user's deny rules keep {files} out of this diff"));
        patch.is_partial = true;
    }
    patch.doubts.append(&mut unknown);
    Ok(Diff {
        turns,
        files: listed(&inspector.names, &patch.files),
        patch: Provenance::anonymous(session.conversation).seal(patch.text),
        is_partial: patch.is_partial || !patch.doubts.is_empty(),
        doubts: patch.doubts,
        notes: patch.notes,
        ran_commands: known.iter().any(|turn| turn.ran_commands),
    })
}

fn numbers_of(store: &Store, session: &Session, turns: &Turns) -> Result<Vec<u64>> {
    let range = match turns {
        Turns::One(number) => return changes::turn(store, session, *number).map(|_| vec![*number]),
        Turns::Last => {
            let events = store.last_turns(session.conversation, 1)?;
            let opening = events.first().filter(|it| it.opens_turn);
            return Ok(vec![opening.context("the conversation has no turn yet")?.turn]);
        }
        Turns::Range(range) => {
            changes::turn(store, session, *range.start())?;
            changes::turn(store, session, *range.end())?;
            range.clone()
        }
        Turns::All => 0..=u64::MAX,
    };
    let mut numbers = Vec::new();
    for conversation in store.conversations(&session.id)? {
        for header in store.backwards(conversation, Seq::MAX) {
            let header = header?;
            if header.opens_turn && range.contains(&header.turn) {
                numbers.push(header.turn);
            }
        }
    }
    numbers.sort_unstable();
    numbers.dedup();
    ensure!(
        !numbers.is_empty(),
        Problem::missing("the conversation has no such turn")
            .advise("`tandem log` shows those that it has")
    );
    Ok(numbers)
}

/// The files that each of a session's turns has changed.
pub struct FilesByTurn<'a>(Inspector<'a>);

impl<'a> FilesByTurn<'a> {
    pub fn new(installation: &'a Installation, session: &Session) -> Self {
        Self(Inspector::new(installation, session))
    }

    /// `None` if that is not known.
    pub fn of(&mut self, turn: u64) -> Option<Vec<ChangedFile>> {
        let changes = self.0.files_of(turn)?;
        Some(listed(&self.0.names, &changes.files))
    }
}
