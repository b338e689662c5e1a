//! Lends a harness the skills, commands and user-wide instructions of the others, for one launch.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::instructions::{check_text, masked_copy};
use crate::access::Audience;
use crate::access::Roster;
use crate::config::Config;
use crate::harness::{Inventory, Loan, Program, Skill};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::user_file;
use crate::programs;
use crate::store::Provenance;
use crate::store::Store;
use crate::sync::Engine;

/// One kind of set-up, in one harness.
#[derive(Serialize)]
pub struct Share {
    pub kind: &'static str,
    pub harness: Participant,
    pub own: Vec<String>,
    pub lent: Vec<String>,
    /// What another harness has, and this one does not get.
    pub lacking: Vec<String>,
}

fn inventories(store: &Store, all: &[Participant], folder: &Path) -> Vec<(Participant, Inventory)> {
    let inventory = |participant: Participant| {
        let settings = programs::settings_in(store, participant, folder);
        Some((participant, participant.spec().setup?.inventory(&settings)))
    };
    all.iter().copied().filter_map(inventory).collect()
}

/// What the other harnesses have and `to` lacks. Of two skills with one name, the first is lent.
fn loan(config: &Config, to: Participant, all: &[(Participant, Inventory)]) -> Loan {
    let mut loan = Loan::default();
    if !config.shares_setup {
        return loan;
    }
    let Some((_, own)) = all.iter().find(|(participant, _)| *participant == to) else {
        return loan;
    };
    if own.instructions.is_none() {
        loan.instructions.extend(all.iter().find_map(|(_, other)| other.instructions.clone()));
    }
    let skills = || all.iter().flat_map(|(_, other)| &other.skills);
    for skill in skills() {
        let is_same_file = |other: &Skill| user_file::is_same(&other.path, &skill.path);
        let clashes = |other: &Skill| other.name.eq_ignore_ascii_case(&skill.name);
        // A skill that is turned off in one harness is not lent from another that reads the same file.
        let is_off = skills().any(|other| other.is_off && is_same_file(other));
        if !is_off && !own.skills.iter().chain(&loan.skills).any(clashes) {
            loan.skills.push(skill.clone());
        }
    }
    loan
}

/// Returns warnings. `masked_copies` of the project's instructions are lent even if `share_setup`
/// is off. Each of tandem's own `commands` is lent unless the user has a skill of its name.
pub(super) fn lend(
    engine: &Engine,
    all: &[Participant],
    participant: Participant,
    program: &mut Program,
    masked_copies: Vec<PathBuf>,
    commands: &[Skill],
) -> Vec<String> {
    let Some(setup) = participant.spec().setup else { return Vec::new() };
    let all = if engine.config().shares_setup {
        inventories(engine.store(), all, &program.env.cwd)
    } else {
        Vec::new()
    };
    let mut loan = loan(engine.config(), participant, &all);
    let unread = loan.skills.extract_if(.., |skill| skill.fault.is_some());
    let mut warnings: Vec<_> = unread
        .filter_map(|it| Some(format!("{participant} starts without {}: {}", it.name, it.fault?)))
        .collect();
    // Points the path to a masked copy if one is needed, and says whether the file can be lent.
    let mut prepare = |path: &mut PathBuf| {
        match check_text(path).and_then(|()| masked_copy(engine, path, participant)) {
            Ok(Some(copy)) => *path = copy,
            Ok(None) => {}
            Err(error) => {
                warnings.push(format!("{participant} starts without {error:#}"));
                return false;
            }
        }
        true
    };
    loan.instructions.retain_mut(&mut prepare);
    loan.instructions.extend(masked_copies);
    loan.skills.retain_mut(|skill| {
        for text in [&mut skill.description, &mut skill.body] {
            let lent = Provenance::UNCONFINED.note(text);
            *text = engine.gate().text(lent, Audience::of(participant)).unwrap_or_default();
        }
        prepare(&mut skill.path)
    });
    let is_free = |it: &&Skill| {
        all.iter().flat_map(|(_, any)| &any.skills).all(|users| users.name != it.name)
    };
    loan.skills.extend(commands.iter().filter(is_free).cloned());
    if !loan.instructions.is_empty() || !loan.skills.is_empty() {
        warnings.extend(setup.borrow(program, &loan).unwrap_or_else(|error| {
            vec![format!(
                "{participant} starts without the others' skills and instructions: {error:#}"
            )]
        }));
    }
    warnings
}

/// Every kind that any harness has in this folder, for each harness.
pub fn compare(installation: &Installation, folder: &Path) -> Vec<Share> {
    type Names = fn(&Inventory) -> Vec<String>;
    let kinds: [(&str, Names); 5] = [
        ("skills, commands", |it| {
            it.skills.iter().filter(|it| !it.is_off).map(|it| it.name.clone()).collect()
        }),
        ("instructions", |it| it.instructions.iter().map(|it| it.display().to_string()).collect()),
        ("hooks", |it| it.hooks.clone()),
        ("subagents", |it| it.subagents.clone()),
        ("project's MCP", |it| it.project_servers.clone()),
    ];
    let all = inventories(&installation.store, &Roster::here(installation).participants(), folder);
    let mut shares = Vec::new();
    for (kind, names) in kinds {
        let names = |inventory: &Inventory| BTreeSet::from_iter(names(inventory));
        let every: BTreeSet<_> = all.iter().flat_map(|(_, inventory)| names(inventory)).collect();
        if every.is_empty() {
            continue;
        }
        for (participant, inventory) in &all {
            let Loan { mut skills, instructions } = loan(&installation.config, *participant, &all);
            skills.retain(|skill| skill.fault.is_none());
            let lent = names(&Inventory {
                skills,
                instructions: instructions.into_iter().next(),
                ..Inventory::default()
            });
            let own = names(inventory);
            // Any one file of instructions is enough.
            let is_served = kind == "instructions" && own.len() + lent.len() > 0;
            let lacking =
                every.iter().filter(|it| !(is_served || own.contains(*it) || lent.contains(*it)));
            let lacking = lacking.cloned().collect();
            let own = Vec::from_iter(own);
            let lent = Vec::from_iter(lent);
            shares.push(Share { kind, harness: *participant, own, lent, lacking });
        }
    }
    shares
}
