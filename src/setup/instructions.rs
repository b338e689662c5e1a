//! Lends a harness the instructions that were written for another, for one launch.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::access::Audience;
use crate::conversation::Key;
use crate::harness::{ForeignFile, Program, project_folders};
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::platform::{private, user_file};
use crate::problem::Problem;
use crate::store::Provenance;
use crate::sync::Engine;

#[derive(Default)]
pub(super) struct Lent {
    pub warnings: Vec<String>,
    /// Copies of the files in which the gate changed something. The caller has to lend these.
    pub masked_copies: Vec<PathBuf>,
}

pub(super) fn lend(
    engine: &Engine,
    all: &[Participant],
    participant: Participant,
    program: &mut Program,
) -> Lent {
    let Some(instructions) = participant.spec().instructions else { return Lent::default() };
    let mut foreign = foreign_files(engine.env(), all, participant, &program.env.cwd);
    let mut warnings = Vec::new();
    foreign.retain(|file| {
        let Err(error) = check_text(&file.path()) else { return true };
        warnings.push(format!("{participant} starts without {error:#}"));
        false
    });
    let mut copies = Vec::new();
    foreign.retain(|file| match masked_copy(engine, &file.path(), participant) {
        Ok(None) => true,
        Ok(Some(copy)) => {
            copies.push(copy);
            false
        }
        Err(error) => {
            warnings.push(format!("{participant} starts without a file: {error:#}"));
            false
        }
    });
    if !foreign.is_empty() {
        warnings.extend(instructions.supply(program, &foreign).unwrap_or_else(|error| {
            vec![format!("{participant} starts without the project's instructions: {error:#}")]
        }));
    }
    Lent { warnings, masked_copies: copies }
}

/// Another harness's file for each of the project's folders in which `participant` has none of its
/// own, unless its own files reach that file already.
fn foreign_files(
    env: &Environment,
    all: &[Participant],
    participant: Participant,
    cwd: &Path,
) -> Vec<ForeignFile> {
    let mut own = Vec::new();
    let mut foreign = Vec::new();
    for folder in project_folders(cwd) {
        let found = files_in(env, participant, folder);
        if found.is_empty()
            && let Some(name) = all.iter().flat_map(|&other| names_in(env, other, folder)).next()
        {
            foreign.push(ForeignFile { folder: folder.into(), name });
        }
        own.extend(found);
    }
    foreign.retain(|file| !reaches(participant, &own, &file.path()));
    foreign
}

/// Writes a copy of the file as the gate lets it through to `target`. `None` if the gate changes nothing.
pub(super) fn masked_copy(
    engine: &Engine,
    file: &Path,
    target: Participant,
) -> Result<Option<PathBuf>> {
    let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let text = String::from_utf8_lossy(&bytes);
    let passed = engine.gate().text(Provenance::UNCONFINED.note(&text), Audience::of(target))?;
    if passed == text {
        return Ok(None);
    }
    let name = format!("instructions/{}-{target}.md", Key::of(file.to_string_lossy().as_ref()));
    let copy = engine.env().tandem_home().join(name);
    let origin = format!("This is a copy of {}.", file.display());
    private::replace(&copy, &format!("{passed}\n\n{origin}\n")).map(|()| Some(copy))
}

/// Fails for UTF-16 and UTF-32, which a harness would read as UTF-8 and so garble whole. A stray
/// byte is let through, since it spoils only one character.
pub(super) fn check_text(path: &Path) -> Result<()> {
    let bytes = std::fs::read(path).with_context(|| path.display().to_string())?;
    let is_wide = matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
        || bytes.iter().take(4).any(|&byte| byte == 0);
    ensure!(
        !is_wide,
        Problem::invalid(format!("{}: it is in UTF-16 or UTF-32", path.display()))
            .advise("save it as UTF-8")
    );
    Ok(())
}

fn names_in(env: &Environment, participant: Participant, folder: &Path) -> Vec<&'static str> {
    // In the home folder, a file inside a harness's own folder holds the user-wide instructions,
    // which belong to no project.
    let is_global = |name: &str| folder == env.home && name.contains('/');
    let names = participant.spec().instructions.into_iter().flat_map(|it| it.names()).copied();
    names.filter(|name| !is_global(name) && folder.join(name).is_file()).collect()
}

/// The harness's own instruction files that exist in a folder.
pub(super) fn files_in(env: &Environment, participant: Participant, folder: &Path) -> Vec<PathBuf> {
    names_in(env, participant, folder).into_iter().map(|name| folder.join(name)).collect()
}

/// Whether one of the harness's `own` files is `file`, links to it or imports it.
pub(super) fn reaches(participant: Participant, own: &[PathBuf], file: &Path) -> bool {
    let readable = own.iter().filter(|path| path.is_file());
    let imported =
        readable.flat_map(|path| Some(participant.spec().instructions?.imports(path))).flatten();
    own.iter().cloned().chain(imported).any(|path| user_file::is_same(&path, file))
}
