//! Finds the files that a checkpoint takes: those that git does not ignore.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::manifest::{Manifest, records};
use super::repository::Repository;
use crate::platform::git::Git;
use crate::platform::{IS_MACOS, folded};

const MOST_FILES: usize = 100_000;
const MOST_BYTES: u64 = 1 << 30;
const LARGEST_FILE: u64 = 32 << 20;
/// A folder with no file to take is left out whole if it has more entries.
const MOST_LOOKED_AT: usize = 50;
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

impl Repository<'_> {
    /// It takes the files in `also` even if they are ignored.
    pub(super) fn scan(&self, folder: &Path, also: &[PathBuf]) -> Result<Scan> {
        let home = self.env.home.canonicalize().unwrap_or(self.env.home.clone());
        ensure!(!home.starts_with(folder), TooLarge("the folder holds your whole home"));
        let (mut wanted, mut scan) = (Wanted::default(), Scan::default());
        self.list(folder, "".as_ref(), &mut wanted)?;
        also.iter().for_each(|path| wanted.add(path));
        let own = self.env.tandem_home().canonicalize()?;
        let mut folders = vec![PathBuf::new()];
        while let Some(inner) = folders.pop() {
            let path = folder.join(&inner);
            let is_wanted = inner.as_os_str().is_empty()
                || wanted.folders.contains(spelling(&inner).as_os_str());
            let most = if is_wanted { usize::MAX } else { MOST_LOOKED_AT };
            let entries =
                fs::read_dir(&path).and_then(|it| it.take(most).collect::<Result<Vec<_>, _>>());
            let Some(entries) = entries.ok().filter(|it| it.len() < most && path != own) else {
                scan.manifest.left_out.insert(inner);
                continue;
            };
            for entry in entries {
                let name = entry.file_name();
                let path = inner.join(&name);
                let is_named = wanted.files.contains(spelling(&path).as_os_str());
                let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                if name == ".git" || name == UNFINISHED {
                    continue;
                }
                if is_folder && is_wanted {
                    // A repository inside it, which git names as a whole.
                    if is_named && folder.join(&path).join(".git").exists() {
                        self.list(folder, &path, &mut wanted)?;
                    }
                    folders.push(path);
                } else if is_named
                    && let Ok(about) = entry.metadata()
                    && (about.is_symlink() || (about.is_file() && about.len() <= LARGEST_FILE))
                {
                    scan.files.push((path, about));
                } else {
                    scan.manifest.left_out.insert(path);
                }
            }
            scan.manifest.folders.extend(path.metadata().map(|it| (inner, it.mode() & 0o7777)));
        }
        ensure!(scan.files.len() <= MOST_FILES, TooLarge("the folder has more than 100,000 files"));
        let bytes: u64 = scan.files.iter().map(|(_, about)| about.len()).sum();
        ensure!(bytes <= MOST_BYTES, TooLarge("the folder has more than 1 GiB of files"));
        let head = Git { env: self.env, folder }.run(&["rev-parse", "--verify", "--quiet", "HEAD"]);
        scan.manifest.head = head.unwrap_or_default();
        Ok(scan)
    }

    /// Listing reads no file's content, so it runs no filter.
    fn list(&self, folder: &Path, inner: &Path, wanted: &mut Wanted) -> Result<()> {
        let folder = &folder.join(inner);
        let command = || {
            let mut command = Git { env: self.env, folder }.command()?;
            command.args(["-c", "core.fsmonitor=false", "ls-files", "-coz", "--exclude-standard"]);
            command.process_group(0);
            anyhow::Ok(command)
        };
        let mut list = command()?.output()?.stdout;
        // It is in no repository, or in one that ignores all of it.
        if list.is_empty() && !folder.join(".git").exists() {
            list =
                self.finish(command()?.env("GIT_DIR", &self.path).env("GIT_WORK_TREE", folder))?;
        }
        for record in records(&list) {
            let name = record.strip_suffix(b"/");
            let path = inner.join(OsStr::from_bytes(name.unwrap_or(record)));
            // Another checkout is somebody else's work.
            if name.is_none() || !folder.join(OsStr::from_bytes(record)).join(".git").is_file() {
                wanted.add(&path);
            }
        }
        Ok(())
    }
}
