//! Lends a harness the skills, commands, instructions and memories of the others, for one launch.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::instructions::{self, Listing};
use super::passages;
use super::prohibitions::DeniedFiles;
use crate::access::{Audience, Roster};
use crate::config::Config;
use crate::conversation::Key;
use crate::harness::{Inventory, Loan, Program, RuleFile, RuleKind, Skill};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::{entries, private, user_file};
use crate::programs;
use crate::store::{Provenance, Session, Store};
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

/// The skills that the others have and `to` lacks. Of two with one name, the first is lent.
fn missing_skills(
    config: &Config,
    to: Participant,
    all: &[(Participant, Inventory)],
    denied: &DeniedFiles,
) -> Vec<Skill> {
    let mut missing = Vec::new();
    if !config.shares_setup {
        return missing;
    }
    let Some((_, own)) = all.iter().find(|(participant, _)| *participant == to) else {
        return missing;
    };
    let skills = || all.iter().flat_map(|(_, other)| &other.skills);
    for skill in skills() {
        let is_same_file = |other: &Skill| user_file::is_same(&other.path, &skill.path);
        let clashes = |other: &Skill| other.name.eq_ignore_ascii_case(&skill.name);
        // A skill that is turned off in one harness is not lent from another that reads the same file.
        let is_off = skills().any(|other| other.is_off && is_same_file(other));
        if !is_off
            && !denied.contains(&skill.path)
            && !own.skills.iter().chain(&missing).any(clashes)
        {
            missing.push(skill.clone());
        }
    }
    missing
}

/// Returns warnings. Each of tandem's own `commands` is lent unless the user has a skill of its name.
pub(super) fn lend(
    engine: &Engine,
    all: &[Participant],
    target: Participant,
    program: &mut Program,
    commands: &[Skill],
) -> Vec<String> {
    let Some(setup) = target.spec().setup else { return Vec::new() };
    let mut warnings = Vec::new();
    let denied = DeniedFiles::of(engine.store(), all, &program.env.cwd);
    let skills = skills_for(engine, all, target, program, &denied, commands, &mut warnings);
    let files = files_for(&engine.installation, all, target, program, &denied, &mut warnings);
    let mut loan = Loan { skills, passages: Vec::new(), folder: folder_for(all, target, program) };
    // If the folder exists, an earlier loan may have to be taken back.
    if files.is_empty() && loan.skills.is_empty() && !loan.folder.exists() {
        return warnings;
    }
    let outcome = passages::write(engine, target, &files, &loan.copies()).and_then(|passages| {
        loan.passages = passages;
        setup.borrow(program, &loan)
    });
    match outcome {
        Ok(more) => warnings.extend(more),
        Err(error) => warnings.push(format!(
            "{target} starts without the others' skills and instructions: {error:#}"
        )),
    }
    warnings
}

/// Launches with other lenders get a folder each, and repeated ones leave no pile behind.
fn folder_for(all: &[Participant], target: Participant, program: &Program) -> PathBuf {
    let lenders = BTreeSet::from_iter(all.iter().map(|lender| lender.name()));
    let key = Key::of(format!("{target} {lenders:?}"));
    let prefix = prefix_of_loans_in(&program.env.cwd);
    program.env.tandem_home().join(format!("instructions/{prefix}{key}"))
}

fn prefix_of_loans_in(folder: &Path) -> String {
    format!("{}-", Key::of(folder.as_os_str().as_encoded_bytes()))
}

/// Removes what was lent in the session's folders, since a memory may tell of the session. What
/// another session needs stays.
pub fn erase_loans(installation: &Installation, session: &Session) -> Result<()> {
    let mut others = installation.store.sessions()?;
    others.retain(|other| other.id != session.id);
    for folder in installation.store.folders_of(session)? {
        let is_shared = others.iter().any(|other| other.cwd == folder || other.folder() == folder);
        if is_shared {
            continue;
        }
        let prefix = prefix_of_loans_in(&folder);
        for loan in entries(installation.env.tandem_home().join("instructions")) {
            let name = loan.file_name().unwrap_or_default().to_string_lossy();
            if loan.is_dir() && name.starts_with(&prefix) {
                std::fs::remove_dir_all(&loan)
                    .with_context(|| format!("cannot remove {}", loan.display()))?;
            }
        }
    }
    Ok(())
}

fn files_for(
    installation: &Installation,
    all: &[Participant],
    target: Participant,
    program: &Program,
    denied: &DeniedFiles,
    warnings: &mut Vec<String>,
) -> Vec<RuleFile> {
    let mut listings = vec![Listing::of(target, program)];
    for &other in all.iter().filter(|&&other| other != target) {
        let settings = programs::settings_in(&installation.store, other, &program.env.cwd);
        listings.push(Listing::of(other, &settings));
    }
    let difference = instructions::difference(installation, &listings, target, program, denied);
    for RuleFile { path, fault, .. } in difference.faulty {
        let fault = fault.unwrap_or_default();
        warnings.push(format!("{target} starts without {}: {fault}", path.display()));
    }
    difference.lent
}

fn skills_for(
    engine: &Engine,
    all: &[Participant],
    target: Participant,
    program: &Program,
    denied: &DeniedFiles,
    commands: &[Skill],
    warnings: &mut Vec<String>,
) -> Vec<Skill> {
    if !engine.config().shares_setup {
        return Vec::new();
    }
    let all = inventories(engine.store(), all, &program.env.cwd);
    let mut skills = Vec::new();
    for skill in missing_skills(engine.config(), target, &all, denied) {
        match released(engine, &skill, target) {
            Ok(skill) => skills.push(skill),
            Err(error) => {
                warnings.push(format!("{target} starts without {}: {error:#}", skill.name))
            }
        }
    }
    let is_free = |it: &&Skill| {
        all.iter().flat_map(|(_, any)| &any.skills).all(|users| users.name != it.name)
    };
    skills.extend(commands.iter().filter(is_free).cloned());
    skills
}

/// The skill as the gate lets it through. If the gate changes its file, its path is that of a copy.
fn released(engine: &Engine, skill: &Skill, target: Participant) -> Result<Skill> {
    if let Some(fault) = &skill.fault {
        anyhow::bail!("{fault}");
    }
    let gate = engine.gate();
    let release = |text: &str| gate.text(Provenance::UNCONFINED.note(text), Audience::of(target));
    let mut skill = skill.clone();
    skill.description = release(&skill.description)?;
    skill.body = release(&skill.body)?;
    let file = user_file::UserFile::read(&skill.path)?;
    let passed = release(file.text())?;
    if passed != file.text() {
        let key = Key::of(skill.path.as_os_str().as_encoded_bytes());
        let copy = engine.env().tandem_home().join(format!("instructions/{key}-{target}.md"));
        let origin = format!("This is a copy of {}.", skill.path.display());
        private::replace(&copy, &format!("{passed}\n\n{origin}\n"))?;
        skill.path = copy;
    }
    Ok(skill)
}

/// Every kind that any harness has in this folder, for each harness.
pub fn compare(installation: &Installation, folder: &Path) -> Vec<Share> {
    let participants = Roster::here(installation).participants();
    let denied = DeniedFiles::of(&installation.store, &participants, folder);
    let mut shares = compare_files(installation, &participants, folder, &denied);
    shares.extend(compare_inventories(installation, &participants, folder, &denied));
    shares
}

fn compare_files(
    installation: &Installation,
    all: &[Participant],
    folder: &Path,
    denied: &DeniedFiles,
) -> Vec<Share> {
    let settings = |participant| programs::settings_in(&installation.store, participant, folder);
    let listings = Vec::from_iter(all.iter().map(|&it| Listing::of(it, &settings(it))));
    let difference = |&target| {
        instructions::difference(installation, &listings, target, &settings(target), denied)
    };
    let differences = Vec::from_iter(all.iter().map(difference));
    let mut shares = Vec::new();
    for kind in ["instructions", "memory"] {
        let names = |files: &[RuleFile]| -> Vec<String> {
            let files = files.iter().filter(|file| !file.is_on_demand && kind_of(file) == kind);
            files.map(|file| file.path.display().to_string()).collect()
        };
        if listings.iter().all(|listing| names(&listing.files).is_empty()) {
            continue;
        }
        for (listing, difference) in listings.iter().zip(&differences) {
            shares.push(Share {
                kind,
                harness: listing.participant,
                own: names(&listing.files),
                lent: names(&difference.lent),
                lacking: [names(&difference.withheld), names(&difference.faulty)].concat(),
            });
        }
    }
    shares
}

fn kind_of(file: &RuleFile) -> &'static str {
    match file.kind {
        RuleKind::User | RuleKind::Project => "instructions",
        RuleKind::Memory { .. } => "memory",
    }
}

fn compare_inventories(
    installation: &Installation,
    all: &[Participant],
    folder: &Path,
    denied: &DeniedFiles,
) -> Vec<Share> {
    type Names = fn(&Inventory) -> Vec<String>;
    let kinds: [(&str, Names); 4] = [
        ("skills, commands", |it| {
            it.skills.iter().filter(|it| !it.is_off).map(|it| it.name.clone()).collect()
        }),
        ("hooks", |it| it.hooks.clone()),
        ("subagents", |it| it.subagents.clone()),
        ("project's MCP", |it| it.project_servers.clone()),
    ];
    let all = inventories(&installation.store, all, folder);
    let mut shares = Vec::new();
    for (kind, names) in kinds {
        let names = |inventory: &Inventory| BTreeSet::from_iter(names(inventory));
        let every: BTreeSet<_> = all.iter().flat_map(|(_, inventory)| names(inventory)).collect();
        if every.is_empty() {
            continue;
        }
        for (participant, inventory) in &all {
            let mut skills = missing_skills(&installation.config, *participant, &all, denied);
            skills.retain(|skill| skill.fault.is_none());
            let lent = names(&Inventory { skills, ..Inventory::default() });
            let own = names(inventory);
            let lacking = every.iter().filter(|it| !own.contains(*it) && !lent.contains(*it));
            let lacking = lacking.cloned().collect();
            let own = Vec::from_iter(own);
            let lent = Vec::from_iter(lent);
            shares.push(Share { kind, harness: *participant, own, lent, lacking });
        }
    }
    shares
}
