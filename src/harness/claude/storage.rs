//! Where Claude Code keeps its transcripts.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::records::Outline;
use crate::harness::jsonl::{ends_in_newline, for_each_batch, opening_lines, push_line};
use crate::harness::{Identity, Native, entries};
use crate::platform::environment::Environment;
use crate::platform::{IS_MACOS, private};

const FOLDER_NAME_LIMIT: usize = 200;

pub fn home(env: &Environment) -> PathBuf {
    env.folder("CLAUDE_CONFIG_DIR", ".claude")
}

pub fn root(env: &Environment) -> PathBuf {
    home(env).join("projects")
}

pub fn project_folder(env: &Environment, cwd: &Path) -> PathBuf {
    root(env).join(folder_name(&cwd.to_string_lossy()))
}

pub fn path_for(env: &Environment, cwd: &Path, id: &str) -> PathBuf {
    project_folder(env, cwd).join(format!("{id}.jsonl"))
}

/// Claude can leave a file of settings alone, which it will neither resume nor start anew.
pub fn lacks_message(file: &Path) -> bool {
    let is_small = file.metadata().is_ok_and(|file| file.len() < 64 << 10);
    is_small && fs::read_to_string(file).is_ok_and(|text| !text.contains("\"uuid\""))
}

fn folder_name(cwd: &str) -> String {
    spelled(cwd, IS_MACOS)
}

/// Only on macOS does Claude compose accents first.
fn spelled(cwd: &str, is_composed: bool) -> String {
    let cwd = if is_composed { cwd.nfc().collect() } else { cwd.to_owned() };
    let plain = |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric);
    let mut name: String =
        cwd.encode_utf16().map(|unit| plain(unit).map_or('-', char::from)).collect();
    if name.len() > FOLDER_NAME_LIMIT {
        let hash = cwd
            .encode_utf16()
            .fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        let places = std::iter::successors(Some(hash.unsigned_abs()), |&rest| {
            (rest >= 36).then_some(rest / 36)
        });
        let digits: Vec<char> = places.filter_map(|rest| char::from_digit(rest % 36, 36)).collect();
        name.truncate(FOLDER_NAME_LIMIT);
        name.push('-');
        name.extend(digits.iter().rev());
    }
    name
}

/// `/cd` and worktrees move a transcript to another project's folder, and may leave its title
/// behind in a file of the same name.
pub fn find(env: &Environment, id: &str) -> Option<PathBuf> {
    let name = format!("{id}.jsonl");
    let files = entries(root(env)).map(|folder| folder.join(&name));
    let rank = |path: &PathBuf| {
        (!lacks_message(path), path.metadata().and_then(|file| file.modified()).ok())
    };
    files.filter(|path| path.is_file()).max_by_key(rank)
}

pub fn list(env: &Environment, project: Option<&Path>) -> Vec<Native> {
    let folders = match project {
        Some(project) => vec![project_folder(env, project)],
        None => entries(root(env)).collect(),
    };
    let session = |path: PathBuf| {
        let id = path.file_name()?.to_str()?.strip_suffix(".jsonl")?.to_owned();
        uuid::Uuid::try_parse(&id).is_ok().then_some(Native { id, path })
    };
    folders.iter().flat_map(entries).filter_map(session).collect()
}

pub fn identify(file: &Path) -> Option<Identity> {
    let outlines: Vec<Outline> =
        opening_lines(file, 60).iter().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let is_message = |outline: &Outline| outline.uuid.is_some() && !outline.kind.is_empty();
    let id = outlines.iter().find_map(|outline| outline.session_id.clone());
    let id =
        id.or_else(|| outlines.iter().any(is_message).then(|| uuid::Uuid::new_v4().to_string()))?;
    Some(Identity {
        id,
        cwd: folder_of(file).or_else(|| outlines.into_iter().find_map(|outline| outline.cwd)),
    })
}

/// Whether Claude, started in `cwd`, looks for its sessions where `file` is.
pub fn belongs_to(file: &Path, cwd: &Path) -> bool {
    file.parent().is_some_and(|folder| folder.ends_with(folder_name(&cwd.to_string_lossy())))
}

/// The project that `file` is stored under. Folder names are lossy, so its records must say.
pub fn folder_of(file: &Path) -> Option<PathBuf> {
    let mut found = None;
    let search = for_each_batch(file, |lines| {
        let outlines =
            lines.iter().filter_map(|line| serde_json::from_str::<Outline>(&line.text).ok());
        let mut folders =
            outlines.flat_map(|outline| [outline.relocated_cwd, outline.cwd]).flatten();
        found = folders.find(|cwd| belongs_to(file, cwd));
        found.is_none()
    });
    search.ok().and(found)
}

/// Keeps the file's id unless a session already has it.
pub fn copy_in(env: &Environment, file: &Native, cwd: &Path) -> Result<Native> {
    let is_free = uuid::Uuid::try_parse(&file.id).is_ok() && find(env, &file.id).is_none();
    let id = if is_free { file.id.clone() } else { uuid::Uuid::new_v4().to_string() };
    let path = path_for(env, cwd, &id);
    private::create_folder(&project_folder(env, cwd))?;
    let copy = || -> std::io::Result<()> {
        let mut copy = tempfile::NamedTempFile::new_in(project_folder(env, cwd))?;
        std::io::copy(&mut fs::File::open(&file.path)?, &mut copy)?;
        if !ends_in_newline(&file.path) {
            copy.write_all(b"\n")?;
        }
        copy.as_file().sync_all()?;
        copy.persist_noclobber(&path).map(drop).map_err(|failed| failed.error)
    };
    copy().with_context(|| format!("cannot copy {} to {}", file.path.display(), path.display()))?;
    Ok(Native { id, path })
}

pub fn remove(native: &Native) -> Result<()> {
    // Beside the transcript, a folder of the same name may hold long tool results.
    let _ = fs::remove_dir_all(native.path.with_extension(""));
    match fs::remove_file(&native.path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", native.path.display())),
    }
}

/// Whether a record that is no message can be added. Claude cannot resume a file that has only those.
pub fn takes_record(path: &Path) -> bool {
    path.exists() && ends_in_newline(path) && !lacks_message(path)
}

pub fn append_record(path: &Path, record: &Value) -> Result<()> {
    let mut line = Vec::new();
    push_line(&mut line, record)?;
    Ok(fs::OpenOptions::new().append(true).open(path)?.write_all(&line)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_utf16_unit_that_is_not_alphanumeric_becomes_a_dash() {
        assert_eq!(folder_name("/a b/é.x_🙂1"), "-a-b---x---1");
    }

    #[test]
    fn accents_are_composed_on_macos_alone() {
        assert_eq!([true, false].map(|it| spelled("/cafe\u{301}", it)), ["-caf-", "-cafe-"]);
    }
}
