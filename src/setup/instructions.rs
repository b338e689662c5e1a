//! Lends a harness the instructions that were written for another, for one launch.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::access::Audience;
use crate::conversation::Key;
use crate::harness::{ForeignFile, Program, project_folders};
use crate::host::Host;
use crate::participant::Participant;
use crate::platform::{private, user_file};
use crate::store::Provenance;

/// Returns warnings, and the copies to lend in place of files that may not go as they are.
pub(super) fn lend(
    host: &Host,
    all: &[Participant],
    participant: Participant,
    program: &mut Program,
) -> (Vec<String>, Vec<PathBuf>) {
    let Some(instructions) = participant.spec().instructions else { return Default::default() };
    let (mut own, mut foreign) = (Vec::new(), Vec::new());
    for folder in project_folders(&program.env.cwd) {
        let found = files_in(host, participant, folder);
        if found.is_empty() {
            let mut names = all.iter().flat_map(|&other| names_in(host, other, folder));
            foreign.extend(names.next().map(|name| ForeignFile { folder: folder.into(), name }));
        }
        own.extend(found);
    }
    foreign.retain(|file| !reaches(participant, &own, &file.path()));
    let mut warnings = Vec::new();
    foreign.retain(|file| {
        let warn = |error| warnings.push(format!("{participant} starts without {error:#}"));
        check_text(&file.path()).map_err(warn).is_ok()
    });
    let mut copies = Vec::new();
    foreign.retain(|file| match masked_copy(host, &file.path(), participant) {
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
    (warnings, copies)
}

/// A copy of a file as the gate lets it through to `target`, if that is not as it is.
pub(super) fn masked_copy(
    host: &Host,
    file: &Path,
    target: Participant,
) -> Result<Option<PathBuf>> {
    let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let text = String::from_utf8_lossy(&bytes);
    let passed = host.gate().text(Provenance::UNCONFINED.note(&text), Audience::of(target))?;
    if passed == text {
        return Ok(None);
    }
    let name = format!("instructions/{}-{target}.md", Key::of(file.to_string_lossy().as_ref()));
    let copy = host.env.tandem_home().join(name);
    let origin = format!("This is a copy of {}.", file.display());
    private::replace(&copy, &format!("{passed}\n\n{origin}\n")).map(|()| Some(copy))
}

/// Every harness reads UTF-8. A stray byte costs a character, but a wider encoding costs all.
pub(super) fn check_text(path: &Path) -> Result<()> {
    let bytes = std::fs::read(path).with_context(|| path.display().to_string())?;
    let is_wide = matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
        || bytes.iter().take(4).any(|&byte| byte == 0);
    ensure!(!is_wide, "{}: it is in UTF-16 or UTF-32; save it as UTF-8", path.display());
    Ok(())
}

fn names_in(host: &Host, participant: Participant, folder: &Path) -> Vec<&'static str> {
    // What lies in a harness's folder in the home folder is the user's, and no project's.
    let is_global = |name: &str| folder == host.env.home && name.contains('/');
    let names = participant.spec().instructions.into_iter().flat_map(|it| it.names()).copied();
    names.filter(|name| !is_global(name) && folder.join(name).is_file()).collect()
}

/// The harness's own instruction files that exist in a folder.
pub(super) fn files_in(host: &Host, participant: Participant, folder: &Path) -> Vec<PathBuf> {
    names_in(host, participant, folder).into_iter().map(|name| folder.join(name)).collect()
}

/// Whether one of the harness's `own` files is `file`, links to it or imports it.
pub(super) fn reaches(participant: Participant, own: &[PathBuf], file: &Path) -> bool {
    let readable = own.iter().filter(|path| path.is_file());
    let imported =
        readable.flat_map(|path| Some(participant.spec().instructions?.imports(path))).flatten();
    own.iter().cloned().chain(imported).any(|path| user_file::is_same(&path, file))
}
