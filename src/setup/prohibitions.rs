//! Holds every launch to the deny rules of all participants, and keeps denied files out of what
//! tandem itself hands to a model.

use std::path::Path;

use anyhow::Result;

use super::compare;
use crate::access::Roster;
use crate::conversation::Key;
use crate::harness::{Denied, Enforcement, Paths, Program, Prohibition, Start};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::git::{in_main_checkout, top_of_repository};
use crate::platform::private;
use crate::programs;
use crate::store::{Replica, Session, Store};

/// How many names a note lists. It has to fit on the bar.
const MOST_NAMES: usize = 8;
/// The kinds in [`compare`] whose lack the user is told of.
const NAMED_KINDS: [&str; 5] = ["instructions", "memory", "hooks", "subagents", "project's MCP"];

/// The files that any of some participants is denied to read.
pub struct DeniedFiles(Vec<Paths>);

impl DeniedFiles {
    /// By the rules that the participants have when they work in `folder`.
    pub fn of(store: &Store, participants: &[Participant], folder: &Path) -> Self {
        let rules = participants.iter().flat_map(|&it| rules_in(store, it, folder));
        let unreadable = rules.filter_map(|rule| match rule.denied {
            Denied::Reading(paths) => Some(paths),
            _ => None,
        });
        Self(unreadable.collect())
    }

    /// `file` is an absolute path. A link to a denied file is denied too.
    pub fn contains(&self, file: &Path) -> bool {
        self.0.iter().any(|paths| paths.contains(file))
    }
}

fn rules_in(store: &Store, participant: Participant, folder: &Path) -> Vec<Prohibition> {
    let mut rules = rules_of(participant, &programs::settings_in(store, participant, folder));
    rules.extend(rules_from_main_checkout(store, participant, folder));
    rules
}

/// A worktree lacks the settings that are not committed, has copies of denied files, and can reach
/// the originals. So the rules of its main checkout hold in it, on the paths of both.
fn rules_from_main_checkout(
    store: &Store,
    participant: Participant,
    folder: &Path,
) -> Vec<Prohibition> {
    let mut rules = Vec::new();
    let Some(top) = top_of_repository(folder) else { return rules };
    let Some(main_top) = in_main_checkout(top) else { return rules };
    let Some(main_folder) = in_main_checkout(folder) else { return rules };
    for rule in rules_of(participant, &programs::settings_in(store, participant, &main_folder)) {
        let mut moved = rule.clone();
        if let Denied::Reading(paths) | Denied::Editing(paths) = &mut moved.denied
            && let Ok(below) = paths.base.strip_prefix(&main_top)
        {
            paths.base = top.join(below).components().collect();
            rules.push(moved);
        }
        rules.push(rule);
    }
    // A rule that guards the whole main checkout is not meant to stop all work in a worktree.
    let any_file = folder.join("any-file");
    rules.retain(|rule| match &rule.denied {
        Denied::Reading(paths) | Denied::Editing(paths) => !paths.contains(&any_file),
        Denied::Command(_) | Denied::Other { .. } => true,
    });
    rules
}

fn rules_of(participant: Participant, program: &Program) -> Vec<Prohibition> {
    participant.spec().prohibitions.map(|it| it.read(program)).unwrap_or_default()
}

/// Where a launch's notes go.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
pub enum Occasion {
    Interface,
    /// What is said here may end in a script's log, so it is said again before an interface.
    Headless,
    /// The user would not see a note, so none is used up.
    Unwatched,
}

/// Holds a launch to the other participants' deny rules, and to its first account's mode.
/// Returns notes on what does not follow to this participant, each only the first time that it is
/// true in the project.
pub fn carry(
    installation: &Installation,
    session: &Session,
    participant: Participant,
    program: &mut Program,
    occasion: Occasion,
) -> Result<Vec<String>> {
    let store = &installation.store;
    let all = Roster::of(installation, session)?.participants();
    let replica = store.replica_in(&session.id, participant)?;
    let resumed = replica.as_ref().filter(|replica| !is_lifted(session, replica));
    // To name a mode would end the restriction that the native session was left in.
    if resumed.is_none_or(|replica| replica.read.working.restriction.is_none()) {
        match_first_account(store, &all, participant, program);
    }
    let rules = missing_rules(store, &all, participant, program);
    let start = Start {
        is_interface: occasion == Occasion::Interface,
        resumed: resumed.map(|replica| &replica.native),
    };
    let mut notes = enforce(participant, program, &rules, start);
    if occasion == Occasion::Unwatched {
        return Ok(Vec::new());
    }
    notes.extend(unlent_note(installation, session, participant));
    notes.retain(|note| mark_as_said(installation, session, occasion, note));
    Ok(notes)
}

/// Whether a launch frees the replica of the restriction that it was left in.
fn is_lifted(session: &Session, replica: &Replica) -> bool {
    let working = &replica.read.working;
    working.restriction.is_some()
        && (session.restriction.is_none() || working.is_restriction_carried)
}

/// The first account of a harness is its first participant in switching order.
fn match_first_account(
    store: &Store,
    all: &[Participant],
    participant: Participant,
    program: &mut Program,
) {
    let first = all.iter().copied().find(|it| it.spec().name == participant.spec().name);
    if let Some(first) = first
        && first != participant
        && let Some(prohibitions) = participant.spec().prohibitions
    {
        let first = programs::settings_in(store, first, &program.env.cwd);
        prohibitions.match_first_account(program, &first);
    }
}

/// The rules that the participant would not apply by itself, each once.
fn missing_rules(
    store: &Store,
    all: &[Participant],
    participant: Participant,
    program: &Program,
) -> Vec<Prohibition> {
    let is_same = |one: &Prohibition, other: &Prohibition| match one.denied {
        Denied::Other { .. } => one == other,
        _ => one.denied == other.denied,
    };
    let own = rules_of(participant, program);
    let mut missing = Vec::new();
    let others = all.iter().filter(|&&other| other != participant);
    let mut rules =
        Vec::from_iter(others.flat_map(|&other| rules_in(store, other, &program.env.cwd)));
    rules.extend(rules_from_main_checkout(store, participant, &program.env.cwd));
    for rule in rules {
        if !own.iter().chain(&missing).any(|known| is_same(known, &rule)) {
            missing.push(rule);
        }
    }
    missing
}

/// Returns notes. A rule that cannot be applied does not keep the harness from starting.
fn enforce(
    participant: Participant,
    program: &mut Program,
    rules: &[Prohibition],
    start: Start,
) -> Vec<String> {
    let mut notes = Vec::new();
    if rules.is_empty() {
        return notes;
    }
    let rules = Vec::from_iter(rules);
    let outcome = participant.spec().prohibitions.map(|it| it.enforce(program, &rules, start));
    let Enforcement { unenforced, caveat } = match outcome {
        Some(Ok(enforcement)) => enforcement,
        Some(Err(error)) => {
            notes.push(format!("cannot give {participant} the others' deny rules: {error:#}"));
            return notes;
        }
        None => Enforcement { unenforced: rules, caveat: None },
    };
    if !unenforced.is_empty() {
        let mut wordings = Vec::new();
        for rule in unenforced {
            // In a worktree, one rule is applied in two places.
            if !wordings.contains(&rule.wording) {
                wordings.push(rule.wording.clone());
            }
        }
        notes.push(format!("{participant} cannot enforce your deny rules {}", listed(&wordings)));
    }
    notes.extend(caveat.map(|caveat| format!("{participant} {caveat}")));
    notes
}

/// Names the kinds of set-up that another participant has, and that this one is not lent.
fn unlent_note(
    installation: &Installation,
    session: &Session,
    participant: Participant,
) -> Option<String> {
    let mut lacking = Vec::new();
    for share in compare(installation, session.folder()) {
        if share.harness == participant
            && NAMED_KINDS.contains(&share.kind)
            && !share.lacking.is_empty()
        {
            lacking.push(format!("{} ({})", share.kind, listed(&share.lacking)));
        }
    }
    if lacking.is_empty() {
        return None;
    }
    Some(format!("these do not follow to {participant}: {}", lacking.join(", ")))
}

fn listed(names: &[String]) -> String {
    match names.split_at_checked(MOST_NAMES) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", first.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}

/// Whether the note is new in the session's project. Only a hash of it is kept, as an empty file's
/// name. If that cannot be written, the note is said again.
fn mark_as_said(
    installation: &Installation,
    session: &Session,
    occasion: Occasion,
    note: &str,
) -> bool {
    let project = in_main_checkout(&session.cwd).unwrap_or_else(|| session.cwd.clone());
    let mark = |occasion: Occasion| {
        let occasion: &str = occasion.into();
        let key = Key::of(project.as_os_str().as_encoded_bytes()).part(occasion).part(note);
        installation.env.tandem_home().join(format!("said/{key}"))
    };
    if mark(Occasion::Interface).exists() || mark(occasion).exists() {
        return false;
    }
    let _ = private::replace(&mark(occasion), "");
    true
}
