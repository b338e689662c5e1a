//! Decides which instructions and memories a participant is lent: those that another loads and it
//! does not.

use std::path::{Path, PathBuf};

use super::block;
use super::memory::files_in;
use super::prohibitions::DeniedFiles;
use crate::access::rules;
use crate::harness::{Program, RuleFile, RuleKind, markdown, project_folders};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::{resolved, user_file};

/// What one participant loads by itself.
pub(super) struct Listing {
    pub participant: Participant,
    pub files: Vec<RuleFile>,
}

impl Listing {
    pub fn of(participant: Participant, program: &Program) -> Self {
        let instructions = participant.spec().instructions;
        let mut files = instructions.map(|it| it.loaded(program)).unwrap_or_default();
        // A tandem that runs inside a harness inherits the settings that name that harness's loan.
        files.retain(|file| !file.path.starts_with(program.env.tandem_home().join("instructions")));
        Self { participant, files }
    }
}

/// What the others load and one participant does not.
#[derive(Default)]
pub(super) struct Difference {
    pub lent: Vec<RuleFile>,
    /// The files that the user's settings keep from it.
    pub withheld: Vec<RuleFile>,
    /// The files that it would be lent if they could be read.
    pub faulty: Vec<RuleFile>,
}

/// `all` has the listing of `target` too, whose launch is `program`.
pub(super) fn difference(
    installation: &Installation,
    all: &[Listing],
    target: Participant,
    program: &Program,
    denied: &DeniedFiles,
) -> Difference {
    let mut difference = Difference::default();
    let Some(instructions) = target.spec().instructions else { return difference };
    let own = all.iter().filter(|it| it.participant == target).flat_map(|it| &it.files);
    let own = Vec::from_iter(own);
    let main_files = missing_main_files(installation, all, target, &program.env.cwd);
    let mut seen = Vec::from_iter(own.iter().map(|file| resolved(&file.path)));
    for file in all.iter().flat_map(|listing| &listing.files) {
        let real_path = resolved(&file.path);
        if seen.contains(&real_path) {
            continue;
        }
        seen.push(real_path);
        let mut file = file.clone();
        let held = Vec::from_iter(own.iter().copied().chain(&difference.lent));
        if file.fault.is_none() && !keep_what_is_new(&mut file, &held) {
            continue;
        }
        let is_shared = installation.config.shares_setup || main_files.contains(&file.path);
        if !is_shared
            || denied.contains(&file.path)
            || !may_know(installation, target, &file)
            || instructions.declines(program, &file)
        {
            difference.withheld.push(file);
        } else if file.fault.is_some() {
            difference.faulty.push(file);
        } else {
            difference.lent.push(file);
        }
    }
    difference
}

/// Takes out of the file's text what the model has from the `held` files. Returns whether anything
/// is left to say.
fn keep_what_is_new(file: &mut RuleFile, held: &[&RuleFile]) -> bool {
    // Its name may be all that leads the model to it.
    if file.is_on_demand {
        return true;
    }
    // One harness gives its model the comments, and another does not.
    let prose = |text: &str| markdown::without_comments(text).trim().to_owned();
    let own_prose = prose(&file.text);
    let own_block = block::in_file(&file.path);
    for other in held {
        if other.is_on_demand || other.applies_to != file.applies_to {
            continue;
        }
        if prose(&other.text) == own_prose {
            return false;
        }
        if own_block.is_some() && own_block == block::in_file(&other.path) {
            file.text = prose(&block::text_outside(&file.path).unwrap_or_default());
        }
    }
    // Each import is a file of its own.
    !file.text.split_whitespace().all(|word| word.starts_with('@'))
}

/// Another harness's main file for each of the project's folders in which `target` has none. These
/// are lent even if `share_setup` is off.
fn missing_main_files(
    installation: &Installation,
    all: &[Listing],
    target: Participant,
    cwd: &Path,
) -> Vec<PathBuf> {
    let mut missing = Vec::new();
    for folder in project_folders(cwd) {
        let files_of = |participant| files_in(&installation.env, participant, folder);
        if files_of(target).is_empty() {
            missing.extend(all.iter().flat_map(|other| files_of(other.participant)).next());
        }
    }
    missing
}

/// Whether `[projects]` lets `target` know the words of every folder that the file may speak of.
fn may_know(installation: &Installation, target: Participant, file: &RuleFile) -> bool {
    let Installation { env, config, .. } = installation;
    let folders = match &file.kind {
        RuleKind::User => return true,
        RuleKind::Project => vec![user_file::resolve(&file.path).with_file_name("")],
        RuleKind::Memory { gathered_in } => {
            let mut folders = rules::ruled_folders_in(env, config, gathered_in);
            folders.push(gathered_in.clone());
            folders
        }
    };
    rules::allowed_in(env, config, &folders).is_ok_and(|allowed| allowed.admits(target.name()))
}
