//! Where Codex keeps its rollouts, and which of them make up a thread.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rusqlite::{Connection, OpenFlags};

use super::records::{HistoryBase, Meta, Outline};
use crate::harness::jsonl::{Base, for_each_batch};
use crate::harness::{Location, Native, entries};
use crate::platform::environment::Environment;
use crate::problem::Problem;

const SESSIONS: &str = "sessions";
const ARCHIVE: &str = "archived_sessions";
const UUID_LENGTH: usize = 36;

pub fn home(env: &Environment) -> PathBuf {
    env.folder("CODEX_HOME", ".codex")
}

pub fn root(env: &Environment) -> PathBuf {
    home(env).join(SESSIONS)
}

pub fn is_archived(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.ends_with(ARCHIVE))
}

/// `rollout-<time>-<thread id>[_<rollout id>]`, which stays when the file moves or is compressed.
fn stem(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    name.strip_suffix(".zst")
        .unwrap_or(name)
        .strip_suffix(".jsonl")
        .filter(|stem| stem.starts_with("rollout-"))
}

pub fn thread_id_in(path: &Path) -> Option<&str> {
    let thread = stem(path)?.split('_').next()?;
    thread.get(thread.len().checked_sub(UUID_LENGTH)?..)
}

pub fn rollouts(home: &Path) -> Vec<PathBuf> {
    let mut files = vec![home.join(SESSIONS)];
    for _year_month_day_file in 0..4 {
        files = files.iter().flat_map(entries).collect();
    }
    files.extend(entries(&home.join(ARCHIVE)));
    files.retain(|path| stem(path).is_some());
    files
}

/// What Codex's own index says. The number in the index's name is its schema's version.
fn indexed_path(env: &Environment, id: &str) -> Option<PathBuf> {
    let version = |path: &PathBuf| {
        let name = path.file_name()?.to_str()?;
        name.strip_prefix("state_")?.strip_suffix(".sqlite")?.parse::<u32>().ok()
    };
    let folder = env.get("CODEX_SQLITE_HOME").map_or_else(|| home(env), PathBuf::from);
    let file = entries(&folder).filter(|path| version(path).is_some()).max_by_key(version)?;
    let index = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY).ok()?;
    let path: String = index
        .query_row("SELECT rollout_path FROM threads WHERE id = ?", [id], |row| row.get(0))
        .ok()?;
    Some(path.into())
}

pub fn locate(env: &Environment, id: &str, last: Option<&Path>) -> Option<Location> {
    let as_stored = |path: PathBuf| {
        let plain = path.with_file_name(format!("{}.jsonl", stem(&path)?));
        [plain.with_extension("jsonl.zst"), plain].into_iter().rfind(|path| path.is_file())
    };
    let newest = |stem_wanted: Option<&str>| {
        let of_thread = |path: &PathBuf| {
            thread_id_in(path) == Some(id)
                && stem_wanted.is_none_or(|wanted| stem(path) == Some(wanted))
        };
        rollouts(&home(env)).into_iter().filter(of_thread).max_by(|a, b| stem(a).cmp(&stem(b)))
    };
    // An earlier file of the thread never stands in for a later one that has gone missing.
    let known = indexed_path(env, id).or(last.map(Path::to_owned));
    let path =
        known.clone().and_then(as_stored).or_else(|| newest(known.as_deref().and_then(stem)))?;
    Some(match last {
        Some(last) if is_earlier(&path, last) => Location::Earlier(path),
        Some(last) if stem(last) != stem(&path) => Location::Successor(path),
        _ => Location::Same(path),
    })
}

/// A thread's first file has no rollout id, and the ids of those that its rewinds make sort by time.
/// So another file without one is no rewind, however new it is.
fn is_earlier(path: &Path, other: &Path) -> bool {
    let rollout_id = |path| Some(stem(path)?.split_once('_')?.1);
    let is_timed = |id: &str| uuid::Uuid::parse_str(id).is_ok_and(|id| id.get_version_num() == 7);
    match (rollout_id(path), rollout_id(other)) {
        (Some(id), Some(other)) => is_timed(id) && is_timed(other) && id < other,
        (Some(_), None) => false,
        (None, _) => stem(path) != stem(other),
    }
}

pub fn list(env: &Environment, project: Option<&Path>) -> Vec<Native> {
    let mut files = rollouts(&home(env));
    files.sort_by(|a, b| (thread_id_in(a), stem(b)).cmp(&(thread_id_in(b), stem(a))));
    files.dedup_by(|older, newest| thread_id_in(older) == thread_id_in(newest));
    let thread = |path: PathBuf| {
        let meta = Meta::of_file(&path).filter(Meta::is_the_users)?;
        project
            .is_none_or(|project| meta.cwd.as_deref() == Some(project))
            .then_some(Native { id: meta.id, path })
    };
    files.into_iter().filter_map(thread).collect()
}

/// The earlier files whose starts `path` continues, oldest first.
pub fn bases(home: &Path, path: &Path) -> Result<Vec<Base>> {
    let mut bases: Vec<Base> = Vec::new();
    let mut later = path.to_owned();
    while let Some(meta) = Meta::of_file(&later)
        && let Some(base) = &meta.history_base
    {
        let Some(earlier) = find_base(home, &later, &meta, base) else {
            bail!(
                Problem::missing(format!(
                    "{} continues an earlier rollout, {}, which is missing",
                    later.display(),
                    base.thread_id
                ))
                .advise("put that file beside it")
            );
        };
        if earlier == path || bases.iter().any(|base| base.path == earlier) {
            bail!("the rollouts before {} continue each other in a circle", path.display());
        }
        let length = length_before(&earlier, base)?;
        bases.insert(0, Base { path: earlier.clone(), length });
        later = earlier;
    }
    Ok(bases)
}

fn find_base(home: &Path, later: &Path, meta: &Meta, base: &HistoryBase) -> Option<PathBuf> {
    let beside: Vec<PathBuf> = entries(later.parent()?).filter(|path| path != later).collect();
    let is_named = |path: &PathBuf| stem(path).is_some_and(|stem| stem.ends_with(&base.thread_id));
    let named = beside.iter().cloned().chain(rollouts(home)).find(is_named);
    // Files that were copied from elsewhere may have been renamed.
    let thread = meta.forked_from_id.as_ref().unwrap_or(&meta.id);
    let by_content = |path: &PathBuf| {
        let other = Meta::of_file(path).filter(|_| stem(path).is_none())?;
        let is_first_file = other.id == base.thread_id && other.history_base.is_none();
        let is_successor =
            other.id == *thread && other.id != base.thread_id && other.history_base.is_some();
        ((is_first_file || is_successor) && other.ordinal < base.end_ordinal_exclusive)
            .then(|| (other.ordinal, path.clone()))
    };
    named.or_else(|| beside.iter().filter_map(by_content).max().map(|(_, path)| path))
}

/// The recorded offset is wrong for an edited copy, and ordinals may repeat. So the offset counts if
/// the ordinal before it agrees, and otherwise the first line with that ordinal.
fn length_before(path: &Path, base: &HistoryBase) -> Result<u64> {
    let (mut by_ordinal, mut by_offset) = (None, None);
    let end = Some(base.end_ordinal_exclusive);
    for_each_batch(path, |lines| {
        lines.iter().all(|line| {
            let outline = serde_json::from_str::<Outline>(&line.text).ok();
            let ordinal = outline.and_then(|outline| outline.ordinal);
            let next = line.offset + line.length + 1;
            if ordinal >= end {
                by_ordinal.get_or_insert(line.offset);
            } else if next == base.end_byte_offset && ordinal.map(|last| last + 1) == end {
                by_offset = Some(next);
            }
            by_offset.is_none() && (by_ordinal.is_none() || next < base.end_byte_offset)
        })
    })
    .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(by_offset.or(by_ordinal).unwrap_or(u64::MAX))
}
