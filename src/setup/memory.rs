//! Keeps the shared block the same in every harness's instructions file.
//!
//! tandem stores a hash of the block from the last time that all files agreed. A file whose block has
//! another hash has been edited, and its block is copied to the rest. If two files have been edited
//! differently, nothing is written.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::block::{self, MemoryFile};
use crate::access::Roster;
use crate::harness::project_folders;
use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::platform::private;
use crate::platform::user_file;
use crate::problem::Problem;

#[derive(Serialize)]
pub struct MemoryReport {
    pub folder: PathBuf,
    pub state: State,
    pub files: Vec<PathBuf>,
    pub written: Vec<PathBuf>,
    pub messages: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Every harness reads the same file.
    SharedAlready,
    InStep,
    Updated,
    /// Nothing was written, or only what `written` names.
    Blocked,
}

impl MemoryReport {
    pub fn is_blocked(&self) -> bool {
        self.state == State::Blocked
    }
}

/// Carries an edit of a shared block to the other files, in each folder from the repository's
/// root down to `cwd`. Returns a sentence for each thing done or in the way, and usually none.
pub fn keep_in_step(installation: &Installation, cwd: &Path) -> Vec<String> {
    let has_markers =
        |folder: &&Path| all_files(installation, folder).any(|path| block::may_be_in(&path));
    project_folders(cwd)
        .into_iter()
        .filter(has_markers)
        .map(|folder| reconcile(installation, folder, Request::KeepInStep))
        .filter(|report| matches!(report.state, State::Updated | State::Blocked))
        .flat_map(|report| report.messages)
        .collect()
}

/// Sets up the block in the nearest folder that has instructions, or else at the repository's
/// root. The block of `winner` replaces the others, whatever was edited.
pub fn share_memory(
    installation: &Installation,
    cwd: &Path,
    winner: Option<Participant>,
) -> MemoryReport {
    let folders = project_folders(cwd);
    let nearest = folders.iter().rfind(|folder| all_files(installation, folder).next().is_some());
    reconcile(installation, nearest.or(folders.first()).unwrap_or(&cwd), Request::SetUp { winner })
}

#[derive(Clone, Copy, PartialEq)]
enum Request {
    KeepInStep,
    SetUp { winner: Option<Participant> },
}

/// The harness's main files of instructions that exist in a folder.
pub(super) fn files_in(env: &Environment, participant: Participant, folder: &Path) -> Vec<PathBuf> {
    // In the home folder, a file inside a harness's own folder holds the user-wide instructions,
    // which belong to no project.
    let is_global = |name: &str| folder == env.home && name.contains('/');
    let names = participant.spec().instructions.into_iter().flat_map(|it| it.names());
    let paths = names.filter(|name| !is_global(name)).map(|name| folder.join(name));
    paths.filter(|path| path.is_file()).collect()
}

/// Whether one of the harness's `own` files is `file`, links to it or imports it.
fn reaches(participant: Participant, own: &[PathBuf], file: &Path) -> bool {
    let imported =
        own.iter().flat_map(|path| Some(participant.spec().instructions?.imports(path))).flatten();
    own.iter().cloned().chain(imported).any(|path| user_file::is_same(&path, file))
}

fn all_files(installation: &Installation, folder: &Path) -> impl Iterator<Item = PathBuf> {
    Roster::here(installation)
        .one_per_harness()
        .into_iter()
        .flat_map(|participant| files_in(&installation.env, participant, folder))
}

/// The file that holds, or will hold, the harness's block.
fn file_of(env: &Environment, participant: Participant, folder: &Path) -> PathBuf {
    let found = files_in(env, participant, folder);
    let chosen = found.iter().find(|path| block::may_be_in(path)).or(found.first()).cloned();
    chosen.unwrap_or_else(|| {
        folder.join(participant.spec().instructions.map_or("AGENTS.md", |it| it.names()[0]))
    })
}

/// One file for each harness that does not read another's already.
fn distinct_files(installation: &Installation, folder: &Path) -> Vec<PathBuf> {
    let with_file = |participant| (participant, file_of(&installation.env, participant, folder));
    let mut kept: Vec<_> =
        Roster::here(installation).one_per_harness().into_iter().map(with_file).collect();
    for participant in Roster::here(installation).one_per_harness() {
        let mut own = files_in(&installation.env, participant, folder);
        own.push(file_of(&installation.env, participant, folder));
        if kept.iter().any(|(it, path)| *it != participant && reaches(participant, &own, path)) {
            kept.retain(|(other, _)| *other != participant);
        }
    }
    kept.into_iter().map(|(_, path)| path).collect()
}

fn reconcile(installation: &Installation, folder: &Path, request: Request) -> MemoryReport {
    let mut report = MemoryReport {
        folder: folder.to_owned(),
        state: State::InStep,
        files: distinct_files(installation, folder),
        written: Vec::new(),
        messages: Vec::new(),
    };
    if let [only] = &report.files[..] {
        report.state = State::SharedAlready;
        report.messages.push(format!("{} is shared already", shown(&installation.env, only)));
    } else if let Err(error) = update(installation, request, &mut report) {
        report.state = State::Blocked;
        report.messages.push(format!("the shared instructions are not in step: {error:#}"));
    }
    report
}

fn update(installation: &Installation, request: Request, report: &mut MemoryReport) -> Result<()> {
    let files: Vec<_> =
        report.files.iter().map(|at| MemoryFile::read(at)).collect::<Result<_>>()?;
    let name = |file: &MemoryFile| shown(&installation.env, &file.file.path);
    let has_block = files.iter().any(|file| file.shared().is_some());
    if request == Request::KeepInStep {
        match files.iter().find(|file| file.shared().is_none()) {
            Some(_) if !has_block => return Ok(()),
            Some(bare) => bail!(
                Problem::missing(format!("{} has no block", name(bare)))
                    .advise("`tandem sync-memory` adds it")
            ),
            None => {}
        }
    }
    let Draft { shared, edits, notes } = match files.iter().filter(|at| at.file.exists()).count() {
        1 if !has_block => share_whole_file(&installation.env, &files)?,
        _ => share_block(installation, &report.folder, request, &files)?,
    };
    for Edit { file, text, sentence } in edits {
        let is_written = file.file.replace(&text, 0o666)?;
        ensure!(is_written, "{} has just changed, and was left as it is", name(file));
        report.state = State::Updated;
        report.written.push(file.file.path.clone());
        report.messages.push(sentence);
    }
    if report.written.is_empty() {
        report.messages.push(format!("{} are in step", listed(&installation.env, files.iter())));
    }
    report.messages.extend(notes);
    if last_agreed(&installation.env, &report.folder)
        .is_none_or(|agreed| agreed != fingerprint(&shared))
    {
        private::replace(
            &agreement_path(&installation.env, &report.folder),
            &fingerprint(&shared),
        )?;
    }
    Ok(())
}

/// Every edit is worked out before the first is written.
struct Draft<'a> {
    shared: String,
    edits: Vec<Edit<'a>>,
    notes: Vec<String>,
}

struct Edit<'a> {
    file: &'a MemoryFile,
    text: String,
    sentence: String,
}

/// Makes all of the only file the shared block. That whole file is lent to the other harnesses only
/// while they have no file of their own, so anything left outside the block would be lost to them.
fn share_whole_file<'a>(env: &Environment, files: &'a [MemoryFile]) -> Result<Draft<'a>> {
    let only = files.iter().find(|file| file.file.exists()).context("the file has gone")?;
    let (text, shared) = only.enclosed()?;
    let sentence = format!("made all of {} the shared block", shown(env, &only.file.path));
    let mut edits = vec![Edit { file: only, text, sentence }];
    for file in files.iter().filter(|file| !file.file.exists()) {
        edits.push(edit(env, file, &shared, None)?);
    }
    Ok(Draft { shared, edits, notes: Vec::new() })
}

fn share_block<'a>(
    installation: &Installation,
    folder: &Path,
    request: Request,
    files: &'a [MemoryFile],
) -> Result<Draft<'a>> {
    let source = source(installation, folder, request, files)?;
    let shared = source.and_then(MemoryFile::shared).unwrap_or_default();
    let behind = files.iter().filter(|file| file.shared().as_ref() != Some(&shared));
    let edits =
        behind.map(|file| edit(&installation.env, file, &shared, source)).collect::<Result<_>>()?;
    let mut notes = Vec::new();
    for file in files.iter().filter(|file| file.has_markers_only_in_code()) {
        let name = shown(&installation.env, &file.file.path);
        notes.push(format!("the markers inside code in {name} count as examples"));
    }
    let is_first_copy = files.iter().any(|file| !file.file.exists());
    match source {
        None => notes.push("move what every harness should know between the markers".to_owned()),
        Some(source) if is_first_copy && source.has_unshared_text() => notes.push(format!(
            "what {} has outside the block now reaches only its own harness",
            shown(&installation.env, &source.file.path)
        )),
        Some(_) => {}
    }
    Ok(Draft { shared, edits, notes })
}

/// The file whose block the others take, if any has one.
fn source<'a>(
    installation: &Installation,
    folder: &Path,
    request: Request,
    files: &'a [MemoryFile],
) -> Result<Option<&'a MemoryFile>> {
    let mut with_block = files.iter().filter(|file| file.shared().is_some());
    if let Request::SetUp { winner: Some(winner) } = request {
        let path = file_of(&installation.env, winner, folder);
        let found = with_block.find(|file| user_file::is_same(&file.file.path, &path));
        let name = shown(&installation.env, &path);
        return found.map(Some).with_context(|| {
            Problem::missing(format!("{name} has no block")).advise("leave out --from")
        });
    }
    let agreed = last_agreed(&installation.env, folder).unwrap_or_else(|| fingerprint(""));
    let is_edited = |file: &&MemoryFile| file.shared().is_some_and(|at| fingerprint(&at) != agreed);
    let edited: Vec<&MemoryFile> = files.iter().filter(is_edited).collect();
    if edited.windows(2).any(|pair| pair[0].shared() != pair[1].shared()) {
        let names: Vec<&str> = Roster::here(installation)
            .one_per_harness()
            .iter()
            .map(|participant| participant.name())
            .collect();
        bail!(
            Problem::refused(format!(
                "the block was edited in {}, and each is left as it is",
                listed(&installation.env, edited.into_iter())
            ))
            .advise(format!(
                "make them the same, or keep one with `tandem sync-memory --from {}` in {}",
                names.join("|"),
                folder.display()
            ))
        );
    }
    Ok(edited.first().copied().or(with_block.next()))
}

fn edit<'a>(
    env: &Environment,
    file: &'a MemoryFile,
    shared: &str,
    source: Option<&MemoryFile>,
) -> Result<Edit<'a>> {
    let name = shown(env, &file.file.path);
    let sentence = match source {
        Some(from) if file.shared().is_some() => {
            format!("copied the shared block from {} to {name}", shown(env, &from.file.path))
        }
        _ if file.file.exists() => format!("added the shared block to {name}"),
        _ => format!("created {name} with the shared block"),
    };
    Ok(Edit { file, text: file.text_with(shared)?, sentence })
}

fn agreement_path(env: &Environment, folder: &Path) -> PathBuf {
    let key = blake3::hash(folder.as_os_str().as_bytes()).to_hex();
    env.tandem_home().join(format!("shared-blocks/{key:.16}"))
}

/// The hash of the block when all files last agreed. If it is lost, blocks that differ all count as
/// edited, so none is overwritten.
fn last_agreed(env: &Environment, folder: &Path) -> Option<String> {
    std::fs::read_to_string(agreement_path(env, folder)).ok()
}

fn fingerprint(shared: &str) -> String {
    blake3::hash(shared.as_bytes()).to_string()
}

fn shown(env: &Environment, path: &Path) -> String {
    path.strip_prefix(&env.cwd).unwrap_or(path).display().to_string()
}

fn listed<'a>(env: &Environment, files: impl Iterator<Item = &'a MemoryFile>) -> String {
    files.map(|file| shown(env, &file.file.path)).collect::<Vec<_>>().join(" and ")
}
