//! Follows a turn into another worktree.
//!
//! The worktree may not have existed when the turn began, and by the time that tandem hears of it the
//! turn may have changed files there. So its first snapshot is worked out afterwards: it is the worktree
//! as it is, with each file that has changed since the turn's start put back as the commit of that time
//! has it. That is exact for a new worktree. In an old one such a file may have had uncommitted changes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;

use crate::access::rules;
use crate::checkpoint::area::Area;
use crate::checkpoint::git::{ProjectGit, path_of, records};
use crate::checkpoint::names::Names;
use crate::checkpoint::repository::{Head, IndexEntry, RepositoryView, raw_diff};
use crate::checkpoint::snapshot::{self, Manifest, Snapshot, TICK, changed_by};
use crate::checkpoint::store::{LINK, Reader, SnapshotStore, Version};
use crate::checkpoint::turn::Calls;
use crate::installation::Installation;
use crate::platform::environment::Environment;
use crate::platform::git::{common_folder, worktrees};
use crate::platform::git::{is_repository, top_of_repository};
use crate::store::Session;

pub struct FirstSnapshot {
    pub tree: String,
    /// Why the snapshot may differ from the folder as the turn found it.
    pub doubt: Option<String>,
}

/// Whether the two folders are the same, or in checkouts of the same repository.
pub fn is_same_project(one: &Path, other: &Path) -> bool {
    let repository = |folder| top_of_repository(folder).and_then(common_folder);
    one == other || repository(one).is_some_and(|it| Some(it) == repository(other))
}

/// The root of the extra snapshot that `folder` needs. `None` if the snapshot of `root` covers it.
pub fn root_if_uncovered(
    installation: &Installation,
    root: &Path,
    folder: &Path,
) -> Option<PathBuf> {
    let is_other_checkout =
        top_of_repository(folder) != top_of_repository(root) && is_same_project(root, folder);
    if folder.starts_with(root) && !is_other_checkout {
        return None;
    }
    Some(Area::around(installation, folder).root)
}

/// The repository's other checkouts in which the calls have worked.
pub fn worktrees_entered(
    root: &Path,
    calls: impl FnOnce() -> Result<Calls>,
    began_at: Timestamp,
) -> Result<BTreeSet<PathBuf>> {
    let Some(own) = top_of_repository(root) else { return Ok(BTreeSet::new()) };
    let all = worktrees(own);
    if all.iter().all(|it| it == own) {
        return Ok(BTreeSet::new());
    }
    let calls = calls()?;
    let places = calls.edited.iter().chain(&calls.workdirs);
    let worked_in = BTreeSet::from_iter(places.filter_map(|place| top_of_repository(place)));
    // A command that names an old worktree may only have looked at somebody else's work.
    let is_own_making =
        |it: &Path| is_newer(it, began_at) && calls.commands.iter().any(|c| c.reaches_into(it));
    let is_entered = |it: &PathBuf| it != own && (worked_in.contains(&**it) || is_own_making(it));
    Ok(all.into_iter().filter(is_entered).collect())
}

/// Whether the worktree was created after that time. Its `.git` file tells, which git writes then.
fn is_newer(worktree: &Path, than: Timestamp) -> bool {
    let about = worktree.join(".git").metadata();
    about.is_ok_and(|it| it.is_file() && changed_by(&it) >= than - TICK)
}

/// A snapshot of `root` as the turn found it. `in_time` is one that was taken when the turn seemed
/// about to begin, and is used if it holds no later change.
pub fn first_snapshot(
    installation: &Installation,
    session: &Session,
    root: &Path,
    in_time: Option<&Snapshot>,
    began_at: Timestamp,
) -> Result<FirstSnapshot> {
    if let Some(snapshot) = in_time.filter(|it| it.unchanged_since <= began_at) {
        return Ok(FirstSnapshot { tree: snapshot.tree.clone(), doubt: None });
    }
    let is_open_to_session = installation
        .store
        .folders_of(session)?
        .iter()
        .any(|it| rules::is_confined_alike(&installation.env, &installation.config, it, root));
    ensure!(is_open_to_session, "[projects] confines it differently");
    let now = snapshot::take(&installation.env, &session.id, &Area::at(installation, root))?;
    if now.unchanged_since <= began_at {
        return Ok(FirstSnapshot { tree: now.tree, doubt: None });
    }
    if !is_repository(root) {
        let doubt = format!(
            "the checkpoint of {} came late, and may lack the first changes",
            root.display()
        );
        return Ok(FirstSnapshot { tree: now.tree, doubt: Some(doubt) });
    }

    let git = ProjectGit { env: &installation.env, folder: root };
    // The reflog counts in seconds. For a time before its start, git takes its first entry.
    let commit = git.text(&[
        "rev-parse",
        "--verify",
        "--quiet",
        &format!("HEAD@{{{}}}", began_at.as_second() - 1),
    ]);
    let commit = commit.or_else(|_| git.text(&["rev-parse", "--verify", "HEAD"]))?;
    let mut changed = differing_from(git, &commit)?;
    changed.retain(|path, _| has_changed_since(&root.join(path), began_at));
    let is_new = is_newer(root, began_at);
    let overwritten = changed.iter().filter(|(_, committed)| committed.is_some() && !is_new);
    let overwritten = Vec::from_iter(overwritten.map(|(path, _)| root.join(path)));
    let mut doubt = None;
    if !overwritten.is_empty() {
        let files = Names::from_folder(session.folder()).several(&overwritten);
        doubt = Some(format!(
            "the worktree's checkpoint came late, so its last commit stands in for {files}"
        ));
    }
    Ok(FirstSnapshot {
        tree: put_back(&installation.env, session, &now, &commit, &changed)?,
        doubt,
    })
}

/// Each file that may differ from the commit, with its entry in the commit if it has one.
fn differing_from(git: ProjectGit, commit: &str) -> Result<BTreeMap<PathBuf, Option<IndexEntry>>> {
    let tracked = raw_diff(git, &["diff-index", commit])?.into_iter();
    let mut files = BTreeMap::from_iter(tracked.map(|(path, change)| (path, change.from)));
    let untracked = git.bytes(&["ls-files", "--others", "--exclude-standard", "-z"], b"")?;
    for path in records(&untracked).map(path_of) {
        files.entry(path.to_owned()).or_default();
    }
    Ok(files)
}

/// Whether the file may have changed since `time`. A deleted file is judged by the nearest folder
/// above it.
fn has_changed_since(path: &Path, time: Timestamp) -> bool {
    let nearest = path.ancestors().find_map(|it| it.symlink_metadata().ok());
    nearest.is_some_and(|about| changed_by(&about) >= time - TICK)
}

/// Makes a snapshot out of `now`, with the `changed` files and HEAD as at the commit.
fn put_back(
    env: &Environment,
    session: &Session,
    now: &Snapshot,
    commit: &str,
    changed: &BTreeMap<PathBuf, Option<IndexEntry>>,
) -> Result<String> {
    let root = &now.root;
    let git = ProjectGit { env, folder: root };
    let mut reader = Reader::new(env);
    reader.open(root)?;
    let present = reader.files(Path::new(""), &now.tree)?;
    let mut manifest = Manifest::read(&mut reader, root, &now.tree)?;
    if let Some(RepositoryView::Whole(state)) = manifest.repositories.get_mut(root) {
        state.staged.retain(|path, _| !changed.contains_key(path));
        match state.head.clone() {
            Head::Branch(name) => state.set_branch(&name, Some(commit.to_owned())),
            Head::Detached(_) => state.head = Head::Detached(commit.to_owned()),
        }
    }
    let store = SnapshotStore::of(env, root);
    store.write(&store.lock()?, &session.id, Some(&now.tree), |draft| {
        for (path, committed) in changed {
            let present = present.get(path);
            if let Some(version) = present {
                draft.remove_file(path, version.mode);
            }
            let Some(entry) = committed else {
                // Undo removes a folder that the first snapshot lacks only if it is empty.
                for folder in path.ancestors().skip(1) {
                    manifest.folders.remove(folder);
                }
                continue;
            };
            if let Some(mode) = mode_for(entry, present)
                && !manifest.leaves_out(path)
            {
                let mut as_path = OsString::from("--path=");
                as_path.push(path);
                // `--filters` gives the content as a checkout would write it, with its line ends
                // converted.
                let with_filters =
                    ["cat-file".into(), "--filters".into(), as_path, entry.object.clone().into()];
                let content = match mode {
                    LINK => git.bytes(&["cat-file", "blob", &entry.object], b"")?,
                    _ => git.bytes(&with_filters, b"")?,
                };
                draft.add_file(path, mode, &content)?;
            }
        }
        manifest.attach_to(draft)
    })
}

/// The full mode for a committed file. git keeps only the executable bit, so the present file's
/// mode is used if that bit agrees. `None` for a submodule.
fn mode_for(committed: &IndexEntry, present: Option<&Version>) -> Option<u32> {
    let usual = match &*committed.mode {
        "120000" => return Some(LINK),
        "100755" => 0o755,
        "100644" => 0o644,
        _ => return None,
    };
    let is_alike = |mode: &u32| *mode != LINK && mode & 0o100 == usual & 0o100;
    Some(present.map(|it| it.mode).filter(is_alike).unwrap_or(usual))
}
