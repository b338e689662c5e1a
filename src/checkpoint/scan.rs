//! Finds the files that a checkpoint takes: those that git does not ignore.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::manifest::{Manifest, records};
use super::repository::{Repository, file_with};
use crate::platform::git::Git;
use crate::platform::{IS_MACOS, folded};

const MOST_FILES: usize = 100_000;
const MOST_BYTES: u64 = 1 << 30;
const LARGEST_FILE: u64 = 32 << 20;
/// A folder with no file to take is left out whole once this many entries would be.
const MOST_LEFT_OUT: usize = 20_000;
/// What a file is written as, before it gets its name.
pub const UNFINISHED: &str = ".tandem-unfinished";

/// Why a folder gets no checkpoints.
#[derive(Debug, derive_more::Display)]
pub struct TooLarge(&'static str);

#[derive(Default)]
pub struct Scan {
    pub files: Vec<(PathBuf, Metadata)>,
    pub manifest: Manifest,
}

/// Names as git gives them, which on macOS need not be spelt as on the disk.
#[derive(Default)]
struct Wanted {
    files: HashSet<OsString>,
    folders: HashSet<OsString>,
}

/// A folder whose files git has listed as a whole.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Root {
    inner: PathBuf,
    /// It is in no repository, or in one that ignores all of it.
    is_bare: bool,
}

fn spelling(path: &Path) -> Cow<'_, Path> {
    if IS_MACOS { folded(path).into() } else { path.into() }
}

impl Wanted {
    fn add(&mut self, path: &Path) {
        let path = spelling(path);
        for folder in path.ancestors().skip(1) {
            if self.folders.contains(folder.as_os_str()) {
                break;
            }
            self.folders.insert(folder.into());
        }
        self.files.insert(path.as_os_str().into());
    }
}

/// What one folder holds.
#[derive(Default)]
struct Contents {
    mode: u32,
    files: Vec<(PathBuf, Metadata)>,
    folders: Vec<PathBuf>,
    left_out: Vec<PathBuf>,
}

impl Contents {
    fn only(mut self, wanted: &Wanted) -> Self {
        let others = self
            .files
            .extract_if(.., |(path, _)| !wanted.files.contains(spelling(path).as_os_str()));
        self.left_out.extend(others.map(|(path, _)| path));
        self
    }
}

/// Gives up on one with `most` entries.
fn read_folder(top: &Path, inner: &Path, most: usize) -> std::io::Result<Contents> {
    let place = top.join(inner);
    let mut found = Contents { mode: place.metadata()?.mode() & 0o7777, ..Contents::default() };
    for (count, entry) in (1..).zip(fs::read_dir(place)?) {
        if count >= most {
            return Err(std::io::ErrorKind::QuotaExceeded.into());
        }
        let entry = entry?;
        let name = entry.file_name();
        let path = inner.join(&name);
        if name == ".git" || name == UNFINISHED {
            continue;
        } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.folders.push(path);
        } else if let Ok(about) = entry.metadata()
            && (about.is_symlink() || (about.is_file() && about.len() <= LARGEST_FILE))
        {
            found.files.push((path, about));
        } else {
            found.left_out.push(path);
        }
    }
    Ok(found)
}

impl Repository<'_> {
    /// It takes the files in `also` even if they are ignored, and reads the `likely` folders while
    /// git lists the files.
    pub(super) fn scan(
        &self,
        folder: &Path,
        also: &[PathBuf],
        likely: &HashSet<&OsStr>,
    ) -> Result<Scan> {
        let home = self.env.home.canonicalize().unwrap_or(self.env.home.clone());
        ensure!(!home.starts_with(folder), TooLarge("the folder holds your whole home"));
        let (mut wanted, mut scan) = (Wanted::default(), Scan::default());
        let read_ahead =
            |&inner| Some((inner, read_folder(folder, Path::new(inner), usize::MAX).ok()?));
        let (top, mut ready): (_, HashMap<&OsStr, _>) = rayon::join(
            || self.list(folder, "".as_ref(), &mut wanted),
            || likely.par_iter().filter_map(read_ahead).collect(),
        );
        also.iter().for_each(|path| wanted.add(path));
        scan.files.reserve(wanted.files.len());
        let own = self.env.tandem_home().canonicalize()?;
        let mut level = vec![(PathBuf::new(), top?)];
        while !level.is_empty() {
            let room = MOST_LEFT_OUT.saturating_sub(scan.manifest.left_out.len());
            let read = |((inner, root), ready): (&(PathBuf, Root), Option<Contents>)| {
                let is_wanted =
                    *inner == root.inner || wanted.folders.contains(spelling(inner).as_os_str());
                let most = if is_wanted { usize::MAX } else { room };
                let found = || {
                    Some((
                        ready.or_else(|| read_folder(folder, inner, most).ok())?.only(&wanted),
                        is_wanted,
                    ))
                };
                (folder.join(inner) != own).then(found)?
            };
            let folders =
                Vec::from_iter(level.iter().map(|it| (it, ready.remove(it.0.as_os_str()))));
            let contents: Vec<_> = folders.into_par_iter().map(read).collect();
            // They have no file to take, but one that is put there may count.
            let mut doubtful = BTreeMap::<Root, Vec<PathBuf>>::new();
            for ((inner, root), found) in std::mem::take(&mut level).into_iter().zip(contents) {
                let fits = |it: &Contents| {
                    scan.manifest.left_out.len() + it.left_out.len() < MOST_LEFT_OUT
                };
                let Some((mut found, _)) = found.filter(|(it, is_wanted)| *is_wanted || fits(it))
                else {
                    scan.manifest.leave_out(folder, inner);
                    continue;
                };
                for path in found.folders {
                    let name = spelling(&path).as_os_str().to_owned();
                    // A repository inside it, which git names as a whole.
                    if wanted.files.contains(&name) && folder.join(&path).join(".git").exists() {
                        level.push((path.clone(), self.list(folder, &path, &mut wanted)?));
                    } else if wanted.folders.contains(&name) {
                        level.push((path, root.clone()));
                    } else {
                        doubtful.entry(root.clone()).or_default().push(path);
                    }
                }
                found.left_out.into_iter().for_each(|path| scan.manifest.leave_out(folder, path));
                scan.files.append(&mut found.files);
                scan.manifest.folders.insert(inner, found.mode);
            }
            for (root, paths) in doubtful {
                let ignored = self.ignored(folder, &root, &paths)?;
                for path in paths {
                    if ignored.contains(&path) || folder.join(&path).join(".git").exists() {
                        scan.manifest.leave_out(folder, path);
                    } else {
                        level.push((path, root.clone()));
                    }
                }
            }
        }
        ensure!(scan.files.len() <= MOST_FILES, TooLarge("the folder has more than 100,000 files"));
        let bytes: u64 = scan.files.iter().map(|(_, about)| about.len()).sum();
        ensure!(bytes <= MOST_BYTES, TooLarge("the folder has more than 1 GiB of files"));
        let head = Git { env: self.env, folder }.run(&["rev-parse", "--verify", "--quiet", "HEAD"]);
        scan.manifest.head = head.unwrap_or_default();
        Ok(scan)
    }

    /// Neither of its uses reads a file's content, so no filter runs.
    fn ask(&self, folder: &Path, root: &Root, args: &[&str]) -> Result<Command> {
        let folder = &folder.join(&root.inner);
        let mut command = Git { env: self.env, folder }.command()?;
        command.args(["-c", "core.fsmonitor=false"]).args(args).process_group(0);
        if root.is_bare {
            command.env("GIT_DIR", &self.path).env("GIT_WORK_TREE", folder);
        }
        Ok(command)
    }

    /// All count as ignored if git cannot tell.
    fn ignored(&self, folder: &Path, root: &Root, paths: &[PathBuf]) -> Result<HashSet<PathBuf>> {
        let mut list = Vec::new();
        for path in paths {
            list.extend(
                [b"./", path.strip_prefix(&root.inner)?.as_os_str().as_bytes(), b"\0"].concat(),
            );
        }
        let mut command =
            self.ask(folder, root, &["check-ignore", "--no-index", "-z", "--stdin"])?;
        let output = command.stdin(file_with(&list)?).output()?;
        let path = |record: &[u8]| {
            root.inner.join(OsStr::from_bytes(record.strip_prefix(b"./").unwrap_or(record)))
        };
        Ok(match output.status.code() {
            Some(0 | 1) => records(&output.stdout).map(path).collect(),
            _ => paths.iter().cloned().collect(),
        })
    }

    fn list(&self, top: &Path, inner: &Path, wanted: &mut Wanted) -> Result<Root> {
        let (folder, args) = (&top.join(inner), ["ls-files", "-coz", "--exclude-standard"]);
        let mut root = Root { inner: inner.to_owned(), is_bare: false };
        let output = self.ask(top, &root, &args)?.output()?;
        let mut list = output.stdout;
        if !output.status.success() || (list.is_empty() && !folder.join(".git").exists()) {
            root.is_bare = true;
            list = self.finish(&mut self.ask(top, &root, &args)?)?;
        }
        wanted.files.reserve(records(&list).count());
        for record in records(&list) {
            let name = record.strip_suffix(b"/");
            let path = inner.join(OsStr::from_bytes(name.unwrap_or(record)));
            // Another checkout is somebody else's work.
            if name.is_none() || !folder.join(OsStr::from_bytes(record)).join(".git").is_file() {
                wanted.add(&path);
            }
        }
        Ok(root)
    }
}
